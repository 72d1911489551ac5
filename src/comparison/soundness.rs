//! Checks that stored figures are ones that a run could give, so that they can be drawn.

use super::record::{Interval, Metric, Series, Summary};
use crate::report::Statistics;

/// No time or count is beyond 64 bits.
const LARGEST: f64 = u64::MAX as f64;

/// Sums of floats may end just past 1.
fn is_share(value: f64) -> bool {
    (0.0..1.000_001).contains(&value)
}

fn require(is_sound: bool) -> Result<(), String> {
    is_sound.then_some(()).ok_or_else(|| "it holds figures that no run gives; use the file as edgetide wrote it".into())
}

pub(super) fn check_summary(summary: &Summary) -> Result<(), String> {
    let mut values = summary.slices().into_iter().flatten().filter_map(|(name, value)| Some((name, (*value)?)));
    require(values.all(|(name, value)| {
        if Metric::ALL.iter().any(|metric| metric.key() == name) {
            is_share(value)
        } else {
            (0.0..=LARGEST).contains(&value)
        }
    }))
}

pub(super) fn check_interval(interval: &Interval) -> Result<(), String> {
    let mut values = (0..3).flat_map(|slice| Metric::ALL.map(|metric| interval.get(slice, metric))).flatten();
    let is_placed = -LARGEST <= interval.start && interval.start <= interval.end && interval.end <= LARGEST;
    require(is_placed && values.all(|(value, weight)| is_share(value) && (0.0..=LARGEST).contains(&weight)))
}

pub(super) fn check_series(series: &Series) -> Result<(), String> {
    series.pooled.iter().chain([&series.summary]).try_for_each(check_summary)?;
    series.intervals.iter().try_for_each(check_interval)?;
    let mut curves = series.curves.iter().flat_map(|curves| [&curves.all, &curves.seen, &curves.unseen]);
    require(curves.all(|curves| {
        curves.ranks.len() <= 64 && curves.precision.iter().chain(&curves.false_positive_rate).copied().all(is_share)
    }))
}

pub(super) fn check_profile(profile: &Statistics) -> Result<(), String> {
    let (lives, bins) = (&profile.lifetimes, profile.lifetimes.pairs.len());
    let mut times = lives.bounds.iter().chain(profile.periods.iter().map(|period| &period.start));
    require(
        !profile.periods.is_empty()
            && lives.bounds.len() == bins + 1
            && lives.first_test_bin < bins
            && lives.pairs.iter().enumerate().all(|(first, counts)| counts.len() == bins - first)
            && lives.pairs.iter().flatten().map(|&count| u128::from(count)).sum::<u128>() == u128::from(profile.pairs)
            && times.all(|time| time.as_f64().is_some_and(|time| time.abs() <= LARGEST)),
    )
}
