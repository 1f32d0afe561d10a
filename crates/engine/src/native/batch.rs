//! Sequences packed end to end without padding, and their rotary positions.

use std::ops::Range;

use super::config::Architecture;
use super::kernels::Matrix;

/// Enough rows to keep the GEMM at its peak, and few enough to bound memory.
pub const TOKENS_PER_BATCH: usize = 1024;

/// One sequence's share of a batch.
pub struct Span {
    pub rows: Range<usize>,
    /// The position of its first row: how many tokens came before.
    pub start: usize,
}

pub struct Batch {
    pub spans: Vec<Span>,
    /// For each row, the cosines and then the sines of its angles.
    rotations: Matrix,
}

impl Batch {
    /// Packs sequences that are given by the positions of their new tokens.
    pub fn new(shape: &Architecture, sequences: impl Iterator<Item = Range<usize>>) -> Self {
        let (mut spans, mut positions) = (Vec::new(), Vec::new());
        for sequence in sequences {
            let rows = positions.len()..positions.len() + sequence.len();
            spans.push(Span { rows, start: sequence.start });
            positions.extend(sequence);
        }
        let mut rotations = Matrix::zeros(positions.len(), shape.head_width);
        rotations.for_rows(|row, rotation| {
            for (pair, frequency) in shape.frequencies.iter().enumerate() {
                let (sin, cos) = (positions[row] as f32 * frequency).sin_cos();
                (rotation[pair], rotation[shape.head_width / 2 + pair]) = (cos, sin);
            }
        });
        Self { spans, rotations }
    }

    /// Rotates each head in the first `columns`. A `direction` of −1 is the backward pass.
    pub fn rotate(&self, heads: &mut Matrix, columns: usize, direction: f32) {
        let width = self.rotations.cols;
        heads.for_rows(
            #[inline(always)]
            |row, heads| {
                let (cos, sin) = self.rotations.row(row).split_at(width / 2);
                for head in heads[..columns].chunks_exact_mut(width) {
                    let (xs, ys) = head.split_at_mut(width / 2);
                    for ((x, y), (cos, sin)) in xs.iter_mut().zip(ys).zip(cos.iter().zip(sin)) {
                        let sin = direction * sin;
                        (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
                    }
                }
            },
        );
    }
}

/// Cuts `items` into runs of at most [`TOKENS_PER_BATCH`] tokens; a longer item goes alone.
pub fn by_tokens<T>(mut items: &[T], tokens: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = items.iter().take_while(|item| {
            total += tokens(item);
            total <= TOKENS_PER_BATCH
        });
        items.split_off(..fitting.count().max(1))
    })
}
