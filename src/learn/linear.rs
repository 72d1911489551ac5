//! Logistic and ridge regression, each with a penalty of half the weights' squares, by L-BFGS.

use std::collections::VecDeque;

use super::lanes::{LANES, Lane, add_scaled, dot, floats, floats_mut};
use super::{Grid, Moments};
use crate::crew::Crew;
use crate::error::Result;

const MOST_STEPS: usize = 150;
/// A step that gains less than this share of the loss is the last.
const LEAST_GAIN: f64 = 1e-7;
const REMEMBERED: usize = 10;
const ROWS_A_TASK: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) enum Loss {
    /// Targets are 0 or 1, and scores are log-odds.
    Logistic,
    Squared,
}

pub(crate) struct Linear {
    pub weights: Vec<Lane>,
    pub intercept: f32,
}

pub(super) fn product(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

fn moved(from: &[f64], factor: f64, by: &[f64]) -> Vec<f64> {
    from.iter().zip(by).map(|(from, by)| from + factor * by).collect()
}

/// The lowest point of a smooth convex function, which gives its value and its gradient.
fn minimise(mut point: Vec<f64>, function: impl Fn(&[f64]) -> Result<(f64, Vec<f64>)>) -> Result<Vec<f64>> {
    let ((mut value, mut gradient), mut past) = (function(&point)?, VecDeque::<[Vec<f64>; 2]>::new());
    for _ in 0..MOST_STEPS {
        let (mut direction, mut shares) = (gradient.clone(), Vec::new());
        for [step, change] in past.iter().rev() {
            shares.push(product(step, &direction) / product(step, change));
            direction = moved(&direction, -shares[shares.len() - 1], change);
        }
        let first = product(&gradient, &gradient).sqrt().max(f64::MIN_POSITIVE).recip();
        let scale = past.back().map_or(first, |[step, change]| product(step, change) / product(change, change));
        direction.iter_mut().for_each(|part| *part *= scale);
        for ([step, change], share) in past.iter().zip(shares.into_iter().rev()) {
            direction = moved(&direction, share - product(change, &direction) / product(step, change), step);
        }
        let tries = (0..20).map(|halvings| {
            let length = 0.5f64.powi(halvings);
            let next = moved(&point, -length, &direction);
            let (lower, slope) = function(&next)?;
            Ok((lower <= value - 1e-4 * length * product(&gradient, &direction)).then_some((next, lower, slope)))
        });
        let Some(found) = tries.filter_map(Result::transpose).next() else { break };
        let (next, lower, slope) = found?;
        let (pair, is_done) =
            ([moved(&next, -1.0, &point), moved(&slope, -1.0, &gradient)], value - lower <= LEAST_GAIN * value);
        past.extend(Some(pair).filter(|[step, change]| product(step, change) > 0.0));
        past.drain(..past.len().saturating_sub(REMEMBERED));
        (point, value, gradient) = (next, lower, slope);
        if is_done {
            break;
        }
    }
    Ok(point)
}

impl Linear {
    /// The intercept comes last.
    fn at(point: &[f64]) -> Self {
        let mut weights = vec![Lane::default(); point.len() / LANES];
        floats_mut(&mut weights).zip(point).for_each(|(weight, &value)| *weight = value as f32);
        Self { weights, intercept: point[point.len() - 1] as f32 }
    }

    pub fn score(&self, row: &[Lane]) -> f32 {
        self.intercept + dot(&self.weights, row)
    }

    /// The loss of some examples, and its gradient.
    fn judge(&self, rows: &Grid, examples: &[(usize, f32)], loss: Loss) -> (f64, Vec<f64>) {
        let (mut sum, mut of_intercept, mut of_weights) = (0.0, 0.0, vec![Lane::default(); self.weights.len()]);
        for &(row, target) in examples {
            let (score, target) = (f64::from(self.intercept + dot(&self.weights, rows.row(row))), f64::from(target));
            let (own, slope) = match loss {
                Loss::Squared => ((score - target).powi(2) / 2.0, score - target),
                Loss::Logistic => {
                    let small = (-score.abs()).exp();
                    (
                        score.max(0.0) - score * target + small.ln_1p(),
                        if score > 0.0 { 1.0 } else { small } / (1.0 + small) - target,
                    )
                }
            };
            (sum, of_intercept) = (sum + own, of_intercept + slope);
            add_scaled(&mut of_weights, slope as f32, rows.row(row));
        }
        (sum, floats(&of_weights).map(f64::from).chain([of_intercept]).collect())
    }

    /// An example is a row and its target.
    pub fn fit(rows: &Grid, examples: &[(usize, f32)], loss: Loss, crew: &Crew) -> Result<Self> {
        let point = minimise(vec![0.0; rows.stride() * LANES + 1], |point| {
            let (model, weights) = (Self::at(point), &point[..point.len() - 1]);
            let parts = crew.map(examples.chunks(ROWS_A_TASK), |part| model.judge(rows, part, loss));
            let penalty = (product(weights, weights) / 2.0, [weights, &[0.0]].concat());
            crew.check()
                .map(|()| parts.into_iter().fold(penalty, |sum, part| (sum.0 + part.0, moved(&sum.1, 1.0, &part.1))))
        })?;
        Ok(Self::at(&point))
    }

    /// Ridge regression, for targets of any size.
    pub fn ridge(rows: &Grid, mut examples: Vec<(usize, f32)>, crew: &Crew) -> Result<Self> {
        let [mean, scale] = examples.iter().map(|example| f64::from(example.1)).collect::<Moments>().mean_and_scale();
        examples.iter_mut().for_each(|(_, target)| *target = ((f64::from(*target) - mean) * scale) as f32);
        let Self { mut weights, intercept } = Self::fit(rows, &examples, Loss::Squared, crew)?;
        let unscaled = |value: f32| if scale > 0.0 { f64::from(value) / scale } else { 0.0 };
        floats_mut(&mut weights).for_each(|weight| *weight = unscaled(*weight) as f32);
        Ok(Self { weights, intercept: (mean + unscaled(intercept)) as f32 })
    }

    /// Logistic regression on standardised columns, as weights for the columns as they were. The first rows are the positives.
    pub fn separate(mut rows: Grid, positives: usize, crew: &Crew) -> Result<Self> {
        // A column that hardly varies here would get a weight that is wild elsewhere.
        let moments = Vec::from_iter(
            rows.moments().into_iter().map(|[mean, scale]| [mean, if scale < 1e4 { scale } else { 0.0 }]),
        );
        for row in rows.rows_mut() {
            floats_mut(row).zip(&moments).for_each(|(value, [mean, scale])| *value = (*value - mean) * scale);
        }
        let examples: Vec<_> = (0..rows.len()).map(|row| (row, f32::from(row < positives))).collect();
        let Self { mut weights, mut intercept } = Self::fit(&rows, &examples, Loss::Logistic, crew)?;
        for (weight, [mean, scale]) in floats_mut(&mut weights).zip(moments) {
            *weight *= scale;
            intercept -= *weight * mean;
        }
        Ok(Self { weights, intercept })
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::learn::walker::tests::crew;

    #[test]
    fn the_gradient_written_out_vanishes_at_a_fit() {
        let mut rng = crate::seed::Seed(0).rng();
        let rows = Grid::from_fn(5000, 20, |_| [(); 20].map(|()| rng.random_range(-1.0..2.0)));
        let examples: Vec<_> =
            (0..5000).map(|at| (at, f32::from(rows.get(at, 0) - rows.get(at, 17) > rng.random()))).collect();
        for (loss, link) in [(Loss::Squared, (|x| x) as fn(f32) -> f32), (Loss::Logistic, |x| 1.0 / (1.0 + (-x).exp()))]
        {
            let model = Linear::fit(&rows, &examples, loss, &crew()).unwrap();
            let slope = |input: &dyn Fn(usize) -> f32| -> f32 {
                examples.iter().map(|&(at, target)| (link(model.score(rows.row(at))) - target) * input(at)).sum()
            };
            assert!(slope(&|_| 1.0).abs() < 1.0 && model.weights[0].0[0] > 0.2);
            for (column, weight) in floats(&model.weights).take(20).enumerate() {
                assert!((slope(&|at| rows.get(at, column)) + weight).abs() < 1.0);
            }
        }
    }
}
