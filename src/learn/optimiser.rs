//! Training one network with AdamW. What it offers is a moving average of the weights, so its rate needs no schedule.

use rand::seq::SliceRandom;

use super::Examples;
use super::adam::Adam;
use super::committee::{Member, Scaling};
use super::network::{Activations, Network};
use super::training::Pupil;
use crate::matrix::{PANEL, vectorised};
use crate::seed::Rng;

const BATCH: usize = 240;
const STEPS_A_ROUND: usize = 24;
const RATE: f32 = 0.003;
const DECAY: f32 = 0.1;

pub(super) struct Optimiser<'a> {
    examples: &'a Examples,
    scaling: &'a Scaling,
    /// The rows in the order of this pass, and how many of them it has taken.
    order: Vec<u32>,
    taken: usize,
    rng: Rng,
    network: Network,
    average: Network,
    gradient: Network,
    moments: [Network; 2],
    adam: Adam,
    steps: usize,
}

impl Pupil for Optimiser<'_> {
    fn practise_one_round(&mut self) {
        let (mut inputs, mut activations) = (Vec::new(), Activations::default());
        for _ in 0..if self.order.is_empty() { 0 } else { STEPS_A_ROUND } {
            if self.taken == self.order.len() {
                self.order.shuffle(&mut self.rng);
                self.taken = 0;
            }
            let batch = &self.order[self.taken..self.order.len().min(self.taken + BATCH)];
            self.taken += batch.len();
            self.scaling.gather(self.examples, batch, &mut inputs);
            self.network.forward(&inputs, &mut activations);
            let slope = |(&row, &score): (&u32, &f32)| self.examples.targets[row as usize].slope_and_curve(score)[0];
            let slopes: Vec<f32> = batch.iter().zip(&activations.outputs).map(slope).collect();
            self.network.backward(&inputs, &slopes, &mut activations, &mut self.gradient);
            self.step();
        }
    }

    fn member(&self) -> Member {
        Member::Network(self.average.clone())
    }
}

impl<'a> Optimiser<'a> {
    pub fn new(examples: &'a Examples, scaling: &'a Scaling, rows: &[u32], intercept: f32, mut rng: Rng) -> Self {
        let width = scaling.columns.len();
        let (network, zero) = (Network::random(intercept, width, &mut rng), Network::zero(width));
        Self {
            examples,
            scaling,
            order: rows.to_vec(),
            taken: rows.len(),
            rng,
            average: network.clone(),
            network,
            gradient: zero.clone(),
            moments: [zero.clone(), zero],
            adam: Adam::default(),
            steps: 0,
        }
    }

    fn step(&mut self) {
        self.steps += 1;
        let (adam, pull) = (self.adam.next(), 5.0 / (4 + self.steps) as f32);
        let Self { network, average, gradient, moments: [means, squares], .. } = self;
        vectorised(
            #[inline(always)]
            || {
                for (at, gradient) in gradient.lines.iter().enumerate() {
                    let (weights, average) = (&mut network.lines[at].0, &mut average.lines[at].0);
                    let (means, squares) = (&mut means.lines[at].0, &mut squares.lines[at].0);
                    for unit in 0..PANEL {
                        let change = adam.change(gradient.0[unit], [&mut means[unit], &mut squares[unit]], 1e-4);
                        weights[unit] -= RATE * (change + DECAY * weights[unit]);
                        average[unit] += pull * (weights[unit] - average[unit]);
                    }
                }
            },
        );
    }
}
