//! Powers and logarithms of two, without branches, so that loops over them are vectorised.

/// 2^x to six digits. `x` is first held within ±30, which keeps products of the results from going subnormal.
#[inline(always)]
pub(crate) fn exp2(x: f32) -> f32 {
    exp2_within(x, 30.0)
}

#[inline(always)]
pub(super) fn exp2_within(x: f32, limit: f32) -> f32 {
    // Adding this leaves the nearest whole number in the lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let x = if x > -limit { x } else { -limit };
    let x = if x < limit { x } else { limit };
    let rounded = x + ROUNDER;
    let y = (x - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let series = 1.0 + y * (1.0 + y * (1.0 / 2.0 + y * (1.0 / 6.0 + y * (1.0 / 24.0 + y * (1.0 / 120.0)))));
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

/// The logarithm of a positive number, to within 0.001.
#[inline(always)]
pub(crate) fn log2(x: f32) -> f32 {
    let bits = x.to_bits() as i32;
    let fraction = (bits & 0x7f_ffff) as f32 * (1.0 / (1 << 23) as f32);
    ((bits >> 23) - 127) as f32 + fraction + fraction * (1.0 - fraction) * (0.4228 - 0.1592 * fraction)
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_are_as_close_as_they_say() {
        for step in -30_000..=30_000 {
            let x = step as f32 / 1000.0;
            assert!((super::exp2(x) / x.exp2() - 1.0).abs() < 4e-6, "{x}");
            assert!((super::log2(x.exp2()) - x).abs() < 1e-3, "{x}");
        }
        assert_eq!((super::exp2(0.0), super::exp2(f32::NEG_INFINITY)), (1.0, 0.5f32.powi(30)));
    }
}
