//! Times one TGN training step, forwards and backwards, in each tensor library's own operations.
//!
//!     cargo run --release --manifest-path benches/tensors/Cargo.toml

use std::time::Instant;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A batch of 200 events with a negative each, as on a graph of a few thousand nodes.
const PAIRS: usize = 400;
const ENDS: usize = 400;
const MEMORIES: usize = 1000;
const NEIGHBOURS: usize = 10;
const HEADS: usize = 2;
const WIDTH: usize = 64;
/// The gates' two matrices; query, key, value and skip; and the decoder's three.
const SHAPES: [[usize; 2]; 9] = [
    [3 * WIDTH, 3 * WIDTH],
    [WIDTH, 3 * WIDTH],
    [WIDTH, WIDTH],
    [2 * WIDTH, WIDTH],
    [2 * WIDTH, WIDTH],
    [WIDTH, WIDTH],
    [WIDTH, WIDTH],
    [WIDTH, WIDTH],
    [WIDTH, 1],
];

fn values([rows, columns]: [usize; 2]) -> Vec<f32> {
    (0..rows * columns).map(|at| (at * 7919 % 1009) as f32 / 5000.0 - 0.1).collect()
}

fn places(count: usize, below: usize, step: usize) -> Vec<i64> {
    (0..count).map(|at| (at * step % below) as i64).collect()
}

fn candle() -> impl FnMut() -> candle_core::Result<f32> {
    use candle_core::{Device::Cpu, Tensor, Var};
    let matrix = |shape: [usize; 2]| Tensor::from_vec(values(shape), &shape, &Cpu).unwrap();
    let weights = SHAPES.map(|shape| Var::from_tensor(&matrix(shape)).unwrap());
    let [messages, state, ages] = [[MEMORIES, 3 * WIDTH], [MEMORIES, WIDTH], [ENDS * NEIGHBOURS, WIDTH]].map(matrix);
    let pick =
        |from: &Tensor, count, step| from.index_select(&Tensor::new(places(count, from.dim(0)?, step), &Cpu)?, 0);
    let sigmoid = |x: Tensor| (x.neg()?.exp()? + 1.0)?.recip();
    move || {
        let (given, kept) = (messages.matmul(&weights[0])?.chunk(3, 1)?, state.matmul(&weights[1])?.chunk(3, 1)?);
        let (reset, update) = (sigmoid((&given[0] + &kept[0])?)?, sigmoid((&given[1] + &kept[1])?)?);
        let new = (&given[2] + (reset * &kept[2])?)?.tanh()?;
        let memory = (&new + (update * (&state - &new)?)?)?;
        let (own, around) = (pick(&memory, ENDS, 3)?, Tensor::cat(&[&pick(&memory, ENDS * NEIGHBOURS, 7)?, &ages], 1)?);
        let heads = |x: Tensor, count: usize| x.reshape((ENDS, count, HEADS, WIDTH / HEADS));
        let query = heads(own.matmul(&weights[2])?, 1)?;
        let shares = heads(around.matmul(&weights[3])?, NEIGHBOURS)?.broadcast_mul(&query)?.sum_keepdim(3)?.exp()?;
        let shares = shares.broadcast_div(&shares.sum_keepdim(1)?)?;
        let heard = heads(around.matmul(&weights[4])?, NEIGHBOURS)?.broadcast_mul(&shares)?.sum(1)?;
        let ends = (heard.reshape((ENDS, WIDTH))? + own.matmul(&weights[5])?)?;
        let hidden = (pick(&ends.matmul(&weights[6])?, PAIRS, 3)? + pick(&ends.matmul(&weights[7])?, PAIRS, 7)?)?;
        let loss = sigmoid(hidden.relu()?.matmul(&weights[8])?)?.log()?.mean_all()?;
        loss.backward()?.get(&weights[0]).unwrap().abs()?.sum_all()?.to_scalar()
    }
}

fn burn() -> impl FnMut() -> f32 {
    use burn::tensor::activation::{relu, sigmoid, softmax};
    use burn::tensor::{Device, Tensor, TensorData};
    let device = Device::flex().autodiff();
    let matrix = |shape| Tensor::<2>::from_data(TensorData::new(values(shape), shape), &device);
    let weights = SHAPES.map(|shape| matrix(shape).require_grad());
    let [messages, state, ages] = [[MEMORIES, 3 * WIDTH], [MEMORIES, WIDTH], [ENDS * NEIGHBOURS, WIDTH]].map(matrix);
    move || {
        let times = |x: &Tensor<2>, at: usize| x.clone().matmul(weights[at].clone());
        let pick = |from: &Tensor<2>, count, step| {
            from.clone().select(0, Tensor::from_data(&places(count, from.dims()[0], step)[..], &device))
        };
        let (given, kept) = (times(&messages, 0).chunk(3, 1), times(&state, 1).chunk(3, 1));
        let [reset, update] = [0, 1].map(|gate| sigmoid(given[gate].clone() + kept[gate].clone()));
        let new = (given[2].clone() + reset * kept[2].clone()).tanh();
        let memory = new.clone() + update * (state.clone() - new);
        let own = pick(&memory, ENDS, 3);
        let around = Tensor::cat(vec![pick(&memory, ENDS * NEIGHBOURS, 7), ages.clone()], 1);
        let heads = |x: Tensor<2>, count: usize| x.reshape([ENDS, count, HEADS, WIDTH / HEADS]);
        let shares = softmax((heads(times(&around, 3), NEIGHBOURS) * heads(times(&own, 2), 1)).sum_dim(3), 1);
        let heard = (heads(times(&around, 4), NEIGHBOURS) * shares).sum_dim(1);
        let ends = heard.reshape([ENDS, WIDTH]) + times(&own, 5);
        let hidden = pick(&times(&ends, 6), PAIRS, 3) + pick(&times(&ends, 7), PAIRS, 7);
        let loss = sigmoid(times(&relu(hidden), 8)).log().mean();
        weights[0].grad(&loss.backward()).unwrap().abs().sum().into_scalar()
    }
}

fn main() {
    let (mut candle, mut burn) = (candle(), burn());
    let mut libraries: [(&str, &mut dyn FnMut() -> f32, Vec<f64>); 2] =
        [("candle", &mut || candle().unwrap(), Vec::new()), ("burn", &mut burn, Vec::new())];
    for _ in 0..101 {
        for (_, step, seconds) in &mut libraries {
            let began = Instant::now();
            step();
            seconds.push(began.elapsed().as_secs_f64());
        }
    }
    for (name, step, seconds) in &mut libraries {
        seconds.sort_by(f64::total_cmp);
        println!("{name}: a median of {:.1} ms, and a gradient of size {:.4}", 1e3 * seconds[50], step());
    }
}
