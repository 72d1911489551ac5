//! Shortest paths in an undirected graph whose edges can be replaced.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Edge, FAR, Length};
use crate::event::Node;

#[derive(Clone, Default)]
pub(crate) struct Graph {
    /// Each node's edges from the shortest, as their lengths and other ends. Two nodes may share several.
    lists: Vec<Vec<(Length, Node)>>,
    /// Of all the edges that it has ever had.
    shortest: Option<Length>,
}

impl Graph {
    pub fn new(nodes: usize, edges: &[Edge]) -> Self {
        let mut graph = Self { lists: vec![Vec::new(); nodes], shortest: None };
        graph.replace(&[], edges);
        graph
    }

    pub(super) fn nodes(&self) -> usize {
        self.lists.len()
    }

    pub(super) fn edges(&self, node: Node) -> &[(Length, Node)] {
        self.lists.get(node as usize).map_or(&[], Vec::as_slice)
    }

    /// It costs only the nodes that those touch.
    pub fn replace(&mut self, old: &[Edge], new: &[Edge]) {
        self.shortest = new.iter().map(|edge| edge.length).chain(self.shortest).min();
        let [old, new] = [old, new].map(|edges| {
            let both = |&Edge { ends: [a, b], length }: &Edge| [(a, (length, b)), (b, (length, a))];
            let mut halves = Vec::from_iter(edges.iter().flat_map(both));
            halves.sort_unstable();
            halves
        });
        for of_one in old.chunk_by(|a, b| a.0 == b.0) {
            let mut gone = of_one.iter().peekable();
            self.lists[of_one[0].0 as usize].retain(|half| gone.next_if(|gone| gone.1 == *half).is_none());
        }
        self.lists.resize(self.lists.len().max(new.last().map_or(0, |last| last.0 as usize + 1)), Vec::new());
        for of_one in new.chunk_by(|a, b| a.0 == b.0) {
            let list = &mut self.lists[of_one[0].0 as usize];
            list.extend(of_one.iter().map(|half| half.1));
            list.sort();
        }
    }

    /// For each node, the lowest that it is connected to.
    pub fn components(&self) -> Vec<Node> {
        let mut lowest = vec![None; self.nodes()];
        for first in 0..self.nodes() as Node {
            let mut waiting = vec![first];
            while let Some(node) = waiting.pop() {
                if lowest[node as usize].is_none() {
                    lowest[node as usize] = Some(first);
                    waiting.extend(self.edges(node).iter().map(|edge| edge.1));
                }
            }
        }
        lowest.into_iter().flatten().collect()
    }
}

/// Dijkstra's search, one node at a time. Starting again costs only the nodes that it had reached.
#[derive(Default)]
pub(crate) struct Search {
    lengths: Vec<Length>,
    reached: Vec<Node>,
    queue: BinaryHeap<Reverse<(Length, Node)>>,
    /// The edges that it has looked at.
    work: usize,
}

impl Search {
    pub fn start(&mut self, graph: &Graph, node: Node) {
        self.reached.drain(..).for_each(|node| self.lengths[node as usize] = FAR);
        self.lengths.resize(self.lengths.len().max(graph.nodes()).max(node as usize + 1), FAR);
        self.queue.clear();
        self.work = 0;
        self.shorten(node, 0);
    }

    fn shorten(&mut self, node: Node, length: Length) {
        if std::mem::replace(&mut self.lengths[node as usize], length) == FAR {
            self.reached.push(node);
        }
        self.queue.push(Reverse((length, node)));
    }

    /// No node that is still to be settled is nearer.
    fn frontier(&self) -> Length {
        self.queue.peek().map_or(FAR, |next| next.0.0)
    }

    /// Settles the next node. It follows only so many of its edges, and tells of each shorter path that they give.
    fn settle(&mut self, graph: &Graph, most: usize, mut tell: impl FnMut(Node, Length)) -> Option<(Node, Length)> {
        let Self { queue, lengths, .. } = self;
        let Reverse((length, node)) =
            std::iter::from_fn(|| queue.pop()).find(|next| next.0.0 == lengths[next.0.1 as usize])?;
        for &(step, other) in graph.edges(node).iter().take(most) {
            self.work += 1;
            if length.saturating_add(step) < self.lengths[other as usize] {
                self.shorten(other, length + step);
                tell(other, length + step);
            }
        }
        Some((node, length))
    }

    /// The other nodes in order of distance: at most `most`, and none that ties with one that is left out.
    pub fn nearest(&mut self, graph: &Graph, node: Node, most: usize) -> Vec<(Node, Length)> {
        self.start(graph, node);
        // Each pair has two edges at most, so later ones lead beyond the first node that is left out.
        let settled = std::iter::from_fn(|| self.settle(graph, 2 * (most + 2), |_, _| ()));
        let mut nearest = Vec::from_iter(settled.skip(1).take(most + 1));
        let first_left_out = nearest.get(most).map_or(FAR, |own| own.1);
        nearest.truncate(nearest.partition_point(|own| own.1 < first_left_out));
        nearest
    }

    /// The distance from its start, by meeting a search from the node. It does the more of the work, the more `questions` share it.
    pub fn distance(&mut self, graph: &Graph, node: Node, back: &mut Self, questions: usize) -> Length {
        let mut least = self.lengths[node as usize];
        back.start(graph, node);
        // A path that has no node which both have reached takes one more edge between them.
        let between = graph.shortest.unwrap_or(0);
        while self.frontier().saturating_add(back.frontier()).saturating_add(between) < least {
            let (own, other) =
                if self.work < questions * back.work { (&mut *self, &*back) } else { (&mut *back, &*self) };
            own.settle(graph, usize::MAX, |node, length| {
                least = least.min(length.saturating_add(other.lengths[node as usize]))
            });
        }
        least
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::seed::Seed;

    #[test]
    fn searches_equal_floyd_warshall_after_edges_are_replaced() {
        let (mut search, mut back) = (Search::default(), Search::default());
        for seed in 0..100 {
            let rng = &mut Seed(seed).rng();
            let (nodes, count) = (40, rng.random_range(2..300));
            let mut edge = |_| {
                let (one, gap) = (rng.random_range(0..nodes), rng.random_range(1..nodes));
                Edge::new(one, (one + gap) % nodes, rng.random_range(1..6).into())
            };
            let [mut edges, gone] = [count, 20].map(|count| Vec::from_iter((0..count).map(&mut edge)));
            edges.sort_unstable();
            edges.dedup_by_key(|edge| edge.ends);
            edges.extend_from_within(..edges.len() / 2);
            let (kept, new) = edges.split_at(edges.len() / 3);
            let mut graph = Graph::new(nodes as usize, &[kept, &gone, kept].concat());
            graph.replace(&[&gone, kept].concat(), new);

            let mut plain: [[Length; 40]; 40] =
                std::array::from_fn(|a| std::array::from_fn(|b| if a == b { 0 } else { FAR }));
            for &Edge { ends: [a, b], length } in &edges {
                (plain[a as usize][b as usize], plain[b as usize][a as usize]) = (length, length);
            }
            for (via, a, b) in (0..64_000).map(|at| (at / 1600, at / 40 % 40, at % 40)) {
                plain[a][b] = plain[a][b].min(plain[a][via].saturating_add(plain[via][b]));
            }
            let components = graph.components();
            for (from, want) in (0..nodes).zip(plain) {
                search.start(&graph, from);
                for (to, want) in (0..nodes).zip(want) {
                    assert_eq!(search.distance(&graph, to, &mut back, seed as usize % 5), want);
                    assert_eq!(components[from as usize] == components[to as usize], want < FAR);
                }
                let most = 1 + seed as usize % 45;
                let is_near = |own: Length| own < FAR && want.iter().filter(|&&other| other <= own).count() <= most + 1;
                let mut nearest = search.nearest(&graph, from, most);
                nearest.sort_unstable();
                assert!(nearest.into_iter().eq((0..nodes).zip(want).filter(|&(to, own)| to != from && is_near(own))));
            }
        }
    }
}
