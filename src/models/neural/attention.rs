//! Attention over a node's latest neighbours.
//!
//! Keys and values are linear in what is attended to. So the key's matrix is folded into the query's and the value's is
//! applied after the mean, and no matrix meets each neighbour.

use super::network::{Network, Rows, distinct};
use super::past::{Contact, Visit};
use crate::learn::lanes::LANES;
use crate::learn::tensors::{Lists, Matrix, Outline, attend, pick, relu};

const HEADS: usize = 2;
/// The width of the zeros that stand for a node without memory.
pub(super) const BLANK: usize = LANES;

/// The latest contacts of some visits.
pub(super) struct Around<'a> {
    ends: Vec<u32>,
    pub contacts: Vec<&'a Contact>,
    details: Vec<f32>,
}

/// The layers of one round of attention over nodes that are `below` wide.
pub(super) fn outlines(name: &str, below: usize, details: usize, width: usize) -> [Outline; 3] {
    let heads = HEADS * (below + details);
    [("query", [below, heads]), ("value", [heads, width]), ("skip", [below, width])]
        .map(|(part, shape)| (format!("{name}.{part}"), shape, false))
}

impl Network<'_> {
    pub fn around(&self, visits: &[Visit]) -> Around<'_> {
        let most = visits.len() * self.design.neighbours;
        let details = Vec::with_capacity(most * self.past.encoding.width());
        let mut around = Around { ends: Vec::new(), contacts: Vec::with_capacity(most), details };
        for &visit in visits {
            for contact in self.past.known(visit).latest().take(self.design.neighbours) {
                self.past.describe(contact, Some(visit.time), &mut around.details);
                around.contacts.push(contact);
            }
            around.ends.push(around.contacts.len() as u32);
        }
        around
    }

    /// `own` has a row for each visit, and `neighbours` a place for each contact.
    pub fn attend(&self, name: &str, own: Matrix, neighbours: Rows, Around { ends, details, .. }: Around) -> Matrix {
        let (layers, lists) = (self.layers, Lists { ends, places: neighbours.places });
        let queries = layers.apply(&format!("{name}.query"), own.clone());
        let heard = attend(queries, HEADS, neighbours.table, lists, details);
        relu(layers.apply(&format!("{name}.value"), heard) + layers.multiply(&format!("{name}.skip"), own))
    }

    /// Each visit after some layers of attention.
    pub fn embed(&self, visits: &[Visit], layers: usize) -> Rows {
        let has_memory = self.design.memory.is_some();
        if layers == 0 && has_memory {
            return self.remember(visits);
        } else if layers == 0 {
            return Rows { table: self.layers.constant(vec![0.0; BLANK], BLANK), places: vec![0; visits.len()] };
        }
        let (mut visits, places) = distinct(visits.iter().copied(), |&visit| visit);
        let (around, count) = (self.around(&visits), visits.len());
        for (at, contact) in around.contacts.iter().enumerate() {
            // TGN takes a neighbour as it is now, and TGAT as it was at their event.
            let now =
                || Visit { node: contact.partner, ..visits[around.ends.partition_point(|&end| end as usize <= at)] };
            visits.push(if has_memory { now() } else { contact.behind() });
        }
        let mut below = self.embed(&visits, layers - 1);
        let own = pick(below.table.clone(), below.places.drain(..count).as_slice());
        Rows { table: self.attend(&format!("layer{layers}"), own, below, around), places }
    }
}
