//! Named linear layers as burn's tensors, with their gradients and their optimiser.
//!
//! Each call runs on one thread. Matrix products choose their order of summing by the processor, so weights
//! repeat on one kind of machine only.

mod fused;
mod kernels;

use std::collections::BTreeMap;

use burn_tensor::activation::log_sigmoid;
pub(crate) use burn_tensor::activation::relu;
use burn_tensor::{Device, Tensor, TensorData};
pub(crate) use kernels::{Lists, attend, gate, mix};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::adam::Adam;
use crate::matrix::vectorised;
use crate::seed::Rng;

/// burn cuts a deeper product by its number of rows, and a row's sum would then depend on the rows beside it.
const DEEPEST: usize = 256;

pub(crate) type Matrix = Tensor<2>;

pub(crate) fn values(matrix: Matrix) -> Vec<f32> {
    fused::plain(&matrix).1.as_slice().unwrap_or_default().to_vec()
}

/// Some rows of a matrix, in the order given.
pub(crate) fn pick(matrix: Matrix, places: &[u32]) -> Matrix {
    mix(matrix, Lists::of_one(places), vec![1.0; places.len()])
}

/// A layer's name, its numbers of inputs and outputs, and whether it starts from zero.
pub(crate) type Outline = (String, [usize; 2], bool);

/// A row of weights for each input, and then the biases.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Dense {
    outputs: usize,
    values: Vec<f32>,
}

impl Dense {
    pub fn weights_and_biases(&self) -> (&[f32], &[f32]) {
        self.values.split_at(self.values.len() - self.outputs)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Parameters(pub BTreeMap<String, Dense>);

/// For each layer, in the order of its values.
pub(crate) struct Gradient(Vec<Vec<f32>>);

impl Gradient {
    pub fn add(mut self, other: Self) -> Self {
        for (own, theirs) in self.0.iter_mut().zip(other.0) {
            own.iter_mut().zip(theirs).for_each(|(sum, slope)| *sum += slope);
        }
        self
    }
}

impl Parameters {
    pub fn random(outlines: Vec<Outline>, rng: &mut Rng) -> Self {
        let layer = |(name, [inputs, outputs], is_zero): Outline| {
            let bound = if is_zero { 0.0 } else { (6.0 / (inputs + outputs) as f32).sqrt() };
            let weights = (0..inputs * outputs).map(|_| bound * (2.0 * rng.random::<f32>() - 1.0));
            (name, Dense { outputs, values: weights.chain(vec![0.0; outputs]).collect() })
        };
        Self(outlines.into_iter().map(layer).collect())
    }

    pub fn matches(&self, outlines: &[Outline]) -> bool {
        let has = |(name, [inputs, outputs], _): &Outline| {
            self.0.get(name).is_some_and(|own| own.outputs == *outputs && own.values.len() == (inputs + 1) * outputs)
        };
        let is_finite = self.0.values().flat_map(|layer| &layer.values).all(|value| value.is_finite());
        self.0.len() == outlines.len() && outlines.iter().all(has) && is_finite
    }

    /// For computing values alone.
    pub fn frozen(&self) -> Layers {
        self.on(Device::flex(), |matrix| matrix)
    }

    /// For one call of [`Layers::logistic_gradient`].
    pub fn learning(&self) -> Layers {
        self.on(Device::flex().autodiff(), Matrix::require_grad)
    }

    fn on(&self, device: Device, mark: fn(Matrix) -> Matrix) -> Layers {
        let mut all = Layers { device, layers: BTreeMap::new() };
        for (name, layer) in &self.0 {
            let parts = <[_; 2]>::from(layer.weights_and_biases());
            all.layers.insert(name.clone(), parts.map(|part| mark(all.constant(part.to_vec(), layer.outputs))));
        }
        all
    }
}

#[derive(Clone)]
pub(crate) struct Layers {
    device: Device,
    layers: BTreeMap<String, [Matrix; 2]>,
}

impl Layers {
    /// It must have a row.
    pub fn constant(&self, values: Vec<f32>, width: usize) -> Matrix {
        let shape = [values.len() / width, width];
        Matrix::from_data(TensorData::new(values, shape), &self.device)
    }

    pub fn apply(&self, layer: &str, inputs: Matrix) -> Matrix {
        self.multiply(layer, inputs) + self.layers[layer][1].clone()
    }

    /// Without the biases, for a sum in which another layer has them.
    pub fn multiply(&self, layer: &str, inputs: Matrix) -> Matrix {
        let (weights, depth) = (&self.layers[layer][0], inputs.dims()[1]);
        if depth <= DEEPEST {
            return inputs.matmul(weights.clone());
        }
        let slice = |from: usize| {
            let length = DEEPEST.min(depth - from);
            inputs.clone().narrow(1, from, length).matmul(weights.clone().narrow(0, from, length))
        };
        (DEEPEST..depth).step_by(DEEPEST).fold(slice(0), |sum, from| sum + slice(from))
    }

    /// As [`multiply`](Self::multiply), for inputs that are 1 at one place each.
    pub fn look_up(&self, layer: &str, places: &[u32]) -> Matrix {
        pick(self.layers[layer][0].clone(), places)
    }

    /// Of the summed logistic loss of a column of scores. A sign is 1 for a positive and -1 for a negative.
    pub fn logistic_gradient(self, scores: Matrix, signs: Vec<f32>) -> Gradient {
        let gradients = log_sigmoid(scores * self.constant(signs, 1)).sum().neg().backward();
        let slopes =
            |part: &Matrix| part.grad(&gradients).map_or_else(|| vec![0.0; part.shape().num_elements()], values);
        Gradient(self.layers.values().map(|parts| parts.each_ref().map(slopes).concat()).collect())
    }
}

/// Parameters in training.
#[derive(Clone)]
pub(crate) struct Descent {
    pub parameters: Parameters,
    moments: Vec<[Vec<f32>; 2]>,
    adam: Adam,
}

impl Descent {
    pub fn new(parameters: Parameters) -> Self {
        let moments = parameters.0.values().map(|layer| [(); 2].map(|()| vec![0.0; layer.values.len()])).collect();
        Self { parameters, moments, adam: Adam::default() }
    }

    pub fn step(&mut self, gradient: &Gradient, rate: f32) {
        let adam = self.adam.next();
        for ((layer, [means, squares]), slopes) in
            self.parameters.0.values_mut().zip(&mut self.moments).zip(&gradient.0)
        {
            vectorised(
                #[inline(always)]
                || {
                    for (((value, mean), square), &slope) in layer.values.iter_mut().zip(means).zip(squares).zip(slopes)
                    {
                        *value -= rate * adam.change(slope, [mean, square], 1e-5);
                    }
                },
            );
        }
    }
}
