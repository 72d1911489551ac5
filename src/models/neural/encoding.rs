//! An event as numbers: how long ago it was, which way it went, and its weight and features.

use std::f32::consts::TAU;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::Event;
use crate::learn::Moments;
use crate::learn::lanes::LANES;
use crate::matrix::vectorised;
use crate::models::Outcome;

/// With the direction and the weight, they fill two vectors.
const FREQUENCIES: usize = 30;
const MOST_FEATURES: usize = 4096;
/// A feature counts for this many standard deviations at most.
const OUTLIER: f64 = 8.0;

/// Turns in the span of the past: from a quarter, up through seven powers of ten.
static TURNS: LazyLock<[f64; 2 * LANES]> =
    LazyLock::new(|| std::array::from_fn(|at| 0.25 * 10f64.powf(7.0 * at as f64 / (FREQUENCIES - 1) as f64)));

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Encoding {
    /// Of the past that it was fitted on, in ticks.
    pub span: f64,
    /// The mean, and the inverse of the deviation, of the weight and then of each feature.
    columns: Vec<[f64; 2]>,
}

/// Weights are often counts or amounts, so their logarithms are taken.
fn columns(event: &Event) -> impl Iterator<Item = f64> {
    let weight = event.weight.abs().ln_1p().copysign(event.weight);
    [weight].into_iter().chain(event.features.iter().copied()).map(f64::from)
}

impl Encoding {
    pub fn new(events: &[Event], span: f64) -> Outcome<Self> {
        let features = events.iter().map(|event| event.features.len()).max().unwrap_or(0);
        if features > MOST_FEATURES {
            return Err(format!(
                "it takes {MOST_FEATURES} features an event at most; name fewer, or give features=false"
            )
            .into());
        }
        let mut moments = vec![Moments::default(); 1 + features];
        events.iter().for_each(|event| moments.iter_mut().zip(columns(event)).for_each(|(own, value)| own.add(value)));
        Ok(Self { span: span.max(1.0), columns: moments.iter().map(Moments::mean_and_scale).collect() })
    }

    pub fn is_sound(&self) -> bool {
        self.span > 0.0 && (1..=1 + MOST_FEATURES).contains(&self.columns.len())
    }

    pub fn is_weighted(&self) -> bool {
        self.columns[0][1] > 0.0
    }

    /// The number of values that [`scale`](Self::scale) gives.
    pub fn scaled_width(&self) -> usize {
        self.columns.len()
    }

    /// An event's weight and features, standardised. One that is not finite counts as the mean.
    pub fn scale(&self, event: &Event) -> Outcome<impl Iterator<Item = f32>> {
        let (fitted, given) = (self.columns.len() - 1, event.features.len());
        if fitted > 0 && given != fitted {
            let remedy = "give events with the same features, or fit it anew with features=false";
            return Err(
                format!("it was fitted with {fitted} feature(s) an event, and these have {given}; {remedy}").into()
            );
        }
        let standard = |(value, [mean, scale]): (f64, &[f64; 2])| {
            if value.is_finite() { ((value - mean) * scale).clamp(-OUTLIER, OUTLIER) as f32 } else { 0.0 }
        };
        Ok(columns(event).zip(&self.columns).map(standard))
    }

    /// The number of values that [`describe`](Self::describe) appends.
    pub fn width(&self) -> usize {
        (FREQUENCIES + 1 + self.columns.len()).next_multiple_of(LANES)
    }

    /// Appends an event's details. Without an age, its cosines are all 0.
    pub fn describe(&self, age: Option<u64>, sent: bool, scaled: impl Iterator<Item = f32>, out: &mut Vec<f32>) {
        let (end, all_turns) = (out.len() + self.width(), &*TURNS);
        let mut waves = [0.0; 2 * LANES];
        if let Some(spans) = age.map(|age| age as f64 / self.span) {
            vectorised(
                #[inline(always)]
                || waves.iter_mut().zip(all_turns).for_each(|(wave, turns)| *wave = cosine(spans * turns)),
            );
        }
        waves[FREQUENCIES] = if sent { 1.0 } else { -1.0 };
        out.extend_from_slice(&waves[..=FREQUENCIES]);
        out.extend(scaled);
        out.resize(end, 0.0);
    }

    /// An age on a scale of powers of ten, from 0 at the shortest period to 1 at the span.
    pub fn magnitude(&self, age: u64) -> f32 {
        ((age as f64 / self.span * TURNS[FREQUENCIES - 1]).ln_1p() / TURNS[FREQUENCIES - 1].ln()) as f32
    }
}

/// To within 0.0002.
#[inline(always)]
fn cosine(turns: f64) -> f32 {
    let x = TAU * (0.25 - ((turns - turns.round_ties_even()) as f32).abs());
    x * (1.0 - x * x * (1.0 / 6.0 - x * x * (1.0 / 120.0 - x * x * (1.0 / 5040.0))))
}
