//! A snapshot's embedding, from nothing or from an earlier one.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::Method;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::learn::deepwalk::Attributed;
use crate::learn::trust2vec::Trust;
use crate::learn::{Adjacency, Grid, Start};
use crate::models::{Context, Node, Pair};
use crate::seed::Seed;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Embedding {
    /// DeepWalk's have no tendencies.
    pub vectors: Trust,
    /// Only the nodes that had an event have a row, so that no others become noise.
    pub rows: Vec<Option<Node>>,
    /// The number of events that it knows.
    pub observed: u64,
}

impl Embedding {
    pub fn row(&self, node: Node) -> Option<usize> {
        self.rows.get(node as usize)?.map(|row| row as usize)
    }

    /// With an earlier one, walks start from the nodes with a new event, and from about as many others.
    pub fn new(
        method: &Method,
        snapshot: &Snapshot,
        earlier: Option<&Self>,
        seed: Seed,
        context: &Context,
    ) -> Result<Self> {
        let mut nodes: Vec<Node> = snapshot.ties.keys().flat_map(|pair| [pair.src, pair.dst]).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let mut rows = vec![None; nodes.last().map_or(0, |&last| last as usize + 1)];
        nodes.iter().zip(0..).for_each(|(&node, row)| rows[node as usize] = Some(row));
        let row = |node: Node| rows[node as usize].unwrap_or_default();
        let ties = || snapshot.ties.iter().map(|(pair, tie)| (Pair { src: row(pair.src), dst: row(pair.dst) }, tie));
        let (seed, old_rows): (_, Vec<_>) =
            (seed.with(snapshot.observed), nodes.iter().map(|&node| earlier?.row(node)).collect());
        let start = earlier.map_or(Start::Cold, |earlier| {
            let mut is_touched = vec![false; nodes.len()];
            for (pair, _) in ties().filter(|(_, tie)| tie.observed > earlier.observed) {
                (is_touched[pair.src as usize], is_touched[pair.dst as usize]) = (true, true);
            }
            let (touched, mut rng) = (is_touched.iter().filter(|&&is| is).count(), seed.named("replay").rng());
            let starts = (0..nodes.len()).filter(|&row| is_touched[row] || rng.random_range(0..nodes.len()) < touched);
            Start::Warm {
                earlier: &earlier.vectors.tables,
                rows: &old_rows,
                starts: starts.map(|row| row as Node).collect(),
            }
        });
        let vectors = match method {
            Method::Deepwalk { settings, attributes } => {
                let graph = &Adjacency::undirected(nodes.len(), ties().map(|(pair, _)| pair));
                let mut strengths = vec![0.0; graph.targets.len()];
                for (Pair { src, dst }, tie) in ties() {
                    let edges = [Pair { src, dst }, Pair { src: dst, dst: src }]
                        .into_iter()
                        .filter_map(|pair| graph.find(pair));
                    edges.for_each(|edge| strengths[edge] += snapshot.sums(tie).next().unwrap_or(0.0));
                }
                let known = |row: usize| context.node_features(nodes[row]);
                let width = (0..nodes.len()).filter(|_| *attributes).find_map(known).map(<[f32]>::len);
                let cells = |row| known(row).unwrap_or_default().iter().copied().chain(std::iter::repeat(f32::NAN));
                let features = width.map(|width| Grid::from_fn(nodes.len(), width, cells));
                let given = Attributed { graph, features: features.as_ref(), strengths: Some(&strengths) };
                Trust { tables: settings.train(&given, start, seed, context.crew)?.0, latent: settings.dimensions }
            }
            Method::Trust2vec { settings, .. } => {
                // Rows are in order of node, so the ties are in the order of the edges.
                let ties: Vec<_> = ties().filter(|(pair, _)| pair.src != pair.dst).collect();
                let graph = Adjacency::directed(nodes.len(), ties.iter().map(|(pair, _)| *pair));
                let contexts =
                    Grid::from_fn(ties.len(), snapshot.categories.0, |edge| snapshot.sums(ties[edge].1).skip(1));
                settings.train(&graph, &contexts, start, seed, context.crew)?.0
            }
        };
        context.crew.finish().map(|()| Self { vectors, rows, observed: snapshot.observed })
    }
}
