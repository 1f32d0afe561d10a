//! AdamW with global gradient clipping, as PyTorch computes them.

use rayon::prelude::*;

use super::kernels::{dot, vectorised};
use super::parameter::{Form, Parameter};
use crate::Optimizer;

const CHUNK: usize = 8 * 1024;
/// A piece that has never had a gradient is passed over, as most of an embedding table is.
const PIECE: usize = 128;

/// Values, their gradients, the two moments, and whether each piece has had a gradient.
type Chunk<'a> = (&'a mut [f32], &'a mut [f32], &'a mut [f32], &'a mut [f32], &'a mut [bool]);

struct State {
    /// The running means of a parameter's gradient and of its square.
    moments: [Vec<f32>; 2],
    has_moved: Vec<bool>,
}

pub struct AdamW<'a> {
    settings: &'a Optimizer,
    states: Vec<State>,
    steps: i32,
}

impl<'a> AdamW<'a> {
    pub fn new(settings: &'a Optimizer, parameters: &[&mut Parameter]) -> Self {
        let state = |length: usize| State {
            moments: [vec![0.0; length], vec![0.0; length]],
            has_moved: vec![false; length.div_ceil(PIECE)],
        };
        let states = parameters.iter().map(|parameter| state(parameter.value.data.len()));
        Self { settings, states: states.collect(), steps: 0 }
    }

    /// Updates the parameters and clears their gradients. Returns the norm before clipping.
    pub fn step(&mut self, parameters: &mut [&mut Parameter], rate: f64) -> f64 {
        let Optimizer { beta1, beta2, epsilon, clip, weight_decay, .. } = *self.settings;
        let norm = gradient_norm(parameters);
        let clipping = if clip > 0.0 { (clip / (norm + 1e-6)).min(1.0) as f32 } else { 1.0 };
        self.steps += 1;
        let step_size = (rate / (1.0 - beta1.powi(self.steps))) as f32;
        let correction = (1.0 - beta2.powi(self.steps)).sqrt() as f32;
        let (new1, new2, epsilon) = ((1.0 - beta1) as f32, (1.0 - beta2) as f32, epsilon as f32);

        let update = |kept: f32, (values, gradients, means, squares, has_moved): Chunk| {
            let [values, gradients, means, squares] =
                [values, gradients, means, squares].map(|all| all.chunks_mut(PIECE));
            let pieces = values.zip(gradients).zip(means.zip(squares)).zip(has_moved);
            vectorised(
                #[inline(always)]
                || {
                    for (((values, gradients), (means, squares)), has_moved) in pieces {
                        *has_moved = *has_moved
                            || kept != 1.0
                            || gradients.iter().fold(false, |any, g| any | (*g != 0.0));
                        if !*has_moved {
                            continue;
                        }
                        let (weights, moments) =
                            (values.iter_mut().zip(gradients), means.iter_mut().zip(squares));
                        for ((value, gradient), (mean, square)) in weights.zip(moments) {
                            let g = std::mem::take(gradient) * clipping;
                            *mean += new1 * (g - *mean);
                            *square += new2 * (g * g - *square);
                            *value = *value * kept
                                - step_size * *mean / (square.sqrt() / correction + epsilon);
                        }
                    }
                },
            );
        };
        parameters.par_iter_mut().zip(&mut self.states).for_each(
            |(parameter, State { moments: [means, squares], has_moved })| {
                let Parameter { value, gradient: Some(gradient), form, .. } = parameter else {
                    return;
                };
                let kept =
                    if *form == Form::Vectors { 1.0 } else { (1.0 - rate * weight_decay) as f32 };
                // An embedding table can be half of all the weights.
                let [a, b, c, d] = [&mut value.data, &mut gradient.data, means, squares]
                    .map(|all| all.par_chunks_mut(CHUNK));
                let chunks = (a, b, c, d, has_moved.par_chunks_mut(CHUNK / PIECE));
                chunks.into_par_iter().for_each(|chunk| update(kept, chunk));
            },
        );
        norm
    }
}

fn gradient_norm(parameters: &[&mut Parameter]) -> f64 {
    let gradients = parameters.iter().filter_map(|parameter| parameter.gradient.as_ref());
    let chunks: Vec<&[f32]> = gradients.flat_map(|gradient| gradient.data.chunks(CHUNK)).collect();
    let square = |chunk: &[f32]| {
        vectorised(
            #[inline(always)]
            || dot(chunk, chunk),
        )
    };
    // Summed in order afterwards, so that the threads cannot change the result.
    let squares: Vec<f64> = chunks.par_iter().map(|chunk| f64::from(square(chunk))).collect();
    squares.iter().sum::<f64>().sqrt()
}
