//! Training a network to tell nodes' classes, for as long as the loss on validation nodes falls.

use std::time::Instant;

use super::{Block, Gat, Network, Scene, Sparse, Trainer};
use crate::crew::Crew;
use crate::error::{Result, refuse};
use crate::event::Node;
use crate::learn::Grid;
use crate::learn::lanes::flat;
use crate::seed::Seed;

pub(crate) struct Classification<'a> {
    pub block: &'a Block,
    pub features: &'a Sparse,
    pub labels: &'a [Option<u32>],
    pub classes: usize,
    pub output_heads: usize,
    pub patience: usize,
}

/// A network as it was at its least validation loss.
pub(crate) struct Trained {
    pub network: Network,
    pub validation_loss: f64,
    pub epochs: usize,
    /// In all epochs, with their validation.
    pub seconds: f64,
}

/// The logarithm of the sum of the scores' exponentials.
fn log_total(scores: &[f32]) -> f32 {
    let most = scores.iter().copied().fold(f32::MIN, f32::max);
    most + scores.iter().map(|score| (score - most).exp()).sum::<f32>().ln()
}

/// The first class with a row's highest score, and its probability.
pub(crate) fn likeliest(scores: &Grid, row: usize) -> (u32, f32) {
    let scores = &flat(scores.row(row))[..scores.width()];
    let class = (1..scores.len()).fold(0, |best, class| if scores[class] > scores[best] { class } else { best });
    (class as u32, (scores[class] - log_total(scores)).exp())
}

impl Classification<'_> {
    /// For each node's row of scores: the scores, and its own class.
    fn rows<'a>(&'a self, scores: &'a Grid, nodes: &'a [Node]) -> impl Iterator<Item = (&'a [f32], usize)> {
        let class = |node: Node| self.labels[node as usize].unwrap_or_default() as usize;
        nodes.iter().enumerate().map(move |(row, &node)| (&flat(scores.row(row))[..self.classes], class(node)))
    }

    /// The gradient of the mean negative log-likelihood.
    fn slopes(&self, scores: &Grid, nodes: &[Node]) -> Grid {
        let (mut slopes, count) = (Grid::zeros(nodes.len(), self.classes), nodes.len() as f32);
        for (row, (scores, own)) in self.rows(scores, nodes).enumerate() {
            let total = log_total(scores);
            let slope = |(class, score): (usize, &f32)| ((score - total).exp() - f32::from(class == own)) / count;
            slopes.set(row, scores.iter().enumerate().map(slope));
        }
        slopes
    }

    /// Both lists are of labelled nodes. `tick` is called after each epoch.
    pub fn train(
        &self,
        settings: &Gat,
        [train, validation]: [&[Node]; 2],
        seed: Seed,
        crew: &Crew,
        tick: impl Fn() -> Result<()>,
    ) -> Result<Trained> {
        let lesson = Scene::around(train, self.block, self.features, settings.batch_norm);
        let (exam, output) =
            (Scene::around(validation, self.block, self.features, false), (self.output_heads, self.classes, false));
        let mut best = Network::new(settings, self.block, self.features.width, output, seed);
        let mut trainer = Trainer::new(best.clone(), settings.rate, settings.decay);
        let (mut losses, mut least, began) = (Vec::new(), f64::INFINITY, Instant::now());
        for epoch in 1..=settings.epochs {
            trainer.step(&lesson, seed.with(epoch as u64), crew, |scores| self.slopes(scores, train));
            let trace = trainer.network.forward(&exam, None, crew);
            let each = self.rows(trace.output(), validation).map(|(scores, own)| log_total(scores) - scores[own]);
            let loss = each.map(f64::from).sum::<f64>() / validation.len() as f64;
            if !loss.is_finite() {
                refuse!("training diverged in epoch {epoch}; lower --rate, or scale the features with --scale");
            } else if loss < least {
                (best, least) = (trainer.network.clone(), loss);
            }
            let recent = &losses[losses.len().saturating_sub(self.patience)..];
            let is_worse = loss * (recent.len() as f64) > recent.iter().sum();
            losses.push(loss);
            tick()?;
            if epoch > settings.epochs / 2 && is_worse {
                break;
            }
        }
        Ok(Trained {
            network: best,
            validation_loss: least,
            epochs: losses.len(),
            seconds: began.elapsed().as_secs_f64(),
        })
    }
}
