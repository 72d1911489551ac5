//! Which parts each model has, how large they are, and how it is trained.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::learn::lanes::LANES;
use crate::plan::Spec;

const WIDTH: RangeInclusive<usize> = LANES..=256;
const LAYERS: RangeInclusive<usize> = 1..=2;
const NEIGHBOURS: RangeInclusive<usize> = 1..=50;
const WALKS: RangeInclusive<usize> = 1..=128;
pub(super) const LONGEST_WALK: usize = 3;

/// What updates a node's memory.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Cell {
    /// A layer with tanh.
    Plain,
    /// The same, after the other end has attended to its neighbours.
    Attentive,
    /// A GRU.
    Gated,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Design {
    pub width: usize,
    pub memory: Option<Cell>,
    /// Whether the memory drifts with the time since its update, and each node has a static embedding too.
    pub projects: bool,
    /// Of attention, above the memory.
    pub layers: usize,
    pub neighbours: usize,
    /// With any, they are the only part.
    pub walks: usize,
    pub length: usize,
}

impl Design {
    pub fn new(spec: &mut Spec) -> Result<Self> {
        let none = Self { width: 64, ..Self::default() };
        let mut design = match spec.name() {
            "jodie" => Self { memory: Some(Cell::Plain), projects: true, ..none },
            "dyrep" => Self { memory: Some(Cell::Attentive), neighbours: 10, ..none },
            "tgat" => Self { layers: 2, neighbours: 10, ..none },
            "tgn" => Self { memory: Some(Cell::Gated), layers: 1, neighbours: 10, ..none },
            _ => Self { width: 32, walks: 32, length: 2, ..none },
        };
        for (key, size, range) in design.sizes().into_iter().filter(|(_, size, _)| **size > 0) {
            *size = spec.number(key, *size, range)?;
        }
        if design.is_sound() { Ok(design) } else { Err(spec.fault(format!("width must be a multiple of {LANES}"))) }
    }

    /// That of a part which the model lacks is 0.
    fn sizes(&mut self) -> [(&'static str, &mut usize, RangeInclusive<usize>); 5] {
        [
            ("width", &mut self.width, WIDTH),
            ("layers", &mut self.layers, LAYERS),
            ("neighbours", &mut self.neighbours, NEIGHBOURS),
            ("walks", &mut self.walks, WALKS),
            ("length", &mut self.length, 1..=LONGEST_WALK),
        ]
    }

    pub fn is_sound(mut self) -> bool {
        let parts = usize::from(self.memory.is_some() || self.layers > 0) + usize::from(self.walks > 0);
        (parts == 1 && self.width > 0 && self.width.is_multiple_of(LANES))
            && self.sizes().iter().all(|(_, size, range)| **size <= *range.end())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Regimen {
    pub epochs: usize,
    pub rate: f32,
    /// Whether half of the negatives are the source's earlier destinations.
    pub is_mixed: bool,
}

impl Regimen {
    pub fn new(spec: &mut Spec) -> Result<Self> {
        let is_mixed = match spec.take("negatives").as_deref() {
            None | Some("random") => false,
            Some("mixed") => true,
            Some(_) => return Err(spec.fault("negatives must be random or mixed")),
        };
        Ok(Self {
            epochs: spec.number("epochs", 30, 1..=1000)?,
            rate: spec.number("rate", 0.001, 1e-6..=0.1)?,
            is_mixed,
        })
    }
}
