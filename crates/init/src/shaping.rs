//! The steps that every importer takes with the rows that it has read.

use std::collections::HashSet;

use datapalate_data::Conversation;
use datapalate_lab::cost::{Size, opening};
use datapalate_records::Error;
use datapalate_tasks::dataset::{examples, supervised_tokens};
use datapalate_tasks::{
    Checker, GROUPS, Kind, Protocol, Recipe, Row, Spec, TaskFiles, balanced, rng, subset,
};

use crate::Request;
use crate::intake::Candidate;
use crate::splitting::{self, Asked};

/// The dataset size that a trial's time is given for, where the task sets none.
pub const TYPICAL_ROWS: usize = 200;

/// Under `rank` the groups are disjoint, so a small pool makes them smaller.
pub fn fit_groups(spec: &mut Spec, pool: usize) -> Result<Option<String>, Error> {
    let size = spec.budget.rows_per_dataset.as_mut().filter(|_| spec.protocol == Protocol::Rank);
    match (size.filter(|size| pool > 0 && pool / GROUPS < **size), pool / GROUPS) {
        (None, _) => Ok(None),
        (Some(_), 0) => Err(Error::Input(format!(
            "the pool has {pool} rows, too few for {GROUPS} groups; give more, or add --protocol optimize"
        ))),
        (Some(size), most) => {
            let wanted = std::mem::replace(size, most);
            Ok(Some(format!(
                "The pool is too small for {GROUPS} groups of {wanted} rows, so each has {most}"
            )))
        }
    }
}

/// What about the rows would bend or blunt a comparison.
pub fn cautions(spec: &Spec, rows: &TaskFiles) -> Vec<String> {
    let clean = rows.labels.iter().filter(|label| label.operators.is_empty()).count();
    let size = spec.budget.rows_per_dataset.unwrap_or(usize::MAX).min(rows.labels.len());
    let items = rows.feedback.len() + rows.target.len();
    let notes = [
        (
            items < FEW_ITEMS,
            format!("With {items} evaluation items, only very large differences will show"),
        ),
        (
            clean < size,
            format!(
                "Only {clean} rows stay clean, so the expert has fewer than random's {size}; \
                 lower --corrupt or --rows-per-dataset"
            ),
        ),
    ];
    notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect()
}

/// A sample that is even over categories, without what any other split or the pool asks.
pub fn hidden_split(
    kind: &dyn Kind,
    hidden: Vec<Candidate>,
    rows: &TaskFiles,
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Vec<Row>, Error> {
    if hidden.is_empty() {
        return Ok(Vec::new());
    }
    let elsewhere = rows.pool.iter().chain(&rows.feedback).chain(&rows.target);
    let asked = Asked::new(kind, elsewhere, &hidden);
    let (given, mut fresh) = (hidden.len(), hidden);
    fresh.retain(|item| !asked.has(item));
    if fresh.is_empty() {
        return Err(Error::Input(
            "every row of --hidden is in --eval or --pool too; give other rows, or none".into(),
        ));
    }
    if fresh.len() < given {
        notes.push(format!(
            "{} hidden rows ask what another split or the pool does, and are not used",
            given - fresh.len()
        ));
    }
    let fresh = splitting::with_groups(kind, fresh, request.group.as_deref(), notes);
    let shuffled = subset(&fresh, usize::MAX, &mut rng("hidden", &[request.spec.data.seed]));
    let taken: Vec<Row> = balanced(shuffled, request.hidden_rows).into_iter().cloned().collect();
    if taken.len() < fresh.len() {
        notes.push(format!(
            "{} of {} hidden rows are used, evenly over categories; --hidden-rows takes more",
            taken.len(),
            fresh.len()
        ));
    }
    splitting::refuse_too_few("hidden", &taken)?;
    Ok(taken)
}

/// Gives every row an id, unless all have their own and no two the same.
pub fn number(rows: &mut [Row], name: &str) {
    let ids: HashSet<&String> = rows.iter().filter_map(|row| row.id.as_ref()).collect();
    if ids.len() < rows.len() {
        rows.iter_mut()
            .zip(1..)
            .for_each(|(row, number)| row.id = Some(format!("{name}-{number:04}")));
    }
}

/// The size of a dataset of `count` rows like these.
pub fn typical_dataset(checker: &Checker, rows: &[Row], count: usize) -> Result<Size, Error> {
    let sample = subset(rows, TYPICAL_ROWS, &mut rng("typical", &[]));
    let rendered =
        sample.iter().map(|row| checker.kind.examples(&checker.renderer, row).map(examples));
    let all = rendered.collect::<Result<Vec<_>, _>>()?.concat();
    let tokens: usize = all.iter().map(|example| example.tokens.len()).sum();
    let scaled = |total: usize| total * count / sample.len();
    Ok(Size {
        sequences: count,
        tokens: scaled(tokens),
        supervised: scaled(supervised_tokens(&all)),
        opening: opening(all.iter()),
    })
}

pub const FEW_ITEMS: usize = 100;

pub fn is_corrupted(rows: &TaskFiles, place: usize) -> bool {
    rows.labels.get(place).is_some_and(|label| !label.operators.is_empty())
}

/// A model that learns to reason must be let reason when it plays. Returns what to tell the user.
pub fn allow_thinking(recipe: &mut Recipe, pool: &[Candidate]) -> Option<String> {
    let conversations = pool.iter().filter_map(|candidate| candidate.row.conversation());
    let reasons = |whole: &&Conversation| whole.messages.iter().any(|m| !m.reasoning.is_empty());
    (!recipe.thinking && 2 * conversations.filter(reasons).count() > pool.len()).then(|| {
        recipe.thinking = true;
        "Most of the pool reasons before it acts, so the model may too; `thinking` in task.toml says so".into()
    })
}
