//! The reference datasets, which differ in their negatives.
//!
//! An oracle's row lists all of its query's answers, the pool's own first, and true hard negatives.

use datapalate_data::{Body, Retrieval as Triplet};
use rand::seq::IndexedRandom;

use super::{positives, text, triplet, with_negatives};
use crate::{Reference, Rng, Row, Task, balanced, rng, subset};

/// How many negatives the references and the baselines give each row.
pub fn negatives_per_row(task: &Task) -> usize {
    task.spec.budget.negatives_per_row.unwrap_or(1)
}

pub fn draw(reference: Reference, task: &Task, seed: u64) -> Option<Vec<Row>> {
    let rng = &mut rng("negatives", &[task.data_seed, seed]);
    Some(match (reference, task.rows.oracle.is_empty()) {
        (Reference::Random, _) => with_random_negatives(task, task.random(seed), rng),
        (Reference::Expert, true) => with_random_negatives(task, task.expert(seed), rng),
        (Reference::Expert, false) => from_oracle(task, |known| &known.negatives, rng),
        (Reference::Worst, false) => from_oracle(task, |known| &known.other_positives, rng),
        _ => return None,
    })
}

fn with_random_negatives(task: &Task, rows: Vec<&Row>, rng: &mut Rng) -> Vec<Row> {
    let count = negatives_per_row(task);
    let complete = |row: &Row| {
        let known: Vec<&str> =
            triplet(row).into_iter().flat_map(positives).map(|t| t.trim()).collect();
        let drawn = task.rows.corpus.sample(rng, count + known.len()).map(text);
        let others = drawn.filter(|text| !known.contains(text));
        with_negatives(row, others.take(count).map(String::from).collect())
    };
    rows.into_iter().map(complete).collect()
}

/// Equally many rows from each source, with negatives from among their `candidates`.
fn from_oracle(task: &Task, candidates: fn(&Triplet) -> &[String], rng: &mut Rng) -> Vec<Row> {
    let rows = balanced(subset(&task.rows.oracle, usize::MAX, rng), task.dataset_size());
    let complete = |row: &Row| {
        let known = triplet(row)?;
        let negatives = candidates(known).sample(rng, negatives_per_row(task)).cloned().collect();
        let triplet = Triplet { other_positives: Vec::new(), negatives, ..known.clone() };
        Some(Row { body: Body::Retrieval(triplet), ..row.clone() })
    };
    rows.into_iter().filter_map(complete).collect()
}
