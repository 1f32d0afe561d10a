//! Results that are not pages, as they may be passed on: with no secret, and no path unless asked.

use std::path::Path;

use datapalate_records::Error;
use datapalate_store::Store;
use serde_json::Value;

use crate::guard::{Guard, Shown, is_local, without_name};
use crate::{Leaderboard, RunReport, scores_table};

/// These name what the command has just written, for its caller to open.
const WRITTEN: [&str; 3] = ["report", "scores_csv", "out"];
const PATHS: [&str; 3] = ["task_source", "model", "mounts"];
/// The record of what an agent saw, which is printed only when it is asked for.
const VERBATIM: &str = "trajectory";

/// A command's JSON.
pub fn shareable(mut result: Value, shown: Shown) -> Result<Value, Error> {
    let mut paths = Vec::new();
    whole_paths(&result, "", &mut paths);
    let mut guard = Guard::here(&[], paths, shown)?;
    let runs = result.get_mut("runs").and_then(Value::as_array_mut).into_iter().flatten();
    let trajectories = Vec::from_iter(runs.map(|run| run.get_mut(VERBATIM).map(Value::take)));
    for (key, value) in result.as_object_mut().into_iter().flatten() {
        if !WRITTEN.contains(&key.as_str()) {
            *value = guard.cleaned(value.take(), key);
        }
    }
    for (at, trajectory) in trajectories.into_iter().enumerate() {
        trajectory.into_iter().for_each(|verbatim| result["runs"][at][VERBATIM] = verbatim);
    }
    Ok(result)
}

/// The folders of values that are nothing but a path, and so may hold spaces. A sentence may start
/// with a path too, so a folder that is not on the disk counts only in a field for paths.
fn whole_paths(value: &Value, key: &str, found: &mut Vec<String>) {
    match value {
        Value::String(text) if text.starts_with('/') && is_local(text) => {
            // A mount has a second path after a colon.
            let (folder, _) = without_name(text.split(':').next().unwrap_or(text));
            if PATHS.contains(&key) || Path::new(folder).exists() {
                found.push(folder.into());
            }
        }
        Value::Array(values) => values.iter().for_each(|value| whole_paths(value, key, found)),
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| whole_paths(value, key, found))
        }
        _ => {}
    }
}

/// DataSense-Bench's `scores.csv`.
pub fn scores_csv(store: &Store, runs: &[RunReport], shown: Shown) -> Result<Vec<u8>, Error> {
    let mut guard = Guard::new(store, runs, Shown { items: true, ..shown })?;
    let (names, mut runs) =
        (guard.names(runs.iter().map(|run| &run.settings.agent)), runs.to_vec());
    runs.iter_mut().for_each(|run| run.settings.agent = names[&run.settings.agent].clone());
    scores_table::scores_csv(&runs)
}

impl Leaderboard {
    /// Comes after the places are given, which need the agents' whole names.
    pub(crate) fn guarded(mut self, guard: &mut Guard) -> Self {
        let names =
            guard.names(self.boards().flat_map(|board| &board.agents).map(|agent| &agent.name));
        for board in self.tasks.iter_mut().chain(&mut self.overall) {
            board.conditions.iter_mut().for_each(|conditions| guard.clean(&mut conditions.model));
            for agent in &mut board.agents {
                agent
                    .tied_with
                    .iter_mut()
                    .chain([&mut agent.name])
                    .for_each(|name| *name = names[name].clone());
            }
        }
        self
    }
}
