//! `triplets`: each source ranks its partners by what it chose them over, and near nodes in the graph of those rankings score highest.

mod choices;

use self::choices::{Choices, Memory};
use super::tally::by_source;
use super::{
    Base, Context, Entrant, Events, Forgotten, History, Model, Needs, Node, Outcome, Pair, Saved, Setup, Shape,
};
use crate::crew::Spare;
use crate::error::Result;
use crate::learn::triplets::{Edge, Graph, Joining, Method, Ranking, Search, in_units};
use crate::plan::Spec;
use crate::seed::Seed;

/// The version of its state in a checkpoint.
const STATE_FORMAT: u32 = 1;

#[derive(Clone)]
struct Triplets {
    joining: Joining,
    memory: Memory,
    /// The most nodes that a source scores. With 0, its partners get their strengths instead.
    reach: usize,
    seed: Seed,
    choices: Choices,
    /// By source. These and the graph follow from the choices alone, whenever they were last brought up to date.
    rankings: Vec<Ranking>,
    graph: Graph,
    spare: Spare<Search>,
}

pub(super) fn build(spec: &mut Spec) -> Result<Entrant> {
    let memory = Memory {
        events: spec.number("events", 64, 1..=10_000)?,
        alternatives: spec.number("alternatives", 2, 1..=100)?,
        fade: spec.number("fade", 0.9, 0.01..=1.0)?,
    };
    let reach = spec.number("reach", 200, 0..=u32::MAX as usize)?;
    let joining: Joining = spec.with_defaults(&[("method", "gap"), ("neighbours", "20")]).take_flags()?;
    if joining.alpha == 0.0 {
        return Err(spec.fault("an alternative may never be chosen, so alpha must be above 0"));
    }
    let (seed, choices, rankings, graph, spare) = Default::default();
    Ok(Entrant::new(spec.text(), Triplets { joining, memory, reach, seed, choices, rankings, graph, spare }))
}

impl Triplets {
    /// Ranks again for the sources whose choices have changed, and replaces their edges.
    fn refresh(&mut self, context: &Context) -> Outcome {
        let touched = std::mem::take(&mut self.choices.touched);
        let Some(&last) = touched.last() else { return Ok(()) };
        let new = context.crew.map(touched, |src| -> Outcome<_> {
            let (duels, partners) = (self.choices.duels(src, self.memory.fade), self.choices.partners(src));
            let mut ranking = self
                .joining
                .rank(src, duels, context.crew)?
                .ok_or("a source's strengths did not settle; raise alpha")?;
            ranking.items.retain(|item| partners.binary_search(&item.0).is_ok());
            // The first destination of all had no alternative.
            let (last, count, mut uncompared) =
                (ranking.items.last().map_or(0.0, |item| item.1), partners.len(), partners);
            uncompared.retain(|&dst| ranking.items.len() < count && ranking.items.iter().all(|item| item.0 != dst));
            ranking.items.extend(uncompared.into_iter().map(|dst| (dst, last)));
            ranking.items.shrink_to_fit();
            Ok(ranking)
        });
        let (mut gone, mut come) = (Vec::<Edge>::new(), Vec::new());
        self.rankings.resize_with(self.rankings.len().max(last as usize + 1), Ranking::default);
        for ranking in new {
            let ranking = ranking?;
            let own = &mut self.rankings[ranking.target as usize];
            gone.extend(self.joining.proposals(own));
            come.extend(self.joining.proposals(&ranking));
            *own = ranking;
        }
        match self.joining.method {
            _ if self.reach == 0 => {}
            Method::Confidence => {
                let ranked = Vec::from_iter(self.rankings.iter().filter(|own| !own.items.is_empty()).cloned());
                self.graph = Graph::new(0, &self.joining.edges(&ranked));
            }
            _ => self.graph.replace(&gone, &come),
        }
        Ok(())
    }

    /// All are above 0.
    fn listed(&self, src: Node) -> Vec<(Node, f64)> {
        if self.reach == 0 {
            let items = self.rankings.get(src as usize).map_or(&[][..], |own| &own.items);
            return items.iter().map(|&(dst, strength)| (dst, strength.clamp(-700.0, 700.0).exp())).collect();
        }
        let nearest = self.spare.with(|search| search.nearest(&self.graph, src, self.reach));
        nearest.into_iter().map(|(dst, length)| (dst, in_units(length).recip())).collect()
    }
}

impl Model for Triplets {
    type Score = f64;

    fn needs(&self) -> Needs {
        Needs { whole_graph: true, ..Needs::default() }
    }

    fn start(&mut self, setup: &Setup) -> Outcome {
        self.seed = Seed(setup.seed).named("alternatives");
        Ok(())
    }

    fn observe(&mut self, events: &Events, _: &History) -> Outcome {
        events
            .pairs()
            .zip(&events.time)
            .for_each(|(pair, &time)| self.choices.record(pair, time, self.memory, self.seed));
        Ok(())
    }

    fn forget(&mut self, forgotten: &Forgotten, _: &History) -> Outcome {
        self.choices.forget(forgotten);
        Ok(())
    }

    fn retract(&mut self, events: &Events, _: &History) -> Outcome {
        events.pairs().zip(&events.time).for_each(|(pair, &time)| self.choices.retract(pair, time));
        Ok(())
    }

    fn save(&mut self) -> Outcome<Vec<u8>> {
        Ok(postcard::to_stdvec(&(STATE_FORMAT, &self.choices))?)
    }

    fn restore(&mut self, saved: Saved) -> Outcome {
        self.choices = postcard::from_bytes::<Choices>(saved.only_state_of(STATE_FORMAT)?)?.restored();
        Ok(())
    }

    fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [f64]) -> Outcome {
        self.refresh(context)?;
        context.crew.map(by_source(pairs, scores), |(pairs, scores)| {
            let mut listed = self.listed(pairs[0].src);
            listed.sort_unstable_by_key(|own| own.0);
            for (score, pair) in scores.iter_mut().zip(pairs) {
                *score = listed.binary_search_by_key(&pair.dst, |own| own.0).map_or(0.0, |at| listed[at].1);
            }
        });
        Ok(())
    }

    fn shape(&mut self, _: &Context) -> Outcome<Shape<f64>> {
        Ok(Shape::Sparse(Base::Constant(0.0)))
    }

    fn exceptions(&mut self, context: &Context, src: Node, scores: &mut Vec<(Node, f64)>) -> Outcome {
        self.exceptions_of(context, &[src], std::slice::from_mut(scores))
    }

    fn exceptions_of(&mut self, context: &Context, sources: &[Node], lists: &mut [Vec<(Node, f64)>]) -> Outcome {
        self.refresh(context)?;
        context.crew.map(sources.iter().zip(lists), |(&src, list)| list.extend(self.listed(src)));
        Ok(())
    }
}
