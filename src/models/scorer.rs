//! A model as the engine calls it: with its score type erased, its answers checked, and its name on its errors.

use super::{
    Base, Context, Events, Factors, Forgotten, History, Model, ModelError, Needs, Node, Outcome, Pair, Saved, Setup,
    Shape,
};
use crate::error::{Error, Result, contain};
use crate::metrics::{Bias, Ordered, Ordinal, Scores};

/// [`Model`] without its score type. It gives as many scores as it is asked for, all of one type.
pub(crate) trait AnyModel: Send {
    fn observe(&mut self, events: &Events, history: &History) -> Outcome;
    fn score(&mut self, context: &Context, pairs: &[Pair]) -> Outcome<Scores>;
    fn score_rows(&mut self, context: &Context, sources: &[Node], destinations: &[Node]) -> Outcome<Scores>;
    fn shape(&mut self, context: &Context) -> Outcome<Shape<Ordinal>>;
    fn factors(&mut self, context: &Context, sources: &[Node], destinations: &[Node]) -> Outcome<Factors>;

    fn forget(&mut self, forgotten: &Forgotten, history: &History) -> Outcome;
    fn retract(&mut self, events: &Events, history: &History) -> Outcome;
    fn save(&mut self) -> Outcome<Vec<u8>>;
    fn restore(&mut self, saved: Saved) -> Outcome;

    /// These numbers of forgotten nodes now stand for other ids.
    fn reuse(&mut self, _nodes: &[Node]) -> Outcome {
        Ok(())
    }

    fn start(&mut self, _setup: &Setup) -> Outcome {
        Ok(())
    }

    fn base(&mut self, _context: &Context, _destinations: &[Node]) -> Outcome<Scores> {
        Err("it has no base".into())
    }

    fn bias(&mut self, _context: &Context, _src: Node) -> Outcome<Bias> {
        Ok(Bias::NONE)
    }

    fn exceptions(&mut self, _context: &Context, _sources: &[Node], _lists: &mut [Vec<(Node, Ordinal)>]) -> Outcome {
        Ok(())
    }

    fn importances(&mut self) -> Vec<(String, f64)> {
        Vec::new()
    }

    fn counts(&mut self, _context: &Context) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}

/// A model that is entered for a run, before each worker gets its copy.
pub(crate) struct Entrant {
    pub name: String,
    pub needs: Needs,
    /// Whether each copy takes so much memory that a process is better off with one.
    pub is_bulky: bool,
    /// A hash of what it read from files, which other processes must have read too.
    pub digest: u64,
    copies: Box<dyn FnOnce(usize) -> Vec<Box<dyn AnyModel>> + Send>,
}

impl Entrant {
    pub fn new<M: Model + Clone>(name: &str, model: M) -> Self {
        let needs = model.needs();
        Self {
            name: name.to_owned(),
            needs,
            is_bulky: false,
            digest: 0,
            copies: Box::new(move |count| std::iter::repeat_n(model, count).map(erase).collect()),
        }
    }

    /// A model that cannot be copied, so one history serves it.
    pub fn single(name: &str, needs: Needs, model: Box<dyn AnyModel>) -> Self {
        Self {
            name: name.to_owned(),
            needs: Needs { whole_graph: true, ..needs },
            is_bulky: false,
            digest: 0,
            copies: Box::new(move |_| vec![model]),
        }
    }

    pub fn start(self, count: usize, setup: &Setup) -> Result<Vec<Scorer>> {
        let started = |model| {
            let mut scorer = Scorer { name: self.name.clone(), model, is_float: false };
            scorer.call(|model| model.start(setup)).map(|()| scorer)
        };
        (self.copies)(count).into_iter().map(started).collect()
    }
}

/// One worker's copy of a model.
pub(crate) struct Scorer {
    name: String,
    model: Box<dyn AnyModel>,
    /// Whether the scores so far were floats.
    pub is_float: bool,
}

fn not_a_number(what: String) -> ModelError {
    format!("its score for {what} is NaN; every score must be a number").into()
}

impl Context<'_> {
    pub(crate) fn describe(&self, src: Node, dst: Node) -> String {
        format!("the pair ({}, {})", self.directory.id(src), self.directory.id(dst))
    }
}

impl Scorer {
    pub fn call<T>(&mut self, method: impl FnOnce(&mut dyn AnyModel) -> Outcome<T>) -> Result<T> {
        let outcome =
            contain(|| method(&mut *self.model)).unwrap_or_else(|panic| Err(format!("it panicked: {panic}").into()));
        outcome.map_err(|source| match source.downcast_ref() {
            Some(Error::Interrupted) => Error::Interrupted,
            _ => self.fault(source),
        })
    }

    pub fn fault(&self, source: impl Into<ModelError>) -> Error {
        Error::Model { name: self.name.clone(), source: source.into() }
    }

    fn checked(
        &mut self,
        method: impl FnOnce(&mut dyn AnyModel) -> Outcome<Scores>,
        describe: impl FnOnce(usize) -> String,
    ) -> Result<Scores> {
        let scores = self.call(method)?;
        self.is_float = !matches!(scores, Scores::I64(_));
        scores.first_nan().map_or(Ok(scores), |at| Err(self.fault(not_a_number(describe(at)))))
    }

    /// Asks for at most `tile` pairs at a time.
    pub fn score(&mut self, context: &Context, pairs: &[Pair], tile: usize) -> Result<Vec<Ordinal>> {
        let mut ordinals = Vec::with_capacity(pairs.len());
        for pairs in pairs.chunks(tile) {
            let scores =
                self.checked(|model| model.score(context, pairs), |at| context.describe(pairs[at].src, pairs[at].dst))?;
            ordinals.extend((0..pairs.len()).map(|at| scores.ordinal(at)));
        }
        Ok(ordinals)
    }

    pub fn score_rows(&mut self, context: &Context, sources: &[Node], destinations: &[Node]) -> Result<Scores> {
        let describe =
            |at: usize| context.describe(sources[at / destinations.len()], destinations[at % destinations.len()]);
        self.checked(|model| model.score_rows(context, sources, destinations), describe)
    }

    pub fn base(&mut self, context: &Context, destinations: &[Node]) -> Result<Vec<Ordinal>> {
        let describe = |at: usize| format!("the destination {}", context.directory.id(destinations[at]));
        let scores = self.checked(|model| model.base(context, destinations), describe)?;
        Ok((0..destinations.len()).map(|at| scores.ordinal(at)).collect())
    }

    /// Vectors whose products are all finite.
    pub fn factors(&mut self, context: &Context, sources: &[Node], destinations: &[Node]) -> Result<Factors> {
        let factors = self.call(|model| model.factors(context, sources, destinations))?;
        let (width, most) = (factors.width, (f32::MAX / (2 * factors.width) as f32).sqrt());
        for (end, nodes, values) in
            [("source", sources, &factors.sources), ("destination", destinations, &factors.destinations)]
        {
            if width == 0 || values.len() != nodes.len() * width {
                return Err(self.fault(format!(
                    "it gave {} values for {} {end} vectors of width {width}",
                    values.len(),
                    nodes.len()
                )));
            }
            if let Some(at) = values.iter().position(|value| value.is_nan() || value.abs() > most) {
                let id = context.directory.id(nodes[at / width]);
                return Err(self.fault(format!(
                    "its vector for the {end} {id} holds {}; each value must be a number of size {most:.0e} at most",
                    values[at]
                )));
            }
        }
        Ok(factors)
    }
}

pub(crate) fn erase<M: Model>(model: M) -> Box<dyn AnyModel> {
    Box::new(Typed { model, exceptions: Vec::new() })
}

struct Typed<M: Model> {
    model: M,
    exceptions: Vec<Vec<(Node, M::Score)>>,
}

fn filled<S: Ordered>(len: usize, fill: impl FnOnce(&mut [S]) -> Outcome) -> Outcome<Scores> {
    let mut scores = vec![S::default(); len];
    fill(&mut scores).map(|()| S::erase(scores))
}

fn ordinal(score: impl Ordered, what: impl FnOnce() -> String) -> Outcome<Ordinal> {
    if score.is_nan() { Err(not_a_number(what())) } else { Ok(score.ordinal()) }
}

impl<M: Model> AnyModel for Typed<M> {
    fn start(&mut self, setup: &Setup) -> Outcome {
        self.model.start(setup)
    }

    fn forget(&mut self, forgotten: &Forgotten, history: &History) -> Outcome {
        self.model.forget(forgotten, history)
    }

    fn retract(&mut self, events: &Events, history: &History) -> Outcome {
        self.model.retract(events, history)
    }

    fn save(&mut self) -> Outcome<Vec<u8>> {
        self.model.save()
    }

    fn restore(&mut self, saved: Saved) -> Outcome {
        self.model.restore(saved)
    }

    fn observe(&mut self, events: &Events, history: &History) -> Outcome {
        self.model.observe(events, history)
    }

    fn score(&mut self, context: &Context, pairs: &[Pair]) -> Outcome<Scores> {
        filled(pairs.len(), |scores| self.model.score(context, pairs, scores))
    }

    fn score_rows(&mut self, context: &Context, sources: &[Node], destinations: &[Node]) -> Outcome<Scores> {
        filled(sources.len() * destinations.len(), |scores| {
            self.model.score_rows(context, sources, destinations, scores)
        })
    }

    fn base(&mut self, context: &Context, destinations: &[Node]) -> Outcome<Scores> {
        filled(destinations.len(), |scores| self.model.base(context, destinations, scores))
    }

    fn factors(&mut self, context: &Context, sources: &[Node], destinations: &[Node]) -> Outcome<Factors> {
        self.model.factors(context, sources, destinations)
    }

    fn bias(&mut self, context: &Context, src: Node) -> Outcome<Bias> {
        match self.model.bias(context, src)? {
            0.0 => Ok(Bias::NONE),
            bias if bias.is_finite() && !matches!(M::Score::erase(Vec::new()), Scores::I64(_)) => Ok(Bias(bias)),
            _ => Err("a bias must be finite, and needs scores that are floats".into()),
        }
    }

    fn exceptions(&mut self, context: &Context, sources: &[Node], lists: &mut [Vec<(Node, Ordinal)>]) -> Outcome {
        self.exceptions.resize_with(sources.len(), Vec::new);
        self.model.exceptions_of(context, sources, &mut self.exceptions)?;
        let (entries, nodes) = (self.exceptions.iter().map(Vec::len).sum(), context.nodes);
        let unordered = context.crew.map_lists(entries, self.exceptions.iter_mut().zip(lists), |(typed, list)| {
            typed.retain(|&(dst, _)| (dst as usize) < nodes);
            let unordered = typed.iter().find(|(_, score)| score.is_nan()).map(|&(dst, _)| dst);
            list.extend(typed.drain(..).map(|(dst, score)| (dst, score.ordinal())));
            unordered
        });
        let first = sources.iter().zip(unordered).find_map(|(&src, dst)| Some(context.describe(src, dst?)));
        first.map_or(Ok(()), |pair| Err(not_a_number(pair)))
    }

    fn importances(&mut self) -> Vec<(String, f64)> {
        self.model.importances()
    }

    fn shape(&mut self, context: &Context) -> Outcome<Shape<Ordinal>> {
        Ok(match self.model.shape(context)? {
            Shape::Opaque => Shape::Opaque,
            Shape::Links(rule) => Shape::Links(rule),
            Shape::Factors { .. } if !matches!(M::Score::erase(Vec::new()), Scores::F32(_)) => {
                return Err("a model with factors must score in f32".into());
            }
            Shape::Factors { fixed } => Shape::Factors { fixed },
            Shape::Sparse(Base::Constant(score)) => {
                Shape::Sparse(Base::Constant(ordinal(score, || "the base".into())?))
            }
            Shape::Sparse(Base::ByEvents) => Shape::Sparse(Base::ByEvents),
            Shape::Sparse(Base::ByInterval) => Shape::Sparse(Base::ByInterval),
            Shape::Sparse(Base::ByEpoch(epoch)) => Shape::Sparse(Base::ByEpoch(epoch)),
        })
    }

    fn counts(&mut self, context: &Context) -> Vec<(&'static str, u64)> {
        self.model.counts(context)
    }
}
