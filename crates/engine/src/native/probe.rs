//! A head's first values: a logistic regression on the untrained model's states.
//!
//! From a random head, a few hundred steps cannot learn a hundred classes, and they spoil the model
//! below while they try. From here, they only have to improve on a good classifier.

use super::batch::distinct;
use super::kernels::{Matrix, add, dot};
use super::regression::{Fit, Regression};
use crate::{Error, Labelled};

/// More cost a pass each, and add little that the training does not.
const ROWS_PER_CLASS: usize = 100;
/// For states that lie at a distance of 1 from their mean.
const LOOSENESS: f32 = 10.0;
/// Added to each class's count. That one class has three rows and another has one says little of how
/// common they are.
const PRIOR_ROWS: usize = 20;
const STEPS: usize = 100;

pub struct Probe<'a> {
    /// Each with the share of the training rows that it stands for.
    rows: Vec<(&'a Labelled, f32)>,
    classes: usize,
    /// Of reading these rows, in the whole training.
    pub share_of_work: f64,
}

impl<'a> Probe<'a> {
    pub fn of(steps: &'a [Vec<Labelled>], classes: usize) -> Self {
        let (mut rows, places) = distinct(steps.iter().flatten());
        let mut counts = vec![0; classes];
        rows.retain(|row| {
            counts[row.class] += 1;
            counts[row.class] <= ROWS_PER_CLASS
        });
        let whole: usize =
            counts.iter().filter(|count| **count > 0).map(|count| count + PRIOR_ROWS).sum();
        let weight =
            |count: usize| (count + PRIOR_ROWS) as f32 / (count.min(ROWS_PER_CLASS) * whole) as f32;
        Self {
            share_of_work: rows.len() as f64 / (rows.len() + 3 * places.len()).max(1) as f64,
            rows: rows.into_iter().map(|row| (row, weight(counts[row.class]))).collect(),
            classes,
        }
    }

    pub fn texts(&self) -> Vec<&'a [u32]> {
        self.rows.iter().map(|(row, _)| row.tokens.as_slice()).collect()
    }

    /// The head's weights and its bias, from the state of each of [`Probe::texts`].
    ///
    /// A head without a bias finds one in how far a state reaches along the states' mean.
    pub fn fit(
        &self,
        states: &[Vec<f32>],
        has_bias: bool,
    ) -> Result<(Matrix, Option<Vec<f32>>), Error> {
        let width = states.first().ok_or_else(|| Error::Invalid("there is no step".into()))?.len();
        let mut mean = vec![0.0; width];
        states.iter().for_each(|state| add(&mut mean, state));
        mean.iter_mut().for_each(|sum| *sum /= states.len() as f32);
        let square = dot(&mean, &mean).max(f32::MIN_POSITIVE);
        let mut inputs = Matrix::zeros(states.len(), width + 1);
        for (input, state) in inputs.data.chunks_mut(width + 1).zip(states) {
            let reach = if has_bias { 1.0 } else { dot(state, &mean) / square };
            input
                .iter_mut()
                .zip(state.iter().zip(&mean))
                .for_each(|(z, (x, m))| *z = x - reach * m);
            input[width] = reach;
        }
        let spread: f32 =
            inputs.data.chunks(width + 1).map(|z| dot(&z[..width], &z[..width])).sum();
        // Equal states differ by their rounding alone, which is not to be magnified.
        let radius = (spread / states.len() as f32).max(1e-6 * square).sqrt();
        for input in inputs.data.chunks_mut(width + 1) {
            input[..width].iter_mut().for_each(|z| *z /= radius);
        }

        let (mut weight, mut bias) = (Vec::new(), Vec::new());
        for fitted in self.regression(&inputs)?.data.chunks(width + 1) {
            let slopes = Vec::from_iter(fitted[..width].iter().map(|slope| slope / radius));
            let offset = fitted[width] - dot(&slopes, &mean);
            let along = if has_bias { 0.0 } else { offset / square };
            weight.extend(slopes.iter().zip(&mean).map(|(slope, mean)| slope + along * mean));
            bias.push(offset);
        }
        Ok((Matrix::new(weight, width), has_bias.then_some(bias)))
    }

    fn regression(&self, inputs: &Matrix) -> Result<Matrix, Error> {
        let targets = &Vec::from_iter(self.rows.iter().map(|(row, weight)| (row.class, *weight)));
        let fit = Fit { targets, classes: self.classes, looseness: LOOSENESS, steps: STEPS };
        Ok(Regression::of_inputs(inputs, &[], &fit)?.into_weights())
    }
}
