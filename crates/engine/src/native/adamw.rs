//! AdamW with global gradient clipping, as PyTorch computes them.

use rayon::prelude::*;

use super::kernels::{dot, vectorised};
use super::parameter::{Form, Parameter};
use crate::Optimizer;

const CHUNK: usize = 8 * 1024;

/// Values, their gradients, and the two moments.
type Chunk<'a> = (&'a mut [f32], &'a mut [f32], &'a mut [f32], &'a mut [f32]);

pub struct AdamW<'a> {
    settings: &'a Optimizer,
    /// The running means of each parameter's gradient and of its square.
    moments: Vec<[Vec<f32>; 2]>,
    steps: i32,
}

impl<'a> AdamW<'a> {
    pub fn new(settings: &'a Optimizer, parameters: &[&mut Parameter]) -> Self {
        let zeros = |parameter: &Parameter| vec![0.0; parameter.value.data.len()];
        Self {
            settings,
            moments: parameters.iter().map(|p| [zeros(p), zeros(p)]).collect(),
            steps: 0,
        }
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

        let update = |kept: f32, (values, gradients, means, squares): Chunk| {
            let (weights, moments) =
                (values.iter_mut().zip(gradients), means.iter_mut().zip(squares));
            vectorised(
                #[inline(always)]
                || {
                    for ((value, gradient), (mean, square)) in weights.zip(moments) {
                        let g = std::mem::take(gradient) * clipping;
                        *mean += new1 * (g - *mean);
                        *square += new2 * (g * g - *square);
                        *value = *value * kept
                            - step_size * *mean / (square.sqrt() / correction + epsilon);
                    }
                },
            );
        };
        parameters.par_iter_mut().zip(&mut self.moments).for_each(
            |(parameter, [means, squares])| {
                let Parameter { value, gradient: Some(gradient), form, .. } = parameter else {
                    return;
                };
                let kept =
                    if *form == Form::Vectors { 1.0 } else { (1.0 - rate * weight_decay) as f32 };
                // An embedding table can be half of all the weights.
                let [a, b, c, d] = [&mut value.data, &mut gradient.data, means, squares]
                    .map(|all| all.par_chunks_mut(CHUNK));
                (a, b, c, d).into_par_iter().for_each(|chunk| update(kept, chunk));
            },
        );
        norm
    }
}

fn gradient_norm(parameters: &[&mut Parameter]) -> f64 {
    let gradients = parameters.iter().filter_map(|parameter| parameter.gradient.as_ref());
    let chunks: Vec<&[f32]> = gradients.flat_map(|gradient| gradient.data.chunks(CHUNK)).collect();
    // Summed in order afterwards, so that the threads cannot change the result.
    let squares: Vec<f64> = chunks.par_iter().map(|chunk| f64::from(dot(chunk, chunk))).collect();
    squares.iter().sum::<f64>().sqrt()
}
