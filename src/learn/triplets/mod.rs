//! Graphs from triplet comparisons: each target ranks the items that were compared under it, and is joined to the first few.

mod edges;
mod layout;
mod paths;
mod strengths;

use clap::{Args, ValueEnum};
use serde::Serialize;

pub(crate) use self::edges::{Edge, FAR, Length, in_units};
pub(crate) use self::layout::spring_layout;
pub(crate) use self::paths::{Graph, Search};
use crate::crew::Crew;
use crate::error::Result;
use crate::event::Node;
use crate::plan::within;

pub(crate) const MOST_NEIGHBOURS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Method {
    /// Every edge has the length 1
    Unweighted,
    /// 1, and the increment times the item's strength below the best one's
    Gap,
    /// Like gap, but from an edge that a better-informed target has set
    Confidence,
    /// 1, and the increment for each higher strength
    Rank,
}

#[derive(Args, Clone, Debug, Serialize)]
#[command(about = None, long_about = None, next_help_heading = "Graph")]
pub(crate) struct Joining {
    /// How long an edge is
    #[arg(long, value_enum, default_value_t = Method::Unweighted)]
    pub method: Method,
    /// Each target is joined to this many of its strongest items
    #[arg(long, value_name = "M", default_value_t = 10, value_parser = within(1..=MOST_NEIGHBOURS))]
    pub neighbours: usize,
    /// What a step down in a ranking adds to a length
    #[arg(long, value_name = "X", default_value_t = 0.01, value_parser = within(0.0..=10.0))]
    increment: f64,
    /// Strengths that are equal to this many decimals tie
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = within(0..=12))]
    precision: i32,
    /// How strongly a target's items are pulled towards equal strengths, as in choix
    #[arg(long, value_name = "X", default_value_t = 0.01, value_parser = alpha)]
    pub alpha: f64,
}

fn alpha(text: &str) -> Result<f64, String> {
    within(0.0..=0.0)(text).or_else(|_| within(1e-6..=1e3)(text)).map_err(|problem| problem + ", or 0")
}

/// One item was the closer of two, so many times.
#[derive(Clone, Copy)]
pub(crate) struct Duel {
    pub winner: Node,
    pub loser: Node,
    pub weight: f64,
}

#[derive(Clone, Default)]
pub(crate) struct Ranking {
    pub target: Node,
    /// With their rounded strengths, from the strongest. Of two that tie, the lower number is first.
    pub items: Vec<(Node, f64)>,
    /// The comparisons for each item.
    confidence: f64,
}

impl Joining {
    /// There is none if `alpha` is too small to keep the strengths finite.
    pub fn rank(&self, target: Node, mut duels: Vec<Duel>, crew: &Crew) -> Result<Option<Ranking>> {
        let mut items = Vec::from_iter(duels.iter().flat_map(|duel| [duel.winner, duel.loser]));
        items.sort_unstable();
        items.dedup();
        if items.is_empty() {
            return Ok(Some(Ranking { target, ..Ranking::default() }));
        }
        let place = |node: Node| items.partition_point(|&item| item < node) as Node;
        duels.iter_mut().for_each(|duel| (duel.winner, duel.loser) = (place(duel.winner), place(duel.loser)));
        let Some(found) = strengths::strengths(items.len(), &duels, self.alpha, crew)? else { return Ok(None) };
        let scale = 10f64.powi(self.precision);
        let confidence = duels.iter().map(|duel| duel.weight).sum::<f64>() / items.len() as f64;
        // Adding 0 turns −0 into the 0 that it ties with.
        let mut items =
            Vec::from_iter(items.into_iter().zip(found.iter().map(|own| (own * scale).round() / scale + 0.0)));
        items.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(Some(Ranking { target, items, confidence }))
    }
}
