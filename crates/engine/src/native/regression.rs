//! Logistic regression over dense and sparse features.

use super::kernels::{Matrix, in_pool};
use super::linear::Linear;
use super::logits::{Normaliser, cross_entropy};
use super::parameter::{Form, Parameter, Trainable};
use super::train::train;
use crate::{Error, Optimizer};

const RATE: f64 = 0.4;
/// Bounds the memory that predicting takes.
const ROWS_AT_ONCE: usize = 4096;

/// One row, at a distance of about 1 from the rows' mean.
#[derive(Clone, Copy)]
pub struct Features<'a> {
    /// Equally many in every row.
    pub dense: &'a [f32],
    /// Each with its index.
    pub sparse: &'a [(u32, f32)],
}

pub struct Regression {
    /// Its last input takes the place of a bias, and has no penalty.
    dense: Linear,
    /// A row for each feature.
    sparse: Option<Parameter>,
}

/// What is to be learnt from some rows.
pub struct Fit<'a> {
    /// Each row's class, and its share of the loss.
    pub targets: &'a [(usize, f32)],
    pub classes: usize,
    /// The inverse of the penalty on the weights, as scikit-learn's `C`.
    pub looseness: f32,
    pub steps: usize,
}

impl Trainable for Regression {
    fn trained_parameters(&mut self) -> Vec<&mut Parameter> {
        self.dense.parameters().chain(&mut self.sparse).collect()
    }
}

impl Regression {
    /// There is at least one row.
    pub fn fit(rows: &[Features], fit: &Fit) -> Result<Self, Error> {
        Self::of_inputs(&inputs(rows), rows, fit)
    }

    /// `rows` are only read for their sparse features.
    pub(super) fn of_inputs(inputs: &Matrix, rows: &[Features], fit: &Fit) -> Result<Self, Error> {
        let (cols, penalty) = (inputs.cols, 1.0 / (fit.looseness * inputs.rows as f32));
        let last = rows.iter().flat_map(|row| row.sparse).map(|(index, _)| *index as usize).max();
        let sparse = last.map(|last| Matrix::zeros(last + 1, fit.classes));
        let mut model = Self {
            dense: Linear::trained("", Matrix::zeros(fit.classes, cols), None),
            sparse: sparse.map(|zeros| Parameter::trained(zeros, Form::Stacked, Vec::new())),
        };
        let add_gradients = |model: &mut Self, _: &[()]| {
            let (mut logits, mut loss) = (model.logits(inputs, rows), 0.0);
            for (at, (class, weight)) in fit.targets.iter().enumerate() {
                loss += weight * cross_entropy(logits.row_mut(at), *class as u32, *weight);
            }
            model.dense.add_gradients(inputs, &[], &logits, None);
            for Parameter { value, gradient, .. } in model.dense.parameters() {
                let gradients = gradient.iter_mut().flat_map(|all| all.data.chunks_mut(cols));
                for (gradient, value) in gradients.zip(value.data.chunks(cols)) {
                    add_scaled(&mut gradient[..cols - 1], value, penalty);
                }
            }
            if let Some(Parameter { value, gradient: Some(gradient), .. }) = &mut model.sparse {
                add_scaled(&mut gradient.data, &value.data, penalty);
                for (at, row) in rows.iter().enumerate() {
                    for (index, amount) in row.sparse {
                        add_scaled(gradient.row_mut(*index as usize), logits.row(at), *amount);
                    }
                }
            }
            loss
        };
        let optimizer = Optimizer {
            learning_rate: RATE,
            beta2: 0.9,
            epsilon: 1e-6,
            clip: 0.0,
            ..Optimizer::default()
        };
        train(&mut model, &vec![Vec::new(); fit.steps], &optimizer, &|_| (), add_gradients)?;
        Ok(model)
    }

    pub(super) fn into_weights(mut self) -> Matrix {
        std::mem::take(&mut self.trained_parameters()[0].value)
    }

    /// Each row's log-probability of each class, end to end.
    pub fn log_probs(&self, rows: &[Features]) -> Vec<f32> {
        let of_some = |rows: &[Features]| {
            let mut logits = in_pool(|| self.logits(&inputs(rows), rows));
            for row in logits.data.chunks_mut(logits.cols) {
                let normaliser = Normaliser::of(row);
                row.iter_mut().for_each(|logit| *logit = normaliser.log_prob(*logit));
            }
            logits.data
        };
        rows.chunks(ROWS_AT_ONCE).flat_map(of_some).collect()
    }

    fn logits(&self, inputs: &Matrix, rows: &[Features]) -> Matrix {
        let (mut logits, _) = self.dense.forward(inputs);
        let Some(Parameter { value: weights, .. }) = &self.sparse else { return logits };
        for (logits, row) in logits.data.chunks_mut(weights.cols).zip(rows) {
            let known = row.sparse.iter().filter(|(index, _)| (*index as usize) < weights.rows);
            known.for_each(|(at, amount)| add_scaled(logits, weights.row(*at as usize), *amount));
        }
        logits
    }
}

fn inputs(rows: &[Features]) -> Matrix {
    let width = rows.first().map_or(0, |row| row.dense.len()) + 1;
    Matrix::new(
        rows.iter().flat_map(|row| row.dense.iter().chain(&[1.0])).copied().collect(),
        width,
    )
}

fn add_scaled(sum: &mut [f32], term: &[f32], scale: f32) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += scale * term);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From scikit-learn's `LogisticRegression(C=1, tol=1e-10).fit(X, y).predict_proba(X)`.
    const REFERENCE: [f32; 15] = [
        0.7176, 0.1892, 0.0932, 0.5649, 0.2739, 0.1612, 0.1134, 0.7257, 0.1609, 0.3665, 0.4761,
        0.1573, 0.2376, 0.335, 0.4274,
    ];

    #[test]
    fn agrees_with_scikit_learn() {
        let dense = [[1.0], [0.5], [-1.0], [0.0], [-0.5]];
        let sparse: [&[(u32, f32)]; 5] =
            [&[(0, 1.0)], &[], &[(1, 1.0)], &[(0, 0.5), (1, 0.5)], &[(2, 1.0)]];
        let rows = [0, 1, 2, 3, 4].map(|at| Features { dense: &dense[at], sparse: sparse[at] });
        let targets = [0, 0, 1, 1, 2].map(|class| (class, 0.2));
        let fit = Fit { targets: &targets, classes: 3, looseness: 1.0, steps: 200 };
        let found = Regression::fit(&rows, &fit).unwrap().log_probs(&rows);
        for (found, wanted) in found.iter().zip(REFERENCE) {
            assert!((found.exp() - wanted).abs() < 2e-3, "{} is not {wanted}", found.exp());
        }
    }
}
