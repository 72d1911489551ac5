//! From counts to the reported metrics, for one interval and for many.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::curve::{Curve, SLICES, gmauc};
use super::{Bins, BySeen, RankSums, ScoreLists};

/// One model's areas and rank sums in one interval.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// For all, seen and unseen pairs.
    curves: [Curve; 3],
    gmauc: Option<f64>,
    ranks: BySeen<RankSums>,
}

impl Tally {
    pub fn new(bins: &Bins, ranks: BySeen<RankSums>) -> Self {
        let curves = SLICES.map(|slice| Curve::of(bins, slice));
        Self { curves, gmauc: gmauc(&curves[1], &curves[2]), ranks }
    }

    pub fn positives(&self) -> u64 {
        self.curves[0].positives
    }

    pub fn metrics(&self, cutoffs: &[u32]) -> Metrics {
        let [unseen, seen] = self.ranks;
        let mut all = seen;
        all.add(&unseen);
        let slice = |curve: Curve, ranks: RankSums| Slice {
            positives: curve.positives,
            negatives: curve.negatives,
            auc: curve.auc,
            ap: curve.ap,
            pr_auc: curve.pr_auc,
            mrr: ranks.mrr(),
            hits: cutoffs.iter().enumerate().map(|(at, &k)| (k, ranks.hits(at))).collect(),
            tied: ranks.tied(),
        };
        Metrics {
            gmauc: self.gmauc,
            all: slice(self.curves[0], all),
            seen: slice(self.curves[1], seen),
            unseen: slice(self.curves[2], unseen),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: u64,
}

impl Mean {
    /// Takes in a value if it is defined, and gives the mean so far.
    fn with(&mut self, value: Option<f64>) -> Option<f64> {
        self.sum += value.unwrap_or(0.0);
        self.count += u64::from(value.is_some());
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

/// Counts are summed, areas averaged over the intervals that define them, and ranks pooled.
#[derive(Default)]
pub(crate) struct Summary {
    total: Tally,
    areas: [[Mean; 3]; 3],
    gmauc: Mean,
    /// The scores of all intervals, if the negatives are sampled.
    pooled: Option<ScoreLists>,
}

impl Summary {
    /// Intervals must come in order, since the means are sums of floats.
    pub fn add(&mut self, interval: &Tally, scores: Option<&ScoreLists>) {
        for ((total, [auc, ap, pr_auc]), curve) in
            self.total.curves.iter_mut().zip(&mut self.areas).zip(&interval.curves)
        {
            *total = Curve {
                positives: total.positives + curve.positives,
                negatives: total.negatives + curve.negatives,
                auc: auc.with(curve.auc),
                ap: ap.with(curve.ap),
                pr_auc: pr_auc.with(curve.pr_auc),
            };
        }
        self.total.gmauc = self.gmauc.with(interval.gmauc);
        self.total.ranks.iter_mut().zip(&interval.ranks).for_each(|(total, ranks)| total.add(ranks));
        if let Some(scores) = scores {
            self.pooled.get_or_insert_default().gather(scores);
        }
    }

    /// The summary, and the metrics of all intervals' scores taken as one.
    pub fn finish(self) -> (Tally, Option<Tally>) {
        let pooled = self.pooled.map(|mut scores| Tally::new(&scores.bins(), self.total.ranks));
        (self.total, pooled)
    }
}

/// The metrics of one model, in one interval or over many.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The geometric mean of the gains over chance of unseen PR-AUC and seen AUC.
    pub gmauc: Option<f64>,
    /// Over all candidates.
    pub all: Slice,
    /// Over the pairs that occurred before their interval.
    pub seen: Slice,
    /// Over the pairs that did not.
    pub unseen: Slice,
}

impl Metrics {
    /// The three slices with their names.
    pub fn slices(&self) -> [(&'static str, &Slice); 3] {
        [("all", &self.all), ("seen", &self.seen), ("unseen", &self.unseen)]
    }
}

/// The metrics of one slice of the candidates. An undefined value is `None`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slice {
    /// The number of positives.
    pub positives: u64,
    /// The number of negatives.
    pub negatives: u64,
    /// The area under the ROC curve, with half credit for ties.
    pub auc: Option<f64>,
    /// Average precision.
    pub ap: Option<f64>,
    /// The trapezoid area under precision against recall.
    pub pr_auc: Option<f64>,
    /// The mean reciprocal rank.
    pub mrr: Option<f64>,
    /// For each k, the share of positives whose rank is at most k.
    pub hits: Vec<(u32, Option<f64>)>,
    /// The share of positives that tie with one of their negatives.
    pub tied: Option<f64>,
}

impl Slice {
    /// Every metric but the counts, under its name in the JSON result.
    pub fn values(&self) -> impl Iterator<Item = (std::borrow::Cow<'static, str>, Option<f64>)> + '_ {
        let areas = [("auc", self.auc), ("ap", self.ap), ("pr_auc", self.pr_auc), ("mrr", self.mrr)];
        let hits = self.hits.iter().map(|(k, share)| (format!("hits@{k}").into(), *share));
        areas.into_iter().map(|(name, value)| (name.into(), value)).chain(hits).chain([("tied".into(), self.tied)])
    }
}

impl Serialize for Slice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("positives", &self.positives)?;
        map.serialize_entry("negatives", &self.negatives)?;
        self.values().try_for_each(|(name, value)| map.serialize_entry(&name, &value))?;
        map.end()
    }
}
