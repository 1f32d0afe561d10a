//! Sequences packed end to end without padding, and their rotary positions.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use super::config::Architecture;
use super::kernels::Matrix;

/// Enough rows to keep the GEMM at its peak, and few enough to bound memory.
pub const TOKENS_PER_BATCH: usize = 1024;
/// Shared tokens cost no arithmetic, but each sequence holds its own copy of their keys and values.
const TOKENS_WITH_SHARED: usize = 4 * TOKENS_PER_BATCH;

/// One sequence's share of a batch.
pub struct Span {
    pub rows: Range<usize>,
    /// The position of its first row: how many tokens came before.
    pub start: usize,
    /// The rows that hold those tokens, if other sequences in the batch open with them.
    pub shared: Vec<usize>,
}

impl Span {
    pub fn new(rows: Range<usize>, start: usize) -> Self {
        Self { rows, start, shared: Vec::new() }
    }

    /// The row of each token of the sequence that is in the batch.
    pub fn path(&self) -> impl Iterator<Item = usize> {
        self.shared.iter().copied().chain(self.rows.clone())
    }

    pub fn row_at(&self, position: usize) -> usize {
        match position.checked_sub(self.start) {
            Some(offset) => self.rows.start + offset,
            None => self.shared[position],
        }
    }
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
            spans.push(Span::new(rows, sequence.start));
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

    /// Packs whole sequences, giving a prefix that several share its rows only once.
    pub fn sharing(shape: &Architecture, sequences: &[&[u32]]) -> Self {
        // The row of each token, by the row before it.
        let mut tree: HashMap<(Option<usize>, u32), usize> = HashMap::new();
        let mut shared = Vec::new();
        for tokens in sequences {
            let (taken, mut path) = (tree.len(), Vec::new());
            for token in *tokens {
                let next = tree.len();
                path.push(*tree.entry((path.last().copied(), *token)).or_insert(next));
            }
            path.retain(|row| *row < taken);
            shared.push(path);
        }
        let unshared =
            sequences.iter().zip(&shared).map(|(tokens, shared)| shared.len()..tokens.len());
        let mut batch = Self::new(shape, unshared);
        batch.spans.iter_mut().zip(shared).for_each(|(span, shared)| span.shared = shared);
        batch
    }

    /// The batch's rows, from `width` values for each position of each whole sequence.
    pub fn pick<T: Copy>(&self, sequences: &[impl AsRef<[T]>], width: usize) -> Vec<T> {
        let spans = self.spans.iter().zip(sequences);
        let tails: Vec<&[T]> =
            spans.map(|(span, all)| &all.as_ref()[span.start * width..]).collect();
        tails.concat()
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

/// The indices of `sequences` in batches for [`Batch::sharing`], with like openings together.
pub fn by_prefix(sequences: &[&[u32]]) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..sequences.len()).collect();
    order.sort_by_key(|index| sequences[*index]);
    let mut batches: Vec<Vec<usize>> = Vec::new();
    let (mut rows, mut tokens, mut previous) = (0, 0, [].as_slice());
    for index in order {
        let sequence = sequences[index];
        let shared = common_prefix(previous, sequence);
        (rows, tokens) = (rows + sequence.len() - shared, tokens + sequence.len());
        // A long prefix is worth a larger batch, since the next one would compute it again.
        let fits = rows <= TOKENS_PER_BATCH + shared && tokens <= TOKENS_WITH_SHARED + 2 * shared;
        match batches.last_mut().filter(|_| fits) {
            Some(batch) => batch.push(index),
            None => {
                batches.push(vec![index]);
                (rows, tokens) = (sequence.len(), sequence.len());
            }
        }
        previous = sequence;
    }
    batches
}

pub fn common_prefix(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The different items in the order that they first come, and each item's place among those.
pub fn distinct<T: Copy + Eq + Hash>(items: impl IntoIterator<Item = T>) -> (Vec<T>, Vec<usize>) {
    let (mut different, mut known) = (Vec::new(), HashMap::new());
    let place = |item| {
        *known.entry(item).or_insert_with(|| {
            different.push(item);
            different.len() - 1
        })
    };
    let places = items.into_iter().map(place).collect();
    (different, places)
}
