//! Rounds in which every node takes a weighted sum of some others: Feature Propagation, and smoothing.

use super::donors::{Nearest, Space};
use super::{Among, Evidence, Imputer};
use crate::crew::Crew;
use crate::error::Result;
use crate::event::Node;
use crate::learn::Grid;
use crate::learn::lanes::{Lane, add_scaled, floats, floats_mut};
use crate::matrix::vectorised;

const PROPAGATION_ROUNDS: usize = 40;
/// Smoothing ends once no cell changes by this much.
const SETTLED: f32 = 1e-6;
const NODES_A_TASK: usize = 256;

/// For each node, the weight of each node that it hears.
type Links = Vec<Vec<(f32, usize)>>;

/// The cells that `fixed` has stay as they are there. Rounds end once no cell changes by more than `settled`.
fn diffuse(
    mut values: Grid,
    links: &Links,
    (rounds, settled): (usize, f32),
    fixed: Option<&Grid>,
    crew: &Crew,
) -> Result<Grid> {
    let (mut next, clamps) = (values.clone(), fixed.is_some());
    for round in 0..rounds {
        let mut rows: Vec<_> = next.rows_mut().enumerate().collect();
        let changes = crew.map(rows.chunks_mut(NODES_A_TASK), |rows| {
            vectorised(
                #[inline(always)]
                || {
                    let mut is_changed = false;
                    for (node, row) in rows {
                        row.fill(Lane::default());
                        for &(weight, other) in &links[*node] {
                            add_scaled(row, weight, values.row(other));
                        }
                        let cells = floats_mut(row)
                            .zip(floats(fixed.unwrap_or(&values).row(*node)))
                            .zip(floats(values.row(*node)));
                        for ((new, given), old) in cells {
                            *new = if clamps & !given.is_nan() { given } else { *new };
                            is_changed |= (*new - old).abs() > settled;
                        }
                    }
                    is_changed
                },
            )
        });
        std::mem::swap(&mut values, &mut next);
        crew.show("diffusing", round, rounds)?;
        if !changes.contains(&true) {
            break;
        }
    }
    Ok(values)
}

/// As Rossi et al. define it, so a cell that nothing reaches is 0.
pub(super) fn propagate(evidence: Evidence, cells: &Grid) -> Result<Grid> {
    let (graph, mut values) = (evidence.graph, cells.clone());
    values.rows_mut().flat_map(floats_mut).filter(|cell| cell.is_nan()).for_each(|cell| *cell = 0.0);
    let root = |node: Node| (graph.edges(node).len() as f32).sqrt();
    let heard =
        |node| graph.neighbours(node).iter().map(|&other| (1.0 / (root(node) * root(other)), other as usize)).collect();
    diffuse(
        values,
        &(0..graph.nodes() as Node).map(heard).collect(),
        (PROPAGATION_ROUNDS, 0.0),
        Some(cells),
        evidence.crew,
    )
}

/// The same for the distances from the columns' means, so that a cell that nothing reaches is its column's mean.
pub(super) fn propagate_around_means(evidence: Evidence) -> Result<Grid> {
    let means = evidence.means();
    let moved = |grid: &Grid, sign: f32| {
        Grid::from_fn(grid.len(), grid.width(), |row| {
            grid.values(row).zip(&means).map(move |(cell, mean)| cell + sign * mean)
        })
    };
    Ok(moved(&propagate(evidence, &moved(evidence.cells, -1.0))?, 1.0))
}

pub(super) fn smooth(imputer: &Imputer, evidence: Evidence, values: Grid) -> Result<Grid> {
    let Some(among) = imputer.smooth else { return Ok(values) };
    let (space, nodes) = (Space::new(evidence.embedding, imputer.metric), Vec::from_iter(evidence.embedded()));
    let neighbours = |&node: &usize| {
        let others = evidence.graph.neighbours(node as Node).iter().map(|&other| other as usize);
        others.map(|other| (space.similarity(node, other), other)).collect()
    };
    let nearest = |_, all: &mut Nearest| (0..imputer.donors).map_while(|rank| all.get(rank)).collect();
    let lists: Links = match among {
        Among::Graph => nodes.iter().map(neighbours).collect(),
        Among::Embedding => space.search(&nodes, &nodes, evidence.crew, nearest)?,
    };
    let mut links: Links = (0..values.len()).map(|node| vec![(1.0, node)]).collect();
    for (node, mut list) in nodes.into_iter().zip(lists) {
        list.retain(|link| link.0 > 0.0);
        let sum: f32 = list.iter().map(|link| link.0).sum();
        if sum > 0.0 {
            links[node][0].0 = imputer.smooth_keep;
            links[node]
                .extend(list.into_iter().map(|(weight, other)| ((1.0 - imputer.smooth_keep) * weight / sum, other)));
        }
    }
    diffuse(
        values,
        &links,
        (imputer.smooth_rounds, SETTLED),
        (!imputer.smooth_observed).then_some(evidence.cells),
        evidence.crew,
    )
}
