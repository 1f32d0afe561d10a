//! `tasks list`, `tasks show` and `tasks export`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use datapalate_arena::assignment::visible_files;
use datapalate_records::{Error, Site};
use datapalate_tasks::{
    BUILT_IN, PAPER, Protocol, Reference, Spec, Split, Task, Text, jsonl, text_of,
};
use serde::Serialize;

use crate::Context;
use crate::flags::Seeds;
use crate::flags::values::word;
use crate::writing::write_new;

#[derive(Serialize)]
pub struct TaskList {
    pub tasks: Vec<TaskEntry>,
}

#[derive(Serialize)]
pub struct TaskEntry {
    pub name: String,
    pub version: u32,
    pub kind: String,
    pub protocol: Protocol,
    /// Absent for the papers' tasks.
    pub text: Option<Text>,
    /// Its first line.
    pub description: String,
}

pub fn list_tasks() -> Result<TaskList, Error> {
    let entry = |(name, text): &(&str, &str)| {
        let spec = Spec::parse(text, name)?;
        let (text, description) = (text_of(&spec), spec.description.lines().take(1).collect());
        let Spec { name, version, kind, protocol, .. } = spec;
        Ok(TaskEntry { name, version, kind, protocol, text, description })
    };
    Ok(TaskList { tasks: BUILT_IN.iter().chain(&PAPER).map(entry).collect::<Result<_, Error>>()? })
}

#[derive(Args, Clone, Default)]
#[command(after_help = "Example:\n  datapalate tasks show tool-repair")]
pub struct ShowTask {
    pub task: String,
    /// Draws a generated task's rows afresh [default: the task's]
    #[arg(long)]
    pub data_seed: Option<u64>,
}

#[derive(Serialize)]
pub struct ShownTask {
    #[serde(flatten)]
    pub spec: Spec,
    /// Absent if it has yet to be made from its `source`, which may be gigabytes away.
    #[serde(flatten)]
    pub contents: Option<TaskContents>,
}

#[derive(Serialize)]
pub struct TaskContents {
    /// How many the pool and each split have.
    pub rows: BTreeMap<&'static str, Option<usize>>,
    pub operators: Vec<String>,
    pub data_seed: u64,
    pub fingerprint: String,
    #[serde(skip)]
    pub has_labels: bool,
}

impl ShowTask {
    pub fn execute(self) -> Result<ShownTask, Error> {
        let (spec, _) = Task::spec(&self.task)?;
        if spec.source.is_some() {
            return Ok(ShownTask { spec, contents: None });
        }
        let task = Task::open(&self.task, self.data_seed)?;
        let splits = Split::ALL.map(|split| (split.name(), task.split(split).len()));
        let sizes = [("pool", task.rows.pool.len())].into_iter().chain(splits);
        let contents = TaskContents {
            rows: sizes.map(|(name, rows)| (name, (rows > 0).then_some(rows))).collect(),
            operators: task.operators().into_iter().map(String::from).collect(),
            data_seed: task.data_seed,
            fingerprint: task.fingerprint(),
            has_labels: !task.rows.labels.is_empty(),
        };
        Ok(ShownTask { spec: task.spec, contents: Some(contents) })
    }
}

#[derive(Args, Clone, Default)]
#[command(after_help = "Example:\n  datapalate tasks export tool-repair --out rows")]
pub struct ExportTask {
    pub task: String,
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Under rank, the pool's rows have their meta_index [default: the task's]
    #[arg(long, value_parser = word::<Protocol>)]
    pub protocol: Option<Protocol>,
    #[command(flatten)]
    pub seeds: Seeds,
}

#[derive(Default, Serialize)]
pub struct ExportedTask {
    pub files: Vec<ExportedRows>,
    /// The references that the task cannot make.
    #[serde(skip)]
    pub lacking: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct ExportedRows {
    pub name: &'static str,
    pub path: PathBuf,
    pub rows: usize,
}

impl ExportTask {
    pub fn execute(self, context: &Context) -> Result<ExportedTask, Error> {
        let mut task = context.task(&self.task, self.seeds.data_seed, &Site::default())?;
        task.spec.protocol = self.protocol.unwrap_or(task.spec.protocol);
        if task.rows.pool.is_empty() {
            return Err(Error::Input(format!(
                "the task `{}` has no pool to export; make it with `init --pool`",
                task.spec.name
            )));
        }
        let (kind, seed) = (task.kind, self.seeds.first());
        let references = [("random", Reference::Random), ("expert", Reference::Expert)]
            .map(|(name, reference)| (name, jsonl(kind, &task.reference(reference, seed))));
        // Only where the kind builds it: any other is just the pool's faulty rows.
        let worst =
            kind.reference(Reference::Worst, task.draws(), seed).filter(|rows| !rows.is_empty());
        let worst = worst.map(|rows| ("worst", jsonl(kind, &rows)));
        let (mut files, mut exported) = (Vec::new(), ExportedTask::default());
        for (name, content) in visible_files(&task).into_iter().chain(references).chain(worst) {
            let (path, rows) = (self.out.join(format!("{name}.jsonl")), content.lines().count());
            if rows == 0 {
                exported.lacking.push(name);
            } else {
                exported.files.push(ExportedRows { name, path: path.clone(), rows });
                files.push((path, content.into_bytes()));
            }
        }
        // A user has the files of their own items.
        let (path, before) = (self.out.join("tasks"), files.len());
        for row in task.rows.target.iter().filter(|_| task.spec.data.generator.is_some()) {
            let folder = path.join(row.id.as_deref().unwrap_or_default());
            files.extend(
                kind.item_files(row).into_iter().map(|(name, bytes)| (folder.join(name), bytes)),
            );
        }
        if files.len() > before {
            exported.files.push(ExportedRows { name: "tasks", path, rows: task.rows.target.len() });
        }
        write_new(&files).map(|()| exported)
    }
}
