//! A comparison as it is stored before any training, so that it can go on where it stopped.

use datapalate_engine::Precision;
use datapalate_tasks::{EngineName, sha256};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Options;
use crate::{Conditions, Site};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub conditions: Conditions,
    /// What [`datapalate_tasks::Task::reopen`] takes.
    pub task_source: String,
    pub engine: EngineName,
    pub precision: Precision,
    pub site: Site,
    pub files: Vec<File>,
    pub options: Options,
    /// [`super::Comparison::sample_rows`].
    pub sample_rows: Option<usize>,
    /// Those that it had when time ran out, so that asking again gives no further look.
    pub last_seeds: Option<usize>,
    /// Spent so far.
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub sha256: String,
    /// What was odd about its rows.
    pub warnings: Vec<String>,
}

impl Plan {
    /// Equal for the same question. It leaves out what depends on a clock.
    pub fn key(&self) -> String {
        let files = Vec::from_iter(self.files.iter().map(|file| [&file.name, &file.sha256]));
        sha256(json!([self.conditions, files, self.options]).to_string())
    }
}
