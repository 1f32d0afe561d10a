//! Validates a dataset and counts what would be trained on, streaming.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use datapalate_data::{ColumnMap, Problem};
use datapalate_render::{Example, Rendered};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::bounds::Bounds;
use crate::checker::{IN_TASK_FILE, Length, Overrun};
use crate::claim::Claim;
use crate::dataset::{NOTHING_SUPERVISED, examples, supervised_tokens};
use crate::{
    Checker, Dataset, Error, Loss, Problems, Reading, Role, Row, TaskFiles, classes, composed,
};

/// Rows that are rendered side by side.
const ROWS_AT_ONCE: usize = 256;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Statistics {
    /// Those that are valid.
    pub rows: usize,
    pub layouts: BTreeMap<String, usize>,
    pub categories: BTreeMap<String, usize>,
    /// Those that have something in them, and are no part of what is trained on.
    pub unused_columns: BTreeSet<String>,
    /// The rows that the file itself marks as no examples, by the reason.
    pub left_out: BTreeMap<String, usize>,
    /// Rows that repeat an earlier one but for the id.
    pub duplicate_rows: usize,
    /// Rows that give another answer to the request of an earlier one, where only one can be right.
    pub contradictions: usize,
    pub examples: usize,
    pub tokens: usize,
    pub supervised_tokens: usize,
    pub longest_example: usize,
    /// Rows that would lose some of their tokens, and those that would lose every supervised one.
    pub cut_rows: usize,
    pub dropped_rows: usize,
    pub cut_tokens: usize,
    pub removed_reasoning_tokens: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub valid: bool,
    #[serde(flatten)]
    pub statistics: Statistics,
    /// Of every example's ids and mask, in order, each followed by its teacher's or its class.
    pub tokens_sha256: String,
    pub errors: Vec<Problem>,
    pub error_count: usize,
    pub warnings: Vec<Problem>,
    pub warning_count: usize,
    pub shown: Vec<Shown>,
}

/// One example as the model sees it.
#[derive(Clone, Debug, Serialize)]
pub struct Shown {
    pub line: usize,
    pub spans: Vec<Span>,
    /// Under distillation, what the teacher reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teacher: Option<Vec<Span>>,
    /// For a classifier, what it is to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Span {
    pub text: String,
    pub supervised: bool,
}

/// What has been seen so far.
#[derive(Default)]
struct Tally {
    statistics: Statistics,
    tokens: Sha256,
    contents: HashSet<u64>,
    /// For each request, its first answer and the line of that.
    claims: HashMap<u64, (u64, usize)>,
    errors: Problems,
    warnings: Problems,
    overrun: Overrun,
    shown: Vec<Shown>,
}

/// A valid row, with all that can be worked out from it alone.
struct ValidRow {
    read: datapalate_data::Row,
    row: Row,
    rendered: Rendered,
    length: Length,
    teacher: Option<Example>,
    warning: Option<Problem>,
    content: u64,
    claim: Option<Claim>,
}

impl Checker {
    /// Keeps no row, so it takes any size. `show` is how many rows to write out. With a task's
    /// files, the kind's rules across rows are checked too.
    pub fn check(
        &self,
        files: Option<&TaskFiles>,
        source: &str,
        map: &ColumnMap,
        most_rows: Option<usize>,
        show: usize,
    ) -> Check {
        self.scan(files, source, map, most_rows, show, drop)
    }

    /// A valid dataset with its check, or else the problems as an error.
    pub fn load(
        &self,
        files: Option<&TaskFiles>,
        source: &str,
        map: &ColumnMap,
        most_rows: Option<usize>,
    ) -> Result<(Dataset, Check), Error> {
        let mut rows = Vec::new();
        let check = self.scan(files, source, map, most_rows, 0, |row| {
            if most_rows.is_none_or(|most| rows.len() < most) {
                rows.push(row);
            }
        });
        Problems { first: check.errors.clone(), count: check.error_count }.into_result()?;
        Ok((self.dataset(rows)?, check))
    }

    fn scan(
        &self,
        files: Option<&TaskFiles>,
        source: &str,
        map: &ColumnMap,
        most_rows: Option<usize>,
        show: usize,
        mut keep: impl FnMut(Row),
    ) -> Check {
        let mut tally = Tally { overrun: Overrun::of(self.recipe.max_tokens), ..Tally::default() };
        let mut rules = files.and_then(|files| self.kind.rules(files));
        // What is not bound by the budget's rows is not bound by the rest of it either.
        let bounds = most_rows.map(|_| Bounds::new(self.kind, &self.budget, files));
        let mut obeying = |examined: ValidRow| {
            let verdict = rules.as_mut().map_or(Ok(()), |rules| rules(&examined.row));
            let verdict = verdict.and(bounds.as_ref().map_or(Ok(()), |it| it.hold(&examined.row)));
            verdict.map_err(|problem| problem.at(&examined.read.file, examined.read.line))?;
            Ok(examined)
        };
        match Reading::all(self.kind, Role::Dataset, source, map) {
            Err(problem) => tally.errors.push(problem),
            Ok(readings) => {
                let mut readings = readings.peekable();
                while readings.peek().is_some() {
                    let mut some: Vec<_> = readings.by_ref().take(ROWS_AT_ONCE).collect();
                    some.retain(|reading| {
                        !reading.as_ref().is_ok_and(|reading| {
                            reading.count_if_left_out(&mut tally.statistics.left_out)
                        })
                    });
                    for examined in
                        some.into_par_iter().map(|r| self.examine(r?)).collect::<Vec<_>>()
                    {
                        match examined
                            .and_then(&mut obeying)
                            .and_then(|examined| self.count(examined, show, &mut tally))
                        {
                            Ok(row) => keep(row),
                            Err(problem) => tally.errors.push(problem),
                        }
                    }
                }
            }
        }
        self.conclude(tally, files, source, most_rows)
    }

    fn examine(&self, Reading { read, row }: Reading) -> Result<ValidRow, Problem> {
        let row = row?;
        let here = |error: Error| Problem::new(error.to_string()).at(&read.file, read.line);
        let rendered = self.kind.examples(&self.renderer, &row).map_err(here)?;
        let length = self.length(&row, &rendered).map_err(here)?;
        let is_taught = self.loss == Loss::Distillation && !rendered.examples.is_empty();
        let teacher = is_taught.then(|| self.kind.teacher(&self.renderer, &row).map_err(here));
        let teacher = teacher.transpose()?;
        let content = composed(&Value::from(self.kind.fields(&row)).to_string());
        let content = BuildHasherDefault::<DefaultHasher>::default().hash_one(content);
        Ok(ValidRow {
            warning: self.kind.warning(&row),
            claim: Claim::of(self.kind, &row),
            read,
            row,
            rendered,
            length,
            teacher,
            content,
        })
    }

    fn count(&self, examined: ValidRow, show: usize, tally: &mut Tally) -> Result<Row, Problem> {
        let ValidRow { read, row, rendered, length, teacher, warning, content, claim } = examined;
        let (statistics, here) =
            (&mut tally.statistics, |problem: Problem| problem.at(&read.file, read.line));
        let spans = |example: &Example| {
            let spans = self.renderer.spans(example);
            let spans = spans.map_err(|error| here(Problem::new(error.to_string())))?.into_iter();
            Ok::<_, Problem>(spans.map(|(text, supervised)| Span { text, supervised }).collect())
        };
        for example in rendered.examples.iter().filter(|_| statistics.rows < show) {
            let (spans, teacher) = (spans(example)?, teacher.as_ref().map(spans).transpose()?);
            tally.shown.push(Shown {
                line: read.line,
                spans,
                teacher,
                label: row.class().map(String::from),
            });
        }
        warning.into_iter().for_each(|warning| tally.warnings.push(here(warning)));
        if let Some(Claim { request, answer }) = claim {
            let (first, line) = *tally.claims.entry(request).or_insert((answer, read.line));
            if first != answer {
                statistics.contradictions += 1;
                let message = format!(
                    "the row contradicts line {line}, which has the same request and another answer"
                );
                tally.warnings.push(here(Problem::new(message)));
            }
        }
        if rendered.cut_tokens > 0 || length.overflow.is_some() {
            let (count, fate) = match rendered.examples.is_empty() {
                true => (&mut statistics.dropped_rows, "nothing of it is trained on"),
                false => (&mut statistics.cut_rows, "its end is cut off"),
            };
            *count += 1;
            if self.cuts() {
                let message =
                    format!("the row is longer than {} tokens, so {fate}", self.recipe.max_tokens);
                tally.warnings.push(here(length.overflow.unwrap_or(Problem::new(message))));
            } else {
                tally.overrun.note(length, self, here);
            }
        }
        statistics.unused_columns.extend(read.unused.iter().cloned());
        statistics.rows += 1;
        *statistics.layouts.entry(read.layout.to_string()).or_default() += 1;
        *statistics.categories.entry(row.category.clone()).or_default() += 1;
        statistics.duplicate_rows += usize::from(!tally.contents.insert(content));
        statistics.cut_tokens += rendered.cut_tokens;
        statistics.removed_reasoning_tokens += rendered.removed_reasoning_tokens;

        let examples = examples(rendered);
        statistics.examples += examples.len();
        statistics.supervised_tokens += supervised_tokens(&examples);
        for example in &examples {
            statistics.tokens += example.tokens.len();
            statistics.longest_example = statistics.longest_example.max(example.tokens.len());
            tally.tokens.update(bytes(&example.tokens, &example.supervised));
        }
        if let Some(Example { tokens, supervised }) = &teacher {
            tally.tokens.update(bytes(tokens, supervised));
        }
        row.class().into_iter().for_each(|class| tally.tokens.update(classes::key(class)));
        Ok(row)
    }

    fn conclude(
        &self,
        tally: Tally,
        files: Option<&TaskFiles>,
        source: &str,
        most_rows: Option<usize>,
    ) -> Check {
        let Tally { statistics, tokens, mut errors, mut warnings, overrun, shown, .. } = tally;
        let Statistics { rows, duplicate_rows, removed_reasoning_tokens, .. } = statistics;
        let whole = |message: String| Problem::in_file(source, message);
        if let Some(advice) = overrun.advice(self, IN_TASK_FILE) {
            errors.extend(overrun.rows);
            errors.lead_with(whole(advice));
        }
        match self.kind.review(&statistics.categories, files) {
            Ok(_) if rows == 0 => {}
            Ok(found) => found.into_iter().for_each(|warning| warnings.lead_with(whole(warning))),
            Err(fault) => errors.lead_with(whole(fault)),
        }
        for note in left_out(&statistics.left_out) {
            if rows == 0 { &mut errors } else { &mut warnings }.lead_with(whole(note));
        }
        if let Some(unused) = unused_columns(&statistics.unused_columns) {
            warnings.lead_with(whole(unused));
        }
        if let Some(most) = most_rows.filter(|most| rows > *most) {
            errors.push(whole(format!(
                "{rows} rows, but a dataset of this task has at most {most}; remove some \
                 (`compare` takes any size)"
            )));
        }
        if errors.count == 0 && statistics.supervised_tokens == 0 {
            errors.push(whole(NOTHING_SUPERVISED.into()));
        }
        if duplicate_rows > 0 {
            warnings.push(whole(format!("{duplicate_rows} of the rows repeat an earlier one")));
        }
        if removed_reasoning_tokens > 0 {
            warnings.push(whole(format!(
                "{removed_reasoning_tokens} tokens of reasoning are hidden from later turns; \
                 each turn is still trained on its own"
            )));
        }
        Check {
            valid: errors.count == 0,
            statistics,
            tokens_sha256: hex::encode(tokens.finalize()),
            errors: errors.first,
            error_count: errors.count,
            warnings: warnings.first,
            warning_count: warnings.count,
            shown,
        }
    }
}

pub fn unused_columns(columns: &BTreeSet<String>) -> Option<String> {
    let names = Vec::from_iter(columns.iter().map(|name| format!("`{name:.40}`")));
    (!names.is_empty()).then(|| format!("the model never sees these columns: {}", names.join(", ")))
}

pub fn left_out(reasons: &BTreeMap<String, usize>) -> impl Iterator<Item = String> {
    reasons.iter().map(|(reason, rows)| format!("{rows} rows are left out: they {reason}"))
}

fn bytes(tokens: &[u32], supervised: &[bool]) -> Vec<u8> {
    let mut bytes = (tokens.len() as u64).to_le_bytes().to_vec();
    bytes.extend(tokens.iter().flat_map(|token| token.to_le_bytes()));
    bytes.extend(supervised.iter().map(|supervised| u8::from(*supervised)));
    bytes
}
