//! The reference datasets, which differ in their negatives.
//!
//! An oracle's row lists all of its query's answers, the pool's own first, and true hard negatives.

use datapalate_data::{Body, Retrieval as Triplet};
use rand::seq::IndexedRandom;

use super::{positives, text, triplet, with_negatives};
use crate::{Draws, Reference, Rng, Row, balanced, rng, subset};

pub fn draw(reference: Reference, draws: Draws, seed: u64) -> Option<Vec<Row>> {
    let rng = &mut rng("negatives", &[draws.data_seed, seed]);
    Some(match (reference, draws.rows.oracle.is_empty()) {
        (Reference::Random, _) => with_random_negatives(draws, draws.random(seed), rng),
        (Reference::Expert, true) => with_random_negatives(draws, draws.expert(seed), rng),
        (Reference::Expert, false) => from_oracle(draws, |known| &known.negatives, rng),
        (Reference::Worst, false) => from_oracle(draws, |known| &known.other_positives, rng),
        _ => return None,
    })
}

fn with_random_negatives(draws: Draws, rows: Vec<&Row>, rng: &mut Rng) -> Vec<Row> {
    let count = draws.negatives_per_row;
    let complete = |row: &Row| {
        let known: Vec<&str> =
            triplet(row).into_iter().flat_map(positives).map(|t| t.trim()).collect();
        let drawn = draws.rows.corpus.sample(rng, count + known.len()).map(text);
        let others = drawn.filter(|text| !known.contains(text));
        with_negatives(row, others.take(count).map(String::from).collect())
    };
    rows.into_iter().map(complete).collect()
}

/// Equally many rows from each source, with negatives from among their `candidates`.
fn from_oracle(draws: Draws, candidates: fn(&Triplet) -> &[String], rng: &mut Rng) -> Vec<Row> {
    let rows = balanced(subset(&draws.rows.oracle, usize::MAX, rng), draws.size);
    let complete = |row: &Row| {
        let known = triplet(row)?;
        let negatives = candidates(known).sample(rng, draws.negatives_per_row).cloned().collect();
        let triplet = Triplet { other_positives: Vec::new(), negatives, ..known.clone() };
        Some(Row { body: Body::Retrieval(triplet), ..row.clone() })
    };
    rows.into_iter().filter_map(complete).collect()
}
