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
