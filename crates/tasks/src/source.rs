//! Published data that a task is made from when it is first used.

use serde::{Deserialize, Serialize};

/// Each key is the flag of `init` that has its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub pool: Vec<String>,
    /// With an evaluator, whatever its harness takes for a list of cases.
    pub eval: Vec<String>,
    pub hidden: Vec<String>,
    /// All of them, if absent.
    pub eval_rows: Option<usize>,
    pub hidden_rows: Option<usize>,
    pub map: Vec<String>,
    pub ignore_identical_ids: Vec<String>,
    /// For knowledge: passages, on each of which a probe is written that asks for a year in it.
    pub year_probes: Option<String>,
}

impl Source {
    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        self.pool.iter().chain(&self.eval).chain(&self.hidden).chain(&self.year_probes)
    }

    pub(crate) fn addresses_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let lists = self.pool.iter_mut().chain(&mut self.eval).chain(&mut self.hidden);
        lists.chain(&mut self.year_probes)
    }
}
