//! The protocol written out literally: every candidate is listed, and every score is computed from
//! the raw events. It shares no code with the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde_json::{Value, json};

use crate::support::Event;

pub type Pair = (i64, i64);

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    Intervals(i64),
    Every(i64),
    Batch(usize),
    Rows(usize),
}

#[derive(Clone, Debug)]
pub struct Protocol {
    pub cut: Cut,
    pub validation: bool,
    pub test_from: Option<i64>,
    pub all_destinations: bool,
    pub keep_self: bool,
    pub bipartite: bool,
    pub undirected: bool,
    pub by_events: bool,
    pub filter: &'static str,
    pub inductive: bool,
    pub held_out: Vec<i64>,
}

/// In a bipartite graph, a destination's id is moved up by this.
pub const OTHER_SIDE: i64 = 1_000_000;

/// Positives and the negatives that they are ranked against.
#[derive(Clone, Debug)]
pub struct Query {
    pub positives: Vec<Pair>,
    pub negatives: Vec<Pair>,
}

pub struct Interval {
    pub first_row: usize,
    pub events: Vec<Event>,
    /// The earlier events: all of them, and those that models may see.
    pub before: Vec<Event>,
    pub visible: Vec<Event>,
    pub later: Vec<Event>,
    pub destinations: BTreeSet<i64>,
    pub cold: usize,
    pub queries: Vec<Query>,
    pub train_span: i64,
}

pub fn pair(event: &Event) -> Pair {
    (event.0, event.1)
}

impl Protocol {
    /// The end of train, and the evaluated rows.
    pub fn periods(&self, events: &[Event]) -> (usize, Range<usize>) {
        let through = |rows: usize, top: usize, bottom: usize| {
            events[..rows].iter().filter(|event| event.2 <= events[(rows - 1) * top / bottom].2).count()
        };
        let test = self
            .test_from
            .map_or(through(events.len(), 85, 100), |time| events.iter().filter(|event| event.2 < time).count());
        let train = if self.test_from.is_some() { through(test, 70, 85) } else { through(events.len(), 70, 100) };
        (train, if self.validation { train..test } else { test..events.len() })
    }

    fn cuts(&self, events: &[Event], rows: Range<usize>) -> Vec<Range<usize>> {
        let (first, last) = (events[rows.start].2, events[rows.end - 1].2);
        let (mut cuts, mut start) = (Vec::new(), rows.start);
        for row in rows.start + 1..rows.end {
            let (previous, time) = (events[row - 1].2, events[row].2);
            let index = |time: i64, count: i64| (count * (time - first) / (last - first).max(1)).min(count - 1);
            let is_cut = match self.cut {
                Cut::Intervals(count) => index(previous, count) != index(time, count),
                Cut::Every(length) => previous.div_euclid(length) != time.div_euclid(length),
                Cut::Batch(size) => row - start >= size && previous != time,
                Cut::Rows(size) => row - start == size,
            };
            if is_cut {
                cuts.push(std::mem::replace(&mut start, row)..row);
            }
        }
        cuts.push(start..rows.end);
        cuts
    }

    /// Events as the engine should take them.
    pub fn expand(&self, events: &[Event]) -> Vec<Event> {
        let both = |&(src, dst, time): &Event| {
            let forward = (src, if self.bipartite { dst + OTHER_SIDE } else { dst }, time);
            [forward].into_iter().chain((self.undirected && src != dst).then_some((dst, src, time)))
        };
        events.iter().flat_map(both).collect()
    }

    pub fn intervals(&self, events: &[Event]) -> Vec<Interval> {
        self.revised(events, |rows| (self.expand(&events[..rows.start]), self.expand(&events[rows])))
    }

    /// `known` is given each interval's rows in turn, and gives the events that count before it and in it.
    pub fn revised(
        &self,
        events: &[Event],
        mut known: impl FnMut(Range<usize>) -> (Vec<Event>, Vec<Event>),
    ) -> Vec<Interval> {
        let (train_end, rows) = self.periods(events);
        let is_visible = |event: &&Event| !self.held_out.contains(&event.0) && !self.held_out.contains(&event.1);
        let train = self.expand(&events[..train_end].iter().filter(is_visible).copied().collect::<Vec<_>>());
        let old: BTreeSet<i64> = train.iter().flat_map(|event| [event.0, event.1]).collect();
        let interval = |rows: Range<usize>| {
            let ((before, current), later) = (known(rows.clone()), self.expand(&events[rows.end..]));
            let everything = [&before[..], &current, &later].concat();
            let destinations: BTreeSet<i64> =
                if self.all_destinations { &everything } else { &before }.iter().map(|event| event.1).collect();
            let mut asked: Vec<Event> = current
                .iter()
                .filter(|event| !(self.inductive && old.contains(&event.0) && old.contains(&event.1)))
                .copied()
                .collect();
            if !self.by_events {
                asked.sort();
                asked.dedup_by_key(|event| pair(event));
            }
            let (warm, cold): (Vec<Event>, Vec<Event>) =
                asked.iter().partition(|event| destinations.contains(&event.1));
            let negatives = |src: i64, linked: BTreeSet<Pair>| -> Vec<Pair> {
                destinations
                    .iter()
                    .map(|&dst| (src, dst))
                    .filter(|pair| !linked.contains(pair) && (self.keep_self || pair.1 != src))
                    .collect()
            };
            let queries = if self.filter == "interval" {
                let of_source = |src| Query {
                    positives: warm.iter().filter(|event| event.0 == src).map(pair).collect(),
                    negatives: negatives(src, current.iter().map(pair).collect()),
                };
                warm.iter().map(|event| event.0).collect::<BTreeSet<_>>().into_iter().map(of_source).collect()
            } else {
                let linked = |time| {
                    everything.iter().filter(|event| self.filter == "instant" && event.2 == time).map(pair).collect()
                };
                warm.iter()
                    .map(|event| Query { positives: vec![pair(event)], negatives: negatives(event.0, linked(event.2)) })
                    .collect()
            };
            let visible = match self.held_out.is_empty() {
                true => before.clone(),
                false => [train.clone(), self.expand(&events[train_end..rows.start])].concat(),
            };
            let train_span = events[train_end - 1].2 - events[0].2;
            Interval {
                first_row: rows.start,
                events: current,
                before,
                visible,
                later,
                destinations,
                cold: cold.len(),
                queries,
                train_span,
            }
        };
        self.cuts(events, rows).into_iter().map(interval).collect()
    }
}

/// This many of the first models are spread over the workers.
pub const SHARDED: usize = 12;
pub const MODELS: [&str; 17] = [
    "edgebank",
    "edgebank:window=7",
    "edgebank:window=15%",
    "edgebank:recent=15%",
    "edgebank:window=repeat",
    "edgebank:min-count=mean",
    "edgebank:min-count=2",
    "recency",
    "frequency",
    "popularity",
    // No sum of this one's weights equals another by chance, so rounding decides no tie.
    "popularity:half-life=1009.7",
    "heuristic",
    "reciprocal",
    "common-neighbours",
    "common-neighbours:hub=4",
    "adamic-adar:hub=none",
    "resource-allocation",
];

/// A model's score for any pair, from the visible events alone.
pub fn scorer(model: &str, interval: &Interval) -> impl Fn(Pair) -> f64 {
    let (mut by_pair, mut by_destination) = (BTreeMap::<Pair, Vec<f64>>::new(), BTreeMap::<i64, Vec<f64>>::new());
    for event in &interval.visible {
        by_pair.entry(pair(event)).or_default().push(event.2 as f64);
        by_destination.entry(event.1).or_default().push(event.2 as f64);
    }
    let times: Vec<f64> = interval.visible.iter().map(|event| event.2 as f64).collect();
    let now = times.last().copied().unwrap_or(0.0);
    let gaps =
        by_pair.values().filter(|own| own.len() > 1).map(|own| (own[own.len() - 1] - own[0]) / (own.len() - 1) as f64);
    let repeat = gaps.sum::<f64>() / by_pair.len() as f64;
    let (below, fraction) = (times.len().saturating_sub(1) * 85 / 100, times.len().saturating_sub(1) * 85 % 100);
    let quantile =
        times.get(below).map_or(0.0, |low| low + (times.get(below + 1).unwrap_or(low) - low) * fraction as f64 / 100.0);
    let mut neighbours = BTreeMap::<i64, BTreeSet<i64>>::new();
    for &(src, dst) in by_pair.keys().filter(|(src, dst)| src != dst) {
        neighbours.entry(src).or_default().insert(dst);
        neighbours.entry(dst).or_default().insert(src);
    }
    move |pair| {
        // Each weight is rounded to a multiple of 2^-32, as documented.
        let shared = |weight: fn(f64) -> f64| match (neighbours.get(&pair.0), neighbours.get(&pair.1)) {
            (Some(own), Some(other)) if pair.0 != pair.1 => own
                .intersection(other)
                .map(|node| (weight(neighbours[node].len() as f64) * 2f64.powi(32)).round())
                .sum(),
            _ => 0.0,
        };
        let own = by_pair.get(&pair).map_or(&[][..], Vec::as_slice);
        let arrivals = by_destination.get(&pair.1).map_or(&[][..], Vec::as_slice);
        let last = own.last().copied().unwrap_or(f64::NEG_INFINITY);
        match model {
            "edgebank" => f64::from(!own.is_empty()),
            "edgebank:window=7" => f64::from(last >= now - 7.0),
            "edgebank:window=15%" => f64::from(100.0 * (now - last) <= 15.0 * interval.train_span as f64),
            "edgebank:recent=15%" => f64::from(last >= quantile),
            "edgebank:window=repeat" => f64::from(last >= now - repeat - 1e-9),
            "edgebank:min-count=mean" => f64::from(!own.is_empty() && own.len() * by_pair.len() >= times.len()),
            "edgebank:min-count=2" => f64::from(own.len() >= 2),
            "recency" => last,
            "frequency" => own.len() as f64,
            "popularity" => arrivals.len() as f64,
            "popularity:half-life=1009.7" => {
                arrivals.iter().fold(0.0, |sum, time| sum + ((time - now) / 1009.7).exp2())
            }
            // Times are within ±4,000 and counts below 8,192.
            "heuristic" => match arrivals.last() {
                None => f64::NEG_INFINITY,
                Some(latest) if own.is_empty() => latest * 8192.0 + arrivals.len() as f64,
                Some(latest) => ((last + 8192.0) * 8192.0 + latest) * 8192.0 + own.len() as f64,
            },
            "reciprocal" => by_pair.get(&(pair.1, pair.0)).map_or(f64::NEG_INFINITY, |times| times[times.len() - 1]),
            "common-neighbours" => shared(|_| 1.0),
            "common-neighbours:hub=4" => shared(|degree| f64::from(degree <= 4.0)),
            "adamic-adar:hub=none" => shared(|degree| 1.0 / degree.ln()),
            "resource-allocation" => shared(|degree| 1.0 / degree),
            _ => unreachable!("{model}"),
        }
    }
}

/// Scored candidates. Each has its score and whether it was seen.
#[derive(Clone, Default)]
pub struct Scored {
    positives: Vec<(f64, bool)>,
    negatives: Vec<(f64, bool)>,
    /// Each ranked positive's rank, whether it tied, and whether it was seen.
    ranks: Vec<(f64, bool, bool)>,
}

fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values: Vec<f64> = values.into_iter().collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

impl Scored {
    pub fn new(queries: &[Query], interval: &Interval, ranked: bool, score: impl Fn(Pair) -> f64) -> Self {
        let seen: BTreeSet<Pair> = interval.before.iter().map(pair).collect();
        let mut scored = Self::default();
        for query in queries {
            let negatives: Vec<(f64, bool)> =
                query.negatives.iter().map(|&pair| (score(pair), seen.contains(&pair))).collect();
            for &pair in &query.positives {
                let own = score(pair);
                let above = negatives.iter().filter(|other| other.0 > own).count() as f64;
                let tied = negatives.iter().filter(|other| other.0 == own).count() as f64;
                scored.positives.push((own, seen.contains(&pair)));
                scored.ranks.extend(ranked.then_some((1.0 + above + tied / 2.0, tied > 0.0, seen.contains(&pair))));
            }
            scored.negatives.extend(negatives);
        }
        scored
    }

    fn slice(&self, inside: fn(bool) -> bool) -> Value {
        let scores = |all: &[(f64, bool)]| all.iter().filter(|one| inside(one.1)).map(|one| one.0).collect::<Vec<_>>();
        let (positives, negatives) = (scores(&self.positives), scores(&self.negatives));
        let wins = positives
            .iter()
            .flat_map(|own| negatives.iter().map(move |other| f64::from(own > other) + f64::from(own == other) / 2.0));
        let auc = mean(wins);
        let mut all: Vec<(f64, bool)> =
            positives.iter().map(|&score| (score, true)).chain(negatives.iter().map(|&score| (score, false))).collect();
        all.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut found, mut listed, mut recall, mut precision, mut ap, mut pr_auc) = (0, 0, 0.0, 1.0, 0.0, 0.0);
        for equal in all.chunk_by(|a, b| a.0 == b.0) {
            found += equal.iter().filter(|one| one.1).count();
            listed += equal.len();
            let next = (found as f64 / positives.len() as f64, found as f64 / listed as f64);
            ap += (next.0 - recall) * next.1;
            pr_auc += (next.0 - recall) * (precision + next.1) / 2.0;
            (recall, precision) = next;
        }
        let over_ranks = |value: &dyn Fn(f64, bool) -> f64| {
            mean(self.ranks.iter().filter(|one| inside(one.2)).map(|one| value(one.0, one.1)))
        };
        let mut slice = json!({
            "positives": positives.len(), "negatives": negatives.len(), "auc": auc, "ap": auc.map(|_| ap), "pr_auc": auc.map(|_| pr_auc),
            "mrr": over_ranks(&|rank, _| 1.0 / rank), "tied": over_ranks(&|_, tied| f64::from(tied)),
        });
        for k in [1, 3, 10, 100] {
            slice[format!("hits@{k}")] = json!(over_ranks(&|rank, _| f64::from(rank <= f64::from(k))));
        }
        slice
    }

    pub fn metrics(&self) -> Value {
        let (seen, unseen) = (self.slice(|seen| seen), self.slice(|seen| !seen));
        let gmauc = unseen["pr_auc"].as_f64().zip(seen["auc"].as_f64()).map(|(pr_auc, auc)| {
            let (positives, negatives) = (unseen["positives"].as_f64().unwrap(), unseen["negatives"].as_f64().unwrap());
            let chance = positives / (positives + negatives);
            let (new, old) = ((pr_auc - chance) / (1.0 - chance), 2.0 * (auc - 0.5));
            if new < 0.0 || old < 0.0 { 0.0 } else { (new * old).sqrt() }
        });
        json!({"gmauc": gmauc, "all": self.slice(|_| true), "seen": seen, "unseen": unseen})
    }
}

/// One entry of `results`, from each interval's scored candidates.
pub fn result(intervals: &[Interval], scored: &[Scored], pooled: bool) -> Value {
    let each: Vec<Value> = scored.iter().filter(|scored| !scored.positives.is_empty()).map(Scored::metrics).collect();
    let mut together = Scored::default();
    for scored in scored {
        together.positives.extend(&scored.positives);
        together.negatives.extend(&scored.negatives);
        together.ranks.extend(&scored.ranks);
    }
    let counts = (together.negatives.len(), together.negatives.iter().filter(|one| one.1).count());
    if !pooled {
        together.negatives.clear();
    }
    let (pooled_metrics, mut summary) = (together.metrics(), together.metrics());
    for (slice, negatives) in [("all", counts.0), ("seen", counts.1), ("unseen", counts.0 - counts.1)] {
        summary[slice]["negatives"] = json!(negatives);
        for area in ["auc", "ap", "pr_auc"] {
            summary[slice][area] = json!(mean(each.iter().filter_map(|interval| interval[slice][area].as_f64())));
        }
    }
    summary["gmauc"] = json!(mean(each.iter().filter_map(|interval| interval["gmauc"].as_f64())));
    summary["cold"] = json!(intervals.iter().map(|interval| interval.cold).sum::<usize>());
    match pooled && !each.is_empty() {
        true => json!({"summary": summary, "pooled": pooled_metrics, "intervals": each}),
        false => json!({"summary": summary, "intervals": each}),
    }
}

/// The exhaustive result of a model that gives a scoring function for each interval.
pub fn exhaustive<'a, F: Fn(Pair) -> f64>(intervals: &'a [Interval], model: impl Fn(&'a Interval) -> F) -> Value {
    let scored: Vec<Scored> =
        intervals.iter().map(|interval| Scored::new(&interval.queries, interval, true, model(interval))).collect();
    result(intervals, &scored, false)
}

/// A result's `curves`. Every positive is cut into 50 pieces, and the pieces are dealt into 50 parts of recall.
pub fn curves(scored: &[Scored]) -> Value {
    let ranks = || scored.iter().flat_map(|scored| &scored.ranks);
    let power = |rank: f64| (0..).find(|&power| rank <= f64::from(1 << power)).unwrap();
    let slice = |inside: fn(bool) -> bool| {
        let of_interval = |scored: &Scored| {
            let [mut positives, negatives] = [&scored.positives, &scored.negatives]
                .map(|all| all.iter().filter(|one| inside(one.1)).map(|one| one.0).collect::<Vec<_>>());
            positives.sort_by(|a, b| b.total_cmp(a));
            let mut pieces = Vec::new();
            for equal in positives.chunk_by(|a, b| a == b) {
                let from = |all: &[f64]| all.iter().filter(|&&other| other >= equal[0]).count() as f64;
                let (tied, count) =
                    (negatives.iter().filter(|&&other| other == equal[0]).count() as f64, 50 * equal.len());
                let precision = from(&positives) / (from(&positives) + from(&negatives));
                let rate = |piece| {
                    (from(&negatives) - tied + tied * (piece as f64 + 0.5) / count as f64) / negatives.len() as f64
                };
                pieces.extend((0..count).map(|piece| [precision, rate(piece)]));
            }
            (!positives.is_empty() && !negatives.is_empty()).then_some(pieces)
        };
        let each: Vec<_> = scored.iter().filter_map(of_interval).collect();
        let curve = |which: usize| -> Vec<f64> {
            let part = |pieces: &[[f64; 2]], at| {
                mean(pieces.chunks(pieces.len() / 50).nth(at)?.iter().map(|piece| piece[which]))
            };
            (0..50).filter_map(|at| mean(each.iter().filter_map(|pieces| part(pieces, at)))).collect()
        };
        let powers = 0..ranks().map(|one| power(one.0) + 1).max().unwrap_or(0);
        let counts: Vec<_> =
            powers.map(|at| ranks().filter(|one| inside(one.2) && power(one.0) == at).count()).collect();
        json!({"precision": curve(0), "false_positive_rate": curve(1), "ranks": counts})
    };
    json!({"all": slice(|_| true), "seen": slice(|seen| seen), "unseen": slice(|seen| !seen)})
}
