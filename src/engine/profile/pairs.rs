//! One shard's pairs, and the counts that follow from when each first and last occurred.
//!
//! A profile never lists a source's pairs, so one flat table does, with fewer cache misses than the history.

use prefetch_index::prefetch_index;

use super::calendar::{Calendar, Slot, Stretch};
use crate::engine::steps::Step;
use crate::event::{Node, Pair, room_for};
use crate::history::{Destinations, Index, Shard};
use crate::ids::NodeSet;
use crate::plan::{Plan, Positives, SelfPairs};
use crate::report::Exhaustive;

/// Lookups are made in groups whose memory is touched first, so that cache misses overlap.
const GROUP: usize = 64;

#[derive(Clone, Copy)]
struct Life {
    pair: u64,
    first: Slot,
    last: Slot,
}

/// A pair of an interval, at its first event there. It sorts by source.
#[derive(Clone, Copy)]
struct Arrival {
    src: Node,
    is_loop: bool,
    seen: bool,
    is_offered: bool,
}

#[derive(Default)]
pub(super) struct Sums {
    pub exhaustive: Exhaustive,
    /// New and repeated pairs, by period.
    pub periods: Vec<[u64; 2]>,
    /// By first bin, and then by how many bins later the last is.
    pub lifetimes: Vec<Vec<u64>>,
    /// Each node's distinct destinations, and its distinct sources.
    pub degrees: [Vec<u32>; 2],
}

impl Sums {
    /// Both must be finished, so that their lists are equally long.
    pub fn add(mut self, other: Self) -> Self {
        fn each<'a, T: std::ops::AddAssign + 'a>(
            own: impl Iterator<Item = &'a mut T>,
            theirs: impl Iterator<Item = T>,
        ) {
            own.zip(theirs).for_each(|(sum, count)| *sum += count);
        }
        self.exhaustive.add(&other.exhaustive);
        each(self.periods.iter_mut().flatten(), other.periods.into_iter().flatten());
        each(self.lifetimes.iter_mut().flatten(), other.lifetimes.into_iter().flatten());
        each(self.degrees.iter_mut().flatten(), other.degrees.into_iter().flatten());
        self
    }
}

pub(super) struct Pairs {
    shard: Shard,
    lives: Vec<Life>,
    index: Index,
    /// The sources' degrees and `looped` cover this many of the pairs.
    counted: usize,
    looped: NodeSet,
    rows: Vec<u32>,
    arrivals: Vec<Arrival>,
    sums: Sums,
}

#[inline]
fn hash(pair: u64) -> u64 {
    let product = u128::from(pair) * 0x9E37_79B9_7F4A_7C15;
    ((product >> 64) as u64 ^ product as u64).wrapping_mul(0xD6E8_FEB8_6659_FD93)
}

impl Pairs {
    pub fn new(shard: Shard) -> Self {
        let (lives, rows, arrivals) = (Vec::new(), Vec::new(), Vec::new());
        let (looped, sums) = Default::default();
        Self { shard, lives, index: Index::new(), counted: 0, looped, rows, arrivals, sums }
    }

    /// Records an event, and gives its pair's life before it.
    #[inline]
    fn touch(&mut self, pair: u64, slot: Slot) -> Option<Life> {
        let Self { lives, index, .. } = self;
        let Some(at) = index.find(hash(pair), |at| lives[at].pair == pair) else {
            lives.push(Life { pair, first: slot, last: slot });
            index.push(lives.len(), |at| hash(lives[at].pair));
            return None;
        };
        let before = lives[at];
        lives[at].last = slot;
        Some(before)
    }

    pub fn record(&mut self, step: &Step, stretches: &[Stretch], offered: &Destinations, plan: &Plan) {
        let (events, mut rows) = (&step.events, std::mem::take(&mut self.rows));
        let (Some(first), Some(last)) = (stretches.first(), stretches.last()) else { return };
        self.sums.periods.resize(last.period + 1, [0; 2]);
        self.shard.select(&events.src, &mut rows);
        if step.interval.is_some() {
            self.count_degrees(room_for(&events.src));
        }
        let mut stretch = 0;
        for group in rows.chunks(GROUP) {
            let hashes = group.iter().map(|&row| hash(events.pair(row as usize).packed()));
            hashes.clone().for_each(|hash| self.index.prefetch(hash));
            hashes.for_each(|hash| prefetch_index(&self.lives, self.index.guess(hash)));
            for row in group.iter().map(|&row| row as usize) {
                stretch += stretches[stretch..].iter().take_while(|stretch| stretch.rows.end <= row).count();
                let (&Stretch { slot, period, period_slot, .. }, pair) = (&stretches[stretch], events.pair(row));
                let before = self.touch(pair.packed(), slot);
                let is_first_since = |slot| before.is_none_or(|life| life.last < slot);
                self.sums.periods[period][usize::from(before.is_some())] += u64::from(is_first_since(period_slot));
                if step.interval.is_some() {
                    let (seen, is_offered) =
                        (before.is_some_and(|life| life.first < first.slot), offered.contains(pair.dst));
                    let arrives = is_first_since(first.slot);
                    let Exhaustive { seen: old, unseen, cold, .. } = &mut self.sums.exhaustive;
                    let class = if !is_offered {
                        cold
                    } else if seen {
                        &mut old.positives
                    } else {
                        &mut unseen.positives
                    };
                    *class += u64::from(arrives || plan.positives == Positives::Events);
                    self.arrivals.extend(arrives.then_some(Arrival {
                        src: pair.src,
                        is_loop: pair.src == pair.dst,
                        seen,
                        is_offered,
                    }));
                }
            }
        }
        self.rows = rows;
        self.count_negatives(offered, plan.self_pairs);
    }

    fn count_degrees(&mut self, nodes: usize) {
        let degrees = &mut self.sums.degrees[0];
        for Pair { src, dst } in self.lives[self.counted..].iter().map(|life| Pair::unpack(life.pair)) {
            degrees.resize(degrees.len().max(src as usize + 1), 0);
            degrees[src as usize] += 1;
            self.looped.extend((src == dst).then_some(src));
        }
        degrees.resize(degrees.len().max(nodes), 0);
        self.counted = self.lives.len();
    }

    /// A source with a positive has every destination as a negative, less its links and perhaps itself.
    fn count_negatives(&mut self, offered: &Destinations, self_pairs: SelfPairs) {
        self.arrivals.retain(|arrival| arrival.is_offered);
        self.arrivals.sort_unstable_by_key(|arrival| arrival.src);
        for links in self.arrivals.chunk_by(|a, b| a.src == b.src) {
            let (src, sums) = (links[0].src, &mut self.sums.exhaustive);
            let drops_itself =
                self_pairs == SelfPairs::Drop && offered.contains(src) && !links.iter().any(|link| link.is_loop);
            let all = (offered.list().len() - links.len()) as u64 - u64::from(drops_itself);
            let seen = u64::from(self.sums.degrees[0][src as usize])
                - links.iter().filter(|link| link.seen).count() as u64
                - u64::from(drops_itself && self.looped.contains(src));
            sums.queries += 1;
            sums.seen.negatives += seen;
            sums.unseen.negatives += all - seen;
        }
        self.arrivals.clear();
    }

    pub fn finish(mut self, calendar: &Calendar, nodes: usize) -> Sums {
        self.count_degrees(nodes);
        let (bins, mut sums) = (calendar.bins.len() - 1, self.sums);
        sums.lifetimes = (0..bins).map(|first| vec![0; bins - first]).collect();
        sums.degrees[1] = vec![0; nodes];
        for life in self.lives {
            let [first, last] = [life.first, life.last].map(|slot| usize::from(calendar.bin_of[slot as usize]));
            sums.lifetimes[first][last - first] += 1;
            sums.degrees[1][Pair::unpack(life.pair).dst as usize] += 1;
        }
        sums
    }
}
