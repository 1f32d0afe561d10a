//! Trajectories as training data. An export has what the agent saw and did, and no final score.

mod formats;
mod steps;

use datapalate_records::Error;
use datapalate_records::trajectory::Definition;
use datapalate_store::{Status, Store};
use serde::{Deserialize, Serialize};

use self::steps::Trajectory;
use crate::RunReport;
use crate::guard::{Guard, Shown};

pub use crate::guard::Removed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Harbor's Agent Trajectory Interchange Format, a file for each run.
    Atif,
    /// OpenAI messages with tools, a line for each run.
    Chat,
    /// A document for each run.
    Text,
}

/// What is empty lets every run through.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub ids: Vec<String>,
    pub tasks: Vec<String>,
    pub agents: Vec<String>,
    /// On target.
    pub min_score: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Export {
    pub format: Format,
    pub runs: Vec<String>,
    /// Runs that pass the filter, but are unfinished, or lack their task or anything that an agent said or did.
    pub skipped: Vec<String>,
    pub removed: Removed,
    /// Each file's name and content.
    #[serde(skip)]
    pub files: Vec<(String, String)>,
}

impl Filter {
    fn admits(&self, run: &RunReport) -> bool {
        let has = |names: &[String], name| names.is_empty() || names.contains(name);
        let score = run.outcome.scores.target.as_ref().map(|target| target.estimate.score);
        has(&self.tasks, &run.settings.conditions.task)
            && has(&self.agents, &run.settings.agent)
            && self.min_score.is_none_or(|least| score.is_some_and(|score| score >= least))
    }
}

/// A trajectory holds the definitions of those `tools` that it calls.
pub fn export(
    store: &Store,
    filter: &Filter,
    format: Format,
    tools: &[Definition],
) -> Result<Export, Error> {
    let all = if filter.ids.is_empty() { store.runs()? } else { store.all_named(&filter.ids)? };
    let (mut found, mut skipped) = (Vec::new(), Vec::new());
    for run in &all {
        let report = RunReport::new(store, run)?;
        if filter.admits(&report) {
            let is_finished = run.status == Status::Finished;
            match is_finished
                .then(|| Trajectory::read(store, run.id, &report))
                .transpose()?
                .flatten()
            {
                Some(trajectory) => found.push((report, trajectory)),
                None => skipped.push(report.id),
            }
        }
    }
    if found.is_empty() {
        return Err(Error::Input(format!(
            "there is nothing to export: of {} runs, {} pass the filters, and none of those is a finished \
             run of an agent, with its TASK.md still in the store. `datapalate runs list` shows their tasks, agents and scores",
            all.len(),
            skipped.len()
        )));
    }
    let (reports, mut trajectories): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    let mut guard = Guard::new(store, &reports, Shown::default())?;
    trajectories.iter_mut().for_each(|trajectory| trajectory.clean(&mut guard));

    let lines = |line: &dyn Fn(&Trajectory) -> serde_json::Value| {
        trajectories.iter().map(|trajectory| format!("{}\n", line(trajectory))).collect()
    };
    let atif = |trajectory: &Trajectory| {
        (format!("{}.json", trajectory.run), format!("{:#}\n", formats::atif(trajectory, tools)))
    };
    let files = match format {
        Format::Atif => trajectories.iter().map(atif).collect(),
        Format::Chat => {
            vec![("chat.jsonl".into(), lines(&|trajectory| formats::chat(trajectory, tools)))]
        }
        Format::Text => vec![("text.jsonl".into(), lines(&formats::text))],
    };
    let runs = reports.into_iter().map(|report| report.id).collect();
    Ok(Export { format, runs, skipped, removed: guard.removed, files })
}
