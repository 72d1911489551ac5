//! Logits, their softmax, dropout and the weighted sum of the sources' values in one pass, and its gradient in two.
//!
//! An edge's logit comes from the sum of its *keys*: its source's, its target's and its own. In GAT a key is one number
//! for each head, and in GATv2 a whole row. Where only sources have keys, each gets its weight once instead of on every edge.

use pulp::Simd;

use super::Block;
use super::dropout::Dropout;
use super::sweep::{Out, Pass, Sizes, Swept, sweep};
use super::wide::Wide;
use crate::crew::Crew;
use crate::learn::Grid;
use crate::learn::lanes::Lane;

/// Sources' logits that lie further apart than this cannot share one shift.
const WIDEST_SPREAD: f32 = 40.0;

#[derive(Clone, Copy)]
pub(super) struct Kernel<'a> {
    pub block: &'a Block,
    pub values: &'a Grid,
    /// Of the sources, the targets and the edges. One that is absent has no columns.
    pub keys: [&'a Grid; 3],
    /// GATv2's.
    pub attention: Option<&'a [Lane]>,
    pub slope: f32,
    pub period: usize,
    pub dropout: Option<Dropout>,
}

#[derive(Default)]
pub(super) struct Attended {
    /// Each target's sum, and then a lane with the inverse of its weights' total.
    pub rows: Grid,
    /// The exponentials of the logits, for each edge or for each source.
    weights: Grid,
    by_source: bool,
}

impl Attended {
    #[inline(always)]
    fn weight(&self, source: usize, edge: usize) -> Lane {
        self.weights.lanes()[if self.by_source { source } else { edge }]
    }

    #[inline(always)]
    fn inverse_total(&self, target: usize) -> Lane {
        self.rows.row(target)[self.rows.stride() - 1]
    }

    /// The share of its target's attention that an edge has under one head.
    pub fn share(&self, [source, target, edge]: [usize; 3], head: usize) -> f32 {
        self.weight(source, edge).0[head] * self.inverse_total(target).0[head]
    }
}

pub(super) struct Gradients {
    /// Each source's row has that of its values, and then that of its key.
    pub sources: Grid,
    pub target_keys: Grid,
    /// Each edge's row has one lane of no interest, and then that of its key.
    pub edges: Grid,
    pub attention: Grid,
}

impl Kernel<'_> {
    #[inline(always)]
    fn keys_of(&self, [source, target, edge]: [usize; 3]) -> [&[Lane]; 3] {
        [self.keys[0].row(source), self.keys[1].row(target), self.keys[2].row(edge)]
    }

    #[inline(always)]
    fn sum<S: Simd>(simd: S, [source, target, edge]: [&[Lane]; 3], at: usize) -> Wide<S> {
        let sum = Wide::new(simd, source[at]);
        let sum = if let Some(&lane) = target.get(at) { sum + lane } else { sum };
        if let Some(&lane) = edge.get(at) { sum + lane } else { sum }
    }

    #[inline(always)]
    fn logit<S: Simd>(&self, simd: S, keys: [&[Lane]; 3]) -> Wide<S> {
        let Some(attention) = self.attention else {
            let sum = Self::sum(simd, keys, 0);
            return sum * sum.slope(self.slope);
        };
        let mut logit = Wide::new(simd, 0.0);
        for (at, &lane) in attention.iter().enumerate() {
            let sum = Self::sum(simd, keys, at);
            logit = (sum * sum.slope(self.slope)).mul_add(lane, logit);
        }
        logit.by_head(self.period)
    }

    /// From a logit's gradient, sets the one that all its keys share, and adds to the attention vector's.
    #[inline(always)]
    fn logit_back<S: Simd>(
        &self,
        simd: S,
        keys: [&[Lane]; 3],
        upstream: Wide<S>,
        of_keys: &mut [Lane],
        sums: &mut Grid,
    ) {
        for (at, out) in of_keys.iter_mut().enumerate() {
            let sum = Self::sum(simd, keys, at);
            let mut gradient = upstream * sum.slope(self.slope);
            if let Some(attention) = self.attention {
                let own = &mut sums.lanes_mut()[at];
                (*own, gradient) = (gradient.mul_add(sum, *own).lane, gradient * attention[at]);
            }
            *out = gradient.lane;
        }
    }

    #[inline(always)]
    fn dropped<S: Simd>(&self, weight: Wide<S>, edge: usize) -> Wide<S> {
        if let Some(dropout) = self.dropout { weight * dropout.of_heads(edge, self.period) } else { weight }
    }

    /// Each source's weight, if that is all that its edges' weights depend on.
    fn source_weights(&self, crew: &Crew) -> Option<Grid> {
        if self.keys[1].width() + self.keys[2].width() > 0 {
            return None;
        }
        let sizes = Sizes { starts: &self.block.outgoing.starts, row: 1, ..Sizes::default() };
        let mut logits = sweep(&Logits(*self), sizes, crew).rows;
        pulp::Arch::new().dispatch(Exponentials(logits.lanes_mut())).then_some(logits)
    }

    pub fn forward(&self, crew: &Crew) -> Attended {
        let (weights, starts) = (self.source_weights(crew), &self.block.incoming.starts);
        let sizes = Sizes { starts, row: self.values.stride() + 1, item: usize::from(weights.is_none()), sums: [0; 2] };
        let Swept { rows, items, .. } = sweep(&Forward(*self, weights.as_ref()), sizes, crew);
        Attended { rows, by_source: weights.is_some(), weights: weights.unwrap_or(items) }
    }

    pub fn backward(&self, attended: &Attended, upstream: &Grid, crew: &Crew) -> Gradients {
        let (key, sums) = (self.keys[0].stride(), [1, self.attention.map_or(0, <[Lane]>::len)]);
        let (row, item) = if attended.by_source { (1, 0) } else { (self.keys[1].stride(), 1 + key) };
        let pass = ByTarget { kernel: *self, attended, upstream };
        let targets = sweep(&pass, Sizes { starts: &self.block.incoming.starts, row, item, sums }, crew);
        let sizes = Sizes { starts: &self.block.outgoing.starts, row: self.values.stride() + key, item: 0, sums };
        let sources = sweep(&BySource(pass, &targets), sizes, crew);
        let attention = if attended.by_source { sources.sums } else { targets.sums };
        Gradients { sources: sources.rows, target_keys: targets.rows, edges: targets.items, attention }
    }
}

struct Logits<'a>(Kernel<'a>);

impl Pass for Logits<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, source: usize, out: Out) {
        out.row[0] = self.0.logit(simd, [self.0.keys[0].row(source), &[], &[]]).lane;
    }
}

/// Replaces logits by their exponentials after a shift for each head, and tells whether that was accurate.
struct Exponentials<'a>(&'a mut [Lane]);

impl pulp::WithSimd for Exponentials<'_> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        let [mut most, mut most_negated] = [Wide::new(simd, f32::MIN); 2];
        for &logit in &*self.0 {
            (most, most_negated) = (most.max(logit), most_negated.max(Wide::new(simd, logit) * -1.0));
        }
        let middle = (most - most_negated) * 0.5;
        for logit in self.0 {
            *logit = (Wide::new(simd, *logit) - middle).exp().lane;
        }
        (most + most_negated).lane.0.iter().all(|&spread| spread <= WIDEST_SPREAD)
    }
}

struct Forward<'a>(Kernel<'a>, Option<&'a Grid>);

impl Pass for Forward<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, target: usize, out: Out) {
        let (Self(kernel, by_source), incoming) = (self, &self.0.block.incoming);
        let Some((inverse, sums)) = out.row.split_last_mut() else { return };
        let (first, sources) = (incoming.starts[target], incoming.row(target));
        let (mut most, mut total) = (Wide::new(simd, f32::MIN), Wide::new(simd, 0.0));
        for (at, (stored, &source)) in out.items.iter_mut().zip(sources).enumerate() {
            *stored = kernel.logit(simd, kernel.keys_of([source as usize, target, first + at])).lane;
            most = most.max(*stored);
        }
        for (at, &source) in sources.iter().enumerate() {
            let weight = match by_source {
                Some(weights) => Wide::new(simd, weights.lanes()[source as usize]),
                None => {
                    out.items[at] = (Wide::new(simd, out.items[at]) - most).exp().lane;
                    Wide::new(simd, out.items[at])
                }
            };
            total = total + weight;
            kernel.dropped(weight, first + at).scale_into(sums, kernel.values.row(source as usize));
        }
        *inverse = (Wide::new(simd, 1.0) / total.max(f32::MIN_POSITIVE)).lane;
        for sum in sums {
            *sum = (Wide::new(simd, *sum) * *inverse).lane;
        }
    }
}

/// Gives each edge its share after dropout and its keys' gradient, and each target the sum of the latter.
/// If sources have the weights, it gives each target only what the softmax takes back from them.
struct ByTarget<'a> {
    kernel: Kernel<'a>,
    attended: &'a Attended,
    upstream: &'a Grid,
}

impl Pass for ByTarget<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, target: usize, out: Out) {
        let (Self { kernel, attended, .. }, upstream) = (self, self.upstream.row(target));
        let mean = Wide::dot(simd, upstream, attended.rows.row(target), kernel.period);
        let (incoming, inverse) = (&kernel.block.incoming, Wide::new(simd, attended.inverse_total(target)));
        if attended.by_source {
            out.row[0] = (mean * inverse).lane;
            return;
        }
        for (edge, item) in incoming.places(target).zip(out.items.chunks_exact_mut(1 + kernel.keys[0].stride())) {
            let source = incoming.items[edge] as usize;
            let share = inverse * attended.weight(source, edge);
            let kept = kernel.dropped(share, edge);
            let of_logit = kept * Wide::dot(simd, upstream, kernel.values.row(source), kernel.period) - share * mean;
            item[0] = kept.lane;
            kernel.logit_back(simd, kernel.keys_of([source, target, edge]), of_logit, &mut item[1..], out.sums);
            Wide::new(simd, 1.0).scale_into(out.row, &item[1..]);
        }
    }
}

struct BySource<'a>(ByTarget<'a>, &'a Swept);

impl Pass for BySource<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, source: usize, out: Out) {
        let Self(ByTarget { kernel, attended, upstream }, targets) = self;
        let ((of_values, of_key), edges) =
            (out.row.split_at_mut(kernel.values.stride()), kernel.block.outgoing.row(source));
        if !attended.by_source {
            for &(target, edge) in edges {
                let item = targets.items.row(edge as usize);
                Wide::new(simd, item[0]).scale_into(of_values, upstream.row(target as usize));
                Wide::new(simd, 1.0).scale_into(of_key, &item[1..]);
            }
            return;
        }
        let (weight, mut taken_back) = (Wide::new(simd, attended.weight(source, 0)), Wide::new(simd, 0.0));
        for &(target, edge) in edges {
            let kept = kernel.dropped(weight * attended.inverse_total(target as usize), edge as usize);
            kept.scale_into(of_values, upstream.row(target as usize));
            taken_back = taken_back + targets.rows.lanes()[target as usize];
        }
        let of_logit = Wide::dot(simd, of_values, kernel.values.row(source), kernel.period) - weight * taken_back;
        kernel.logit_back(simd, [kernel.keys[0].row(source), &[], &[]], of_logit, of_key, out.sums);
    }
}
