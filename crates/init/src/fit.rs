//! Fits the recipe's length limit to the rows, or refuses those that it cannot hold.

use datapalate_data::Problem;
use datapalate_records::Error;
use datapalate_render::Question;
use datapalate_tasks::checker::{Length, Overrun, Remedies, among};
use datapalate_tasks::{Checker, LongRows, Recipe, Row, Scoring, Spec, Test, model};

use crate::Request;

const BY_FLAG: Remedies = ["--max-tokens", "add --long-rows cut"];
/// A fitted limit is a multiple of this.
const STEP: usize = 256;

pub struct Fit<'a> {
    checker: &'a Checker,
    overrun: Overrun,
    /// Absent if the user gave the limit.
    least: Option<usize>,
}

/// A checker whose limit is the user's or, without one, the highest that may be chosen.
pub fn widest_checker(request: &Request) -> Result<Checker, Error> {
    let Spec { recipe, .. } = &request.spec;
    let (context, only_reads) = (model::context(recipe), request.spec.kind()?.info().only_reads());
    let max_tokens = match (request.fits_max_tokens, only_reads) {
        (true, true) => context,
        (true, false) => context.max(recipe.max_tokens),
        (false, true) if recipe.max_tokens > context => {
            return Err(Error::Input(format!(
                "the model reads no more than {context} tokens; lower --max-tokens to that"
            )));
        }
        (false, _) => recipe.max_tokens,
    };
    Ok(Checker::new(&Spec {
        recipe: Recipe { max_tokens, ..recipe.clone() },
        ..request.spec.clone()
    })?)
}

/// An error says why the row does not suit the task.
pub fn of_row(checker: &Checker, row: &Row) -> Result<Length, String> {
    let rendered =
        checker.kind.examples(&checker.renderer, row).map_err(|cause| cause.to_string())?;
    if checker.cuts() && rendered.examples.is_empty() {
        let limit = checker.recipe.max_tokens;
        return Err(format!(
            "it has no reply within {limit} tokens; --max-tokens raises the limit"
        ));
    }
    checker.length(row, &rendered).map_err(|cause| cause.to_string())
}

/// A classifier reads an item as it reads a row.
pub fn of_item(checker: &Checker, row: &Row, scoring: &Scoring) -> Result<Length, String> {
    if checker.kind.info().test == Test::Classes {
        return of_row(checker, row);
    }
    let question = checker.kind.question(&checker.renderer, row, scoring);
    let Question { prompt, answer } = question.map_err(|cause| cause.to_string())?;
    of_uncut(checker, prompt.len() + answer.len())
}

/// An item is never cut, so where rows may be, a long one is left out.
pub fn of_uncut(checker: &Checker, tokens: usize) -> Result<Length, String> {
    match checker.recipe.max_tokens {
        limit if checker.cuts() && tokens > limit => {
            Err(format!("it needs {tokens} tokens; --max-tokens raises the limit of {limit}"))
        }
        _ => Ok(Length { tokens, overflow: None }),
    }
}

impl<'a> Fit<'a> {
    /// `checker` is the request's [`widest_checker`].
    pub fn new(checker: &'a Checker, request: &Request) -> Self {
        let least = request.fits_max_tokens.then_some(request.spec.recipe.max_tokens);
        Self { checker, overrun: Overrun::of(checker.recipe.max_tokens), least }
    }

    /// `place` says where the row is.
    pub fn note(&mut self, length: Length, place: impl Fn(Problem) -> Problem) {
        self.overrun.note(length, self.checker, place);
    }

    /// Takes in those of the task's rows, by their places, that were not read as they are.
    pub fn note_made(
        &mut self,
        name: &str,
        rows: &[Row],
        is_made: impl Fn(usize) -> bool,
    ) -> Result<(), Error> {
        let places = Vec::from_iter((0..rows.len()).filter(|place| is_made(*place)));
        let made = Vec::from_iter(places.iter().map(|place| rows[*place].clone()));
        for (place, length) in places.into_iter().zip(self.checker.lengths_as_chosen(&made)?) {
            self.note(length, |problem| among(name, place, &rows[place], problem));
        }
        Ok(())
    }

    /// Sets the limit, and tells what was done.
    pub fn settle(self, recipe: &mut Recipe) -> Result<Vec<String>, Error> {
        let Self { checker, overrun, least } = self;
        if recipe.long_rows == LongRows::Refuse {
            overrun.refuse(checker, BY_FLAG)?;
        }
        let (longest, cut, mut notes) = (overrun.longest, overrun.rows.count, Vec::new());
        if let Some(least) = least {
            // Rows that are mended, or spoilt by `calibrate`, may be somewhat longer.
            let roomy = (longest + longest / 4).next_multiple_of(STEP);
            recipe.max_tokens = roomy.max(least).min(checker.recipe.max_tokens);
            notes.extend((recipe.max_tokens > least).then(|| {
                format!(
                    "The limit is {} tokens, to suit the longest rows; --max-tokens sets another",
                    recipe.max_tokens
                )
            }));
        }
        notes.extend(
            (cut > 0)
                .then(|| format!("{cut} rows lose tokens, as `long_rows = \"cut\"` lets them")),
        );
        Ok(notes)
    }
}
