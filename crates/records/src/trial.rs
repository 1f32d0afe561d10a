//! One dataset and one seed, trained and evaluated.

use datapalate_tasks::{ItemScore, Split};
use serde::{Deserialize, Serialize};

pub type TrialId = i64;

/// What the store keeps of a training.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Log {
    /// Of each step, before its update.
    pub losses: Vec<f32>,
    /// The first step of each stage but the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stage_starts: Vec<usize>,
    /// What the torch engine trained on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
}

/// A trial's item scores on each split that was asked for.
#[derive(Clone, Debug)]
pub struct Trial {
    pub id: TrialId,
    /// Absent for the untrained model.
    pub checkpoint: Option<String>,
    pub splits: Vec<(Split, Vec<ItemScore>)>,
}

impl Trial {
    /// The items of these splits, one split after the other.
    pub fn items<'a>(&'a self, splits: &'a [Split]) -> impl Iterator<Item = &'a ItemScore> {
        let of = |wanted: &'a Split| self.splits.iter().filter(move |(split, _)| split == wanted);
        splits.iter().flat_map(of).flat_map(|(_, items)| items)
    }
}
