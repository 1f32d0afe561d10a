//! `check`.

use clap::Args;
use datapalate_records::{Error, Site};
use datapalate_tasks::{Checker, Task, TaskFiles, check};
use serde::Serialize;

use crate::Context;
use crate::flags::Mapping;

#[derive(Args, Clone, Default)]
#[command(after_help = "Example:\n  datapalate check tool-repair mine.jsonl --show 2")]
pub struct Check {
    pub task: String,
    /// A file, a folder, a glob or hf://datasets/…
    pub file: String,
    /// Print the first N rows as the model sees them
    #[arg(long, value_name = "N", default_value_t = 0, num_args = 0..=1, default_missing_value = "3")]
    pub show: usize,
    /// The draw of a generated task that the rows were made for [default: the task's]
    #[arg(long)]
    pub data_seed: Option<u64>,
    #[command(flatten)]
    pub mapping: Mapping,
}

#[derive(Serialize)]
pub struct Checked {
    #[serde(flatten)]
    pub check: check::Check,
    #[serde(skip)]
    pub file: String,
    /// The recipe's limit, if it cuts longer rows.
    #[serde(skip)]
    pub cut_at: Option<usize>,
}

impl Check {
    pub fn execute(self, context: &Context) -> Result<Checked, Error> {
        let ((spec, _), map) = (Task::spec(&self.task)?, self.mapping.parse()?);
        let checker = Checker::new(&spec)?;
        // A pool may be large, so it is read only for a kind whose rules need it.
        let has_rules = checker.kind.rules(&TaskFiles::default()).is_some();
        let task = has_rules
            .then(|| context.task(&self.task, self.data_seed, &Site::default()))
            .transpose()?;
        let files = task.as_ref().map(|task| &task.rows);
        let check = checker.check(files, &self.file, &map, spec.budget.rows_per_dataset, self.show);
        Ok(Checked {
            check,
            file: self.file,
            cut_at: checker.cuts().then_some(spec.recipe.max_tokens),
        })
    }
}
