//! A hash index over a list.
//!
//! Keeping history is bound by memory latency. Unlike a library's table, this one can say which
//! memory a lookup will need, so the misses of many lookups overlap.

use std::hint::select_unpredictable;

use prefetch_index::prefetch_index;

/// Open addressing, at most half full. A slot holds a position plus one in its low bits, and
/// spare bits of the hash in the rest. Lists hold fewer than 2^31 items.
#[derive(Default)]
pub(crate) struct Index {
    slots: Vec<u32>,
}

impl Index {
    pub const fn new() -> Self {
        Self { slots: Vec::new() }
    }

    #[inline]
    fn mask(&self) -> u32 {
        self.slots.len().wrapping_sub(1) as u32
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.slots.len() as u64) >> 32) as usize
    }

    /// The position for which `is_match` holds.
    #[inline]
    pub fn find(&self, hash: u64, is_match: impl Fn(usize) -> bool) -> Option<usize> {
        let (mask, mut at) = (self.mask(), self.home(hash));
        loop {
            let slot = *self.slots.get(at).filter(|&&slot| slot != 0)?;
            if (slot ^ hash as u32) & !mask == 0 && is_match((slot & mask) as usize - 1) {
                return Some((slot & mask) as usize - 1);
            }
            at = (at + 1) & mask as usize;
        }
    }

    /// Indexes the last of `len` items, or all of them afresh if there is no room.
    #[inline]
    pub fn push(&mut self, len: usize, hash_of: impl Fn(usize) -> u64) {
        if 2 * len <= self.slots.len() {
            return self.insert(hash_of(len - 1), len - 1);
        }
        self.rebuild(len, hash_of);
    }

    #[inline(never)]
    pub fn rebuild(&mut self, len: usize, hash_of: impl Fn(usize) -> u64) {
        self.slots = vec![0; (2 * len).next_power_of_two()];
        for position in 0..len {
            self.prefetch(hash_of((position + 16).min(len - 1)));
            self.insert(hash_of(position), position);
        }
    }

    #[inline]
    fn insert(&mut self, hash: u64, position: usize) {
        let (mask, mut at) = (self.mask(), self.home(hash));
        while self.slots[at] != 0 {
            at = (at + 1) & mask as usize;
        }
        self.slots[at] = (hash as u32 & !mask) | (position as u32 + 1);
    }

    fn slot_of(&self, hash: u64, position: usize) -> usize {
        let (mask, home) = (self.mask(), self.home(hash));
        let mut slots = (home..).map(|at| at & mask as usize).take(self.slots.len());
        slots.find(|&at| (self.slots[at] & mask) as usize == position + 1).expect("the item is indexed")
    }

    /// Takes an item out, and moves those after it back so that no search ends early.
    pub fn remove(&mut self, position: usize, hash_of: impl Fn(usize) -> u64) {
        let (mask, mut hole) = (self.mask() as usize, self.slot_of(hash_of(position), position));
        let mut at = (hole + 1) & mask;
        while self.slots[at] != 0 {
            let home = self.home(hash_of((self.slots[at] as usize & mask) - 1));
            if at.wrapping_sub(home) & mask >= at.wrapping_sub(hole) & mask {
                self.slots[std::mem::replace(&mut hole, at)] = self.slots[at];
            }
            at = (at + 1) & mask;
        }
        self.slots[hole] = 0;
    }

    /// Follows an item to a position that no other has.
    pub fn relocate(&mut self, hash: u64, from: usize, to: usize) {
        let at = self.slot_of(hash, from);
        self.slots[at] = (self.slots[at] & !self.mask()) | (to as u32 + 1);
    }

    /// The slots, or an empty one. Fetching through an empty list's pointer would walk the page tables.
    #[inline]
    fn mapped(&self) -> &[u32] {
        select_unpredictable(self.slots.is_empty(), &[0], &self.slots)
    }

    /// Starts fetching the slot that a lookup will read first.
    #[inline]
    pub fn prefetch(&self, hash: u64) {
        prefetch_index(self.mapped(), self.home(hash));
    }

    /// Where a lookup will probably end, judged from two slots and without a branch.
    #[inline]
    pub fn guess(&self, hash: u64) -> usize {
        let (mask, at) = (self.mask(), self.home(hash));
        let [first, second] = [at, (at + 1) & (self.mapped().len() - 1)].map(|at| self.mapped()[at]);
        let position =
            |slot: u32, otherwise| select_unpredictable((slot ^ hash as u32) & !mask == 0, slot & mask, otherwise);
        position(first, position(second, 0)).saturating_sub(1) as usize
    }
}
