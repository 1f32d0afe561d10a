//! The rank protocol's metrics, as DataSense-Bench defines them, with p-values added.

use serde::{Deserialize, Serialize};

use crate::basics::{Z, wilson};
use crate::error::{check_count, check_usable};
use crate::ranks::{MOST_GROUPS, Ranks};
use crate::{Error, Summary, chance, summary};

/// How well one run ranked its groups. Scores keep the unit that they came in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// The score of the group predicted best. A failed run has the base model's, if that is known.
    pub top: Option<f64>,
    /// `top` minus the random reference, if both are known.
    pub gain: Option<f64>,
    /// With average ranks for ties. `None` if all groups tie; −1 for a failed run.
    pub spearman: Option<f64>,
    /// Whether the group predicted best has, or ties, the highest score.
    pub best_group: bool,
    /// The exact chance that a random order has a Spearman correlation this high or higher.
    pub p_value: f64,
    pub failed: bool,
    ranks: Ranks,
}

/// The rankings of several runs together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankingSummary {
    pub runs: usize,
    pub failed: usize,
    /// `None` if any run lacks it, since leaving out the failed runs would flatter the mean.
    pub top: Option<Summary>,
    /// `None` if any run lacks it.
    pub gain: Option<Summary>,
    /// Over the runs whose groups do not all tie; the interval is cut to −1 to 1.
    pub spearman: Option<Summary>,
    /// The number of runs that picked the best group.
    pub best_groups: usize,
    /// Their share, from 0 to 1, with Wilson's interval in the next two fields.
    pub best_group: f64,
    pub best_group_low: f64,
    pub best_group_high: f64,
    /// The chance that random orders have a mean Spearman correlation this high or higher.
    pub p_value: f64,
    /// False only if the runs tie in so many ways that the p-value was summed on a fine grid.
    pub p_value_exact: bool,
}

impl Ranking {
    /// Takes the groups' scores in the predicted order, best first, and the random reference's.
    pub fn new(scores: &[f64], random: Option<f64>) -> Result<Ranking, Error> {
        check_count("groups", 2, MOST_GROUPS, scores.len())?;
        check_usable(scores)?;
        Ranking::from_ranks(Ranks::of(scores), Some(scores[0]), random)
    }

    /// A run that handed in no ranking of its `groups`. It counts as the worst possible order.
    pub fn failed(groups: usize, base: Option<f64>, random: Option<f64>) -> Result<Ranking, Error> {
        check_count("groups", 2, MOST_GROUPS, groups)?;
        check_usable(base.as_slice())?;
        let worst_first: Vec<f64> = (0..groups).map(|group| group as f64).collect();
        Ok(Ranking { failed: true, ..Ranking::from_ranks(Ranks::of(&worst_first), base, random)? })
    }

    fn from_ranks(ranks: Ranks, top: Option<f64>, random: Option<f64>) -> Result<Ranking, Error> {
        check_usable(random.as_slice())?;
        Ok(Ranking {
            top,
            gain: top.zip(random).map(|(top, random)| top - random),
            spearman: ranks.spearman(),
            best_group: ranks.first_is_best(),
            p_value: chance::p_value(&[&ranks]).value,
            failed: false,
            ranks,
        })
    }
}

impl RankingSummary {
    /// The exact distribution costs the square of the number of runs.
    pub const MOST_RUNS: usize = 1_000;

    pub fn new(runs: &[Ranking]) -> Result<RankingSummary, Error> {
        check_count("runs", 1, RankingSummary::MOST_RUNS, runs.len())?;
        let of_all = |metric: fn(&Ranking) -> Option<f64>| {
            let values: Option<Vec<f64>> = runs.iter().map(metric).collect();
            values.map(|values| summary(&values)).transpose()
        };
        let correlations: Vec<f64> = runs.iter().filter_map(|run| run.spearman).collect();
        let spearman = summary(&correlations).ok().map(|spearman| Summary {
            low: spearman.low.map(|low| low.max(-1.0)),
            high: spearman.high.map(|high| high.min(1.0)),
            ..spearman
        });
        let best_groups = runs.iter().filter(|run| run.best_group).count();
        let best_group = best_groups as f64 / runs.len() as f64;
        let (best_group_low, best_group_high) = wilson(best_group, runs.len() as f64, Z);
        let p_value = chance::p_value(&Vec::from_iter(runs.iter().map(|run| &run.ranks)));
        Ok(RankingSummary {
            runs: runs.len(),
            failed: runs.iter().filter(|run| run.failed).count(),
            top: of_all(|run| run.top)?,
            gain: of_all(|run| run.gain)?,
            spearman,
            best_groups,
            best_group,
            best_group_low,
            best_group_high,
            p_value: p_value.value,
            p_value_exact: p_value.exact,
        })
    }
}
