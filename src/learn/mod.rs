//! Learning from examples. Nothing here knows of streams.
//!
//! Outside `tensors`, every sum has a fixed order and no function comes from the platform's maths library, so a seed gives the
//! same weights on any processor and any number of threads.

mod adam;
mod booster;
mod committee;
mod examples;
mod forest;
mod network;
mod optimiser;
mod powers;
#[cfg(feature = "neural")]
pub(crate) mod tensors;
mod training;

pub(crate) use committee::Committee;
pub(crate) use examples::{Examples, Target};
pub(crate) use network::Activations;
pub(crate) use powers::{exp2, log2};
#[cfg(feature = "neural")]
pub(crate) use training::stop_early;
pub(crate) use training::{Recipe, Study};
