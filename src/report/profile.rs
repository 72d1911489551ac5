//! What kind of temporal graph a data set is, as data and as text.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Data, FORMAT, Header, grouped, table};
use crate::clock::{Clock, saturate};
use crate::plan::Options;

/// The cost of a run is given for a model that scores this many pairs a second.
const PAIRS_A_SECOND: u64 = 1_000_000;

/// It serialises to the JSON of `profile --json`, and displays as text.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The version of this format.
    pub format: u32,
    /// The version of edgetide that made it.
    pub version: String,
    /// The options that it was made with, with defaults spelled out.
    pub plan: Options,
    /// What was read.
    pub data: Data,
    /// What a reader should know before trusting the figures.
    pub warnings: Vec<String>,
    /// What was measured.
    #[serde(rename = "profile")]
    pub statistics: Statistics,
}

/// The figures of a [`Profile`]. Times are given as in a result, and durations as `--every` takes them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Statistics {
    /// The number of distinct ordered pairs.
    pub pairs: u64,
    /// The first event's time.
    pub first: Number,
    /// The last event's time.
    pub last: Number,
    /// The time between them, rounded.
    pub span: String,
    /// The number of distinct times.
    pub times: u64,
    /// The longest duration that divides every gap between events.
    pub granularity: Option<String>,
    /// The number of events that share their time with another.
    pub tied: u64,
    /// The most events at one time.
    pub most_at_once: u64,
    /// The number of events from a node to itself.
    pub self_loops: u64,
    /// How many distinct destinations the sources have.
    pub sources: Degrees,
    /// How many distinct sources the destinations have.
    pub destinations: Degrees,
    /// The length of the periods.
    pub period: String,
    /// The mean share of a period's pairs that are new.
    pub novelty: f64,
    /// The share of the pairs before the test period that return in it.
    pub reoccurrence: Option<f64>,
    /// The share of the test period's pairs that are new.
    pub surprise: Option<f64>,
    /// A length for the intervals of an evaluation.
    pub suggested_every: String,
    /// What an exhaustive run would count.
    pub exhaustive: Exhaustive,
    /// The periods that have an event, in order.
    pub periods: Vec<PeriodPairs>,
    /// When pairs first and last occur.
    pub lifetimes: Lifetimes,
}

/// How unevenly pairs are spread over the nodes that have any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Degrees {
    /// The number of those nodes.
    pub nodes: u64,
    /// The middle degree, or the higher of the two.
    pub median: u32,
    /// The highest degree.
    pub most: u32,
    /// The share of all pairs that the top 1% of the nodes have, rounded up to a whole node.
    pub top_share: f64,
    /// 0 if all degrees are equal, and near 1 if one node has nearly all pairs.
    pub gini: f64,
}

impl Degrees {
    /// At least one must be above zero.
    pub(crate) fn of(mut degrees: Vec<u32>) -> Self {
        degrees.retain(|&degree| degree > 0);
        degrees.sort_unstable();
        let sum = |degrees: &[u32]| degrees.iter().map(|&degree| u64::from(degree)).sum::<u64>() as f64;
        let (nodes, pairs) = (degrees.len(), sum(&degrees));
        let weighted: u128 = degrees.iter().zip(1..).map(|(&degree, place)| (2 * place - 1) * u128::from(degree)).sum();
        Self {
            nodes: nodes as u64,
            median: degrees[nodes / 2],
            most: degrees[nodes - 1],
            top_share: sum(&degrees[nodes - nodes.div_ceil(100)..]) / pairs,
            gini: weighted as f64 / (nodes as f64 * pairs) - 1.0,
        }
    }
}

/// The size of an exhaustive run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exhaustive {
    /// The number of intervals that have a positive.
    pub intervals: u64,
    /// The number of destinations in the last interval.
    pub destinations: u64,
    /// The number of sources that have a positive, summed over the intervals.
    pub queries: u64,
    /// The number of positives and negatives.
    pub candidates: u64,
    /// Pairs whose destination was not on offer yet.
    pub cold: u64,
    /// The candidates that occurred before their interval.
    pub seen: Classes,
    /// Those that did not.
    pub unseen: Classes,
}

/// Counts of candidates by their label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Classes {
    /// The number of positives.
    pub positives: u64,
    /// The number of negatives.
    pub negatives: u64,
}

/// The names of the four classes.
pub(crate) const CLASSES: [&str; 4] = ["seen positives", "unseen positives", "seen negatives", "unseen negatives"];

impl Exhaustive {
    /// In the order of [`CLASSES`].
    pub(crate) fn classes(&self) -> [u64; 4] {
        [self.seen.positives, self.unseen.positives, self.seen.negatives, self.unseen.negatives]
    }

    /// Adds another shard's counts.
    pub(crate) fn add(&mut self, other: &Self) {
        self.queries += other.queries;
        self.cold += other.cold;
        for (own, theirs) in [(&mut self.seen, other.seen), (&mut self.unseen, other.unseen)] {
            own.positives += theirs.positives;
            own.negatives += theirs.negatives;
        }
    }

    /// What it takes, in words.
    pub(crate) fn cost(&self) -> String {
        let micros = u128::from(self.candidates) * 1_000_000 / u128::from(PAIRS_A_SECOND);
        format!(
            "An exhaustive run has {} candidates in {} interval(s). The baselines count them without listing them; a model that scores a million pairs a second needs {}.",
            grouped(self.candidates),
            grouped(self.intervals),
            Clock::Calendar(1_000_000).show_duration(saturate(micros as i128))
        )
    }
}

/// The distinct pairs of one period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PeriodPairs {
    /// The earliest time in the period.
    pub start: Number,
    /// Those that first occur in it.
    pub new: u64,
    /// Those that occurred before it.
    pub repeated: u64,
}

/// Pairs by the bins of time in which they first and last occur.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lifetimes {
    /// Each bin's start, and then the last one's end.
    pub bounds: Vec<Number>,
    /// The bin with which the test period starts.
    pub first_test_bin: usize,
    /// By first bin, and then by how many bins later the last is.
    pub pairs: Vec<Vec<u64>>,
}

impl Lifetimes {
    /// 0 for pairs that occur only before the test period, 1 on both sides of its start, and 2 only in it.
    pub(crate) fn side(&self, first: usize, last: usize) -> usize {
        usize::from(first >= self.first_test_bin) + usize::from(last >= self.first_test_bin)
    }

    /// The pairs on each [`side`](Self::side).
    pub(crate) fn across_the_split(&self) -> [u64; 3] {
        let mut sums = [0; 3];
        for (first, counts) in self.pairs.iter().enumerate() {
            (first..).zip(counts).for_each(|(last, count)| sums[self.side(first, last)] += count);
        }
        sums
    }
}

impl Profile {
    pub(crate) fn new(Header { plan, data, warnings }: Header, statistics: Statistics) -> Self {
        Self { format: FORMAT, version: env!("CARGO_PKG_VERSION").into(), plan, data, warnings, statistics }
    }

    /// The figures that are plain numbers, by name.
    pub(crate) fn numbers(&self) -> Vec<(&'static str, f64)> {
        let (own, [seen, unseen, seen_negatives, unseen_negatives]) =
            (&self.statistics, self.statistics.exhaustive.classes());
        let counts = [
            ("events", self.data.events as u64),
            ("nodes", self.data.nodes as u64),
            ("pairs", own.pairs),
            ("times", own.times),
            ("tied", own.tied),
            ("self_loops", own.self_loops),
            ("seen_positives", seen),
            ("unseen_positives", unseen),
            ("seen_negatives", seen_negatives),
            ("unseen_negatives", unseen_negatives),
        ];
        let shares = [
            ("source_gini", Some(own.sources.gini)),
            ("destination_gini", Some(own.destinations.gini)),
            ("novelty", Some(own.novelty)),
            ("reoccurrence", own.reoccurrence),
            ("surprise", own.surprise),
        ];
        let shares = shares.into_iter().filter_map(|(name, share)| Some((name, share?)));
        counts.into_iter().map(|(name, count)| (name, count as f64)).chain(shares).collect()
    }

    /// Each figure's name, value and meaning.
    pub(crate) fn facts(&self) -> Vec<[String; 3]> {
        let (data, own) = (&self.data, &self.statistics);
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        let of_events = |count: u64| percent(count as f64 / data.events as f64);
        let index = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.3}"));
        let show = |time: &Number| match data.time_unit.as_deref().and_then(Clock::of_unit).zip(time.as_i64()) {
            Some((clock, ticks)) => clock.show(ticks),
            None => time.to_string(),
        };
        let skew = |degrees: &Degrees| {
            let (median, most, top) =
                (grouped(degrees.median.into()), grouped(degrees.most.into()), percent(degrees.top_share));
            (
                format!("{:.2}", degrees.gini),
                format!("Gini of degrees; median {median}, most {most}, and the top 1% have {top} of the pairs"),
            )
        };
        let count = |count: usize| grouped(count as u64);
        let sides = if self.plan.bipartite == Some(true) { ", bipartite" } else { "" };
        let reverses = if self.plan.undirected == Some(true) { ", reverses included" } else { "" };
        let (sources, destinations) = (grouped(own.sources.nodes), grouped(own.destinations.nodes));
        let facts = [
            (
                "events",
                (
                    count(data.events),
                    format!(
                        "{} train, {} validation, {} test",
                        count(data.train),
                        count(data.validation),
                        count(data.test)
                    ),
                ),
            ),
            ("nodes", (count(data.nodes), format!("{sources} sources and {destinations} destinations{sides}"))),
            ("pairs", (grouped(own.pairs), format!("distinct and ordered{reverses}"))),
            (
                "span",
                (
                    own.span.parse().map_or_else(|_| own.span.clone(), grouped),
                    format!("from {} to {}", show(&own.first), show(&own.last)),
                ),
            ),
            (
                "granularity",
                (own.granularity.clone().unwrap_or("-".into()), format!("{} distinct times", grouped(own.times))),
            ),
            (
                "ties",
                (
                    of_events(own.tied),
                    format!("of events share their time; at most {} at once", grouped(own.most_at_once)),
                ),
            ),
            ("self-loops", (grouped(own.self_loops), format!("{} of events", of_events(own.self_loops)))),
            ("source skew", skew(&own.sources)),
            ("destination skew", skew(&own.destinations)),
            (
                "novelty",
                (index(Some(own.novelty)), format!("the mean share of new pairs in a period of {}", own.period)),
            ),
            (
                "reoccurrence",
                (index(own.reoccurrence), "the share of earlier pairs that return in the test period".into()),
            ),
            ("surprise", (index(own.surprise), "the share of test pairs that are new".into())),
            ("suggested interval", (own.suggested_every.clone(), format!("pass --every {}", own.suggested_every))),
        ];
        facts.into_iter().map(|(name, (value, meaning))| [name.into(), value, meaning]).collect()
    }
}

impl Display for Profile {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (facts, run) = (self.facts(), &self.statistics.exhaustive);
        let width = facts.iter().map(|[_, value, _]| value.len()).max().unwrap_or(0);
        writeln!(out, "columns {}\n", self.data.columns)?;
        facts.iter().try_for_each(|[name, value, meaning]| writeln!(out, "{name:<18}  {value:>width$}  {meaning}"))?;
        let header = CLASSES.into_iter().chain(["cold pairs"]).map(String::from).collect();
        let counts = run.classes().into_iter().chain([run.cold]).map(grouped).collect();
        writeln!(out, "\n{}\n\n{}", table(header, 0, [counts]), run.cost())?;
        self.warnings.iter().try_for_each(|warning| write!(out, "\nNote: {warning}\n"))
    }
}
