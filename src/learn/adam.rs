//! Adam's rule for one weight.

/// How much of the mean and of the mean square of a slope each step keeps.
const KEPT: [f32; 2] = [0.9, 0.999];

/// Those shares, to the power of the number of steps.
#[derive(Clone)]
pub(super) struct Adam([f32; 2]);

/// What undoes the moments' start from zero.
#[derive(Clone, Copy)]
pub(super) struct Step([f32; 2]);

impl Default for Adam {
    fn default() -> Self {
        Self([1.0; 2])
    }
}

impl Adam {
    pub fn next(&mut self) -> Step {
        self.0 = [0, 1].map(|moment| (self.0[moment] * KEPT[moment]).max(1e-9));
        Step(self.0.map(|unseen| 1.0 / (1.0 - unseen)))
    }
}

impl Step {
    /// Updates a weight's moments, and gives what it should lose at a rate of 1. Slopes well below `floor` move it little.
    #[inline(always)]
    pub fn change(self, slope: f32, [mean, square]: [&mut f32; 2], floor: f32) -> f32 {
        // The tiny term keeps a dead unit's moments from going subnormal, which is slow.
        let slope = slope + 1e-12;
        *mean = KEPT[0] * *mean + (1.0 - KEPT[0]) * slope;
        *square = KEPT[1] * *square + (1.0 - KEPT[1]) * slope * slope;
        *mean * self.0[0] / ((*square * self.0[1]).sqrt() + floor)
    }
}
