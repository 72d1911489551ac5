//! Rows of numbers in whole cache lines, so that loops over them need no remainder.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use pulp::{Arch, Simd, WithSimd};
use serde::{Deserialize, Serialize};

use super::Moments;

pub(crate) const LANES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, align(64))]
pub(crate) struct Lane(pub [f32; LANES]);

impl Lane {
    #[inline(always)]
    pub fn sum(self) -> f32 {
        // Seeing the halving below, the compiler would narrow the loop that made this.
        let mut sums = std::hint::black_box(self).0;
        for half in [8, 4, 2, 1] {
            for at in 0..half {
                sums[at] += sums[at + half];
            }
        }
        sums[0]
    }
}

pub(super) struct Dot<'a>(pub &'a [Lane], pub &'a [Lane]);

impl WithSimd for Dot<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let mut sums = simd.splat_f32s(0.0);
        for (&one, &other) in cast_slice(self.0).iter().zip(cast_slice(self.1)) {
            sums = simd.mul_add_f32s(one, other, sums);
        }
        simd.reduce_sum_f32s(sums)
    }
}

pub(super) struct AddScaled<'a>(pub &'a mut [Lane], pub f32, pub &'a [Lane]);

impl WithSimd for AddScaled<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for (sum, &value) in cast_slice_mut(self.0).iter_mut().zip(cast_slice(self.2)) {
            *sum = simd.mul_add_f32s(value, simd.splat_f32s(self.1), *sum);
        }
    }
}

pub(crate) fn dot(one: &[Lane], other: &[Lane]) -> f32 {
    Arch::new().dispatch(Dot(one, other))
}

pub(crate) fn add_scaled(sums: &mut [Lane], factor: f32, values: &[Lane]) {
    Arch::new().dispatch(AddScaled(sums, factor, values));
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + super::exp2(-std::f32::consts::LOG2_E * x))
}

#[inline(always)]
pub(crate) fn flat(row: &[Lane]) -> &[f32] {
    cast_slice(row)
}

#[inline(always)]
pub(crate) fn flat_mut(row: &mut [Lane]) -> &mut [f32] {
    cast_slice_mut(row)
}

#[inline(always)]
pub(crate) fn floats(row: &[Lane]) -> impl Iterator<Item = f32> + Clone {
    flat(row).iter().copied()
}

#[inline(always)]
pub(crate) fn floats_mut(row: &mut [Lane]) -> impl Iterator<Item = &mut f32> {
    flat_mut(row).iter_mut()
}

/// Rows of one width. Past that width, each is filled up with zeros.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grid {
    len: usize,
    width: usize,
    lanes: Vec<Lane>,
}

impl Grid {
    pub fn zeros(len: usize, width: usize) -> Self {
        Self { len, width, lanes: vec![Lane::default(); len * width.div_ceil(LANES)] }
    }

    /// A row that is given fewer values ends in zeros.
    pub fn from_fn<I: IntoIterator<Item = f32>>(len: usize, width: usize, mut row: impl FnMut(usize) -> I) -> Self {
        let mut grid = Self::zeros(len, width);
        (0..len).for_each(|at| grid.set(at, row(at)));
        grid
    }

    pub fn set(&mut self, at: usize, values: impl IntoIterator<Item = f32>) {
        let width = self.width;
        floats_mut(self.row_mut(at)).take(width).zip(values).for_each(|(cell, value)| *cell = value);
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.width.div_ceil(LANES)
    }

    #[inline(always)]
    pub fn row(&self, at: usize) -> &[Lane] {
        &self.lanes[at * self.stride()..][..self.stride()]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, at: usize) -> &mut [Lane] {
        let stride = self.stride();
        &mut self.lanes[at * stride..][..stride]
    }

    /// Of all rows in turn.
    #[inline(always)]
    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    #[inline(always)]
    pub fn lanes_mut(&mut self) -> &mut [Lane] {
        &mut self.lanes
    }

    /// Without some zeros at the end of each row's last lane.
    pub fn narrowed(self, width: usize) -> Self {
        debug_assert_eq!(width.div_ceil(LANES), self.stride());
        Self { width, ..self }
    }

    pub fn get(&self, row: usize, column: usize) -> f32 {
        self.row(row)[column / LANES].0[column % LANES]
    }

    pub fn values(&self, at: usize) -> impl Iterator<Item = f32> + Clone {
        floats(self.row(at)).take(self.width)
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [Lane]> {
        let (stride, mut rest) = (self.stride(), &mut self.lanes[..]);
        (0..self.len).map(move |_| rest.split_off_mut(..stride).unwrap_or_default())
    }

    pub fn is_finite(&self) -> bool {
        floats(&self.lanes).all(f32::is_finite)
    }

    /// Of the cells that are not NaN.
    pub fn column_moments(&self) -> Vec<Moments> {
        let mut moments = vec![Moments::default(); self.width];
        (0..self.len)
            .for_each(|at| moments.iter_mut().zip(self.values(at)).for_each(|(own, value)| own.add(value.into())));
        moments
    }

    /// Each column's [mean and scale](Moments::mean_and_scale).
    pub fn moments(&self) -> Vec<[f32; 2]> {
        self.column_moments().iter().map(|own| own.mean_and_scale().map(|value| value as f32)).collect()
    }

    /// Each row scaled to length 1, unless it is zero.
    pub fn normalised(&self) -> Self {
        Self::from_fn(self.len, self.width, |at| {
            let length = self.values(at).map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
            self.values(at).map(move |value| value / length)
        })
    }
}
