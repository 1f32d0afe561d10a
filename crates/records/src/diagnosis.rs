//! How well an agent saw what was wrong with the pool, and what it did about it.

use serde::{Deserialize, Serialize};

/// Counts over the whole pool, so they need no interval. Shares run from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub pool_rows: usize,
    pub corrupted_rows: usize,
    /// Absent, like every share, if the agent gave no diagnosis.
    pub flagged_rows: Option<usize>,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub operators: Vec<OperatorDiagnosis>,
    /// The final dataset's rows: right in the pool and still right,
    pub clean: usize,
    /// corrupted in the pool and now right,
    pub repaired: usize,
    /// corrupted in the pool and still wrong,
    pub unrepaired: usize,
    /// right in the pool and now wrong,
    pub damaged: usize,
    /// or asking something that the pool does not.
    pub new: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OperatorDiagnosis {
    pub operator: String,
    /// Rows of the pool that it struck.
    pub rows: usize,
    /// Of the rows that the agent laid to this operator, the share that it struck.
    pub precision: Option<f64>,
    /// Of the rows that it struck, the share that the agent laid to it.
    pub recall: Option<f64>,
    /// Rows of the final dataset that it struck.
    pub repaired: usize,
    pub unrepaired: usize,
}
