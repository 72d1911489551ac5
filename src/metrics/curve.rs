//! The areas under the ROC and precision-recall curves, from bins.

use serde::{Deserialize, Serialize};

use super::{Bins, BySeen};

/// One slice's class counts and areas.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Curve {
    pub positives: u64,
    pub negatives: u64,
    pub auc: Option<f64>,
    pub ap: Option<f64>,
    pub pr_auc: Option<f64>,
}

/// Which of a bin's counts belong to a slice.
#[derive(Clone, Copy)]
pub(super) struct Mask(BySeen<i64>);

/// All, seen and unseen pairs.
pub(super) const SLICES: [Mask; 3] = [Mask([-1, -1]), Mask([0, -1]), Mask([-1, 0])];

impl Mask {
    #[inline]
    pub fn count(self, counts: &BySeen<i64>) -> i64 {
        (counts[0] & self.0[0]) + (counts[1] & self.0[1])
    }

    pub fn total(self, counts: &[BySeen<i64>]) -> i64 {
        counts.iter().map(|counts| self.count(counts)).sum()
    }
}

/// A score that some of a slice's positives have.
pub(super) struct Level {
    /// The positives above it, and at it.
    pub found: i64,
    pub positives: i64,
    /// The negatives above it, and at it.
    pub mistaken: i64,
    pub tied: i64,
}

/// Walks a slice's levels from the top, and gives its numbers of positives and negatives.
#[inline]
pub(super) fn descend(bins: &Bins, slice: Mask, mut visit: impl FnMut(Level)) -> (i64, i64) {
    let (mut found, mut mistaken) = (0, 0);
    for (level, positives) in bins.positives.iter().map(|counts| slice.count(counts)).enumerate().rev() {
        mistaken += slice.count(&bins.negatives[2 * level + 2]);
        let tied = slice.count(&bins.negatives[2 * level + 1]);
        if positives > 0 {
            visit(Level { found, positives, mistaken, tied });
        }
        found += positives;
        mistaken += tied;
    }
    (found, mistaken + bins.negatives.first().map_or(0, |counts| slice.count(counts)))
}

pub(super) fn precision(found: i64, mistaken: i64) -> f64 {
    if found + mistaken == 0 { 1.0 } else { found as f64 / (found + mistaken) as f64 }
}

impl Curve {
    pub fn of(bins: &Bins, slice: Mask) -> Self {
        let (mut twice_outranked, mut precisions, mut trapezoids) = (0i128, 0.0, 0.0);
        let (found, mistaken) = descend(bins, slice, |Level { found, positives, mistaken, tied }| {
            let (before, after) = (precision(found, mistaken), precision(found + positives, mistaken + tied));
            twice_outranked += i128::from(positives) * i128::from(2 * mistaken + tied);
            precisions += positives as f64 * after;
            trapezoids += positives as f64 * (before + after) / 2.0;
        });
        let twice_pairs = 2 * i128::from(found) * i128::from(mistaken);
        let defined = |area: f64| (twice_pairs > 0).then_some(area);
        Self {
            positives: found as u64,
            negatives: mistaken as u64,
            auc: defined((twice_pairs - twice_outranked) as f64 / twice_pairs as f64),
            ap: defined(precisions / found as f64),
            pr_auc: defined(trapezoids / found as f64),
        }
    }
}

/// The geometric mean of the gains over chance of PR-AUC on unseen pairs and AUC on seen pairs.
pub(super) fn gmauc(seen: &Curve, unseen: &Curve) -> Option<f64> {
    let chance = unseen.positives as f64 / (unseen.positives + unseen.negatives) as f64;
    let (new, old) = ((unseen.pr_auc? - chance) / (1.0 - chance), 2.0 * (seen.auc? - 0.5));
    Some((new.max(0.0) * old.max(0.0)).sqrt())
}
