//! Scores from weights and a graph: the full model near a source, and a base plus a bias elsewhere.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::features::{self, View, WIDTH};
use super::graph::Graph;
use super::near::Near;
use super::weights::Weights;
use crate::crew::{Crew, Spare};
use crate::event::room_for;
use crate::learn::Activations;
use crate::metrics::{Ordered, Ordinal};
use crate::models::tutor::{Event, Fit};
use crate::models::{Bounds, Forgotten, Node, Outcome};

/// Up to this many destinations, all are near every source.
const SMALL: usize = 2048;
/// Rows are scored in batches that stay in the cache.
const BATCH: usize = 192;
/// Biases are rounded to this many steps a bit, since each distinct one costs a pass over the base.
const BIAS_STEPS: f32 = 4.0;

/// Scores are log-odds in natural units.
fn in_nats(bits: f32) -> f64 {
    f64::from(bits * std::f32::consts::LN_2)
}

#[derive(Default)]
struct Scratch {
    near: Near,
    rows: Vec<f32>,
    activations: Activations,
}

/// The destinations by their base. It is a function of the graph, and only saves computing that afresh.
#[derive(Clone, Default)]
struct Standings {
    epoch: Option<u64>,
    touched: Vec<Node>,
    bases: Vec<f64>,
    order: BTreeSet<(Reverse<Ordinal>, Node)>,
    /// The best, in order of node.
    popular: Vec<Node>,
    /// The base of a node that has received no event.
    of_stranger: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fitted {
    pub weights: Arc<Weights>,
    pub graph: Graph,
    #[serde(skip)]
    standings: Standings,
    #[serde(skip)]
    spare: Spare<Scratch>,
}

impl Fit for Fitted {
    type Weights = Weights;
    type Features = ();

    fn blank(weights: Arc<Weights>) -> Self {
        Self::new(weights.clone(), Graph::new(weights.scales, weights.breadth.fan))
    }

    fn is_sound(weights: &Weights) -> bool {
        weights.is_sound()
    }

    fn rescale(weights: &mut Weights, ticks: f64) {
        weights.scales.unit *= ticks;
    }

    fn learnt(&self) -> Option<&Arc<Weights>> {
        self.weights.scorers.as_ref().map(|_| &self.weights)
    }

    fn is_weighted(&self) -> bool {
        self.weights.is_weighted
    }

    fn observe(&mut self, events: &[Event]) -> Outcome {
        self.graph.record(events);
        if self.standings.epoch == Some(self.graph.epoch.number) {
            self.standings.touched.extend(events.iter().map(|event| event.pair.dst));
        }
        Ok(())
    }

    fn forget(&mut self, forgotten: &Forgotten) {
        self.graph.forget(forgotten);
        if self.standings.epoch == Some(self.graph.epoch.number) {
            self.standings.touched.extend(forgotten.destinations);
        }
    }
}

impl Fitted {
    pub fn new(weights: Arc<Weights>, graph: Graph) -> Self {
        Self { weights, graph, standings: Standings::default(), spare: Spare::default() }
    }

    pub fn is_small(&self) -> bool {
        self.graph.destinations <= SMALL
    }

    /// Brings the bases up to date with the graph.
    pub fn prepare(&mut self, bounds: Bounds, crew: &Crew) {
        let is_current = self.standings.epoch == Some(self.graph.epoch.number);
        if self.is_small() || is_current && self.standings.touched.is_empty() {
            return;
        }
        let (view, touched) = (View::new(&self.graph, bounds), std::mem::take(&mut self.standings.touched));
        let nodes = if is_current { touched } else { self.graph.each_destination().collect() };
        let bases = crew.map(nodes.chunks(4 * BATCH), |nodes| self.bases(view, nodes)).concat();
        let of_stranger = self.bases(view, &[Node::MAX])[0];
        let (standings, place) = (&mut self.standings, |base: f64, node| (Reverse(base.ordinal()), node));
        if !is_current {
            let order = nodes.iter().zip(&bases).map(|(&node, &base)| place(base, node)).collect();
            *standings = Standings { epoch: Some(self.graph.epoch.number), order, of_stranger, ..Standings::default() };
        }
        standings.bases.resize(standings.bases.len().max(room_for(&nodes)), of_stranger);
        for (node, base) in nodes.into_iter().zip(bases) {
            let before = std::mem::replace(&mut standings.bases[node as usize], base);
            if is_current {
                standings.order.remove(&place(before, node));
                standings.order.extend(self.graph.is_destination(node).then(|| place(base, node)));
            }
        }
        standings.popular = standings.order.iter().take(self.weights.breadth.popular).map(|&(_, node)| node).collect();
        standings.popular.sort_unstable();
    }

    fn bases(&self, view: View, nodes: &[Node]) -> Vec<f64> {
        let (mut rows, mut scores): (Vec<f32>, _) =
            (nodes.iter().flat_map(|&node| view.base(node)).collect(), Vec::new());
        match &self.weights.scorers {
            Some(scorers) => {
                self.spare.with(|scratch| scorers.base.score(&mut rows, &mut scratch.activations, &mut scores))
            }
            None => scores.extend(rows.chunks(features::BASE_WIDTH).map(features::untrained_base)),
        }
        scores.into_iter().map(in_nats).collect()
    }

    pub fn base(&self, dst: Node) -> f64 {
        self.standings.bases.get(dst as usize).copied().unwrap_or(self.standings.of_stranger)
    }

    pub fn bias(&self, bounds: Bounds, src: Node) -> f64 {
        let Some(scorers) = &self.weights.scorers else { return 0.0 };
        let (mut row, mut scores) = (View::new(&self.graph, bounds).source(src), Vec::new());
        self.spare.with(|scratch| scorers.bias.score(&mut row, &mut scratch.activations, &mut scores));
        in_nats((scores[0] * BIAS_STEPS).round() / BIAS_STEPS)
    }

    /// `scratch` has walked from the source.
    fn full(
        &self,
        view: View,
        src: Node,
        destinations: &[Node],
        scratch: &mut Scratch,
    ) -> impl Iterator<Item = f64> + use<> {
        let (Scratch { near, rows, activations }, mut scores) = (scratch, Vec::with_capacity(destinations.len()));
        for batch in destinations.chunks(BATCH) {
            view.rows(src, &near.walker, batch, rows);
            match &self.weights.scorers {
                Some(scorers) => scorers.full.score(rows, activations, &mut scores),
                None => scores.extend(rows.chunks(WIDTH).map(features::untrained)),
            }
        }
        scores.into_iter().map(in_nats)
    }

    /// Scores one source against any destinations.
    pub fn score(&self, bounds: Bounds, src: Node, destinations: &[Node], scores: &mut [f64]) {
        let view = View::new(&self.graph, bounds);
        if self.is_small() {
            return self.spare.with(|scratch| {
                scratch.near.walker.walk(&self.graph.trails, src, view.at, self.weights.breadth.fan);
                scores
                    .iter_mut()
                    .zip(self.full(view, src, destinations, scratch))
                    .for_each(|(score, full)| *score = full);
            });
        }
        let bias = self.bias(bounds, src);
        scores.iter_mut().zip(destinations).for_each(|(score, &dst)| *score = self.base(dst) + bias);
        self.spare.with(|scratch| {
            scratch.near.find(view, src, self.weights.breadth);
            let is_near = |dst| scratch.near.contains(dst) || self.standings.popular.binary_search(&dst).is_ok();
            let (places, near): (Vec<usize>, Vec<Node>) =
                destinations.iter().copied().enumerate().filter(|&(_, dst)| is_near(dst)).unzip();
            places.into_iter().zip(self.full(view, src, &near, scratch)).for_each(|(place, full)| scores[place] = full);
        });
    }

    /// Lists the destinations near a source, on a graph that is not small.
    pub fn list_near(&self, bounds: Bounds, src: Node, scores: &mut Vec<(Node, f64)>) {
        let view = View::new(&self.graph, bounds);
        self.spare.with(|scratch| {
            scratch.near.find(view, src, self.weights.breadth);
            let mut near = [&scratch.near.tied[..], &scratch.near.reached, &self.standings.popular].concat();
            near.sort();
            near.dedup();
            scores.extend(near.iter().copied().zip(self.full(view, src, &near, scratch)));
        });
    }
}
