//! Two layers with an ELU between them, and their training by Adam.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::dropout::Dropout;
use super::layer::{Dimensions, Input, Layer, Passed};
use super::norm::{Norm, Normalised};
use super::{Block, Gat, Sparse};
use crate::crew::Crew;
use crate::event::Node;
use crate::learn::adam::Adam;
use crate::learn::lanes::{flat, flat_mut};
use crate::learn::{Grid, exp2};
use crate::lists::Lists;
use crate::matrix::vectorised;
use crate::seed::Seed;

/// The part of a graph that some nodes' outputs depend on.
pub(crate) struct Scene<'a> {
    features: Cow<'a, Sparse>,
    blocks: [Cow<'a, Block>; 2],
}

impl<'a> Scene<'a> {
    pub fn whole(block: &'a Block, features: &'a Sparse) -> Self {
        Self { features: Cow::Borrowed(features), blocks: [block; 2].map(Cow::Borrowed) }
    }

    /// The outputs are those of `nodes`, which are distinct, in order. Batch norm needs every node's hidden vector.
    pub fn around(nodes: &[Node], block: &Block, features: &Sparse, all_hidden: bool) -> Self {
        let mut nodes = nodes.to_vec();
        let last = block.towards(&mut nodes);
        if all_hidden {
            let mut is_listed = vec![false; block.targets()];
            nodes.iter().for_each(|&node| is_listed[node as usize] = true);
            nodes.extend((0..block.targets() as Node).filter(|&node| !is_listed[node as usize]));
        }
        let first = block.towards(&mut nodes);
        let features = Cow::Owned(features.pick(nodes.into_iter().map(|node| node as usize)));
        Self { features, blocks: [first, last].map(Cow::Owned) }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Network {
    pub layers: [Layer; 2],
    norm: Option<Norm>,
    dropout: f64,
}

/// A forward pass, with what its gradient needs.
pub(crate) struct Trace<'a> {
    inputs: [Cow<'a, Sparse>; 2],
    /// The first one's output is after the ELU.
    pub passes: [Passed; 2],
    normalised: Option<Normalised>,
}

impl Trace<'_> {
    pub fn output(&self) -> &Grid {
        &self.passes[1].output
    }
}

impl Network {
    /// `output` is the last layer's heads, channels and whether it concatenates them.
    pub fn new(settings: &Gat, block: &Block, features: usize, output: (usize, usize, bool), seed: Seed) -> Self {
        let (rng, edges) = (&mut seed.named("weights").rng(), block.features.width);
        let dimensions = |sources, (heads, channels, concatenates)| Dimensions {
            sources,
            targets: None,
            edges,
            heads,
            channels,
            concatenates,
        };
        let first = dimensions(features, (settings.heads, settings.hidden, !settings.average_heads));
        Self {
            layers: [first, dimensions(first.output(), output)].map(|own| Layer::random(own, &settings.attention, rng)),
            norm: settings.batch_norm.then(|| Norm::new(first.output())),
            dropout: settings.dropout,
        }
    }

    /// With a seed, it is a pass of training.
    pub fn forward<'a>(&self, scene: &'a Scene, seed: Option<Seed>, crew: &Crew) -> Trace<'a> {
        let thinned = |features: Cow<'a, Sparse>, layer: u64| {
            let dropout = Dropout::new(self.dropout, seed.map(|seed| seed.named("features").with(layer)));
            dropout.map(|dropout| Cow::Owned(features.thinned(dropout))).unwrap_or(features)
        };
        let pass = |layer: usize, sources: &Sparse| {
            let input = Input { block: &scene.blocks[layer], sources, targets: None };
            self.layers[layer].forward(input, seed.map(|seed| seed.with(layer as u64)), crew)
        };
        let features = thinned(Cow::Borrowed(&scene.features), 0);
        let mut first = pass(0, &features);
        let (hidden, width) = (&mut first.output, self.layers[0].dimensions.output());
        let normalised = self.norm.as_ref().map(|norm| norm.forward(hidden, seed.is_some()));
        vectorised(
            #[inline(always)]
            || {
                for value in flat_mut(hidden.lanes_mut()) {
                    *value = if *value < 0.0 { exp2(*value * std::f32::consts::LOG2_E) - 1.0 } else { *value };
                }
            },
        );
        // Zeros are kept, since they too have a gradient.
        let mut cells = Lists { starts: vec![0], items: Vec::with_capacity(hidden.len() * width) };
        for row in 0..hidden.len() {
            cells.push(flat(hidden.row(row))[..width].iter().enumerate().map(|(at, &value)| (at as u32, value)));
        }
        let hidden = thinned(Cow::Owned(Sparse { width, cells }), 1);
        Trace { passes: [first, pass(1, &hidden)], inputs: [features, hidden], normalised }
    }

    pub(super) fn parts_mut(&mut self) -> impl Iterator<Item = &mut Grid> {
        self.layers
            .iter_mut()
            .flat_map(|layer| &mut layer.parts)
            .chain(self.norm.as_mut().map(|norm| &mut norm.weights))
    }

    /// From the output's gradient in a pass of training, each part's.
    pub(super) fn backward(&self, scene: &Scene, trace: &Trace, upstream: &Grid, crew: &Crew) -> Vec<Grid> {
        let back = |layer: usize, upstream: &Grid| {
            let input = Input { block: &scene.blocks[layer], sources: &trace.inputs[layer], targets: None };
            self.layers[layer].backward((input, &trace.passes[layer]), upstream, layer > 0, crew)
        };
        let ((of_last, of_input), hidden) = (back(1, upstream), &trace.passes[0].output);
        let (mut of_hidden, scale) = (Grid::zeros(hidden.len(), hidden.width()), (1.0 - self.dropout).recip() as f32);
        let slopes = flat(of_input.lanes()).iter().zip(flat(hidden.lanes()));
        for (out, (gradient, value)) in flat_mut(of_hidden.lanes_mut()).iter_mut().zip(slopes) {
            *out = gradient * scale * (value.min(0.0) + 1.0);
        }
        let norm = self.norm.as_ref().zip(trace.normalised.as_ref());
        let of_norm = norm.map(|(norm, normalised)| norm.backward(normalised, &mut of_hidden));
        back(0, &of_hidden).0.into_iter().chain(of_last).chain(of_norm).collect()
    }
}

pub(crate) struct Trainer {
    pub network: Network,
    adam: Adam,
    moments: Vec<[Grid; 2]>,
    rate: f32,
    decay: f32,
}

impl Trainer {
    pub fn new(mut network: Network, rate: f64, decay: f64) -> Self {
        let moments = network.parts_mut().map(|part| [(); 2].map(|()| Grid::zeros(part.len(), part.width()))).collect();
        Self { network, adam: Adam::default(), moments, rate: rate as f32, decay: decay as f32 }
    }

    /// `slopes` gives a loss's gradient at the network's output.
    pub fn step(&mut self, scene: &Scene, seed: Seed, crew: &Crew, slopes: impl FnOnce(&Grid) -> Grid) {
        let (trace, step, rate, decay) =
            (self.network.forward(scene, Some(seed), crew), self.adam.next(), self.rate, self.decay);
        let gradients = self.network.backward(scene, &trace, &slopes(trace.output()), crew);
        self.network.norm.iter_mut().zip(&trace.normalised).for_each(|(norm, normalised)| norm.remember(normalised));
        for ((part, gradient), [means, squares]) in self.network.parts_mut().zip(&gradients).zip(&mut self.moments) {
            let moments = flat_mut(means.lanes_mut()).iter_mut().zip(flat_mut(squares.lanes_mut()));
            let all = flat_mut(part.lanes_mut()).iter_mut().zip(flat(gradient.lanes())).zip(moments);
            vectorised(
                #[inline(always)]
                || {
                    for ((weight, &slope), (mean, square)) in all {
                        let change = step.change(slope + decay * *weight, [mean, square], 1e-8);
                        // The padding between heads must stay zero, or it would become channels of its own.
                        *weight -= if (slope == 0.0) & (*weight == 0.0) { 0.0 } else { rate * change };
                    }
                },
            );
        }
    }
}
