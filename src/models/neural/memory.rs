//! Node memory. A node's latest event is its message, which the cell reads together with both ends' stored states.
//!
//! States are stored after each block of events, as TGN does after a batch. Blocks are counted from the first event,
//! so how events arrive changes nothing, and a message is read as soon as its event has been observed.

use serde::{Deserialize, Serialize};

use super::design::Cell;
use super::network::{Network, Rows, distinct};
use super::past::{Row, Visit};
use crate::learn::tensors::{Matrix, gate, values};
use crate::models::Node;

pub(super) const BLOCK: Row = 200;

/// Where a node's three vectors are: its state, and the two states that its last stored message was read with.
const STATE: usize = 0;
const OWN: usize = 1;
const OTHER: usize = 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Memory {
    vectors: Vec<f32>,
    /// The events before this row are stored.
    stored: Row,
}

/// What a cell reads for some visits, row by row.
#[derive(Default)]
struct Messages {
    own: Vec<f32>,
    other: Vec<f32>,
    details: Vec<f32>,
    senders: Vec<Visit>,
}

impl Memory {
    fn append(&self, node: Node, part: usize, width: usize, out: &mut Vec<f32>) {
        match self.vectors.get((3 * node as usize + part) * width..).and_then(|rest| rest.get(..width)) {
            Some(vector) => out.extend_from_slice(vector),
            None => out.resize(out.len() + width, 0.0),
        }
    }

    pub fn forget(&mut self, nodes: &[Node], width: usize) {
        for &node in nodes {
            self.vectors.chunks_mut(3 * width).nth(node as usize).into_iter().for_each(|vectors| vectors.fill(0.0));
        }
    }

    /// Whether [`Network::next_block`] has a whole block before this row.
    pub fn is_behind(&self, row: Row) -> bool {
        self.stored + BLOCK <= row
    }

    pub fn store(&mut self, Block { nodes, vectors, width }: Block) {
        for (at, &node) in nodes.iter().enumerate() {
            let start = 3 * node as usize * width;
            self.vectors.resize(self.vectors.len().max(start + 3 * width), 0.0);
            for (stored, new) in self.vectors[start..].chunks_mut(width).zip(&vectors) {
                stored.copy_from_slice(&new[at * width..][..width]);
            }
        }
        self.stored += BLOCK;
    }
}

/// The new vectors of the nodes that a block has.
pub(super) struct Block {
    nodes: Vec<Node>,
    vectors: [Vec<f32>; 3],
    width: usize,
}

impl Network<'_> {
    fn messages(&self, visits: &[Visit]) -> Messages {
        let (memory, width, mut all) = (self.memory, self.design.width, Messages::default());
        for &visit in visits {
            let mut contacts = self.past.known(visit).latest();
            let Some(latest) = contacts.next() else {
                [&mut all.own, &mut all.other].into_iter().for_each(|out| out.resize(out.len() + width, 0.0));
                self.past.describe_nothing(&mut all.details);
                all.senders.push(visit);
                continue;
            };
            let (own, (sender, other)) =
                if latest.row < memory.stored { (OWN, (visit.node, OTHER)) } else { (STATE, (latest.partner, STATE)) };
            memory.append(visit.node, own, width, &mut all.own);
            memory.append(sender, other, width, &mut all.other);
            self.past.describe(latest, contacts.next().map(|before| before.time), &mut all.details);
            all.senders.push(latest.behind());
        }
        all
    }

    fn read(&self, Messages { own, other, details, senders }: Messages) -> Matrix {
        let (layers, width) = (self.layers, self.design.width);
        let (own, mut other) = (layers.constant(own, width), layers.constant(other, width));
        if self.design.memory == Some(Cell::Attentive) {
            let around = self.around(&senders);
            let (nodes, places) = distinct(around.contacts.iter().map(|contact| contact.partner), |&node| node);
            // The row after theirs keeps the table from being empty.
            let mut states = Vec::new();
            nodes.into_iter().chain([Node::MAX]).for_each(|node| self.memory.append(node, STATE, width, &mut states));
            other = self.attend("message", other, Rows { table: layers.constant(states, width), places }, around);
        }
        let details = layers.constant(details, self.past.encoding.width());
        let given = layers.apply("cell.details", details) + layers.multiply("cell.other", other);
        let kept = layers.multiply("cell.own", own.clone());
        if self.design.memory == Some(Cell::Gated) { gate(given, kept, own) } else { (given + kept).tanh() }
    }

    /// Each visit's memory. No visit may come before the stored events' end.
    pub fn remember(&self, visits: &[Visit]) -> Rows {
        let (visits, places) = distinct(visits.iter().copied(), |&visit| (visit.node, self.past.known(visit).count));
        Rows { table: self.read(self.messages(&visits)), places }
    }

    /// What to store for the block after the stored events.
    pub fn next_block(&self) -> Block {
        let (rows, width) = (self.memory.stored..self.memory.stored + BLOCK, self.design.width);
        let (mut nodes, _) =
            distinct(self.past.pairs(rows.clone()).flat_map(|pair| [pair.src, pair.dst]), |&node| node);
        let visit = |&node: &Node| Visit { node, before: rows.end, time: 0 };
        // A late event may outlast its node, whose number another will get.
        nodes.retain(|node| self.past.known(visit(node)).count > 0);
        let messages = self.messages(&nodes.iter().map(visit).collect::<Vec<_>>());
        let (own, other) = (messages.own.clone(), messages.other.clone());
        let states = if nodes.is_empty() { Vec::new() } else { values(self.read(messages)) };
        Block { nodes, vectors: [states, own, other], width }
    }
}
