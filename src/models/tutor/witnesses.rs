//! Telling whether a loaded model is about to score the events that it was fitted on.

use serde::{Deserialize, Serialize};

use super::Event;
use crate::clock::saturate;
use crate::models::{Context, Pair, Time};
use crate::ratio::Ratio;

/// The witnesses are the first few events, and some more that are spread evenly.
const FIRST: usize = 8;
const SPREAD: usize = 56;
/// Fewer could agree by chance.
const LEAST_FOUND: usize = 3;

/// A hash of the two ids in either order, which no option that numbers, mirrors or hides events changes.
fn hash(Pair { src, dst }: Pair, context: &Context) -> u32 {
    context.id_hash(src).wrapping_add(context.id_hash(dst)) as u32
}

/// Some of a fit's events in order, each as its time and the hash of its pair.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Witnesses {
    events: Vec<(Time, u32)>,
    /// The observed events that share a time with one, until their ids can be looked up.
    #[serde(skip)]
    suspects: Vec<(Time, Pair)>,
    #[serde(skip)]
    found: Vec<(Time, u32)>,
}

impl Witnesses {
    pub fn of<F>(past: &[Event<F>], context: &Context) -> Self {
        let (first, rest) = past.split_at(FIRST.min(past.len()));
        let spread = rest.iter().rev().step_by(rest.len().div_ceil(SPREAD).max(1)).rev();
        let mut events: Vec<_> =
            first.iter().chain(spread).map(|event| (event.time, hash(event.pair, context))).collect();
        events.sort_unstable();
        events.dedup();
        Self { events, suspects: Vec::new(), found: Vec::new() }
    }

    pub fn rescale(&mut self, ticks: Ratio) {
        self.events.iter_mut().for_each(|(time, _)| *time = saturate(ticks.floor_of(*time)));
    }

    pub fn observe<F>(&mut self, events: &[Event<F>]) {
        let all = events.iter().map(|event| (event.time, event.pair));
        self.suspects.extend(all.filter(|(time, _)| self.events.binary_search_by_key(time, |one| one.0).is_ok()));
    }

    /// Whether these are the events of the fit, since most witnesses before the interval have been observed.
    pub fn recognise(&mut self, context: &Context) -> bool {
        for suspect in std::mem::take(&mut self.suspects).into_iter().map(|(time, pair)| (time, hash(pair, context))) {
            if self.events.binary_search(&suspect).is_ok() && !self.found.contains(&suspect) {
                self.found.push(suspect);
            }
        }
        let due = self.events.partition_point(|one| one.0 < context.bounds.start);
        self.found.len() >= LEAST_FOUND.max(due / 2)
    }

    /// The time of the fit's last event, if that may be in the interval or later.
    pub fn overlap(&self, context: &Context) -> Option<Time> {
        let through = self.events.last()?.0;
        (through >= context.bounds.start && Some(through) > context.history.now()).then_some(through)
    }
}
