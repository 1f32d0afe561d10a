//! How much of the pool's variety a selection has.
//!
//! A row's traits are its category and its sources, such as the functions that it calls.

use std::collections::{BTreeMap, BTreeSet};

use datapalate_records::rank::Coverage;
use datapalate_tasks::{Kind, Row};

/// A trait is rare if at most this share of the pool's rows have it.
const RARE: f64 = 0.05;
const LISTED: usize = 20;

/// The pool's traits, found once for all the groups.
pub(super) struct PoolTraits<'a> {
    pool: &'a [Row],
    traits: Vec<BTreeSet<String>>,
}

impl<'a> PoolTraits<'a> {
    pub fn of(kind: &dyn Kind, pool: &'a [Row]) -> Self {
        let traits = |row: &Row| {
            kind.sources(row).into_iter().chain([format!("category {}", row.category)]).collect()
        };
        Self { pool, traits: pool.iter().map(traits).collect() }
    }

    pub fn coverage(&self, selection: &[usize]) -> Coverage {
        let (rows, chosen) = (self.pool.len() as f64, selection.len() as f64);
        let present: BTreeSet<&String> =
            selection.iter().flat_map(|row| &self.traits[*row]).collect();
        let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
        self.traits.iter().flatten().for_each(|name| *counts.entry(name).or_default() += 1);
        let rare = counts
            .iter()
            .filter(|(name, count)| **count as f64 <= RARE * rows && !present.contains(*name));
        let mut left_out: Vec<(String, usize)> =
            rare.map(|(name, count)| ((*name).clone(), *count)).collect();
        left_out.sort_by_key(|(_, count)| std::cmp::Reverse(*count));

        let mut shifts: BTreeMap<&String, f64> = BTreeMap::new();
        self.pool.iter().for_each(|row| *shifts.entry(&row.category).or_default() -= 1.0 / rows);
        selection
            .iter()
            .for_each(|row| *shifts.entry(&self.pool[*row].category).or_default() += 1.0 / chosen);
        let covered =
            self.traits.iter().filter(|names| names.iter().all(|name| present.contains(name)));
        Coverage {
            traits: present.len(),
            pool_traits: counts.len(),
            pool_covered: covered.count() as f64 / rows,
            category_shift: shifts.values().map(|shift| shift.abs()).sum::<f64>() / 2.0,
            rare_left_out: left_out.len(),
            left_out: left_out.into_iter().take(LISTED).collect(),
        }
    }
}
