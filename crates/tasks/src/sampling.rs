//! Seeded draws of rows.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use sha2::{Digest, Sha256};

use crate::Row;

pub type Rng = rand_chacha::ChaCha8Rng;

/// A stream of its own for each purpose, so that one draw never shifts another.
pub fn rng(purpose: &str, seeds: &[u64]) -> Rng {
    let hash = seeds
        .iter()
        .fold(Sha256::new_with_prefix(purpose), |hash, seed| hash.chain_update(seed.to_le_bytes()));
    Rng::from_seed(hash.finalize().into())
}

/// `count` rows, or all if there are fewer, in random order.
pub fn subset<'a>(
    rows: impl IntoIterator<Item = &'a Row>,
    count: usize,
    rng: &mut Rng,
) -> Vec<&'a Row> {
    let mut rows: Vec<&Row> = rows.into_iter().collect();
    rows.shuffle(rng);
    rows.truncate(count);
    rows
}

/// Takes from each category in turn, its earliest rows first, until there are `count`.
pub fn balanced<'a>(rows: impl IntoIterator<Item = &'a Row>, count: usize) -> Vec<&'a Row> {
    let mut taken: BTreeMap<&str, usize> = BTreeMap::new();
    let mut turns: Vec<(usize, &Row)> = Vec::new();
    for row in rows {
        let turn = taken.entry(&row.category).or_default();
        *turn += 1;
        turns.push((*turn, row));
    }
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().take(count).map(|(_, row)| row).collect()
}
