//! Seeded draws of rows.

use std::collections::{BTreeMap, HashMap};

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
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

/// The places of `names` in a random order, in which each has its own luck. So two lists have the
/// names that they share in the same order, whatever else they hold.
pub fn paired_order<N: AsRef<[u8]>>(names: &[N], rng: &mut Rng) -> Vec<usize> {
    let (salt, mut seen): ([u8; 16], HashMap<&[u8], u64>) = (rng.random(), HashMap::new());
    let lots = names.iter().map(|name| {
        let copy = seen.entry(name.as_ref()).and_modify(|copy| *copy += 1).or_default();
        Sha256::new_with_prefix(salt).chain_update(copy.to_le_bytes()).chain_update(name).finalize()
    });
    let mut order = Vec::from_iter(lots.zip(0..));
    order.sort_unstable();
    order.into_iter().map(|(_, place)| place).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_names_keep_their_order_and_copies_part() {
        let ordered = |names: Vec<String>, seed| {
            let order = paired_order(&names, &mut rng("test", &[seed]));
            Vec::from_iter(order.into_iter().map(|place| names[place].clone()))
        };
        let all = Vec::from_iter((0..100).map(|number| number.to_string()));
        let (whole, part) = (ordered(all.clone(), 1), ordered(all[30..].to_vec(), 1));
        assert!(whole.iter().filter(|name| part.contains(name)).eq(&part));
        assert!(whole != all && whole != ordered(all.clone(), 2));
        let doubled = ordered([all.clone(), all].concat(), 1);
        assert!(doubled.windows(2).filter(|pair| pair[0] == pair[1]).count() < 10);
    }
}
