//! Hands a model to a task's own evaluator, and takes back one result for each case.

use std::collections::HashMap;
use std::path::Path;

use datapalate_records::{Error, command_words};
use datapalate_tasks::{Case, Evaluator, ItemScore, Row};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::server::{Export, Server};
use crate::Bench;
use crate::child_guard::ChildGuard;
use crate::harness::{adapter, harness_version};

const NAMED: usize = 5;

pub struct External<'a> {
    bench: &'a Bench,
    evaluator: &'a Evaluator,
    // Ends before its files go.
    server: Option<Server>,
    export: Export,
}

#[derive(Deserialize)]
struct Verdict {
    id: String,
    score: Option<f64>,
    #[serde(default)]
    output: String,
    error: Option<String>,
}

impl<'a> External<'a> {
    pub fn new(
        bench: &'a Bench,
        evaluator: &'a Evaluator,
        checkpoint: Option<&Path>,
        scratch: &Path,
    ) -> Result<Self, Error> {
        if let Some(harness) = evaluator.harness {
            harness_version(harness, evaluator.version.as_deref(), &bench.site)?;
        }
        let export = Export::new(bench, checkpoint, scratch)?;
        let server = evaluator
            .needs_server()
            .then(|| Server::start(&bench.site, &export, &evaluator.server_arguments));
        Ok(Self { bench, evaluator, server: server.transpose()?, export })
    }

    pub fn score(&self, items: &[Row], seed: u64) -> Result<Vec<ItemScore>, Error> {
        let scratch = self.export.scratch.path();
        let work = TempDir::with_prefix_in("evaluator-", scratch.parent().unwrap_or(scratch))?;
        self.run(items, seed, work.path()).map_err(|fault| {
            Error::Job(format!(
                "{fault}\n  Nothing is scored. The evaluator's files are in {}",
                work.keep().display()
            ))
        })
    }

    fn run(&self, items: &[Row], seed: u64, work: &Path) -> Result<Vec<ItemScore>, Error> {
        let (Self { bench, evaluator, .. }, spec) = (self, &self.bench.task.spec);
        let (file, out) = (work.join("request.json"), work.join("results.jsonl"));
        let request = json!({
            "model": self.export.model.to_string_lossy(),
            "name": self.export.name,
            "url": self.server.as_ref().map(|server| &server.url),
            "cases": Vec::from_iter(items.iter().map(Case::of)),
            "seed": seed,
            // Through text, where an f32 keeps its short form.
        "decoding": serde_json::to_string(&spec.recipe.decoding)?.parse::<Value>()?,
            "arguments": evaluator.arguments,
            "work": work.to_string_lossy(),
            "out": out.to_string_lossy(),
        });

        fs_err::write(&file, request.to_string())?;
        let mut command = match (evaluator.harness, &evaluator.command) {
            (Some(harness), _) => [adapter(harness, &bench.site), vec!["run".into()]].concat(),
            (None, line) => command_words("evaluator", line.as_deref().unwrap_or_default())?
                .into_iter()
                .map(Into::into)
                .collect(),
        };
        command.push(file.into());
        let mut process = ChildGuard::start(&command, &work.join("log"), |command| {
            command.current_dir(&spec.scoring.folder);
            for name in ["no_proxy", "NO_PROXY"] {
                command.env(name, format!("127.0.0.1,{}", std::env::var(name).unwrap_or_default()));
            }
        })?;
        let status = process.wait()?;
        if !status.success() {
            return Err(Error::Job(format!(
                "the evaluator failed ({status}){}",
                process.last_lines()
            )));
        }
        // A harness takes a server that hangs for a model that is slow.
        self.server.iter().try_for_each(|server| server.still_answers(&self.export.name))?;
        matched(items, &fs_err::read_to_string(out)?).map_err(Error::Job)
    }
}

/// A case without exactly one sound result is never a zero: it leaves the whole split unscored.
fn matched(items: &[Row], results: &str) -> Result<Vec<ItemScore>, String> {
    let mut verdicts: HashMap<String, Vec<Verdict>> = HashMap::new();
    for (line, number) in results.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let verdict: Verdict = serde_json::from_str(line).map_err(|cause| {
            format!("line {number} of the evaluator's results cannot be read: {cause}")
        })?;
        verdicts.entry(verdict.id.clone()).or_default().push(verdict);
    }
    let (mut scores, mut faults) = (Vec::new(), Vec::new());
    for id in items.iter().filter_map(|item| item.id.as_ref()) {
        match verdicts.remove(id).unwrap_or_default().as_slice() {
            [Verdict { error: Some(error), .. }] => faults.push(format!("{id}: {error:.300}")),
            // There is no likelihood to be had, so the soft score repeats the share.
            [Verdict { score: Some(share @ 0.0..=1.0), output, .. }] => scores.push(ItemScore {
                score: 100.0 * share,
                soft: *share,
                output: output.clone(),
                is_cut_off: false,
            }),
            [_] => faults.push(format!("{id}: it has no score from 0 to 1")),
            all => faults.push(format!("{id}: it has {} results", all.len())),
        }
    }
    match faults.len() {
        0 => Ok(scores),
        count => Err(format!(
            "the evaluator has no score for {count} of {} cases:\n  {}",
            items.len(),
            faults[..count.min(NAMED)].join("\n  ")
        )),
    }
}
