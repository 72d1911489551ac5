//! Each node's most similar ones, by the dense kernel.

use std::cmp::Reverse;

use super::{Evidence, Imputer, Metric};
use crate::crew::Crew;
use crate::error::Result;
use crate::learn::Grid;
use crate::learn::lanes::{LANES, Lane, dot};
use crate::matrix::{Panels, vectorised};

/// This many nodes meet all the others at once.
const NODES_A_TASK: usize = 24;
/// Most nodes find their donors among this many of the most similar.
const FIRST_SORTED: usize = 32;

/// Vectors whose dot products give the metric.
pub(super) struct Space {
    vectors: Grid,
    metric: Metric,
    squares: Vec<f32>,
}

/// One node's similarities to some others, which it puts in order as far as they are asked for.
pub(super) struct Nearest<'a> {
    node: usize,
    others: &'a [usize],
    /// For each of the others, as [`reordered`] bits.
    keys: Vec<i32>,
    /// The keys from some bar up, from the greatest, each with its node.
    sorted: Vec<(i32, usize)>,
    bar: Option<i32>,
}

/// Turns a float's bits into an integer of the same total order, and back.
#[inline(always)]
fn reordered(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

impl Nearest<'_> {
    /// From 0 for the most similar. Equals come in order of node.
    pub fn get(&mut self, rank: usize) -> Option<(f32, usize)> {
        if rank >= self.sorted.len() && self.bar != Some(i32::MIN) {
            vectorised(
                #[inline(always)]
                || self.sort_first((4 * rank).max(FIRST_SORTED) + 2),
            );
        }
        self.sorted.get(rank).map(|&(key, node)| (f32::from_bits(reordered(key) as u32), node))
    }

    /// Sorts at least `count` of the keys, less the node's own. Of that many stretches, each has one at the bar or above.
    #[inline(always)]
    fn sort_first(&mut self, count: usize) {
        let mut bar = if self.keys.len() < 4 * count { i32::MIN } else { i32::MAX };
        for stretch in self.keys.chunks_exact((self.keys.len() / count).max(1)) {
            bar = bar.min(greatest(stretch));
        }
        self.sorted.clear();
        for (keys, others) in self.keys.chunks(LANES).zip(self.others.chunks(LANES)) {
            if greatest(keys) >= bar {
                let each = keys.iter().copied().zip(others.iter().copied());
                self.sorted.extend(each.filter(|&(key, other)| key >= bar && other != self.node));
            }
        }
        self.sorted.sort_unstable_by_key(|&(key, other)| (Reverse(key), other));
        self.bar = Some(bar);
    }
}

#[inline(always)]
fn greatest(keys: &[i32]) -> i32 {
    keys.iter().fold(i32::MIN, |most, &key| most.max(key))
}

impl Space {
    pub fn new(embedding: &Grid, metric: Metric) -> Self {
        let vectors = if metric == Metric::Cosine { embedding.normalised() } else { embedding.clone() };
        let squares = (0..vectors.len()).map(|node| vectors.values(node).map(|value| value * value).sum()).collect();
        Self { vectors, metric, squares }
    }

    fn of_product(&self, product: f32, one: usize, other: usize) -> f32 {
        match self.metric {
            Metric::Euclidean => {
                1.0 / (1.0 + (self.squares[one] + self.squares[other] - 2.0 * product).max(0.0).sqrt())
            }
            Metric::Cosine | Metric::Dot => product,
        }
    }

    pub fn similarity(&self, one: usize, other: usize) -> f32 {
        self.of_product(dot(self.vectors.row(one), self.vectors.row(other)), one, other)
    }

    /// What `take` makes of each node and its similarities to the others, but for itself.
    pub fn search<T: Send>(
        &self,
        nodes: &[usize],
        others: &[usize],
        crew: &Crew,
        take: impl Fn(usize, &mut Nearest) -> T + Sync,
    ) -> Result<Vec<T>> {
        let flat = |nodes: &[usize]| nodes.iter().flat_map(|&node| self.vectors.values(node)).collect::<Vec<_>>();
        let mut panels = Panels::new(self.vectors.width());
        panels.extend(&flat(others));
        let tasks = crew.map(nodes.chunks(NODES_A_TASK).enumerate(), |(task, own)| {
            crew.show("searching", task * NODES_A_TASK, nodes.len())?;
            let mut lists: Vec<_> = own.iter().map(|_| Vec::with_capacity(others.len())).collect();
            panels.multiply(&flat(own), others.len(), |at, first, products| {
                let key = |similarity: f32| reordered(similarity.to_bits() as i32);
                let each = products.iter().zip(&others[first..]);
                match self.metric {
                    Metric::Cosine | Metric::Dot => lists[at].extend(products.iter().copied().map(key)),
                    Metric::Euclidean => {
                        lists[at].extend(each.map(|(&product, &other)| key(self.of_product(product, own[at], other))))
                    }
                }
            });
            let finish = |(&node, keys)| take(node, &mut Nearest { node, others, keys, sorted: Vec::new(), bar: None });
            Ok(own.iter().zip(lists).map(finish).collect::<Vec<_>>())
        });
        Ok(tasks.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

/// For some cells of a row: how many donors each still wants, and its plain and weighted sums.
#[derive(Clone, Copy, Default)]
struct Gifts {
    wanted: Lane,
    count: Lane,
    plain: Lane,
    weight: Lane,
    weighted: Lane,
}

impl Gifts {
    /// Gives whether any still wants more.
    #[inline(always)]
    fn take(&mut self, cells: Lane, weight: f32) -> bool {
        let (mut new, mut wants_more) = (*self, false);
        for at in 0..LANES {
            let is_given = !cells.0[at].is_nan() & (new.count.0[at] < new.wanted.0[at]);
            let (one, value) = if is_given { (1.0, cells.0[at]) } else { (0.0, 0.0) };
            new.count.0[at] += one;
            new.plain.0[at] += value;
            new.weight.0[at] += one * weight;
            new.weighted.0[at] += value * weight;
            wants_more |= new.count.0[at] < new.wanted.0[at];
        }
        *self = new;
        wants_more
    }
}

/// Gives each missing cell the mean of its donors. Only cells that were there are given, so the nodes' order does not matter.
pub(super) fn donate(imputer: &Imputer, evidence: Evidence, filled: &mut Grid) -> Result<()> {
    let cells = evidence.cells;
    let [takers, givers] = [true, false].map(|lacks| {
        evidence.embedded().filter(|&node| cells.values(node).any(|cell| cell.is_nan() == lacks)).collect::<Vec<_>>()
    });
    let mut offered = vec![0usize; cells.width()];
    for &node in &givers {
        offered.iter_mut().zip(cells.values(node)).for_each(|(count, cell)| *count += usize::from(!cell.is_nan()));
    }
    let rows =
        Space::new(evidence.embedding, imputer.metric).search(&takers, &givers, evidence.crew, |node, nearest| {
            let (mut gifts, mut open) = (vec![Gifts::default(); cells.stride()], Vec::from_iter(0..cells.stride()));
            for (column, _) in cells.values(node).enumerate().filter(|(_, cell)| cell.is_nan()) {
                gifts[column / LANES].wanted.0[column % LANES] = offered[column].min(imputer.donors) as f32;
            }
            for rank in 0.. {
                let Some((similarity, donor)) = (!open.is_empty()).then(|| nearest.get(rank)).flatten() else { break };
                let (row, weight, mut kept) =
                    (cells.row(donor), if imputer.weighted { similarity.max(0.0) } else { 0.0 }, 0);
                vectorised(
                    #[inline(always)]
                    || {
                        for at in 0..open.len() {
                            open[kept] = open[at];
                            kept += usize::from(gifts[open[kept]].take(row[open[kept]], weight));
                        }
                    },
                );
                open.truncate(kept);
            }
            let mean = |(column, cell): (usize, f32)| {
                let Gifts { count, plain, weight, weighted, .. } = &gifts[column / LANES];
                let [count, plain, weight, weighted] =
                    [count, plain, weight, weighted].map(|lane| lane.0[column % LANES]);
                if !cell.is_nan() {
                    cell
                } else if weight > 0.0 {
                    weighted / weight
                } else {
                    plain / count
                }
            };
            cells.values(node).enumerate().map(mean).collect::<Vec<_>>()
        })?;
    takers.into_iter().zip(rows).for_each(|(node, row)| filled.set(node, row));
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::seed::Seed;

    #[test]
    fn the_nearest_come_as_a_whole_sort_gives_them() {
        for seed in 0..200 {
            let rng = &mut Seed(seed).rng();
            let (others, levels) = (Vec::from_iter(0..rng.random_range(0..3000)), [1, 5, 10_000][seed as usize % 3]);
            let all = Vec::from_iter(others.iter().map(|&other| (rng.random_range(-levels..levels) as f32, other)));
            let keys = all.iter().map(|own| reordered(own.0.to_bits() as i32)).collect();
            let mut nearest = Nearest { node: 7, others: &others, keys, sorted: Vec::new(), bar: None };
            let mut want = Vec::from_iter(all.into_iter().filter(|own| own.1 != 7));
            want.sort_by(|a, b| b.0.total_cmp(&a.0));
            assert_eq!(Vec::from_iter((0..).map_while(|rank| nearest.get(rank))), want);
        }
    }
}
