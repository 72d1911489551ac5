//! The built-in models by name.

use super::heuristic::Heuristic;
use super::neighbours::Overlap;
#[cfg(feature = "neural")]
use super::neural::build as neural;
use super::random::Random;
use super::transition::Transition;
use super::{Entrant, LinkRule, Statistic, edgebank, embedding, neighbours, popularity, ranker, triplets, walked};
use crate::error::{Result, choices};
use crate::plan::Spec;

/// What runs when no model is named.
pub(crate) const DEFAULTS: [&str; 3] = ["edgebank", "recency", "popularity"];

type Build = fn(&mut Spec) -> Result<Entrant>;

const MODELS: &[(&str, Build)] = &[
    ("edgebank", edgebank::build),
    ("recency", |spec| Ok(Entrant::new(spec.text(), LinkRule::Value(Statistic::Last)))),
    ("frequency", |spec| Ok(Entrant::new(spec.text(), LinkRule::Value(Statistic::Count)))),
    ("popularity", popularity::build),
    ("heuristic", |spec| Ok(Entrant::new(spec.text(), Heuristic::default()))),
    ("reciprocal", neighbours::reciprocal),
    ("common-neighbours", |spec| neighbours::shared(spec, Overlap::Count)),
    ("adamic-adar", |spec| neighbours::shared(spec, Overlap::AdamicAdar)),
    ("resource-allocation", |spec| neighbours::shared(spec, Overlap::ResourceAllocation)),
    ("transition", |spec| Ok(Entrant::new(spec.text(), Transition::default()))),
    ("ranker", ranker::build),
    ("jodie", neural),
    ("dyrep", neural),
    ("tgat", neural),
    ("tgn", neural),
    ("cawn", neural),
    ("deepwalk", walked::build),
    ("trust2vec", walked::build),
    ("gat", walked::build),
    ("triplets", triplets::build),
    ("embedding", embedding::build),
    ("random", |spec| Ok(Entrant::new(spec.text(), Random::default()))),
];

#[cfg(not(feature = "neural"))]
fn neural(spec: &mut Spec) -> Result<Entrant> {
    Err(spec.fault(
        "this build has no neural models; install the Python package, or run: cargo install --path . --locked --features neural",
    ))
}

pub(crate) fn names() -> Vec<&'static str> {
    MODELS.iter().map(|(name, _)| *name).collect()
}

pub(crate) fn build(text: &str) -> Result<Entrant> {
    let mut spec = Spec::parse("--model", text)?;
    let Some((_, build)) = MODELS.iter().find(|(name, _)| *name == spec.name()) else {
        return Err(spec.fault(format!("there is no such model; {}", choices(spec.name(), &names()))));
    };
    let entrant = build(&mut spec)?;
    spec.finish()?;
    Ok(entrant)
}
