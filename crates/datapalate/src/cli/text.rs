//! Pieces of the text that people read.

use std::fmt::Display;

use comfy_table::presets::NOTHING;
use datapalate_records::{Conditions, Score, SplitScores};
use datapalate_stats::Estimate;
use datapalate_tasks::Leakage;

/// Stands where a task or a result has no such thing.
pub const ABSENT: &str = "-";
/// Lists in text stop here; `--json` has them whole.
pub const LISTED: usize = 5;

#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn of(line: impl Display) -> Self {
        Self(format!("{line}\n"))
    }

    pub fn line(&mut self, line: impl Display) -> &mut Self {
        self.0 += &format!("{line}\n");
        self
    }

    /// An empty line, unless one or nothing comes before.
    pub fn gap(&mut self) -> &mut Self {
        if self.0.is_empty() || self.0.ends_with("\n\n") { self } else { self.line("") }
    }

    pub fn table<H: ToString>(
        &mut self,
        header: impl IntoIterator<Item = H>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> &mut Self {
        let mut table = comfy_table::Table::new();
        table
            .load_style(NOTHING)
            .set_header(header.into_iter().map(|name| name.to_string()))
            .add_rows(rows);
        for column in table.column_iter_mut() {
            column.set_padding((0, 3));
        }
        self.gap().line(table.trim_fmt()).gap()
    }

    pub fn conditions(&mut self, conditions: &Conditions) -> &mut Self {
        let Conditions { task, task_version, model, recipe_fingerprint, data_seed, .. } =
            conditions;
        self.line(format!(
            "{task} v{task_version}, data seed {data_seed}, {model}, recipe {}",
            short(recipe_fingerprint)
        ))
    }

    pub fn leakage(&mut self, name: &str, leakage: &Leakage) -> &mut Self {
        if leakage.rows.is_empty() {
            return self.line(format!("Leakage: no row of {name} is like an evaluation item."));
        }
        self.line(format!(
            "Leakage: {name} has {} exact and {} near copies of evaluation items.",
            leakage.exact, leakage.near
        ));
        for leak in leakage.rows.iter().take(LISTED) {
            let (sign, split) = (if leak.exact { "=" } else { "~" }, leak.split.name());
            self.line(format!(
                "  row {}: {}\n    {sign} {split} item {}: {}",
                leak.row,
                excerpt(&leak.row_text),
                leak.item,
                excerpt(&leak.item_text)
            ));
        }
        self.more(leakage.rows.len())
    }

    /// Closes a list of `count` entries that was cut at [`LISTED`].
    pub fn more(&mut self, count: usize) -> &mut Self {
        if count > LISTED {
            self.line(format!("  and {} more, in --json", count - LISTED))
        } else {
            self
        }
    }

    pub fn finish(&self) -> String {
        self.0.trim_end().to_owned() + "\n"
    }
}

pub fn soft(estimate: &Estimate) -> String {
    format!("{estimate:.2}")
}

/// A mean over runs, with its interval if there is one.
pub fn mean(mean: f64, low: Option<f64>, high: Option<f64>, digits: usize) -> String {
    match low.zip(high) {
        Some((low, high)) => format!("{mean:.digits$} [{low:.digits$}, {high:.digits$}]"),
        None => format!("{mean:.digits$}"),
    }
}

pub fn or_absent<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| ABSENT.to_owned(), show)
}

/// A table row: a name, then a cell for feedback, target and hidden.
pub fn split_row(name: &str, scores: &SplitScores, show: fn(&Score) -> String) -> Vec<String> {
    let cells = [&scores.feedback, &scores.target, &scores.hidden]
        .map(|score| or_absent(score.as_ref(), show));
    [&[name.to_owned()], cells.as_slice()].concat()
}

pub fn counts<'a>(counts: impl IntoIterator<Item = (&'a String, &'a usize)>) -> String {
    let mut all: Vec<String> =
        counts.into_iter().map(|(name, count)| format!("{count} {name}")).collect();
    if all.len() > 4 * LISTED {
        let rest = all.split_off(4 * LISTED).len();
        all.push(format!("and {rest} more"));
    }
    all.join(", ")
}

pub fn short(hash: &str) -> &str {
    hash.get(..12).unwrap_or(hash)
}

/// The start of a text, on one line.
pub fn excerpt(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(110) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// Spells out control characters, so that text from a file cannot drive the terminal.
pub fn escape_controls(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() && !matches!(character, '\n' | '\t') {
            true => plain.extend(character.escape_default()),
            false => plain.push(character),
        }
    }
    plain
}
