//! Makes a task whose pool rows and evaluation items are alike: conversations, or labelled texts.

use datapalate_lab::cost::{Cost, Size};
use datapalate_records::Error;
use datapalate_render::Question;
use datapalate_tasks::kinds::chat::Chat;
use datapalate_tasks::{
    Checker, Kind, Metric, Row, TaskFiles, Test, columns, corrupt, kind_named, rng, words,
};
use rayon::prelude::*;

use crate::fit::{self, Fit};
use crate::intake::{Candidate, Intake};
use crate::shaping::{
    TYPICAL_ROWS, allow_thinking, cautions, fit_groups, hidden_split, is_corrupted, number,
    typical_dataset,
};
use crate::{NewTask, Request, folder, labels, splitting};

/// A small encoder reads so many words in a quarter of the time that it takes to train.
const CHEAP_WORDS: usize = 100_000;

/// The most tokens that a model has to write at once, given the rows and the items' questions.
pub type Longest = fn(&Checker, &TaskFiles, &[Question]) -> Result<usize, Error>;

pub fn longest_answer(questions: &[Question]) -> usize {
    questions.iter().map(|question| question.answer.len()).max().unwrap_or(0)
}

pub fn from_like_rows(mut request: Request, longest: Longest) -> Result<NewTask, Error> {
    let (kind, seed) = (kind_named(&request.spec.kind)?, request.spec.data.seed);
    let (mut intake, mut notes) = (Intake::default(), Vec::new());
    let mut pool = intake.read(kind, "pool", &request.pool, &request.map)?;
    let mut eval = intake.read(kind, "eval", &request.eval, &request.map)?;
    let mut hidden = intake.read(kind, "hidden", &request.hidden, &request.map)?;
    if kind.info().test == Test::Metric && request.spec.scoring.metric.is_none() {
        let (metric, reason) =
            Chat::fitting_metric(&Vec::from_iter(eval.iter().map(|item| &item.row)));
        request.spec.scoring.metric = Some(metric);
        notes.push(format!("{reason}; --metric chooses another score"));
    }
    if kind.info().test == Test::Classes {
        notes.extend(labels::settle([&mut pool, &mut eval, &mut hidden], &mut request)?);
        if request.fits_eval_rows {
            request.eval_rows = request.eval_rows.max(cheap_items(kind, &eval));
        }
    }
    if kind.info().test == Test::Dialogue {
        notes.extend(allow_thinking(&mut request.spec.recipe, &pool));
    }
    folder::name_files(
        &mut request.spec.data,
        !pool.is_empty(),
        request.corrupt.is_some(),
        !hidden.is_empty(),
    );
    request.spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;

    Cost::of(&request.spec)?;
    let (checker, scoring) = (fit::widest_checker(&request)?, request.spec.scoring.clone());
    let mut fit = Fit::new(&checker, &request);
    let question = |row: &Row| kind.question(&checker.renderer, row, &scoring);
    let is_answerable = |row: &Row| fit::of_item(&checker, row, &scoring);
    let pool = intake.keep("pool", pool, &mut fit, |row| fit::of_row(&checker, row))?;
    let eval = intake.keep("eval", eval, &mut fit, is_answerable)?;
    let hidden = intake.keep("hidden", hidden, &mut fit, is_answerable)?;

    let records = Vec::from_iter(eval.iter().map(|item| (&item.row, &item.read.fields)));
    let columns = columns::jsonl(kind, &records);
    let split = splitting::split(kind, pool, eval, &request, &mut notes)?;
    let mut rows = TaskFiles {
        pool: split.pool,
        feedback: split.feedback,
        target: split.target,
        ..TaskFiles::default()
    };
    rows.hidden = hidden_split(kind, hidden, &rows, &request, &mut notes)?;
    for (name, part) in [
        ("pool", &mut rows.pool),
        ("feedback", &mut rows.feedback),
        ("target", &mut rows.target),
        ("hidden", &mut rows.hidden),
    ] {
        number(part, name);
    }
    if let Some(share) = request.corrupt {
        (rows.pool, rows.labels) =
            corrupt(kind, &rows.pool, &rows.pool, share, &mut rng("corrupt", &[seed]));
    }
    if rows.labels.iter().all(|label| label.operators.is_empty()) {
        rows.labels.clear();
    }
    fit.note_made("corrupted pool", &rows.pool, |place| is_corrupted(&rows, place))?;
    notes.extend(fit.settle(&mut request.spec.recipe)?);
    notes.extend(fit_groups(&mut request.spec, rows.pool.len())?);
    let spec = &request.spec;
    notes.extend(cautions(spec, &rows));

    let items: Vec<&Row> = rows.feedback.iter().chain(&rows.target).chain(&rows.hidden).collect();
    let questions: Vec<Question> =
        items.par_iter().map(|row| question(row)).collect::<Result<_, _>>()?;
    checker.refuse_unreadable_replies(spec, &rows.target)?;
    let longest = longest(&checker, &rows, &questions)?;
    let trial_rows = match rows.pool.len() {
        0 => TYPICAL_ROWS,
        pool => spec.budget.rows_per_dataset.unwrap_or(pool).min(pool),
    };
    let typical = typical_dataset(
        &checker,
        if rows.pool.is_empty() { &rows.target } else { &rows.pool },
        trial_rows,
    )?;
    let mut spec = request.spec;
    spec.data.labels.take_if(|_| rows.labels.is_empty());
    spec.recipe.decoding.max_new_tokens =
        request.max_new_tokens.unwrap_or(match spec.scoring.metric {
            // A program may accept answers that look nothing like the gold ones.
            Some(Metric::Command) => (2 * longest).max(256),
            _ => longest + 8,
        });
    if spec.recipe.decoding.max_new_tokens < longest && spec.scoring.generates() {
        notes.push(format!(
            "The longest gold answer has {longest} tokens, more than --max-new-tokens lets a \
             model write"
        ));
    }
    spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;
    let cost = Cost::of(&spec)?;

    folder::write(&request.folder, &spec, kind, &rows, &intake.left_out)?;
    if !columns.is_empty() {
        fs_err::write(request.folder.join(columns::FILE), columns)?;
    }
    Ok(NewTask {
        sources: intake.sources.clone(),
        grouped_by: split.grouped_by,
        notes,
        left_out: intake.rows_left_out(),
        trial_rows,
        trial_seconds: Some(
            cost.training(typical) + cost.evaluation(Size::of_questions(&questions), true, true),
        ),
        ..NewTask::of(request.folder, spec, &rows)
    })
}

/// As many items as have [`CHEAP_WORDS`] in all, if a classifier only has to read them.
fn cheap_items(kind: &dyn Kind, eval: &[Candidate]) -> usize {
    let all: usize = eval.iter().map(|item| words(&kind.request(&item.row)).count()).sum();
    CHEAP_WORDS * eval.len() / all.max(1)
}
