//! A snapshot's embedding, from nothing or from an earlier one.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::Method;
use super::attention::{CHANNELS, Encoder, Given, WALKS};
use super::snapshot::{Faded, Snapshot};
use crate::error::Result;
use crate::learn::deepwalk::{Attributed, DeepWalk};
use crate::learn::trust2vec::Trust;
use crate::learn::{Adjacency, Grid, Start, Tables};
use crate::models::{Context, Node, Pair};
use crate::plan::parse;
use crate::seed::Seed;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Embedding {
    /// Only Trust2Vec's have tendencies.
    pub vectors: Trust,
    /// Only the nodes that had an event have a row, so that no others become noise.
    pub rows: Vec<Option<Node>>,
    /// The number of events that it knows.
    pub observed: u64,
    /// What `gat` made the vectors with.
    pub encoder: Option<Encoder>,
}

/// A snapshot whose nodes are numbered from 0, in their order.
pub(super) struct Rows<'a> {
    pub snapshot: &'a Snapshot,
    nodes: Vec<Node>,
    of_nodes: Vec<Option<Node>>,
}

impl<'a> Rows<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let mut nodes: Vec<Node> = snapshot.ties.keys().flat_map(|pair| [pair.src, pair.dst]).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let mut of_nodes = vec![None; nodes.last().map_or(0, |&last| last as usize + 1)];
        nodes.iter().zip(0..).for_each(|(&node, row)| of_nodes[node as usize] = Some(row));
        Self { snapshot, nodes, of_nodes }
    }

    pub fn ties(&self) -> impl Iterator<Item = (Pair, &Faded)> {
        let row = |node: Node| self.of_nodes[node as usize].unwrap_or_default();
        self.snapshot.ties.iter().map(move |(pair, tie)| (Pair { src: row(pair.src), dst: row(pair.dst) }, tie))
    }

    /// Those with an event after so many, and about as many others.
    fn starts(&self, observed: u64, seed: Seed) -> Vec<Node> {
        let (count, mut is_touched) = (self.nodes.len(), vec![false; self.nodes.len()]);
        for (pair, _) in self.ties().filter(|(_, tie)| tie.observed > observed) {
            (is_touched[pair.src as usize], is_touched[pair.dst as usize]) = (true, true);
        }
        let (touched, mut rng) = (is_touched.iter().filter(|&&is| is).count(), seed.named("replay").rng());
        (0..count)
            .filter(|&row| is_touched[row] || rng.random_range(0..count) < touched)
            .map(|row| row as Node)
            .collect()
    }

    /// With NaN for a node that the table lacks.
    fn attributes(&self, context: &Context) -> Option<Grid> {
        let known = |row: usize| context.node_features(self.nodes[row]);
        let width = (0..self.nodes.len()).find_map(known)?.len();
        let cells = |row| known(row).unwrap_or_default().iter().copied().chain(std::iter::repeat(f32::NAN));
        Some(Grid::from_fn(self.nodes.len(), width, cells))
    }

    /// The graph without its directions, and DeepWalk's tables for it.
    fn walk(
        &self,
        settings: &DeepWalk,
        features: Option<&Grid>,
        start: Start,
        seed: Seed,
        context: &Context,
    ) -> Result<(Adjacency, Tables)> {
        let graph = Adjacency::undirected(self.nodes.len(), self.ties().map(|(pair, _)| pair));
        let mut strengths = vec![0.0; graph.targets.len()];
        for (Pair { src, dst }, tie) in self.ties() {
            let edges =
                [Pair { src, dst }, Pair { src: dst, dst: src }].into_iter().filter_map(|pair| graph.find(pair));
            edges.for_each(|edge| strengths[edge] += self.snapshot.count(tie));
        }
        let given = Attributed { graph: &graph, features, strengths: Some(&strengths) };
        let (tables, _) = settings.train(&given, start, seed, context.crew)?;
        Ok((graph, tables))
    }
}

impl Embedding {
    pub fn row(&self, node: Node) -> Option<usize> {
        self.rows.get(node as usize)?.map(|row| row as usize)
    }

    /// With an earlier one, it starts warm.
    pub fn new(
        method: &Method,
        snapshot: &Snapshot,
        earlier: Option<&Self>,
        seed: Seed,
        context: &Context,
    ) -> Result<Self> {
        // A network learns from what happened between two embeddings, so it needs one to come before its first.
        let rewound = earlier.is_none().then(|| snapshot.rewound()).flatten();
        let stand_in = rewound.map(|snapshot| Self::new(method, &snapshot, None, seed, context)).transpose()?;
        let (earlier, rows, seed) = (earlier.or(stand_in.as_ref()), Rows::new(snapshot), seed.with(snapshot.observed));
        let old_rows = Vec::from_iter(rows.nodes.iter().map(|&node| earlier?.row(node)));
        let start = earlier.map_or(Start::Cold, |earlier| Start::Warm {
            earlier: earlier.encoder.as_ref().map_or(&earlier.vectors.tables, |encoder| &encoder.walked),
            rows: &old_rows,
            starts: rows.starts(earlier.observed, seed),
        });
        let attributes = method.reads_attributes().then(|| rows.attributes(context)).flatten();
        let (vectors, encoder) = match method {
            Method::Deepwalk { settings, .. } => {
                let (_, tables) = rows.walk(settings, attributes.as_ref(), start, seed, context)?;
                (Trust { tables, latent: settings.dimensions }, None)
            }
            Method::Trust2vec { settings, .. } => {
                // Rows are in order of node, so the ties are in the order of the edges.
                let ties: Vec<_> = rows.ties().filter(|(pair, _)| pair.src != pair.dst).collect();
                let graph = Adjacency::directed(rows.nodes.len(), ties.iter().map(|(pair, _)| *pair));
                let contexts =
                    Grid::from_fn(ties.len(), snapshot.categories.0, |edge| snapshot.sums(ties[edge].1).skip(1));
                (settings.train(&graph, &contexts, start, seed, context.crew)?.0, None)
            }
            &Method::Gat { ref settings, edge_features: has_edge_features, .. } => {
                let (graph, walked) =
                    rows.walk(&parse(WALKS.map(|(name, value)| (name, [value])))?, None, start, seed, context)?;
                let given =
                    Given { rows: &rows, graph: &graph, walked, attributes: attributes.as_ref(), has_edge_features };
                let encoder = Encoder::new(settings, given, earlier, seed, context)?;
                (Trust { tables: encoder.vectors(context)?, latent: CHANNELS }, Some(encoder))
            }
        };
        context.crew.finish().map(|()| Self { vectors, rows: rows.of_nodes, observed: snapshot.observed, encoder })
    }
}
