//! `gat`: a network over the snapshot, whose last layer's two heads are a node's vectors as a source and as a destination.
//!
//! It learns to tell the pairs that had an event since the last refresh, from the graph and the inputs as they were then.

use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::embedding::{Embedding, Rows};
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::learn::gat::{Block, Gat, Network, Scene, Sparse, Trainer};
use crate::learn::lanes::{LANES, add_scaled, dot, sigmoid};
use crate::learn::{Adjacency, Grid, Tables};
use crate::models::{Context, Node, Pair};
use crate::seed::Seed;

/// Where a link predictor differs from a classifier.
pub(super) const DEFAULTS: [(&str, &str); 6] = [
    ("heads", "4"),
    ("hidden", "16"),
    ("dropout", "0.1"),
    ("attention-dropout", "0"),
    ("residual", "true"),
    ("epochs", "300"),
];
/// Of the skip-gram whose vectors are its inputs.
pub(super) const WALKS: [(&str, &str); 5] =
    [("dimensions", "48"), ("length", "20"), ("window", "3"), ("noise", "5"), ("unweighted", "true")];
pub(super) const CHANNELS: usize = 2 * LANES;
const MOST_POSITIVES: usize = 20_000;
const NEGATIVES: usize = 4;
/// A refresh takes this share of the epochs, at this share of the rate.
const WARM: [f64; 2] = [0.1, 0.3];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Encoder {
    pub walked: Tables,
    block: Block,
    features: Sparse,
    /// The rows that had been a destination.
    destinations: Vec<Node>,
    network: Network,
    is_taught: bool,
}

/// A snapshot as a network's input.
pub(super) struct Given<'a> {
    pub rows: &'a Rows<'a>,
    pub graph: &'a Adjacency,
    pub walked: Tables,
    pub attributes: Option<&'a Grid>,
    pub has_edge_features: bool,
}

/// The gradient of the mean logistic loss.
fn slopes(output: &Grid, examples: impl Iterator<Item = (Pair, f32)>, count: usize) -> Grid {
    let (mut slopes, half) = (Grid::zeros(output.len(), output.width()), CHANNELS / LANES);
    for (Pair { src, dst }, truth) in examples {
        let (source, destination) = (&output.row(src as usize)[..half], &output.row(dst as usize)[half..]);
        let slope = (sigmoid(dot(source, destination)) - truth) / count as f32;
        add_scaled(&mut slopes.row_mut(src as usize)[..half], slope, destination);
        add_scaled(&mut slopes.row_mut(dst as usize)[half..], slope, source);
    }
    slopes
}

impl Encoder {
    /// Its network after it has learnt from the events that `earlier`, which it belongs to, does not know.
    fn taught(
        &self,
        earlier: &Embedding,
        snapshot: &Snapshot,
        settings: &Gat,
        seed: Seed,
        context: &Context,
    ) -> Result<Option<Network>> {
        let (row, rng) = (|node| earlier.row(node).map(|row| row as Node), &mut seed.named("examples").rng());
        let new = snapshot.ties.iter().filter(|(pair, tie)| tie.observed > earlier.observed && pair.src != pair.dst);
        let links = Vec::from_iter(new.filter_map(|(pair, _)| Some(Pair { src: row(pair.src)?, dst: row(pair.dst)? })));
        if links.is_empty() {
            return Ok(None);
        }
        let [epochs, rate] = if self.is_taught { WARM } else { [1.0; 2] };
        let mut trainer = Trainer::new(self.network.clone(), rate * settings.rate, settings.decay);
        let (scene, epochs) =
            (Scene::whole(&self.block, &self.features), (epochs * settings.epochs as f64).ceil() as usize);
        for epoch in 0..epochs {
            context.crew.show("attending", epoch, epochs)?;
            let positives = Vec::from_iter(links.sample(rng, MOST_POSITIVES).copied());
            let others = self.destinations.choose_iter(rng).into_iter().flatten();
            let drawn = positives
                .iter()
                .flat_map(|pair| [pair.src; NEGATIVES])
                .zip(others)
                .map(|(src, &dst)| Pair { src, dst });
            let negatives = drawn.filter(|pair| pair.src != pair.dst && links.binary_search(pair).is_err());
            let examples = positives.iter().map(|&pair| (pair, 1.0)).chain(negatives.map(|pair| (pair, 0.0)));
            trainer.step(&scene, seed.with(epoch as u64), context.crew, |output| {
                slopes(output, examples, positives.len())
            });
        }
        Ok(Some(trainer.network))
    }

    pub fn new(
        settings: &Gat,
        given: Given,
        earlier: Option<&Embedding>,
        seed: Seed,
        context: &Context,
    ) -> Result<Self> {
        let Given { rows, graph, walked, attributes, has_edge_features } = given;
        // What a message's target sent to its source, what it got from it, and how lately either.
        let (mut edges, mut activity) = (vec![[0.0f32; 3]; graph.targets.len()], vec![[None::<f32>; 2]; graph.nodes()]);
        for (Pair { src, dst }, tie) in rows.ties() {
            let (count, freshness) = (rows.snapshot.count(tie), rows.snapshot.freshness(tie));
            for (side, pair) in [Pair { src: dst, dst: src }, Pair { src, dst }].into_iter().enumerate() {
                *activity[pair.dst as usize][side].get_or_insert(0.0) += count;
                if let Some(own) = graph.find(pair).map(|edge| &mut edges[edge]) {
                    (own[side], own[2]) = (count.ln_1p(), own[2].max(freshness));
                }
            }
        }
        let edges = Grid::from_fn(edges.len(), 3 * usize::from(has_edge_features), |edge| edges[edge]);
        let block = Block::new([graph.nodes(); 2], &Vec::from_iter(graph.pairs()), &edges, settings.attention.loops())?;
        let (vectors, moments) = (walked.0[0].normalised(), attributes.map(Grid::moments).unwrap_or_default());
        let size = (vectors.width() as f32).sqrt();
        let inputs = |row: usize| {
            let cells = attributes.into_iter().flat_map(move |own| own.values(row)).zip(&moments);
            let standard = cells.map(|(cell, [mean, scale])| if cell.is_nan() { 0.0 } else { (cell - mean) * scale });
            let activity = activity[row].map(|own| own.unwrap_or(0.0).ln_1p());
            vectors.values(row).map(move |value| value * size).chain(activity).chain(standard)
        };
        let features = Sparse::from_dense(vectors.width() + 2 + moments.len(), (0..graph.nodes()).map(inputs));
        settings.check_size(&block, features.width, [2, CHANNELS])?;
        let before = earlier.and_then(|earlier| Some((earlier, earlier.encoder.as_ref()?)));
        let (network, is_taught) = match before.filter(|(_, own)| own.features.width == features.width) {
            Some((earlier, own)) => own
                .taught(earlier, rows.snapshot, settings, seed, context)?
                .map_or_else(|| (own.network.clone(), own.is_taught), |network| (network, true)),
            None => (Network::new(settings, &block, features.width, (2, CHANNELS, true), seed), false),
        };
        let destinations = (0..graph.nodes() as Node).filter(|&row| activity[row as usize][1].is_some()).collect();
        Ok(Self { walked, block, features, destinations, network, is_taught })
    }

    pub fn vectors(&self, context: &Context) -> Result<Tables> {
        let scene = Scene::whole(&self.block, &self.features);
        let trace = self.network.forward(&scene, None, context.crew);
        let output = trace.output();
        if !output.is_finite() {
            crate::error::refuse!("its training diverged; lower its rate");
        }
        Ok(Tables(
            [0, CHANNELS].map(|first| Grid::from_fn(output.len(), CHANNELS, |row| output.values(row).skip(first))),
        ))
    }
}
