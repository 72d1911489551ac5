//! The edges that one layer attends over.

use serde::{Deserialize, Serialize};

use super::Sparse;
use crate::error::{Result, refuse};
use crate::event::{Node, Pair};
use crate::learn::Grid;
use crate::lists::Lists;

/// Larger features could make a logit infinite.
const LARGEST: f32 = 1e15;

/// The features of an added loop.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) enum Fill {
    Mean,
    Add,
    Min,
    Max,
    Mul,
    Constant(f32),
}

impl From<Fill> for String {
    fn from(fill: Fill) -> Self {
        if let Fill::Constant(value) = fill { value.to_string() } else { format!("{fill:?}").to_lowercase() }
    }
}

impl TryFrom<String> for Fill {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let named =
            [Self::Mean, Self::Add, Self::Min, Self::Max, Self::Mul].into_iter().find(|&own| String::from(own) == text);
        let constant = text.parse().ok().filter(|value: &f32| value.abs() <= 1e9).map(Self::Constant);
        named.or(constant).ok_or("must be mean, add, min, max, mul or a number")
    }
}

impl Fill {
    /// Of one feature of a node's incoming edges.
    fn of(self, values: impl ExactSizeIterator<Item = f32>) -> f32 {
        let count = values.len().max(1) as f32;
        match self {
            Self::Constant(value) => value,
            Self::Mean => values.sum::<f32>() / count,
            Self::Add => values.sum(),
            Self::Min => values.reduce(f32::min).unwrap_or(0.0),
            Self::Max => values.reduce(f32::max).unwrap_or(0.0),
            Self::Mul => values.product(),
        }
    }
}

/// An edge is known by its place among the incoming ones.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Block {
    /// Each target's sources.
    pub(super) incoming: Lists<Node>,
    /// Each source's targets, with the edges.
    pub(super) outgoing: Lists<(Node, u32)>,
    /// A row for each edge, unless its width is 0.
    pub(super) features: Sparse,
}

impl Block {
    /// `features` has a row for each pair. With `loops`, each node that is both a source and a target gets a new one.
    pub fn new([sources, targets]: [usize; 2], pairs: &[Pair], features: &Grid, loops: Option<Fill>) -> Result<Self> {
        let kept = (0u32..).zip(pairs).filter(|(_, pair)| loops.is_none() || pair.src != pair.dst);
        let rows = Lists::grouped(targets, kept.map(|(row, pair)| (pair.dst as usize, row)));
        let (mut incoming, mut own) = (Lists::default(), Sparse { width: features.width(), ..Sparse::default() });
        for target in 0..targets {
            let (rows, fill) = (rows.row(target).iter().map(|&row| row as usize), loops.filter(|_| target < sources));
            incoming.push(rows.clone().map(|row| pairs[row].src).chain(fill.map(|_| target as Node)));
            if own.width > 0 {
                rows.clone().for_each(|row| own.cells.push((0..).zip(features.values(row))));
                let filled = |fill: Fill, column| fill.of(rows.clone().map(|row| features.get(row, column)));
                fill.into_iter().for_each(|fill| own.cells.push((0..).zip((0..own.width).map(|at| filled(fill, at)))));
            }
        }
        if !own.cells.items.iter().all(|cell| cell.1.abs() <= LARGEST) {
            refuse!(
                "an edge's feature, or one that fill gives a loop, is beyond ±{LARGEST:e}; scale them, or fill by the mean"
            );
        }
        Ok(Self::indexed(sources, incoming, own))
    }

    fn indexed(sources: usize, incoming: Lists<Node>, features: Sparse) -> Self {
        let edges = (0..incoming.len()).flat_map(|target| incoming.places(target).map(move |edge| (target, edge)));
        let reversed = edges.map(|(target, edge)| (incoming.items[edge] as usize, (target as Node, edge as u32)));
        Self { outgoing: Lists::grouped(sources, reversed), incoming, features }
    }

    pub fn targets(&self) -> usize {
        self.incoming.len()
    }

    /// In the order of the edges.
    pub fn pairs(&self) -> impl Iterator<Item = Pair> {
        (0..self.targets())
            .flat_map(|dst| self.incoming.row(dst).iter().map(move |&src| Pair { src, dst: dst as Node }))
    }

    /// The edges into some distinct nodes alone. It appends their other sources, and numbers all by their places in `nodes`.
    pub(super) fn towards(&self, nodes: &mut Vec<Node>) -> Self {
        let (targets, mut numbers) = (nodes.clone(), vec![None; self.outgoing.len()]);
        nodes.iter().zip(0..).for_each(|(&node, number)| numbers[node as usize] = Some(number));
        let mut incoming = Lists::default();
        for &target in &targets {
            incoming.push(self.incoming.row(target as usize).iter().map(|&source| {
                *numbers[source as usize].get_or_insert_with(|| {
                    nodes.push(source);
                    nodes.len() as Node - 1
                })
            }));
        }
        let edges = targets.iter().flat_map(|&target| self.incoming.places(target as usize));
        Self::indexed(nodes.len(), incoming, self.features.pick(edges.take_while(|_| self.features.width > 0)))
    }
}
