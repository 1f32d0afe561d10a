//! Layer normalisation: `y = gain ⊙ (x − mean) / sqrt(variance + ε) + bias`.

use super::config::Config;
use crate::Error;
use crate::native::kernels::{Matrix, dot, sum, vectorised};
use crate::native::parameter::Parameter;
use crate::native::weights::Weights;

#[derive(Clone)]
pub struct LayerNorm {
    gain: Parameter,
    bias: Parameter,
    epsilon: f32,
}

impl LayerNorm {
    pub fn load(weights: &Weights, block: &str, config: &Config) -> Result<Self, Error> {
        let vector = |name: &str| {
            Parameter::vectors(weights, vec![(format!("{block}.LayerNorm.{name}"), config.width)])
        };
        Ok(Self { gain: vector("weight")?, bias: vector("bias")?, epsilon: config.norm_epsilon })
    }

    pub fn parameters(&mut self) -> [&mut Parameter; 2] {
        [&mut self.gain, &mut self.bias]
    }

    pub fn forward(&self, x: &Matrix) -> Matrix {
        let mut y = Matrix::zeros(x.rows, x.cols);
        y.for_rows(
            #[inline(always)]
            |row, y| {
                standardise(x.row(row), self.epsilon, y);
                let weights = self.gain.value.data.iter().zip(&self.bias.value.data);
                y.iter_mut().zip(weights).for_each(|(y, (gain, bias))| *y = *y * gain + bias);
            },
        );
        y
    }

    /// Adds to the gradients, and turns that of `y` into that of `x`, in place.
    pub fn backward(&mut self, x: &Matrix, d: &mut Matrix) {
        let (Some(d_gain), Some(d_bias)) = (&mut self.gain.gradient, &mut self.bias.gradient)
        else {
            unreachable!("an encoder is trained on all its weights");
        };
        let (gain, mut z) = (&self.gain.value.data, vec![0.0; x.cols]);
        // On one core, since every row adds to the same sums.
        vectorised(
            #[inline(always)]
            || {
                for row in 0..x.rows {
                    let (scale, d) =
                        (standardise(x.row(row), self.epsilon, &mut z), d.row_mut(row));
                    let sums = d_gain.data.iter_mut().zip(&mut d_bias.data);
                    for ((d, (z, gain)), (d_gain, d_bias)) in
                        d.iter_mut().zip(z.iter().zip(gain)).zip(sums)
                    {
                        *d_gain += *d * z;
                        *d_bias += *d;
                        *d *= gain;
                    }
                    let (mean, along) = (sum(d) / z.len() as f32, dot(d, &z) / z.len() as f32);
                    d.iter_mut().zip(&z).for_each(|(d, z)| *d = scale * (*d - mean - along * z));
                }
            },
        );
    }
}

/// Writes `x` with a mean of 0 and a variance of 1 into `z`, and returns the factor that it took.
#[inline(always)]
fn standardise(x: &[f32], epsilon: f32, z: &mut [f32]) -> f32 {
    let mean = sum(x) / x.len() as f32;
    z.iter_mut().zip(x).for_each(|(z, x)| *z = x - mean);
    let scale = 1.0 / (dot(z, z) / x.len() as f32 + epsilon).sqrt();
    z.iter_mut().for_each(|z| *z *= scale);
    scale
}
