//! `check`.

use clap::Args;
use datapalate_data::Problem;
use datapalate_lab::{Checker, Error, Site, Span, Statistics};
use datapalate_tasks::{LongRows, Task, TaskFiles};

use super::{Mapping, Output};
use crate::BAD_INPUT;
use crate::context::Context;
use crate::text::{Text, counts, short};

#[derive(Args)]
#[command(after_help = "Example:\n  datapalate check tool-repair mine.jsonl --show 2")]
pub struct Check {
    task: String,
    /// A file, a folder, a glob or hf://datasets/…
    file: String,
    /// Print the first N rows as the model sees them
    #[arg(long, value_name = "N", default_value_t = 0, num_args = 0..=1, default_missing_value = "3")]
    show: usize,
    /// The draw of a generated task that the rows were made for [default: the task's]
    #[arg(long)]
    data_seed: Option<u64>,
    #[command(flatten)]
    mapping: Mapping,
}

impl Check {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        let ((spec, _), map) = (Task::spec(&self.task)?, self.mapping.parse()?);
        let checker = Checker::new(&spec)?;
        // A pool may be large, so it is read only for a kind whose rules need it.
        let has_rules = checker.kind.rules(&TaskFiles::default()).is_some();
        let task = has_rules
            .then(|| context.task(&self.task, self.data_seed, &Site::default()))
            .transpose()?;
        let files = task.as_ref().map(|task| &task.rows);
        let check =
            checker.check_in(files, &self.file, &map, spec.budget.rows_per_dataset, self.show);
        let mut text = Text::default();
        for shown in &check.shown {
            let marked = |Span { text, supervised }: &Span| {
                if *supervised { format!("⟦{text}⟧") } else { text.clone() }
            };
            text.line(format!("--- line {}; ⟦this⟧ is trained on ---", shown.line));
            text.line(shown.spans.iter().map(marked).collect::<String>()).gap();
            if let Some(spans) = &shown.teacher {
                text.line(format!("--- line {}, as the teacher reads it ---", shown.line));
                text.line(spans.iter().map(marked).collect::<String>()).gap();
            }
        }

        let Statistics {
            rows,
            tokens,
            supervised_tokens,
            longest_example,
            cut_rows,
            dropped_rows,
            ..
        } = check.statistics;
        text.line(format!("{}: {}", self.file, if check.valid { "valid" } else { "not valid" }));
        if rows > 0 {
            text.line(format!("Rows        {}", counts(&check.statistics.layouts)));
            text.line(format!("Categories  {}", counts(&check.statistics.categories)));
            text.line(format!(
                "Tokens      {supervised_tokens} supervised of {tokens}; longest example \
                 {longest_example}; hash {}",
                short(&check.tokens_sha256)
            ));
        }
        if cut_rows + dropped_rows > 0 && spec.recipe.long_rows == LongRows::Cut {
            let limit = spec.recipe.max_tokens;
            text.line(format!(
                "Length      {cut_rows} rows cut and {dropped_rows} dropped by the limit of \
                 {limit} tokens"
            ));
        }
        list(&mut text, "warning", &check.warnings, check.warning_count);
        list(&mut text, "error", &check.errors, check.error_count);
        Ok(Output {
            status: if check.valid { 0 } else { BAD_INPUT },
            ..Output::new(&check, &text)?
        })
    }
}

fn list(text: &mut Text, level: &str, first: &[Problem], count: usize) {
    text.gap();
    for problem in first {
        text.line(format!("{level}: {problem}"));
    }
    if count > first.len() {
        text.line(format!("{count} {level}s in all"));
    }
}
