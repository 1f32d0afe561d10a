//! Holds rows to a recipe: which would lose tokens, and the limit that would fit them.

use std::collections::HashSet;
use std::sync::OnceLock;

use datapalate_data::Problem;
use datapalate_render::{Rendered, Renderer};
use rayon::prelude::*;

use crate::{Budget, Error, Kind, LongRows, Loss, Problems, Recipe, Row, Spec, TaskFiles, model};

pub struct Checker {
    pub kind: &'static dyn Kind,
    pub renderer: Renderer,
    pub recipe: Recipe,
    pub(crate) loss: Loss,
    most_tokens: OnceLock<usize>,
    pub(crate) budget: Budget,
}

/// What a row needs, to be trained on or scored whole.
#[derive(Clone, Debug, Default)]
pub struct Length {
    /// Of its longest sequence. Beyond the model's context, only that it is beyond.
    pub tokens: usize,
    /// What no `max_tokens` would save.
    pub overflow: Option<Problem>,
}

/// The rows that are longer than a limit.
#[derive(Default)]
pub struct Overrun {
    limit: usize,
    /// Of all rows, those that fit too.
    pub longest: usize,
    pub rows: Problems,
    /// One file may be both the pool and the items.
    places: HashSet<(Option<String>, Option<usize>)>,
}

/// How a user raises the limit, and how they ask for cutting.
pub type Remedies = [&'static str; 2];
pub const IN_TASK_FILE: Remedies =
    ["`recipe.max_tokens` in task.toml", "set `recipe.long_rows = \"cut\"` in task.toml"];

impl Overrun {
    pub fn of(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// `place` says where the row is.
    pub fn note(&mut self, length: Length, checker: &Checker, place: impl Fn(Problem) -> Problem) {
        let Length { tokens, overflow } = length;
        self.longest = self.longest.max(tokens);
        let too_long = (tokens > self.limit).then(|| match checker.most_tokens() {
            most if tokens > most => Problem::new(format!("the row has more than {most} tokens")),
            _ => Problem::new(format!("the row has {tokens} tokens")),
        });
        if let Some(problem) = too_long.or(overflow).map(place)
            && self.places.insert((problem.file.clone(), problem.line))
        {
            self.rows.push(problem);
        }
    }

    /// What to do about the rows, if there are any.
    pub fn advice(&self, checker: &Checker, [limit_key, cutting]: Remedies) -> Option<String> {
        let Self { limit, longest, rows: Problems { count: count @ 1.., .. }, .. } = self else {
            return None;
        };
        let (most, rows) = (checker.most_tokens(), if *count == 1 { "row" } else { "rows" });
        let fix = if *longest > most {
            let context = model::context(&checker.recipe);
            format!(", and the model reads no more than {context}. Shorten or remove them")
        } else if longest > limit {
            format!(" to the limit of {limit}. To fit them all, raise {limit_key} to {longest}")
        } else {
            ". Shorten or remove them".into()
        };
        Some(format!("{count} {rows} would lose tokens{fix}; to train on what fits, {cutting}"))
    }

    pub fn refuse(&self, checker: &Checker, remedies: Remedies) -> Result<(), Error> {
        let Some(advice) = self.advice(checker, remedies) else { return Ok(()) };
        let rows = String::from_iter(self.rows.first.iter().map(|row| format!("\n  {row}")));
        let more = if self.rows.count > self.rows.first.len() { "\n  …" } else { "" };
        Err(Error::Input(format!("{advice}{rows}{more}")))
    }
}

/// Names a row that no longer knows its file.
pub fn among(whole: &str, place: usize, row: &Row, problem: Problem) -> Problem {
    let id = row.id.as_ref().map(|id| format!(" (`{id:.60}`)")).unwrap_or_default();
    Problem { file: Some(format!("row {} of the {whole}{id}", place + 1)), ..problem }
}

impl Checker {
    /// Needs the model's tokenizer, and not its weights.
    pub fn new(spec: &Spec) -> Result<Self, Error> {
        let (kind, renderer) = (spec.kind()?, model::renderer(spec)?);
        let (recipe, budget) = (spec.recipe.clone(), spec.budget.clone());
        let loss = recipe.loss.unwrap_or(kind.info().losses[0]);
        Ok(Self { kind, renderer, recipe, loss, most_tokens: OnceLock::new(), budget })
    }

    pub fn cuts(&self) -> bool {
        self.recipe.long_rows == LongRows::Cut
    }

    /// The model's context, or the recipe's limit if that is more.
    pub fn most_tokens(&self) -> usize {
        *self.most_tokens.get_or_init(|| model::context(&self.recipe).max(self.recipe.max_tokens))
    }

    /// `rendered` is the row under the recipe's limit.
    pub fn length(&self, row: &Row, rendered: &Rendered) -> Result<Length, Error> {
        let longest = |rendered: &Rendered| {
            rendered.examples.iter().map(|example| example.tokens.len()).max()
        };
        let tokens = match rendered.cut_tokens {
            // A document for pre-training is packed, and so fits any limit.
            0 => longest(rendered).min(Some(self.recipe.max_tokens)),
            // No limit has to be named for it.
            _ if self.cuts() => Some(self.recipe.max_tokens + 1),
            _ => {
                match self.kind.examples(&self.renderer.with_max_tokens(self.most_tokens()), row)? {
                    whole if whole.cut_tokens == 0 => longest(&whole),
                    _ => Some(self.most_tokens() + 1),
                }
            }
        };
        let overflow = self.kind.overflow(&self.renderer, row, self.loss)?;
        Ok(Length { tokens: tokens.unwrap_or(0), overflow })
    }

    /// Each row's length when an agent or a reference takes it as it is.
    pub fn lengths_as_chosen(&self, rows: &[Row]) -> Result<Vec<Length>, Error> {
        let length = |row| {
            let row = self.kind.shortened(&self.renderer, self.kind.as_chosen(row))?;
            self.length(&row, &self.kind.examples(&self.renderer, &row)?)
        };
        rows.par_iter().map(length).collect()
    }

    /// Refuses a task whose own rows would be cut, before anything is drawn from them.
    pub fn refuse_long_pool(&self, files: &TaskFiles) -> Result<(), Error> {
        self.refuse_long(&[
            ("pool", &files.pool),
            ("corpus", &files.corpus),
            ("oracle", &files.oracle),
        ])
    }

    /// Each list of rows comes with its name.
    pub fn refuse_long(&self, lists: &[(&str, &[Row])]) -> Result<(), Error> {
        if self.cuts() {
            return Ok(());
        }
        let mut overrun = Overrun::of(self.recipe.max_tokens);
        for (name, rows) in lists {
            for (place, length) in self.lengths_as_chosen(rows)?.into_iter().enumerate() {
                overrun.note(length, self, |problem| among(name, place, &rows[place], problem));
            }
        }
        overrun.refuse(self, IN_TASK_FILE)
    }
}
