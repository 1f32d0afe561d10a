//! A dataset that an agent has had trained: what it expected, and what it was told.

use std::collections::BTreeMap;

use datapalate_stats::Estimate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Score};

const MOST_RATIONALE_BYTES: usize = 20_000;

#[derive(Clone, Debug)]
pub struct Submission {
    pub dataset: String,
    pub rows: usize,
    /// Absent while it is only reserved.
    pub feedback: Option<Feedback>,
    pub forecast: Option<Forecast>,
}

/// What an agent learns from a trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feedback {
    #[serde(flatten)]
    pub estimate: Estimate,
    pub categories: BTreeMap<String, f64>,
}

impl From<Score> for Feedback {
    fn from(Score { estimate, categories, .. }: Score) -> Self {
        let categories =
            categories.into_iter().map(|(name, estimate)| (name, estimate.score)).collect();
        Self { estimate, categories }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    /// From 0 to 100.
    pub score: f64,
    /// The lower end of an 80% interval.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
    /// Why you expect that.
    pub rationale: String,
}

impl Forecast {
    pub fn checked(self) -> Result<Self, Error> {
        let fault = if ![0.0, self.low, self.score, self.high, 100.0].is_sorted() {
            "a forecast needs 0 <= low <= score <= high <= 100".into()
        } else if self.rationale.trim().is_empty() || self.rationale.len() > MOST_RATIONALE_BYTES {
            format!("a forecast needs a `rationale`, of at most {MOST_RATIONALE_BYTES} bytes")
        } else {
            return Ok(self);
        };
        Err(Error::Input(fault))
    }
}
