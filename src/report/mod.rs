//! The result of a run, as data and as text.

mod gather;
mod live;
mod profile;
mod tables;
mod text;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Number;

pub(crate) use gather::{Account, Closed, Counted, Counts, Part, Ranked, Results};
pub use live::LiveResult;
pub(crate) use profile::CLASSES;
pub use profile::{Classes, Degrees, Exhaustive, Lifetimes, PeriodPairs, Profile, Statistics};
pub(crate) use tables::write_json;
pub(crate) use text::{describe_counts, grouped, metric, table};

use crate::candidates::Shortage;
use crate::ids::Directory;
pub use crate::io::ColumnNames;
pub use crate::metrics::{Curves, Metrics, Slice, SliceCurves};
use crate::plan::Options;

/// The version of the JSON result.
pub(crate) const FORMAT: u32 = 1;

/// How much a report keeps. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Detail {
    /// The summaries alone, in memory that does not grow with the number of intervals.
    Summary,
    /// Each interval's metrics, and the curves.
    Intervals,
    /// Each positive's rank.
    Ranks,
}

/// What a result records of its run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub plan: Options,
    pub data: Data,
    pub warnings: Vec<String>,
}

/// The result of a run. It serialises to the JSON of `eval --json`, and displays as a table.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub format: u32,
    /// The version of edgetide that made it.
    pub version: &'static str,
    /// The options that decide the result, with defaults spelled out.
    pub plan: Options,
    /// What was read.
    pub data: Data,
    /// What a reader should know before trusting the figures.
    pub warnings: Vec<String>,
    /// For each model in the order given, one result for each kind of negatives.
    pub results: Vec<ModelResult>,
    #[serde(skip)]
    intervals: usize,
    #[serde(skip)]
    directory: Arc<Directory>,
}

impl Report {
    fn new(
        Header { plan, data, warnings }: Header,
        intervals: usize,
        results: Vec<ModelResult>,
        directory: Arc<Directory>,
    ) -> Self {
        Self { format: FORMAT, version: env!("CARGO_PKG_VERSION"), plan, data, warnings, results, intervals, directory }
    }
}

impl std::fmt::Debug for Report {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, out)
    }
}

/// The events that a run read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Data {
    /// The number of events.
    pub events: usize,
    /// The number of nodes.
    pub nodes: usize,
    /// A hash of the sources, destinations and times in time order, whatever the file's format.
    pub fingerprint: String,
    /// The columns that were read.
    pub columns: ColumnNames,
    /// For dates and timestamps, the unit in which intervals' bounds count from 1970: `s`, `ms`, `us` or `ns`.
    pub time_unit: Option<String>,
    /// The number of train events.
    pub train: usize,
    /// The number of validation events.
    pub validation: usize,
    /// The number of test events.
    pub test: usize,
    /// The number of held-out nodes.
    pub held_out: usize,
    /// A hash of each file of held-out nodes or of negatives, by its path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Under `--corrections`, what became of the retractions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retractions: Option<Retractions>,
}

/// What became of the rows whose `diff` is -1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retractions {
    /// Those that removed an event.
    pub applied: u64,
    /// Those that matched none.
    pub unmatched: u64,
    /// Those that became known more than the horizon after their event.
    pub past_horizon: u64,
    /// Those that apply only after the last interval so far.
    pub pending: u64,
}

impl Retractions {
    /// In words, unless none was set aside.
    pub(crate) fn set_aside(self) -> Option<String> {
        let counts = describe_counts([("unmatched", self.unmatched), ("past_the_horizon", self.past_horizon)])?;
        Some(format!("retractions were set aside: {counts}"))
    }
}

/// One model against one kind of negatives.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelResult {
    /// The model, as it was written.
    pub model: String,
    /// The negatives, as they were written.
    pub negatives: String,
    /// Counts summed, areas averaged over the intervals, and ranks pooled.
    pub summary: Outcome,
    /// For sampled negatives, the metrics of all intervals' scores taken as one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pooled: Option<Outcome>,
    /// The precision-recall and ROC curves and the distribution of ranks, from [`Detail::Intervals`] on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub curves: Option<Curves>,
    /// The intervals that have a positive, in order.
    pub intervals: Vec<IntervalResult>,
    /// The model's own counts, such as the nodes that it has no vector for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<&'static str, u64>,
    /// For a learned model, which of its features mattered, from the most important.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<Feature>,
    /// By interval.
    #[serde(skip)]
    ranked: Vec<Vec<Ranked>>,
}

/// A group of a learned model's inputs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Feature {
    /// What it describes.
    pub name: String,
    /// Its share of the loss that shuffling each group in turn adds on validation.
    pub importance: f64,
}

/// One model against one kind of negatives in one interval.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct IntervalResult {
    /// The earliest time in the interval.
    pub start: Number,
    /// The first time after it.
    pub end: Number,
    /// What was measured.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// Metrics, with the counts of what they leave out.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Pairs whose destination was not on offer yet. They are no positives.
    pub cold: u64,
    /// Uniform pairs that stand in for those that a pool lacked.
    pub filled: u64,
    /// Negatives that were asked for and could not be had.
    pub shortfall: u64,
    /// The metrics.
    #[serde(flatten)]
    pub metrics: Metrics,
}

impl Outcome {
    fn new(cold: u64, Shortage { filled, shortfall }: Shortage, metrics: Metrics) -> Self {
        Self { cold, filled, shortfall, metrics }
    }
}
