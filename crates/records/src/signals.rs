//! The signals that a selection followed: how its rows differ from random ones.

use datapalate_stats::Summary;
use datapalate_tasks::changes::Counts;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signals {
    /// Tokens in a row.
    pub length: Option<Signal>,
    /// The untrained model's, on a sample of the rows.
    pub loss: Option<Signal>,
    /// How far a row's words are from its nearest neighbour's, from 0 to 1, in samples of one size.
    pub diversity: Option<Signal>,
    /// The final dataset, or the top group, set against the pool.
    pub from_pool: Counts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signal {
    pub random: Summary,
    /// The final dataset, or each group in order.
    pub selections: Vec<Measure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measure {
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether it is notably far from the random rows', and the two intervals do not meet.
    pub stands_out: bool,
}
