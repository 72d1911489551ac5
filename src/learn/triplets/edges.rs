//! The four ways from rankings to edges.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::{HashMap, HashSet};

use super::{Joining, Method, Ranking};
use crate::event::Node;

/// A whole number of trillionths, so that equal paths tie in whatever order they are added up.
pub(crate) type Length = u64;
const UNIT: f64 = 1e12;
const SHORTEST: f64 = 1e-6;
/// The distance between nodes that no path joins.
pub(crate) const FAR: Length = Length::MAX;

pub(crate) fn in_units(length: Length) -> f64 {
    length as f64 / UNIT
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edge {
    /// The lower number is first.
    pub ends: [Node; 2],
    pub length: Length,
}

impl Edge {
    pub(super) fn new(one: Node, other: Node, length: f64) -> Self {
        Self { ends: [one.min(other), one.max(other)], length: (length.max(SHORTEST) * UNIT).round() as Length }
    }
}

impl Joining {
    /// The items that a target is joined to.
    fn chosen<'a>(&self, ranking: &'a Ranking) -> impl Iterator<Item = (Node, f64)> + use<'a> {
        ranking.items.iter().copied().filter(|item| item.0 != ranking.target).take(self.neighbours)
    }

    /// One target's edges, which under any method but `confidence` depend on no other's.
    pub fn proposals(&self, ranking: &Ranking) -> impl Iterator<Item = Edge> {
        let top = self.chosen(ranking).next().map_or(0.0, |item| item.1);
        let (mut before, mut higher) = (top, 0.0);
        self.chosen(ranking).map(move |(item, strength)| {
            higher += f64::from(std::mem::replace(&mut before, strength) > strength);
            let steps = match self.method {
                Method::Unweighted => 0.0,
                Method::Gap | Method::Confidence => top - strength,
                Method::Rank => higher,
            };
            Edge::new(ranking.target, item, 1.0 + self.increment * steps)
        })
    }

    /// In order, each once. One that both ends propose has the lesser length.
    pub fn edges(&self, rankings: &[Ranking]) -> Vec<Edge> {
        let mut edges = match self.method {
            Method::Confidence => self.by_confidence(rankings),
            _ => rankings.iter().flat_map(|ranking| self.proposals(ranking)).collect(),
        };
        edges.sort_unstable();
        edges.dedup_by_key(|edge| edge.ends);
        edges
    }

    /// A target's edges, measured from one that it has: its length, and the strength of the item at its other end.
    fn measured_from(&self, ranking: &Ranking, (length, base): (Length, f64)) -> Vec<Edge> {
        let edge = |(item, strength): (Node, f64)| {
            Edge::new(ranking.target, item, in_units(length) + self.increment * (base - strength))
        };
        self.chosen(ranking).map(edge).collect()
    }

    /// Sweeps over the targets from the most confident, and joins each that has an edge to an item of its own. A queue
    /// has each target at the sweep that would first find it ready.
    fn by_confidence(&self, rankings: &[Ranking]) -> Vec<Edge> {
        let mut order = Vec::from_iter(rankings);
        order.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        let turns: HashMap<Node, usize> = order.iter().enumerate().map(|(turn, own)| (own.target, turn)).collect();
        let chosen: HashSet<_> =
            order.iter().flat_map(|own| self.chosen(own).map(|item| [item.0, own.target])).collect();
        let items =
            order.iter().flat_map(|own| own.items.iter().map(|&(item, strength)| ([own.target, item], strength)));
        let strengths: HashMap<[Node; 2], f64> = items.filter(|(ends, _)| chosen.contains(ends)).collect();
        let (mut edges, mut joined, mut is_done) = (Vec::new(), HashSet::new(), vec![false; order.len()]);
        let mut bases: Vec<Option<(Length, Node, f64)>> = vec![None; order.len()];
        for first in 0..order.len() {
            let mut queue = BinaryHeap::from([Reverse((0, first))]);
            while let Some(Reverse((sweep, turn))) = queue.pop() {
                if std::mem::replace(&mut is_done[turn], true) {
                    continue;
                }
                let own = order[turn];
                let proposed = match bases[turn] {
                    Some((length, _, strength)) => self.measured_from(own, (length, strength)),
                    None => self.proposals(own).collect(),
                };
                for edge in proposed.into_iter().filter(|edge| joined.insert(edge.ends)) {
                    edges.push(edge);
                    let item = edge.ends[usize::from(edge.ends[0] == own.target)];
                    let Some((&other, &strength)) = turns.get(&item).zip(strengths.get(&[item, own.target])) else {
                        continue;
                    };
                    let base = Some((edge.length, own.target, strength));
                    bases[other] = if bases[other].is_none() || base < bases[other] { base } else { bases[other] };
                    queue.push(Reverse((sweep + usize::from(other < turn), other)));
                }
            }
        }
        edges
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::learn::triplets::Duel;
    use crate::plan::parse;
    use crate::seed::Seed;

    fn joining(method: &str) -> Joining {
        parse([("method", [method]), ("neighbours", ["3"]), ("increment", ["0.5"])]).unwrap()
    }

    #[test]
    fn lengths_follow_their_rules_and_the_shorter_proposal_stays() {
        let ranking = |target, items: &[(Node, f64)]| Ranking { target, items: items.to_vec(), confidence: 1.0 };
        let rankings =
            [ranking(0, &[(0, 9.0), (1, 3.0), (2, 3.0), (3, -1.0), (4, -2.0)]), ranking(1, &[(4, 1.0), (0, 0.0)])];
        for (method, last) in [("unweighted", 1.0), ("gap", 3.0), ("rank", 1.5)] {
            let want = [Edge::new(0, 1, 1.0), Edge::new(0, 2, 1.0), Edge::new(0, 3, last), Edge::new(1, 4, 1.0)];
            assert_eq!(joining(method).edges(&rankings), want);
        }
        assert_eq!(joining("confidence").edges(&rankings)[3], Edge::new(1, 4, 0.5));
    }

    #[test]
    fn the_queue_equals_plain_sweeps() {
        for seed in 0..200 {
            let (rng, joining) = (&mut Seed(seed).rng(), joining("confidence"));
            let mut ranking = |target| {
                let drawn = (0..rng.random_range(0..12)).map(|_| [(); 2].map(|()| rng.random_range(0..30)));
                let duels = drawn.filter(|[a, b]| a != b).map(|[winner, loser]| Duel { winner, loser, weight: 1.0 });
                joining.rank(target, duels.collect(), &crate::learn::walker::tests::crew()).unwrap().unwrap()
            };
            let rankings = Vec::from_iter((0..25).map(&mut ranking));
            let (mut waiting, mut edges, mut is_stalled) = (Vec::from_iter(&rankings), Vec::<Edge>::new(), true);
            waiting.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
            while !waiting.is_empty() {
                let before = waiting.len();
                waiting.retain(|own| {
                    let base = |&(item, strength): &(Node, f64)| {
                        let edge = edges.iter().find(|edge| edge.ends == Edge::new(own.target, item, 1.0).ends)?;
                        Some((edge.length, item, strength))
                    };
                    let proposed = match own.items.iter().filter_map(base).min_by_key(|base| (base.0, base.1)) {
                        Some((length, _, strength)) => joining.measured_from(own, (length, strength)),
                        None if std::mem::take(&mut is_stalled) => joining.proposals(own).collect(),
                        None => return true,
                    };
                    for edge in proposed {
                        edges.extend(edges.iter().all(|old| old.ends != edge.ends).then_some(edge));
                    }
                    false
                });
                is_stalled = waiting.len() == before;
            }
            edges.sort_unstable();
            assert_eq!(joining.edges(&rankings), edges, "{seed}");
        }
    }
}
