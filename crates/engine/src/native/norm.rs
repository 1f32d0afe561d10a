//! RMS normalisation: `y = gain ⊙ x / sqrt(mean(x²) + ε)`.

use std::ops::Range;

use super::kernels::{Matrix, dot};
use super::parameter::Parameter;
use super::weights::Weights;
use crate::Error;

#[derive(Clone)]
pub struct Norm {
    pub gain: Parameter,
    epsilon: f32,
}

impl Norm {
    pub fn load(weights: &Weights, name: &str, width: usize, epsilon: f32) -> Result<Self, Error> {
        let gain = Parameter::vectors(weights, vec![(format!("{name}.weight"), width)])?;
        Ok(Self { gain, epsilon })
    }

    pub fn forward(&self, x: &Matrix) -> Matrix {
        let mut y = Matrix::zeros(x.rows, x.cols);
        self.forward_columns(x, 0..x.cols, &mut y);
        y
    }

    /// Turns the gradient of `y` into that of `x`, in place.
    pub fn backward(&mut self, x: &Matrix, d: &mut Matrix) {
        self.backward_columns(x, 0..x.cols, d);
    }

    /// Normalises each gain-wide group within `columns`, such as each head of the queries.
    pub fn forward_columns(&self, x: &Matrix, columns: Range<usize>, y: &mut Matrix) {
        let gain = &self.gain.value.data;
        y.for_rows(
            #[inline(always)]
            |row, y| {
                let groups = x.row(row)[columns.clone()].chunks_exact(gain.len());
                for (x, y) in groups.zip(y[columns.clone()].chunks_exact_mut(gain.len())) {
                    let scale = inverse_rms(x, self.epsilon);
                    for ((y, x), gain) in y.iter_mut().zip(x).zip(gain) {
                        *y = gain * (x * scale);
                    }
                }
            },
        );
    }

    pub fn backward_columns(&mut self, x: &Matrix, columns: Range<usize>, d: &mut Matrix) {
        let (gain, epsilon) = (&self.gain.value.data, self.epsilon);
        let groups = |row| x.row(row)[columns.clone()].chunks_exact(gain.len());
        if let Some(d_gain) = &mut self.gain.gradient {
            for row in 0..x.rows {
                for (x, dy) in groups(row).zip(d.row(row)[columns.clone()].chunks(gain.len())) {
                    let scale = inverse_rms(x, epsilon);
                    for ((d_gain, x), dy) in d_gain.data.iter_mut().zip(x).zip(dy) {
                        *d_gain += dy * x * scale;
                    }
                }
            }
        }
        d.for_rows(
            #[inline(always)]
            |row, d| {
                for (x, d) in groups(row).zip(d[columns.clone()].chunks_exact_mut(gain.len())) {
                    d.iter_mut().zip(gain).for_each(|(d, gain)| *d *= gain);
                    let scale = inverse_rms(x, epsilon);
                    let along_x = dot(d, x) * scale * scale / x.len() as f32;
                    d.iter_mut().zip(x).for_each(|(d, x)| *d = scale * (*d - along_x * x));
                }
            },
        );
    }
}

#[inline(always)]
fn inverse_rms(x: &[f32], epsilon: f32) -> f32 {
    1.0 / (dot(x, x) / x.len() as f32 + epsilon).sqrt()
}
