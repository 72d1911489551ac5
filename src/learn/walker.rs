//! Random walks: each step by the edges' weights, times a bias that may depend on the step before.

use rand::{Rng as _, RngExt};

use super::Adjacency;
use crate::crew::Crew;
use crate::error::{Result, refuse};
use crate::event::Node;
use crate::seed::{Rng, Seed};

const STARTS_A_TASK: usize = 256;
/// All walks are held at once, at four bytes a step.
const MOST_STEPS: usize = 1 << 31;
/// What follows a dead end.
const END: Node = Node::MAX;

/// One place of Walker's alias method: the chance that a draw stays, in parts of 2^32, and where it goes otherwise.
#[derive(Clone, Copy)]
pub(super) struct Alias(u32, u32);

/// Weights that are all zero count as equal.
pub(super) fn aliases(weights: &[f32]) -> Vec<Alias> {
    let mean = weights.iter().map(|&weight| f64::from(weight)).sum::<f64>() / weights.len() as f64;
    let mut shares: Vec<f64> =
        weights.iter().map(|&weight| if mean > 0.0 { f64::from(weight) / mean } else { 1.0 }).collect();
    let mut table: Vec<_> = (0..weights.len() as u32).map(|at| Alias(u32::MAX, at)).collect();
    let (mut small, mut large): (Vec<_>, Vec<_>) = (0..weights.len()).partition(|&at| shares[at] < 1.0);
    while let Some((at, &donor)) = small.pop().zip(large.last()) {
        table[at] = Alias((shares[at] * 2f64.powi(32)) as u32, donor as u32);
        shares[donor] -= 1.0 - shares[at];
        small.extend(large.pop_if(|donor| shares[*donor] < 1.0));
    }
    table
}

#[inline(always)]
pub(super) fn draw(table: &[Alias], rng: &mut Rng) -> usize {
    let bits = rng.next_u64();
    let at = (((bits >> 32) * table.len() as u64) >> 32) as usize;
    std::hint::select_unpredictable((bits as u32) < table[at].0, at, table[at].1 as usize)
}

/// From 0 to 1, given the node before this one, the edge from there, and an edge to take next.
pub(crate) type Bias<'a> = &'a (dyn Fn(Node, usize, usize) -> f32 + Sync);

pub(crate) struct Walker<'a> {
    graph: &'a Adjacency,
    weights: &'a [f32],
    aliases: Vec<Alias>,
    bias: Option<Bias<'a>>,
}

/// Walks of up to one length, those from one start next to each other.
pub(crate) struct Walks {
    pub length: usize,
    steps: Vec<Node>,
}

impl Walks {
    pub fn len(&self) -> usize {
        self.steps.len() / self.length
    }

    pub fn get(&self, at: usize) -> &[Node] {
        let walk = &self.steps[at * self.length..][..self.length];
        &walk[..walk.partition_point(|&node| node != END)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[Node]> {
        (0..self.len()).map(|at| self.get(at))
    }
}

impl<'a> Walker<'a> {
    pub fn new(graph: &'a Adjacency, weights: &'a [f32], bias: Option<Bias<'a>>) -> Self {
        let aliases = (0..graph.nodes() as Node).flat_map(|node| aliases(&weights[graph.edges(node)])).collect();
        Self { graph, weights, aliases, bias }
    }

    /// The next edge, unless this is a dead end. If the bias leaves no edge, it is dropped.
    fn step(&self, node: Node, came: Option<(Node, usize)>, rng: &mut Rng) -> Option<usize> {
        let edges = Some(self.graph.edges(node)).filter(|edges| !edges.is_empty())?;
        let propose = |rng: &mut Rng| edges.start + draw(&self.aliases[edges.clone()], rng);
        let Some((bias, (before, by))) = self.bias.zip(came) else { return Some(propose(rng)) };
        // After as many rejections as there are edges, weighing them all costs no more.
        let mut tries = (0..edges.len()).map(|_| (propose(rng), rng.random::<f32>()));
        if let Some((edge, _)) = tries.find(|&(edge, chance)| chance < bias(before, by, edge)) {
            return Some(edge);
        }
        let (is_weighted, mut sum, mut chosen) =
            (self.weights[edges.clone()].iter().any(|&weight| weight > 0.0), 0.0, None);
        for edge in edges.clone() {
            let weight = f64::from(bias(before, by, edge) * if is_weighted { self.weights[edge] } else { 1.0 });
            sum += weight;
            chosen = if weight > 0.0 && rng.random::<f64>() * sum <= weight { Some(edge) } else { chosen };
        }
        chosen.or_else(|| Some(propose(rng)))
    }

    /// `each` walks of `length` nodes from those of the starts that have an edge.
    pub fn walk(&self, starts: &[Node], each: usize, length: usize, seed: Seed, crew: &Crew) -> Result<Walks> {
        let starts: Vec<_> = starts.iter().copied().filter(|&node| !self.graph.edges(node).is_empty()).collect();
        if starts.len() * each * length > MOST_STEPS {
            refuse!("the walks would have over two billion steps; make them fewer or shorter");
        }
        let mut steps = vec![END; starts.len() * each * length];
        let tasks = starts.chunks(STARTS_A_TASK).zip(steps.chunks_mut(STARTS_A_TASK * each * length));
        let done = crew.map(tasks.enumerate(), |(task, (own, steps))| {
            for (&start, steps) in own.iter().zip(steps.chunks_mut(each * length)) {
                let (rng, mut came) = (&mut seed.with(start.into()).rng(), vec![None; each]);
                steps.iter_mut().step_by(length).for_each(|first| *first = start);
                // A start's walks go side by side, so that their cache misses overlap.
                for at in 1..length {
                    for (walk, came) in steps.chunks_mut(length).zip(&mut came).filter(|(walk, _)| walk[at - 1] != END)
                    {
                        *came = self.step(walk[at - 1], *came, rng).map(|edge| (walk[at - 1], edge));
                        walk[at] = came.map_or(END, |(_, edge)| self.graph.targets[edge]);
                    }
                }
            }
            crew.show("walking", task * STARTS_A_TASK, starts.len())
        });
        done.into_iter().collect::<Result<()>>().map(|()| Walks { length, steps })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::event::Pair;

    pub fn crew() -> Crew {
        Crew::new(2, crate::Control::default())
    }

    pub fn random_pairs(nodes: Node, count: usize, seed: u64) -> Vec<Pair> {
        let mut rng = Seed(seed).rng();
        (0..count).map(|_| Pair { src: rng.random_range(0..nodes), dst: rng.random_range(0..nodes) }).collect()
    }

    /// `weight` is that of going on to an edge, given the edge before it if there is one. All zeros count as equal.
    pub fn assert_frequencies(graph: &Adjacency, walks: &Walks, weight: impl Fn(Option<Pair>, Pair) -> f64) {
        let mut counts = BTreeMap::<_, BTreeMap<Node, f64>>::new();
        for walk in walks.iter() {
            assert!(walk.len() == walks.length || graph.edges(walk[walk.len() - 1]).is_empty());
            for at in 1..walk.len() {
                let before = (at > 1).then(|| Pair { src: walk[at - 2], dst: walk[at - 1] });
                *counts.entry((before, walk[at - 1])).or_default().entry(walk[at]).or_default() += 1.0;
            }
        }
        assert!(counts.len() > graph.nodes());
        for ((before, src), counts) in counts {
            let weights: Vec<_> = graph.neighbours(src).iter().map(|&dst| weight(before, Pair { src, dst })).collect();
            let (all, sum) = (counts.values().sum::<f64>(), weights.iter().sum::<f64>());
            assert!(counts.keys().all(|dst| graph.neighbours(src).contains(dst)));
            for (dst, weight) in graph.neighbours(src).iter().zip(&weights) {
                let chance = if sum > 0.0 { weight / sum } else { 1.0 / weights.len() as f64 };
                let (count, deviation) = (counts.get(dst).unwrap_or(&0.0), (all * chance * (1.0 - chance)).sqrt());
                assert!(
                    (count - all * chance).abs() <= 5.0 * deviation,
                    "{before:?} to {dst}: {count} of {all}, at {chance}"
                );
            }
        }
    }

    #[test]
    fn steps_are_as_frequent_as_their_weights_and_biases_say() {
        let graph = Adjacency::directed(9, random_pairs(9, 45, 0).into_iter().filter(|pair| pair.src != 8));
        let weights: Vec<f32> = graph.pairs().map(|pair| (pair.src * (1 + pair.dst % 4)) as f32).collect();
        let of = |pair: Pair| f64::from(1 + if pair.src == 0 { 0 } else { pair.dst % 4 });
        // The small scale makes most steps weigh every edge.
        for scale in [0.5, 0.01] {
            let lean = |before: Node, dst: Node| scale * ((before + dst) % 3) as f32;
            let bias = |before, _, edge: usize| lean(before, graph.targets[edge]);
            let walks =
                Walker::new(&graph, &weights, Some(&bias)).walk(&[0, 1, 2, 8], 8000, 6, Seed(1), &crew()).unwrap();
            assert_frequencies(&graph, &walks, |before, pair| {
                let leans = |before: &Pair| graph.neighbours(pair.src).iter().any(|&dst| lean(before.src, dst) > 0.0);
                of(pair) * before.filter(leans).map_or(1.0, |before| lean(before.src, pair.dst).into())
            });
        }
    }
}
