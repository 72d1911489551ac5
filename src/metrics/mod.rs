//! Exact metrics by counting.
//!
//! AUC and AP depend only on how many negatives lie above, or tie with, each positive. So the
//! positives' distinct scores become [`Levels`], and negatives are counted into the [`Bins`] at
//! and between them. Everything that workers add up is an integer, so the order does not matter.

mod binner;
mod bins;
mod counts;
mod curve;
mod dense;
mod lists;
mod ranks;
mod score;
mod summary;
mod trace;

pub(crate) use binner::Binner;
pub(crate) use bins::{Bins, Levels};
pub(crate) use counts::ScoreCounts;
pub(crate) use dense::DenseBinner;
pub(crate) use lists::{ScoreLists, ScoreSorter};
pub(crate) use ranks::{MOST_CUTOFFS, Rank, RankSums};
pub use score::Score;
pub(crate) use score::{Bias, Ordered, Ordinal, Scores, float_of, ordinal_of, with_scores};
pub use summary::{Metrics, Slice};
pub(crate) use summary::{Summary, Tally};
pub use trace::{Curves, SliceCurves};
pub(crate) use trace::{RankCounts, Traces};

/// One value for unseen pairs and one for seen pairs, indexed by `usize::from(seen)`.
pub(crate) type BySeen<T> = [T; 2];

/// The areas of some positives' scores against some negatives'.
pub(crate) fn judge(positives: impl IntoIterator<Item = f32>, negatives: impl IntoIterator<Item = f32>) -> Slice {
    let mut sorter = ScoreSorter::default();
    positives.into_iter().for_each(|score| sorter.add_positive(score.ordinal(), false));
    negatives.into_iter().for_each(|score| sorter.add_negative(score.ordinal(), false));
    Tally::new(&sorter.finish().bins(), Default::default()).metrics(&[]).all
}
