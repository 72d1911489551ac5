//! What a model asks of the engine, and what it is told.

use std::path::Path;

use super::{Bounds, Course, Entrant, History, Id, Link, Needs, Node, Outcome, Pair, Time, Totals};
use crate::clock::Clock;
use crate::crew::Crew;
use crate::ids::Directory;
use crate::io::Vectors;
use crate::seed::Seed;

impl Needs {
    pub(crate) fn of(entrants: &[Entrant]) -> Self {
        entrants.iter().fold(Self::default(), |needs, entrant| needs.union(entrant.needs))
    }
}

/// What is known of a run before its first event.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub(crate) clock: Clock,
    pub(crate) train_span: Option<u64>,
    pub(crate) forget_after: Option<Time>,
    pub(crate) horizon: Option<Time>,
    pub(crate) seed: u64,
    pub(crate) course: Course,
}

impl Setup {
    /// The run's `--seed`.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The ticks from the first train event to the last. A live stream has no train period.
    pub fn train_span(&self) -> Option<u64> {
        self.train_span
    }

    /// `--forget-after`, in ticks.
    pub fn forget_after(&self) -> Option<Time> {
        self.forget_after
    }

    /// The horizon of `--corrections`, in ticks.
    pub fn horizon(&self) -> Option<Time> {
        self.horizon
    }

    /// A duration in ticks: `1h` if the times are timestamps, a bare number otherwise.
    pub fn ticks(&self, duration: &str) -> Outcome<f64> {
        Ok(self.clock.duration(duration)?.to_f64())
    }
}

/// What has had no event for `--forget-after`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Forgotten<'a> {
    /// Their last events are before this time.
    pub before: Time,
    /// The pairs of this worker's sources.
    pub pairs: &'a [Pair],
    /// The nodes that are no longer offered as destinations.
    pub destinations: &'a [Node],
    /// The nodes with no event left at either end. New nodes will get their numbers.
    pub nodes: &'a [Node],
}

/// What a checkpoint holds for a model.
#[derive(Clone, Copy)]
pub struct Saved<'a> {
    pub(crate) states: &'a [Vec<u8>],
    pub(crate) shards: &'a [Vec<u8>],
}

impl<'a> Saved<'a> {
    /// The distinct states that the model's copies [saved](super::Model::save): one if they all keep the same, and
    /// none if the model was not part of that run. The number of workers may have changed since.
    pub fn states(&self) -> &'a [Vec<u8>] {
        self.states
    }

    /// Every pair of the history with its source, whichever worker holds it.
    pub fn links(&self) -> impl Iterator<Item = (Node, Link)> + 'a {
        self.shards.iter().flat_map(|shard| crate::history::unpack(shard))
    }

    /// The state of a model whose copies all keep the same, and which history alone cannot rebuild.
    pub(crate) fn only_state(&self) -> Outcome<&'a [u8]> {
        let missing = "the checkpoint has no state for it, and pairs' summaries cannot rebuild one; drop it, or start a new checkpoint";
        Ok(self.states.first().ok_or(missing)?)
    }

    /// That state after its version, which must be this one.
    pub(crate) fn only_state_of(&self, format: u32) -> Outcome<&'a [u8]> {
        match postcard::take_from_bytes::<u32>(self.only_state()?)? {
            (own, state) if own == format => Ok(state),
            _ => Err("its state in the checkpoint is of a later format; upgrade edgetide".into()),
        }
    }
}

/// All that a model may know while it scores an interval.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub(crate) bounds: Bounds,
    pub(crate) interval: u64,
    /// Whether a stream only predicts the interval, which may be scored later or stay empty.
    pub(crate) is_forecast: bool,
    pub(crate) crew: &'a Crew,
    /// The folder of `--fits`.
    pub(crate) fits: Option<&'a Path>,
    pub(crate) nodes: usize,
    pub(crate) history: &'a History,
    pub(crate) totals: Option<Totals>,
    pub(crate) directory: &'a Directory,
    pub(crate) node_features: Option<&'a Vectors>,
}

impl<'a> Context<'a> {
    /// The times that the interval covers.
    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// How many intervals came before this one.
    pub fn interval(&self) -> u64 {
        self.interval
    }

    /// Every node that may be asked about is below this number. It includes nodes that the model
    /// has not observed yet.
    pub fn nodes(&self) -> usize {
        self.nodes
    }

    /// The events before the interval.
    pub fn history(&self) -> &'a History {
        self.history
    }

    /// Sums over every worker's history, if a model [needs](Needs::totals) them.
    pub fn totals(&self) -> Option<Totals> {
        self.totals
    }

    /// A node's features, if a model [needs](Needs::node_features) them and the table has the node.
    pub fn node_features(&self, node: Node) -> Option<&'a [f32]> {
        let features = self.node_features?;
        Some(features.row(features.row_of(&self.id(node)?)?))
    }

    /// The id that the data gives a node, if it is below [`nodes`](Self::nodes).
    pub fn id(&self, node: Node) -> Option<Id> {
        ((node as usize) < self.nodes).then(|| self.directory.id(node))
    }

    /// It stands for a node in a model's file, since the node may have another number in the next run.
    pub(crate) fn id_hash(&self, node: Node) -> u64 {
        self.id(node).map_or(0, |id| Seed::default().named(&id.to_string()).0)
    }
}
