//! A score with its interval, and what the interval covers.

use std::collections::BTreeMap;

use datapalate_stats::{Estimate, SeedNoise};
use serde::{Deserialize, Serialize};

use crate::classes::ByClass;

/// A score from 0 to 100 with its 95% interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    #[serde(flatten)]
    pub estimate: Estimate,
    pub items: usize,
    /// The gold answer's mean log-probability.
    pub soft: Estimate,
    pub categories: BTreeMap<String, Estimate>,
    /// The share of outputs that the recipe's `max_new_tokens` cut off.
    pub cut_off: f64,
    /// Of a trained classifier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_class: Option<ByClass>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SplitScores {
    pub feedback: Option<Score>,
    pub target: Option<Score>,
    pub hidden: Option<Score>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoiseSource {
    /// From the run's own training seeds.
    Measured,
    Calibration,
    /// From the seeds of the random reference.
    References,
    /// One seed, one random reference, and no calibration: there is no interval.
    NotCovered,
}

impl NoiseSource {
    /// What a run's intervals cover.
    pub fn described(self) -> &'static str {
        match self {
            Self::Measured => "Intervals are 95%, and cover the items and the training seeds.",
            Self::Calibration => {
                "Intervals are 95%, and cover the items and the noise of training: on target from the task's calibration, and elsewhere from the random reference's seeds."
            }
            Self::References => {
                "Intervals are 95%, and cover the items and the noise of training, which the random reference's seeds show. `calibrate` narrows target's."
            }
            Self::NotCovered => {
                "A score from one seed has no interval, since nothing tells the noise of training. Use --repeats, or `calibrate` first."
            }
        }
    }

    pub fn of(noise: SeedNoise, train_seeds: usize) -> Self {
        match noise {
            _ if train_seeds > 1 => Self::Measured,
            SeedNoise::Known { .. } => Self::Calibration,
            SeedNoise::Borrowed { .. } => Self::References,
            SeedNoise::Absent | SeedNoise::Measured => Self::NotCovered,
        }
    }
}
