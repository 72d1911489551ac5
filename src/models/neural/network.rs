//! A model's weights, and the way from two visits to a score.
//!
//! The decoder's first layer is a sum over the two ends, so it is applied to each end once.

use std::hash::Hash;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::design::{Cell, Design};
use super::encoding::Encoding;
use super::memory::Memory;
use super::past::{Past, Visit};
use super::walks::Tree;
use super::{attention, walks};
use crate::learn::tensors::{Layers, Matrix, Outline, Parameters, pick, relu};
use crate::models::Node;

/// The width of the decoder's hidden layer is at least this.
const LEAST_HIDDEN: usize = 64;
/// The drift and the static embeddings start from zero, and learn this many times faster than the rest.
const HASTE: f32 = 4.0;
const SIDES: [&str; 2] = ["source", "destination"];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Weights {
    pub design: Design,
    pub encoding: Encoding,
    /// In order, the hashed ids of the nodes that have a static embedding. All others share one more.
    pub named: Vec<u64>,
    /// There are none if the past was too short.
    pub parameters: Parameters,
    /// The memory's layers as they were when the best epoch began. They make the stored states, so a replay gets
    /// the very states that the rest was trained on. Those of later weights can be far from them.
    pub storing: Parameters,
}

fn is_of_memory(layer: &str) -> bool {
    layer.starts_with("cell.") || layer.starts_with("message.")
}

/// A copy of the memory's layers.
pub(super) fn storing(parameters: &Parameters) -> Parameters {
    Parameters(
        parameters
            .0
            .iter()
            .filter(|(name, _)| is_of_memory(name))
            .map(|(name, own)| (name.clone(), own.clone()))
            .collect(),
    )
}

impl Weights {
    pub fn hidden(&self) -> usize {
        self.design.width.max(LEAST_HIDDEN)
    }

    pub fn outlines(&self) -> Vec<Outline> {
        let (Design { width, memory, projects, layers, walks, .. }, details) = (self.design, self.encoding.width());
        let (mut all, hidden) = (Vec::new(), self.hidden());
        let mut add = |name: &str, shape, is_zero| all.push((name.to_owned(), shape, is_zero));
        add("score", [hidden, 1], false);
        SIDES.iter().for_each(|side| add(side, [width, hidden], false));
        if projects {
            add("drift", [1, width], true);
            SIDES.iter().for_each(|side| add(&format!("static.{side}"), [self.named.len() + 1, hidden], true));
        }
        if let Some(cell) = memory {
            let gates = if cell == Cell::Gated { 3 * width } else { width };
            for (name, inputs) in [("cell.own", width), ("cell.other", width), ("cell.details", details)] {
                add(name, [inputs, gates], false);
            }
        }
        if memory == Some(Cell::Attentive) {
            all.extend(attention::outlines("message", width, details, width));
        }
        for layer in 1..=layers {
            let below = if layer == 1 && memory.is_none() { attention::BLANK } else { width };
            all.extend(attention::outlines(&format!("layer{layer}"), below, details, width));
        }
        all.extend(walks::outlines(details, width).into_iter().filter(|_| walks > 0));
        all
    }

    pub fn is_sound(&self) -> bool {
        let of_memory = || self.outlines().into_iter().filter(|outline| is_of_memory(&outline.0)).collect::<Vec<_>>();
        (self.design.is_sound() && self.encoding.is_sound())
            && (self.parameters.matches(&self.outlines()) && self.storing.matches(&of_memory()))
    }

    /// The row of a node's static embedding.
    pub fn place_of(&self, id_hash: u64) -> u32 {
        self.named.binary_search(&id_hash).unwrap_or(self.named.len()) as u32
    }
}

/// A table, and the row of it that each of some things has.
pub(super) struct Rows {
    pub table: Matrix,
    pub places: Vec<u32>,
}

/// The items whose keys are new, and for each item the place of its key among those.
pub(super) fn distinct<T, K: Hash + Eq>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> (Vec<T>, Vec<u32>) {
    let (mut firsts, mut known) = (Vec::new(), HashMap::with_capacity(items.size_hint().0));
    let place = |item| {
        *known.entry(key(&item)).or_insert_with(|| {
            firsts.push(item);
            firsts.len() as u32 - 1
        })
    };
    let places = items.map(place).collect();
    (firsts, places)
}

#[derive(Clone, Copy)]
pub(super) struct Network<'a> {
    pub design: Design,
    pub layers: &'a Layers,
    pub past: &'a Past,
    pub memory: &'a Memory,
}

impl Network<'_> {
    fn first_layer(&self, table: Matrix) -> [Matrix; 2] {
        [self.layers.apply(SIDES[0], table.clone()), self.layers.multiply(SIDES[1], table)]
    }

    /// For a model without walks: what each visit adds to the hidden layer as a source, and as a destination.
    /// `named` gives the row of a node's static embedding.
    pub fn sides(&self, visits: &[Visit], named: &dyn Fn(Node) -> u32) -> [Matrix; 2] {
        let Rows { table, places } = self.embed(visits, self.design.layers);
        let mut embedded = pick(table, &places);
        if !self.design.projects {
            return self.first_layer(embedded);
        }
        let age = |&visit: &Visit| self.past.known(visit).latest().next().map(|last| visit.time.abs_diff(last.time));
        let ages = visits.iter().map(|visit| age(visit).map_or(0.0, |age| HASTE * self.past.encoding.magnitude(age)));
        embedded = embedded * (self.layers.apply("drift", self.layers.constant(ages.collect(), 1)) + 1.0);
        let named: Vec<u32> = visits.iter().map(|visit| named(visit.node)).collect();
        let fixed = |side: &str| self.layers.look_up(&format!("static.{side}"), &named) * HASTE;
        let [source, destination] = self.first_layer(embedded);
        [source + fixed(SIDES[0]), destination + fixed(SIDES[1])]
    }

    /// The same for the ends of some pairs of trees, with each pair's two rows.
    pub fn sides_of_walks(&self, trees: &[&Tree], pairs: impl Iterator<Item = [u32; 2]>) -> ([Matrix; 2], Vec<u32>) {
        let Rows { table, places } = self.read_walks(trees, pairs);
        (self.first_layer(table), places)
    }

    /// A column of log-odds, for training. `ends` has each pair's source and then its destination.
    pub fn scores(&self, ends: &[Visit], named: &dyn Fn(Node) -> u32) -> Matrix {
        let (visits, places) = distinct(ends.iter().copied(), |&visit| visit);
        let ([sources, destinations], places) = if self.design.walks > 0 {
            let trees: Vec<Tree> = visits.into_iter().map(|visit| self.tree(visit)).collect();
            self.sides_of_walks(&Vec::from_iter(&trees), places.as_chunks().0.iter().copied())
        } else {
            (self.sides(&visits, named), places)
        };
        let (own, other): (Vec<_>, Vec<_>) = places.as_chunks().0.iter().map(|&[own, other]| (own, other)).unzip();
        self.layers.apply("score", relu(pick(sources, &own) + pick(destinations, &other)))
    }
}
