//! Pairs by their last time, then by their destination's last time, then by a count.
//!
//! The three share one integer. Times enter it as their places among the distinct times, which need far fewer bits.

use std::collections::VecDeque;
use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use super::{Base, Context, Events, Forgotten, History, Link, Model, Node, Outcome, Pair, Saved, Setup, Shape, Time};
use crate::event::room_for;

/// The scores of seen pairs have this bit, and their fields lie below it.
const SEEN_BIT: u32 = 62;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Destination {
    count: u64,
    /// Its latest time, and under `--corrections` all that may become so, in order.
    times: Vec<Time>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Heuristic {
    destinations: Vec<Destination>,
    /// The distinct times in order, after so many that are forgotten.
    times: VecDeque<Time>,
    forgotten: u64,
    /// It moves on whenever the times' places do.
    epoch: u64,
    /// How old an event may be when it is retracted.
    reach: Option<Time>,
}

impl Heuristic {
    /// Each time's place from 1, or 0 before them all. The searches go in step, so that their cache misses overlap.
    fn places(&self, times: impl Iterator<Item = Time>) -> Vec<u64> {
        let mut all: Vec<(Time, usize)> = times.map(|time| (time, 0)).collect();
        for group in all.chunks_mut(History::GROUP) {
            let mut left = self.times.len() + 1;
            while left > 1 {
                let half = left / 2;
                for (time, place) in group.iter_mut() {
                    *place += select_unpredictable(self.times[*place + half - 1] <= *time, half, 0);
                }
                left -= half;
            }
        }
        all.into_iter().map(|(_, place)| place as u64).collect()
    }

    fn last(&self, dst: Node) -> Time {
        self.destinations.get(dst as usize).and_then(|known| known.times.last().copied()).unwrap_or(Time::MIN)
    }

    fn unseen(&self, destinations: &[Node]) -> impl Iterator<Item = i64> {
        let places = self.places(destinations.iter().map(|&dst| self.last(dst)));
        destinations.iter().zip(places).map(|(&dst, last)| match last {
            0 => 0,
            _ => {
                let count = self.destinations[dst as usize].count;
                ((self.forgotten + last) << (SEEN_BIT / 2 - 1) | count.min((1 << (SEEN_BIT / 2 - 1)) - 1)) as i64
            }
        })
    }

    fn seen(&self, links: &[&Link]) -> impl Iterator<Item = i64> {
        let time_bits = usize::BITS - self.times.len().leading_zeros();
        let count_bits = SEEN_BIT - 2 * time_bits;
        let places = self.places(links.iter().flat_map(|link| [link.last, self.last(link.dst)]));
        links.iter().enumerate().map(move |(at, link)| {
            let times = places[2 * at] << time_bits | places[2 * at + 1];
            (1 << SEEN_BIT | times << count_bits | u64::from(link.count).min((1 << count_bits) - 1)) as i64
        })
    }
}

impl Model for Heuristic {
    type Score = i64;

    fn start(&mut self, setup: &Setup) -> Outcome {
        self.reach = setup.horizon().map(|horizon| horizon.saturating_mul(2));
        Ok(())
    }

    fn observe(&mut self, events: &Events, _: &History) -> Outcome {
        self.destinations.resize_with(self.destinations.len().max(room_for(&events.dst)), Default::default);
        for (&dst, &time) in events.dst.iter().zip(&events.time) {
            if self.times.back().is_none_or(|&last| last < time) {
                self.times.push_back(time);
            } else if let Some(Err(at)) = (self.times.back() != Some(&time)).then(|| self.times.binary_search(&time)) {
                self.times.insert(at, time);
                self.epoch += 1;
            }
            let Destination { count, times } = &mut self.destinations[dst as usize];
            *count += 1;
            let Some(reach) = self.reach else {
                times.resize(1, time);
                times[0] = times[0].max(time);
                continue;
            };
            times.insert(times.partition_point(|&earlier| earlier <= time), time);
            let settled = times.partition_point(|&earlier| earlier < time.saturating_sub(reach));
            if 2 * settled > times.len() {
                times.drain(..settled - 1);
            }
        }
        if self.times.len() >> (SEEN_BIT / 2) > 0 {
            return Err("it orders 2 billion distinct times at most; use --forget-after".into());
        }
        Ok(())
    }

    fn forget(&mut self, forgotten: &Forgotten, _: &History) -> Outcome {
        forgotten.destinations.iter().for_each(|&dst| self.destinations[dst as usize] = Default::default());
        self.forgotten += self.times.drain(..self.times.partition_point(|&time| time < forgotten.before)).len() as u64;
        if self.forgotten >> (SEEN_BIT / 2) > 0 {
            (self.forgotten, self.epoch) = (0, self.epoch + 1);
        }
        Ok(())
    }

    fn retract(&mut self, events: &Events, _: &History) -> Outcome {
        for (&dst, time) in events.dst.iter().zip(&events.time) {
            let Destination { count, times } = &mut self.destinations[dst as usize];
            *count -= 1;
            times.binary_search(time).into_iter().for_each(|at| _ = times.remove(at));
        }
        Ok(())
    }

    fn save(&mut self) -> Outcome<Vec<u8>> {
        Ok(postcard::to_stdvec(self)?)
    }

    fn restore(&mut self, saved: Saved) -> Outcome {
        *self = postcard::from_bytes(saved.only_state()?)?;
        Ok(())
    }

    fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [i64]) -> Outcome {
        let links: Vec<Option<&Link>> = pairs.iter().map(|&pair| context.history().link(pair)).collect();
        let known: Vec<&Link> = links.iter().flatten().copied().collect();
        let others: Vec<Node> = pairs.iter().zip(&links).filter(|own| own.1.is_none()).map(|own| own.0.dst).collect();
        let (mut seen, mut unseen) = (self.seen(&known), self.unseen(&others));
        let all = links.iter().filter_map(|link| if link.is_some() { seen.next() } else { unseen.next() });
        scores.iter_mut().zip(all).for_each(|(score, own)| *score = own);
        Ok(())
    }

    fn shape(&mut self, _: &Context) -> Outcome<Shape<i64>> {
        Ok(Shape::Sparse(Base::ByEpoch(self.epoch)))
    }

    fn base(&mut self, _: &Context, destinations: &[Node], scores: &mut [i64]) -> Outcome {
        scores.iter_mut().zip(self.unseen(destinations)).for_each(|(score, own)| *score = own);
        Ok(())
    }

    fn exceptions(&mut self, context: &Context, src: Node, scores: &mut Vec<(Node, i64)>) -> Outcome {
        let links: Vec<&Link> = context.history().links(src).collect();
        scores.extend(links.iter().map(|link| link.dst).zip(self.seen(&links)));
        Ok(())
    }
}
