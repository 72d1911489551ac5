//! Graph attention: GAT and GATv2, each with or without the target's part in its edges' logits.

mod block;
mod classifier;
mod dropout;
mod kernel;
mod layer;
mod network;
mod norm;
mod sparse;
mod sweep;
#[cfg(test)]
mod tests;
mod wide;

use clap::Args;
use serde::{Deserialize, Serialize};

pub(crate) use self::block::{Block, Fill};
pub(crate) use self::classifier::{Classification, Trained, likeliest};
#[cfg(any(test, feature = "python"))]
pub(crate) use self::layer::{Dimensions, Input, Layer, PARTS};
pub(crate) use self::network::{Network, Scene, Trainer};
pub(crate) use self::sparse::Sparse;
use super::lanes::LANES;
use crate::error::{Result, refuse};
use crate::plan::within;

pub(crate) const MOST_HEADS: usize = LANES;
/// The most floats that the weights, or what a pass keeps of the nodes and edges, may take.
const MOST_FLOATS: [usize; 2] = [1 << 27, 1 << 30];

/// The settings of one layer.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
#[command(about = None, long_about = None, next_help_heading = "Attention")]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Attention {
    /// GATv2, which rectifies before it applies the attention vector
    #[arg(long)]
    pub v2: bool,
    /// Leave the target out of its edges' logits, which is faster
    #[arg(long)]
    pub non_interactive: bool,
    /// The leaky rectifier's slope below 0
    #[arg(long, value_name = "X", default_value_t = 0.2, value_parser = within(0.0..=1.0))]
    negative_slope: f64,
    /// The share of the attention that training drops
    #[arg(long, value_name = "X", default_value_t = 0.6, value_parser = within(0.0..=0.99))]
    attention_dropout: f64,
    /// Do not let each node attend to itself
    #[arg(long)]
    no_self_loops: bool,
    /// A loop's edge features: a number, or the mean, add, min, max or mul of the node's incoming ones
    #[arg(long, value_name = "HOW", default_value = "mean", value_parser = |text: &str| Fill::try_from(text.to_owned()), allow_negative_numbers = true)]
    fill: Fill,
    /// Learn no biases
    #[arg(long)]
    no_bias: bool,
    /// Add a projection of a node's own input to its output
    #[arg(long)]
    residual: bool,
    /// In GATv2, project sources and targets by one matrix, as GAT does
    #[arg(long)]
    share_weights: bool,
}

impl Attention {
    pub fn loops(&self) -> Option<Fill> {
        (!self.no_self_loops).then_some(self.fill)
    }
}

/// The settings of a network and its training.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
#[command(about = None, long_about = None, next_help_heading = "Network")]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Gat {
    /// The channels of each of the first layer's heads
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = within(1..=1024usize))]
    hidden: usize,
    /// The first layer's heads
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = within(1..=MOST_HEADS))]
    heads: usize,
    /// Average them, instead of putting them side by side
    #[arg(long)]
    average_heads: bool,
    /// Normalise the first layer's outputs over all nodes
    #[arg(long)]
    batch_norm: bool,
    /// The share of each layer's inputs that training drops
    #[arg(long, value_name = "X", default_value_t = 0.6, value_parser = within(0.0..=0.99))]
    dropout: f64,
    /// The most steps, each on all the examples
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = within(1..=100_000usize))]
    pub epochs: usize,
    /// Adam's learning rate
    #[arg(long, value_name = "X", default_value_t = 0.005, value_parser = within(1e-6..=1.0))]
    pub rate: f64,
    /// This times a weight is added to its gradient
    #[arg(long, value_name = "X", default_value_t = 0.0005, value_parser = within(0.0..=1.0))]
    pub decay: f64,
    #[command(flatten)]
    pub attention: Attention,
}

impl Gat {
    /// Refuses a network that would not fit in memory, or gives a measure of its floats. `output` is the last layer's heads and channels.
    pub fn check_size(&self, block: &Block, features: usize, output: [usize; 2]) -> Result<usize> {
        let [first, last] =
            [[self.heads, self.hidden], output].map(|[heads, channels]| heads.next_power_of_two() * channels);
        let is_wide = self.attention.v2 || block.features.width > 0;
        let kept = (block.targets() + block.incoming.items.len() * usize::from(is_wide)) * first.max(last);
        let weights = first * (features + last);
        if weights > MOST_FLOATS[0] || kept > MOST_FLOATS[1] {
            refuse!(
                "the network would have {weights} weights and {kept} values in a pass, and may have {} and {}; give it fewer heads, channels, features or classes",
                MOST_FLOATS[0],
                MOST_FLOATS[1]
            );
        }
        Ok(kept + block.incoming.items.len() * LANES + weights)
    }
}
