//! `compare`.

use std::path::{Path, PathBuf};

use clap::Args;
use datapalate_lab::compare::{Comparing, Forecast};
use datapalate_lab::{Bench, places};
use datapalate_records::comparison::{Comparison, File, Gate, Options, Plan};
use datapalate_records::{Error, Site};
use datapalate_report::{MARKDOWN_OPENING, Shown, comparison_markdown};
use datapalate_store::Finding;
use datapalate_tasks::Task;
use datapalate_tasks::check::Check;

use super::Kept;
use super::pages::refuse_foreign;
use crate::Context;
use crate::flags::values::{from_one_to, refuse, word};
use crate::flags::{Effort, Mapping, Training};
use crate::writing::write;

#[derive(Args, Clone, Default)]
#[command(after_help = "Examples:\n  datapalate compare my-task after.jsonl before.jsonl\n  \
    datapalate compare my-task train.csv train.csv --map 2:label=corrected\n  \
    datapalate compare my-task new.csv old.csv --fail-if worse --markdown summary.md")]
pub struct Compare {
    pub task: String,
    /// Datasets: files, folders, globs or hf://datasets/… A verdict is about the one named first
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<String>,
    /// What to call the files in the result, in their order; may be repeated
    #[arg(long = "name", value_name = "NAME")]
    pub names: Vec<String>,
    /// Train each whole dataset so many times [default: from 3 to 20, until the answer is clear]
    #[arg(long, value_name = "N", value_parser = from_one_to(1000))]
    pub seeds: Option<usize>,
    /// The time in which to add seeds. Files too large for it are compared on samples [default: 10]
    #[arg(long, value_name = "M", conflicts_with = "seeds")]
    pub minutes: Option<f64>,
    /// Call two datasets equivalent if they are shown to differ by less than this
    #[arg(long, value_name = "POINTS")]
    pub margin: Option<f64>,
    /// Also give the difference for each value of this column of the evaluation file
    #[arg(long, value_name = "COLUMN")]
    pub by: Vec<String>,
    /// Also train on an eighth, a quarter and a half of each dataset
    #[arg(long)]
    pub curve: bool,
    /// Exit with status 3 if the first dataset is `worse` than another, or `not-better`
    #[arg(long, value_name = "VERDICT", value_parser = word::<Gate>)]
    pub fail_if: Option<Gate>,
    /// Write a summary, as for a pull request
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Cut every dataset to the supervised tokens of the smallest
    #[arg(long)]
    pub equal_tokens: bool,
    /// Train in file order, as for a curriculum
    #[arg(long)]
    pub keep_order: bool,
    #[command(flatten)]
    pub mapping: Mapping,
    #[command(flatten)]
    pub training: Training,
}

impl Compare {
    /// The result says with [`Comparison::fails`] whether it passes `fail_if`.
    pub fn execute(self, context: &Context) -> Result<Kept<Comparison>, Error> {
        let bench = self.bench(context)?;
        let kept = finished(&bench, self.planned(&bench)?, context.shown)?;
        if let Some(path) = &self.markdown {
            write(path, comparison_markdown(&kept.result, context.shown)?.as_bytes())?;
        }
        Ok(kept)
    }

    /// Checks the files and plans the work, but trains nothing.
    pub fn dry_run(self, context: &Context) -> Result<Forecast, Error> {
        self.planned(&self.bench(context)?)?.forecast()
    }

    fn bench(&self, context: &Context) -> Result<Bench, Error> {
        let is_unsound = |number: Option<f64>| number.is_some_and(|n| !(n > 0.0 && n.is_finite()));
        refuse(&[
            (self.files.is_empty(), "there is nothing to compare; name one file or more"),
            (
                ![0, self.files.len()].contains(&self.names.len()),
                "give --name once for each file, or not at all",
            ),
            (is_unsound(self.margin), "--margin must be a number of points above 0"),
            (
                self.fail_if.is_some() && (self.files.len() < 2 || self.seeds == Some(1)),
                "--fail-if needs a verdict, which takes two files and two seeds or more",
            ),
        ])?;
        self.options()?;
        if let Some(path) = &self.markdown {
            refuse_foreign(path, MARKDOWN_OPENING.as_bytes(), "--markdown")?;
        }
        self.mapping
            .for_each(self.files.len())?
            .iter()
            .try_for_each(|(map, _)| map.parse().map(drop))?;
        self.training.bench(&self.task, context)
    }

    fn planned<'a>(&self, bench: &'a Bench) -> Result<Comparing<'a>, Error> {
        bench.checker.refuse_long_pool(&bench.task.rows)?;
        let (mappings, own): (Vec<_>, Vec<_>) =
            self.mapping.for_each(self.files.len())?.into_iter().unzip();
        let mut files = Vec::new();
        let names =
            if self.names.is_empty() { named_after(&self.files, &own) } else { self.names.clone() };
        for ((file, map), name) in self.files.iter().zip(mappings).zip(numbered(names)) {
            let (dataset, check) =
                bench.checker.load(Some(&bench.task.rows), file, &map.parse()?, None)?;
            let (sha256, warnings) = (dataset.sha256.clone(), summed_up(&name, &check));
            files.push((File { name, sha256, less_random_rows: 0, warnings }, dataset));
        }
        Comparing::new(bench, files, self.options()?, self.training.site.site())
    }

    fn options(&self) -> Result<Options, Error> {
        let effort = Effort { seeds: self.seeds, minutes: self.minutes };
        Ok(Options {
            // A sample could miss the very rows that a gate is there to catch.
            may_sample: self.fail_if.is_none(),
            margin: self.margin,
            equal_tokens: self.equal_tokens,
            keep_order: self.keep_order,
            curve: self.curve,
            by: self.by.clone(),
            ..effort.options(self.training.seeds.first())?
        })
    }
}

/// Goes on with a comparison from the store's copies of its datasets.
pub(super) fn resume(id: &str, site: Site, context: &Context) -> Result<Kept<Comparison>, Error> {
    let lab = context.lab()?;
    let begun = lab.store.comparisons()?.into_iter().find(|begun| begun.id == id);
    let Some(plan) = begun.filter(|begun| begun.result.is_none()).and_then(|begun| begun.plan)
    else {
        return match lab.store.finding(id)? {
            Finding::Comparison(result) => {
                Ok(Kept::stored(&lab, id, *result, for_its_owner(context.shown)))
            }
            Finding::Calibration(_) => Err(Error::Input(format!("{id} is finished"))),
        };
    };
    let Plan { conditions, task_source, .. } = &plan;
    let mut task = Task::reopen(task_source, conditions.data_seed).map_err(|cause| {
        Error::Input(format!(
            "{id} needs its task as it was, at {task_source}; put it back there. ({cause})"
        ))
    })?;
    (task.spec.recipe.engine, task.spec.recipe.precision) = (plan.engine, plan.precision);
    let bench = lab.bench_for(task, places::site(site.or(plan.site.clone()))?, Some(conditions))?;
    if bench.conditions != *conditions {
        return Err(Error::Input(format!(
            "the task `{task_source}`, its recipe or the engine has changed since {id} began. \
             Restore it, or give the `compare` command again"
        )));
    }
    finished(&bench, Comparing::resumed(&bench, plan)?, context.shown)
}

pub(super) fn finished(
    bench: &Bench,
    comparing: Comparing,
    shown: Shown,
) -> Result<Kept<Comparison>, Error> {
    let (comparison, plan) = comparing.finish()?;
    Ok(Kept::new(&bench.lab, comparison, Finding::Comparison, Some(&plan), for_its_owner(shown)))
}

/// A comparison's page is for whoever owns the items, and which of them flipped is half its use.
fn for_its_owner(shown: Shown) -> Shown {
    Shown { items: true, ..shown }
}

/// What holds for the whole file, and the first of the warnings about its rows.
fn summed_up(name: &str, check: &Check) -> Vec<String> {
    let (whole, of_rows): (Vec<_>, Vec<_>) =
        check.warnings.iter().partition(|warning| warning.line.is_none());
    let first = of_rows
        .first()
        .map(|first| format!("{first} (`check` shows all {}).", check.warning_count));
    whole.iter().map(|warning| format!("{name}: {}.", warning.message)).chain(first).collect()
}

/// Each file's name with its own map, or as much more as tells it from the others.
fn named_after(files: &[String], maps: &[Vec<&str>]) -> Vec<String> {
    let base = |file: &String| {
        Path::new(file).file_name().map_or(file.clone(), |name| name.to_string_lossy().into())
    };
    let name = |(file, map): (&String, &Vec<&str>)| {
        let is_shared = files.iter().any(|other| other != file && base(other) == base(file));
        let name = if is_shared { file.clone() } else { base(file) };
        if map.is_empty() { name } else { format!("{name} ({})", map.join(", ")) }
    };
    files.iter().zip(maps).map(name).collect()
}

fn numbered(names: Vec<String>) -> Vec<String> {
    let numbered = |(place, name): (usize, &String)| match names[..place]
        .iter()
        .filter(|other| *other == name)
        .count()
    {
        0 => name.clone(),
        earlier => format!("{name} ({})", earlier + 1),
    };
    names.iter().enumerate().map(numbered).collect()
}
