//! Datasets whose quality is known, to set an agent's against.

use std::collections::HashSet;

use rand::seq::SliceRandom;

use crate::{Row, TaskFiles, balanced, rng, subset};

/// The groups of the `rank` protocol.
pub const GROUPS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    Random,
    Expert,
    Worst,
    /// One of [`GROUPS`] groups, counted from 1, whose share of good rows falls from all to none.
    Planted(usize),
}

/// All that references are drawn from.
#[derive(Clone, Copy)]
pub struct Draws<'a> {
    pub rows: &'a TaskFiles,
    pub data_seed: u64,
    pub size: usize,
    pub negatives_per_row: usize,
}

impl<'a> Draws<'a> {
    /// A reference that is simply some rows of the pool.
    pub fn of_pool(self, reference: Reference, seed: u64) -> Vec<&'a Row> {
        match reference {
            Reference::Random => self.random(seed),
            Reference::Expert => self.expert(seed),
            Reference::Worst => self.labelled(false, "worst", &[seed], self.size),
            Reference::Planted(group) => self.planted(group, seed),
        }
    }

    /// A subset of the pool as it is. Empty without a pool.
    pub fn random(self, seed: u64) -> Vec<&'a Row> {
        self.random_of(&self.rows.pool, seed)
    }

    pub fn random_of(self, pool: &'a [Row], seed: u64) -> Vec<&'a Row> {
        subset(pool, self.size, &mut rng("random", &[self.data_seed, seed]))
    }

    /// A balanced sample of the oracle's rows, and then of the pool's good ones. Empty without either.
    pub fn expert(self, seed: u64) -> Vec<&'a Row> {
        let oracle =
            subset(&self.rows.oracle, usize::MAX, &mut rng("oracle", &[self.data_seed, seed]));
        let known: HashSet<_> = oracle.iter().filter_map(|row| row.id.as_ref()).collect();
        let mut good = self.labelled(true, "expert", &[seed], usize::MAX);
        good.retain(|row| row.id.as_ref().is_none_or(|id| !known.contains(id)));
        let mut rows = balanced(oracle, self.size);
        rows.extend(balanced(good, self.size - rows.len()));
        rows
    }

    /// A balanced sample of the good rows, or of the others.
    fn labelled(self, good: bool, purpose: &str, seeds: &[u64], count: usize) -> Vec<&'a Row> {
        let labelled = self.rows.pool.iter().zip(&self.rows.labels);
        let rows = labelled.filter(|(_, label)| label.operators.is_empty() == good);
        let mut rng = rng(purpose, &[&[self.data_seed], seeds].concat());
        balanced(subset(rows.map(|(row, _)| row), usize::MAX, &mut rng), count)
    }

    fn planted(self, group: usize, seed: u64) -> Vec<&'a Row> {
        let (size, seeds) = (self.size.min(self.rows.pool.len()), [seed, group as u64]);
        let good = size * GROUPS.saturating_sub(group) / (GROUPS - 1);
        let mut rows = self.labelled(true, "planted good", &seeds, good);
        rows.extend(self.labelled(false, "planted bad", &seeds, size.saturating_sub(good)));
        rows.shuffle(&mut rng("planted", &seeds));
        rows
    }
}
