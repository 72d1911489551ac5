//! Bradley-Terry strengths, by Newton's method with conjugate gradients.
//!
//! Iterative Luce spectral ranking with a rate α among n items stops where the log-likelihood plus αn·Σ(θ − exp θ) is highest.
//! That function is concave, so Newton's method finds the same strengths, in a few steps that each cost only the comparisons.

use super::Duel;
use crate::crew::Crew;
use crate::error::Result;
use crate::event::{Node, Pair};
use crate::learn::Adjacency;
use crate::learn::linear::product;

const MOST_STEPS: usize = 1000;
/// A step that changes no difference by this much is the last. It leaves an error of about its square.
const SETTLED: f64 = 1e-8;

/// Whether a chain of wins leads from every item to every other.
fn is_strongly_connected(items: usize, duels: &[Duel]) -> bool {
    [false, true].into_iter().all(|is_reversed| {
        let ends = |duel: &Duel| if is_reversed { [duel.loser, duel.winner] } else { [duel.winner, duel.loser] };
        let graph = Adjacency::directed(items, duels.iter().map(ends).map(|[src, dst]| Pair { src, dst }));
        let (mut is_reached, mut waiting) = (vec![false; items], vec![0 as Node]);
        while let Some(item) = waiting.pop() {
            if !std::mem::replace(&mut is_reached[item as usize], true) {
                waiting.extend(graph.neighbours(item));
            }
        }
        !is_reached.contains(&false)
    })
}

/// Newton's system: the gradient, and the curvature on the diagonal and between each duel's two items.
struct System<'a> {
    duels: &'a [Duel],
    gradient: Vec<f64>,
    diagonal: Vec<f64>,
    between: Vec<f64>,
}

impl<'a> System<'a> {
    fn at(strengths: &[f64], duels: &'a [Duel], pull: f64) -> Self {
        let mut diagonal = Vec::from_iter(strengths.iter().map(|strength| pull * strength.exp()));
        let mut gradient = Vec::from_iter(diagonal.iter().map(|own| pull - own));
        // Without a pull only differences count, so one item is held in place.
        diagonal[0] += f64::from(pull == 0.0);
        let curvature = |duel: &Duel| {
            let (winner, loser) = (duel.winner as usize, duel.loser as usize);
            let upset = (1.0 + (strengths[winner] - strengths[loser]).exp()).recip();
            let (slope, curvature) = (duel.weight * upset, duel.weight * upset * (1.0 - upset));
            (gradient[winner], gradient[loser]) = (gradient[winner] + slope, gradient[loser] - slope);
            (diagonal[winner], diagonal[loser]) = (diagonal[winner] + curvature, diagonal[loser] + curvature);
            curvature
        };
        let between = duels.iter().map(curvature).collect();
        Self { duels, gradient, diagonal, between }
    }

    /// The nearer the optimum, the more exactly.
    fn solve(self, crew: &Crew) -> Result<Vec<f64>> {
        let Self { duels, gradient: mut residual, diagonal, between } = self;
        let inverse = Vec::from_iter(diagonal.iter().map(|own| own.max(f64::MIN_POSITIVE).recip()));
        let mut direction = Vec::from_iter(residual.iter().zip(&inverse).map(|(a, b)| a * b));
        let (mut step, mut bent, mut left) =
            (vec![0.0; diagonal.len()], diagonal.clone(), product(&residual, &direction));
        let enough = left * left.clamp(1e-12, 0.01);
        for _ in 0..2 * diagonal.len() {
            crew.check()?;
            bent.iter_mut().zip(diagonal.iter().zip(&direction)).for_each(|(out, (a, b))| *out = a * b);
            for (duel, curvature) in duels.iter().zip(&between) {
                bent[duel.winner as usize] -= curvature * direction[duel.loser as usize];
                bent[duel.loser as usize] -= curvature * direction[duel.winner as usize];
            }
            let (length, before) = (left / product(&direction, &bent), left);
            if left <= enough || !length.is_finite() {
                break;
            }
            step.iter_mut().zip(&direction).for_each(|(step, direction)| *step += length * direction);
            residual.iter_mut().zip(&bent).for_each(|(residual, bent)| *residual -= length * bent);
            left = residual.iter().zip(&inverse).map(|(residual, inverse)| residual * residual * inverse).sum();
            let (kept, scaled) = (left / before, residual.iter().zip(&inverse).map(|(a, b)| a * b));
            direction.iter_mut().zip(scaled).for_each(|(direction, scaled)| *direction = scaled + kept * *direction);
        }
        Ok(step)
    }
}

/// The logarithms of the strengths of the items from 0, with a mean of 0. There are none if the wins leave some infinite.
pub(super) fn strengths(items: usize, duels: &[Duel], alpha: f64, crew: &Crew) -> Result<Option<Vec<f64>>> {
    if alpha == 0.0 && !is_strongly_connected(items, duels) {
        return Ok(None);
    }
    let mut strengths = vec![0.0; items];
    for _ in 0..MOST_STEPS {
        let step = System::at(&strengths, duels, alpha * items as f64).solve(crew)?;
        let (low, high) = step.iter().fold((f64::MAX, f64::MIN), |(low, high), &own| (low.min(own), high.max(own)));
        // No term's curvature changes faster than the exponential, so a step of this length cannot overshoot.
        let between = duels.iter().map(|duel| (step[duel.winner as usize] - step[duel.loser as usize]).abs());
        let size = between.fold(if alpha > 0.0 { high.max(-low) } else { 0.0 }, f64::max).max(f64::MIN_POSITIVE);
        let share = size.ln_1p() / size;
        strengths.iter_mut().zip(step).for_each(|(strength, step)| *strength += share * step);
        if high - low < SETTLED {
            let mean = strengths.iter().sum::<f64>() / items as f64;
            return Ok(Some(strengths.into_iter().map(|strength| strength - mean).collect()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::seed::Seed;

    fn strengths(items: usize, duels: &[Duel], alpha: f64) -> Option<Vec<f64>> {
        super::strengths(items, duels, alpha, &crate::learn::walker::tests::crew()).unwrap()
    }

    fn duels(wins: impl IntoIterator<Item = [Node; 2]>) -> Vec<Duel> {
        wins.into_iter().map(|[winner, loser]| Duel { winner, loser, weight: 1.0 }).collect()
    }

    #[test]
    fn without_a_rate_the_wins_must_connect() {
        let found = strengths(3, &duels([[0, 1], [0, 1], [1, 2], [2, 0]]), 0.0).unwrap();
        assert!(found.iter().zip([0.419618, -0.419618, 0.0]).all(|(got, want)| (got - want).abs() < 1e-6));
        assert!(strengths(3, &duels([[0, 1], [1, 0], [1, 2]]), 0.0).is_none());
    }

    #[test]
    fn they_are_the_stationary_distribution_of_their_own_chain() {
        for seed in 0..300 {
            let rng = &mut Seed(seed).rng();
            let (items, alpha) = (rng.random_range(2..200), [1e-6, 0.01, 5.0][seed as usize % 3]);
            let drawn = (0..rng.random_range(1..400)).map(|_| [(); 2].map(|()| rng.random_range(0..items)));
            let mut all = match seed % 10 {
                0 => duels((1..items).map(|item| [item - 1, item])),
                _ => duels(drawn.filter(|[winner, loser]| winner != loser)),
            };
            all.iter_mut().step_by(7).for_each(|duel| duel.weight = 1000.0);
            let logarithms = strengths(items as usize, &all, alpha).unwrap();
            let most = logarithms.iter().copied().fold(0.0, f64::max);
            let powers = Vec::from_iter(logarithms.iter().map(|own| (own - most).exp().max(1e-300)));
            let (count, total) = (f64::from(items), powers.iter().sum::<f64>());
            let shares = Vec::from_iter(powers.iter().map(|power| power * count / total));
            let mut flows = Vec::from_iter(shares.iter().map(|share| [alpha * count, alpha * count * share]));
            for Duel { winner, loser, weight } in all {
                let flow = weight * shares[loser as usize] / (shares[winner as usize] + shares[loser as usize]);
                flows[winner as usize][0] += flow;
                flows[loser as usize][1] += flow;
            }
            let is_even =
                |([into, from], power): (&[f64; 2], &f64)| *power < 1e-250 || (into / from - 1.0).abs() < 1e-8;
            assert!(flows.iter().zip(&powers).all(is_even), "{seed}");
        }
    }
}
