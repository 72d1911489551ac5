//! Dropout by a hash of each value's number, so that no mask is stored and any thread finds the same.

use crate::learn::lanes::Lane;
use crate::seed::Seed;

#[derive(Clone, Copy)]
pub(super) struct Dropout {
    key: u32,
    /// A hash below this is dropped.
    threshold: u32,
    /// What the others are multiplied by.
    pub scale: f32,
}

impl Dropout {
    /// It drops nothing without a seed.
    pub fn new(share: f64, seed: Option<Seed>) -> Option<Self> {
        let (threshold, scale) = ((share * f64::from(u32::MAX)) as u32, (1.0 - share).recip() as f32);
        seed.filter(|_| share > 0.0).map(|seed| Self { key: seed.0 as u32, threshold, scale })
    }

    #[inline(always)]
    pub fn keeps(self, number: usize) -> bool {
        // MurmurHash3's finaliser.
        let hash = (number as u32).wrapping_add(self.key);
        let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
        (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35) >= self.threshold
    }

    /// An edge's factor for each head.
    #[inline(always)]
    pub fn of_heads(self, edge: usize, period: usize) -> Lane {
        let mut factors = Lane::default();
        for (at, factor) in factors.0.iter_mut().enumerate() {
            *factor = if self.keeps(edge * period + (at & (period - 1))) { self.scale } else { 0.0 };
        }
        factors
    }
}
