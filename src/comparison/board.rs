//! The models that met one kind of negatives on the same data under the same protocol.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::arrange::find_or_add;
use super::markup::printable;
use super::record::{Metric, Record, Series, Summary};
use crate::clock::Clock;
use crate::plan::Negatives;
use crate::report::grouped;
use crate::statistics::{self, Block, Spread};

/// Neighbouring intervals are alike, so past this many they are resampled in blocks.
const MOST_BLOCKS: usize = 50;

/// Every model's name, at the position of its colour.
pub(super) type Cast = Vec<String>;

/// An interval's start, its place among those with that start, and its end.
type Key = (f64, usize, f64);

pub(super) struct Board<'a> {
    pub negatives: String,
    pub entries: Vec<Entry<'a>>,
    /// The intervals of any run, in order.
    pub bounds: Vec<(f64, f64)>,
    pub time_unit: Option<&'a str>,
    standings: OnceLock<Vec<Vec<Option<Standing>>>>,
}

/// A model with its runs, one for each seed.
pub(super) struct Entry<'a> {
    pub name: String,
    pub colour: usize,
    pub runs: Vec<Run<'a>>,
}

pub(super) struct Run<'a> {
    record: &'a Record,
    pub series: &'a Series,
    /// Each interval's position among the board's.
    places: Vec<usize>,
}

/// Where a model stands by one metric on one slice.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub score: Spread,
    /// From 1. Equal scores share a rank.
    pub rank: usize,
    pub interval: Option<(f64, f64)>,
    /// Of the paired test against the best model.
    pub p: Option<f64>,
}

impl Entry<'_> {
    /// A figure over the runs that have it.
    pub fn spread(&self, figure: impl Fn(&Series) -> Option<f64>) -> Option<Spread> {
        Spread::of(&self.runs.iter().filter_map(|run| figure(run.series)).collect::<Vec<_>>())
    }
}

impl<'a> Board<'a> {
    /// One for each kind of negatives in a protocol's records.
    pub fn all(records: &[&'a Record], cast: &mut Cast, notes: &mut Vec<String>) -> Vec<Self> {
        let mut boards: Vec<Self> = Vec::new();
        for (record, series) in
            records.iter().flat_map(|&record| record.series.iter().map(move |series| (record, series)))
        {
            let kind = Negatives::parse(&series.negatives).ok();
            let alike = boards.iter().find(|board| kind.is_some() && Negatives::parse(&board.negatives).ok() == kind);
            let mut negatives = alike.map_or_else(|| printable(&series.negatives), |board| board.negatives.clone());
            if let Some(other) = alike.and_then(|board| board.with_other_candidates(record, series)) {
                let source = printable(record.beside(other));
                notes.push(format!(
                    "{source} has other {negatives} candidates or held-out nodes than an earlier result with its plan, and is kept apart"
                ));
                negatives = format!("{negatives} ({source})");
            }
            let time_unit = record.time_unit.as_deref();
            let new = || Self {
                negatives: negatives.clone(),
                entries: Vec::new(),
                bounds: Vec::new(),
                time_unit,
                standings: OnceLock::new(),
            };
            let at = find_or_add(&mut boards, |board| board.negatives == negatives, new);
            boards[at].enter(Run { record, series, places: Vec::new() }, cast, notes);
        }
        boards.sort_by_key(|board| Negatives::NAMES.iter().position(|kind| board.negatives.starts_with(kind)));
        for board in &mut boards {
            board.align();
            let [filled, shortfall] = [board.count(|own| own.filled as f64), board.count(|own| own.shortfall as f64)];
            for (count, fate) in
                [(filled, "are uniform pairs, since their pool was too short"), (shortfall, "could not be had")]
            {
                let count = grouped(count.ceil() as u64);
                notes.extend((count != "0").then(|| format!("{count} of the {} negatives {fate}", board.negatives)));
            }
            let seeds = |entry: &Entry| {
                entry.runs.iter().map(|run| run.record.seed()).collect::<std::collections::BTreeSet<_>>()
            };
            let runs = || board.entries.iter().flat_map(|entry| &entry.runs);
            let draws = |run: &Run| run.series.negatives != "exhaustive" || run.record.plan.contains_key("holdout");
            if runs().any(draws) && board.entries.iter().any(|entry| seeds(entry) != seeds(&board.entries[0])) {
                notes.push("the models were not all run with the same seeds, so their sampled negatives and held-out nodes differ".into());
            }
            if runs().any(|run| run.record.plan.get("hits") != board.entries[0].runs[0].record.plan.get("hits")) {
                notes.push("the models were not all run with the same --hits, so some lack some cutoffs".into());
            }
            let is_partial = |run: &Run| run.record.data.is_none() && run.places.len() < board.bounds.len();
            if runs().any(is_partial) {
                notes.push("some models lack some intervals; each mean is over its own, and each test over those that both have".into());
            }
        }
        boards
    }

    /// A file of negatives or of held-out nodes can change while its name stays. Not every result has their hashes.
    fn with_other_candidates(&self, record: &Record, series: &Series) -> Option<&'a Record> {
        let files = record.files(&series.negatives);
        let differs = |run: &&Run| {
            let mut hashes = files.into_iter().zip(run.record.files(&run.series.negatives));
            hashes.any(|(own, theirs)| own.zip(theirs).is_some_and(|(own, theirs)| own != theirs))
                || run.record.seed() == record.seed() && run.series.summary.classes() != series.summary.classes()
        };
        let mut runs = self.entries.iter().flat_map(|entry| &entry.runs);
        runs.find(differs).filter(|_| record.data.is_some()).map(|run| run.record)
    }

    fn enter(&mut self, run: Run<'a>, cast: &mut Cast, notes: &mut Vec<String>) {
        let (mut name, model) = (printable(&run.series.model), &run.series.model);
        let mut earlier = self.entries.iter().filter(|entry| entry.name == name).flat_map(|entry| &entry.runs);
        let is_namesake = |other: &Run| other.record.is_built_in(model) != run.record.is_built_in(model);
        match earlier.find(|other| other.record.seed() == run.record.seed() || is_namesake(other)) {
            Some(other) if other.series.summary.agrees_with(&run.series.summary) => {
                let source = printable(&run.record.source);
                return notes.push(format!("{source} repeats a result for {name}, which counts once"));
            }
            Some(other) => {
                let source = printable(run.record.beside(other.record));
                notes.push(format!(
                    "{source} has another {name} than an earlier result with its plan, which is listed apart"
                ));
                name = format!("{name} ({source})");
            }
            None => {}
        }
        let colour = find_or_add(cast, |other| *other == name, || name.clone());
        let at =
            find_or_add(&mut self.entries, |entry| entry.colour == colour, || Entry { name, colour, runs: Vec::new() });
        self.entries[at].runs.push(run);
    }

    /// Runs may lack different intervals, and under `--rows` several have the same start.
    fn align(&mut self) {
        let runs = || self.entries.iter().flat_map(|entry| &entry.runs);
        // A replay's intervals depend on the seed at most, but their bounds also on the unit that the times were stored in.
        let stored: Vec<(&Record, &Series)> = runs().map(|run| (run.record, run.series)).collect();
        let like = |run: &Run<'a>| {
            let is_alike = |(record, series): &&(&Record, &Series)| {
                record.data.is_some()
                    && record.seed() == run.record.seed()
                    && series.intervals.len() == run.series.intervals.len()
            };
            stored.iter().find(is_alike).copied().unwrap_or((run.record, run.series))
        };
        let ticks = |unit: Option<&str>| unit.and_then(Clock::of_unit).map_or(1, Clock::common_scale) as f64;
        let unit = ticks(self.time_unit);
        let keys = |run: &Run<'a>| -> Vec<Key> {
            let (record, series) = like(run);
            let scale = ticks(record.time_unit.as_deref()) / unit;
            let alike = series.intervals.chunk_by(|a, b| a.start == b.start);
            let each = alike.flat_map(|alike| alike.iter().enumerate());
            each.map(|(nth, interval)| (scale * interval.start, nth, scale * interval.end)).collect()
        };
        let order = |a: &Key, b: &Key| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        let mut all: Vec<Key> = runs().flat_map(keys).collect();
        all.sort_by(order);
        all.dedup_by(|a, b| order(a, b).is_eq());
        for run in self.entries.iter_mut().flat_map(|entry| &mut entry.runs) {
            run.places = keys(run).iter().map(|key| all.partition_point(|other| order(other, key).is_lt())).collect();
        }
        self.bounds = all.into_iter().map(|(start, _, end)| (start, end)).collect();
    }

    /// A model's intervals in `count` stretches of the board's. Each of its runs has the same weight in all.
    pub fn blocks(&self, entry: &Entry, slice: usize, metric: Metric, count: usize) -> Vec<Block> {
        let mut blocks = vec![Block::default(); count.min(self.bounds.len())];
        for run in &entry.runs {
            let values = run.series.intervals.iter().zip(&run.places);
            let values = values.filter_map(|(interval, place)| Some((place, interval.get(slice, metric)?)));
            let total: f64 = values.clone().map(|(_, (_, weight))| weight).sum();
            for (place, (value, weight)) in values.filter(|_| total > 0.0) {
                let at = place * blocks.len() / self.bounds.len();
                blocks[at].add(value, weight / total);
            }
        }
        blocks
    }

    /// For each entry, if its metric is defined.
    pub fn standings(&self, slice: usize, metric: Metric) -> &[Option<Standing>] {
        let all = || (0..9).into_par_iter().map(|at| self.rank(at / 3, Metric::ALL[at % 3])).collect();
        &self.standings.get_or_init(all)[3 * slice + metric as usize]
    }

    fn rank(&self, slice: usize, metric: Metric) -> Vec<Option<Standing>> {
        let scores: Vec<_> =
            self.entries.iter().map(|entry| entry.spread(|series| series.summary.get(slice, metric.key()))).collect();
        let blocks: Vec<_> = self.entries.iter().map(|entry| self.blocks(entry, slice, metric, MOST_BLOCKS)).collect();
        let rank = |score: &Spread| 1 + scores.iter().flatten().filter(|other| other.mean > score.mean).count();
        let best = scores.iter().position(|score| score.as_ref().map(rank) == Some(1)).unwrap_or(0);
        let test = |at: usize| (at != best).then(|| statistics::paired_test(&blocks[best], &blocks[at])).flatten();
        let tests = statistics::holm((0..scores.len()).map(test).collect());
        let standing = |((score, blocks), p): ((&Option<Spread>, &Vec<Block>), _)| {
            score.map(|score| Standing { score, rank: rank(&score), interval: statistics::bootstrap(blocks), p })
        };
        scores.iter().zip(&blocks).zip(tests).map(standing).collect()
    }

    /// A count of candidates, as the mean over the seeds. Every model has the same.
    pub fn count(&self, count: impl Fn(&Summary) -> f64) -> f64 {
        self.entries[0].spread(|series| Some(count(&series.summary))).map_or(0.0, |spread| spread.mean)
    }

    pub fn classes(&self) -> [f64; 4] {
        [0, 1, 2, 3].map(|class| self.count(|summary| summary.classes()[class]))
    }

    pub fn has_several_runs(&self) -> bool {
        self.entries.iter().any(|entry| entry.runs.len() > 1)
    }
}
