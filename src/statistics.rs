//! How far a score can be trusted: its deviation over seeds, and resampling over time.

use rand::{Rng as _, RngExt};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::seed::Seed;

/// Fewer blocks than this say nothing of their spread.
pub(crate) const LEAST_BLOCKS: usize = 5;
const RESAMPLES: usize = 2_000;
/// A test tries every pattern of signs if there are no more than this, and otherwise draws this many.
const FLIPS: u64 = 10_000;

/// A figure over several runs.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub runs: usize,
    pub mean: f64,
    /// The sample standard deviation, from two runs on.
    pub deviation: Option<f64>,
}

impl Spread {
    pub fn of(values: &[f64]) -> Option<Self> {
        // Measured from the first value, equal values have exactly that mean and no deviation.
        let (first, runs) = (*values.first()?, values.len());
        let mean = first + values.iter().map(|value| value - first).sum::<f64>() / runs as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Self { runs, mean, deviation: (runs > 1).then(|| (squares / (runs - 1) as f64).sqrt()) })
    }
}

/// The two-sided p-value of Welch's t-test, if the runs vary at all.
pub(crate) fn welch_test(one: Spread, other: Spread) -> Option<f64> {
    let [own, theirs] = [one, other].map(|side| Some(side.deviation?.powi(2) / side.runs as f64));
    let (own, theirs) = own.zip(theirs)?;
    let freedom =
        (own + theirs).powi(2) / (own * own / (one.runs - 1) as f64 + theirs * theirs / (other.runs - 1) as f64);
    Some(2.0 * StudentsT::new(0.0, (own + theirs).sqrt(), freedom).ok()?.sf((one.mean - other.mean).abs()))
}

/// A weighted sum over consecutive intervals.
#[derive(Clone, Copy, Default)]
pub(crate) struct Block {
    sum: f64,
    weight: f64,
}

impl Block {
    pub fn add(&mut self, value: f64, weight: f64) {
        self.sum += value * weight;
        self.weight += weight;
    }

    pub fn mean(&self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }
}

/// The middle 95% of the means of blocks drawn with replacement.
pub(crate) fn bootstrap(blocks: &[Block]) -> Option<(f64, f64)> {
    let blocks: Vec<_> = blocks.iter().filter(|block| block.mean().is_some()).collect();
    if blocks.len() < LEAST_BLOCKS {
        return None;
    }
    let mut rng = Seed::default().named("bootstrap").rng();
    let resample = |_| {
        let drawn = (0..blocks.len()).map(|_| blocks[rng.random_range(0..blocks.len())]);
        let (sum, weight) = drawn.fold((0.0, 0.0), |(sum, weight), block| (sum + block.sum, weight + block.weight));
        sum / weight
    };
    let mut means: Vec<f64> = (0..RESAMPLES).map(resample).collect();
    means.sort_by(f64::total_cmp);
    Some((means[RESAMPLES / 40], means[RESAMPLES - 1 - RESAMPLES / 40]))
}

/// The two-sided p-value of swapping two models' scores within each of up to 64 blocks.
pub(crate) fn paired_test(one: &[Block], other: &[Block]) -> Option<f64> {
    let gap = |(one, other): (&Block, &Block)| Some((one.mean()? - other.mean()?) * (one.weight + other.weight));
    let gaps: Vec<f64> = one.iter().zip(other).filter_map(gap).collect();
    if gaps.len() < LEAST_BLOCKS {
        return None;
    }
    let size = |signs: u64| {
        let flipped = gaps.iter().zip(0..).map(|(gap, at)| f64::from_bits(gap.to_bits() ^ (signs >> at << 63)));
        flipped.sum::<f64>().abs()
    };
    // Sums that are equal but for rounding count as equal.
    let observed = size(0) - 1e-9 * gaps.iter().map(|gap| gap.abs()).sum::<f64>();
    let mut rng = Seed::default().named("paired test").rng();
    let patterns: Vec<u64> = match 1u64.checked_shl(gaps.len() as u32).filter(|&all| all <= FLIPS) {
        Some(all) => (0..all).collect(),
        None => (0..FLIPS).map(|draw| if draw == 0 { 0 } else { rng.next_u64() }).collect(),
    };
    Some(patterns.iter().filter(|&&signs| size(signs) >= observed).count() as f64 / patterns.len() as f64)
}

/// Holm's correction for making several tests.
pub(crate) fn holm(mut tests: Vec<Option<f64>>) -> Vec<Option<f64>> {
    let mut ascending: Vec<&mut f64> = tests.iter_mut().flatten().collect();
    ascending.sort_by(|a, b| a.total_cmp(b));
    let (count, mut least) = (ascending.len(), 0.0f64);
    for (before, p) in ascending.into_iter().enumerate() {
        least = least.max(*p * (count - before) as f64).min(1.0);
        *p = least;
    }
    tests
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(values: impl IntoIterator<Item = f64>) -> Vec<Block> {
        values.into_iter().map(|sum| Block { sum, weight: 1.0 }).collect()
    }

    #[test]
    fn the_test_counts_sign_patterns() {
        let zero = blocks([0.0; 5]);
        assert_eq!(paired_test(&blocks([1.0; 5]), &zero), Some(2.0 / 32.0));
        // A sum of at least 13 in size: no flip, or the 1 flipped, in either direction.
        assert_eq!(paired_test(&blocks([-1.0, 2.0, 3.0, 4.0, 5.0]), &zero), Some(4.0 / 32.0));
        assert_eq!(paired_test(&zero, &zero), Some(1.0));
        assert_eq!(paired_test(&zero[..4], &zero[..4]), None);
        assert_eq!(
            holm(vec![Some(0.25), None, Some(0.0625), Some(0.1875)]),
            [Some(0.375), None, Some(0.1875), Some(0.375)]
        );
    }

    #[test]
    fn intervals_cover_and_tests_reject_as_often_as_they_say() {
        let mut rng = Seed(1).rng();
        let (mut covered, mut rejected) = (0, 0);
        for _ in 0..300 {
            let [one, other] = [(); 2].map(|()| blocks((0..50).map(|_| rng.random::<f64>())));
            covered += usize::from(bootstrap(&one).is_some_and(|(low, high)| low < 0.5 && 0.5 < high));
            rejected += usize::from(paired_test(&one, &other) <= Some(0.05));
        }
        assert!((272..=294).contains(&covered) && (6..=26).contains(&rejected), "{covered} {rejected}");
    }
}
