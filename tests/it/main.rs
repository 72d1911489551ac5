//! The integration tests, in one binary so that they link once.

mod brute;
mod classify;
mod cli;
mod cluster;
mod dense;
mod exhaustive;
mod fetch;
mod fuzz;
mod graphs;
mod inputs;
mod learned;
mod live;
mod mishaps;
#[cfg(feature = "neural")]
mod neural;
mod plugged;
mod profile;
mod recovery;
mod registry;
mod reports;
mod revised;
mod sampled;
mod stored;
mod structural;
mod support;
mod text;
mod triplets;
