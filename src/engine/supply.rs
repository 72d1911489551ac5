//! Where the workers get their steps.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::steps::Step;
use crate::error::Result;
use crate::plan::Plan;

/// The cost of the steps that are sent at one timestamp.
pub(super) const BATCH_COST: usize = 1 << 16;
/// The cost of the steps that are sent and not yet finished. Between processes, each is held several times over.
const MOST_IN_FLIGHT: usize = 1 << 20;
const MOST_BETWEEN_PROCESSES: usize = 1 << 17;

pub(super) enum Fed {
    Steps(Vec<Arc<Step>>),
    /// Something was done, so ask again.
    Worked,
    /// Nothing can be done until others get on, so sleep this long at most.
    Idle(Duration),
}

/// A process's workers share one, and all of them call it.
pub(super) trait Supply: Send + Sync {
    /// Does one piece of work. The dataflow is done with every step before `finished`.
    fn work(&self, finished: u64) -> Result<Fed>;

    /// Prepares later input, and tells whether there was any. A worker with steps to take does not call it.
    fn read_ahead(&self) -> bool {
        false
    }

    /// No step that [`work`](Self::work) gives from now on is earlier than this. `None` once there is none.
    fn next_step(&self) -> Option<u64>;
}

pub(super) struct InFlight {
    /// For each unfinished batch of steps: the step after it, its cost, and the rows up to its end.
    batches: VecDeque<(u64, usize, usize)>,
    most: usize,
}

impl InFlight {
    pub fn new(plan: &Plan) -> Self {
        Self {
            batches: VecDeque::new(),
            most: if plan.peers.is_some() { MOST_BETWEEN_PROCESSES } else { MOST_IN_FLIGHT },
        }
    }

    /// Gives the number of the step after the batch, if it has any.
    pub fn add(&mut self, steps: &[Arc<Step>]) -> Option<u64> {
        let last = steps.last()?;
        self.batches.push_back((last.number + 1, steps.iter().map(|step| step.cost()).sum(), last.rows_through));
        Some(last.number + 1)
    }

    /// Forgets the batches that end by the step `finished`, and gives the rows up to the last of them.
    pub fn finish(&mut self, finished: u64) -> Option<usize> {
        std::iter::from_fn(|| self.batches.pop_front_if(|(end, ..)| *end <= finished)).last().map(|(.., rows)| rows)
    }

    pub fn is_full(&self) -> bool {
        self.batches.len() > 1 && self.batches.iter().map(|(_, cost, _)| cost).sum::<usize>() >= self.most
    }
}
