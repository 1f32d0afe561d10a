//! `runs list`, `runs show` and `runs get`.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use datapalate_arena::scrub::CopyScrubber;
use datapalate_arena::workspace_of;
use datapalate_records::Error;
use datapalate_records::comparison::Verdict;
use datapalate_report::{StudyReport, scores_csv};
use datapalate_stats::Estimate;
use datapalate_store::{Begun, Finding, Run, Status, Store};
use serde::Serialize;
use serde_json::json;

use crate::Context;
use crate::flags::values::refuse;
use crate::writing::write_new;

#[derive(Serialize)]
pub struct RunList {
    pub runs: Vec<RunEntry>,
    pub comparisons: Vec<ComparisonEntry>,
}

#[derive(Serialize)]
pub struct ComparisonEntry {
    pub id: String,
    pub finished: bool,
    pub created: String,
    pub task: String,
    pub datasets: Vec<String>,
    /// Of the first dataset against the second.
    pub verdict: Option<Verdict>,
}

impl ComparisonEntry {
    fn of(Begun { id, created, plan, result }: Begun) -> Option<Self> {
        let finished = result.is_some();
        let (task, datasets, verdict) = match (result, plan) {
            (Some(found), _) => {
                let judged = found.pairs.first().filter(|pair| pair.difference.covers_seeds);
                let names = found.datasets.into_iter().map(|entry| entry.name).collect();
                (found.conditions.task, names, judged.and_then(|pair| pair.verdict))
            }
            (None, plan) => {
                let plan = plan?;
                (plan.conditions.task, plan.files.into_iter().map(|file| file.name).collect(), None)
            }
        };
        Some(Self { id, finished, created, task, datasets, verdict })
    }
}

#[derive(Serialize)]
pub struct RunEntry {
    pub id: String,
    pub status: Status,
    pub study: String,
    pub created: String,
    pub task: String,
    pub agent: String,
    pub seed: u64,
    pub target: Option<Estimate>,
}

pub fn list_runs(context: &Context) -> Result<RunList, Error> {
    let entry = |Run { id, study, created, settings, status, outcome, .. }| RunEntry {
        id: id.to_string(),
        status,
        study: study.to_string(),
        created,
        task: settings.conditions.task,
        agent: settings.agent,
        seed: settings.seed,
        target: outcome.and_then(|outcome| Some(outcome.scores.target?.estimate)),
    };
    let store = context.store()?;
    Ok(RunList {
        runs: store.runs()?.into_iter().map(entry).collect(),
        comparisons: store.comparisons()?.into_iter().filter_map(ComparisonEntry::of).collect(),
    })
}

#[derive(Args, Clone, Default)]
#[command(after_help = "Example:\n  datapalate runs show run-1")]
pub struct ShowRuns {
    /// Runs or studies, or else one comparison or calibration
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<String>,
    /// Add each run's messages, tool calls and results
    #[arg(long)]
    pub trajectory: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Stored {
    Runs(StudyReport),
    Finding(Finding),
}

impl ShowRuns {
    pub fn execute(self, context: &Context) -> Result<Stored, Error> {
        let store = context.store()?;
        if let Some(id) = self.ids.iter().find(|id| Finding::is_id(id)) {
            refuse(&[(
                self.ids.len() > 1,
                "show one comparison or calibration at a time, or use `report`",
            )])?;
            return Ok(Stored::Finding(store.finding(id)?));
        }
        let runs = store.all_named(&self.ids)?;
        let mut study = StudyReport::new(&store, &runs)?;
        for (shown, run) in study.runs.iter_mut().zip(&runs).filter(|_| self.trajectory) {
            shown.trajectory = Some(store.trajectory(run.id)?);
        }
        Ok(Stored::Runs(study))
    }
}

#[derive(Args, Clone, Default)]
#[command(group = ArgGroup::new("what").required(true), after_help = "Example:\n  datapalate runs get run-1 --adapter --out winner")]
pub struct GetRun {
    pub id: String,
    /// The dataset, as JSON Lines
    #[arg(long, group = "what")]
    pub dataset: bool,
    /// The trained weights, as a folder that PEFT or transformers loads
    #[arg(long, group = "what")]
    pub adapter: bool,
    /// Every message, tool call, result and cost, as JSON Lines
    #[arg(long, group = "what")]
    pub trajectory: bool,
    /// The files that the agent left, such as its scripts, as a folder
    #[arg(long, group = "what")]
    pub workspace: bool,
    /// Under rank: group_assignment.csv
    #[arg(long, group = "what")]
    pub assignment: bool,
    /// Under rank: scores.csv, of a run or a whole study
    #[arg(long, group = "what")]
    pub scores: bool,

    /// Of a comparison: the file's place in its command [default: 1]
    #[arg(long, value_name = "N")]
    pub of: Option<usize>,
    /// Of a comparison: the adapter's seed [default: the first]
    #[arg(long)]
    pub seed: Option<u64>,
    /// A file or folder that does not exist yet
    #[arg(long, value_name = "PATH")]
    pub out: PathBuf,
}

#[derive(Serialize)]
pub struct Copied {
    pub id: String,
    pub out: PathBuf,
    pub sha256: Option<String>,
    #[serde(skip)]
    pub what: &'static str,
}

impl GetRun {
    pub fn execute(self, context: &Context) -> Result<Copied, Error> {
        let wanted = [
            self.dataset,
            self.adapter,
            self.trajectory,
            self.workspace,
            self.assignment,
            self.scores,
        ];
        refuse(&[(
            wanted.into_iter().filter(|is_wanted| *is_wanted).count() != 1,
            "name one thing to get",
        )])?;
        let (id, out, store) = (&self.id, &self.out, &context.store()?);
        let one = |content: Vec<u8>| vec![(out.clone(), content)];
        let outcome = || Ok::<_, Error>(store.run(id.parse()?)?.outcome.unwrap_or_default());
        let lacking = |what: &str| {
            Error::Input(format!(
                "{id} has no {what}. If it is not finished, `datapalate resume {id}` goes on with it"
            ))
        };
        let [dataset, checkpoint] = self.hashes(store)?;
        let (what, hash, files) = if self.trajectory {
            let lines = store
                .trajectory(id.parse()?)?
                .into_iter()
                .map(|entry| format!("{}\n", json!(entry)));
            store.run(id.parse()?)?;
            ("trajectory", None, one(lines.collect::<String>().into()))
        } else if self.workspace {
            let run = store.run(id.parse()?)?;
            let scrubber = CopyScrubber::of(store, &run)?;
            let mut files = copies(&workspace_of(store, run.id)?, out)?;
            files.iter_mut().for_each(|(_, content)| scrubber.scrub(content));
            ("workspace", None, files)
        } else if self.scores {
            let runs = StudyReport::new(store, &store.named(id)?)?.runs;
            runs.iter().find(|run| run.outcome.rank.is_some()).ok_or_else(|| lacking("ranking"))?;
            ("scores", None, one(scores_csv(store, &runs, context.shown)?))
        } else if self.assignment {
            let hash = outcome()?
                .rank
                .and_then(|rank| rank.assignment_sha256)
                .ok_or_else(|| lacking("assignment"))?;
            ("assignment", Some(hash.clone()), one(fs_err::read(store.file(&hash)?)?))
        } else if self.adapter {
            let hash = checkpoint.ok_or_else(|| lacking("adapter"))?;
            ("adapter", Some(hash.clone()), copies(&store.checkpoint(&hash)?, out)?)
        } else {
            let hash = dataset.ok_or_else(|| lacking("dataset"))?;
            if out.extension().is_some_and(|ending| {
                ["csv", "tsv", "parquet", "gz", "zst"].iter().any(|other| ending == *other)
            }) {
                return Err(Error::Input(
                    "the dataset is written as plain JSON Lines; end --out in .jsonl".into(),
                ));
            }
            ("dataset", Some(hash.clone()), one(fs_err::read(store.file(&hash)?)?))
        };
        write_new(&files)?;
        Ok(Copied { id: self.id, out: self.out, sha256: hash, what })
    }

    /// Of the dataset and the checkpoint, if either is wanted.
    fn hashes(&self, store: &Store) -> Result<[Option<String>; 2], Error> {
        let (id, is_wanted) = (&self.id, self.dataset || self.adapter);
        if !Finding::is_id(id) {
            refuse(&[(
                self.of.is_some() || self.seed.is_some(),
                "--of and --seed are for comparisons",
            )])?;
            let outcome = if is_wanted { store.run(id.parse()?)?.outcome } else { None };
            return Ok(outcome
                .map(|of| [of.dataset_sha256, of.checkpoint_sha256])
                .unwrap_or_default());
        }
        let (Finding::Comparison(found), true) = (store.finding(id)?, is_wanted) else {
            return Err(Error::Input(
                "only a comparison's --dataset and --adapter can be taken out".into(),
            ));
        };
        let (files, first) = (found.datasets.len(), found.options.seed);
        let entry = self.of.unwrap_or(1).checked_sub(1).and_then(|place| found.datasets.get(place));
        let entry =
            entry.ok_or_else(|| Error::Input(format!("--of: {id} has files 1 to {files}")))?;
        let place = usize::try_from(self.seed.unwrap_or(first).wrapping_sub(first)).ok();
        let checkpoint = place.and_then(|place| entry.checkpoints.get(place)).ok_or_else(|| {
            Error::Input(format!(
                "--seed: {id} has {} seeds, from {first} on",
                entry.checkpoints.len()
            ))
        })?;
        Ok([entry.dataset_sha256.clone(), Some(checkpoint.clone())])
    }
}

/// Each plain file under `from`, with its place under `to`. An agent's links are not followed.
fn copies(from: &Path, to: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>, Error> {
    let mut files = Vec::new();
    for entry in fs_err::read_dir(from)? {
        let entry = entry?;
        let (sort, place) = (entry.file_type()?, to.join(entry.file_name()));
        if sort.is_dir() {
            files.extend(copies(&entry.path(), &place)?);
        } else if sort.is_file() {
            files.push((place, fs_err::read(entry.path())?));
        }
    }
    Ok(files)
}
