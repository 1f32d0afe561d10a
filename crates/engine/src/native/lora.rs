//! A low-rank adapter on a range of a projection's outputs: `y += scale · x · Aᵀ · Bᵀ`.
//!
//! T is the number of tokens, I the inputs, O this adapter's outputs and R the rank.

use std::ops::Range;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::kernels::{Matrix, Thin, View};
use super::parameter::{Form, Parameter};
use super::weights::Weights;
use crate::{Error, Lora};

/// Few enough that a block of inputs and outputs stays in cache between the two products.
const ROWS_PER_TASK: usize = 32;

/// Where an adapter's first values come from.
pub enum Start<'a> {
    Seeded(Box<ChaCha8Rng>),
    Saved(&'a Weights),
}

#[derive(Clone)]
pub struct Adapter {
    /// R × I
    pub a: Parameter,
    /// Bᵀ: R × O
    pub b: Parameter,
    columns: Range<usize>,
    scale: f32,
}

impl Adapter {
    /// `module` is the projection's name in transformers; the tensors get PEFT's names.
    pub fn new(
        module: &str,
        inputs: usize,
        columns: Range<usize>,
        lora: &Lora,
        start: &mut Start,
    ) -> Result<Self, Error> {
        let (rank, outputs) = (lora.rank, columns.len());
        let [a_name, b_name] = names(module);
        let (a, b) = match start {
            Start::Seeded(rng) => first_values(rank, inputs, outputs, rng),
            Start::Saved(saved) => {
                (saved.values(&a_name, &[rank, inputs])?, saved.values(&b_name, &[outputs, rank])?)
            }
        };
        let b = Matrix::new(b, rank).view().t().to_matrix();
        Ok(Self {
            a: Parameter::trained(Matrix::new(a, inputs), Form::Stacked, vec![(a_name, rank)]),
            b: Parameter::trained(b, Form::Transposed, vec![(b_name, outputs)]),
            columns,
            scale: lora.alpha / rank as f32,
        })
    }

    /// Adds to `y`, and returns `scale · x · Aᵀ` (T × R) for the backward pass.
    pub fn forward(&self, x: &Matrix, y: &mut Matrix) -> Matrix {
        let (a_t, rank, width) = (self.a.value.view().t().to_matrix(), self.a.value.rows, y.cols);
        let mut low = Matrix::zeros(x.rows, rank);
        let blocks = low.data.par_chunks_mut(ROWS_PER_TASK * rank);
        blocks.zip(y.data.par_chunks_mut(ROWS_PER_TASK * width)).enumerate().for_each(
            |(task, (low, y))| {
                let rows = task_rows(task, x.rows);
                Thin::new(x.view().rows(rows.clone()), a_t.view())
                    .scaled(self.scale)
                    .write(low, rank);
                Thin::new(View::new(low, rows.len(), rank), self.b.value.view())
                    .add_to(&mut y[self.columns.start..], width);
            },
        );
        low
    }

    pub fn backward(&mut self, x: &Matrix, low: &Matrix, dy: &Matrix, dx: Option<&mut Matrix>) {
        let (b, rank) = (self.b.value.view().t().to_matrix(), self.a.value.rows);
        let dy = dy.view().cols(self.columns.clone());
        let mut d_low = Matrix::zeros(x.rows, rank);
        d_low.data.par_chunks_mut(ROWS_PER_TASK * rank).enumerate().for_each(|(task, d_low)| {
            let dy = dy.rows(task_rows(task, x.rows));
            Thin::new(dy, b.view()).scaled(self.scale).write(d_low, rank);
        });

        // Blocks of tokens keep the long operand's rows in cache while every tile reads them.
        let accumulate = |gradient: &mut Option<Matrix>, short: &Matrix, long: View| {
            let Some(gradient) = gradient else { return };
            for rows in (0..x.rows.div_ceil(ROWS_PER_TASK)).map(|task| task_rows(task, x.rows)) {
                Thin::new(short.view().rows(rows.clone()).t(), long.rows(rows))
                    .add_to(&mut gradient.data, long.cols);
            }
        };
        let add_to_dx = || {
            let Some(dx) = dx else { return };
            dx.data.par_chunks_mut(ROWS_PER_TASK * x.cols).enumerate().for_each(|(task, dx)| {
                let d_low = d_low.view().rows(task_rows(task, x.rows));
                Thin::new(d_low, self.a.value.view()).add_to(dx, x.cols);
            });
        };
        rayon::scope(|scope| {
            scope.spawn(|_| accumulate(&mut self.a.gradient, &d_low, x.view()));
            scope.spawn(|_| accumulate(&mut self.b.gradient, low, dy));
            add_to_dx();
        });
    }

    /// Adds `scale · B · A` to the projection's weights.
    pub fn merge_into(&self, weights: &mut Matrix) {
        let inputs = weights.cols;
        Thin::new(self.b.value.view().t(), self.a.value.view())
            .scaled(self.scale)
            .add_to(&mut weights.data[self.columns.start * inputs..], inputs);
    }
}

/// Of A and B, as PEFT has them.
pub fn names(module: &str) -> [String; 2] {
    ["A", "B"].map(|part| format!("base_model.model.{module}.lora_{part}.weight"))
}

/// PEFT's default: A as for any linear layer, and B zero, so training starts at the base.
pub fn first_values(
    rank: usize,
    inputs: usize,
    outputs: usize,
    rng: &mut ChaCha8Rng,
) -> (Vec<f32>, Vec<f32>) {
    let bound = 1.0 / (inputs as f32).sqrt();
    let a = (0..rank * inputs).map(|_| rng.random_range(-bound..bound)).collect();
    (a, vec![0.0; outputs * rank])
}

fn task_rows(task: usize, rows: usize) -> Range<usize> {
    task * ROWS_PER_TASK..rows.min((task + 1) * ROWS_PER_TASK)
}
