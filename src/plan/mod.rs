//! The [`Plan`]: the one validated description of a run.

mod dataflow;
mod live;
mod negatives;
mod options;
mod peers;
mod settings;
mod spec;
mod study;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use dataflow::{options_of, presets};
pub use live::{OnBadRecord, Secret, StreamOptions};
pub(crate) use negatives::{Negatives, Pool};
pub use options::{Filter, Format, Options, Period, Positives, Scope, SelfPairs, Setting};
pub(crate) use peers::Peers;
pub(crate) use settings::{flattened, is_allowed, parse, within};
pub(crate) use spec::Spec;

use crate::error::{Result, refuse};
use crate::metrics::MOST_CUTOFFS;
use crate::ratio::Ratio;

pub(crate) const MOST_WORKERS: usize = 256;

/// Options that are complete and consistent.
#[derive(Clone, Debug)]
pub struct Plan {
    /// With the dataflow file merged in, and the protocol's defaults spelled out.
    pub(crate) options: Options,
    /// The dataflow file's table `stream`.
    pub(crate) stream: StreamOptions,
    pub(crate) split: Split,
    pub(crate) has_own_split: bool,
    pub(crate) period: Period,
    pub(crate) cut: Cut,
    pub(crate) scope: Scope,
    pub(crate) self_pairs: SelfPairs,
    pub(crate) positives: Positives,
    pub(crate) filter: Filter,
    pub(crate) setting: Setting,
    pub(crate) holdout: Option<Holdout>,
    pub(crate) undirected: bool,
    pub(crate) negatives: Vec<Negatives>,
    pub(crate) cutoffs: Arc<[u32]>,
    pub(crate) seed: u64,
    pub(crate) workers: usize,
    pub(crate) peers: Option<Peers>,
    pub(crate) fits: Option<PathBuf>,
    pub(crate) tile: usize,
    pub(crate) score_bytes: usize,
    /// Whether every event is history, and no period is evaluated.
    pub(crate) is_prediction: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Split {
    Shares { train: Ratio, validation: Ratio },
    TestFrom(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Cut {
    Intervals(u64),
    Every(String),
    Batch(usize),
    Rows(usize),
}

#[derive(Clone, Debug)]
pub(crate) enum Holdout {
    Share(Ratio),
    File(PathBuf),
}

/// The number of workers by default.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_WORKERS))
}

/// A value of [`Plan::protocol`] as a message gives it: text has no quotes.
pub(crate) fn show_setting(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Plan {
    /// Merges in the dataflow file, fills in defaults, and refuses options that contradict each other.
    pub fn new(options: Options) -> Result<Self> {
        let (mut options, stream) = options.with_dataflow()?;
        options.check_single()?;
        let setting = *options.setting.get_or_insert_default();
        if setting == Setting::Inductive {
            options.holdout.get_or_insert_with(|| "0.1".into());
            options.destinations.get_or_insert(Scope::All);
        }
        if options.negatives.is_empty() {
            options.negatives.push("exhaustive".into());
        }
        if options.hits.is_empty() {
            options.hits = vec![1, 3, 10, 100];
        }

        let plan = Self {
            setting,
            stream,
            has_own_split: !options.split.is_empty(),
            split: split(&mut options)?,
            cut: cut(&mut options)?,
            period: *options.period.get_or_insert_default(),
            scope: *options.destinations.get_or_insert(Scope::Past),
            self_pairs: *options.self_pairs.get_or_insert_default(),
            positives: *options.positives.get_or_insert_default(),
            filter: *options.filter.get_or_insert_default(),
            undirected: *options.undirected.get_or_insert_default(),
            seed: *options.seed.get_or_insert_default(),
            holdout: options.holdout.as_deref().map(holdout).transpose()?,
            negatives: options.negatives.iter().map(|text| Negatives::parse(text)).collect::<Result<_>>()?,
            cutoffs: options.hits.as_slice().into(),
            // These cannot change a result, so they are no part of its record.
            peers: Peers::take(&mut options)?,
            workers: options.workers.take().unwrap_or_else(cores),
            fits: options.fits.take(),
            tile: options.tile.take().unwrap_or(1 << 18),
            score_bytes: options.score_memory.take().unwrap_or(256).saturating_mul(1 << 20),
            is_prediction: false,
            options,
        };
        plan.check().map(|()| plan)
    }

    /// The same input, with nothing held back and nothing drawn.
    pub(crate) fn for_prediction(self) -> Self {
        Self {
            is_prediction: true,
            scope: Scope::Past,
            setting: Setting::Transductive,
            holdout: None,
            negatives: Vec::new(),
            ..self
        }
    }

    /// Whether this process only helps the first of `hosts`, through [`Evaluation::follow`](crate::Evaluation::follow).
    pub fn is_follower(&self) -> bool {
        self.peers.as_ref().is_some_and(|peers| peers.process > 0)
    }

    /// The settings that decide a result whatever the models and wherever the events are, by their flags.
    pub(crate) fn protocol(&self) -> BTreeMap<String, serde_json::Value> {
        let all: BTreeMap<String, _> = serde_json::from_value(serde_json::json!(self.options)).unwrap_or_default();
        let own = all.into_iter().filter(|(name, _)| !["events", "model", "nodes"].contains(&name.as_str()));
        own.map(|(name, value)| (format!("--{name}"), value)).collect()
    }

    /// An option that takes a first pass over all the events, if any is given.
    fn looks_ahead(&self) -> Option<&'static str> {
        let has = |kind: fn(&Negatives) -> bool| self.negatives.iter().any(kind);
        let options = [
            (self.setting == Setting::Inductive, "--setting inductive"),
            (self.scope == Scope::All, "--destinations all"),
            (self.holdout.is_some(), "--holdout"),
            (has(|kind| matches!(kind, Negatives::WholePairs { pool: Pool::TrainOnly, .. })), "pool=train"),
            (has(|kind| matches!(kind, Negatives::File { .. })), "a negatives file"),
        ];
        options.into_iter().find_map(|(is_given, option)| is_given.then_some(option))
    }

    /// The flag under which events leave the history, if one is given.
    fn revising(&self) -> Option<&'static str> {
        let flags = [(&self.options.forget_after, "--forget-after"), (&self.options.corrections, "--corrections")];
        flags.into_iter().find_map(|(value, flag)| value.as_ref().map(|_| flag))
    }

    /// Whether the history holds every pair in one process, as the jobs outside the dataflow need.
    pub(crate) fn is_plain(&self) -> bool {
        self.check_plain("").is_ok()
    }

    /// For the jobs that run outside the dataflow.
    pub(crate) fn check_plain(&self, job: &str) -> Result<()> {
        match self.revising().or(self.peers.as_ref().map(|_| "--hosts")) {
            Some(flag) => refuse!("{flag} is for eval and stream, and not for {job}; drop it"),
            None => Ok(()),
        }
    }

    fn check(&self) -> Result<()> {
        if let Some((flag, option)) = self.revising().zip(self.looks_ahead()) {
            refuse!("{option} is settled once for the whole file, and {flag} changes the history as it goes; drop one");
        }
        if self.options.corrections.is_some() && self.options.forget_after.is_some() {
            refuse!(
                "--corrections and --forget-after cannot be combined, since a retraction would change what is already forgotten"
            );
        }
        if self.options.corrections.is_some() && matches!(self.cut, Cut::Rows(_)) {
            refuse!(
                "--rows cuts through timestamps, so --corrections cannot tell when an interval closes; use --batch"
            );
        }
        if !(1..=MOST_WORKERS).contains(&self.workers) {
            refuse!("--workers must be from 1 to {MOST_WORKERS}");
        }
        if let Some(at) = repeated(&self.options.saves()) {
            refuse!("two models would be saved to {}; give each a file of its own", self.options.saves()[at].display());
        }
        if self.tile == 0 {
            refuse!("--tile must be at least 1");
        }
        if self.cutoffs.len() > MOST_CUTOFFS || self.cutoffs.contains(&0) || repeated(&self.cutoffs).is_some() {
            refuse!("--hits takes up to {MOST_CUTOFFS} different numbers, each at least 1");
        }
        if let Some(at) = repeated(&self.negatives) {
            refuse!("--negatives {} is given twice", self.options.negatives[at]);
        }
        if self.filter != Filter::Interval && self.positives != Positives::Events {
            refuse!(
                "--filter instant and --filter none give each event its own negatives, so they need --positives events"
            );
        }
        self.check_sides(self.options.bipartite.unwrap_or(false))?;
        for negatives in &self.negatives {
            match negatives {
                Negatives::File { .. } if self.positives != Positives::Events => {
                    refuse!("a negatives file lists negatives for each event, so it needs --positives events")
                }
                Negatives::File { .. } if self.undirected => {
                    refuse!("a negatives file has no rows for the reversed events that --undirected adds")
                }
                Negatives::WholePairs { pool: Pool::Seen | Pool::TrainOnly, .. }
                    if self.setting == Setting::Inductive =>
                {
                    refuse!(
                        "historical negatives are mostly pairs of old nodes, which --setting inductive leaves out; use --negatives inductive"
                    )
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The columns' names can make a graph bipartite, so this is checked again once they are known.
    pub(crate) fn check_sides(&self, bipartite: bool) -> Result<()> {
        if bipartite && self.undirected {
            refuse!(
                "--undirected would make sources destinations, which a bipartite graph keeps apart; drop it, or pass --bipartite=false"
            );
        }
        Ok(())
    }
}

/// The position of the first item that equals an earlier one.
pub(crate) fn repeated<T: PartialEq>(items: &[T]) -> Option<usize> {
    (0..items.len()).find(|&at| items[..at].contains(&items[at]))
}

fn split(options: &mut Options) -> Result<Split> {
    match (&options.test_from, options.split.is_empty()) {
        (Some(_), false) => refuse!("--split and --test-from both place the test period; give one"),
        (Some(time), true) => return Ok(Split::TestFrom(time.clone())),
        (None, true) => options.split = vec!["0.70".into(), "0.85".into()],
        (None, false) => {}
    }
    match options.split.iter().map(|share| Ratio::parse_share(share.trim())).collect::<Vec<_>>()[..] {
        [Some(train), Some(validation)] if !train.exceeds(validation) => Ok(Split::Shares { train, validation }),
        _ => refuse!(
            "--split {}: give the two ascending shares at which train and validation end, such as 0.70,0.85",
            options.split.join(",")
        ),
    }
}

fn cut(options: &mut Options) -> Result<Cut> {
    if options.cuts() > 1 {
        refuse!("--intervals, --every, --batch and --rows are different ways to cut the period; give one");
    }
    let size = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
    if [options.intervals, options.batch, options.rows].contains(&Some(0)) {
        refuse!("--intervals, --batch and --rows must be at least 1");
    }
    Ok(match (&options.every, options.batch, options.rows) {
        (Some(duration), ..) => Cut::Every(duration.clone()),
        (_, Some(events), _) => Cut::Batch(size(events)),
        (.., Some(events)) => Cut::Rows(size(events)),
        _ => Cut::Intervals(*options.intervals.get_or_insert(10)),
    })
}

fn holdout(text: &str) -> Result<Holdout> {
    match Ratio::parse_share(text) {
        Some(share) => Ok(Holdout::Share(share)),
        None if text.trim_end_matches('%').parse::<f64>().is_ok() => {
            refuse!("--holdout {text}: give a share from 0 to 1, or a file")
        }
        None => Ok(Holdout::File(text.into())),
    }
}
