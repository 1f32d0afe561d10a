//! Attention in which each token sees all of its own text.
//!
//! `qkv` holds a row for each token: its queries, keys and values. Queries go in blocks, and the
//! backward pass computes their weights again, so memory grows linearly with a text's length.

use std::ops::Range;

use rayon::prelude::*;
use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use crate::native::attention::{QUERIES_PER_BLOCK, scale, softmax_backward};
use crate::native::kernels::{Matrix, Thin, View};

/// One head's share of one text.
struct Head<'a> {
    columns: Range<usize>,
    queries: View<'a>,
    keys: View<'a>,
    values: View<'a>,
    /// A column for each token, so that scores are a product with contiguous rows.
    keys_t: Matrix,
}

impl<'a> Head<'a> {
    fn all(heads: usize, qkv: View<'a>) -> impl Iterator<Item = Self> {
        let width = qkv.cols / 3;
        (0..heads).map(move |head| {
            let columns = head * width / heads..(head + 1) * width / heads;
            let [queries, keys, values] =
                [0, width, 2 * width].map(|at| qkv.cols(at + columns.start..at + columns.end));
            Self { columns, queries, keys, values, keys_t: keys.t().to_matrix() }
        })
    }

    /// Each block of queries, with its weights over all keys.
    fn blocks(&self) -> impl Iterator<Item = (Range<usize>, Matrix)> {
        let tokens = self.keys.rows;
        (0..tokens).step_by(QUERIES_PER_BLOCK).map(move |first| {
            let rows = first..tokens.min(first + QUERIES_PER_BLOCK);
            let mut weights = Matrix::zeros(rows.len(), tokens);
            Thin::new(self.queries.rows(rows.clone()), self.keys_t.view())
                .scaled(scale(self.columns.len()))
                .write(&mut weights.data, tokens);
            for row in weights.data.chunks_exact_mut(tokens) {
                Softmax::new_mut(row).dispatch();
            }
            (rows, weights)
        })
    }
}

pub fn forward(heads: usize, qkv: &Matrix, spans: &[Range<usize>]) -> Matrix {
    let width = qkv.cols / 3;
    let mut mixed = Matrix::zeros(qkv.rows, width);
    spans.par_iter().zip(mixed.blocks_mut(spans.iter().map(Range::len))).for_each(|(span, out)| {
        for head in Head::all(heads, qkv.view().rows(span.clone())) {
            for (rows, weights) in head.blocks() {
                Thin::new(weights.view(), head.values)
                    .write(&mut out[rows.start * width + head.columns.start..], width);
            }
        }
    });
    mixed
}

/// The gradient of `qkv`.
pub fn backward(heads: usize, qkv: &Matrix, spans: &[Range<usize>], d_mixed: &Matrix) -> Matrix {
    let mut d_qkv = Matrix::zeros(qkv.rows, qkv.cols);
    spans.par_iter().zip(d_qkv.blocks_mut(spans.iter().map(Range::len))).for_each(|(span, out)| {
        for head in Head::all(heads, qkv.view().rows(span.clone())) {
            head_backward(&head, d_mixed.view().rows(span.clone()), out);
        }
    });
    d_qkv
}

fn head_backward(head: &Head, d_mixed: View, d_qkv: &mut [f32]) {
    let (width, stride, scale) = (d_mixed.cols, 3 * d_mixed.cols, scale(head.columns.len()));
    let (d_qkv, values_t) = (&mut d_qkv[head.columns.start..], head.values.t().to_matrix());
    for (rows, weights) in head.blocks() {
        let d_mixed = d_mixed.rows(rows.clone()).cols(head.columns.clone());
        Thin::new(weights.view().t(), d_mixed).add_to(&mut d_qkv[2 * width..], stride);

        let mut d_scores = Matrix::zeros(weights.rows, weights.cols);
        Thin::new(d_mixed, values_t.view()).write(&mut d_scores.data, weights.cols);
        softmax_backward(&weights, &mut d_scores);
        Thin::new(d_scores.view(), head.keys)
            .scaled(scale)
            .write(&mut d_qkv[rows.start * stride..], stride);
        Thin::new(d_scores.view().t(), head.queries.rows(rows))
            .scaled(scale)
            .add_to(&mut d_qkv[width..], stride);
    }
}
