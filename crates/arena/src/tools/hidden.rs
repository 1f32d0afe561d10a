//! What a sandbox must keep from the agent.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use aho_corasick::AhoCorasick;
use datapalate_lab::Bench;
use datapalate_records::Error;
use datapalate_tasks::Split;
use serde_json::Value;

use super::Tools;
use crate::assignment::visible_files;

/// Of each split. A file that holds the split holds these.
const SAMPLED_ITEMS: usize = 200;
const SHORTEST_TELLING_BYTES: usize = 24;

impl Tools<'_> {
    /// What the agent must not see, wherever it lies: the store, the caches, the task and the models.
    pub fn hidden(&self) -> Vec<PathBuf> {
        let (Bench { lab, task, weights, .. }, helper) = (self.bench(), &self.spec().helper);
        let mut paths = vec![
            lab.store.folder().to_owned(),
            weights.folder.clone(),
            datapalate_hub::Hub::from_env().cache,
        ];
        paths.extend(lab.cache.iter().map(|cache| cache.folder.clone()));
        let named = [&task.source, &helper.model, &helper.embedder].map(PathBuf::from);
        paths.extend(named.into_iter().filter(|path| path.is_absolute()));
        let data = &task.spec.data;
        let files = [
            &data.labels,
            &data.feedback,
            &data.target,
            &data.hidden,
            &data.documents,
            &data.oracle,
        ];
        paths.extend(files.into_iter().flatten().map(|file| task.spec.scoring.folder.join(file)));
        paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// Whether the task's rows, the expert's among them, come from a generator in this program.
    pub fn is_generated(&self) -> bool {
        self.spec().data.generator.is_some()
    }

    /// Texts by which to know a copy of the evaluation items. Each is in one item, and in nothing
    /// that the agent is given. None has a sign that JSON or CSV must escape.
    pub fn telling_texts(&self) -> Result<Vec<String>, Error> {
        let (task, mut counts) = (&self.bench().task, HashMap::new());
        for row in Split::ALL.iter().flat_map(|split| task.split(*split).iter().take(SAMPLED_ITEMS))
        {
            let row = row.to_json(task.kind);
            let pieces = strings(&row).into_iter().flat_map(|text| text.split(['"', '\\', '\n']));
            let long = pieces.map(str::trim).filter(|piece| piece.len() >= SHORTEST_TELLING_BYTES);
            for piece in HashSet::<&str>::from_iter(long) {
                *counts.entry(piece.to_owned()).or_insert(0) += 1;
            }
        }
        let texts = Vec::from_iter(counts.keys().cloned());
        let finder = AhoCorasick::new(&texts).map_err(std::io::Error::other)?;
        for (_, content) in visible_files(task) {
            for found in finder.find_overlapping_iter(&content) {
                counts.remove(&texts[found.pattern().as_usize()]);
            }
        }
        Ok(counts.into_iter().filter(|(_, count)| *count == 1).map(|(text, _)| text).collect())
    }
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
