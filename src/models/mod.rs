//! The [`Model`] trait, and the models that come built in.
//!
//! The engine owns the loop. It asks a model to score an interval from the past alone, and only
//! then shows it the interval's events.

mod context;
mod edgebank;
mod embedding;
mod heuristic;
mod memory;
mod neighbours;
#[cfg(feature = "neural")]
mod neural;
mod popularity;
mod random;
mod ranker;
pub(crate) mod registry;
mod scorer;
mod shape;
mod tally;
mod trails;
mod transition;
mod triplets;
mod tutor;
mod walked;

pub use context::{Context, Forgotten, Saved, Setup};
#[cfg(feature = "python")]
pub(crate) use scorer::AnyModel;
pub(crate) use scorer::{Entrant, Scorer, erase};
pub use shape::{Base, Factors, LinkRule, Shape, Statistic};
pub(crate) use tutor::Course;

pub use crate::error::ModelError;
pub use crate::event::{Bounds, Events, Node, Pair, Time};
pub use crate::history::{History, Link, Totals};
pub use crate::ids::Id;
pub use crate::matrix::dot;
pub use crate::metrics::Score;
pub use crate::needs::Needs;

/// What a model's methods return. Any error ends the run and comes back under the model's name.
pub type Outcome<T = ()> = Result<T, ModelError>;

/// A link predictor.
///
/// Each worker has its own copy. Every copy observes every event, and scores the sources that its
/// worker holds. A score must depend only on the pair and the past: not on which other pairs are
/// asked for, or how often.
pub trait Model: Send + 'static {
    /// The type of the scores: `i64`, `f64` or `f32`. Higher means more likely.
    type Score: Score;

    /// Takes in the next events, which `history` already holds. In a live stream, late ones are
    /// older than some that came before them.
    fn observe(&mut self, events: &Events, history: &History) -> Outcome;

    /// Writes each pair's score to the same position of `scores`.
    fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [Self::Score]) -> Outcome;

    /// What the engine should read and keep for this model.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Called once, before any event.
    fn start(&mut self, _setup: &Setup) -> Outcome {
        Ok(())
    }

    /// The structure of this interval's scores, which lets the engine count candidates instead of
    /// visiting them. It must order the pairs as [`score`](Self::score) does, ties included,
    /// and be of the same kind on every worker.
    fn shape(&mut self, _context: &Context) -> Outcome<Shape<Self::Score>> {
        Ok(Shape::Opaque)
    }

    /// For [`Shape::Opaque`]: scores every source against every destination, one source after
    /// another. Override it if whole rows are cheaper than their pairs.
    fn score_rows(
        &mut self,
        context: &Context,
        sources: &[Node],
        destinations: &[Node],
        scores: &mut [Self::Score],
    ) -> Outcome {
        let mut pairs = Vec::with_capacity(scores.len());
        for &src in sources {
            pairs.extend(destinations.iter().map(|&dst| Pair { src, dst }));
        }
        self.score(context, &pairs, scores)
    }

    /// For a [`Base`] that is not constant: writes each destination's base score.
    fn base(&mut self, _context: &Context, _destinations: &[Node], _scores: &mut [Self::Score]) -> Outcome {
        Err("its shape has a base for each destination, so it must implement `base`".into())
    }

    /// For a [`Base`] of floats that is not constant: what this source adds to each base score, as an `f64`.
    /// Each distinct bias costs an interval one pass over the base, so round them.
    fn bias(&mut self, _context: &Context, _src: Node) -> Outcome<f64> {
        Ok(0.0)
    }

    /// For [`Shape::Factors`]: the vectors of these sources and destinations.
    fn factors(&mut self, _context: &Context, _sources: &[Node], _destinations: &[Node]) -> Outcome<Factors> {
        Err("its shape has factors, so it must implement `factors`".into())
    }

    /// Named counts for the report, such as the nodes that the model knew nothing of. One copy is
    /// asked, after the last event.
    fn counts(&mut self, _context: &Context) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// For the report: how much each of its features mattered, as shares that sum to 1. Asked with [`counts`](Self::counts).
    fn importances(&mut self) -> Vec<(String, f64)> {
        Vec::new()
    }

    /// Under `--forget-after`: drops what it keeps of these, which `history` no longer holds.
    fn forget(&mut self, _forgotten: &Forgotten, _history: &History) -> Outcome {
        Err("--forget-after gives a forgotten node's number to another, so it must implement `forget`".into())
    }

    /// Under `--corrections`: takes back events that it has observed, and that `history` no longer holds.
    /// They have no weights, labels or features. A model that ignores them keeps what it learnt from them.
    fn retract(&mut self, _events: &Events, _history: &History) -> Outcome {
        Ok(())
    }

    /// For a checkpoint: all that this copy has kept of the events.
    fn save(&mut self) -> Outcome<Vec<u8>> {
        Err("a checkpoint needs it to implement `save` and `restore`".into())
    }

    /// Takes up a checkpoint's state, after [`start`](Self::start) and before any event.
    fn restore(&mut self, _saved: Saved) -> Outcome {
        Err("a checkpoint needs it to implement `save` and `restore`".into())
    }

    /// For the sparse and factor shapes: lists the destinations whose score for this source differs,
    /// each once, in any order. Nodes that are not on offer are ignored.
    fn exceptions(&mut self, _context: &Context, _src: Node, _scores: &mut Vec<(Node, Self::Score)>) -> Outcome {
        Ok(())
    }

    /// Fills each source's empty list with its [`exceptions`](Self::exceptions). Override it to work on several at once.
    fn exceptions_of(
        &mut self,
        context: &Context,
        sources: &[Node],
        lists: &mut [Vec<(Node, Self::Score)>],
    ) -> Outcome {
        sources.iter().zip(lists).try_for_each(|(&src, scores)| self.exceptions(context, src, scores))
    }
}
