//! The operations that would each take a dozen of burn's: sums of chosen rows, a GRU's gates, and sparse attention.
//!
//! Every width here is a multiple of [`LANES`].

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::Matrix;
use super::fused::{Kernel, fuse};
use crate::learn::exp2;
use crate::learn::lanes::{self, LANES, sigmoid};

/// For each row of an output, some rows of a table.
#[derive(Debug, Default)]
pub(crate) struct Lists {
    /// Where each list ends among the places.
    pub ends: Vec<u32>,
    pub places: Vec<u32>,
}

impl Lists {
    pub fn of_one(places: &[u32]) -> Self {
        Self { ends: (1..=places.len() as u32).collect(), places: places.to_vec() }
    }

    #[inline(always)]
    fn span(&self, list: usize) -> Range<usize> {
        list.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..self.ends[list] as usize
    }

    #[inline(always)]
    fn row(&self, at: usize, width: usize) -> Range<usize> {
        row(self.places[at] as usize, width)
    }
}

#[inline(always)]
fn row(at: usize, width: usize) -> Range<usize> {
    at * width..(at + 1) * width
}

#[inline(always)]
fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    for (sums, &values) in sums.as_chunks_mut::<LANES>().0.iter_mut().zip(values.as_chunks::<LANES>().0) {
        let mut new = *sums;
        for lane in 0..LANES {
            new[lane] = values[lane].mul_add(factor, new[lane]);
        }
        *sums = new;
    }
}

/// Of a vector with two others laid end to end.
#[inline(always)]
fn dot(whole: &[f32], [first, second]: [&[f32]; 2]) -> f32 {
    let mut sums = [0.0; LANES];
    for (own, other) in [(whole, first), (&whole[first.len()..], second)] {
        for (own, other) in own.as_chunks::<LANES>().0.iter().zip(other.as_chunks::<LANES>().0) {
            for lane in 0..LANES {
                sums[lane] = own[lane].mul_add(other[lane], sums[lane]);
            }
        }
    }
    lanes::Lane(sums).sum()
}

#[derive(Debug)]
struct Mix {
    lists: Lists,
    shares: Vec<f32>,
    width: usize,
}

impl Kernel<1> for Mix {
    #[inline(always)]
    fn forward(&self, [table]: [&[f32]; 1], output: &mut [f32]) {
        for (list, sums) in output.chunks_exact_mut(self.width).enumerate() {
            for at in self.lists.span(list) {
                add_scaled(sums, self.shares[at], &table[self.lists.row(at, self.width)]);
            }
        }
    }

    #[inline(always)]
    fn backward(&self, _: [&[f32]; 1], slopes: &[f32], [of_table]: [&mut [f32]; 1]) {
        for (list, slopes) in slopes.chunks_exact(self.width).enumerate() {
            for at in self.lists.span(list) {
                add_scaled(&mut of_table[self.lists.row(at, self.width)], self.shares[at], slopes);
            }
        }
    }
}

/// For each list, the sum of its rows of the table, each times its share.
pub(crate) fn mix(table: Matrix, lists: Lists, shares: Vec<f32>) -> Matrix {
    let shape = [lists.ends.len(), table.dims()[1]];
    fuse(Mix { lists, shares, width: shape[1] }, [table], shape)
}

#[derive(Debug)]
struct Gate {
    width: usize,
}

type Lane = [f32; LANES];

impl Gate {
    /// Where the three parts are that go with one vector of the state.
    #[inline(always)]
    fn parts(&self, vector: usize) -> [usize; 3] {
        let across = self.width / LANES;
        let first = vector + vector / across * 2 * across;
        [first, first + across, first + 2 * across]
    }

    /// The reset gate, the update gate and the new value, and the part of the state that the first lets through.
    #[inline(always)]
    fn gates(&self, given: &[f32], kept: &[f32], vector: usize) -> [Lane; 4] {
        let ([a, b, c], given, kept) = (self.parts(vector), given.as_chunks::<LANES>().0, kept.as_chunks::<LANES>().0);
        let (given, kept, mut gates) = ([given[a], given[b], given[c]], [kept[a], kept[b], kept[c]], [[0.0; LANES]; 3]);
        for lane in 0..LANES {
            gates[0][lane] = sigmoid(given[0][lane] + kept[0][lane]);
            gates[1][lane] = sigmoid(given[1][lane] + kept[1][lane]);
            gates[2][lane] = 2.0 * sigmoid(2.0 * (given[2][lane] + gates[0][lane] * kept[2][lane])) - 1.0;
        }
        [gates[0], gates[1], gates[2], kept[2]]
    }
}

impl Kernel<3> for Gate {
    #[inline(always)]
    fn forward(&self, [given, kept, state]: [&[f32]; 3], output: &mut [f32]) {
        let vectors = output.as_chunks_mut::<LANES>().0.iter_mut().zip(state.as_chunks::<LANES>().0);
        for (vector, (output, &state)) in vectors.enumerate() {
            let [_, update, mut new, _] = self.gates(given, kept, vector);
            for lane in 0..LANES {
                new[lane] += update[lane] * (state[lane] - new[lane]);
            }
            *output = new;
        }
    }

    #[inline(always)]
    fn backward(&self, [given, kept, state]: [&[f32]; 3], slopes: &[f32], gradients: [&mut [f32]; 3]) {
        let [of_given, of_kept, of_state] = gradients.map(|gradient| gradient.as_chunks_mut::<LANES>().0);
        let vectors = slopes.as_chunks::<LANES>().0.iter().zip(state.as_chunks::<LANES>().0);
        for (vector, (&slopes, &state)) in vectors.enumerate() {
            let ([reset, update, new, gated], [a, b, c]) = (self.gates(given, kept, vector), self.parts(vector));
            let [mut of_reset, mut of_update, mut of_new, mut of_gated, mut direct] = [[0.0; LANES]; 5];
            for lane in 0..LANES {
                let replaced = slopes[lane] * (1.0 - update[lane]);
                of_new[lane] = replaced * (1.0 - new[lane] * new[lane]);
                of_update[lane] = replaced * update[lane] * (state[lane] - new[lane]);
                of_gated[lane] = of_new[lane] * reset[lane];
                of_reset[lane] = of_gated[lane] * gated[lane] * (1.0 - reset[lane]);
                direct[lane] = slopes[lane] * update[lane];
            }
            (of_given[a], of_given[b], of_given[c]) = (of_reset, of_update, of_new);
            (of_kept[a], of_kept[b], of_kept[c], of_state[vector]) = (of_reset, of_update, of_gated, direct);
        }
    }
}

/// A GRU's next state. `given` and `kept` are its input and its state after their layers, each three times as wide as the state.
pub(crate) fn gate(given: Matrix, kept: Matrix, state: Matrix) -> Matrix {
    let shape = state.dims();
    fuse(Gate { width: shape[1] }, [given, kept, state], shape)
}

#[derive(Debug)]
struct Attend {
    lists: Lists,
    details: Vec<f32>,
    heads: usize,
    /// Of a row of the table, and of a place's details.
    widths: [usize; 2],
}

impl Attend {
    #[inline(always)]
    fn item<'a>(&'a self, table: &'a [f32], at: usize) -> [&'a [f32]; 2] {
        [&table[self.lists.row(at, self.widths[0])], &self.details[row(at, self.widths[1])]]
    }

    #[inline(always)]
    fn sharpness(&self) -> f32 {
        ((self.widths[0] + self.widths[1]) as f32).sqrt().recip()
    }

    /// The softmax of a query's products with some items.
    #[inline(always)]
    fn shares(&self, query: &[f32], table: &[f32], items: Range<usize>, shares: &mut Vec<f32>) {
        let (mut highest, scale) = (f32::MIN, LOG2_E * self.sharpness());
        shares.clear();
        for at in items.clone() {
            shares.push(dot(query, self.item(table, at)));
            highest = highest.max(shares[at - items.start]);
        }
        shares.resize(items.len().next_multiple_of(LANES), highest);
        for share in shares.as_chunks_mut::<LANES>().0.iter_mut().flatten() {
            *share = exp2(scale * (*share - highest));
        }
        shares.truncate(items.len());
        let part = shares.iter().sum::<f32>().recip();
        shares.iter_mut().for_each(|share| *share *= part);
    }
}

impl Kernel<2> for Attend {
    #[inline(always)]
    fn forward(&self, [queries, table]: [&[f32]; 2], output: &mut [f32]) {
        let (width, mut shares) = (self.widths[0] + self.widths[1], Vec::new());
        for (head, (query, sums)) in queries.chunks_exact(width).zip(output.chunks_exact_mut(width)).enumerate() {
            let items = self.lists.span(head / self.heads);
            self.shares(query, table, items.clone(), &mut shares);
            for (at, &share) in items.zip(&shares) {
                let [own, details] = self.item(table, at);
                add_scaled(sums, share, own);
                add_scaled(&mut sums[own.len()..], share, details);
            }
        }
    }

    #[inline(always)]
    fn backward(&self, [queries, table]: [&[f32]; 2], slopes: &[f32], [of_queries, of_table]: [&mut [f32]; 2]) {
        let (width, mut shares, mut gains) = (self.widths[0] + self.widths[1], Vec::new(), Vec::new());
        for (head, (query, slopes)) in queries.chunks_exact(width).zip(slopes.chunks_exact(width)).enumerate() {
            let (items, of_query) = (self.lists.span(head / self.heads), &mut of_queries[row(head, width)]);
            self.shares(query, table, items.clone(), &mut shares);
            gains.clear();
            for at in items.clone() {
                gains.push(dot(slopes, self.item(table, at)));
            }
            let mean: f32 = shares.iter().zip(&gains).map(|(share, gain)| share * gain).sum();
            for ((at, &share), &gain) in items.zip(&shares).zip(&gains) {
                let ([own, details], of_product) = (self.item(table, at), share * (gain - mean) * self.sharpness());
                add_scaled(of_query, of_product, own);
                add_scaled(&mut of_query[own.len()..], of_product, details);
                let of_own = &mut of_table[self.lists.row(at, own.len())];
                add_scaled(of_own, share, slopes);
                add_scaled(of_own, of_product, query);
            }
        }
    }
}

/// Each head of each query attends to that query's list, and gives the weighted mean of its items, or zeros if it has none.
///
/// An item is a row of the table and then its own `details`. A head is as wide as an item.
pub(crate) fn attend(queries: Matrix, heads: usize, table: Matrix, lists: Lists, details: Vec<f32>) -> Matrix {
    let (shape, own) = (queries.dims(), table.dims()[1]);
    fuse(Attend { lists, details, heads, widths: [own, shape[1] / heads - own] }, [queries, table], shape)
}

#[cfg(test)]
mod tests {
    use burn_tensor::activation::{sigmoid, softmax};
    use burn_tensor::{Device, TensorData};
    use rand::RngExt;

    use super::*;
    use crate::learn::tensors::values;
    use crate::seed::Seed;

    fn random([rows, columns]: [usize; 2], seed: usize) -> Matrix {
        let mut rng = Seed(seed as u64).rng();
        let values: Vec<f32> = (0..rows * columns).map(|_| rng.random_range(-2.0..2.0)).collect();
        Matrix::from_data(TensorData::new(values, [rows, columns]), &Device::flex().autodiff())
    }

    /// Two functions must have the same values and the same gradients.
    fn compare<const N: usize>(shapes: [[usize; 2]; N], both: [&dyn Fn([Matrix; N]) -> Matrix; 2]) {
        let [fused, plain] = both.map(|function| {
            let inputs: [_; N] = std::array::from_fn(|at| random(shapes[at], at).require_grad());
            let output = function(inputs.clone());
            let gradients = (output.clone() * random(output.dims(), N)).sum().backward();
            let all = inputs.iter().map(|input| input.grad(&gradients).unwrap()).chain([output]);
            all.flat_map(values).collect::<Vec<_>>()
        });
        assert_eq!(fused.len(), plain.len());
        fused.iter().zip(plain).for_each(|(fused, plain)| assert!((fused - plain).abs() < 1e-4, "{fused} {plain}"));
    }

    fn lists() -> Lists {
        Lists { ends: vec![3, 3, 4, 24], places: (0..24).map(|at| at * at % 5).collect() }
    }

    /// A row for each list, from the range of its places.
    fn by_list(width: usize, row: impl Fn(usize, Range<usize>) -> Matrix) -> Matrix {
        let empty = || random([1, width], 0) * 0.0;
        let spans = (0..4).map(|list| (list, lists().span(list)));
        Matrix::cat(spans.map(|(list, span)| if span.is_empty() { empty() } else { row(list, span) }).collect(), 0)
    }

    fn listed(table: &Matrix) -> Matrix {
        Matrix::cat(lists().places.iter().map(|&place| table.clone().narrow(0, place as usize, 1)).collect(), 0)
    }

    #[test]
    fn each_equals_burns_own_operations() {
        let shares = random([24, 1], 9);
        let summed = |[table]: [Matrix; 1]| {
            by_list(32, |_, span| (listed(&table) * shares.clone()).narrow(0, span.start, span.len()).sum_dim(0))
        };
        compare([[5, 32]], [&|[table]| mix(table, lists(), values(shares.clone())), &summed]);

        let gated = |[given, kept, state]: [Matrix; 3]| {
            let (given, kept) = (given.chunk(3, 1), kept.chunk(3, 1));
            let [reset, update] = [0, 1].map(|part| sigmoid(given[part].clone() + kept[part].clone()));
            (update.clone().neg() + 1.0) * (given[2].clone() + reset * kept[2].clone()).tanh() + update * state
        };
        compare([[7, 96], [7, 96], [7, 32]], [&|[given, kept, state]| gate(given, kept, state), &gated]);

        let details = random([24, 16], 9);
        let attended = |[queries, table]: [Matrix; 2]| {
            by_list(96, |list, span| {
                let items = Matrix::cat(vec![listed(&table), details.clone()], 1).narrow(0, span.start, span.len());
                let products = queries.clone().narrow(0, list, 1).reshape([2, 48]).matmul(items.clone().transpose());
                softmax(products / 48f32.sqrt(), 1).matmul(items).reshape([1, 96])
            })
        };
        let fused = |[queries, table]: [Matrix; 2]| attend(queries, 2, table, lists(), values(details.clone()));
        compare([[4, 96], [5, 32]], [&fused, &attended]);
    }
}
