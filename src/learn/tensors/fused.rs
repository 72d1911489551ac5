//! Making a plain loop one operation of burn's, so that what it computes on the way is never stored.

use std::fmt::Debug;

use burn_dispatch::backends::autodiff::checkpoint::base::Checkpointer;
use burn_dispatch::backends::autodiff::checkpoint::strategy::NoCheckpointing;
use burn_dispatch::backends::autodiff::grads::Gradients;
use burn_dispatch::backends::autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};
use burn_dispatch::backends::flex::FlexTensor;
use burn_dispatch::backends::{Autodiff, Flex};
use burn_tensor::TensorData;

use super::Matrix;
use crate::matrix::vectorised;

/// A function of `N` matrices. Both methods must be `#[inline(always)]`, and add to buffers that start at zero.
pub(super) trait Kernel<const N: usize>: Debug + Send + 'static {
    fn forward(&self, inputs: [&[f32]; N], output: &mut [f32]);

    /// `slopes` is the gradient of the output.
    fn backward(&self, inputs: [&[f32]; N], slopes: &[f32], gradients: [&mut [f32]; N]);
}

/// A matrix's place in the graph of gradients, if it has one, and its values row by row.
pub(super) fn plain(matrix: &Matrix) -> (Option<NodeGuard>, FlexTensor) {
    let (node, values) = if matrix.device().is_autodiff() {
        let (values, node) =
            matrix.clone().try_into_primitive::<Autodiff<Flex>>().expect("flex is the only backend").into_parts();
        (Some(node), values)
    } else {
        (None, matrix.clone().try_into_primitive::<Flex>().expect("flex is the only backend"))
    };
    (node, values.to_contiguous())
}

fn slices<const N: usize>(tensors: &[FlexTensor; N]) -> [&[f32]; N] {
    tensors.each_ref().map(|tensor| tensor.as_slice().unwrap_or_default())
}

#[derive(Debug)]
struct Fused<K>(K);

impl<K: Kernel<N>, const N: usize> Backward<Flex, N> for Fused<K> {
    type State = [FlexTensor; N];

    fn backward(self, ops: Ops<Self::State, N>, all: &mut Gradients, _: &mut Checkpointer) {
        let slopes = [all.consume::<Flex>(&ops.node).to_contiguous()];
        let (inputs, [slopes]) = (slices(&ops.state), slices(&slopes));
        let mut gradients = inputs.map(|input| vec![0.0; input.len()]);
        let buffers = gradients.each_mut().map(Vec::as_mut_slice);
        vectorised(
            #[inline(always)]
            || self.0.backward(inputs, slopes, buffers),
        );
        for ((parent, gradient), input) in ops.parents.into_iter().zip(gradients).zip(&ops.state) {
            let gradient = FlexTensor::from_data(TensorData::new(gradient, input.layout().shape().clone()));
            parent.into_iter().for_each(|parent| all.register::<Flex>(parent.id, gradient.clone()));
        }
    }
}

pub(super) fn fuse<K: Kernel<N>, const N: usize>(kernel: K, inputs: [Matrix; N], shape: [usize; 2]) -> Matrix {
    let mut parts = inputs.each_ref().map(plain);
    let (tensors, mut output) = (parts.each_ref().map(|part| part.1.clone()), vec![0.0; shape[0] * shape[1]]);
    let given = slices(&tensors);
    vectorised(
        #[inline(always)]
        || kernel.forward(given, &mut output),
    );
    let output = FlexTensor::from_data(TensorData::new(output, shape));
    let Ok(nodes) = <[_; N]>::try_from(parts.iter_mut().filter_map(|part| part.0.take()).collect::<Vec<_>>()) else {
        return Matrix::from_primitive::<Flex>(output);
    };
    Matrix::from_primitive::<Autodiff<Flex>>(
        match Fused(kernel).prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
            OpsKind::Tracked(operation) => operation.finish(tensors, output),
            OpsKind::UnTracked(operation) => operation.finish(output),
        },
    )
}
