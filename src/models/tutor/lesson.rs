//! The past, cut into intervals like those that a model will be asked about.

use std::io::BufWriter;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::clock::saturate;
use crate::models::{Bounds, Context, Pair, Setup, Time};
use crate::plan::{Cut, Holdout, Period, Plan, Positives, Split};
use crate::ratio::Ratio;
use crate::seed::Seed;

/// A lesson has about this many windows at most.
const MOST_WINDOWS: usize = 100_000;
/// Windows overlap until there are this many, or this many cover one time.
const LEAST_WINDOWS: usize = 200;
const MOST_OVERLAP: f64 = 16.0;
/// The share of the first events that have too little past to be typical.
const UNTYPICAL: f64 = 0.05;
/// A window is at most this share of the past, or none would have a past of its own.
const LONGEST: f64 = 0.25;
/// The default split's share of validation in what precedes the test period.
const VALIDATION: f64 = 15.0 / 85.0;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::models) struct Event<F = ()> {
    pub pair: Pair,
    pub time: Time,
    /// 1 if the data has none.
    pub weight: f32,
    pub features: F,
}

impl<F> Event<F> {
    fn mirrors(&self, other: &Self) -> bool {
        (self.time, self.pair.src, self.pair.dst) == (other.time, other.pair.dst, other.pair.src)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
enum Cadence {
    /// As long as the interval at hand.
    Time,
    /// So many events, to the end of the last one's timestamp or not.
    Events { count: usize, whole_times: bool },
    /// A prediction has no interval.
    Unknown,
}

/// What the plan says of the questions to come.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Course {
    cadence: Cadence,
    validation: f64,
    undirected: bool,
    counts_events: bool,
    /// A hash of the options that hold nodes out, or 0.
    pub(super) held_out: u64,
}

impl Course {
    pub fn of(plan: &Plan) -> Self {
        let cadence = match plan.cut {
            _ if plan.is_prediction => Cadence::Unknown,
            Cut::Intervals(_) | Cut::Every(_) => Cadence::Time,
            Cut::Batch(count) | Cut::Rows(count) => Cadence::Events {
                count: count.saturating_mul(1 + usize::from(plan.undirected)),
                whole_times: matches!(plan.cut, Cut::Batch(_)),
            },
        };
        let validation = match plan.split {
            Split::Shares { train, validation }
                if plan.has_own_split && plan.period == Period::Test && validation.exceeds(train) =>
            {
                1.0 - train.to_f64() / validation.to_f64()
            }
            _ => VALIDATION,
        };
        let held_out = match &plan.holdout {
            None => 0,
            Some(Holdout::Share(share)) => Seed(plan.seed).with(share.to_f64().to_bits()).0,
            Some(Holdout::File(path)) => {
                Seed::default().named(&path.file_name().unwrap_or_default().to_string_lossy()).0
            }
        };
        Self {
            cadence,
            validation,
            undirected: plan.undirected,
            counts_events: plan.positives == Positives::Events,
            held_out,
        }
    }
}

/// An interval of the past. The events before its rows are its own past.
pub(in crate::models) struct Window {
    pub rows: Range<usize>,
    pub bounds: Bounds,
}

pub(in crate::models) struct Lesson<'a, F = ()> {
    pub events: &'a [Event<F>],
    /// The usual length of an interval, in ticks.
    pub length: f64,
    /// Whether a pair is a positive once for each of its events.
    pub counts_events: bool,
    pub seed: Seed,
    course: Course,
    /// Where the last window by time ends, if that is in step with the run's intervals.
    end: Option<Time>,
}

impl<'a, F> Lesson<'a, F> {
    pub(super) fn new(events: &'a [Event<F>], asked: Bounds, setup: &Setup, ahead: Option<Ratio>) -> Self {
        let (mut course, now) = (setup.course, events.last().map_or(asked.start, |event| event.time));
        let back =
            |rows: usize| events.get(events.len().saturating_sub(rows)).map_or(0, |event| now.abs_diff(event.time));
        let latest = (events.len() * 3).div_ceil(20);
        let length = match (ahead, course.cadence) {
            (Some(ahead), _) => saturate(ahead.ceil_of(1)) as f64,
            (_, Cadence::Time) => asked.end.abs_diff(asked.start) as f64,
            (_, Cadence::Events { count, .. }) => back(latest) as f64 * count as f64 / latest.max(1) as f64,
            // About as in an evaluation with the default split and intervals, but unmoved by a stray time.
            (_, Cadence::Unknown) => {
                let mut tenths: [u64; 10] =
                    std::array::from_fn(|at| back(latest * (at + 1) / 10) - back(latest * at / 10));
                tenths.sort_unstable();
                tenths[5..].iter().find(|&&ticks| ticks > 0).map_or(1.0, |&ticks| ticks as f64)
            }
        };
        if ahead.is_some() {
            course.cadence = Cadence::Time;
        }
        // Empty intervals since the last event teach nothing, and may have been forecast or not.
        let whole = (length as Time).max(1);
        let end = asked.start - asked.start.saturating_sub(now).saturating_sub(1).max(0) / whole * whole;
        Self {
            events,
            length: length.max(1.0),
            counts_events: course.counts_events,
            seed: Seed(setup.seed),
            course,
            end: Some(end).filter(|_| ahead.is_none() && matches!(course.cadence, Cadence::Time)),
        }
    }

    /// A hash of all that a fit can depend on: the lesson, the nodes' ids and features, and what `model` holds.
    pub(super) fn digest(&self, model: impl Serialize, context: &Context) -> postcard::Result<u128>
    where
        F: Serialize,
    {
        let nodes = self.events.iter().map(|event| event.pair.src.max(event.pair.dst) + 1).max().unwrap_or(0);
        let ids: Vec<u64> = (0..nodes).map(|node| context.id_hash(node)).collect();
        let whole = (
            model,
            self.events,
            ids,
            context.node_features.map(crate::io::Vectors::digest),
            self.length,
            self.seed.0,
            self.course,
            self.end,
        );
        let hasher = postcard::to_io(&whole, BufWriter::new(Xxh3Default::new()))?.into_inner();
        Ok(hasher.map_err(|_| postcard::Error::SerializeBufferFull)?.digest128())
    }

    /// The ticks from the first event to the last, but for a few at each end whose times may be stray.
    pub fn span(&self) -> f64 {
        let usual = &self.events[self.events.len() / 200..self.events.len() - self.events.len() / 200];
        usual.first().zip(usual.last()).map_or(0, |(first, last)| last.time.abs_diff(first.time)) as f64
    }

    /// The length of its windows by time, in ticks.
    fn taught_length(&self) -> f64 {
        self.length.min(self.span() * LONGEST).max(1.0)
    }

    /// That length, if the user cannot know it.
    pub(super) fn surprising_length(&self) -> Option<f64> {
        let is_shortened = matches!(self.course.cadence, Cadence::Time) && self.taught_length() < self.length;
        (is_shortened || matches!(self.course.cadence, Cadence::Unknown)).then(|| self.taught_length().ceil())
    }

    fn rows_before(&self, time: Time) -> usize {
        self.events.partition_point(|event| event.time < time)
    }

    /// The windows in order, and how many of the first are for train and of the last for validation. Any between
    /// straddle the two.
    pub fn windows(&self) -> (Vec<Window>, usize, usize) {
        let first = ((self.events.len() as f64 * UNTYPICAL) as usize).max(1);
        let mut windows = match self.course.cadence {
            _ if first >= self.events.len() => Vec::new(),
            Cadence::Events { count, whole_times } => self.by_events(first, count, whole_times),
            _ => self.by_time(first),
        };
        windows.reverse();
        let boundary = (self.events.len() as f64 * (1.0 - self.course.validation)) as usize;
        let begun = windows.partition_point(|window| window.rows.start < boundary).min(windows.len().saturating_sub(1));
        let train = windows[..begun].partition_point(|window| window.rows.end <= windows[begun].rows.start);
        let validation = windows.len() - begun;
        (windows, train, validation)
    }

    fn by_events(&self, first: usize, count: usize, whole_times: bool) -> Vec<Window> {
        let (events, mut windows) = (self.events, Vec::new());
        let (count, covered) = (count.min(((events.len() as f64 * LONGEST) as usize).max(1)), events.len() - first);
        let stride = count.min(covered / LEAST_WINDOWS).max(covered.div_ceil(MOST_WINDOWS));
        let mut next = Some(events.len() - count);
        while let Some(mut rows) = next.filter(|&start| start >= first).map(|start| start..start + count) {
            if whole_times {
                rows.start = self.rows_before(events[rows.start].time);
                rows.end = self.rows_before(events[rows.start + count - 1].time + 1);
            }
            // A window that began with an event's mirror would have the event itself in its past.
            while self.course.undirected && rows.start > 0 && events[rows.start].mirrors(&events[rows.start - 1]) {
                rows.start -= 1;
            }
            next = rows.start.checked_sub(stride);
            let bounds = Bounds { start: events[rows.start].time, end: events[rows.end - 1].time + 1 };
            windows.extend((rows.start > 0).then_some(Window { rows, bounds }));
        }
        windows
    }

    fn by_time(&self, first: usize) -> Vec<Window> {
        // Counting in the times' own step makes the windows the same whatever a tick is.
        let gaps = self.events.windows(2).map(|two| two[1].time.abs_diff(two[0].time));
        let step = gaps.fold(self.length as u64, num_integer::gcd) as f64;
        let steps = |ticks: f64| ((ticks / step).ceil().max(1.0) * step) as Time;
        let end = self.end.unwrap_or(self.events[self.events.len() - 1].time.saturating_add(step as Time));
        let (length, covered) = (steps(self.taught_length()), end.abs_diff(self.events[first].time) as f64);
        let overlap = (length as f64 * LEAST_WINDOWS as f64 / covered).ceil().min(MOST_OVERLAP);
        let (stride, skipped) = (steps(length as f64 / overlap) as u64, (self.events.len() - first) / MOST_WINDOWS);
        let (mut windows, mut start) = (Vec::new(), end.saturating_sub(length));
        loop {
            let rows = self.rows_before(start)..self.rows_before(start.saturating_add(length));
            let Some(before) = self.events[..rows.start.saturating_sub(skipped)]
                .last()
                .filter(|_| rows.start >= first || windows.is_empty())
            else {
                return windows;
            };
            windows.extend(
                (!rows.is_empty())
                    .then_some(Window { rows, bounds: Bounds { start, end: start.saturating_add(length) } }),
            );
            // The next one starts with an event that this one lacks.
            start = start.saturating_sub_unsigned(start.abs_diff(before.time).div_ceil(stride).saturating_mul(stride));
        }
    }
}
