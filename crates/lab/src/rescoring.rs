//! Scorers that are other people's programs. A recipe's fingerprint cannot cover all that they
//! read, so their stored scores are not taken on trust.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use datapalate_records::{Error, Site};
use datapalate_store::EvaluationKey;
use datapalate_tasks::{Evaluator, ItemScore, Metric, Spec, Split, Task, sha256};
use walkdir::{DirEntry, WalkDir};

use crate::harness::harness_version;
use crate::locked;

#[derive(Default)]
pub(crate) struct Rescoring {
    /// An evaluator needs the model to score again, so its scores are stored under the state of
    /// its files. Empty where the fingerprint covers everything.
    pub edition: String,
    /// A scoring command needs only the outputs, and scores each evaluation once for a bench.
    scored: Option<Mutex<HashMap<EvaluationKey, Vec<f64>>>>,
}

impl Rescoring {
    pub fn of(spec: &Spec, site: &Site, store: &Path) -> Self {
        let state = match &spec.evaluator {
            None => {
                let is_command = spec.scoring.metric == Some(Metric::Command);
                return Self { scored: is_command.then(Mutex::default), ..Self::default() };
            }
            Some(Evaluator { harness: None, .. }) => Some(listing(&spec.scoring.folder, store)),
            Some(Evaluator { harness: Some(harness), version: None, .. }) => {
                harness_version(*harness, None, site).ok()
            }
            Some(_) => None,
        };
        let edition = state.map(|state| format!("+scorer-{:.16}", sha256(state)));
        Self { edition: edition.unwrap_or_default(), scored: None }
    }

    pub fn is_command(&self) -> bool {
        self.scored.is_some()
    }

    /// Whether results under one fingerprint may have been scored in another way.
    pub fn may_change(&self) -> bool {
        self.is_command() || !self.edition.is_empty()
    }

    /// Notes scores that have only just been given.
    pub fn remember(&self, key: &EvaluationKey, items: &[ItemScore]) {
        if let Some(scored) = &self.scored {
            locked(scored).insert(key.clone(), items.iter().map(|item| item.score).collect());
        }
    }

    /// Gives a stored evaluation the scores that its outputs get today.
    pub fn refresh(
        &self,
        task: &Task,
        split: Split,
        key: &EvaluationKey,
        items: &mut [ItemScore],
    ) -> Result<(), Error> {
        let Some(scored) = &self.scored else { return Ok(()) };
        let known = locked(scored).get(key).cloned();
        let outputs = Vec::from_iter(items.iter().map(|item| item.output.as_str()));
        let scores = match known {
            Some(scores) => scores,
            None => task.spec.scoring.score_again(task.split(split), &outputs)?,
        };
        items.iter_mut().zip(scores).for_each(|(item, score)| item.score = score);
        self.remember(key, items);
        Ok(())
    }
}

/// Each file's name, size and time. Contents could be a whole model.
fn listing(folder: &Path, store: &Path) -> String {
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name == ".git" || name == "__pycache__" || entry.path() == store)
    };
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let line = |entry: DirEntry| {
        let file = entry.metadata().ok().filter(std::fs::Metadata::is_file)?;
        Some(format!("{:?} {} {:?}\n", entry.path(), file.len(), file.modified().ok()))
    };
    entries.into_iter().filter_entry(is_source).flatten().filter_map(line).collect()
}
