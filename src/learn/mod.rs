//! Learning from examples. Nothing here knows of streams.
//!
//! Every sum has a fixed order, so a seed gives the same weights on any number of threads. The ranker's learners
//! take no function from the platform's maths library, so theirs are the same on any processor too.

mod adam;
mod adjacency;
mod booster;
mod committee;
pub(crate) mod deepwalk;
mod examples;
mod forest;
pub(crate) mod gat;
pub(crate) mod impute;
pub(crate) mod lanes;
mod linear;
mod moments;
mod network;
mod optimiser;
mod powers;
mod skipgram;
#[cfg(feature = "neural")]
pub(crate) mod tensors;
mod training;
pub(crate) mod triplets;
pub(crate) mod trust2vec;
mod walker;

pub(crate) use adjacency::Adjacency;
pub(crate) use committee::Committee;
pub(crate) use examples::{Examples, Target};
pub(crate) use lanes::Grid;
pub(crate) use linear::{Linear, Loss};
pub(crate) use moments::Moments;
pub(crate) use network::Activations;
pub(crate) use powers::{exp2, log2};
pub(crate) use skipgram::{Start, Tables};
#[cfg(feature = "neural")]
pub(crate) use training::stop_early;
pub(crate) use training::{Recipe, Study};
