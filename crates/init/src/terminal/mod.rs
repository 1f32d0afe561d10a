//! `init --kind terminal`: trajectories to choose from, and folders of Harbor tasks to score on.

mod frame;
mod harbor;

use std::collections::HashSet;

use datapalate_lab::cost::{Cost, Size};
use datapalate_records::Error;
use datapalate_tasks::kinds::terminal::{ATTEMPTS, Terminal};
use datapalate_tasks::{Checker, Kind, Protocol, Row, TaskFiles, corrupt, normalised, rng, subset};

use self::frame::Frame;
use self::harbor::Reader;
use crate::fit::{self, Fit};
use crate::intake::Intake;
use crate::shaping::{
    TYPICAL_ROWS, allow_thinking, cautions, fit_groups, is_corrupted, number, typical_dataset,
};
use crate::splitting::refuse_too_few;
use crate::{NewTask, Request, folder};

/// For a reply, where there is no pool to show how long one is.
const USUAL_TOKENS: usize = 256;
const FEEDBACK_EVERY: usize = 5;

pub fn init(mut request: Request) -> Result<NewTask, Error> {
    let (kind, mut intake, mut notes) = (&Terminal, Intake::default(), Vec::new());
    let (seed, is_rank) = (request.spec.data.seed, request.spec.protocol == Protocol::Rank);
    let (has_pool, has_hidden) = (!request.pool.is_empty(), !request.hidden.is_empty());
    folder::name_files(&mut request.spec.data, has_pool, request.corrupt.is_some(), has_hidden);
    request.spec.data.feedback.take_if(|_| is_rank);
    request.spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;
    Cost::of(&request.spec)?;
    let pool = intake.read(kind, "pool", &request.pool, &request.map)?;
    notes.extend(allow_thinking(&mut request.spec.recipe, &pool));
    let checker = fit::widest_checker(&request)?;
    let (limit, mut fit) = (checker.recipe.max_tokens, Fit::new(&checker, &request));
    let pool = intake.keep("pool", pool, &mut fit, |row| fit::of_row(&checker, row))?;
    let mut pool: Vec<Row> = pool.into_iter().map(|case| Row { group: None, ..case.row }).collect();
    let reply_tokens = match request.max_new_tokens {
        Some(tokens) => tokens,
        None => longest_reply(&checker, &pool)?.min(limit / 2),
    };
    let frame = Frame::of(&pool);
    if frame.before.is_empty() {
        notes.push(
            "The pool has no Terminus prompt, so the model gets each instruction bare".into(),
        );
    }

    let reader = Reader { checker: &checker, frame, reply_tokens };
    let mut asked = HashSet::new();
    let mut read = |role, sources: &[String], most| {
        let tasks = reader.read(role, sources, &mut intake, &mut fit, &mut notes)?;
        let fresh = tasks.iter().filter(|task| asked.insert(normalised(&kind.request(task))));
        let used: Vec<Row> =
            subset(fresh, most, &mut rng(role, &[seed])).into_iter().cloned().collect();
        if used.len() < tasks.len() {
            notes.push(format!(
                "{} tasks of --{role} repeat an instruction or are beyond --{role}-rows, and are not used",
                tasks.len() - used.len()
            ));
        }
        Ok::<_, Error>(used)
    };
    let mut target = read("eval", &request.eval, request.eval_rows)?;
    let hidden = read("hidden", &request.hidden, request.hidden_rows)?;
    let shown = if is_rank { 0 } else { (target.len() / FEEDBACK_EVERY).max(2).min(target.len()) };
    let feedback: Vec<Row> = target.drain(..shown).collect();
    for (name, split, is_due) in [
        ("target", &target, true),
        ("feedback", &feedback, !is_rank),
        ("hidden", &hidden, has_hidden),
    ] {
        if is_due {
            let causes = String::from_iter(notes.iter().map(|note| format!("\n  {note}")));
            refuse_too_few(name, split)
                .map_err(|error| Error::Input(format!("{error}{causes}")))?;
        }
    }

    let given = pool.len();
    pool.retain(|row| !asked.contains(&normalised(&kind.request(row))));
    if pool.is_empty() && has_pool {
        let fault = "every trajectory of the pool is of an evaluation task; give a pool of others";
        return Err(Error::Input(fault.into()));
    }
    if pool.len() < given {
        notes.push(format!(
            "{} trajectories are of an evaluation task, and are not used",
            given - pool.len()
        ));
    }
    number(&mut pool, "pool");
    let mut rows = TaskFiles { pool, feedback, target, hidden, ..TaskFiles::default() };
    if let Some(share) = request.corrupt {
        (rows.pool, rows.labels) =
            corrupt(kind, &rows.pool, &[], share, &mut rng("corrupt", &[seed]));
    }

    let mut spec = request.spec;
    if rows.labels.iter().all(|label| label.operators.is_empty()) {
        (rows.labels, spec.data.labels) = (Vec::new(), None);
    }
    spec.recipe.decoding.max_new_tokens = reply_tokens;
    fit.note_made("corrupted pool", &rows.pool, |place| is_corrupted(&rows, place))?;
    notes.extend(fit.settle(&mut spec.recipe)?);
    notes.extend(fit_groups(&mut spec, rows.pool.len())?);
    notes.extend(cautions(&spec, &rows));
    spec.fault().map_or(Ok(()), |fault| Err(Error::Input(fault)))?;

    // Each attempt is taken to be as long as a trajectory of the pool.
    let like = if has_pool { &rows.pool } else { &rows.target };
    let trial_rows = spec.budget.rows_per_dataset.unwrap_or(TYPICAL_ROWS).min(like.len());
    let items = rows.feedback.len() + rows.target.len() + rows.hidden.len();
    let (cost, attempts): (_, Size) =
        (Cost::of(&spec)?, typical_dataset(&checker, like, ATTEMPTS * items)?);
    let trial_seconds = cost.training(typical_dataset(&checker, like, trial_rows)?)
        + cost.evaluation(attempts, true, true);
    folder::write(&request.folder, &spec, kind, &rows, &intake.left_out)?;
    Ok(NewTask {
        sources: intake.sources.clone(),
        notes,
        left_out: intake.rows_left_out(),
        trial_rows,
        trial_seconds: Some(trial_seconds),
        ..NewTask::of(request.folder, spec, &rows)
    })
}

/// A trained model's replies are as long as the pool's, and one that is cut off ends its attempt.
fn longest_reply(checker: &Checker, pool: &[Row]) -> Result<usize, Error> {
    let mut longest = None;
    for row in subset(pool, TYPICAL_ROWS, &mut rng("typical", &[])) {
        for example in Terminal.examples(&checker.renderer, row)?.examples {
            longest = longest.max(
                example.supervised.split(|is_supervised| !is_supervised).map(<[_]>::len).max(),
            );
        }
    }
    Ok(longest.map_or(USUAL_TOKENS, |tokens| tokens + tokens / 4))
}
