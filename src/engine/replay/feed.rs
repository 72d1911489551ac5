//! The input side of a replay, shared by a process's workers.
//!
//! Whichever worker is free decodes the next piece, or cuts decoded pieces into steps and sends
//! them. So reading needs no threads of its own, and evens out the workers' loads.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Replay, Sequencer};
use crate::control::{Control, lock};
use crate::engine::supply::{BATCH_COST, Fed, InFlight, Supply};
use crate::error::Result;
use crate::event::Events;
use crate::ids::Key;

/// Nothing wakes a worker when a piece is ready, so it looks again soon.
const IDLE: Fed = Fed::Idle(Duration::from_micros(500));
/// The pieces decoded ahead, at most. One thread cuts about as fast as this many decode.
const MOST_AHEAD: usize = 8;
/// A run is spread over processes to save memory, so the first numbers this many rows at a time, at the price of a copy.
const SPREAD_ROWS: usize = 1 << 16;

#[derive(Default)]
struct Pieces {
    claimed: usize,
    taken: usize,
    ready: BTreeMap<usize, Result<Events<Key>>>,
    /// The rows of the next piece that have been taken.
    cursor: usize,
}

impl Pieces {
    /// The next rows, if they are ready.
    fn take(&mut self, most: usize) -> Option<Result<Events<Key>>> {
        if let Some(Ok(piece)) = self.ready.get(&self.taken)
            && piece.len() - self.cursor > most
        {
            self.cursor += most;
            return Some(Ok(piece.slice(self.cursor - most..self.cursor)));
        }
        let (piece, cursor) = (self.ready.remove(&self.taken)?, std::mem::take(&mut self.cursor));
        self.taken += 1;
        Some(piece.map(|piece| if cursor == 0 { piece } else { piece.slice(cursor..piece.len()) }))
    }
}

struct Cutting {
    sequencer: Sequencer,
    in_flight: InFlight,
}

pub(in crate::engine) struct Feed {
    replay: Arc<Replay>,
    control: Control,
    pieces: Mutex<Pieces>,
    cutting: Mutex<Cutting>,
    /// The number of the next step to be sent, or `u64::MAX` once there is none.
    next_step: AtomicU64,
}

impl Feed {
    pub fn new(replay: Arc<Replay>, control: Control) -> Self {
        control.begin("evaluating", replay.periods.evaluated.end as u64);
        let cutting = Cutting { sequencer: Sequencer::new(replay.clone()), in_flight: InFlight::new(&replay.run.plan) };
        Self { replay, control, pieces: Mutex::default(), cutting: Mutex::new(cutting), next_step: AtomicU64::new(0) }
    }

    pub fn header(&self) -> crate::report::Header {
        self.replay.header(&lock(&self.cutting).sequencer)
    }
}

impl Supply for Feed {
    fn next_step(&self) -> Option<u64> {
        Some(self.next_step.load(SeqCst)).filter(|&step| step != u64::MAX)
    }

    fn work(&self, finished: u64) -> Result<Fed> {
        self.cutting.try_lock().map_or(Ok(IDLE), |mut cutting| cutting.cut(self, finished))
    }

    fn read_ahead(&self) -> bool {
        let (mut pieces, timeline) = (lock(&self.pieces), &self.replay.timeline);
        // Each of the other workers may be decoding one piece, with another of its own ready.
        let (index, ahead) = (pieces.claimed, (2 * self.replay.run.plan.workers - 1).min(MOST_AHEAD));
        if index >= timeline.pieces().min(pieces.taken + ahead) {
            return false;
        }
        pieces.claimed += 1;
        drop(pieces);
        let piece = timeline.piece(index);
        lock(&self.pieces).ready.insert(index, piece);
        true
    }
}

impl Cutting {
    fn cut(&mut self, feed: &Feed, finished: u64) -> Result<Fed> {
        let Self { sequencer, in_flight } = self;
        if let Some(rows) = in_flight.finish(finished) {
            feed.control.advance((rows as u64).saturating_sub(feed.control.progress().done))?;
        }
        if in_flight.is_full() {
            return Ok(IDLE);
        }
        let (mut steps, mut cost) = (Vec::new(), 0);
        while let Some(step) = (cost < BATCH_COST).then(|| sequencer.pop(finished)).transpose()?.flatten() {
            cost += step.cost();
            steps.push(Arc::new(step));
        }
        if let Some(next) = in_flight.add(&steps) {
            feed.next_step.store(next, SeqCst);
            return Ok(Fed::Steps(steps));
        }
        if sequencer.is_paused(finished) {
            return Ok(IDLE);
        }
        let mut pieces = lock(&feed.pieces);
        let (next, timeline) = (pieces.taken, &feed.replay.timeline);
        if feed.replay.run.forget_after.is_some() && timeline.is_streamed() && timeline.ids.wants_sweep() {
            // A piece that is being decoded holds keys that cannot be listed.
            if pieces.claimed > next + pieces.ready.len() {
                return Ok(IDLE);
            }
            let ahead = pieces.ready.values().flatten().flat_map(|piece| piece.src.iter().chain(&piece.dst).copied());
            timeline.ids.sweep(sequencer.keys().chain(ahead));
        }
        if next == timeline.pieces() {
            feed.next_step.store(u64::MAX, SeqCst);
        }
        let most = if feed.replay.run.plan.peers.is_some() { SPREAD_ROWS } else { usize::MAX };
        let Some(piece) = pieces.take(most) else { return Ok(IDLE) };
        drop(pieces);
        sequencer.push(piece?).map(|()| Fed::Worked)
    }
}
