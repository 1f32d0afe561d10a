//! Causal grouped-query attention over packed sequences.
//!
//! `qkv` holds a row for each token: its query heads, then its key heads, then its value heads.
//! Queries go in blocks, and the backward pass computes their weights again, so memory grows
//! linearly with a sequence's length. D is a head's width and L the number of keys in sight.

use std::ops::Range;

use rayon::prelude::*;
use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use super::batch::{Batch, Span};
use super::config::Architecture;
use super::kernels::{Matrix, Thin, View, add, dot, vectorised};

pub const QUERIES_PER_BLOCK: usize = 32;

/// The keys and values of one sequence in one layer.
#[derive(Clone, Default)]
pub struct Past {
    /// A column for each position, so that scores are a product with contiguous rows.
    keys: Matrix,
    /// A row for each position.
    values: Matrix,
}

impl Past {
    /// Takes what [`Past::write_to`] wrote for `positions` positions.
    pub fn read_from(saved: &[f32], positions: usize) -> Self {
        let (keys, values) = saved.split_at(saved.len() / 2);
        let keys = Matrix::new(keys.to_vec(), positions);
        Self { values: Matrix::new(values.to_vec(), keys.rows), keys }
    }

    pub fn write_to(&self, out: &mut Vec<f32>, positions: usize) {
        (0..self.keys.rows).for_each(|row| out.extend(&self.keys.row(row)[..positions]));
        out.extend(self.values.slice(0..positions));
    }

    pub fn bytes(&self) -> usize {
        2 * size_of_val(self.keys.data.as_slice())
    }

    /// Records a span's keys and values, in place of any from its first position on.
    fn record(&mut self, shape: &Architecture, qkv: &Matrix, span: &Span) {
        let (width, end) = (shape.kv_width(), span.start + span.rows.len());
        let first = span.start - span.shared.len();
        if end > self.keys.cols {
            // Spare room makes growing one token at a time cheap.
            let capacity = (end + end / 8).next_multiple_of(16);
            let old = std::mem::replace(&mut self.keys, Matrix::zeros(width, capacity));
            for row in 0..old.rows {
                self.keys.row_mut(row)[..first].copy_from_slice(&old.row(row)[..first]);
            }
            let mut values = Matrix::zeros(capacity, width);
            values.data[..first * width].copy_from_slice(self.values.slice(0..first));
            self.values = values;
        }
        for (position, row) in (first..).zip(span.path()) {
            let (keys, values) = qkv.row(row)[shape.q_width()..].split_at(width);
            let column = self.keys.data[position..].iter_mut().step_by(self.keys.cols);
            column.zip(keys).for_each(|(slot, key)| *slot = *key);
            self.values.row_mut(position).copy_from_slice(values);
        }
    }
}

/// Mixes the values for each token, after recording the batch in each sequence's past.
pub fn forward(
    shape: &Architecture,
    qkv: &Matrix,
    batch: &Batch,
    pasts: &mut [&mut Past],
) -> Matrix {
    pasts.par_iter_mut().zip(&batch.spans).for_each(|(past, span)| past.record(shape, qkv, span));

    let sequences = batch.spans.iter().zip(pasts.iter());
    let tasks: Vec<_> =
        sequences.flat_map(|(span, past)| blocks(span).map(move |block| (block, past))).collect();
    let mut mixed = Matrix::zeros(qkv.rows, shape.q_width());
    let outputs = mixed.blocks_mut(tasks.iter().map(|(block, _)| block.rows.len()));
    tasks.par_iter().zip(outputs).with_max_len(1).for_each(|((block, past), out)| {
        let mut weights = Matrix::zeros(block.rows.len(), block.start + block.rows.len());
        for head in 0..shape.heads {
            let (head_columns, shared) =
                (columns(shape, head), columns(shape, kv_head(shape, head)));
            let queries = qkv.view().rows(block.rows.clone()).cols(head_columns.clone());
            attention_weights(queries, past.keys.view().rows(shared.clone()), &mut weights);
            Thin::new(weights.view(), past.values.view().rows(0..weights.cols).cols(shared))
                .write(&mut out[head_columns.start..], shape.q_width());
        }
    });
    mixed
}

/// The gradient of `qkv`, for sequences whose every token is in the batch.
pub fn backward(shape: &Architecture, qkv: &Matrix, batch: &Batch, d_mixed: &Matrix) -> Matrix {
    let mut d_qkv = Matrix::zeros(qkv.rows, qkv.cols);
    let outputs = d_qkv.blocks_mut(batch.spans.iter().map(|span| span.rows.len()));
    let (d, queries) = (shape.head_width, shape.q_width() / shape.kv_heads);
    // For each group of heads, the columns of its keys and of its values.
    let places = |group| {
        [shape.heads, shape.heads + shape.kv_heads].map(|first| columns(shape, first + group))
    };
    let of_span = |(span, out): (&Span, &mut [f32])| {
        let groups = (0..shape.kv_heads)
            .into_par_iter()
            .map(|group| group_backward(shape, group, qkv, span, d_mixed));
        let groups: Vec<[Matrix; 2]> = groups.collect();
        for (row, out) in out.chunks_exact_mut(qkv.cols).enumerate() {
            for (group, [d_q, d_kv]) in groups.iter().enumerate() {
                out[group * queries..][..queries].copy_from_slice(d_q.row(row));
                for (place, values) in
                    places(group).into_iter().zip(d_kv.row(span.start + row).chunks(d))
                {
                    out[place].copy_from_slice(values);
                }
            }
        }
        Vec::from_iter(groups.into_iter().map(|[_, d_kv]| d_kv.slice(0..span.start).to_vec()))
    };
    let to_shared: Vec<_> =
        batch.spans.par_iter().zip(outputs).with_max_len(1).map(of_span).collect();
    // In order, so that the threads cannot change the sums.
    for (span, groups) in batch.spans.iter().zip(to_shared) {
        for (group, d_kv) in groups.iter().enumerate() {
            for (row, d_kv) in span.shared.iter().zip(d_kv.chunks(2 * d)) {
                for (place, values) in places(group).into_iter().zip(d_kv.chunks(d)) {
                    add(&mut d_qkv.row_mut(*row)[place], values);
                }
            }
        }
    }
    d_qkv
}

/// For the heads that share one key and value head: the dq of each of the span's own rows, and the
/// dk and dv of each position.
fn group_backward(
    shape: &Architecture,
    group: usize,
    qkv: &Matrix,
    span: &Span,
    d_mixed: &Matrix,
) -> [Matrix; 2] {
    let (d, heads) = (shape.head_width, shape.heads / shape.kv_heads);
    let [keys, values] = [shape.heads, shape.heads + shape.kv_heads].map(|first| {
        let rows = span.path().map(|row| &qkv.row(row)[columns(shape, first + group)]);
        Matrix::new(Vec::from_iter(rows).concat(), d)
    });
    let [keys_t, values_t] = [&keys, &values].map(|matrix| matrix.view().t().to_matrix());
    let (mut d_q, mut d_kv) =
        (Matrix::zeros(span.rows.len(), heads * d), Matrix::zeros(keys.rows, 2 * d));

    for Span { rows, start, .. } in blocks(span) {
        let seen = start + rows.len();
        let mut weights = Matrix::zeros(rows.len(), seen);
        let mut d_scores = weights.clone();
        for member in 0..heads {
            let head_columns = columns(shape, group * heads + member);
            let queries = qkv.view().rows(rows.clone()).cols(head_columns.clone());
            let d_mixed = d_mixed.view().rows(rows.clone()).cols(head_columns);
            attention_weights(queries, keys_t.view(), &mut weights);
            Thin::new(weights.view().t(), d_mixed).add_to(&mut d_kv.data[d..], 2 * d);

            Thin::new(d_mixed, values_t.view().cols(0..seen)).write(&mut d_scores.data, seen);
            softmax_backward(&weights, &mut d_scores);
            Thin::new(d_scores.view(), keys.view().rows(0..seen))
                .scaled(scale(d))
                .write(&mut d_q.data[((start - span.start) * heads + member) * d..], heads * d);
            Thin::new(d_scores.view().t(), queries).scaled(scale(d)).add_to(&mut d_kv.data, 2 * d);
        }
    }
    [d_q, d_kv]
}

/// Fills `weights` (queries × L) for the last queries among L positions. `keys_t` is D × positions.
fn attention_weights(queries: View, keys_t: View, weights: &mut Matrix) {
    let seen = weights.cols;
    Thin::new(queries, keys_t.cols(0..seen))
        .scaled(scale(queries.cols))
        .write(&mut weights.data, seen);
    for (query, row) in weights.data.chunks_exact_mut(seen).enumerate() {
        let (visible, future) = row.split_at_mut(seen - queries.rows + query + 1);
        Softmax::new_mut(visible).dispatch();
        future.fill(0.0);
    }
}

pub fn softmax_backward(weights: &Matrix, d: &mut Matrix) {
    vectorised(
        #[inline(always)]
        || {
            for row in 0..weights.rows {
                let (weights, d) = (weights.row(row), d.row_mut(row));
                let mean = dot(weights, d);
                d.iter_mut().zip(weights).for_each(|(d, weight)| *d = weight * (*d - mean));
            }
        },
    );
}

fn blocks(span: &Span) -> impl Iterator<Item = Span> + use<> {
    let (Range { start: first, end }, start) = (span.rows.clone(), span.start);
    (first..end)
        .step_by(QUERIES_PER_BLOCK)
        .map(move |row| Span::new(row..end.min(row + QUERIES_PER_BLOCK), start + row - first))
}

fn columns(shape: &Architecture, head: usize) -> Range<usize> {
    head * shape.head_width..(head + 1) * shape.head_width
}

fn kv_head(shape: &Architecture, head: usize) -> usize {
    head / (shape.heads / shape.kv_heads)
}

pub fn scale(head_width: usize) -> f32 {
    1.0 / (head_width as f32).sqrt()
}
