//! Features as each row's cells that are not zero, and their products with a matrix.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::dropout::Dropout;
use super::sweep::{Out, Pass, Sizes, Swept, sweep};
use super::wide::Wide;
use crate::crew::Crew;
use crate::learn::Grid;
use crate::learn::lanes::{LANES, Lane};
use crate::lists::Lists;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sparse {
    pub width: usize,
    /// Each cell's column and value.
    pub cells: Lists<(u32, f32)>,
}

impl Sparse {
    pub fn from_dense(width: usize, rows: impl IntoIterator<Item: IntoIterator<Item = f32>>) -> Self {
        Self { width, cells: rows.into_iter().map(|row| (0..).zip(row).filter(|cell| cell.1 != 0.0)).collect() }
    }

    pub(super) fn pick(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        Self { width: self.width, cells: rows.into_iter().map(|row| self.cells.row(row).iter().copied()).collect() }
    }

    pub(super) fn thinned(&self, dropout: Dropout) -> Self {
        let (Lists { mut starts, mut items }, mut kept) = (self.cells.clone(), 0);
        for row in 0..self.cells.len() {
            // A branch here would be mispredicted half of the time.
            for (at, &(column, value)) in self.cells.places(row).zip(self.cells.row(row)) {
                items[kept] = (column, value * dropout.scale);
                kept += usize::from(dropout.keeps(at));
            }
            starts[row + 1] = kept;
        }
        items.truncate(kept);
        Self { width: self.width, cells: Lists { starts, items } }
    }

    /// The first rows times a matrix. If that has one row more than there are columns, it is a bias.
    pub(super) fn times(&self, rows: usize, matrix: &Grid, crew: &Crew) -> Grid {
        let sizes = Sizes { starts: &self.cells.starts[..=rows], row: matrix.stride(), ..Sizes::default() };
        sweep(&Product(self, matrix), sizes, crew).rows
    }

    /// From a product's gradient: the matrix's as `sums`, and if wanted that of each cell, in its place in `rows`.
    pub(super) fn back(&self, matrix: &Grid, upstream: &Grid, wants_cells: bool, crew: &Crew) -> Swept {
        let row = if wants_cells { self.width.div_ceil(LANES) } else { 0 };
        let (starts, sums) = (&self.cells.starts[..=upstream.len()], [matrix.len(), matrix.stride()]);
        sweep(&Back(self, matrix, upstream), Sizes { starts, row, sums, item: 0 }, crew)
    }
}

struct Product<'a>(&'a Sparse, &'a Grid);

impl Product<'_> {
    /// Keeps `N` lanes' sums in registers for as long as there are so many left.
    #[inline(always)]
    fn blocks<S: Simd, const N: usize>(&self, simd: S, cells: &[(u32, f32)], out: &mut [Lane], first: &mut usize) {
        let (lanes, stride) = (self.1.lanes(), self.1.stride());
        while let Some(out) = out[*first..].first_chunk_mut::<N>() {
            let mut sums = *out;
            for &(column, value) in cells {
                Wide::new(simd, value).scale_into(&mut sums, &lanes[column as usize * stride + *first..][..N]);
            }
            (*out, *first) = (sums, *first + N);
        }
    }
}

impl Pass for Product<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, row: usize, out: Out) {
        let (Self(input, matrix), first) = (self, &mut 0);
        if matrix.len() > input.width {
            Wide::new(simd, 1.0).scale_into(out.row, matrix.row(input.width));
        }
        self.blocks::<S, 4>(simd, input.cells.row(row), out.row, first);
        self.blocks::<S, 2>(simd, input.cells.row(row), out.row, first);
        self.blocks::<S, 1>(simd, input.cells.row(row), out.row, first);
    }
}

struct Back<'a>(&'a Sparse, &'a Grid, &'a Grid);

impl Pass for Back<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, row: usize, out: Out) {
        let (Self(input, matrix, _), upstream) = (self, self.2.row(row));
        if matrix.len() > input.width {
            Wide::new(simd, 1.0).scale_into(out.sums.row_mut(input.width), upstream);
        }
        for &(column, value) in input.cells.row(row) {
            let column = column as usize;
            Wide::new(simd, value).scale_into(out.sums.row_mut(column), upstream);
            if let Some(lane) = out.row.get_mut(column / LANES) {
                lane.0[column % LANES] = Wide::dot(simd, matrix.row(column), upstream, 1).lane.0[0];
            }
        }
    }
}
