//! Hands a model to a task's own evaluator, and takes back one result for each case.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use datapalate_engine::last_lines;
use datapalate_records::{Error, command_words};
use datapalate_tasks::{Case, Evaluator, ItemScore, Row};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::server::{Export, Server};
use crate::Bench;
use crate::child_guard::ChildGuard;
use crate::confined::{self, Confined};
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
    /// The conversation outgrew the model's context.
    #[serde(default)]
    cut_off: bool,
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
        let confined = self.confined(work)?;
        let inside =
            |path: &Path| confined.as_ref().map_or(path.into(), |it| it.sandbox.inside(path));
        let request = json!({
            "model": self.export.model.to_string_lossy(),
            "name": self.export.name,
            "url": self.server.as_ref().map(|server| &server.url),
            "cases": Vec::from_iter(items.iter().map(Case::of)),
            "seed": seed,
            // Through text, where an f32 keeps its short form.
            "decoding": serde_json::to_string(&spec.recipe.decoding)?.parse::<Value>()?,
            "arguments": evaluator.arguments,
            "work": inside(work).to_string_lossy(),
            "out": inside(&out).to_string_lossy(),
        });

        fs_err::write(&file, request.to_string())?;
        let mut command = match (evaluator.harness, &evaluator.command) {
            (Some(harness), _) => [adapter(harness, &bench.site), vec!["run".into()]].concat(),
            (None, line) => command_words("evaluator", line.as_deref().unwrap_or_default())?
                .into_iter()
                .map(Into::into)
                .collect(),
        };
        command.push(inside(&file).into());
        let log = work.join("log");
        let has_succeeded = match &confined {
            Some(confined) => confined.run(&command[1..], &log)?,
            None => self.run_unconfined(&command, &log)?,
        };
        if !has_succeeded {
            return Err(Error::Job(format!("the evaluator failed{}", last_lines(&log))));
        }
        // A harness takes a server that hangs for a model that is slow.
        self.server.iter().try_for_each(|server| server.still_answers(&self.export.name))?;
        if confined.is_some() && !fs_err::symlink_metadata(&out)?.is_file() {
            return Err(Error::Job("the evaluator's results are not a plain file".into()));
        }
        matched(items, &fs_err::read_to_string(out)?).map_err(Error::Job)
    }

    fn confined(&self, work: &Path) -> Result<Option<Confined>, Error> {
        let site = &self.bench.site;
        let is_due = confined::is_due(self.evaluator, site);
        let confine = |server: &Server| {
            Confined::new(site.harness_python(), work, &self.export.model, &server.address)
        };
        self.server.as_ref().filter(|_| is_due).map(confine).transpose()
    }

    fn run_unconfined(&self, command: &[OsString], log: &Path) -> Result<bool, Error> {
        let mut process = ChildGuard::start(command, log, |command| {
            command.current_dir(&self.bench.task.spec.scoring.folder);
            for name in ["no_proxy", "NO_PROXY"] {
                command.env(name, format!("127.0.0.1,{}", std::env::var(name).unwrap_or_default()));
            }
        })?;
        Ok(process.wait()?.success())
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
            [Verdict { score: Some(share @ 0.0..=1.0), output, cut_off, .. }] => {
                scores.push(ItemScore {
                    score: 100.0 * share,
                    soft: *share,
                    output: output.clone(),
                    is_cut_off: *cut_off,
                })
            }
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
