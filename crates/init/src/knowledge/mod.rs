//! Makes a `knowledge` task from passages, and the probes of what they say.

mod documents;
mod passages;
mod years;

use datapalate_lab::cost::{Cost, Size};
use datapalate_records::Error;
use datapalate_render::Question;
use datapalate_tasks::kinds::knowledge::Knowledge;
use datapalate_tasks::{Kind, Row, TaskFiles};
use rayon::prelude::*;

use self::passages::{Links, Pool};
use crate::fit::{self, Fit};
use crate::intake::Intake;
use crate::shaping::{TYPICAL_ROWS, cautions, fit_groups, hidden_split, number};
use crate::{NewTask, Request, folder, splitting};

pub use self::years::year_probes;

const BYTES_PER_TOKEN: usize = 4;

pub fn init(mut request: Request) -> Result<NewTask, Error> {
    if request.corrupt.is_some() {
        return Err(Error::Input(
            "a knowledge task's pool holds passages, and no rows to spoil; leave out --corrupt"
                .into(),
        ));
    }
    let (kind, mut intake, mut notes) = (&Knowledge, Intake::default(), Vec::new());
    let pool = Pool::read(&request, &mut intake, &mut notes)?;
    let eval = intake.read(kind, "eval", &request.eval, &request.map)?;
    let hidden = intake.read(kind, "hidden", &request.hidden, &request.map)?;
    folder::name_files(&mut request.spec.data, !pool.rows.is_empty(), false, !hidden.is_empty());
    request.spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;

    let (cost, checker) = (Cost::of(&request.spec)?, fit::widest_checker(&request)?);
    let (scoring, mut fit) = (request.spec.scoring.clone(), Fit::new(&checker, &request));
    let question = |row: &Row| kind.question(&checker.renderer, row, &scoring);
    let is_answerable = |row: &Row| fit::of_item(&checker, row, &scoring);
    let links = Links::find(&pool, &eval, request.group.as_deref());
    let is_linked = |row: &Row| links.as_ref().map_or(Ok(()), |links| links.check(row));
    let eval = intake.keep("eval", eval, &mut fit, |row| is_linked(row).and(is_answerable(row)))?;
    let hidden = intake.keep("hidden", hidden, &mut fit, is_answerable)?;

    request.group = request.group.or(links.as_ref().and_then(Links::grouping));
    let split = splitting::split(kind, Vec::new(), eval, &request, &mut notes)?;
    let mut rows =
        TaskFiles { feedback: split.feedback, target: split.target, ..TaskFiles::default() };
    rows.hidden = hidden_split(kind, hidden, &rows, &request, &mut notes)?;
    number(&mut rows.feedback, "feedback");
    number(&mut rows.target, "target");
    number(&mut rows.hidden, "hidden");
    notes.extend(cautions(&request.spec, &rows));

    let mut spec = request.spec;
    fit.note_made("pool", &pool.rows, |_| true)?;
    notes.extend(fit.settle(&mut spec.recipe)?);
    notes.extend(fit_groups(&mut spec, pool.rows.len())?);
    if let Some(links) = &links {
        rows.sources = links.sources(&pool, rows.feedback.iter().chain(&rows.target));
        spec.data.sources = Some(folder::file_name("sources"));
        notes.push(format!(
            "By the column `{}`, the probes draw on {} passages, and agents are told which",
            links.column,
            rows.sources.len()
        ));
    } else if !pool.rows.is_empty() {
        notes.push(
            "No column of the probes names a passage, so agents are not told which passages \
             matter; --group names one that holds a passage's id, title or file"
                .into(),
        );
    }
    rows.pool = pool.rows;

    let items: Vec<&Row> = rows.feedback.iter().chain(&rows.target).chain(&rows.hidden).collect();
    let questions: Vec<Question> =
        items.par_iter().map(|row| question(row)).collect::<Result<_, _>>()?;
    let trial_rows = spec.budget.rows_per_dataset.unwrap_or(TYPICAL_ROWS);
    let trial_seconds = seconds(&cost, &questions, &rows.pool, trial_rows);

    folder::write(&request.folder, &spec, kind, &rows, &intake.left_out)?;
    Ok(NewTask {
        sources: intake.sources.clone(),
        grouped_by: split.grouped_by,
        notes,
        left_out: intake.rows_left_out(),
        trial_rows,
        trial_seconds: Some(trial_seconds),
        ..NewTask::of(request.folder, spec, &rows)
    })
}

/// The time of a trial whose rows are as long as the probes, and whose teacher reads a passage too.
fn seconds(cost: &Cost, probes: &[Question], pool: &[Row], rows: usize) -> f64 {
    let all = Size::of_questions(probes);
    let [tokens, supervised] =
        [all.tokens, all.supervised].map(|total| total * rows / probes.len().max(1));
    let bytes: usize = pool.iter().map(|row| Knowledge.request(row).len()).sum();
    let contexts = bytes / pool.len().max(1) * rows / BYTES_PER_TOKEN;
    cost.forward(contexts + tokens)
        + cost.training(Size { sequences: rows, tokens, supervised, opening: 0 })
        + cost.evaluation(all, true, true)
}
