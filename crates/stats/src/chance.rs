//! The permutation test for the sum, and so the mean, of several runs' Spearman correlations.
//!
//! A correlation is a whole number over a square root that depends on the run's ties. Runs with
//! the same root form a family, whose sum is convolved exactly on the whole numbers. Different
//! roots share no grid, so the families' outcomes are then combined one by one. Only when those
//! combinations are too many to list are they rounded to a grid.

use std::collections::BTreeMap;

use crate::ranks::Ranks;

const MOST_COMBINATIONS: f64 = 2e6;

/// Grid points per deviation of the sum, which puts a p-value within 0.001 of the exact one.
const GRID: f64 = 500.0;

/// Sums closer than this are equal but for rounding.
const ROUNDING: f64 = 1e-11;

pub(crate) struct PValue {
    pub value: f64,
    pub exact: bool,
}

/// A sum of correlations: what was seen, and what chance would give.
struct Sum {
    observed: f64,
    /// (value, probability)
    outcomes: Vec<(f64, f64)>,
}

/// The chance that random orders correlate as well as these do, or better. Runs whose groups all
/// tie say nothing, and are left out.
pub(crate) fn p_value(runs: &[&Ranks]) -> PValue {
    let mut by_spread: BTreeMap<usize, Vec<&Ranks>> = BTreeMap::new();
    for &run in runs.iter().filter(|run| run.spread() > 0) {
        by_spread.entry(run.spread()).or_default().push(run);
    }
    let mut families: Vec<Sum> =
        by_spread.iter().map(|(&spread, runs)| family(spread, runs)).collect();
    families.sort_by_key(|family| family.outcomes.len());
    let Some(largest) = families.pop() else { return PValue { value: 1.0, exact: true } };

    let combinations: f64 = families.iter().map(|family| family.outcomes.len() as f64).product();
    let exact = combinations <= MOST_COMBINATIONS;
    let rest = if exact { add_exactly(&families) } else { add_on_grid(&families) };
    PValue { value: upper_tail(&largest, &rest).clamp(f64::MIN_POSITIVE, 1.0), exact }
}

fn family(spread: usize, runs: &[&Ranks]) -> Sum {
    let mut by_ties = BTreeMap::new();
    let mut chance = vec![1.0];
    for run in runs {
        chance = convolve(&chance, by_ties.entry(run.sorted()).or_insert_with(|| run.chance()));
    }
    let centre: usize = runs.iter().map(|run| run.centre()).sum();
    let value = |agreement: usize| (agreement as f64 - centre as f64) / (spread as f64).sqrt();
    Sum {
        observed: value(runs.iter().map(|run| run.agreement()).sum()),
        outcomes: possible(&chance).map(|(agreement, p)| (value(agreement), p)).collect(),
    }
}

fn add_exactly(families: &[Sum]) -> Sum {
    let mut outcomes = vec![(0.0, 1.0)];
    for family in families {
        let with = |&(sum, p): &(f64, f64)| {
            family.outcomes.iter().map(move |(value, q)| (sum + value, p * q))
        };
        outcomes = outcomes.iter().flat_map(with).collect();
    }
    Sum { observed: families.iter().map(|family| family.observed).sum(), outcomes }
}

/// The observed values are rounded like the others, so that they always count in their own tail.
fn add_on_grid(families: &[Sum]) -> Sum {
    let outcomes = || families.iter().flat_map(|family| &family.outcomes);
    let step = outcomes().map(|(value, p)| p * value * value).sum::<f64>().sqrt() / GRID;
    let point = |value: f64| (value / step).round();
    let (mut chance, mut lowest, mut observed) = (vec![1.0], 0.0, 0.0);
    for family in families {
        let reach =
            family.outcomes.iter().fold(0.0, |reach, &(value, _)| point(value).abs().max(reach));
        let mut rounded = vec![0.0; 2 * reach as usize + 1];
        for &(value, p) in &family.outcomes {
            rounded[(point(value) + reach) as usize] += p;
        }
        chance = convolve(&chance, &rounded);
        lowest -= reach;
        observed += point(family.observed);
    }
    Sum {
        observed: observed * step,
        outcomes: possible(&chance).map(|(index, p)| ((lowest + index as f64) * step, p)).collect(),
    }
}

/// The chance that two independent sums together reach what was observed. The first is sorted.
fn upper_tail(sorted: &Sum, other: &Sum) -> f64 {
    let mut tails = vec![0.0; sorted.outcomes.len() + 1];
    for (index, (_, p)) in sorted.outcomes.iter().enumerate().rev() {
        tails[index] = tails[index + 1] + p;
    }
    // The whole distribution, without the rounding errors of its sum.
    tails[0] = 1.0;
    let goal = sorted.observed + other.observed - ROUNDING;
    let tail =
        |start: f64| tails[sorted.outcomes.partition_point(|(value, _)| start + value < goal)];
    other.outcomes.iter().map(|&(value, p)| p * tail(value)).sum()
}

/// The distribution of the sum of two independent whole numbers.
fn convolve(dense: &[f64], sparse: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; dense.len() + sparse.len() - 1];
    for (shift, q) in possible(sparse) {
        for (sum, p) in sums[shift..].iter_mut().zip(dense) {
            *sum += p * q;
        }
    }
    sums
}

fn possible(chance: &[f64]) -> impl Iterator<Item = (usize, f64)> {
    chance.iter().copied().enumerate().filter(|&(_, p)| p > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The grid is reached only where listing is too slow, so compare the two where it is not.
    #[test]
    fn the_grid_is_close_to_the_exact_sum() {
        let patterns = [
            [4., 3., 2., 1., 0.],
            [3., 3., 2., 1., 0.],
            [2., 2., 1., 1., 0.],
            [2., 2., 2., 1., 0.],
            [1., 1., 1., 0., 0.],
        ];
        let mut worst: f64 = 0.0;
        for turn in 0..25 {
            let families = Vec::from_iter(patterns.iter().enumerate().map(|(index, pattern)| {
                let mut scores = *pattern;
                scores.rotate_left((turn / 5 + index * turn) % 5);
                let ranks = Ranks::of(&scores);
                family(ranks.spread(), &vec![&ranks; if index == 0 { 4 } else { 1 }])
            }));
            let (largest, rest) = families.split_first().unwrap();
            let error =
                upper_tail(largest, &add_on_grid(rest)) - upper_tail(largest, &add_exactly(rest));
            worst = worst.max(error.abs());
        }
        assert!(worst < 1e-3, "{worst}");
    }
}
