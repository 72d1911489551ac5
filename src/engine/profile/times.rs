//! How events lie in time: ties, granularity and self-loops.

use crate::event::{Events, Time};

/// Under `--undirected` an event comes with its reverse, so events are counted in halves.
const WHOLE: u64 = 2;

#[derive(Default)]
pub(super) struct Times {
    halves_of_one: u64,
    now: Option<Time>,
    /// In halves: the events at `now`, the most at any earlier time, and the earlier ones that share a time.
    at_once: u64,
    most: u64,
    tied: u64,
    pub distinct: u64,
    /// The greatest common divisor of the gaps, or 0 if there is none.
    pub granularity: u64,
    pub self_loops: u64,
}

impl Times {
    pub fn new(undirected: bool) -> Self {
        Self { halves_of_one: if undirected { 1 } else { WHOLE }, ..Self::default() }
    }

    pub fn add(&mut self, events: &Events) {
        let Some(&first) = events.time.first() else { return };
        self.distinct += u64::from(self.now.is_none());
        let mut now = self.now.unwrap_or(first);
        for (pair, &time) in events.pairs().zip(&events.time) {
            if self.granularity != 1 && !time.abs_diff(now).is_multiple_of(self.granularity) {
                self.granularity = num_integer::gcd(time.abs_diff(now), self.granularity);
            }
            // Whether the time moves on is hard to predict, so it is a factor and not a branch.
            let (moved, is_loop) = (u64::from(time != now), pair.src == pair.dst);
            self.distinct += moved;
            self.tied += moved * u64::from(self.at_once > WHOLE) * self.at_once;
            self.most = self.most.max(self.at_once);
            self.at_once = (1 - moved) * self.at_once + if is_loop { WHOLE } else { self.halves_of_one };
            self.self_loops += u64::from(is_loop);
            now = time;
        }
        self.now = Some(now);
    }

    /// The events that share their time with another.
    pub fn tied(&self) -> u64 {
        (self.tied + if self.at_once > WHOLE { self.at_once } else { 0 }) / WHOLE
    }

    pub fn most_at_once(&self) -> u64 {
        self.most.max(self.at_once) / WHOLE
    }
}
