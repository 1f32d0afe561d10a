//! Scorers that are other people's programs. A recipe's fingerprint cannot cover all that they
//! read, so their stored scores are not taken on trust.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use datapalate_store::{Item, TrialId};
use datapalate_tasks::{Evaluator, Metric, Spec, Split, sha256};
use walkdir::{DirEntry, WalkDir};

use crate::examiner::external::harness_version;
use crate::{Bench, Error, Site, Trial, locked};

type ScoresByEvaluation = HashMap<(TrialId, String), Vec<f64>>;

#[derive(Default)]
pub(crate) struct Scorer {
    /// An evaluator needs the model to score again, so its scores are stored under the state of
    /// its files. Empty where the fingerprint covers everything.
    pub edition: String,
    /// A scoring command needs only the outputs, and scores each evaluation once for a bench.
    scored: Option<Mutex<ScoresByEvaluation>>,
}

impl Scorer {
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

    /// Whether results under one fingerprint may have been scored in another way.
    pub fn may_change(&self) -> bool {
        self.scored.is_some() || !self.edition.is_empty()
    }

    /// Notes scores that have only just been given.
    pub fn remember(&self, trial: TrialId, key: &str, items: &[Item]) {
        if let Some(scored) = &self.scored {
            locked(scored).insert((trial, key.into()), items.iter().map(|own| own.score).collect());
        }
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

impl Bench<'_> {
    /// A stored evaluation, with the scores that its outputs get today.
    pub(crate) fn as_scored_now(
        &self,
        trial: TrialId,
        key: &str,
        split: Split,
        mut items: Vec<Item>,
    ) -> Result<Vec<Item>, Error> {
        let Some(scored) = &self.scorer.scored else { return Ok(items) };
        let known = locked(scored).get(&(trial, key.into())).cloned();
        let outputs = Vec::from_iter(items.iter().map(|item| item.output.as_str()));
        let scores = match known {
            Some(scores) => scores,
            None => self.task.spec.scoring.score_again(self.task.split(split), &outputs)?,
        };
        items.iter_mut().zip(scores).for_each(|(item, score)| item.score = score);
        self.scorer.remember(trial, key, &items);
        Ok(items)
    }

    /// Leaves a run's final item scores where summaries and pages read them.
    pub(crate) fn publish(&self, trial: &Trial) -> Result<(), Error> {
        let Some((hash, _)) = self.splits.get(&Split::Target).filter(|_| self.scorer.may_change())
        else {
            return Ok(());
        };
        let items = Vec::from_iter(trial.items(&[Split::Target]).cloned());
        Ok(self.lab.store.replace_items(trial.id, &self.conditions.items_key(hash, 0), &items)?)
    }
}
