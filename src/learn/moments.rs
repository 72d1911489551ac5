//! The mean and the spread of numbers that come one at a time.

#[derive(Clone, Copy, Default)]
pub(crate) struct Moments {
    pub count: f64,
    pub mean: f64,
    /// Of the distances from the mean.
    pub squares: f64,
}

impl Moments {
    /// One that is not finite is left out.
    #[inline]
    pub fn add(&mut self, value: f64) {
        if value.is_finite() {
            let gap = value - self.mean;
            self.count += 1.0;
            self.mean += gap / self.count;
            self.squares += gap * (value - self.mean);
        }
    }

    /// The mean, and the inverse of the deviation or 0 if there is none.
    pub fn mean_and_scale(&self) -> [f64; 2] {
        [self.mean, if self.squares > 0.0 { (self.count / self.squares).sqrt() } else { 0.0 }]
    }
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}
