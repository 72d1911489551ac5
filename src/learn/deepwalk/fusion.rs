//! How alike the two ends of each edge are, in their features and in their surroundings.

use rand::RngExt;

use super::{Likeness, Structure};
use crate::crew::{Crew, Spare};
use crate::error::Result;
use crate::event::{Node, Pair};
use crate::learn::lanes::{LANES, Lane, add_scaled};
use crate::learn::{Adjacency, Grid};
use crate::matrix::vectorised;
use crate::seed::Seed;

/// The exact index may take this many steps, or in a warm refresh, which recurs, this many an edge.
const MOST_EXACT_STEPS: [u128; 2] = [1_000_000_000, 256];
const HASHES: usize = 128;
const NODES_A_TASK: usize = 256;
/// Skip-gram never leaves the span of its start, which a few features alone would keep narrow.
const RANDOM_PART: f32 = 0.3;

/// For each edge, a function that does not mind the order of its ends. It is given a node and its neighbours above it.
fn by_edge(graph: &Adjacency, crew: &Crew, of: impl Fn(Node, &[Node], &mut Vec<f32>) + Sync) -> Result<Vec<f32>> {
    let tasks = crew.map((0..graph.nodes()).step_by(NODES_A_TASK), |first| {
        let mut values = Vec::new();
        for node in (first..graph.nodes().min(first + NODES_A_TASK)).map(|node| node as Node) {
            let all = graph.neighbours(node);
            let (below, above) = all.split_at(all.partition_point(|&other| other < node));
            values.resize(values.len() + below.len(), 0.0);
            of(node, above, &mut values);
            crew.check()?;
        }
        crew.show("weighing", first, graph.nodes()).map(|()| values)
    });
    let mut values = tasks.into_iter().collect::<Result<Vec<_>>>()?.concat();
    for (edge, Pair { src, dst }) in graph.pairs().enumerate().filter(|(_, pair)| pair.dst < pair.src) {
        values[edge] = graph.find(Pair { src: dst, dst: src }).map_or(0.0, |reverse| values[reverse]);
    }
    Ok(values)
}

/// Three sums over the cells that both rows have.
#[inline(always)]
fn sums(one: &[Lane], other: &[Lane], terms: impl Fn(f32, f32) -> [f32; 3]) -> [f32; 3] {
    let mut sums = [Lane::default(); 3];
    for (one, other) in one.iter().zip(other) {
        for at in 0..LANES {
            let terms =
                if one.0[at].is_nan() | other.0[at].is_nan() { [0.0; 3] } else { terms(one.0[at], other.0[at]) };
            (0..3).for_each(|which| sums[which].0[at] += terms[which]);
        }
    }
    sums.map(Lane::sum)
}

pub(super) fn of_features(graph: &Adjacency, features: &Grid, likeness: Likeness, crew: &Crew) -> Result<Vec<f32>> {
    let (width, padding) = (features.width() as f32, (features.stride() * LANES - features.width()) as f32);
    let alike = |one: &[Lane], other: &[Lane]| {
        vectorised(
            #[inline(always)]
            || match likeness {
                Likeness::Equal => {
                    (sums(one, other, |a, b| [f32::from((a - b).abs() <= 1e-4); 3])[0] - padding) / width
                }
                Likeness::Cosine => {
                    let [product, own, theirs] = sums(one, other, |a, b| [a * b, a * a, b * b]);
                    (1.0 + product / own.sqrt() / theirs.sqrt()) / 2.0
                }
                Likeness::Jaccard => {
                    let [both, either, _] = sums(one, other, |a, b| {
                        [f32::from((a != 0.0) & (b != 0.0)), f32::from((a != 0.0) | (b != 0.0)), 0.0]
                    });
                    both / either
                }
            },
        )
    };
    by_edge(graph, crew, |node, above, values| {
        let each = above.iter().map(|&other| alike(features.row(node as usize), features.row(other as usize)));
        values.extend(each.map(|value| if value > 0.0 { value.min(1.0) } else { 0.0 }));
    })
}

/// Marks of the nodes around one node, which the next one's replace.
#[derive(Default)]
struct Surroundings {
    marks: Vec<u32>,
    mark: u32,
}

impl Surroundings {
    /// Visits each node within one or two hops once, but for the node itself, and gives their number.
    fn list(&mut self, graph: &Adjacency, node: Node, is_deep: bool, mut visit: impl FnMut(usize)) -> usize {
        self.marks.resize(graph.nodes(), 0);
        self.mark += 1;
        self.marks[node as usize] = self.mark;
        let mut count = 0;
        for &from in [node].iter().chain(graph.neighbours(node).iter().take_while(|_| is_deep)) {
            for &other in graph.neighbours(from) {
                if std::mem::replace(&mut self.marks[other as usize], self.mark) != self.mark {
                    count += 1;
                    visit(other as usize);
                }
            }
        }
        count
    }
}

fn exact(graph: &Adjacency, is_deep: bool, crew: &Crew) -> Result<Vec<f32>> {
    let spare = Spare::<[Surroundings; 2]>::default();
    by_edge(graph, crew, |node, above, values| {
        spare.with(|[own, theirs]| {
            let size = own.list(graph, node, is_deep, |_| ());
            values.extend(above.iter().map(|&other| {
                let (mut shared, list) = (0, graph.neighbours(other));
                let size_of_other = if is_deep || list.len() <= 8 * size {
                    theirs.list(graph, other, is_deep, |at| {
                        shared += usize::from(own.marks[at] == own.mark && at != node as usize)
                    })
                } else {
                    // A hub's list is searched, not read.
                    shared = graph.neighbours(node).iter().filter(|next| list.binary_search(next).is_ok()).count();
                    list.len()
                };
                shared as f32 / (size + size_of_other - shared) as f32
            }));
        })
    })
}

/// Its sets include their own nodes, which matters little where they are large.
fn estimated(graph: &Adjacency, seed: Seed, crew: &Crew) -> Result<Vec<f32>> {
    let nodes = || 0..graph.nodes() as Node;
    let mut least: Vec<[u32; HASHES]> = nodes().map(|node| seed.with(node.into()).rng().random()).collect();
    for _ in 0..2 {
        let lower =
            |own: [u32; HASHES], &other: &Node| std::array::from_fn(|at| own[at].min(least[other as usize][at]));
        let of = |node: Node| {
            vectorised(
                #[inline(always)]
                || graph.neighbours(node).iter().fold(least[node as usize], lower),
            )
        };
        let firsts = nodes().step_by(NODES_A_TASK);
        least = crew.map(firsts, |first| (first..nodes().end).take(NODES_A_TASK).map(of).collect::<Vec<_>>()).concat();
    }
    by_edge(graph, crew, |node, above, values| {
        let equal = |&other: &Node| {
            least[node as usize].iter().zip(&least[other as usize]).map(|(a, b)| u32::from(a == b)).sum::<u32>()
        };
        // Neighbours share themselves at least, so no estimate is 0.
        values.extend(above.iter().map(|other| (equal(other) as f32).max(0.5) / HASHES as f32));
    })
}

pub(super) fn of_structure(
    graph: &Adjacency,
    structure: Structure,
    is_warm: bool,
    seed: Seed,
    crew: &Crew,
) -> Result<Vec<f32>> {
    let most = if is_warm { MOST_EXACT_STEPS[1] * graph.targets.len() as u128 } else { MOST_EXACT_STEPS[0] };
    let degree = |node: Node| graph.edges(node).len() as u128;
    let steps = || graph.pairs().map(|pair| degree(pair.src) * degree(pair.dst) / 2).sum::<u128>();
    match structure {
        Structure::OneHop => exact(graph, false, crew),
        Structure::Minhash => estimated(graph, seed, crew),
        Structure::Auto if steps() > most => estimated(graph, seed, crew),
        Structure::Auto | Structure::TwoHops => exact(graph, true, crew),
    }
}

/// Turns each vector towards a Gaussian projection of the node's standardised features, at the size that it had.
pub(super) fn project(features: &Grid, vectors: &mut Grid, seed: Seed) {
    let (moments, width, mut rng) = (features.moments(), vectors.width(), seed.rng());
    let mut gaussian =
        || (-2.0 * (1.0 - rng.random::<f32>()).ln()).sqrt() * (std::f32::consts::TAU * rng.random::<f32>()).cos();
    let directions = Grid::from_fn(features.width(), width, |_| (0..width).map(|_| gaussian()).collect::<Vec<_>>());
    let mut projected = Grid::zeros(features.len(), width);
    for (node, sums) in projected.rows_mut().enumerate() {
        let cells =
            features.values(node).zip(&moments).map(|(value, [mean, scale])| (value - mean) * scale).enumerate();
        cells
            .filter(|(_, value)| !value.is_nan())
            .for_each(|(column, value)| add_scaled(sums, value, directions.row(column)));
    }
    let (projected, length) = (projected.normalised(), (12.0 * width as f32).sqrt().recip());
    for node in (0..projected.len()).filter(|&node| projected.values(node).any(|value| value != 0.0)) {
        let mixed = projected
            .values(node)
            .zip(vectors.values(node))
            .map(|(own, start)| own * length * (1.0 - RANDOM_PART.powi(2)).sqrt() + start * RANDOM_PART);
        vectors.set(node, mixed.collect::<Vec<_>>());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::walker::tests::{crew, random_pairs};

    #[test]
    fn the_other_measures_equal_their_definitions() {
        let hub = (1..150).map(|src| Pair { src, dst: 599 });
        let graph = &Adjacency::undirected(600, random_pairs(600, 1500, 0).into_iter().chain(hub));
        let [one, two, estimate] = [Structure::OneHop, Structure::TwoHops, Structure::Minhash]
            .map(|structure| of_structure(graph, structure, false, Seed(0), &crew()).unwrap());
        for (Pair { src, dst }, got) in graph.pairs().zip(one) {
            let [own, other] = [src, dst].map(|node| graph.neighbours(node));
            let shared = own.iter().filter(|node| other.contains(node)).count();
            assert_eq!(got, shared as f32 / (own.len() + other.len() - shared) as f32);
        }
        assert!(
            two.iter().zip(estimate).map(|(exact, estimate)| (exact - estimate).abs()).sum::<f32>()
                < 0.06 * two.len() as f32
        );

        let rows = [[1.0, 0.0, 2.0, f32::NAN, 0.0], [1.0, 2.0, 0.0, 5.0, 0.0]];
        let (graph, features) =
            (Adjacency::undirected(2, [Pair { src: 0, dst: 1 }]), Grid::from_fn(2, 5, |at| rows[at]));
        for (likeness, want) in [(Likeness::Equal, 0.4), (Likeness::Cosine, 0.6), (Likeness::Jaccard, 1.0 / 3.0)] {
            assert!(
                of_features(&graph, &features, likeness, &crew()).unwrap().iter().all(|got| (got - want).abs() < 1e-6)
            );
        }
    }
}
