//! A list for each of some rows, all in one allocation.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Lists<T> {
    pub starts: Vec<usize>,
    pub items: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { starts: vec![0], items: Vec::new() }
    }
}

impl<T> Lists<T> {
    /// Each item goes to the row that it comes with, after those before it.
    pub fn grouped(rows: usize, all: impl Iterator<Item = (usize, T)> + Clone) -> Self
    where
        T: Clone + Default,
    {
        let mut starts = vec![0; rows + 1];
        all.clone().for_each(|(row, _)| starts[row + 1] += 1);
        (0..rows).for_each(|row| starts[row + 1] += starts[row]);
        let (mut items, mut next) = (vec![T::default(); starts[rows]], starts.clone());
        for (row, item) in all {
            items[next[row]] = item;
            next[row] += 1;
        }
        Self { starts, items }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = T>) {
        self.items.extend(row);
        self.starts.push(self.items.len());
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where a row's items are among all.
    #[inline(always)]
    pub fn places(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[T] {
        &self.items[self.places(row)]
    }
}

impl<T, R: IntoIterator<Item = T>> FromIterator<R> for Lists<T> {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut lists = Self::default();
        rows.into_iter().for_each(|row| lists.push(row));
        lists
    }
}
