//! Arithmetic on a whole lane, in the widest instructions that the processor has.
//!
//! A row holds its heads innermost: channel `c` of head `h` is at `c * period + h`, where the period is the power of two
//! that fits the heads. So one value for each head is a lane that repeats with that period, and it multiplies any lane of a row.

use std::ops::{Add, Div, Mul, Sub};

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use crate::learn::lanes::{LANES, Lane};
use crate::learn::powers::exp2_within;

#[derive(Clone, Copy)]
pub(super) struct Wide<S> {
    simd: S,
    pub lane: Lane,
}

impl<S> From<Wide<S>> for Lane {
    #[inline(always)]
    fn from(wide: Wide<S>) -> Self {
        wide.lane
    }
}

impl From<f32> for Lane {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self([value; LANES])
    }
}

/// Gives each register's worth of the lanes to an expression. A closure might be compiled without the instructions.
macro_rules! by_register {
    ($own:ident, |$($name:ident),*| $result:expr) => {{
        let (mut lane, $($name),*) = (Lane::default(), $(Into::<Lane>::into($name)),*);
        for (at, out) in cast_slice_mut::<_, S::f32s>(&mut lane.0).iter_mut().enumerate() {
            $(let $name = cast_slice::<_, S::f32s>(&$name.0)[at];)*
            *out = $result;
        }
        Self { lane, ..$own }
    }};
}

macro_rules! operators {
    ($($trait:ident, $method:ident, $instruction:ident;)*) => {$(
        impl<S: Simd, R: Into<Lane>> $trait<R> for Wide<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                let own = self;
                by_register!(self, |own, other| self.simd.$instruction(own, other))
            }
        }
    )*};
}

operators! {
    Add, add, add_f32s;
    Sub, sub, sub_f32s;
    Mul, mul, mul_f32s;
    Div, div, div_f32s;
}

impl<S: Simd> Wide<S> {
    #[inline(always)]
    pub fn new(simd: S, lane: impl Into<Lane>) -> Self {
        Self { simd, lane: lane.into() }
    }

    #[inline(always)]
    pub fn mul_add(self, factor: impl Into<Lane>, term: impl Into<Lane>) -> Self {
        let own = self;
        by_register!(self, |own, factor, term| self.simd.mul_add_f32s(own, factor, term))
    }

    #[inline(always)]
    pub fn max(self, other: impl Into<Lane>) -> Self {
        let own = self;
        by_register!(self, |own, other| self.simd.max_f32s(own, other))
    }

    /// The slope of a leaky rectifier here.
    #[inline(always)]
    pub fn slope(self, negative: f32) -> Self {
        let (own, simd, [zero, one]) = (self, self.simd, [0.0f32, 1.0]);
        by_register!(self, |own, zero, one, negative| simd.select_f32s(
            simd.greater_than_f32s(own, zero),
            one,
            negative
        ))
    }

    /// Of values within ±41. Others are taken as the nearest of those.
    #[inline(always)]
    pub fn exp(mut self) -> Self {
        for value in &mut self.lane.0 {
            *value = exp2_within(*value * std::f32::consts::LOG2_E, 60.0);
        }
        self
    }

    /// Each head's sum.
    #[inline(always)]
    pub fn by_head(self, period: usize) -> Self {
        self.halved::<8>(period).halved::<4>(period).halved::<2>(period).halved::<1>(period)
    }

    /// Adds the values that are `GAP` apart, in a lane that repeats after twice that.
    #[inline(always)]
    fn halved<const GAP: usize>(self, period: usize) -> Self {
        if GAP < period {
            return self;
        }
        let (registers, mut other) = (cast_slice::<_, S::f32s>(&self.lane.0), Lane::default());
        for (at, out) in cast_slice_mut::<_, S::f32s>(&mut other.0).iter_mut().enumerate() {
            *out = match GAP / S::F32_LANES {
                0 => self.simd.rotate_right_f32s(registers[at], GAP),
                whole => registers[at ^ whole],
            };
        }
        self + other
    }

    /// Adds a row times this to another.
    #[inline(always)]
    pub fn scale_into(self, sums: &mut [Lane], row: &[Lane]) {
        for (sum, &lane) in sums.iter_mut().zip(row) {
            *sum = self.mul_add(lane, *sum).lane;
        }
    }

    /// Each head's dot product.
    #[inline(always)]
    pub fn dot(simd: S, one: &[Lane], other: &[Lane], period: usize) -> Self {
        let mut sum = Self::new(simd, 0.0);
        for (&one, &other) in one.iter().zip(other) {
            sum = Self::new(simd, one).mul_add(other, sum);
        }
        sum.by_head(period)
    }
}

#[cfg(test)]
mod tests {
    use pulp::{Arch, WithSimd};

    use super::*;

    struct Sums(Lane, usize);

    impl WithSimd for Sums {
        type Output = Lane;

        fn with_simd<S: Simd>(self, simd: S) -> Lane {
            Wide::new(simd, self.0).by_head(self.1).lane
        }
    }

    #[test]
    fn heads_are_summed_alike_with_any_instructions() {
        let (lane, mut kinds) = (Lane(std::array::from_fn(|at| (1 << at) as f32)), vec![Arch::Scalar, Arch::new()]);
        #[cfg(target_arch = "x86_64")]
        kinds.extend(pulp::x86::V3::try_new().map(Arch::V3));
        for period in [1, 2, 4, 8, 16] {
            let plain = Lane(std::array::from_fn(|at| lane.0[at % period..].iter().step_by(period).sum()));
            assert!(kinds.iter().all(|arch| arch.dispatch(Sums(lane, period)) == plain));
        }
    }
}
