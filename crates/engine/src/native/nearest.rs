//! Exact search by dot product.

use rayon::prelude::*;

use super::kernels::{Matrix, Products};

/// Together these bound the scores that are in memory at once.
const QUERIES_PER_BLOCK: usize = 256;
const DOCUMENTS_PER_BLOCK: usize = 4096;

/// For each query, the `k` documents with the highest dot product and those products, best first.
///
/// Equal documents get equal scores, and ties go to the lower index. All vectors must have one
/// length, as those of one model do.
pub fn nearest(queries: &[Vec<f32>], documents: &[Vec<f32>], k: usize) -> Vec<Vec<(usize, f32)>> {
    let mut found = vec![Vec::new(); queries.len()];
    let Some(width) = queries.first().map(Vec::len).filter(|width| *width > 0 && k > 0) else {
        return found;
    };
    assert!(queries.iter().chain(documents).all(|vector| vector.len() == width));
    for (block, documents) in documents.chunks(DOCUMENTS_PER_BLOCK).enumerate() {
        let documents = Products::F32.operand(Matrix::new(documents.concat(), width).view().t());
        let blocks = queries.chunks(QUERIES_PER_BLOCK).zip(found.chunks_mut(QUERIES_PER_BLOCK));
        for (queries, found) in blocks {
            let scores = documents.applied_to(Matrix::new(queries.concat(), width).view());
            found.par_iter_mut().enumerate().for_each(|(query, best)| {
                keep_best(best, scores.row(query), block * DOCUMENTS_PER_BLOCK, k);
            });
        }
    }
    found
}

/// Merges the scores of the documents from `first` on into the sorted `best`.
fn keep_best(best: &mut Vec<(usize, f32)>, scores: &[f32], first: usize, k: usize) {
    let bar = best.get(k - 1).map(|(_, score)| *score);
    // Adding zero turns −0 into 0, which `total_cmp` would tell apart.
    let scored = (first..).zip(scores.iter().map(|score| score + 0.0));
    let mut all = std::mem::take(best);
    all.extend(scored.filter(|(_, score)| bar.is_none_or(|bar| *score > bar)));
    let best_first = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    if all.len() > k {
        all.select_nth_unstable_by(k, best_first);
        all.truncate(k);
    }
    all.sort_unstable_by(best_first);
    best.extend(all);
}
