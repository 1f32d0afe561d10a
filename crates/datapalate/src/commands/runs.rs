//! `runs list`, `runs show` and `runs get`.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Subcommand};
use datapalate_lab::optimize::{RunReport, StudyReport};
use datapalate_lab::tools::scrub::{self, CopyScrubber};
use datapalate_lab::tools::workspace_of;
use datapalate_lab::{Error, trajectory};
use datapalate_report::{Shown, scores_csv};
use datapalate_store::Store;
use serde_json::json;

use super::{Output, study_text, trajectory_text};
use crate::context::Context;
use crate::text::{Text, estimate, or_absent};

#[derive(Subcommand)]
pub enum Runs {
    /// Every run in the store
    #[command(after_help = "Example:\n  datapalate runs list --json")]
    List,
    /// One run in full, or a summary of several
    #[command(after_help = "Example:\n  datapalate runs show run-1")]
    Show {
        /// Runs or studies
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// Add each run's messages, tool calls and results
        #[arg(long)]
        trajectory: bool,
    },
    /// Copy out a run's dataset, adapter, trajectory, scripts or scores
    Get(Get),
    /// Take secrets out of a workspace once the run's process has ended
    #[command(hide = true)]
    Scrub,
}

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true), after_help = "Example:\n  datapalate runs get run-1 --adapter --out winner")]
pub struct Get {
    id: String,
    /// The dataset, as JSON Lines
    #[arg(long, group = "what")]
    dataset: bool,
    /// The trained weights, as a folder that PEFT or transformers loads
    #[arg(long, group = "what")]
    adapter: bool,
    /// Every message, tool call, result and cost, as JSON Lines
    #[arg(long, group = "what")]
    trajectory: bool,
    /// The files that the agent left, such as its scripts, as a folder
    #[arg(long, group = "what")]
    workspace: bool,
    /// Under rank: group_assignment.csv
    #[arg(long, group = "what")]
    assignment: bool,
    /// Under rank: scores.csv, of a run or a whole study
    #[arg(long, group = "what")]
    scores: bool,

    /// A file or folder that does not exist yet
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
}

impl Runs {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        match self {
            Self::List => list(&context.store()?),
            Self::Show { ids, trajectory } => show(&context.store()?, &ids, trajectory),
            Self::Get(get) => get.execute(&context.store()?, context.shown),
            Self::Scrub => {
                scrub::once_input_ends()?;
                Output::new(&json!({}), Text::default().line("The workspace holds no secret."))
            }
        }
    }
}

fn list(store: &Store) -> Result<Output, Error> {
    let (mut rows, mut entries, mut text) = (Vec::new(), Vec::new(), Text::default());
    for run in store.runs()? {
        let RunReport { id, status, study, created, settings, outcome, .. } =
            RunReport::new(store, &run)?;
        let (task, agent, target) = (
            settings.conditions.task,
            settings.agent,
            outcome.scores.target.map(|score| score.estimate),
        );
        entries.push(json!({
            "id": id, "status": status, "study": study, "created": created,
            "task": task, "agent": agent, "seed": settings.seed, "target": target,
        }));
        rows.push(vec![
            id,
            study,
            created,
            task,
            agent,
            study_text::status(status),
            or_absent(target.as_ref(), estimate),
        ]);
    }
    match rows.is_empty() {
        true => text.line("There are no runs yet. Try `datapalate run tool-repair --agent rules`."),
        false => text.table(["run", "study", "created", "task", "agent", "status", "target"], rows),
    };
    Output::new(&json!({"runs": entries}), &text)
}

fn show(store: &Store, ids: &[String], with_trajectory: bool) -> Result<Output, Error> {
    let runs = store.all_named(ids)?;
    let report = StudyReport::new(store, &runs)?;
    let (mut result, mut text) = (json!(report), study_text::describe(&report));
    for (place, run) in runs.iter().enumerate().filter(|_| with_trajectory) {
        let entries = trajectory::read(store, run.id)?;
        trajectory_text::describe_events(
            text.gap().line(format!("Trajectory of {}", run.id)),
            &entries,
        );
        result["runs"][place]["trajectory"] = json!(entries);
    }
    Output::new(&result, &text)
}

impl Get {
    fn execute(self, store: &Store, shown: Shown) -> Result<Output, Error> {
        let (id, out) = (&self.id, &self.out);
        let one = |content: Vec<u8>| vec![(out.clone(), content)];
        let outcome = || Ok::<_, Error>(RunReport::new(store, &store.run(id.parse()?)?)?.outcome);
        let lacking = |what: &str| {
            Error::Input(format!(
                "{id} has no {what}. If it is not finished, `datapalate resume {id}` goes on with it"
            ))
        };
        let (what, hash, files) = if self.trajectory {
            let lines = trajectory::read(store, id.parse()?)?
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
            ("scores", None, one(scores_csv(store, &runs, shown)?))
        } else if self.assignment {
            let hash = outcome()?
                .rank
                .and_then(|rank| rank.assignment_sha256)
                .ok_or_else(|| lacking("assignment"))?;
            ("assignment", Some(hash.clone()), one(fs_err::read(store.file(&hash)?)?))
        } else if self.adapter {
            let hash = outcome()?.checkpoint_sha256.ok_or_else(|| lacking("adapter"))?;
            ("adapter", Some(hash.clone()), copies(&store.checkpoint(&hash)?, out)?)
        } else {
            let hash = outcome()?.dataset_sha256.ok_or_else(|| lacking("dataset"))?;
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
        let result = json!({"id": id, "out": out, "sha256": hash});
        Output::new(
            &result,
            Text::default().line(format!("Wrote the {what} of {id} to {}", out.display())),
        )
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

/// Writes files, unless one would replace something else.
pub fn write_new(files: &[(PathBuf, Vec<u8>)]) -> Result<(), Error> {
    let is_taken = |(path, content): &&(PathBuf, Vec<u8>)| {
        path.exists() && !fs_err::read(path).is_ok_and(|old| old.is_empty() || old == *content)
    };
    if let Some((path, _)) = files.iter().find(is_taken) {
        return Err(Error::Input(format!(
            "{} exists, with other content; remove it, or choose another --out",
            path.display()
        )));
    }
    for (path, content) in files {
        fs_err::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        fs_err::write(path, content)?;
    }
    Ok(())
}
