//! Each node's events in order, so that its latest neighbours can be found as of any moment.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Event;
use super::encoding::Encoding;
use crate::models::{Forgotten, Node, Outcome, Pair, Time};

/// A walk takes an event e times less often for each of these parts of the span by which it is older.
const FADINGS: f64 = 50.0;

/// An event's place among all that were observed.
pub(super) type Row = u64;

/// An event, as one of its ends has it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Contact {
    pub row: Row,
    pub time: Time,
    pub partner: Node,
    /// The number of earlier events with the same time.
    ties: u32,
    /// The logarithm of the faded count of the node's events up to this one.
    mass: f32,
    sent: bool,
}

/// A node as it is at `time`, knowing only the events before a row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Visit {
    pub node: Node,
    pub before: Row,
    pub time: Time,
}

impl Contact {
    /// The partner, as it was just before this event's time.
    pub fn behind(&self) -> Visit {
        Visit { node: self.partner, before: self.row - Row::from(self.ties), time: self.time }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Past {
    pub encoding: Encoding,
    contacts: Vec<VecDeque<Contact>>,
    /// The events from the row `first` on, and their scaled features.
    first: Row,
    log: VecDeque<(Pair, Time)>,
    features: VecDeque<f32>,
    /// The latest time, and the events that have it.
    now: (Time, u32),
}

/// The contacts that a visit knows.
#[derive(Clone, Copy)]
pub(super) struct Known<'a> {
    all: &'a VecDeque<Contact>,
    pub count: usize,
}

impl<'a> Known<'a> {
    /// From the latest back.
    pub fn latest(self) -> impl Iterator<Item = &'a Contact> {
        self.all.range(..self.count).rev()
    }
}

impl Past {
    pub fn new(encoding: Encoding) -> Self {
        let (contacts, log, features) = Default::default();
        Self { encoding, contacts, first: 0, log, features, now: (Time::MIN, 0) }
    }

    /// The row of the next event.
    pub fn end(&self) -> Row {
        self.first + self.log.len() as Row
    }

    fn faded(&self, contact: &Contact, now: Time) -> f64 {
        f64::from(contact.mass) - now.abs_diff(contact.time) as f64 / self.encoding.span * FADINGS
    }

    /// A late event counts as of the latest time so far.
    pub fn record(&mut self, event: &Event) -> Outcome {
        self.features.extend(self.encoding.scale(event)?);
        let (Pair { src, dst }, row) = (event.pair, self.end());
        let (time, ties) = if event.time > self.now.0 { (event.time, 0) } else { self.now };
        self.contacts.resize_with(self.contacts.len().max(src.max(dst) as usize + 1), VecDeque::new);
        for (node, partner, sent) in [(src, dst, true), (dst, src, false)].into_iter().take(1 + usize::from(src != dst))
        {
            let mass =
                self.contacts[node as usize].back().map_or(0.0, |last| self.faded(last, time).exp().ln_1p() as f32);
            self.contacts[node as usize].push_back(Contact { row, time, partner, ties, mass, sent });
        }
        self.log.push_back((event.pair, time));
        self.now = (time, ties.saturating_add(1));
        Ok(())
    }

    pub fn forget(&mut self, forgotten: &Forgotten) {
        while let Some((pair, _)) = self.log.pop_front_if(|(_, time)| *time < forgotten.before) {
            for node in [pair.src, pair.dst] {
                self.contacts[node as usize].pop_front_if(|contact| contact.row == self.first);
            }
            self.features.drain(..self.encoding.scaled_width());
            self.first += 1;
        }
        // Only late events are left of these nodes, whose numbers others will get.
        for &node in forgotten.nodes {
            for contact in self.contacts.get_mut(node as usize).map(std::mem::take).unwrap_or_default() {
                self.contacts[contact.partner as usize].retain(|other| other.row != contact.row);
            }
        }
    }

    /// The pairs of those of these rows that are not forgotten.
    pub fn pairs(&self, rows: std::ops::Range<Row>) -> impl Iterator<Item = Pair> {
        let [start, end] = [rows.start, rows.end].map(|row| row.saturating_sub(self.first) as usize);
        self.log.range(start..end).map(|event| event.0)
    }

    pub fn known(&self, visit: Visit) -> Known<'_> {
        static NONE: VecDeque<Contact> = VecDeque::new();
        let all = self.contacts.get(visit.node as usize).unwrap_or(&NONE);
        let count =
            if visit.before == self.end() { all.len() } else { all.partition_point(|one| one.row < visit.before) };
        Known { all, count }
    }

    /// The contact at a quantile from 0 to 1 of the known ones, of which recent ones take up more.
    pub fn draw<'a>(&self, known: Known<'a>, quantile: f64) -> Option<&'a Contact> {
        let last = known.latest().next()?;
        // The oldest one's mass may include forgotten events.
        let oldest = &known.all[0];
        let gone = || (self.faded(oldest, last.time) - f64::from(last.mass)).exp() * -f64::from(-oldest.mass).exp_m1();
        let least =
            f64::from(last.mass) + if oldest.mass > 0.0 { quantile + (1.0 - quantile) * gone() } else { quantile }.ln();
        known.all.get(known.all.partition_point(|one| one.row < last.row && self.faded(one, last.time) < least))
    }

    /// Appends a contact's details, with the time from it to `other`, or from that to it.
    pub fn describe(&self, contact: &Contact, other: Option<Time>, out: &mut Vec<f32>) {
        let (at, width) = ((contact.row - self.first) as usize, self.encoding.scaled_width());
        let scaled = self.features.range(at * width..(at + 1) * width).copied();
        self.encoding.describe(other.map(|time| time.abs_diff(contact.time)), contact.sent, scaled, out);
    }

    /// Appends the details of no event.
    pub fn describe_nothing(&self, out: &mut Vec<f32>) {
        out.resize(out.len() + self.encoding.width(), 0.0);
    }
}
