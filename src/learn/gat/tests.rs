//! A layer against its definition in doubles, and gradients against differences.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::dropout::Dropout;
use super::*;
use crate::event::{Node, Pair};
use crate::learn::Grid;
use crate::learn::lanes::{flat, flat_mut};
use crate::learn::walker::tests::crew;
use crate::plan::parse;
use crate::seed::{Rng, Seed};

type Matrix = Vec<Vec<f64>>;

fn random_matrix([rows, columns]: [usize; 2], size: f32, rng: &mut Rng) -> Matrix {
    (0..rows).map(|_| (0..columns).map(|_| rng.random_range(-size..size).into()).collect()).collect()
}

fn grid(matrix: &Matrix, width: usize) -> Grid {
    Grid::from_fn(matrix.len(), width, |row| matrix[row].iter().map(|&value| value as f32))
}

fn sparse(matrix: &Matrix, width: usize) -> Sparse {
    Sparse::from_dense(width, matrix.iter().map(|row| row.iter().map(|&value| value as f32)))
}

fn switches<'a>(names: &'a str, rng: &mut Rng) -> Vec<(&'a str, [String; 1])> {
    names.split(' ').map(|name| (name, [rng.random_bool(0.5).to_string()])).collect()
}

const SWITCHES: &str = "v2 non-interactive no-self-loops no-bias residual share-weights";

fn random_block(counts: [usize; 2], edges: usize, width: usize, settings: &Attention, rng: &mut Rng) -> Block {
    let pair = |_| counts.map(|count| rng.random_range(0..count as Node));
    let pairs = Vec::from_iter((0..edges).map(pair).map(|[src, dst]| Pair { src, dst }));
    Block::new(counts, &pairs, &grid(&random_matrix([edges, width], 1.0, rng), width), settings.loops()).unwrap()
}

struct Case {
    dimensions: Dimensions,
    settings: Attention,
    block: Block,
    targets: Option<Matrix>,
    /// The layer's parts, and then the sources' features.
    numbers: Vec<Matrix>,
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        let (settings, is_bipartite): (Attention, _) = (parse(switches(SWITCHES, rng)).unwrap(), rng.random_bool(0.3));
        let dimensions = Dimensions {
            sources: 3,
            targets: (is_bipartite && !settings.share_weights).then_some(2),
            edges: rng.random_range(0..2) * 2,
            heads: *[1, 2, 3, 8, 11].choose(rng).unwrap(),
            channels: *[1, 3, 7].choose(rng).unwrap(),
            concatenates: rng.random(),
        };
        let counts = [6, if is_bipartite { 8 } else { 6 }];
        let mut numbers = Vec::from(Layer::shapes(dimensions, &settings).map(|shape| random_matrix(shape, 1.0, rng)));
        // Large features spread the logits too far for the sources to have weights of their own.
        numbers.push(random_matrix([counts[0], 3], *[1.0, 1.0, 30.0].choose(rng).unwrap(), rng));
        let targets = is_bipartite.then(|| random_matrix([counts[1], dimensions.targets.unwrap_or(3)], 1.0, rng));
        let block = random_block(counts, 14, dimensions.edges, &settings, rng);
        Self { dimensions, settings, block, targets, numbers }
    }

    fn plain(&self, seed: Seed) -> Matrix {
        let (Dimensions { heads, channels, concatenates, .. }, parts) = (self.dimensions, &self.numbers);
        let times = |row: &[f64], matrix: &Matrix, column: usize| -> f64 {
            row.iter().chain([&1.0]).zip(matrix).map(|(value, weights)| value * weights[column]).sum()
        };
        let (dropout, leaky) = (Dropout::new(0.6, Some(seed)).unwrap(), |sum: f64| sum.max(0.2 * sum));
        let target = |(target, own): (usize, &Vec<f64>)| {
            let width = self.dimensions.output();
            let mut output = Vec::from_iter((0..width).map(|at| times(own, &parts[6], at) + times(&[], &parts[7], at)));
            let value = |edge: usize, at| times(&parts[8][self.block.incoming.items[edge] as usize], &parts[0], at);
            let terms = |edge: usize, at: usize| {
                let cells = (self.dimensions.edges > 0).then(|| self.block.features.cells.row(edge));
                let features = Vec::from_iter(cells.into_iter().flatten().map(|cell| f64::from(cell.1)));
                let listened = times(own, &parts[usize::from(!parts[1].is_empty())], at);
                [value(edge, at), listened * f64::from(!self.settings.non_interactive), times(&features, &parts[2], at)]
            };
            for head in 0..heads {
                let (columns, edges) = (head * channels..(head + 1) * channels, self.block.incoming.places(target));
                let weighed = |edge, at| (0..3).map(move |end| terms(edge, at)[end] * times(&[], &parts[3 + end], at));
                let logit = |edge| match self.settings.v2 {
                    true => columns.clone().map(|at| parts[3][0][at] * leaky(terms(edge, at).iter().sum())).sum(),
                    false => leaky(columns.clone().flat_map(|at| weighed(edge, at)).sum()),
                };
                let weights = Vec::from_iter(edges.clone().map(|edge| logit(edge).exp()));
                for (edge, weight) in edges.zip(&weights) {
                    let kept = f64::from(dropout.of_heads(edge, heads.next_power_of_two()).0[head]);
                    let share =
                        kept * weight / weights.iter().sum::<f64>() / if concatenates { 1.0 } else { heads as f64 };
                    columns.clone().for_each(|at| output[at % width] += share * value(edge, at));
                }
            }
            output
        };
        self.targets.as_ref().unwrap_or(&parts[8]).iter().enumerate().map(target).collect()
    }
}

fn product(one: &Grid, other: &Grid) -> f64 {
    flat(one.lanes()).iter().zip(flat(other.lanes())).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

#[test]
fn a_layer_and_its_gradients_equal_the_definition() {
    for seed in (0..200).map(Seed) {
        let (rng, crew) = (&mut seed.rng(), &crew());
        let mut case = Case::new(rng);
        let (dimensions, settings, block) = (case.dimensions, &case.settings.clone(), &case.block.clone());
        let layer_of = |numbers: &[Matrix]| Layer::from_fn(dimensions, settings, |[a, b, c]| numbers[a][b][c] as f32);
        let targets = case.targets.as_ref().map(|rows| sparse(rows, rows[0].len()));
        let (layer, sources) = (layer_of(&case.numbers), &sparse(&case.numbers[PARTS], 3));
        let input = Input { block, sources, targets: targets.as_ref() };
        let (passed, want) = (layer.forward(input, Some(seed), crew), case.plain(seed));
        let size = case.numbers[PARTS].iter().flatten().fold(1.0, |most, value| value.abs().max(most));
        for (row, want) in want.iter().enumerate() {
            let is_near = |(got, want): (f32, &f64)| (f64::from(got) - want).abs() < 1e-5 * size * size;
            assert!(passed.output.values(row).zip(want).all(is_near), "{seed:?}");
        }

        let upstream = random_matrix([want.len(), dimensions.output()], 1.0, rng);
        let (of_parts, of_input) = layer.backward((input, &passed), &grid(&upstream, dimensions.output()), true, crew);
        let original = case.numbers.clone();
        for part in (0..=PARTS).filter(|&part| !original[part].is_empty()) {
            let (shape, mut direction) = ([original[part].len(), original[part][0].len()], original.clone());
            direction[part] = random_matrix(shape, 1.0, rng);
            let [before, after] = [-1e-7, 1e-7].map(|step| {
                case.numbers = original.clone();
                let moved = case.numbers[part].iter_mut().flatten().zip(direction[part].iter().flatten());
                moved.for_each(|(number, by)| *number += step * by);
                case.plain(seed).iter().flatten().zip(upstream.iter().flatten()).map(|(a, b)| a * b).sum::<f64>()
            });
            let got = match of_parts.get(part) {
                Some(gradient) => product(gradient, &layer_of(&direction).parts[part]),
                None => product(&of_input, &grid(&direction[part], 3)),
            };
            let want = (after - before) / 2e-7;
            assert!((got - want).abs() < 1e-4 * size * (size + want.abs()), "{seed:?}, part {part}: {got} {want}");
        }
    }
}

#[test]
fn a_networks_gradients_equal_differences_and_a_scene_changes_no_output() {
    for seed in (0..40).map(Seed) {
        let (rng, crew) = (&mut seed.rng(), &crew());
        let mut flags = switches(SWITCHES, rng);
        flags.extend(switches("batch-norm average-heads", rng));
        // Without the rectifier's kink, differences in floats are accurate.
        flags
            .extend([("heads", "3"), ("hidden", "5"), ("negative-slope", "1")].map(|(name, own)| (name, [own.into()])));
        let settings: Gat = parse(flags).unwrap();
        let block = &random_block([40; 2], 70, seed.0 as usize % 2, &settings.attention, rng);
        let features = &sparse(&random_matrix([40, 4], 1.0, rng), 4);
        let (mut network, nodes) = (Network::new(&settings, block, 4, (2, 3, false), seed), [31, 4, 17, 0, 9]);
        let (scene, whole) =
            (Scene::around(&nodes, block, features, settings.batch_norm), Scene::whole(block, features));
        let [own, all] = [&scene, &whole].map(|scene| network.forward(scene, None, crew).output().clone());
        for (row, &node) in nodes.iter().enumerate() {
            assert!(own.values(row).zip(all.values(node as usize)).all(|(a, b)| (a - b).abs() < 1e-4), "{seed:?}");
        }

        let upstream = grid(&random_matrix([5, 3], 1.0, rng), 3);
        let gradients = network.backward(&scene, &network.forward(&scene, Some(seed), crew), &upstream, crew);
        assert_eq!(gradients.len(), network.parts_mut().count());
        for (part, gradient) in gradients.iter().enumerate() {
            let length = product(gradient, gradient).sqrt();
            let [before, after] = [-0.005, 0.005].map(|step| {
                let mut moved = network.clone();
                let weights = flat_mut(moved.parts_mut().nth(part).unwrap().lanes_mut());
                let factor = (step / length.max(1e-3)) as f32;
                weights.iter_mut().zip(flat(gradient.lanes())).for_each(|(weight, slope)| *weight += factor * slope);
                product(moved.forward(&scene, Some(seed), crew).output(), &upstream)
            });
            assert!(((after - before) / 0.01 - length).abs() < 0.01 * (1.0 + length), "{seed:?}, part {part}");
        }
    }
}

#[test]
fn dropout_keeps_its_share_and_neighbours_are_independent() {
    let dropout = Dropout::new(0.6, Some(Seed(5).with(0))).unwrap();
    for gap in [0, 1, 8, 64] {
        let both = (0..100_000).filter(|&at| dropout.keeps(at) && dropout.keeps(at + gap)).count();
        assert!(both.abs_diff(if gap == 0 { 40_000 } else { 16_000 }) < 600, "{gap}: {both}");
    }
}
