//! Published data that a task is made from when it is first used.

use serde::{Deserialize, Serialize};

/// Each key is the flag of `init` that has its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub pool: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fine_tuning: Vec<String>,
    /// With an evaluator, whatever its harness takes for a list of cases.
    pub eval: Vec<String>,
    pub hidden: Vec<String>,
    /// All of them, if absent.
    pub eval_rows: Option<usize>,
    pub hidden_rows: Option<usize>,
    pub map: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers_from: Option<usize>,
    pub ignore_identical_ids: Vec<String>,
    /// For knowledge: passages, on each of which a probe is written that asks for a year in it.
    pub year_probes: Option<String>,
}

impl Source {
    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        let lists = [&self.pool, &self.fine_tuning, &self.eval, &self.hidden];
        lists.into_iter().flatten().chain(&self.year_probes)
    }

    pub(crate) fn addresses_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let lists = [&mut self.pool, &mut self.fine_tuning, &mut self.eval, &mut self.hidden];
        lists.into_iter().flatten().chain(&mut self.year_probes)
    }
}
