//! What `calibrate` found.

use datapalate_stats::{Difference, Estimate, RankingSummary};
use datapalate_tasks::Calibrated;
use serde::{Deserialize, Serialize};

use crate::Conditions;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibration {
    #[serde(flatten)]
    pub conditions: Conditions,
    pub seed: u64,
    pub seeds: usize,
    pub items: usize,
    pub rungs: Vec<Rung>,
    /// The rungs that the task must tell apart: expert and random or, without labels, the data as
    /// it is and a degraded copy.
    pub upper: String,
    pub lower: String,
    pub separation: Option<f64>,
    /// Upper minus lower.
    pub gap: Option<Difference>,
    /// The smallest difference that these items and seeds tell with 80% power.
    pub detectable: Option<f64>,
    pub saturated: Option<bool>,
    /// Whether the two rungs were trained, and every check that could be made holds.
    pub passes: bool,
    /// Whether every check was made, on enough seeds for the gate of the built-in tasks.
    pub complete: bool,
    pub checks: Vec<Check>,
    /// The deviation between seeds, which runs that train one seed use.
    pub noise: Option<Calibrated>,
    /// How well the five planted groups come out in their known order, for each seed.
    pub planted: Option<RankingSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rung {
    pub name: String,
    /// On `target`, one for each seed.
    pub scores: Vec<f64>,
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// The most rows of one seed's dataset that the recipe cuts.
    #[serde(default)]
    pub cut_rows: usize,
    pub soft: Estimate,
    /// For a built-in agent: from 0 at the lower rung to 1 at the upper.
    pub gap_closed: Option<f64>,
    /// Of each seed.
    pub checkpoints: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub rule: String,
    /// Absent if a rung that it needs was left out.
    pub holds: Option<bool>,
}
