//! Each source's latest events as comparisons: it chose this destination over some others that were known by then.

use std::collections::{BTreeSet, VecDeque};

use hashbrown::HashMap;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use crate::learn::triplets::Duel;
use crate::models::{Forgotten, Node, Pair, Time};
use crate::seed::Seed;

#[derive(Clone, Serialize, Deserialize)]
struct Choice {
    time: Time,
    chosen: Node,
    others: Box<[Node]>,
}

#[derive(Clone, Copy)]
pub(super) struct Memory {
    /// A source keeps this many events.
    pub events: usize,
    pub alternatives: usize,
    /// What an event counts beside the source's next.
    pub fade: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Choices {
    /// From the latest.
    by_source: Vec<VecDeque<Choice>>,
    destinations: Vec<Node>,
    observed: u64,
    /// Each destination's place in that list.
    #[serde(skip)]
    places: HashMap<Node, usize>,
    /// The sources whose choices have changed.
    #[serde(skip)]
    pub touched: BTreeSet<Node>,
}

impl Choices {
    /// Makes up what a checkpoint leaves out.
    pub fn restored(mut self) -> Self {
        self.places = self.destinations.iter().copied().zip(0..).collect();
        self.touched = (0..self.by_source.len() as Node).collect();
        self
    }

    pub fn record(&mut self, Pair { src, dst }: Pair, time: Time, memory: Memory, seed: Seed) {
        self.observed += 1;
        let rng = &mut seed.with(self.observed).rng();
        // A few more draws make up for those of the destination itself.
        let drawn = self.destinations.choose_iter(rng).into_iter().flatten().take(4 * memory.alternatives + 4);
        let others = drawn.copied().filter(|&other| other != dst).take(memory.alternatives).collect();
        self.by_source.resize_with(self.by_source.len().max(src as usize + 1), VecDeque::new);
        self.by_source[src as usize].truncate(memory.events - 1);
        self.by_source[src as usize].push_front(Choice { time, chosen: dst, others });
        self.touched.insert(src);
        if self.places.try_insert(dst, self.destinations.len()).is_ok() {
            self.destinations.push(dst);
        }
    }

    fn edit(&mut self, src: Node, edit: impl FnOnce(&mut VecDeque<Choice>)) {
        if let Some(own) = self.by_source.get_mut(src as usize) {
            edit(own);
            self.touched.insert(src);
        }
    }

    pub fn retract(&mut self, Pair { src, dst }: Pair, time: Time) {
        self.edit(src, |own| {
            own.iter().position(|choice| (choice.chosen, choice.time) == (dst, time)).map(|at| own.remove(at));
        });
    }

    /// A forgotten node's number may stay among the alternatives, where it is as good a draw as any.
    pub fn forget(&mut self, forgotten: &Forgotten) {
        forgotten
            .pairs
            .iter()
            .for_each(|pair| self.edit(pair.src, |own| own.retain(|choice| choice.chosen != pair.dst)));
        let mut places = Vec::from_iter(forgotten.destinations.iter().filter_map(|dst| self.places.remove(dst)));
        places.sort_unstable();
        for place in places.into_iter().rev() {
            self.destinations.swap_remove(place);
            self.places.extend(self.destinations.get(place).map(|&moved| (moved, place)));
        }
    }

    pub fn duels(&self, src: Node, fade: f64) -> Vec<Duel> {
        let weights = std::iter::successors(Some(1.0), |weight| Some(weight * fade));
        let each = self.by_source[src as usize].iter().zip(weights).flat_map(|(choice, weight)| {
            choice.others.iter().map(move |&loser| Duel { winner: choice.chosen, loser, weight })
        });
        each.collect()
    }

    /// In order.
    pub fn partners(&self, src: Node) -> Vec<Node> {
        let mut partners = Vec::from_iter(self.by_source[src as usize].iter().map(|choice| choice.chosen));
        partners.sort_unstable();
        partners.dedup();
        partners
    }
}
