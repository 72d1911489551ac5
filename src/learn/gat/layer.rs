//! One layer: projections, keys, attention, and the heads' outputs put together.

use pulp::Simd;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::dropout::Dropout;
use super::kernel::{Attended, Kernel};
use super::sweep::{Out, Pass, Sizes, Swept, sweep};
use super::wide::Wide;
use super::{Attention, Block, Sparse};
use crate::crew::Crew;
use crate::learn::Grid;
use crate::learn::lanes::{LANES, Lane, add_scaled, flat, flat_mut};
use crate::seed::{Rng, Seed};

/// The places of a layer's weights. The matrices of the sources, the targets and the edges come first, and their attention vectors in that order.
const SOURCE: usize = 0;
const TARGET: usize = 1;
const EDGE: usize = 2;
const ATTENTION: usize = 3;
const RESIDUAL: usize = 6;
const BIAS: usize = 7;
pub(crate) const PARTS: usize = 8;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Dimensions {
    pub sources: usize,
    /// If the targets have a projection of their own in GAT too.
    pub targets: Option<usize>,
    pub edges: usize,
    pub heads: usize,
    pub channels: usize,
    /// Whether the heads' outputs are put side by side instead of averaged.
    pub concatenates: bool,
}

impl Dimensions {
    fn period(self) -> usize {
        self.heads.next_power_of_two()
    }

    pub fn output(self) -> usize {
        self.channels * if self.concatenates { self.heads } else { 1 }
    }

    /// For each head's channels in turn, the place in a [row](super::wide).
    fn places(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.heads).flat_map(move |head| (0..self.channels).map(move |channel| channel * self.period() + head))
    }

    /// Each place with the output that it goes to, and the factor on the way.
    fn outlets(self) -> (Vec<(usize, usize)>, f32) {
        let factor = if self.concatenates { 1.0 } else { (self.heads as f32).recip() };
        (self.places().zip((0..self.output()).cycle()).collect(), factor)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Layer {
    pub dimensions: Dimensions,
    settings: Attention,
    /// A part that the settings leave out has no rows.
    pub(super) parts: [Grid; PARTS],
}

/// Unless they have their own, the targets' features are the first of the sources'.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub block: &'a Block,
    pub sources: &'a Sparse,
    pub targets: Option<&'a Sparse>,
}

/// A forward pass, with what its gradient needs.
#[derive(Default)]
pub(crate) struct Passed {
    pub output: Grid,
    projected: [Grid; 3],
    /// GAT's.
    keys: [Grid; 3],
    dropout: Option<Dropout>,
    attended: Attended,
}

impl Passed {
    /// Each edge's share of its target's attention under each head in turn, before dropout.
    pub fn shares(&self, block: &Block, heads: usize) -> Vec<f32> {
        let edges = block.pairs().enumerate().map(|(edge, pair)| [pair.src as usize, pair.dst as usize, edge]);
        edges.flat_map(|edge| (0..heads).map(move |head| self.attended.share(edge, head))).collect()
    }
}

impl Layer {
    /// `weight` is given a part, a row and a column, with the columns head by head.
    pub fn from_fn(dimensions: Dimensions, settings: &Attention, mut weight: impl FnMut([usize; 3]) -> f32) -> Self {
        let (shapes, places) = (Self::shapes(dimensions, settings), Vec::from_iter(dimensions.places()));
        let parts = std::array::from_fn(|part| {
            let ([rows, columns], is_output) = (shapes[part], part >= RESIDUAL);
            let width = if is_output { columns } else { dimensions.channels * dimensions.period() };
            let mut grid = Grid::zeros(rows, if rows > 0 { width.next_multiple_of(LANES) } else { 0 });
            for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
                flat_mut(grid.row_mut(row))[if is_output { column } else { places[column] }] =
                    weight([part, row, column]);
            }
            grid
        });
        Self { dimensions, settings: settings.clone(), parts }
    }

    /// Each part's rows and columns. A matrix has a row for each input, and in GATv2 one more for its bias.
    pub fn shapes(dimensions: Dimensions, settings: &Attention) -> [[usize; 2]; PARTS] {
        let (Dimensions { sources, targets, edges, .. }, v2) = (dimensions, settings.v2);
        let (listens, bias) = (!settings.non_interactive, usize::from(v2 && !settings.no_bias));
        let has_own = listens && if v2 { !settings.share_weights } else { targets.is_some() };
        let [matrix, residual] = [has_own, settings.residual].map(|has| has.then_some(targets.unwrap_or(sources)));
        let [target, edge, last] = [!v2 && listens, !v2 && edges > 0, !settings.no_bias].map(usize::from);
        let rows =
            [sources + bias, matrix.map_or(0, |rows| rows + bias), edges, 1, target, edge, residual.unwrap_or(0), last];
        let inner = dimensions.heads * dimensions.channels;
        std::array::from_fn(|part| [rows[part], if part < RESIDUAL { inner } else { dimensions.output() }])
    }

    pub fn random(dimensions: Dimensions, settings: &Attention, rng: &mut Rng) -> Self {
        let Dimensions { sources, targets, edges, heads, channels, .. } = dimensions;
        let (inputs, glorot) = ([sources, targets.unwrap_or(sources), edges], |fans: usize| (6.0 / fans as f32).sqrt());
        Self::from_fn(dimensions, settings, |[part, row, _]| {
            let bound = match part {
                ..ATTENTION if row == inputs[part] => (row as f32).sqrt().recip(),
                ..ATTENTION => glorot(inputs[part] + heads * channels),
                ATTENTION..RESIDUAL => glorot(heads + channels),
                RESIDUAL => glorot(inputs[TARGET] + dimensions.output()),
                _ => 0.0,
            };
            bound * rng.random_range(-1.0..1.0)
        })
    }

    /// For the sources, the targets and the edges: their features, their number and their matrix's part, if they need projecting.
    fn ends<'a>(&self, Input { block, sources, targets }: Input<'a>) -> [Option<(&'a Sparse, usize, usize)>; 3] {
        let part = if self.parts[TARGET].len() > 0 { TARGET } else { SOURCE };
        let is_projected = !self.settings.non_interactive && (part == TARGET || targets.is_some());
        [
            Some((sources, block.outgoing.len(), SOURCE)),
            is_projected.then(|| (targets.unwrap_or(sources), block.targets(), part)),
            (self.dimensions.edges > 0).then_some((&block.features, block.incoming.items.len(), EDGE)),
        ]
    }

    /// Which projection an end's keys come from.
    fn projection<'a>(&self, passed: &'a Passed, end: usize) -> &'a Grid {
        let is_shared = end == TARGET && !self.settings.non_interactive && passed.projected[end].width() == 0;
        &passed.projected[if is_shared { SOURCE } else { end }]
    }

    fn kernel<'a>(&'a self, block: &'a Block, passed: &'a Passed) -> Kernel<'a> {
        let Attention { v2, negative_slope, .. } = self.settings;
        Kernel {
            block,
            values: &passed.projected[SOURCE],
            keys: [SOURCE, TARGET, EDGE].map(|end| if v2 { self.projection(passed, end) } else { &passed.keys[end] }),
            attention: v2.then(|| self.parts[ATTENTION].lanes()),
            slope: negative_slope as f32,
            period: self.dimensions.period(),
            dropout: passed.dropout,
        }
    }

    /// With a seed, it drops some attention.
    pub fn forward(&self, input: Input, seed: Option<Seed>, crew: &Crew) -> Passed {
        let (block, period) = (input.block, self.dimensions.period());
        let project = |(features, rows, part): (&Sparse, usize, usize)| features.times(rows, &self.parts[part], crew);
        let projected = self.ends(input).map(|end| end.map(project).unwrap_or_default());
        let mut passed =
            Passed { projected, dropout: Dropout::new(self.settings.attention_dropout, seed), ..Passed::default() };
        for end in (0..3).filter(|end| !self.settings.v2 && self.parts[ATTENTION + end].len() > 0) {
            let pass =
                Keys { rows: self.projection(&passed, end), attention: self.parts[ATTENTION + end].lanes(), period };
            passed.keys[end] =
                sweep(&pass, Sizes { starts: starts(block, end), row: 1, ..Sizes::default() }, crew).rows;
        }
        passed.attended = self.kernel(block, &passed).forward(crew);
        let ((outlets, factor), width) = (self.dimensions.outlets(), self.dimensions.output());
        passed.output = match self.settings.residual {
            true => project((input.targets.unwrap_or(input.sources), block.targets(), RESIDUAL)).narrowed(width),
            false => Grid::zeros(block.targets(), width),
        };
        for (target, row) in passed.output.rows_mut().enumerate() {
            let (sums, row) = (flat(passed.attended.rows.row(target)), flat_mut(row));
            outlets.iter().for_each(|&(place, column)| row[column] += factor * sums[place]);
            row.iter_mut().zip(flat(self.parts[BIAS].lanes())).for_each(|(value, bias)| *value += bias);
        }
        passed
    }

    /// From the output's gradient: each part's, and if wanted that of the sources' cells.
    pub(super) fn backward(
        &self,
        (input, passed): (Input, &Passed),
        upstream: &Grid,
        wants_input: bool,
        crew: &Crew,
    ) -> ([Grid; PARTS], Grid) {
        let (block, lanes, mut of_parts) = (input.block, self.parts[SOURCE].stride(), <[Grid; PARTS]>::default());
        let ((outlets, factor), mut of_sums) = (self.dimensions.outlets(), Grid::zeros(block.targets(), lanes * LANES));
        of_parts[BIAS] = Grid::zeros(self.parts[BIAS].len(), self.parts[BIAS].width());
        for (target, row) in of_sums.rows_mut().enumerate() {
            let (own, row) = (flat(upstream.row(target)), flat_mut(row));
            outlets.iter().for_each(|&(place, column)| row[place] = factor * own[column]);
            flat_mut(of_parts[BIAS].lanes_mut()).iter_mut().zip(own).for_each(|(sum, value)| *sum += value);
        }
        let kernel = self.kernel(block, passed);
        let (found, mut of_projected) = (kernel.backward(&passed.attended, &of_sums, crew), <[Grid; 3]>::default());
        of_parts[ATTENTION] = found.attention;
        for (end, gradients) in
            [(&found.sources, lanes), (&found.target_keys, 0), (&found.edges, 1)].into_iter().enumerate()
        {
            if kernel.keys[end].width() > 0 {
                let attention = (!self.settings.v2).then(|| self.parts[ATTENTION + end].lanes());
                let pass =
                    KeysBack { rows: self.projection(passed, end), attention, gradients, has_values: end == SOURCE };
                let sizes = Sizes { starts: starts(block, end), row: lanes, item: 0, sums: [1, lanes] };
                let Swept { rows, sums, .. } = sweep(&pass, sizes, crew);
                of_projected[end] = rows;
                if attention.is_some() {
                    of_parts[ATTENTION + end] = sums;
                }
            }
        }
        let (ends, [mut sources, targets, edges]) = (self.ends(input), of_projected);
        if ends[TARGET].is_none() {
            add_scaled(sources.lanes_mut(), 1.0, targets.lanes());
        }
        let (residual, mut of_input) =
            (self.settings.residual.then(|| (input.targets.unwrap_or(input.sources), 0, RESIDUAL)), Grid::default());
        for (end, upstream) in ends.into_iter().chain([residual]).zip([&sources, &targets, &edges, upstream]) {
            let Some((features, _, part)) = end else { continue };
            let swept =
                features.back(&self.parts[part], upstream, wants_input && std::ptr::eq(features, input.sources), crew);
            for (sum, more) in [(&mut of_parts[part], swept.sums), (&mut of_input, swept.rows)] {
                if sum.width() == 0 { *sum = more } else { add_scaled(sum.lanes_mut(), 1.0, more.lanes()) }
            }
        }
        (of_parts, of_input)
    }
}

/// As many as an end has rows, and one more.
fn starts(block: &Block, end: usize) -> &[usize] {
    [&block.outgoing.starts, &block.incoming.starts, &block.features.cells.starts][end]
}

struct Keys<'a> {
    rows: &'a Grid,
    attention: &'a [Lane],
    period: usize,
}

impl Pass for Keys<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, row: usize, out: Out) {
        out.row[0] = Wide::dot(simd, self.attention, self.rows.row(row), self.period).lane;
    }
}

/// From the gradient of keys to that of the rows that they came from, and of GAT's attention vector.
struct KeysBack<'a> {
    rows: &'a Grid,
    attention: Option<&'a [Lane]>,
    /// With the lane at which those of the keys start.
    gradients: (&'a Grid, usize),
    /// Whether the lanes before that are the gradient of the rows as values.
    has_values: bool,
}

impl Pass for KeysBack<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, row: usize, out: Out) {
        let (of_values, of_key) = self.gradients.0.row(row).split_at(self.gradients.1);
        if self.has_values {
            Wide::new(simd, 1.0).scale_into(out.row, of_values);
        }
        let Some(attention) = self.attention else { return Wide::new(simd, 1.0).scale_into(out.row, of_key) };
        Wide::new(simd, of_key[0]).scale_into(out.row, attention);
        Wide::new(simd, of_key[0]).scale_into(out.sums.lanes_mut(), self.rows.row(row));
    }
}
