//! Batch normalisation.

use serde::{Deserialize, Serialize};

use crate::learn::Grid;
use crate::learn::lanes::{flat, flat_mut};

const MOMENTUM: f32 = 0.1;
const LEAST_VARIANCE: f32 = 1e-5;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Norm {
    /// Each column's factor, and then its term.
    pub weights: Grid,
    /// Each column's mean and variance, as training has seen them lately.
    running: Vec<[f32; 2]>,
}

pub(super) struct Normalised {
    standard: Grid,
    /// Each column's mean and variance.
    moments: Vec<[f32; 2]>,
}

fn scales(moments: &[[f32; 2]]) -> Vec<f32> {
    moments.iter().map(|[_, variance]| (variance + LEAST_VARIANCE).sqrt().recip()).collect()
}

impl Norm {
    pub fn new(width: usize) -> Self {
        let weights = Grid::from_fn(2, width, |row| std::iter::repeat(f32::from(row == 0)));
        Self { weights, running: vec![[0.0, 1.0]; width] }
    }

    /// In training it goes by the rows' own moments.
    pub fn forward(&self, rows: &mut Grid, is_training: bool) -> Normalised {
        let own = || rows.column_moments().into_iter().map(|own| [own.mean as f32, (own.squares / own.count) as f32]);
        let moments = if is_training { own().collect() } else { self.running.clone() };
        let (scales, [factors, terms]) = (scales(&moments), [0, 1].map(|row| flat(self.weights.row(row))));
        let standard = Grid::from_fn(rows.len(), rows.width(), |row| {
            rows.values(row).zip(moments.iter().zip(&scales)).map(|(value, ([mean, _], scale))| (value - mean) * scale)
        });
        for row in 0..rows.len() {
            rows.set(row, standard.values(row).enumerate().map(|(at, value)| value * factors[at] + terms[at]));
        }
        Normalised { standard, moments }
    }

    /// Turns the output's gradient into the input's, and gives the weights'.
    pub fn backward(&self, Normalised { standard, moments }: &Normalised, gradients: &mut Grid) -> Grid {
        let (count, scales, mut sums) = (standard.len() as f64, scales(moments), vec![[0.0; 2]; moments.len()]);
        for row in 0..standard.len() {
            for (sums, (gradient, value)) in sums.iter_mut().zip(gradients.values(row).zip(standard.values(row))) {
                *sums = [sums[0] + f64::from(gradient * value), sums[1] + f64::from(gradient)];
            }
        }
        let means = Vec::from_iter(sums.iter().map(|sums| sums.map(|sum| (sum / count) as f32)));
        for (row, gradients) in gradients.rows_mut().enumerate() {
            for (at, (gradient, value)) in flat_mut(gradients).iter_mut().zip(standard.values(row)).enumerate() {
                *gradient = self.weights.get(0, at) * scales[at] * (*gradient - means[at][1] - value * means[at][0]);
            }
        }
        Grid::from_fn(2, moments.len(), |row| sums.iter().map(move |sums| sums[row] as f32))
    }

    pub fn remember(&mut self, Normalised { standard, moments }: &Normalised) {
        let unbiased = standard.len() as f32 / (standard.len() as f32 - 1.0).max(1.0);
        for (running, [mean, variance]) in self.running.iter_mut().zip(moments) {
            *running = [0, 1].map(|at| running[at] + MOMENTUM * ([*mean, variance * unbiased][at] - running[at]));
        }
    }
}
