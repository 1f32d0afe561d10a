//! `compare`.

use std::path::Path;

use clap::Args;
use datapalate_lab::compare::compare;
use datapalate_records::Error;
use datapalate_records::comparison::{Comparison, Options};
use datapalate_report::Shown;
use datapalate_store::Finding;
use datapalate_tasks::check::Check;

use super::Kept;
use crate::Context;
use crate::flags::values::{from_one_to, refuse};
use crate::flags::{Mapping, Training};

#[derive(Args, Clone, Default)]
#[command(after_help = "Examples:\n  datapalate compare my-task before.jsonl after.jsonl\n  \
    datapalate compare my-task train.csv train.csv --map 2:label=corrected")]
pub struct Compare {
    pub task: String,
    /// Datasets: files, folders, globs or hf://datasets/…
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<String>,
    /// Trainings of each dataset [default: 3]
    #[arg(long, value_name = "N", value_parser = from_one_to(1000))]
    pub seeds: Option<usize>,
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
    pub fn execute(self, context: &Context) -> Result<Kept<Comparison>, Error> {
        refuse(&[(self.files.is_empty(), "there is nothing to compare; name one file or more")])?;
        let (mappings, own): (Vec<_>, Vec<_>) =
            self.mapping.for_each(self.files.len())?.into_iter().unzip();
        let maps = mappings.iter().map(Mapping::parse).collect::<Result<Vec<_>, _>>()?;
        let bench = self.training.bench(&self.task, context)?;
        bench.checker.refuse_long_pool(&bench.task.rows)?;
        let (mut datasets, mut warnings) = (Vec::new(), Vec::new());
        for ((file, map), name) in self.files.iter().zip(maps).zip(names(&self.files, &own)) {
            let (dataset, check) = bench.checker.load(Some(&bench.task.rows), file, &map, None)?;
            warnings.extend(summed_up(&name, &check));
            datasets.push((name, dataset));
        }
        let options = Options {
            seed: self.training.seeds.first(),
            seeds: self.seeds.unwrap_or(3),
            equal_tokens: self.equal_tokens,
            keep_order: self.keep_order,
        };
        let mut comparison = compare(&bench, datasets, options)?;
        comparison.warnings.extend(warnings);
        // This page is for whoever owns the items, and which of them flipped is half its use.
        let shown = Shown { items: true, ..context.shown };
        Ok(Kept::new(&bench.lab, comparison, Finding::Comparison, shown))
    }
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
fn names(files: &[String], maps: &[Vec<&str>]) -> Vec<String> {
    let base = |file: &String| {
        Path::new(file).file_name().map_or(file.clone(), |name| name.to_string_lossy().into())
    };
    let name = |(file, map): (&String, &Vec<&str>)| {
        let is_shared = files.iter().any(|other| other != file && base(other) == base(file));
        let name = if is_shared { file.clone() } else { base(file) };
        if map.is_empty() { name } else { format!("{name} ({})", map.join(", ")) }
    };
    let names = Vec::from_iter(files.iter().zip(maps).map(name));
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
