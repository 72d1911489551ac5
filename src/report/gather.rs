//! From the workers' counts to a report: adding them up, interval by interval.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Detail, Feature, Header, IntervalResult, ModelResult, Outcome, Report};
use crate::candidates::Shortage;
use crate::clock::Clock;
use crate::event::{Bounds, Pair};
use crate::ids::{Directory, End, Numbering};
use crate::metrics::{Bins, BySeen, Rank, RankCounts, RankSums, ScoreLists, Summary, Tally, Traces};

/// A positive with its rank.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Ranked {
    /// Its first event's index among all of the data's events.
    pub event: usize,
    pub pair: Pair,
    pub seen: bool,
    pub rank: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) enum Counts {
    #[default]
    Nothing,
    /// Exhaustive negatives, binned against levels that all workers share.
    Bins(Bins),
    Scores(Box<ScoreLists>),
}

/// What was counted for one model and one kind of negatives in one interval.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Counted {
    pub counts: Counts,
    pub ranks: BySeen<RankSums>,
    pub rank_counts: RankCounts,
    pub ranked: Vec<Ranked>,
    pub shortage: Shortage,
}

impl Counted {
    /// Takes in a positive's rank, and keeps it if its event and pair are given.
    #[inline]
    pub fn rank(&mut self, rank: Rank, seen: bool, cutoffs: &[u32], kept: Option<(usize, Pair)>) {
        self.ranks[usize::from(seen)].record(rank, cutoffs);
        self.rank_counts.record(rank, seen);
        self.ranked.extend(kept.map(|(event, pair)| Ranked { event, pair, seen, rank: rank.value() }));
    }

    pub fn add(&mut self, mut other: Self) {
        match (&mut self.counts, other.counts) {
            (Counts::Bins(own), Counts::Bins(theirs)) => own.add(theirs),
            (Counts::Scores(own), Counts::Scores(theirs)) => own.absorb(*theirs),
            (_, Counts::Nothing) => {}
            (own, theirs) => *own = theirs,
        }
        self.ranks.iter_mut().zip(&other.ranks).for_each(|(own, theirs)| own.add(theirs));
        self.rank_counts.add(&other.rank_counts);
        self.ranked.append(&mut other.ranked);
        self.shortage += other.shortage;
    }
}

/// One worker's share of an interval, or the sum of several.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub bounds: Bounds,
    pub cold: u64,
    pub keep_curves: bool,
    /// By model, then by kind of negatives.
    pub results: Vec<Counted>,
}

impl Part {
    pub fn add(&mut self, other: Self) {
        self.cold += other.cold;
        self.results.iter_mut().zip(other.results).for_each(|(own, theirs)| own.add(theirs));
    }

    /// Turns the sum of every worker's counts into metrics.
    pub fn close(self) -> Closed {
        let close = |Counted { counts, ranks, rank_counts, mut ranked, shortage }| {
            let (bins, scores) = match counts {
                Counts::Nothing => (Bins::default(), None),
                Counts::Bins(bins) => (bins, None),
                Counts::Scores(mut scores) => (scores.bins(), Some(scores)),
            };
            ranked.sort_unstable_by_key(|ranked: &Ranked| (ranked.event, ranked.pair));
            let traces = self.keep_curves.then(|| Traces::new(&bins, rank_counts));
            Measured { tally: Tally::new(&bins, ranks), traces, scores, ranked, shortage }
        };
        Closed { bounds: self.bounds, cold: self.cold, results: self.results.into_iter().map(close).collect() }
    }
}

#[derive(Serialize, Deserialize)]
struct Measured {
    tally: Tally,
    traces: Option<Traces>,
    scores: Option<Box<ScoreLists>>,
    ranked: Vec<Ranked>,
    shortage: Shortage,
}

/// An interval's metrics.
#[derive(Serialize, Deserialize)]
pub(crate) struct Closed {
    bounds: Bounds,
    cold: u64,
    results: Vec<Measured>,
}

impl Closed {
    fn has_positives(&self) -> bool {
        self.results.iter().any(|measured| measured.tally.positives() > 0)
    }

    /// Its bounds and, by model and then by kind of negatives, what was measured. `None` without a positive.
    pub fn outcomes(&self, cutoffs: &[u32]) -> Option<(Bounds, Vec<Outcome>)> {
        let outcome = |measured: &Measured| Outcome::new(self.cold, measured.shortage, measured.tally.metrics(cutoffs));
        self.has_positives().then(|| (self.bounds, self.results.iter().map(outcome).collect()))
    }
}

#[derive(Default)]
struct Running {
    model: String,
    negatives: String,
    summary: Summary,
    traces: Option<Traces>,
    shortage: Shortage,
    intervals: Vec<IntervalResult>,
    ranked: Vec<Vec<Ranked>>,
    account: Account,
}

/// What a model has to say of itself.
#[derive(Clone, Default)]
pub(crate) struct Account {
    pub counts: Vec<(&'static str, u64)>,
    pub importances: Vec<(String, f64)>,
}

/// The ranked pairs' nodes under numbers that last, where the run's own are used again.
struct Archive {
    run: Arc<Directory>,
    own: Directory,
    numbering: Numbering,
}

impl Archive {
    fn keep(&mut self, Pair { src, dst }: Pair) -> Pair {
        let mut keep = |node, end| self.numbering.find_or_add(self.own.ids.key(&self.run.stored(node).0), end);
        Pair { src: keep(src, End::Source), dst: keep(dst, End::Destination) }
    }
}

/// The results of the intervals so far.
pub(crate) struct Results {
    running: Vec<Running>,
    cutoffs: Arc<[u32]>,
    clock: Clock,
    detail: Detail,
    cold: u64,
    intervals: usize,
    archive: Option<Archive>,
}

impl Results {
    pub fn new(models: &[String], negatives: &[String], cutoffs: Arc<[u32]>, clock: Clock, detail: Detail) -> Self {
        let start = |model: &String, negatives: &String| Running {
            model: model.clone(),
            negatives: negatives.clone(),
            ..Running::default()
        };
        let running =
            models.iter().flat_map(|model| negatives.iter().map(|negatives| start(model, negatives))).collect();
        Self { running, cutoffs, clock, detail, cold: 0, intervals: 0, archive: None }
    }

    /// For a run that forgets nodes: looks up each ranked pair's ids as it comes.
    pub fn keep_ids(&mut self, run: Arc<Directory>) {
        self.archive =
            Some(Archive { own: Directory::new(Arc::default(), run.integers), run, numbering: Numbering::new(true) });
    }

    pub fn set_accounts(&mut self, by_model: &[Account]) {
        let kinds = self.running.len() / by_model.len();
        self.running.iter_mut().enumerate().for_each(|(at, running)| running.account = by_model[at / kinds].clone());
    }

    pub fn add_cold(&mut self, cold: u64) {
        self.cold += cold;
    }

    /// Takes in the next interval. One without positives adds only its cold pairs.
    pub fn add(&mut self, interval: Closed) {
        self.add_cold(interval.cold);
        if !interval.has_positives() {
            return;
        }
        let Closed { bounds, cold, results } = interval;
        self.intervals += 1;
        for (running, Measured { tally, traces, scores, mut ranked, shortage }) in self.running.iter_mut().zip(results)
        {
            running.summary.add(&tally, scores.as_deref());
            running.shortage += shortage;
            traces.inspect(|traces| running.traces.get_or_insert_default().add(traces));
            if self.detail >= Detail::Intervals {
                let outcome = Outcome::new(cold, shortage, tally.metrics(&self.cutoffs));
                running.intervals.push(IntervalResult {
                    start: self.clock.number(bounds.start),
                    end: self.clock.number(bounds.end),
                    outcome,
                });
            }
            if self.detail >= Detail::Ranks {
                self.archive
                    .iter_mut()
                    .for_each(|archive| ranked.iter_mut().for_each(|one| one.pair = archive.keep(one.pair)));
                running.ranked.push(ranked);
            }
        }
    }

    pub fn finish(&mut self, mut header: Header, directory: Arc<Directory>) -> Report {
        if self.intervals == 0 {
            let remedy = if self.cold > 0 && header.plan.forget_after.is_some() {
                "every pair is cold; --forget-after may be too short"
            } else if self.cold > 0 {
                "every pair is cold; --destinations all would score them"
            } else {
                "no event has a new node"
            };
            header.warnings.push(format!("there are no positives: {remedy}"));
        }
        for running in self.running.chunk_by(|a, b| a.model == b.model).map(|of_model| &of_model[0]) {
            header.warnings.extend(
                super::describe_counts(running.account.counts.iter().copied())
                    .map(|counts| format!("{}: {counts}", running.model)),
            );
        }
        let finish = |Running { model, negatives, summary, traces, shortage, intervals, ranked, account }| {
            let outcome = |tally: Tally| Outcome::new(self.cold, shortage, tally.metrics(&self.cutoffs));
            let (summary, pooled) = summary.finish();
            ModelResult {
                model,
                negatives,
                summary: outcome(summary),
                pooled: pooled.map(outcome),
                curves: traces.as_ref().map(Traces::curves),
                intervals,
                counts: account.counts.into_iter().collect(),
                features: account
                    .importances
                    .into_iter()
                    .map(|(name, importance)| Feature { name, importance })
                    .collect(),
                ranked,
            }
        };
        let results = std::mem::take(&mut self.running).into_iter().map(finish).collect();
        let kept = |Archive { own, numbering, .. }| {
            own.catch_up(&numbering);
            Arc::new(own)
        };
        Report::new(header, self.intervals, results, self.archive.take().map_or(directory, kept))
    }
}
