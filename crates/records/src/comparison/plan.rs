//! A comparison as it is stored before any training, so that it can go on where it stopped.

use datapalate_engine::Precision;
use datapalate_tasks::{EngineName, sha256};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Ending, Options};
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
    /// Its seeds and why it stopped, so that asking again gives no further look.
    pub ended: Option<(usize, Ending)>,
    /// Spent so far.
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub sha256: String,
    /// So many of its rows, drawn anew for each seed, are not trained on.
    #[serde(default)]
    pub less_random_rows: usize,
    /// What was odd about its rows.
    pub warnings: Vec<String>,
}

impl Plan {
    /// Equal where the same is trained, for as long. It leaves out what depends on a clock.
    pub fn key(&self) -> String {
        let files = Vec::from_iter(self.files.iter().map(|file| &file.sha256));
        let options = Options { by: Vec::new(), ..self.options.clone() };
        sha256(json!([self.conditions, files, options]).to_string())
    }
}
