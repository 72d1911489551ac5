//! Products of source vectors with destination vectors, in tiles that stay in the cache.
//!
//! Every product is the same chain of fused multiply-adds, from the first element to the last.
//! So a pair has the same bits alone as in a tile, on any processor.

use pulp::{Arch, Simd, WithSimd};

/// Destinations are stored in panels of this many, element by element.
pub(crate) const PANEL: usize = 64;
/// A tile's sources, which with a panel's worth of sums fill the registers, and its destinations.
const ROWS: usize = 6;
const COLUMNS: usize = 8 * PANEL;

/// The sum of the products of some pairs.
struct Chain<I>(I);

impl<I: Iterator<Item = (f32, f32)>> WithSimd for Chain<I> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> f32 {
        let mut sum = 0.0;
        for (a, b) in self.0 {
            sum = a.mul_add(b, sum);
        }
        sum
    }
}

fn chain(pairs: impl Iterator<Item = (f32, f32)>) -> f32 {
    Arch::new().dispatch(Chain(pairs))
}

/// Compiles an `#[inline(always)]` closure for the processor at hand. Without the bound here, it would be called
/// through a shim that is compiled for the baseline.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    Arch::new().dispatch(work)
}

/// The dot product, bit for bit as the engine computes it for [`Shape::Factors`](crate::models::Shape::Factors).
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    chain(a.iter().copied().zip(b.iter().copied()))
}

#[cfg(feature = "neural")]
#[inline(always)]
fn rectify(value: f32) -> f32 {
    if value > 0.0 { value } else { 0.0 }
}

/// The dot product of `weights` and the positive part of the sum of two vectors.
#[cfg(feature = "neural")]
pub(crate) fn rectified(a: &[f32], b: &[f32], weights: &[f32]) -> f32 {
    chain(a.iter().zip(b).map(|(a, b)| rectify(a + b)).zip(weights.iter().copied()))
}

/// One element of a panel's vectors.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Line(pub [f32; PANEL]);

impl Line {
    pub const ZERO: Self = Self([0.0; PANEL]);
}

/// Destination vectors, laid out for multiplying.
pub(crate) struct Panels {
    width: usize,
    len: usize,
    lines: Vec<Line>,
}

impl Panels {
    pub fn new(width: usize) -> Self {
        Self { width, len: 0, lines: Vec::new() }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Appends vectors that are given one after another.
    pub fn extend(&mut self, vectors: &[f32]) {
        self.lines.resize((self.len + vectors.len() / self.width).div_ceil(PANEL) * self.width, Line::ZERO);
        for vector in vectors.chunks(self.width) {
            self.lines[self.len / PANEL * self.width..]
                .iter_mut()
                .zip(vector)
                .for_each(|(line, &value)| line.0[self.len % PANEL] = value);
            self.len += 1;
        }
    }

    pub fn dot(&self, source: &[f32], position: usize) -> f32 {
        chain(
            source
                .iter()
                .zip(&self.lines[position / PANEL * self.width..])
                .map(|(&value, line)| (value, line.0[position % PANEL])),
        )
    }

    /// For each destination, what [`rectified`] gives.
    #[cfg(feature = "neural")]
    pub fn rectified(&self, source: &[f32], weights: &[f32], out: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                for (lines, out) in self.lines.chunks(self.width).zip(out.chunks_mut(PANEL)) {
                    let mut sums = [0.0; PANEL];
                    for ((line, &own), &weight) in lines.iter().zip(source).zip(weights) {
                        for (sum, &other) in sums.iter_mut().zip(&line.0) {
                            *sum = rectify(own + other).mul_add(weight, *sum);
                        }
                    }
                    out.copy_from_slice(&sums[..out.len()]);
                }
            },
        );
    }

    /// Hands `take` a source's index, a first position and the products from there on, until each
    /// source has met the first `columns` destinations in order.
    pub fn multiply(&self, sources: &[f32], columns: usize, mut take: impl FnMut(usize, usize, &[f32])) {
        let element = |group: &[f32], at: usize| {
            std::array::from_fn(|row| group.get(row * self.width + at).copied().unwrap_or(0.0))
        };
        let groups: Vec<[f32; ROWS]> = sources
            .chunks(ROWS * self.width)
            .flat_map(|group| (0..self.width).map(move |at| element(group, at)))
            .collect();
        let (arch, mut tile) = (Arch::new(), Tile([[0.0; COLUMNS]; ROWS]));
        for first in (0..columns).step_by(COLUMNS) {
            let len = COLUMNS.min(columns - first);
            let lines = &self.lines[first / PANEL * self.width..][..len.div_ceil(PANEL) * self.width];
            for (number, sources_of_group) in groups.chunks(self.width).enumerate() {
                arch.dispatch(Product { sources: sources_of_group, lines, tile: &mut tile });
                for (source, row) in (number * ROWS..sources.len() / self.width).zip(&tile.0) {
                    take(source, first, &row[..len]);
                }
            }
        }
    }
}

#[repr(align(64))]
struct Tile([[f32; COLUMNS]; ROWS]);

struct Product<'a> {
    sources: &'a [[f32; ROWS]],
    lines: &'a [Line],
    tile: &'a mut Tile,
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if S::REGISTER_COUNT >= 32 { self.run::<S, 4>(simd) } else { self.run::<S, 2>(simd) }
    }
}

impl Product<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S) {
        for (panel, lines) in self.lines.chunks(self.sources.len()).enumerate() {
            for first in (0..PANEL / S::F32_LANES).step_by(VECTORS) {
                let sums = sums::<S, VECTORS>(simd, self.sources.iter().copied(), lines, first);
                for (row, sums) in self.tile.0.iter_mut().zip(sums) {
                    S::as_mut_simd_f32s(&mut row[panel * PANEL..][..PANEL]).0[first..][..VECTORS]
                        .copy_from_slice(&sums);
                }
            }
        }
    }
}

/// Keeps `ROWS` by `VECTORS` sums in registers, for the lines' vectors from the one at `first`.
#[inline(always)]
fn sums<S: Simd, const VECTORS: usize>(
    simd: S,
    elements: impl Iterator<Item = [f32; ROWS]>,
    lines: &[Line],
    first: usize,
) -> [[S::f32s; VECTORS]; ROWS] {
    let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
    for (elements, line) in elements.zip(lines) {
        let columns = &S::as_simd_f32s(&line.0).0[first..][..VECTORS];
        for row in 0..ROWS {
            let element = simd.splat_f32s(elements[row]);
            for vector in 0..VECTORS {
                sums[row][vector] = simd.mul_add_f32s(element, columns[vector], sums[row][vector]);
            }
        }
    }
    sums
}

/// Sets `out[row]` to the sum of each line times its element of `matrix(row)`.
#[inline(always)]
pub(crate) fn combine_rows<'a, S: Simd>(
    simd: S,
    matrix: impl Fn(usize) -> &'a [f32],
    lines: &[Line],
    out: &mut [Line],
) {
    combine(
        simd,
        lines,
        out,
        #[inline(always)]
        |rows| {
            let [a, b, c, d, e, f] = rows.map(
                #[inline(always)]
                |row| &matrix(row)[..lines.len()],
            );
            let all = a.iter().zip(b).zip(c).zip(d).zip(e).zip(f);
            all.map(
                #[inline(always)]
                |(((((&a, &b), &c), &d), &e), &f)| [a, b, c, d, e, f],
            )
        },
    );
}

/// Sets `out[column]` to the sum of each line times that column of the line's row of `matrix`.
#[inline(always)]
pub(crate) fn combine_columns<'a, S: Simd>(
    simd: S,
    matrix: impl Iterator<Item = &'a [f32]> + Clone,
    lines: &[Line],
    out: &mut [Line],
) {
    combine(
        simd,
        lines,
        out,
        #[inline(always)]
        |[a, b, c, d, e, f]| {
            matrix.clone().map(
                #[inline(always)]
                move |row| [row[a], row[b], row[c], row[d], row[e], row[f]],
            )
        },
    );
}

/// `elements` takes some places in `out`, and gives what each line is multiplied by for them.
#[inline(always)]
fn combine<S: Simd, E: Iterator<Item = [f32; ROWS]>>(
    simd: S,
    lines: &[Line],
    out: &mut [Line],
    elements: impl Fn([usize; ROWS]) -> E,
) {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(
        simd: S,
        elements: impl Iterator<Item = [f32; ROWS]>,
        lines: &[Line],
        first: usize,
        out: &mut [Line],
    ) {
        for (line, sums) in out.iter_mut().zip(sums::<S, VECTORS>(simd, elements, lines, first)) {
            S::as_mut_simd_f32s(&mut line.0).0[first..][..VECTORS].copy_from_slice(&sums);
        }
    }
    let vectors = if S::REGISTER_COUNT >= 32 { 4 } else { 2 };
    for (group, out) in out.chunks_mut(ROWS).enumerate() {
        let places = std::array::from_fn(|row| group * ROWS + row.min(out.len() - 1));
        for first in (0..PANEL / S::F32_LANES).step_by(vectors) {
            match vectors {
                4 => run::<S, 4>(simd, elements(places), lines, first, out),
                _ => run::<S, 2>(simd, elements(places), lines, first, out),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::seed::Seed;

    #[test]
    fn a_pair_has_the_same_bits_alone_and_in_a_tile_with_any_instructions() {
        let rng = &mut Seed(0).rng();
        for (width, rows, columns) in [(1, 1, 1), (7, 13, 1100), (64, 6, 512)] {
            let [sources, destinations] =
                [rows, columns].map(|count| (0..count * width).map(|_| rng.random::<f32>() - 0.5).collect::<Vec<_>>());
            let mut panels = Panels::new(width);
            destinations.chunks(50 * width).for_each(|some| panels.extend(some));
            let mut met = 0;
            panels.multiply(&sources, columns, |row, first, products| {
                for (column, product) in (first..).zip(products) {
                    let source = &sources[row * width..][..width];
                    let plain = source
                        .iter()
                        .zip(&destinations[column * width..])
                        .fold(0.0f32, |sum, (a, b)| a.mul_add(*b, sum));
                    assert_eq!(
                        [*product, panels.dot(source, column), dot(source, &destinations[column * width..][..width])]
                            .map(f32::to_bits),
                        [plain.to_bits(); 3]
                    );
                    met += 1;
                }
            });
            assert_eq!(met, rows * columns);

            let group: Vec<_> = sources[..width].iter().map(|&element| [element; ROWS]).collect();
            let product = |arch: Arch| {
                let mut tile = Tile([[0.0; COLUMNS]; ROWS]);
                arch.dispatch(Product { sources: &group, lines: &panels.lines[..width], tile: &mut tile });
                tile.0.map(|row| row.map(f32::to_bits))
            };
            assert_eq!(product(Arch::Scalar), product(Arch::new()));
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new()
                .into_iter()
                .for_each(|avx2| assert_eq!(product(Arch::V3(avx2)), product(Arch::Scalar)));
        }
    }
}
