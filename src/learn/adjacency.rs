//! A graph that does not change, as each node's sorted out-neighbours.

use std::ops::Range;

use crate::event::{Node, Pair};
use crate::lists::Lists;

/// An edge is known by its place among all edges, in order of source and then destination.
#[derive(Clone)]
pub(crate) struct Adjacency {
    starts: Vec<usize>,
    pub targets: Vec<Node>,
}

impl Adjacency {
    /// A pair that is given several times is one edge.
    pub fn directed(nodes: usize, pairs: impl IntoIterator<Item = Pair>) -> Self {
        let mut packed: Vec<u64> = pairs.into_iter().map(Pair::packed).collect();
        packed.sort_unstable();
        packed.dedup();
        let edges = packed.iter().map(|&pair| Pair::unpack(pair)).map(|pair| (pair.src as usize, pair.dst));
        let Lists { starts, items: targets } = Lists::grouped(nodes, edges);
        Self { starts, targets }
    }

    /// With each pair in both directions, and no loop.
    pub fn undirected(nodes: usize, pairs: impl IntoIterator<Item = Pair>) -> Self {
        let both = |pair: Pair| [pair, Pair { src: pair.dst, dst: pair.src }];
        Self::directed(nodes, pairs.into_iter().filter(|pair| pair.src != pair.dst).flat_map(both))
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn edges(&self, node: Node) -> Range<usize> {
        self.starts[node as usize]..self.starts[node as usize + 1]
    }

    #[inline]
    pub fn neighbours(&self, node: Node) -> &[Node] {
        &self.targets[self.edges(node)]
    }

    #[inline]
    pub fn find(&self, Pair { src, dst }: Pair) -> Option<usize> {
        Some(self.starts[src as usize] + self.neighbours(src).binary_search(&dst).ok()?)
    }

    pub fn pairs(&self) -> impl Iterator<Item = Pair> {
        (0..self.nodes() as Node).flat_map(|src| self.neighbours(src).iter().map(move |&dst| Pair { src, dst }))
    }
}
