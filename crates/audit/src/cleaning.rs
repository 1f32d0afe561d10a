//! From a user's file to what is said of each row, and the files that are handed back.

use datapalate_lab::Bench;
use datapalate_records::Error;
use datapalate_records::audit::{AuditedRow, Cause, Detail, Fate, Reason, Tried};
use datapalate_tasks::dataset::examples;
use datapalate_tasks::kinds::retrieval::triplet;
use datapalate_tasks::{KindInfo, Row, Test};
use serde_json::json;

use crate::finding::{LIKELY, quoted};
use crate::trainer::Trainer;
use crate::{Action, Examination, File, Finding, Outputs, Plan, choice, wording};

/// More trusted rows would only take longer.
const MOST_TRUSTED: usize = 2000;
/// So many of the worst rows are shown in full, each with so many that are like it.
const MOST_DETAILED: usize = 2000;
const SIMILAR: usize = 3;
/// A token is marked from this loss, which is a chance of one in fifty.
const UNEXPECTED: f32 = 4.0;

pub struct Cleaned {
    /// One for each of the file's.
    pub rows: Vec<AuditedRow>,
    pub trusted_rows: usize,
    pub plan: String,
    pub tried: Vec<Tried>,
    pub notes: Vec<String>,
    pub outputs: Outputs,
}

pub fn refuse_unsuited(KindInfo { name, test, .. }: KindInfo) -> Result<(), Error> {
    match test {
        Test::Classes | Test::Metric | Test::Calls | Test::Search => Ok(()),
        Test::Options | Test::Dialogue | Test::Shell => Err(Error::Input(format!(
            "`audit` takes tasks of the kinds classification, chat, tool-calls and retrieval, and this \
             one is {name}, whose items are not like its rows. To audit conversations, make a task of \
             them with --kind chat"
        ))),
    }
}

/// Of the task's items, it reads only those of `feedback`.
pub fn clean(bench: &Bench, file: &File, seed: u64) -> Result<Cleaned, Error> {
    let (trainer, feedback) = (Trainer { bench, seed }, &bench.task.rows.feedback);
    let trusted = &feedback[..feedback.len().min(MOST_TRUSTED)];
    let examination =
        Examination::new(bench.task.kind, (&file.rows, file.names()), trusted, &trainer)?;
    let findings = trainer.step("judging the rows", || examination.findings())?;
    let (plan, tried) = choice::chosen(&examination, Plan::usual(&findings), &trainer)?;

    let (mut actions, mut notes) = (plan.actions(&file.rows, &findings), Vec::new());
    let mut unwritten = 0;
    for (at, action) in actions.iter_mut().enumerate() {
        if action.mended().is_some_and(|row| file.fields_of(at, row).is_none()) {
            (*action, unwritten) = (Action::Remove, unwritten + 1);
        }
    }
    if unwritten > 0 {
        notes.push(format!(
            "{unwritten} of the rows were removed and not mended, because their layout has no place for the suggestion."
        ));
    }
    if file.label_columns.len() > 1 && actions.iter().any(|action| action.mended().is_some()) {
        let columns = Vec::from_iter(file.label_columns.iter().map(|name| quoted(name))).join(", ");
        notes.push(format!("These columns say the same, and were changed together: {columns}."));
    }
    notes.extend(unchecked(&file.rows, &findings));
    Ok(Cleaned {
        rows: described(bench, file, &examination, findings, &actions)?,
        outputs: file.outputs(bench, &actions)?,
        trusted_rows: trusted.len(),
        plan: plan.describe(),
        tried,
        notes,
    })
}

fn unchecked(rows: &[Row], findings: &[Finding]) -> Option<String> {
    let rows = Vec::from_iter(rows.iter().zip(findings).filter(|(_, it)| it.is_unchecked));
    let classes =
        std::collections::BTreeSet::from_iter(rows.iter().filter_map(|(row, _)| row.class()));
    let named =
        String::from_iter(classes.iter().take(5).map(|class| format!(" {}", quoted(class))));
    (!rows.is_empty()).then(|| {
        format!(
            "{} of the rows were not checked, because their answer is too rare, in too few groups, or too hard for the model to learn{}{named}{}",
            rows.len(),
            if classes.is_empty() { "" } else { ":" },
            if classes.len() > 5 { " and others." } else { "." }
        )
    })
}

fn described(
    bench: &Bench,
    file: &File,
    examination: &Examination,
    findings: Vec<Finding>,
    actions: &[Action],
) -> Result<Vec<AuditedRow>, Error> {
    let kind = bench.task.kind;
    let answer = |row: &Row| {
        triplet(row).map_or_else(|| kind.answer(row), |it| json!(it.negatives).to_string())
    };
    let left_out = |(at, saved): (usize, &datapalate_data::Row)| AuditedRow {
        file: file.shard(at),
        line: saved.line,
        ..AuditedRow::default()
    };
    let mut rows = Vec::from_iter(file.saved.iter().enumerate().map(left_out));
    for (at, (finding, action)) in findings.into_iter().zip(actions).enumerate() {
        let is_listed = finding.has(Cause::Duplicate) || finding.has(Cause::Contradiction);
        let is_likely = finding.suspicion >= LIKELY && finding.is_doubted();
        let row = &mut rows[file.places[at]];
        row.flagged = is_listed || is_likely || *action != Action::Keep;
        (row.suspicion, row.checked) = (finding.suspicion, !finding.is_unchecked);
        (row.request, row.answer) = (kind.request(&file.rows[at]), kind.answer(&file.rows[at]));
        row.category.clone_from(&file.rows[at].category);
        row.action = match action {
            Action::Keep => Fate::Kept,
            Action::Change(_) => Fate::Changed,
            Action::Remove => Fate::Removed,
        };
        if row.flagged {
            (row.reasons, row.suggestion) =
                (finding.reasons, finding.suggestion.as_ref().map(answer));
        }
    }

    let mut worst =
        Vec::from_iter((0..file.rows.len()).filter(|at| rows[file.places[*at]].flagged));
    worst.sort_by(|a, b| {
        rows[file.places[*b]].suspicion.total_cmp(&rows[file.places[*a]].suspicion)
    });
    worst.truncate(MOST_DETAILED);
    let requests = Vec::from_iter(file.places.iter().map(|place| rows[*place].request.clone()));
    for (at, similar) in worst.iter().zip(wording::likest(&requests, &worst, SIMILAR)) {
        let losses = examination.losses.as_ref().map(|losses| &losses.tokens[*at]);
        let marked = losses
            .map(|losses| marked(bench, &file.rows[*at], losses))
            .transpose()?
            .unwrap_or_default();
        let row = &mut rows[file.places[*at]];
        let words = marked.iter().filter(|(text, is_marked)| *is_marked && !text.trim().is_empty());
        let words = Vec::from_iter(words.take(5).map(|(text, _)| quoted(text))).join(", ");
        let unlikely = row
            .reasons
            .iter_mut()
            .filter(|reason| reason.cause == Cause::Unlikely && !words.is_empty());
        unlikely.for_each(|Reason { text, .. }| *text += &format!(" It does not expect {words}."));
        let similar = similar.into_iter().map(|other| file.places[other]).collect();
        row.detail = Some(Detail { marked, similar });
    }
    Ok(rows)
}

/// The supervised text, in stretches that the model did not expect and stretches that it did.
fn marked(bench: &Bench, row: &Row, losses: &[f32]) -> Result<Vec<(String, bool)>, Error> {
    let renderer = &bench.checker.renderer;
    let examples = examples(bench.task.kind.examples(renderer, row)?);
    let tokens = examples.iter().flat_map(|example| example.targets().map(|(_, token)| token));
    let tokens = Vec::from_iter(tokens);
    // The last token ends the turn, and is no part of the user's text.
    let supervised = losses.iter().take(tokens.len().saturating_sub(1));
    let supervised = supervised.map(|loss| *loss >= UNEXPECTED).collect();
    Ok(renderer.spans(&datapalate_render::Example { tokens, supervised })?)
}
