//! Scores from a fit. Each node is embedded, or has its walks sampled, once an interval, and pairs are finished in tiles.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::Event;
use super::memory::Memory;
use super::network::{Network, Weights, distinct};
use super::past::{Past, Row, Visit};
use super::walks::Tree;
use crate::error::Result;
use crate::learn::tensors::{Layers, values};
use crate::matrix::{Panels, rectified};
use crate::models::tally::Tally;
use crate::models::tutor::Fit;
use crate::models::{Context, Forgotten, Node, Outcome, Pair, Time};

/// So much is one thread's task: nodes to embed, pairs to finish, pairs whose walks to read, and a side of a tile of those.
const NODES: usize = 128;
const PAIRS: usize = 1 << 14;
const WALKED_PAIRS: usize = 512;
const WALKED_SIDE: usize = 48;

/// What is known of a node in one interval.
#[derive(Clone, Default)]
struct Seen {
    /// What it adds to the hidden layer as a source, and as a destination.
    sides: [Vec<f32>; 2],
    tree: Tree,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fitted {
    weights: Arc<Weights>,
    past: Past,
    memory: Memory,
    #[serde(skip)]
    layers: [OnceLock<Layers>; 2],
    /// It holds for one start of an interval and one end of the past.
    #[serde(skip)]
    seen: (Option<(Time, Row)>, Tally<Seen>),
}

impl Fit for Fitted {
    type Weights = Weights;
    type Features = Box<[f32]>;

    fn blank(weights: Arc<Weights>) -> Self {
        let (memory, layers, seen) = Default::default();
        Self { past: Past::new(weights.encoding.clone()), weights, memory, layers, seen }
    }

    fn is_sound(weights: &Weights) -> bool {
        weights.is_sound()
    }

    fn rescale(weights: &mut Weights, ticks: f64) {
        weights.encoding.span *= ticks;
    }

    fn learnt(&self) -> Option<&Arc<Weights>> {
        Some(&self.weights).filter(|weights| !weights.parameters.0.is_empty())
    }

    fn is_weighted(&self) -> bool {
        self.weights.encoding.is_weighted()
    }

    fn observe(&mut self, events: &[Event]) -> Outcome {
        if self.learnt().is_some() {
            events.iter().try_for_each(|event| self.past.record(event))?;
        }
        while self.weights.design.memory.is_some() && self.memory.is_behind(self.past.end()) {
            let layers = self.layers[1].get_or_init(|| self.weights.storing.frozen());
            self.memory.store(Network { layers, ..self.network() }.next_block());
        }
        Ok(())
    }

    fn forget(&mut self, forgotten: &Forgotten) {
        self.past.forget(forgotten);
        self.memory.forget(forgotten.nodes, self.weights.design.width);
        self.seen.0 = None;
    }
}

impl Fitted {
    fn network(&self) -> Network<'_> {
        let layers = self.layers[0].get_or_init(|| self.weights.parameters.frozen());
        Network { design: self.weights.design, layers, past: &self.past, memory: &self.memory }
    }

    /// Sees those of these nodes that this interval has not seen yet.
    fn see(&mut self, context: &Context, nodes: impl Iterator<Item = Node>) -> Result<()> {
        let (time, before) = (context.bounds.start, self.past.end());
        if self.seen.0.replace((time, before)) != Some((time, before)) {
            self.seen.1.clear();
        }
        let (nodes, _) = distinct(nodes.filter(|&node| self.seen.1.get(node).is_none()), |&node| node);
        let (network, weights) = (self.network(), &self.weights);
        let seen = context.crew.map(nodes.chunks(NODES), |nodes| -> Result<Vec<Seen>> {
            context.crew.check()?;
            let visits: Vec<_> = nodes.iter().map(|&node| Visit { node, before, time }).collect();
            if weights.design.walks > 0 {
                return Ok(visits
                    .into_iter()
                    .map(|visit| Seen { tree: network.tree(visit), ..Seen::default() })
                    .collect());
            }
            let sides = network.sides(&visits, &|node| weights.place_of(context.id_hash(node))).map(values);
            let [sources, destinations] =
                sides.each_ref().map(|side| side.chunks(weights.hidden()).map(<[f32]>::to_vec));
            Ok(sources.zip(destinations).map(|sides| Seen { sides: sides.into(), ..Seen::default() }).collect())
        });
        for (nodes, seen) in nodes.chunks(NODES).zip(seen) {
            nodes.iter().zip(seen?).for_each(|(&node, seen)| *self.seen.1.entry(node) = seen);
        }
        Ok(())
    }

    fn seen(&self, node: Node) -> &Seen {
        self.seen.1.get(node).expect("nodes are seen before they are scored")
    }

    /// The decoder's last layer.
    fn last_layer(&self) -> (&[f32], f32) {
        let (weights, biases) = self.weights.parameters.0["score"].weights_and_biases();
        (weights, biases[0])
    }

    fn walk(&self, pairs: impl Iterator<Item = Pair>) -> Vec<f32> {
        let (nodes, ends) = distinct(pairs.flat_map(|pair| [pair.src, pair.dst]), |&node| node);
        let trees: Vec<_> = nodes.into_iter().map(|node| &self.seen(node).tree).collect();
        let (sides, places) = self.network().sides_of_walks(&trees, ends.as_chunks().0.iter().copied());
        let ([sources, destinations], (weights, bias)) = (sides.map(values), self.last_layer());
        let from = |place: u32| place as usize * weights.len();
        let score =
            |&[own, other]: &[u32; 2]| rectified(&sources[from(own)..], &destinations[from(other)..], weights) + bias;
        places.as_chunks().0.iter().map(score).collect()
    }

    /// Without weights, all pairs tie.
    pub fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [f32]) -> Result<()> {
        scores.fill(0.0);
        if self.learnt().is_none() {
            return Ok(());
        }
        self.see(context, pairs.iter().flat_map(|pair| [pair.src, pair.dst]))?;
        let ((weights, bias), walks) = (self.last_layer(), self.weights.design.walks > 0);
        let task = if walks { WALKED_PAIRS } else { PAIRS };
        let done = context.crew.map(pairs.chunks(task).zip(scores.chunks_mut(task)), |(pairs, scores)| {
            context.crew.check()?;
            let score =
                |pair: &Pair| rectified(&self.seen(pair.src).sides[0], &self.seen(pair.dst).sides[1], weights) + bias;
            scores.copy_from_slice(&if walks {
                self.walk(pairs.iter().copied())
            } else {
                pairs.iter().map(score).collect()
            });
            Ok(())
        });
        done.into_iter().collect()
    }

    pub fn score_rows(
        &mut self,
        context: &Context,
        sources: &[Node],
        destinations: &[Node],
        scores: &mut [f32],
    ) -> Result<()> {
        scores.fill(0.0);
        if self.learnt().is_none() || scores.is_empty() {
            return Ok(());
        }
        self.see(context, sources.iter().chain(destinations).copied())?;
        if self.weights.design.walks > 0 {
            return self.walk_rows(context, sources, destinations, scores);
        }
        let ((weights, bias), width) = (self.last_layer(), destinations.len());
        let (mut panels, rows) = (Panels::new(weights.len()), PAIRS.div_ceil(width));
        destinations.iter().for_each(|&dst| panels.extend(&self.seen(dst).sides[1]));
        context.crew.map(sources.chunks(rows).zip(scores.chunks_mut(rows * width)), |(sources, scores)| {
            for (&src, row) in sources.iter().zip(scores.chunks_mut(width)) {
                panels.rectified(&self.seen(src).sides[0], weights, row);
                row.iter_mut().for_each(|score| *score += bias);
            }
        });
        Ok(())
    }

    /// Square tiles share the most steps.
    fn walk_rows(&self, context: &Context, sources: &[Node], destinations: &[Node], scores: &mut [f32]) -> Result<()> {
        let width = destinations.len();
        for (sources, scores) in sources.chunks(WALKED_SIDE).zip(scores.chunks_mut(WALKED_SIDE * width)) {
            let tiles = context.crew.map(destinations.chunks(WALKED_SIDE), |destinations| {
                let pairs = sources.iter().flat_map(|&src| destinations.iter().map(move |&dst| Pair { src, dst }));
                context.crew.check().map(|()| self.walk(pairs))
            });
            for (first, tile) in (0..).step_by(WALKED_SIDE).zip(tiles) {
                let parts = tile?;
                for (row, part) in scores.chunks_mut(width).zip(parts.chunks(parts.len() / sources.len())) {
                    row[first..][..part.len()].copy_from_slice(part);
                }
            }
        }
        Ok(())
    }
}
