//! A pass over rows on every core. Its tasks depend only on the sizes, so its sums have one order.

use pulp::{Arch, Simd, WithSimd};

use crate::crew::Crew;
use crate::learn::Grid;
use crate::learn::lanes::{LANES, Lane, add_scaled};

/// A task takes about this many rows and items.
const WORK_A_TASK: usize = 1 << 12;
/// Each task has its own sums, so it must have this much work for each of their rows.
const WORK_A_SUM: usize = 16;
const MOST_TASKS: usize = 64;

/// Where a pass writes for one row. All of it starts as zeros.
pub(super) struct Out<'a> {
    pub row: &'a mut [Lane],
    /// For each of the row's items in turn.
    pub items: &'a mut [Lane],
    /// What all rows add to.
    pub sums: &'a mut Grid,
}

pub(super) trait Pass: Sync {
    fn run<S: Simd>(&self, simd: S, row: usize, out: Out);
}

#[derive(Default)]
pub(super) struct Sizes<'a> {
    /// Where each row's items start, and where the last one's end.
    pub starts: &'a [usize],
    /// In lanes.
    pub row: usize,
    pub item: usize,
    /// In rows and lanes.
    pub sums: [usize; 2],
}

#[derive(Default)]
pub(super) struct Swept {
    pub rows: Grid,
    pub items: Grid,
    pub sums: Grid,
}

struct Task<'a, P> {
    pass: &'a P,
    sizes: &'a Sizes<'a>,
    range: std::ops::Range<usize>,
    rows: &'a mut [Lane],
    items: &'a mut [Lane],
}

impl<P: Pass> WithSimd for Task<'_, P> {
    type Output = Grid;

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) -> Grid {
        let Sizes { starts, row: lanes, item, sums } = *self.sizes;
        let mut sums = Grid::zeros(sums[0], sums[1] * LANES);
        for at in self.range {
            let row = self.rows.split_off_mut(..lanes).unwrap_or_default();
            let items = self.items.split_off_mut(..item * (starts[at + 1] - starts[at])).unwrap_or_default();
            self.pass.run(simd, at, Out { row, items, sums: &mut sums });
        }
        sums
    }
}

pub(super) fn sweep(pass: &impl Pass, sizes: Sizes, crew: &Crew) -> Swept {
    let (sizes, starts, count) = (&sizes, sizes.starts, sizes.starts.len() - 1);
    let (mut rows, mut items) = (Grid::zeros(count, sizes.row * LANES), Grid::zeros(starts[count], sizes.item * LANES));
    let tasks = ((count + starts[count]) / WORK_A_TASK.max(WORK_A_SUM * sizes.sums[0])).clamp(1, MOST_TASKS);
    // An even number suits any even number of cores.
    let tasks = (tasks & !1).max(1);
    let (mut later_rows, mut later_items, mut first) = (rows.lanes_mut(), items.lanes_mut(), 0);
    let tasks = (1..=tasks).map(|number| {
        let share = starts[count] * number / tasks;
        let end = if number == tasks { count } else { starts.partition_point(|&start| start < share) };
        let rows = later_rows.split_off_mut(..(end - first) * sizes.row).unwrap_or_default();
        let items = later_items.split_off_mut(..(starts[end] - starts[first]) * sizes.item).unwrap_or_default();
        Task { pass, sizes, range: std::mem::replace(&mut first, end)..end, rows, items }
    });
    let sums = crew.map(tasks, |task| Arch::new().dispatch(task)).into_iter().reduce(|mut sums, more| {
        add_scaled(sums.lanes_mut(), 1.0, more.lanes());
        sums
    });
    Swept { rows, items, sums: sums.unwrap_or_default() }
}
