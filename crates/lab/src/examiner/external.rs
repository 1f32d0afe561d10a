//! Hands a model to a task's own evaluator, and takes back one result for each case.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use datapalate_engine::python_packages;
use datapalate_tasks::{Case, Evaluator, Harness, ItemScore, Row, Scoring, sha256};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::server::{Export, Server};
use crate::site::words;
use crate::tether::Tethered;
use crate::{Bench, Error, Site};

const NAMED: usize = 5;

pub struct External<'a> {
    bench: &'a Bench<'a>,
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

/// All that its scores depend on, but the cases: its settings, its script, and a harness's task files.
pub fn identity(evaluator: &Evaluator, scoring: &Scoring) -> Result<Value, Error> {
    let (script, mut files) =
        (Scoring { command: evaluator.command.clone(), ..scoring.clone() }, String::new());
    let tasks = scoring.folder.join("tasks");
    if evaluator.harness.is_some_and(|harness| {
        harness == Harness::Harbor || (harness == Harness::LmEval && tasks.is_dir())
    }) {
        for entry in WalkDir::new(tasks).sort_by_file_name() {
            let entry = entry.map_err(|cause| {
                Error::Input(format!("Harbor's tasks belong in the task's folder: {cause}"))
            })?;
            let content =
                if entry.path().is_file() { fs_err::read(entry.path())? } else { Vec::new() };
            files += &format!("{} {:?} {}\n", entry.depth(), entry.file_name(), sha256(content));
        }
    }
    Ok(json!([evaluator, script.fingerprint(), sha256(files)]))
}

/// The start of the command line of a harness's adapter.
pub fn adapter(harness: Harness, site: &Site) -> Vec<OsString> {
    let script = match harness {
        Harness::BfclEval => include_str!("../../harnesses/bfcl_adapter.py"),
        Harness::Harbor => include_str!("../../harnesses/harbor_adapter.py"),
        Harness::LmEval => include_str!("../../harnesses/lm_eval_adapter.py"),
    };
    vec![site.harness_python().into(), "-c".into(), script.into()]
}

/// The installed version, if it is the one that is `wanted`.
pub fn harness_version(
    harness: Harness,
    wanted: Option<&str>,
    site: &Site,
) -> Result<String, Error> {
    let (python, package) = (site.harness_python(), harness.package());
    match python_packages(python, &[package])?.into_values().flatten().next() {
        Some(found) if wanted.is_none_or(|wanted| wanted == found) => Ok(found),
        found => Err(Error::Job(format!(
            "{0} has {1}. The task needs `{0} -m pip install {package}{2}`, or another --harness-python",
            python.display(),
            found.map_or(format!("no {package}"), |found| format!("{package} {found}")),
            wanted.map(|wanted| format!("=={wanted}")).unwrap_or_default(),
        ))),
    }
}

impl<'a> External<'a> {
    pub fn new(
        bench: &'a Bench<'a>,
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
            (None, line) => words("evaluator", line.as_deref().unwrap_or_default())?
                .into_iter()
                .map(Into::into)
                .collect(),
        };
        command.push(file.into());
        let mut process = Tethered::start(&command, &work.join("log"), |command| {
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
