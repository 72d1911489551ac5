//! Precision-recall and ROC curves at a fixed resolution, and the distribution of ranks.

use serde::{Deserialize, Serialize};

use super::curve::{Level, Mask, SLICES, descend, precision};
use super::{Bins, BySeen, Rank};

/// Recall is cut into this many equal parts.
const PARTS: usize = 50;

/// One slice's curves in one interval, or their sum over several.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Trace {
    intervals: u64,
    /// The mean precision and false positive rate over each part of recall.
    parts: Vec<[f64; 2]>,
}

impl Trace {
    fn of(bins: &Bins, slice: Mask) -> Self {
        let (all_positives, all_negatives) = (slice.total(&bins.positives), slice.total(&bins.negatives));
        if all_positives == 0 || all_negatives == 0 {
            return Self::default();
        }
        // A positive is `PARTS` long and a part `all_positives`, so every border is a whole number.
        let (mut parts, mut part) = (vec![[0.0; 2]; PARTS], 0);
        descend(bins, slice, |Level { found, positives, mistaken, tied }| {
            let precision = precision(found + positives, mistaken + tied);
            let (start, length) = (found * PARTS as i64, positives * PARTS as i64);
            let mut from = start;
            while from < start + length {
                let border = (part as i64 + 1) * all_positives;
                let to = border.min(start + length);
                let share = (to - from) as f64 / all_positives as f64;
                // Tied negatives are passed evenly along the level.
                let passed = (from + to - 2 * start) as f64 / (2 * length) as f64;
                parts[part][0] += share * precision;
                parts[part][1] += share * (mistaken as f64 + passed * tied as f64) / all_negatives as f64;
                part += usize::from(to == border);
                from = to;
            }
        });
        Self { intervals: 1, parts }
    }

    fn add(&mut self, other: &Self) {
        self.intervals += other.intervals;
        self.parts.resize(self.parts.len().max(other.parts.len()), [0.0; 2]);
        let sums = self.parts.as_flattened_mut().iter_mut();
        sums.zip(other.parts.as_flattened()).for_each(|(sum, value)| *sum += value);
    }

    fn curve(&self, ranks: impl Iterator<Item = u64>) -> SliceCurves {
        let mean = |which: usize| self.parts.iter().map(|part| part[which] / self.intervals as f64).collect();
        SliceCurves { precision: mean(0), false_positive_rate: mean(1), ranks: ranks.collect() }
    }
}

/// How many positives have a rank of 1, and then up to each further power of two.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RankCounts(Vec<BySeen<u64>>);

impl RankCounts {
    #[inline]
    pub fn record(&mut self, rank: Rank, seen: bool) {
        let ceiling = (1 + rank.above + (rank.tied + 1) / 2) as u64;
        let power = ceiling.next_power_of_two().trailing_zeros() as usize;
        if power >= self.0.len() {
            self.0.resize(power + 1, [0; 2]);
        }
        self.0[power][usize::from(seen)] += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), [0; 2]);
        self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()).for_each(|(sum, count)| *sum += count);
    }
}

/// What the curves of one interval, or of several, are made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Traces([Trace; 3], RankCounts);

impl Traces {
    pub fn new(bins: &Bins, ranks: RankCounts) -> Self {
        Self(SLICES.map(|slice| Trace::of(bins, slice)), ranks)
    }

    /// Intervals must come in order, since these are sums of floats.
    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, theirs)| own.add(theirs));
        self.1.add(&other.1);
    }

    pub fn curves(&self) -> Curves {
        let ([all, seen, unseen], ranks) = (&self.0, &self.1.0);
        Curves {
            all: all.curve(ranks.iter().map(|counts| counts[0] + counts[1])),
            seen: seen.curve(ranks.iter().map(|counts| counts[1])),
            unseen: unseen.curve(ranks.iter().map(|counts| counts[0])),
        }
    }
}

/// The curves behind a summary's metrics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Curves {
    /// Over all candidates.
    pub all: SliceCurves,
    /// Over the pairs that occurred before their interval.
    pub seen: SliceCurves,
    /// Over the pairs that did not.
    pub unseen: SliceCurves,
}

/// One slice's curves. One that is undefined is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SliceCurves {
    /// The mean over each of 50 equal parts of recall, averaged over the intervals. Its mean is the AP.
    pub precision: Vec<f64>,
    /// The same for the false positive rate. Its mean is 1 less the AUC.
    pub false_positive_rate: Vec<f64>,
    /// At position i, the number of ranks that are above 2^(i - 1) and at most 2^i.
    pub ranks: Vec<u64>,
}
