//! Gives a classification task's files one list of classes, and chooses its metric.

use std::collections::BTreeMap;

use datapalate_records::Error;
use datapalate_tasks::classes::{Index, listed};
use datapalate_tasks::kinds::classification::{Classification, with_label};
use datapalate_tasks::{Kind, Metric, TaskFiles};

use crate::Request;
use crate::intake::Candidate;

/// If always naming the commonest class scores this much, accuracy says little.
const LOPSIDED: f64 = 0.7;
/// From this many rows on, labels that almost never repeat are no classes.
const FEWEST_TO_JUDGE: usize = 20;

/// Returns the choices that were made.
pub fn settle(
    [pool, eval, hidden]: [&mut Vec<Candidate>; 3],
    request: &mut Request,
) -> Result<Vec<String>, Error> {
    let items = TaskFiles {
        target: eval.iter().map(|item| item.row.clone()).collect(),
        ..TaskFiles::default()
    };
    let mut notes = Vec::new();
    for (flag, rows, against) in
        [("eval", &*eval, None), ("pool", pool, Some(&items)), ("hidden", hidden, None)]
    {
        let refuse = |fault| Error::Input(format!("--{flag}: {fault}"));
        if rows.is_empty() {
            continue;
        }
        let found = Classification.review(&counted(rows), against).map_err(refuse)?;
        notes.extend(found.into_iter().map(|note| format!("In --{flag}, {note}")));
        if let (Some(mut obeys), Some(_)) = (Classification.rules(&items), against) {
            rows.iter().try_for_each(|Candidate { row, read, .. }| {
                obeys(row).map_err(|problem| problem.at(&read.file, read.line))
            })?;
        }
    }
    // Hidden items may have only some classes, and others besides, but not other names for all.
    Classification
        .review(&counted(hidden), Some(&items))
        .map_err(|fault| Error::Input(format!("--hidden: {fault}")))?;

    let classes =
        listed([&*eval, pool, hidden].into_iter().flatten().filter_map(|one| one.row.class()));
    let index = Index::of(&classes);
    for Candidate { row, .. } in [&mut *pool, eval, hidden].into_iter().flatten() {
        if let Some(place) = row.class().and_then(|label| index.place(label)) {
            *row = with_label(row, &classes[place]);
        }
    }

    let sizes = counted(eval);
    refuse_no_classes(&sizes, eval.len())?;
    let scoring = &mut request.spec.scoring;
    if scoring.metric.is_none() {
        let commonest = sizes.values().copied().max().unwrap_or(0) as f64 / eval.len() as f64;
        scoring.metric =
            Some(if commonest < LOPSIDED { Metric::Accuracy } else { Metric::BalancedAccuracy });
        notes.push(match commonest < LOPSIDED {
            true => "The score is accuracy; --metric balanced-accuracy weighs all classes alike".into(),
            false => format!(
                "One class has {:.0}% of the items, so the score is balanced accuracy; --metric accuracy weighs all items alike",
                100.0 * commonest
            ),
        });
    }
    eval.iter_mut()
        .chain(hidden)
        .for_each(|item| Classification.categorise(&mut item.row, scoring));
    Ok(notes)
}

fn counted(rows: &[Candidate]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for label in rows.iter().filter_map(|one| one.row.class()) {
        *counts.entry(label.to_owned()).or_default() += 1;
    }
    counts
}

fn refuse_no_classes(sizes: &BTreeMap<String, usize>, rows: usize) -> Result<(), Error> {
    let fault = match Vec::from_iter(sizes.keys()).as_slice() {
        [only] => format!(
            "every row has the label `{only:.40}`, as in a test set whose labels are withheld; give rows of two classes or more"
        ),
        all if rows >= FEWEST_TO_JUDGE && 20 * all.len() > 19 * rows => format!(
            "its {rows} rows have {} different labels, which are then no classes; give several rows of each, or use --kind chat",
            all.len()
        ),
        _ => return Ok(()),
    };
    Err(Error::Input(format!("--eval: {fault}, or name another column with --map label=COLUMN")))
}
