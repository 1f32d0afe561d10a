//! What a run under the `rank` protocol adds to its outcome.

use datapalate_stats::{Difference, Estimate, Ranking};
use serde::{Deserialize, Serialize};

use crate::NoiseSource;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// Empty if the run failed. It then has the base model's score, and a Spearman of −1.
    pub groups: Vec<Group>,
    #[serde(flatten)]
    pub ranking: Ranking,
    pub gain_low: Option<f64>,
    pub gain_high: Option<f64>,
    pub attempts: usize,
    /// Why attempts failed.
    pub faults: Vec<String>,
    /// Of the assignment in the published layout, which the store has.
    pub assignment_sha256: Option<String>,
    pub method: Option<String>,
    /// Each group minus the next, corrected for their number.
    pub neighbours: Vec<Neighbours>,
    /// What an oracle's order would reach on average, given this noise.
    pub spearman_ceiling: Option<f64>,
    /// The order is right only because its lower groups are worse than random.
    pub carried_by_bad_groups: bool,
    /// Of all the groups together.
    pub coverage: Option<Coverage>,
    /// The mean absolute error of the predicted scores.
    pub prediction_error: Option<f64>,
    pub train_seeds: usize,
    /// One under greedy decoding, where a repeat would give the same.
    pub eval_repeats: usize,
    pub items: usize,
    pub seed_noise: NoiseSource,
    pub cost: Cost,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub group: usize,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// One for each training seed.
    pub scores: Vec<f64>,
    pub soft: Estimate,
    pub predicted: Option<f64>,
    /// Not corrected for the number of groups.
    pub over_random: Difference,
    pub dataset_sha256: String,
    pub rows: usize,
    pub tokens: usize,
    pub supervised_tokens: usize,
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Neighbours {
    pub a: usize,
    pub b: usize,
    #[serde(flatten)]
    pub difference: Difference,
}

/// Training and evaluation are the groups', whenever they were done, and not the references'.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    pub selection_seconds: f64,
    pub training_seconds: f64,
    pub evaluation_seconds: f64,
}

/// How much of the pool's variety a selection has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// How many traits the selection has, and the pool.
    pub traits: usize,
    pub pool_traits: usize,
    /// The share of the pool's rows whose every trait is in the selection.
    pub pool_covered: f64,
    /// The total variation distance between the two mixes of categories, from 0 to 1.
    pub category_shift: f64,
    /// How many rare traits it leaves out, and the commonest of them with their rows in the pool.
    pub rare_left_out: usize,
    pub left_out: Vec<(String, usize)>,
}
