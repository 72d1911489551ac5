//! The threads that a model may use when one copy of it serves a whole process.

use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::control::{Control, Progress, lock};
use crate::error::Result;

/// Lists with fewer entries in all are not worth waking another thread for.
const SHARED_ENTRIES: usize = 1 << 14;

pub(crate) struct Crew {
    threads: usize,
    /// Started on first use. If it cannot start, the caller does the work alone.
    pool: OnceLock<Option<ThreadPool>>,
    control: Control,
}

/// Working memory, one piece for each thread that needs some. A clone has none.
#[derive(Default)]
pub(crate) struct Spare<S>(Mutex<Vec<S>>);

impl<S> Clone for Spare<S> {
    fn clone(&self) -> Self {
        Self(Mutex::default())
    }
}

impl<S: Default> Spare<S> {
    pub fn with<T>(&self, work: impl FnOnce(&mut S) -> T) -> T {
        let mut piece = lock(&self.0).pop().unwrap_or_default();
        let outcome = work(&mut piece);
        lock(&self.0).push(piece);
        outcome
    }
}

impl Crew {
    pub fn new(threads: usize, control: Control) -> Self {
        Self { threads, pool: OnceLock::new(), control }
    }

    fn pool(&self) -> Option<&ThreadPool> {
        let start = || ThreadPoolBuilder::new().num_threads(self.threads).build().ok();
        (self.threads > 1).then(|| self.pool.get_or_init(start).as_ref()).flatten()
    }

    /// A crew of the caller alone.
    pub fn alone(&self) -> Self {
        Self::new(1, self.control.clone())
    }

    /// Does work with many short maps on one of the threads, so that none of them waits for a thread to wake.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match self.pool() {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// The outcomes are in the order of the items, whichever thread made them.
    pub fn map<T: Send, U: Send>(&self, items: impl IntoIterator<Item = T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
        let items: Vec<T> = items.into_iter().collect();
        match (items.len() > 1).then(|| self.pool()).flatten() {
            Some(pool) => pool.install(|| items.into_par_iter().with_max_len(4).map(&work).collect()),
            None => items.into_iter().map(work).collect(),
        }
    }

    /// As [`map`](Self::map), for light work on lists with this many entries in all.
    pub fn map_lists<T: Send, U: Send>(
        &self,
        entries: usize,
        lists: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> U + Sync,
    ) -> Vec<U> {
        if entries < SHARED_ENTRIES { lists.into_iter().map(work).collect() } else { self.map(lists, work) }
    }

    /// Shows how far some long work has come, and fails if the run was cancelled.
    pub fn show(&self, stage: &'static str, done: usize, total: usize) -> Result<()> {
        self.control.show_aside(Some(Progress { stage, done: done as u64, total: total as u64 }))
    }

    /// Goes back to showing the run's own stage.
    pub fn finish(&self) -> Result<()> {
        self.control.show_aside(None)
    }

    pub fn note(&self, note: String) {
        self.control.note(note);
    }

    pub fn check(&self) -> Result<()> {
        self.control.check()
    }
}
