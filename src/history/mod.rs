//! What has happened so far: each pair's first time, last time and count.
//!
//! History is sharded by source. Every model on a worker reads the same shard.

mod agenda;
mod destinations;
mod index;
mod ledger;
mod links;
mod packed;
mod revise;

use std::ops::AddAssign;

use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

pub(crate) use agenda::Agenda;
pub(crate) use destinations::Destinations;
pub(crate) use index::Index;
pub(crate) use ledger::{Entry, Finding, Ledger};
pub use links::Link;
pub(crate) use links::Links;
pub(crate) use packed::unpack;
pub(crate) use revise::Restated;

use crate::event::{Events, Node, Pair, Time};

/// Recording fetches an event's source, index and link in turn, each this many events before the next is needed.
const LEAD: usize = 12;

/// Which sources a worker holds. Nodes are numbered as they appear, so turns spread them evenly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shard {
    /// Of each `round` nodes in a row, it holds `width` from the one at `first`.
    first: u32,
    width: u32,
    round: u32,
    /// 2^64 / round, rounded up: dividing by multiplication is exact for 32-bit nodes.
    reciprocal: u128,
    count: usize,
}

impl Shard {
    pub fn new(index: usize, count: usize) -> Self {
        Self::weighted(index, &vec![1; count])
    }

    /// Each shard holds sources in proportion to its width.
    pub fn weighted(index: usize, widths: &[u32]) -> Self {
        let (first, round) = (widths[..index].iter().sum(), widths.iter().sum::<u32>());
        Self {
            first,
            width: widths[index],
            round,
            reciprocal: (1u128 << 64).div_ceil(round.into()),
            count: widths.len(),
        }
    }

    pub fn count(self) -> usize {
        self.count
    }

    /// A node's round, and its place there counted from this shard's first.
    #[inline]
    fn place(self, src: Node) -> (u32, u32) {
        let round = ((self.reciprocal * u128::from(src)) >> 64) as u32;
        (round, (src - round * self.round).wrapping_sub(self.first))
    }

    /// Another shard's node gets the last slot of its round.
    #[inline]
    fn slot(self, src: Node) -> usize {
        let (round, place) = self.place(src);
        round as usize * self.width as usize + place.min(self.width - 1) as usize
    }

    fn node(self, slot: usize) -> Node {
        slot as Node / self.width * self.round + self.first + slot as Node % self.width
    }

    #[inline]
    pub fn owns(self, src: Node) -> bool {
        self.place(src).1 < self.width
    }

    /// Replaces `rows` with the positions in `sources` that this shard owns.
    pub fn select(self, sources: &[Node], rows: &mut Vec<u32>) {
        rows.resize(sources.len(), 0);
        let mut kept = 0;
        for (row, &src) in sources.iter().enumerate() {
            rows[kept] = row as u32;
            kept += usize::from(self.owns(src));
        }
        rows.truncate(kept);
    }
}

/// Sums over the pairs of all workers.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pairs: u64,
    events: u64,
    /// Each repeated pair's mean gap, in fixed point so that the order of adding does not matter.
    gaps: u128,
}

impl Totals {
    const FRACTION_BITS: u32 = 30;

    /// The number of distinct pairs.
    pub fn pairs(&self) -> u64 {
        self.pairs
    }

    /// The number of those pairs' events.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// The mean over all pairs of the mean time between a pair's events, in whole ticks.
    /// A pair that never repeated counts as 0.
    pub fn mean_gap(&self) -> u64 {
        (self.gaps.checked_div(self.pairs.into()).unwrap_or(0) >> Self::FRACTION_BITS) as u64
    }

    fn replace(&mut self, before: &Link, after: &Link) {
        // Rounding up keeps a mean that is a whole number from falling just short of it.
        let gap = |link: &Link| match link.count {
            0 | 1 => 0,
            count => (u128::from(link.last.abs_diff(link.first)) << Self::FRACTION_BITS).div_ceil((count - 1).into()),
        };
        self.pairs = self.pairs + u64::from(after.count > 0) - u64::from(before.count > 0);
        self.events = self.events + u64::from(after.count) - u64::from(before.count);
        self.gaps = self.gaps + gap(after) - gap(before);
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.pairs += other.pairs;
        self.events += other.events;
        self.gaps += other.gaps;
    }
}

/// One worker's share of the past, as models may see it.
///
/// It holds the pairs of the sources that this worker is asked to score.
pub struct History {
    shard: Shard,
    sources: Vec<Links>,
    events: u64,
    now: Option<Time>,
    totals: Option<Totals>,
    /// The packed pairs, if they are to be forgotten.
    agenda: Option<Agenda<u64>>,
    rows: Vec<u32>,
    /// The slots, destinations and times of the events that are being recorded.
    owned: Vec<(u32, Node, Time)>,
}

impl History {
    /// The number of pairs to [`warm`](Self::warm) at a time.
    pub(crate) const GROUP: usize = 64;

    pub(crate) fn new(shard: Shard, keep_totals: bool, forgets: bool) -> Self {
        let totals = keep_totals.then(Totals::default);
        Self {
            shard,
            sources: Vec::new(),
            events: 0,
            now: None,
            totals,
            agenda: forgets.then(Agenda::default),
            rows: Vec::new(),
            owned: Vec::new(),
        }
    }

    /// What is known of a pair, if it has occurred.
    pub fn link(&self, pair: Pair) -> Option<&Link> {
        self.source(pair.src).get(pair.dst).filter(|link| link.count > 0)
    }

    /// The pairs of a source, in the order in which they first occurred unless some have left.
    pub fn links(&self, src: Node) -> impl Iterator<Item = &Link> {
        self.source(src).all().iter().filter(|link| link.count > 0)
    }

    /// Whether this worker holds the source. A model need only keep state for those that it does.
    pub fn owns(&self, src: Node) -> bool {
        self.shard.owns(src)
    }

    /// The number of events so far on all workers, less those that were retracted.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// The time of the latest event, on any worker.
    pub fn now(&self) -> Option<Time> {
        self.now
    }

    pub(crate) fn shard(&self) -> Shard {
        self.shard
    }

    /// This worker's part of the totals, if they are kept.
    pub(crate) fn own_totals(&self) -> Option<Totals> {
        self.totals
    }

    /// A source's pairs, with those that are hidden from models.
    #[inline]
    pub(crate) fn source(&self, src: Node) -> &Links {
        static NONE: Links = Links::new();
        self.sources.get(self.shard.slot(src)).filter(|_| self.owns(src)).unwrap_or(&NONE)
    }

    fn make_room(&mut self, highest: Node) {
        let needed = (self.shard.place(highest).0 as usize + 1) * self.shard.width as usize;
        if needed > self.sources.len() {
            self.sources.resize_with(needed, Links::new);
        }
    }

    /// Marks pairs as seen without letting models know of them.
    pub(crate) fn record_hidden(&mut self, pairs: &[Pair]) {
        let shard = self.shard;
        for pair in pairs.iter().filter(|pair| shard.owns(pair.src)) {
            self.make_room(pair.src);
            self.sources[shard.slot(pair.src)].hide(pair.dst);
        }
    }

    /// Records events, and tells `changed` each owned one's source, degree and link before and after.
    pub(crate) fn record(&mut self, events: &Events, mut changed: impl FnMut(Node, usize, &Link, &Link)) {
        self.events += events.len() as u64;
        self.now = self.now.max(events.time.last().copied());
        self.make_room(events.src.iter().copied().max().unwrap_or(0));
        let Self { shard, sources, rows, owned, totals, agenda, .. } = self;
        shard.select(&events.src, rows);
        owned.clear();
        let own = |row: usize| (shard.slot(events.src[row]) as u32, events.dst[row], events.time[row]);
        owned.extend(rows.iter().map(|&row| own(row as usize)));
        for (at, &(slot, dst, time)) in owned.iter().enumerate() {
            if let Some(later) = owned.get(at..=at + 3 * LEAD) {
                prefetch_index(&sources[..], later[3 * LEAD].0 as usize);
                sources[later[2 * LEAD].0 as usize].prefetch(later[2 * LEAD].1);
                sources[later[LEAD].0 as usize].prefetch_link(later[LEAD].1);
            }
            let (src, links) = (events.src[rows[at] as usize], &mut sources[slot as usize]);
            let (before, after) = links.record(dst, time);
            if let Some(totals) = totals {
                totals.replace(&before, &after);
            }
            if let Some(agenda) = agenda.as_mut().filter(|_| before.count == 0) {
                agenda.add(after.last, Pair { src, dst }.packed());
            }
            changed(src, links.all().len(), &before, &after);
        }
    }

    /// The links of each of `sources` in turn, fetching those to come, and their lists if `whole`.
    pub(crate) fn each<'a, T>(
        &'a self,
        sources: &'a [T],
        node: impl Fn(&T) -> Node,
        whole: bool,
    ) -> impl Iterator<Item = (&'a T, &'a Links)> {
        sources.iter().enumerate().map(move |(at, source)| {
            sources
                .get(at + 12)
                .into_iter()
                .for_each(|later| prefetch_index(&self.sources, self.shard.slot(node(later))));
            sources
                .get(at + 6)
                .filter(|_| whole)
                .into_iter()
                .for_each(|later| self.source(node(later)).prefetch_list());
            (source, self.source(node(source)))
        })
    }

    /// Brings the memory that looking these pairs up will need into the cache.
    #[inline(never)]
    pub(crate) fn warm(&self, pairs: impl Iterator<Item = Pair> + Clone) {
        for pair in pairs.clone() {
            prefetch_index(&self.sources, self.shard.slot(pair.src));
        }
        for pair in pairs.clone() {
            self.sources.get(self.shard.slot(pair.src)).inspect(|links| links.prefetch(pair.dst));
        }
        for pair in pairs {
            self.sources.get(self.shard.slot(pair.src)).inspect(|links| links.prefetch_link(pair.dst));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Shard;

    #[test]
    fn shards_divide_exactly_up_to_the_last_node() {
        for count in [1, 2, 3, 7, 64, 1000] {
            for node in (0..2000).chain(u32::MAX - 2000..=u32::MAX) {
                let shard = Shard::new((node % count) as usize, count as usize);
                assert!(shard.owns(node));
                assert_eq!(shard.slot(node), (node / count) as usize);
            }
        }
    }

    #[test]
    fn each_node_is_in_one_weighted_shard() {
        let shards = [0, 1, 2].map(|index| Shard::weighted(index, &[3, 3, 4]));
        for node in (0..2000).chain(u32::MAX - 2000..=u32::MAX) {
            let own: Vec<_> =
                shards.iter().filter(|shard| shard.owns(node)).map(|shard| shard.node(shard.slot(node))).collect();
            assert_eq!(own, [node]);
        }
    }
}
