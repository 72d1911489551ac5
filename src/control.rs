//! Watching and cancelling a run from another thread.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};

/// Notes past this many unread ones are dropped.
const MOST_NOTES: usize = 100;

/// A handle on a run. Its clones refer to the same run.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<State>);

#[derive(Debug, Default)]
struct State {
    cancelled: AtomicBool,
    stopping: AtomicBool,
    /// Whether the run winds down by itself once it is asked to stop.
    winds_down: AtomicBool,
    notes: Mutex<Vec<String>>,
    stage: Mutex<(&'static str, u64)>,
    done: AtomicU64,
    /// Work that interrupts the stage, and is shown in its place.
    aside: Mutex<Option<Progress>>,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What the run is doing, such as `reading` or `evaluating`.
    pub stage: &'static str,
    /// The work done in this stage.
    pub done: u64,
    /// All of this stage's work, or 0 if that is unknown.
    pub total: u64,
}

impl Control {
    /// Asks the run to stop soon, with [`Error::Interrupted`].
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    /// Asks a live stream to shut down cleanly: it publishes what has closed, and writes its checkpoint.
    /// Any other run is cancelled, and so is a stream that is asked twice.
    pub fn stop(&self) {
        if self.0.stopping.swap(true, Relaxed) {
            self.cancel();
        } else if self.0.winds_down.load(Relaxed) {
            self.note("finishing the intervals that have closed; ask again to stop at once".into());
        }
    }

    /// Removes and gives what a live stream has had to say, such as that a broker is unreachable.
    pub fn notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0.notes))
    }

    pub(crate) fn note(&self, note: String) {
        let mut notes = lock(&self.0.notes);
        if notes.len() < MOST_NOTES {
            notes.push(note);
        }
    }

    pub(crate) fn wind_down_on_stop(&self) {
        self.0.winds_down.store(true, Relaxed);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.0.stopping.load(Relaxed)
    }

    /// How far the run has come.
    pub fn progress(&self) -> Progress {
        let (stage, total) = *lock(&self.0.stage);
        lock(&self.0.aside).unwrap_or(Progress { stage, done: self.0.done.load(Relaxed), total })
    }

    /// Shows other work in place of the stage, until it is `None` again, and fails if the run was cancelled.
    pub(crate) fn show_aside(&self, progress: Option<Progress>) -> Result<()> {
        *lock(&self.0.aside) = progress;
        self.check()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let ends_now = self.0.cancelled.load(Relaxed) || self.is_stopping() && !self.0.winds_down.load(Relaxed);
        if ends_now { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn begin(&self, stage: &'static str, total: u64) {
        *lock(&self.0.stage) = (stage, total);
        self.0.done.store(0, Relaxed);
    }

    /// Records work done, and fails if the run was cancelled.
    pub(crate) fn advance(&self, work: u64) -> Result<()> {
        self.0.done.fetch_add(work, Relaxed);
        self.check()
    }
}

/// Locks past poisoning: the panic that caused it ends the run anyway, with its own message.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
