//! Cutting time three ways at once: into periods, the bins of lifetimes, and the run's intervals.
//!
//! Every border of any of them starts a new *slot*. So a pair's first and last slots say whether
//! it has occurred in the current period or interval, and which bins its life spans.

use std::ops::Range;

use crate::clock::saturate;
use crate::engine::cutter::{Cutter, rows_before, span_of};
use crate::engine::replay::Replay;
use crate::engine::steps::Step;
use crate::error::{Error, Result};
use crate::event::Time;
use crate::plan::Cut;
use crate::ratio::Ratio;

/// Without `--every`, a period is the shortest round length that fits about this often into the data.
const PERIODS: u64 = 100;
/// Lifetimes are counted in up to this many equal bins before the test period, and within it.
const BINS: [u128; 2] = [40, 10];

pub(super) type Slot = u32;

/// A step's rows that lie in one slot.
pub(super) struct Stretch {
    pub rows: Range<usize>,
    pub slot: Slot,
    /// Its period's number and first slot.
    pub period: usize,
    pub period_slot: Slot,
}

pub(super) struct Calendar {
    length: Ratio,
    /// A period's length, as `--every` takes it.
    pub period: String,
    /// The starts of the periods that have an event.
    pub periods: Vec<Time>,
    period_end: Time,
    period_slot: Slot,
    /// Each bin's start, and then the last one's end.
    pub bins: Vec<Time>,
    pub first_test_bin: usize,
    /// By slot.
    pub bin_of: Vec<u8>,
}

impl Calendar {
    pub fn new(replay: &Replay) -> Result<Self> {
        let (clock, first, (test, last)) = (replay.run.clock, replay.timeline.time_at(0)?, replay.periods.times);
        let (length, period) = match (&replay.run.plan.cut, replay.cutter) {
            (Cut::Every(text), Cutter::Every(length)) => (length, text.clone()),
            _ => {
                let ticks = clock.round_duration(last.abs_diff(first).div_ceil(PERIODS), 1);
                (Ratio::new(saturate(ticks.into()), 1), clock.spell_duration(ticks))
            }
        };
        let starts = |from: Time, to: Time, count: u128| {
            let offset = move |bin: u128| (bin * u128::from(to.abs_diff(from)) / count) as u64;
            (0..count).map(move |bin| from.saturating_add_unsigned(offset(bin)))
        };
        let mut bins: Vec<_> = starts(first, test, BINS[0]).chain(starts(test, last + 1, BINS[1])).collect();
        bins.dedup();
        bins.push(last + 1);
        let first_test_bin = bins.partition_point(|&start| start < test);
        let (periods, bin_of) = (Vec::new(), Vec::new());
        Ok(Self { length, period, periods, period_end: first, period_slot: 0, bins, first_test_bin, bin_of })
    }

    /// A step starts a slot of its own.
    pub fn cut(&mut self, step: &Step) -> Result<Vec<Stretch>> {
        let (times, mut stretches, mut row) = (&step.events.time, Vec::new(), 0);
        while let Some(&time) = times.get(row) {
            let slot = Slot::try_from(self.bin_of.len()).map_err(|_| {
                Error::Plan("there are over four billion intervals and periods; make them longer".into())
            })?;
            if time >= self.period_end {
                let bounds = span_of(self.length, time);
                self.periods.push(bounds.start);
                (self.period_end, self.period_slot) = (bounds.end, slot);
            }
            let bin = self.bins.partition_point(|&start| start <= time) - 1;
            self.bin_of.push(bin as u8);
            let rows = row..row + rows_before(&times[row..], self.period_end.min(self.bins[bin + 1]));
            row = rows.end;
            stretches.push(Stretch { rows, slot, period: self.periods.len() - 1, period_slot: self.period_slot });
        }
        Ok(stretches)
    }
}
