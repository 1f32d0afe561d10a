//! nDCG@10 as trec_eval's `ndcg_cut` defines it.

use std::collections::BTreeMap;

pub const DEPTH: usize = 10;

/// From 0 to 1, for documents with their scores in any order.
///
/// A document's gain is its grade. The ideal ranking is of all judged documents, found or not, and a
/// query with no relevant one scores 0.
pub fn ndcg_at_10(scored: &[(&str, f32)], qrels: &BTreeMap<String, i32>) -> f64 {
    let mut ranked = scored.to_vec();
    // Ties go to the id that sorts last, as text. Adding zero turns −0 into 0.
    ranked.sort_by(|a, b| (b.1 + 0.0).total_cmp(&(a.1 + 0.0)).then(b.0.cmp(a.0)));
    let found = ranked.iter().map(|(id, _)| qrels.get(*id).copied().unwrap_or(0));

    let mut ideal: Vec<i32> = qrels.values().copied().collect();
    ideal.sort_by(|a, b| b.cmp(a));
    let best = discounted(ideal);
    if best > 0.0 { discounted(found) / best } else { 0.0 }
}

fn discounted(grades: impl IntoIterator<Item = i32>) -> f64 {
    let gain = |(grade, rank): (i32, i32)| f64::from(grade.max(0)) / f64::from(rank + 1).log2();
    grades.into_iter().take(DEPTH).zip(1..).map(gain).fold(0.0, |sum, gain| sum + gain)
}
