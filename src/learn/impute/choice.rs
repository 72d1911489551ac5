//! Choosing an imputer by how well it finds cells that were hidden from it.

use rand::seq::{IndexedRandom, SliceRandom};

use super::{Among, Evidence, Imputer, Method, diffusion};
use crate::error::Result;
use crate::learn::{Grid, Moments};
use crate::seed::Seed;

/// A fifth of the rows that have a cell lose some, up to this many rows.
const MOST_ROWS: usize = 4000;
/// With fewer rows to judge by, or a gain of fewer standard errors, column means stay.
const LEAST_ROWS: f64 = 10.0;
const LEAST_ERRORS: f64 = 2.0;
const DONORS: [usize; 3] = [3, 10, 50];
const PROPAGATED: [f32; 5] = [0.0, 0.3, 0.45, 0.6, 1.0];
/// Shrinking makes filled rows blander than real ones, so it goes only as far as it takes to have this share of the best gain.
const KEPT_GAIN: f64 = 0.9;

/// A table with some more cells missing.
pub(crate) struct Trial {
    pub cells: Grid,
    rows: Vec<usize>,
}

impl Trial {
    /// Each of some rows loses the cells that one of the incomplete rows lacks, so that the trial is like the task.
    pub fn new(given: &Grid, seed: Seed) -> Self {
        let with =
            |lacks: bool| (0..given.len()).filter(move |&row| given.values(row).any(|cell| cell.is_nan() == lacks));
        let (incomplete, mut rows, rng) = (Vec::from_iter(with(true)), Vec::from_iter(with(false)), &mut seed.rng());
        rows.shuffle(rng);
        rows.truncate(if incomplete.is_empty() { 0 } else { (rows.len() / 5).min(MOST_ROWS) });
        let mut cells = given.clone();
        for (&row, &like) in rows.iter().zip(incomplete.choose_iter(rng).into_iter().flatten()) {
            cells.set(
                row,
                given.values(row).zip(given.values(like)).map(|(own, other)| if other.is_nan() { other } else { own }),
            );
        }
        Self { cells, rows }
    }

    /// `evidence` has the whole table, and an embedding that was made from the trial's.
    pub fn choose(&self, evidence: Evidence) -> Result<Imputer> {
        let (truth, trial) = (evidence.cells, Evidence { cells: &self.cells, ..evidence });
        let (means, plain) = (trial.means(), Imputer { method: Method::Means, ..Imputer::default() });
        let hidden = |&row: &usize| {
            let is_hidden = |&column: &usize| self.cells.get(row, column).is_nan() && !truth.get(row, column).is_nan();
            Some((row, (0..truth.width()).filter(is_hidden).collect::<Vec<_>>()))
                .filter(|(_, columns)| !columns.is_empty())
        };
        let (hidden, propagated) =
            (Vec::from_iter(self.rows.iter().filter_map(hidden)), diffusion::propagate_around_means(trial)?);
        // The mean fall in a row's squared error from that of column means, if it is beyond doubt.
        let gain = |imputer: &Imputer, estimates: &Grid| {
            let gain = |row: usize, column: usize| {
                let guess = imputer
                    .finish([estimates.get(row, column), propagated.get(row, column), means[column]], trial.kind);
                let error = |guess: f32| (f64::from(guess) - f64::from(truth.get(row, column))).powi(2);
                error(trial.kind.round(means[column])) - error(guess)
            };
            let by_row = hidden.iter().map(|(row, columns)| columns.iter().map(|&column| gain(*row, column)).sum());
            let Moments { count, mean, squares } = by_row.collect();
            (count >= LEAST_ROWS && mean > LEAST_ERRORS * squares.sqrt() / count).then_some(mean)
        };
        let (mut judged, donors) =
            (Vec::new(), DONORS.map(|donors| Imputer { donors, weighted: true, ..Imputer::default() }));
        for imputer in donors.into_iter().chain([plain]) {
            let (estimates, smoothed) = (imputer.estimate(trial)?, Imputer { smooth: Some(Among::Graph), ..imputer });
            for (imputer, estimates) in
                [(imputer, &estimates), (smoothed, &diffusion::smooth(&smoothed, trial, estimates.clone())?)]
            {
                let variants = PROPAGATED.map(|propagated| {
                    (1..=10).map(move |tenths| Imputer { propagated, trust: tenths as f32 / 10.0, ..imputer })
                });
                judged.extend(
                    evidence
                        .crew
                        .map(variants.into_iter().flatten(), |own| Some((gain(&own, estimates)?, own)))
                        .into_iter()
                        .flatten(),
                );
            }
        }
        let Some(&(most, best)) = judged.iter().max_by(|a, b| a.0.total_cmp(&b.0)) else { return Ok(plain) };
        let is_variant = |own: Imputer| Imputer { trust: best.trust, propagated: best.propagated, ..own } == best;
        // Variants were judged from the blandest: with least propagation, and then with least trust.
        let mut bolder = judged.into_iter().filter(|&(gain, own)| is_variant(own) && gain >= KEPT_GAIN * most);
        Ok(bolder.next_back().map_or(best, |(_, own)| own))
    }
}
