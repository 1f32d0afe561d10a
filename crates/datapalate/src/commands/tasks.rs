//! `tasks list`, `tasks show` and `tasks export`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use datapalate_engine::{Precision, Tuning};
use datapalate_lab::{Error, Site, rank};
use datapalate_tasks::kinds::terminal::Exercise;
use datapalate_tasks::{
    BUILT_IN, Budget, EngineName, GROUPS, LongRows, PAPER, Protocol, Recipe, Reference, Spec,
    Split, Task, jsonl, kind_named,
};
use serde_json::{Map, json};

use super::runs::write_new;
use super::{Output, Seeds, word};
use crate::context::Context;
use crate::text::{Text, or_absent};

#[derive(Subcommand)]
pub enum Tasks {
    /// The built-in tasks
    #[command(after_help = "Example:\n  datapalate tasks list --json")]
    List,
    /// A task's rows, recipe and budget
    #[command(after_help = "Example:\n  datapalate tasks show tool-repair")]
    Show {
        task: String,
        /// Draws a generated task's rows afresh [default: the task's]
        #[arg(long)]
        data_seed: Option<u64>,
    },
    /// Write pool.jsonl, the references' random.jsonl and expert.jsonl, and any Harbor tasks
    #[command(after_help = "Example:\n  datapalate tasks export tool-repair --out rows")]
    Export {
        task: String,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Under rank, the pool's rows have their meta_index [default: the task's]
        #[arg(long, value_parser = word::<Protocol>)]
        protocol: Option<Protocol>,
        #[command(flatten)]
        seeds: Seeds,
    },
}

impl Tasks {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        match self {
            Self::List => list(),
            Self::Show { task, data_seed } => match Task::spec(&task)?.0 {
                spec if spec.source.is_some() => show_unmade(&spec),
                _ => show(&Task::open(&task, data_seed)?),
            },
            Self::Export { task, out, protocol, seeds } => {
                let mut task = context.task(&task, seeds.data_seed, &Site::default())?;
                task.spec.protocol = protocol.unwrap_or(task.spec.protocol);
                export(&task, seeds.seed, &out)
            }
        }
    }
}

fn protocol(spec: &Spec) -> String {
    format!("{:?}", spec.protocol).to_lowercase()
}

fn list() -> Result<Output, Error> {
    let specs: Vec<Spec> = BUILT_IN
        .iter()
        .chain(&PAPER)
        .map(|(name, text)| Ok(Spec::parse(text, name)?))
        .collect::<Result<_, Error>>()?;
    let entry = |spec: &Spec| {
        let Spec { name, version, kind, protocol, description, .. } = spec;
        json!({"name": name, "version": version, "kind": kind, "protocol": protocol, "description": description})
    };
    let rows = specs.iter().map(|spec| {
        vec![spec.name.clone(), spec.kind.clone(), protocol(spec), spec.description.clone()]
    });
    let result = json!({"tasks": specs.iter().map(entry).collect::<Vec<_>>()});
    Output::new(&result, Text::default().table(["task", "kind", "protocol", ""], rows))
}

fn show(task: &Task) -> Result<Output, Error> {
    let (spec, mut text) = (&task.spec, Text::default());
    let splits = Split::ALL.map(|split| (split.name(), task.split(split).len()));
    let sizes = [("pool", task.rows.pool.len())].into_iter().chain(splits);
    let sizes: Vec<(&str, Option<usize>)> =
        sizes.map(|(name, rows)| (name, (rows > 0).then_some(rows))).collect();
    let operators: Vec<&str> = task.kind.operators().iter().map(|operator| operator.name).collect();
    let mut result = json!(spec);
    result["rows"] = sizes
        .iter()
        .map(|(name, rows)| ((*name).to_owned(), json!(rows)))
        .collect::<Map<_, _>>()
        .into();
    result["operators"] = json!(operators);
    (result["data_seed"], result["fingerprint"]) =
        (json!(task.data_seed), json!(task.fingerprint()));

    let sizes: Vec<String> = sizes
        .iter()
        .map(|(name, rows)| format!("{name} {}", or_absent(*rows, |rows| rows.to_string())))
        .collect();
    heading(spec, &mut text);
    text.line(format!("Rows      {} (data seed {})", sizes.join(", "), task.data_seed));
    settings(spec, &mut text)?;
    if !task.rows.labels.is_empty() && !operators.is_empty() {
        text.line(format!("Faults    {}", operators.join(", ")));
    }
    Output::new(&result, &text)
}

/// Its rows may be gigabytes away.
fn show_unmade(spec: &Spec) -> Result<Output, Error> {
    let mut text = Text::default();
    heading(spec, &mut text);
    for (address, label) in spec
        .source
        .iter()
        .flat_map(|own| own.addresses())
        .zip(["Source"].into_iter().chain(std::iter::repeat("")))
    {
        text.line(format!("{label:<10}{address}"));
    }
    settings(spec, &mut text)?;
    Output::new(spec, &text)
}

pub fn heading(spec: &Spec, text: &mut Text) {
    text.line(format!("{} v{}: {}, {}", spec.name, spec.version, spec.kind, protocol(spec)))
        .line(&spec.description)
        .gap();
}

/// The recipe and the budget.
pub fn settings(spec: &Spec, text: &mut Text) -> Result<(), Error> {
    let Recipe { model, epochs, batch, accumulation, max_tokens, optimizer, decoding, .. } =
        &spec.recipe;
    let tuning = match &spec.recipe.tuning {
        Tuning::Lora(lora) => {
            format!("LoRA of rank {} on layers {}", lora.rank, String::from(lora.layers.clone()))
        }
        Tuning::Full {} => "all weights".into(),
    };
    let Budget { trials, trained_rows, rows_per_dataset, .. } = &spec.budget;
    let limit = |most: &Option<usize>| most.map_or("any number of".into(), |most| most.to_string());
    text.line(format!("Model     {model}"));
    if spec.recipe.engine == EngineName::Torch {
        let precision = if spec.recipe.precision == Precision::Bf16 { "bf16" } else { "f32" };
        text.line(format!("Engine    torch, in {precision}"));
    }
    if let Some(first) = &spec.recipe.pretraining {
        text.line(format!(
            "First     pre-training on the dataset's text, rate {}, batch {}, epochs {}",
            first.optimizer.learning_rate, first.batch, first.epochs
        ));
    }
    text.line(format!(
        "Training  {tuning}, rate {}, batch {}, epochs {epochs}, up to {max_tokens} tokens a row{}",
        optimizer.learning_rate,
        batch * accumulation,
        if spec.recipe.long_rows == LongRows::Cut { "; longer rows are cut" } else { "" }
    ));
    if kind_named(&spec.kind)?.generates(&spec.scoring) {
        text.line(format!(
            "Decoding  temperature {}, up to {} tokens",
            decoding.temperature, decoding.max_new_tokens
        ));
    }
    text.line(match spec.protocol {
        Protocol::Optimize => format!(
            "Budget    {trials} trials, {} rows a dataset, {} rows in all",
            limit(rows_per_dataset),
            limit(trained_rows)
        ),
        Protocol::Rank => format!("Groups    {GROUPS} of {} rows", limit(rows_per_dataset)),
    });
    Ok(())
}

fn export(task: &Task, seed: u64, out: &Path) -> Result<Output, Error> {
    if task.rows.pool.is_empty() {
        return Err(Error::Input(format!(
            "the task `{}` has no pool to export; make it with `init --pool`",
            task.spec.name
        )));
    }
    let references = [("random", Reference::Random), ("expert", Reference::Expert)];
    let references =
        references.map(|(name, own)| (name, jsonl(task.kind, &task.reference(own, seed))));
    // Only where the kind builds it: any other is just the pool's faulty rows.
    let worst = task.kind.reference(Reference::Worst, task, seed).filter(|rows| !rows.is_empty());
    let worst = worst.map(|rows| ("worst", jsonl(task.kind, &rows)));
    let (mut files, mut entries, mut text) = (Vec::new(), Vec::new(), Text::default());
    for (name, content) in rank::visible_files(task).into_iter().chain(references).chain(worst) {
        let (path, rows) = (out.join(format!("{name}.jsonl")), content.lines().count());
        if rows == 0 {
            text.line(format!(
                "There is no {name} dataset: the task does not know which rows are good."
            ));
            continue;
        }
        text.line(format!("Wrote {rows} rows to {}", path.display()));
        entries.push(json!({"name": name, "path": path, "rows": rows}));
        files.push((path, content.into_bytes()));
    }
    let harbor = harbor_files(task, &out.join("tasks"));
    if !harbor.is_empty() {
        let (path, rows) = (out.join("tasks"), task.rows.target.len());
        text.line(format!("Wrote {rows} tasks, with their tests, to {}", path.display()));
        entries.push(json!({"name": "tasks", "path": path, "rows": rows}));
    }
    files.extend(harbor);
    write_new(&files)?;
    Output::new(&json!({"files": entries}), &text)
}

/// The files of a generated terminal task's target, in Harbor's layout. A user has their own.
fn harbor_files(task: &Task, out: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = Vec::new();
    for row in task.rows.target.iter().filter(|_| task.spec.data.generator.is_some()) {
        let (Some(id), Ok(Exercise { folder, .. })) = (&row.id, Exercise::of(row)) else {
            continue;
        };
        files.extend(folder.files.iter().map(|(name, own)| (out.join(id).join(name), own.bytes())));
    }
    files
}
