//! Items that may each be there several times.

use std::collections::HashMap;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Bag<T: Hash + Eq>(HashMap<T, usize, foldhash::fast::RandomState>);

impl<T: Hash + Eq> Default for Bag<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Hash + Eq> Bag<T> {
    /// There must be at least one copy.
    pub fn add(&mut self, item: T, copies: usize) {
        *self.0.entry(item).or_default() += copies;
    }

    /// Takes one copy out, and tells whether there was one.
    pub fn take(&mut self, item: T) -> bool {
        let Some(copies) = self.0.get_mut(&item) else { return false };
        *copies -= 1;
        if *copies == 0 {
            self.0.remove(&item);
        }
        true
    }

    /// Each item with its number of copies, in any order.
    pub fn iter(&self) -> impl Iterator<Item = (&T, &usize)> {
        self.0.iter()
    }
}

impl<T: Hash + Eq> FromIterator<T> for Bag<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut bag = Self::default();
        items.into_iter().for_each(|item| bag.add(item, 1));
        bag
    }
}
