//! `runs list`, `runs show` and `runs get`.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Subcommand};
use datapalate_lab::Error;
use datapalate_lab::optimize::{RunReport, StudyReport};
use datapalate_store::{Run, Store};
use serde_json::json;

use super::{Output, study_text};
use crate::context::Context;
use crate::text::{Text, estimate, or_absent};

#[derive(Subcommand)]
pub enum Runs {
    /// Every run in the store
    List,
    /// One run in full, or a summary of several
    #[command(after_help = "Example:\n  datapalate runs show run-1")]
    Show {
        /// Runs or studies
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Copy out a run's final dataset or adapter
    Get(Get),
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
    /// A file or folder that does not exist yet
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
}

/// A study's runs, or the one run.
pub fn named(store: &Store, id: &str) -> Result<Vec<Run>, Error> {
    Ok(match id.parse() {
        Ok(study) => store.study(study)?,
        Err(_) => vec![store.run(id.parse()?)?],
    })
}

impl Runs {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        let store = context.store()?;
        match self {
            Self::List => list(&store),
            Self::Show { ids } => show(&store, &ids),
            Self::Get(get) => get.execute(&store),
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

fn show(store: &Store, ids: &[String]) -> Result<Output, Error> {
    let mut runs: Vec<Run> = Vec::new();
    for id in ids {
        let more =
            named(store, id)?.into_iter().filter(|run| runs.iter().all(|known| known.id != run.id));
        runs.extend(more.collect::<Vec<_>>());
    }
    let report = StudyReport::new(store, &runs)?;
    Output::new(&report, &study_text::describe(&report))
}

impl Get {
    fn execute(self, store: &Store) -> Result<Output, Error> {
        let RunReport { id, outcome, .. } = RunReport::new(store, &store.run(self.id.parse()?)?)?;
        let hash = if self.dataset { outcome.dataset_sha256 } else { outcome.checkpoint_sha256 };
        let hash = hash.ok_or_else(|| {
            Error::Input(format!("{id} is not finished; `datapalate resume {id}` goes on with it"))
        })?;
        let mut copies = Vec::new();
        if self.dataset {
            if self.out.extension().is_some_and(|ending| {
                ["csv", "tsv", "parquet", "gz", "zst"].iter().any(|other| ending == *other)
            }) {
                return Err(Error::Input(
                    "the dataset is written as plain JSON Lines; end --out in .jsonl".into(),
                ));
            }
            copies.push((store.file(&hash)?, self.out.clone()));
        } else {
            for file in fs_err::read_dir(store.checkpoint(&hash)?)? {
                let file = file?;
                copies.push((file.path(), self.out.join(file.file_name())));
            }
        }
        let files = copies.into_iter().map(|(from, to)| Ok((to, fs_err::read(from)?)));
        write_new(&files.collect::<Result<Vec<_>, Error>>()?)?;
        let what = if self.dataset { "dataset" } else { "adapter" };
        let result = json!({"id": id, "out": self.out, "sha256": hash});
        Output::new(
            &result,
            Text::default().line(format!("Wrote the {what} of {id} to {}", self.out.display())),
        )
    }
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
