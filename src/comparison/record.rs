//! A result as a comparison keeps it, whether it was read from a file or has just been made.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::report::{Curves, Data, IntervalResult, Outcome, Profile, Report};

/// A plan's options by their flags' names. Those of later releases are kept, since they may decide a result.
pub(super) type Settings = Map<String, Value>;

/// The options that tell how events are stored. The fingerprint says whether they gave the same events.
const OF_STORAGE: [&str; 12] = [
    "events",
    "src",
    "dst",
    "time",
    "format",
    "delimiter",
    "header",
    "comments",
    "quotes",
    "time-format",
    "time-resolution",
    "bipartite",
];
/// The options that may differ within one protocol.
const OF_A_RUN: [&str; 4] = ["model", "negatives", "seed", "hits"];
const DURATIONS: [&str; 3] = ["every", "forget-after", "corrections"];
const OF_A_PROFILE: [&str; 3] = ["split", "test-from", "undirected"];

pub(super) const SLICES: [&str; 3] = ["all", "seen", "unseen"];

/// A metric that the page can show.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Metric {
    Ap,
    Auc,
    Mrr,
}

impl Metric {
    pub const ALL: [Self; 3] = [Self::Ap, Self::Auc, Self::Mrr];

    /// Its name in a result.
    pub fn key(self) -> &'static str {
        ["ap", "auc", "mrr"][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["AP", "AUC", "MRR"][self as usize]
    }
}

/// What an interval counts for in a summary: areas are averaged over intervals, and ranks over positives.
pub(super) fn weight(metric: &str, positives: f64) -> f64 {
    if ["ap", "auc", "pr_auc"].contains(&metric) { 1.0 } else { positives }
}

pub(super) struct Record {
    /// Where it came from, for people.
    pub source: String,
    /// A stream's lines have no version, plan or data.
    pub version: Option<String>,
    pub plan: Settings,
    pub data: Option<Data>,
    pub time_unit: Option<String>,
    pub warnings: Vec<String>,
    pub series: Vec<Series>,
}

/// One model against one kind of negatives.
#[derive(Default, Deserialize)]
pub(super) struct Series {
    pub model: String,
    pub negatives: String,
    pub summary: Summary,
    pub pooled: Option<Summary>,
    pub curves: Option<Curves>,
    pub intervals: Vec<Interval>,
}

/// A slice's counts and metrics by name.
pub(super) type Values = BTreeMap<String, Option<f64>>;

#[derive(Default, Deserialize)]
pub(super) struct Summary {
    pub cold: u64,
    pub filled: u64,
    pub shortfall: u64,
    pub all: Values,
    pub seen: Values,
    pub unseen: Values,
}

impl Summary {
    fn new(outcome: &Outcome) -> Self {
        Self::deserialize(json!(outcome)).unwrap_or_default()
    }

    pub fn slices(&self) -> [&Values; 3] {
        [&self.all, &self.seen, &self.unseen]
    }

    pub fn get(&self, slice: usize, name: &str) -> Option<f64> {
        *self.slices()[slice].get(name)?
    }

    /// Whether the figures that both have are equal. `--hits` decides which those are.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let mut slices = self.slices().into_iter().zip(other.slices());
        slices.all(|(own, theirs)| own.iter().all(|(name, value)| theirs.get(name).is_none_or(|other| other == value)))
    }

    /// In the order of [`CLASSES`](crate::report::CLASSES).
    pub fn classes(&self) -> [f64; 4] {
        [(1, "positives"), (2, "positives"), (1, "negatives"), (2, "negatives")]
            .map(|(slice, name)| self.get(slice, name).unwrap_or(0.0))
    }
}

#[derive(PartialEq, Deserialize)]
pub(super) struct Interval {
    pub start: f64,
    pub end: f64,
    pub all: Measure,
    pub seen: Measure,
    pub unseen: Measure,
}

/// What the page needs of a slice in an interval.
#[derive(PartialEq, Deserialize)]
pub(super) struct Measure {
    pub positives: f64,
    pub ap: Option<f64>,
    pub auc: Option<f64>,
    pub mrr: Option<f64>,
}

impl Interval {
    fn new(interval: &IntervalResult) -> Self {
        let [all, seen, unseen] = interval.outcome.metrics.slices().map(|(_, slice)| Measure {
            positives: slice.positives as f64,
            ap: slice.ap,
            auc: slice.auc,
            mrr: slice.mrr,
        });
        let [start, end] = [&interval.start, &interval.end].map(|time| time.as_f64().unwrap_or_default());
        Self { start, end, all, seen, unseen }
    }

    /// A metric and its weight, if it is defined.
    pub fn get(&self, slice: usize, metric: Metric) -> Option<(f64, f64)> {
        let measure = [&self.all, &self.seen, &self.unseen][slice];
        Some(([measure.ap, measure.auc, measure.mrr][metric as usize]?, weight(metric.key(), measure.positives)))
    }
}

pub(super) fn settings_of(options: &crate::Options) -> Settings {
    // JSON has no place for a name that is not Unicode.
    let events = options.events.as_ref().map(|path| path.to_string_lossy().into_owned().into());
    serde_json::to_value(crate::Options { events, ..options.clone() })
        .and_then(Settings::deserialize)
        .unwrap_or_default()
}

/// The settings that decide a profile's figures.
pub(super) fn split_of(plan: &Settings) -> [Option<Value>; 3] {
    OF_A_PROFILE.map(|name| plan.get(name).cloned())
}

/// What makes events the same data set.
pub(super) fn identity_of(data: &Data, plan: &Settings) -> String {
    format!("{} {}", data.fingerprint, plan.get("bipartite").and_then(Value::as_bool).unwrap_or(false))
}

impl Record {
    pub fn new(report: &Report, source: String) -> Self {
        let series = report.results.iter().map(|result| Series {
            model: result.model.clone(),
            negatives: result.negatives.clone(),
            summary: Summary::new(&result.summary),
            pooled: result.pooled.as_ref().map(Summary::new),
            curves: result.curves.clone(),
            intervals: result.intervals.iter().map(Interval::new).collect(),
        });
        Self {
            source,
            version: Some(report.version.into()),
            plan: settings_of(&report.plan),
            data: Some(report.data.clone()),
            time_unit: report.data.time_unit.clone(),
            warnings: report.warnings.clone(),
            series: series.collect(),
        }
    }

    /// Nothing says what a stream read, so each is a data set of its own.
    pub fn identity(&self) -> String {
        self.data.as_ref().map_or_else(|| format!("stream {}", self.source), |data| identity_of(data, &self.plan))
    }

    pub fn is_of(&self, profile: &Profile) -> bool {
        let plan = settings_of(&profile.plan);
        self.identity() == identity_of(&profile.data, &plan) && split_of(&self.plan) == split_of(&plan)
    }

    /// The settings that two results must share to be compared.
    pub fn protocol(&self) -> Settings {
        let decides = |name: &str| !OF_STORAGE.contains(&name) && !OF_A_RUN.contains(&name);
        let mut protocol: Settings = self.plan.clone().into_iter().filter(|(name, _)| decides(name)).collect();
        for (_, value) in protocol.iter_mut().filter(|(name, _)| *name == "split" || *name == "holdout") {
            // 0.7, 0.70 and 70% are one share.
            for share in if let Value::Array(shares) = value { shares } else { std::slice::from_mut(value) } {
                let exact = share.as_str().and_then(|text| crate::ratio::Ratio::parse_share(text.trim()));
                *share = exact.map_or(share.clone(), |exact| exact.to_f64().into());
            }
        }
        for (_, value) in protocol.iter_mut().filter(|(name, _)| DURATIONS.contains(&name.as_str())) {
            *value = value.as_str().and_then(crate::clock::Clock::respell).map_or(value.clone(), Value::from);
        }
        protocol
    }

    pub fn events(&self) -> Option<&str> {
        self.plan.get("events")?.as_str()
    }

    /// Whether the plan names this model, which was otherwise scored from Python, from Rust or from a file.
    pub fn is_built_in(&self, model: &str) -> bool {
        self.plan.get("model").and_then(Value::as_array).is_some_and(|names| names.iter().any(|name| name == model))
    }

    /// What tells it from another record: its events' path, which its other seeds share, or else where it came from.
    pub fn beside(&self, other: &Self) -> &str {
        self.events().filter(|_| self.events() != other.events()).unwrap_or(&self.source)
    }

    /// The hashes of the files that decided these negatives.
    pub fn files(&self, negatives: &str) -> [Option<&String>; 2] {
        let listed = crate::plan::Negatives::parse(negatives).ok();
        let paths =
            [self.plan.get("holdout").and_then(Value::as_str), listed.as_ref().and_then(|kind| kind.file()?.to_str())];
        paths.map(|path| self.data.as_ref()?.files.get(path?))
    }

    pub fn seed(&self) -> Option<u64> {
        self.plan.get("seed")?.as_u64()
    }
}
