//! The contrastive loss: each query is to pick its positive from all of a step's documents.

use rayon::prelude::*;

use super::bert::Bert;
use crate::Triplet;
use crate::native::batch::{by_tokens, distinct};
use crate::native::kernels::{Matrix, Thin};
use crate::native::logits::cross_entropy;

/// The loss needs every text's vector before any backward pass can start. Tapes are kept up to this
/// size, and the other texts go forward a second time.
pub const TAPE_BYTES: usize = 3 << 29;

pub fn texts(row: &Triplet) -> impl Iterator<Item = &[u32]> {
    [&row.query, &row.positive].into_iter().chain(&row.negatives).map(Vec::as_slice)
}

/// Adds the gradient of the step's mean loss, and returns that loss.
pub fn add_gradients(model: &mut Bert, step: &[Triplet], tape_bytes: usize) -> f32 {
    let documents =
        step.iter().map(|row| &row.positive).chain(step.iter().flat_map(|row| &row.negatives));
    let all = step.iter().map(|row| &row.query).chain(documents);
    let (texts, places) = distinct(all.map(Vec::as_slice));

    let (mut batches, mut bytes) = (Vec::new(), 0);
    for batch in by_tokens(&texts, |text| text.len()) {
        bytes += model.tape_bytes() * batch.iter().map(|text| text.len()).sum::<usize>();
        batches.push((batch, bytes <= tape_bytes));
    }
    let (vectors, tapes): (Vec<_>, Vec<_>) =
        batches.par_iter().map(|(batch, taped)| model.forward(batch, *taped)).unzip();
    let vectors = vectors.concat().concat();
    let (queries, documents) = places.split_at(step.len());
    let (loss, d_vectors) = loss(&Matrix::new(vectors, model.config.width), queries, documents);

    let mut first = 0;
    for ((batch, _), tape) in batches.into_iter().zip(tapes) {
        let tape = tape.or_else(|| model.forward(batch, true).1).expect("a tape was asked for");
        model.backward(batch, tape, d_vectors.slice(first..first + batch.len()));
        first += batch.len();
    }
    loss
}

/// The mean loss, and its gradient for each vector. `queries` and `documents` are rows of
/// `vectors`, and each query's positive is the document with its own index.
fn loss(vectors: &Matrix, queries: &[usize], documents: &[usize]) -> (f32, Matrix) {
    let mut copies = vec![0.0_f32; vectors.rows];
    documents.iter().for_each(|row| copies[*row] += 1.0);
    // A document that comes n times counts n times, and a text that is no document not at all.
    let log_copies: Vec<f32> = copies.iter().map(|n| n.ln().max(-1e4)).collect();

    let (asked, weight) = (vectors.gather(queries), 1.0 / queries.len() as f32);
    let mut scores = Matrix::zeros(queries.len(), vectors.rows);
    Thin::new(asked.view(), vectors.view().t().to_matrix().view())
        .scaled(Triplet::SCALE)
        .write(&mut scores.data, vectors.rows);
    let mut total = 0.0;
    for (scores, &positive) in scores.data.chunks_exact_mut(vectors.rows).zip(documents) {
        let positive_score = scores[positive];
        scores.iter_mut().zip(&log_copies).for_each(|(score, log)| *score += log);
        scores[positive] = positive_score;
        total += cross_entropy(scores, positive as u32, weight * Triplet::SCALE);
    }

    let (d_scores, mut d) = (scores.view(), Matrix::zeros(vectors.rows, vectors.cols));
    Thin::new(d_scores.t(), asked.view()).write(&mut d.data, vectors.cols);
    for (index, row) in queries.iter().enumerate() {
        Thin::new(d_scores.rows(index..index + 1), vectors.view())
            .add_to(d.row_mut(*row), vectors.cols);
    }
    (total * weight, d)
}
