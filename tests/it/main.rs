//! The integration tests, in one binary so that they link once.

mod brute;
mod classify;
mod cli;
mod cluster;
mod dense;
mod exhaustive;
mod fetch;
mod graphs;
mod inputs;
mod learned;
mod live;
#[cfg(feature = "neural")]
mod neural;
mod plugged;
mod profile;
mod recovery;
mod reports;
mod revised;
mod sampled;
mod structural;
mod support;
mod text;
mod triplets;
