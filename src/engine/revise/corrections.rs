//! Matching retractions with their events, and working out what the history is without those.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{Boundary, Revision};
use crate::bag::Bag;
use crate::error::Result;
use crate::event::{Events, Node, Pair, Retraction, Time, room_for};
use crate::history::{Entry, Finding, Ledger, Restated};
use crate::ids::{End, Key, Numbering};
use crate::report::Retractions;

type Map<K, V> = HashMap<K, V, foldhash::fast::RandomState>;

/// Retractions by the time from which they apply.
pub(in crate::engine) type Pending<Id = Key> = BTreeMap<Time, Vec<(Id, Id, Time)>>;

/// How many events each node has in some role.
#[derive(Default, Serialize, Deserialize)]
struct Counts(Vec<u64>);

impl Counts {
    fn add(&mut self, nodes: &[Node]) {
        self.0.resize(self.0.len().max(room_for(nodes)), 0);
        nodes.iter().for_each(|&node| self.0[node as usize] += 1);
    }

    /// Gives the nodes that are left with none.
    fn take(&mut self, nodes: &[Node]) -> Vec<Node> {
        let is_last = |node: &Node| {
            self.0[*node as usize] -= 1;
            self.0[*node as usize] == 0
        };
        nodes.iter().copied().filter(is_last).collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(in crate::engine) struct Corrections {
    horizon: Time,
    undirected: bool,
    /// Keys do not last, so a checkpoint stores these apart.
    #[serde(skip)]
    pub pending: Pending,
    /// Those that name events of the interval that is about to be made.
    #[serde(skip)]
    within: Vec<(Key, Key, Time)>,
    /// Every retraction that applies before this time has been dealt with.
    until: Option<Time>,
    #[serde(skip)]
    ledger: Ledger,
    /// The ledger's events in order of time, and the copies among them that were retracted.
    queue: VecDeque<Entry>,
    cancelled: Bag<Entry>,
    /// Of the events past the horizon: each pair's last time, and the last of all.
    settled: Map<u64, Time>,
    settled_now: Option<Time>,
    events_by_end: [Counts; 2],
    pub counts: Retractions,
}

impl Corrections {
    pub fn new(horizon: Time, undirected: bool) -> Self {
        Self { horizon, undirected, ..Self::default() }
    }

    /// Fills the ledger of a value that was read from a checkpoint.
    pub fn reopen(&mut self) {
        self.queue.iter().for_each(|&entry| self.ledger.change(entry, 1));
        self.cancelled.iter().for_each(|(&entry, &copies)| self.ledger.change(entry, -(copies as isize)));
    }

    /// It applies from its `at`, but not before its event or before `earliest`.
    pub fn expect(&mut self, Retraction { src, dst, time, at, .. }: Retraction, earliest: Time) {
        let from = at.unwrap_or(earliest).max(earliest).max(time);
        match time >= from.saturating_sub(self.horizon) {
            true => {
                self.pending.entry(from).or_default().push((src, dst, time));
                self.counts.pending += 1;
            }
            false => self.counts.past_horizon += 1,
        }
    }

    pub fn remember(&mut self, events: &Events) {
        self.events_by_end.iter_mut().zip([&events.src, &events.dst]).for_each(|(counts, nodes)| counts.add(nodes));
        for entry in events.pairs().map(Pair::packed).zip(events.time.iter().copied()) {
            self.ledger.change(entry, 1);
            match self.queue.back() {
                Some(last) if entry.1 < last.1 => {
                    self.queue.insert(self.queue.partition_point(|other| other.1 <= entry.1), entry)
                }
                _ => self.queue.push_back(entry),
            }
        }
    }

    /// The retractions whose nodes are known, with their reverses if `undirected`, in order.
    pub fn entries(retractions: &[(Key, Key, Time)], numbering: &Numbering, undirected: bool) -> Vec<Entry> {
        let mut entries = Vec::new();
        for &(src, dst, time) in retractions {
            let Some((src, dst)) = numbering.find(src, End::Source).zip(numbering.find(dst, End::Destination)) else {
                continue;
            };
            entries.push((Pair { src, dst }.packed(), time));
            entries.extend((undirected && src != dst).then(|| (Pair { src: dst, dst: src }.packed(), time)));
        }
        entries.sort_unstable();
        entries
    }

    fn count(&mut self, asked: usize, matched: impl Iterator<Item = Pair>) {
        let matched = matched.filter(|pair| !self.undirected || pair.src <= pair.dst).count();
        self.counts.pending -= asked as u64;
        self.counts.applied += matched as u64;
        self.counts.unmatched += (asked - matched) as u64;
    }

    /// Applies the retractions that are known before the boundary's end to the events before it.
    pub fn revise(&mut self, boundary: Boundary, numbering: &Numbering) -> Result<Option<Revision>> {
        if Some(boundary.end) <= self.until {
            return Ok(None);
        }
        self.until = Some(boundary.end);
        let later = self.pending.split_off(&boundary.end);
        let due = std::mem::replace(&mut self.pending, later).into_values().flatten();
        let (within, earlier): (Vec<_>, Vec<_>) = due.partition(|retraction| retraction.2 >= boundary.next);
        self.within = within;
        let asked = Self::entries(&earlier, numbering, self.undirected);
        let revision = self.ledger.ask(&asked).map(|findings| self.apply(&asked, &findings))?;
        self.count(earlier.len(), revision.retracted.pairs());
        self.settle(boundary.end.saturating_sub(self.horizon));
        Ok(Some(revision).filter(|revision| !revision.retracted.is_empty()))
    }

    fn apply(&mut self, asked: &[Entry], findings: &[(u64, Finding)]) -> Revision {
        let (mut revision, mut unmatched, mut left) = (Revision::default(), Bag::default(), Map::default());
        for &(pair, finding) in findings {
            match finding {
                Finding::Unmatched(time, copies) => unmatched.add((pair, time), copies),
                Finding::Left { first, last, .. } => _ = left.insert(pair, (first, last)),
            }
        }
        let matched: Vec<Entry> = asked.iter().copied().filter(|&entry| !unmatched.take(entry)).collect();
        for of_pair in matched.chunk_by(|a, b| a.0 == b.0) {
            let (pair, settled, left) =
                (Pair::unpack(of_pair[0].0), self.settled.get(&of_pair[0].0).copied(), left.get(&of_pair[0].0));
            let (first, last) =
                (left.filter(|_| settled.is_none()).map(|left| left.0), settled.max(left.map(|left| left.1)));
            revision.restated.push(Restated { pair, retracted: of_pair.len() as u32, first, last });
            revision.gone_from_pools.1.extend(Some(pair).filter(|_| last.is_none()));
        }
        for &entry in &matched {
            self.ledger.change(entry, -1);
            self.cancelled.add(entry, 1);
            revision.retracted.push(Pair::unpack(entry.0), entry.1);
        }
        revision.retracted.sort();
        while self.queue.pop_back_if(|entry| self.cancelled.take(*entry)).is_some() {}
        revision.now = self.settled_now.max(self.queue.back().map(|entry| entry.1));
        revision.gone_from_pools.0 = self.events_by_end[0].take(&revision.retracted.src);
        revision.gone_destinations = self.events_by_end[1].take(&revision.retracted.dst);
        revision
    }

    /// Takes the events that no retraction can reach any more out of the ledger.
    fn settle(&mut self, before: Time) {
        while let Some(entry) = self.queue.pop_front_if(|entry| entry.1 < before) {
            if !self.cancelled.take(entry) {
                self.ledger.change(entry, -1);
                self.settled.entry(entry.0).and_modify(|last| *last = entry.1.max(*last)).or_insert(entry.1);
                self.settled_now = self.settled_now.max(Some(entry.1));
            }
        }
    }

    /// The rows of an interval's events that were not retracted before it closed, unless all are left.
    pub fn surviving(&mut self, events: &Events, numbering: &Numbering) -> Option<Vec<usize>> {
        let within = Some(std::mem::take(&mut self.within)).filter(|within| !within.is_empty())?;
        let mut asked = Bag::from_iter(Self::entries(&within, numbering, self.undirected));
        let is_retracted = |row: &usize| asked.take((events.pair(*row).packed(), events.time[*row]));
        let (retracted, left): (Vec<usize>, Vec<usize>) = (0..events.len()).partition(is_retracted);
        self.count(within.len(), retracted.into_iter().map(|row| events.pair(row)));
        Some(left)
    }
}
