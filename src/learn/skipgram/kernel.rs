//! The updates of one block of pairs.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::{Simd, WithSimd};

use super::{Course, Noise};
use crate::event::Node;
use crate::learn::lanes::{AddScaled, Dot, LANES, Lane, sigmoid};
use crate::learn::walker::{Alias, draw};
use crate::seed::Rng;

/// With the context, they fill two vectors.
pub(crate) const MOST_NOISE: usize = 2 * LANES - 1;
/// A noise sample that is not allowed is drawn again this often, and is then left out.
const REDRAWS: usize = 32;
/// The edge of a context that is no out-neighbour.
const NO_EDGE: u32 = u32::MAX;

/// Some nodes, and their rows of one table.
pub(super) struct Part<'a> {
    pub number: u32,
    pub members: &'a [Node],
    pub rows: Vec<&'a mut [Lane]>,
}

pub(super) struct Block<'a, 'b, 'c> {
    pub course: &'a Course<'a>,
    pub centres: &'a mut Part<'b>,
    pub contexts: &'a mut Part<'c>,
    pub seats: &'a [[u32; 2]],
    pub aliases: &'a [Alias],
    pub rng: Rng,
    pub pairs: &'a [&'a [[u32; 2]]],
    pub rates: Range<f32>,
}

/// One step up log σ(centre · first + bonus) + Σ log σ(−centre · other), from the vectors as they were before it.
/// It gives the step's size for the first target.
///
/// `TILE` vectors of the centre stay in registers, and divide its length.
#[inline(always)]
fn update<S: Simd, const TILE: usize>(
    simd: S,
    centre: &mut [Lane],
    rows: &mut [&mut [Lane]],
    targets: &[u32],
    bonus: f32,
    rate: f32,
) -> f32 {
    let (mut steps, tiles) = ([[0.0; LANES]; 2], cast_slice_mut::<_, S::f32s>(centre).as_chunks_mut::<TILE>().0);
    for (product, &target) in steps.as_flattened_mut().iter_mut().zip(targets) {
        let mut sums = [simd.splat_f32s(0.0); 2];
        for (own, other) in tiles.iter().zip(cast_slice(rows[target as usize]).as_chunks::<TILE>().0) {
            for at in 0..TILE {
                sums[at % 2] = simd.mul_add_f32s(own[at], other[at], sums[at % 2]);
            }
        }
        *product = simd.reduce_sum_f32s(simd.add_f32s(sums[0], sums[1]));
    }
    steps[0][0] += bonus;
    for step in &mut steps.as_flattened_mut()[..LANES] {
        *step = -rate * sigmoid(*step);
    }
    for step in steps[1].iter_mut().take(targets.len().saturating_sub(LANES)) {
        *step = -rate * sigmoid(*step);
    }
    steps[0][0] += rate;
    for (number, tile) in tiles.iter_mut().enumerate() {
        let (old, mut new) = (*tile, *tile);
        for (&step, &target) in steps.as_flattened().iter().zip(targets) {
            let row = &mut cast_slice_mut(rows[target as usize]).as_chunks_mut::<TILE>().0[number];
            let step = simd.splat_f32s(step);
            for at in 0..TILE {
                (new[at], row[at]) =
                    (simd.mul_add_f32s(row[at], step, new[at]), simd.mul_add_f32s(old[at], step, row[at]));
            }
        }
        *tile = new;
    }
    steps[0][0]
}

impl WithSimd for Block<'_, '_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let labelled = if let Noise::Strangers { labels, .. } = self.course.noise { labels.stride() } else { 0 };
        let latent = self.centres.rows[0].len() - labelled;
        match latent * LANES / S::F32_LANES {
            vectors if vectors.is_multiple_of(8) && S::REGISTER_COUNT >= 32 => self.run::<S, 8>(simd, latent),
            vectors if vectors.is_multiple_of(4) => self.run::<S, 4>(simd, latent),
            vectors if vectors.is_multiple_of(3) => self.run::<S, 3>(simd, latent),
            _ => self.run::<S, 1>(simd, latent),
        }
    }
}

impl Block<'_, '_, '_> {
    #[inline(always)]
    fn run<S: Simd, const TILE: usize>(self, simd: S, latent: usize) {
        let Self { course, centres, contexts, seats, aliases, mut rng, pairs, rates } = self;
        let fall = (rates.start - rates.end) / pairs.iter().map(|pairs| pairs.len()).sum::<usize>() as f32;
        let (mut done, mut targets) = (0, [0; MOST_NOISE + 1]);
        // For each context, the last centre that it was no stranger to, and its edge from there.
        let mut known =
            vec![(u32::MAX, NO_EDGE); if let Noise::Weighted(_) = course.noise { 0 } else { aliases.len() }];
        for pairs in pairs {
            for same in pairs.chunk_by(|a, b| a[0] == b[0]) {
                let centre = same[0][0];
                let itself = if centres.number == contexts.number { centre } else { u32::MAX };
                if let Noise::Strangers { graph, .. } = course.noise {
                    same.iter().for_each(|pair| known[pair[1] as usize] = (centre, NO_EDGE));
                    for edge in graph.edges(centres.members[centre as usize]) {
                        let [part, place] = seats[graph.targets[edge] as usize];
                        if part == contexts.number {
                            known[place as usize] = (centre, edge as u32);
                        }
                    }
                }
                let (own, tendency) = centres.rows[centre as usize].split_at_mut(latent);
                for &[_, context] in same {
                    let (mut count, mut draws) = (1, 0);
                    targets[0] = context;
                    while count <= course.noise_samples && draws < course.noise_samples + REDRAWS {
                        let noise = draw(aliases, &mut rng);
                        targets[count] = noise as u32;
                        // The context is always in this part, so it would be drawn far more often than its weight says.
                        let is_other = (noise as u32 != itself) & (noise as u32 != context);
                        count += usize::from(is_other & known.get(noise).is_none_or(|known| known.0 != centre));
                        draws += 1;
                    }
                    let label = match (course.noise, known.get(context as usize)) {
                        (Noise::Strangers { labels, .. }, Some(&(_, edge))) if edge != NO_EDGE => {
                            labels.row(edge as usize)
                        }
                        _ => &[],
                    };
                    let other = &contexts.rows[context as usize][latent..];
                    let bonus = if label.is_empty() {
                        0.0
                    } else {
                        Dot(tendency, label).with_simd(simd) + Dot(other, label).with_simd(simd)
                    };
                    let step = update::<S, TILE>(
                        simd,
                        own,
                        &mut contexts.rows,
                        &targets[..count],
                        bonus,
                        rates.start - fall * done as f32,
                    );
                    AddScaled(tendency, step, label).with_simd(simd);
                    AddScaled(&mut contexts.rows[context as usize][latent..], step, label).with_simd(simd);
                    done += 1;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use pulp::Scalar;
    use rand::RngExt;

    use super::*;
    use crate::learn::Grid;
    use crate::seed::Seed;

    #[test]
    fn an_update_is_the_gradient_written_out() {
        let mut rng = Seed(0).rng();
        let mut random =
            |len| Grid::from_fn(len, 190, |_| (0..190).map(|_| rng.random_range(-0.3..0.3)).collect::<Vec<_>>());
        let (centre, others, targets) = (random(1), random(20), Vec::from_iter((0..20).rev()));
        let step = |target: usize| {
            let product: f32 = centre.values(0).zip(others.values(target)).map(|(own, other)| own * other).sum();
            let (label, bonus) = if target == 19 { (1.0, 0.7) } else { (0.0, 0.0) };
            0.1 * (label - 1.0 / (1.0 + (-product - bonus).exp()))
        };
        for update in [update::<Scalar, 1>, update::<Scalar, 3>, update::<Scalar, 8>] {
            let (mut own, mut rest) = (centre.clone(), others.clone());
            let first = update(Scalar::new(), own.row_mut(0), &mut Vec::from_iter(rest.rows_mut()), &targets, 0.7, 0.1);
            assert!((first - step(19)).abs() < 1e-6);
            for at in 0..190 {
                let moved: f32 = (0..20).map(|target| step(target) * others.get(target, at)).sum();
                assert!((own.get(0, at) - centre.get(0, at) - moved).abs() < 1e-5);
                (0..20).for_each(|to| {
                    assert!((rest.get(to, at) - others.get(to, at) - step(to) * centre.get(0, at)).abs() < 1e-6)
                });
            }
        }
    }
}
