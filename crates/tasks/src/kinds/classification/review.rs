//! What a file's labels show only together: whether they are classes, and whether the task's.

use std::collections::{BTreeMap, BTreeSet};

use crate::classes::{self, Index, key};
use crate::{Row, TaskFiles};

/// More labels with a fraction than this are measurements, and no codes.
const MOST_FRACTIONS: usize = 10;
const NAMED: usize = 8;

/// `labels` has the number of rows with each spelling.
pub fn review(
    labels: &BTreeMap<String, usize>,
    files: Option<&TaskFiles>,
) -> Result<Vec<String>, String> {
    let own = classes::listed(labels.keys().map(String::as_str));
    refuse_scores(&own)?;
    if own.len() > classes::MOST {
        return Err(format!(
            "there are {} different labels, and a task has at most {} classes; if another column \
             holds the class, name it with --map label=COLUMN",
            own.len(),
            classes::MOST
        ));
    }
    let mut warnings = Vec::from_iter(spellings(labels));
    let Some(files) = files else { return Ok(warnings) };

    let (of_task, index) = (files.classes(), Index::of(&own));
    let known = Index::of(&of_task);
    let unknown = Vec::from_iter(own.iter().filter(|name| known.place(name).is_none()));
    let strays = labels.iter().filter(|(name, _)| known.place(name).is_none());
    let strays: usize = strays.map(|(_, rows)| rows).sum();
    if 2 * strays > labels.values().sum() || is_shifted(&own, &of_task) {
        return Err(format!(
            "its labels ({}) are not the task's classes ({}), which are matched by name; name the \
             right column with --map label=COLUMN, or give numbers their names with --class-names",
            named(&own),
            named(&of_task)
        ));
    }
    let is_number = |name: &String| name.parse().is_ok_and(f64::is_finite);
    let words = Vec::from_iter(unknown.iter().copied().filter(|name| !is_number(name)));
    if !words.is_empty() && of_task.iter().all(is_number) {
        return Err(format!(
            "the task's classes are numbers, and these labels are not: {}; give those rows a \
             class, or remove them",
            named(words)
        ));
    }
    let items = [&files.feedback, &files.target, &files.hidden].into_iter().flatten();
    let mut lacking = classes::listed(items.filter_map(Row::class));
    lacking.retain(|name| index.place(name).is_none());
    if !lacking.is_empty() {
        let names = named(&lacking);
        warnings.push(format!("no row has these classes, so their items count as wrong: {names}"));
    }
    if !unknown.is_empty() {
        let names = named(unknown);
        warnings.push(format!(
            "{strays} rows have classes that no item has, so predicting them is always wrong: {names}"
        ));
    }
    Ok(warnings)
}

fn refuse_scores(classes: &[String]) -> Result<(), String> {
    let has_fraction =
        |name: &&String| name.parse::<f64>().is_ok_and(|number| number.fract().abs() > 0.0);
    let fractions = Vec::from_iter(classes.iter().filter(has_fraction));
    match fractions.len() > MOST_FRACTIONS && 2 * fractions.len() > classes.len() {
        true => Err(format!(
            "the labels look like scores, and not like classes ({}); round them into a few \
             classes or, if they are codes, put a letter before each",
            named(fractions)
        )),
        false => Ok(()),
    }
}

/// Whether one side counts the same classes from 0, and the other from 1.
fn is_shifted(a: &[String], b: &[String]) -> bool {
    let numbers = |names: &[String]| -> Option<BTreeSet<i64>> {
        names.iter().map(|name| name.parse().ok()).collect()
    };
    let follows = |a: &BTreeSet<i64>, b: &BTreeSet<i64>| {
        a.first() == Some(&0) && a.iter().map(|n| n.saturating_add(1)).eq(b.iter().copied())
    };
    numbers(a).zip(numbers(b)).is_some_and(|(a, b)| follows(&a, &b) || follows(&b, &a))
}

fn spellings(labels: &BTreeMap<String, usize>) -> Option<String> {
    let mut by_key: BTreeMap<String, Vec<&String>> = BTreeMap::new();
    labels.keys().for_each(|name| by_key.entry(key(name)).or_default().push(name));
    let merged = Vec::from_iter(by_key.into_values().filter(|names| names.len() > 1).flatten());
    (!merged.is_empty()).then(|| {
        format!(
            "labels that differ only in letter case or spacing are one class: {}",
            named(merged)
        )
    })
}

fn named<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let all = Vec::from_iter(names.into_iter().map(|name| format!("`{name:.40}`")));
    match all.len().saturating_sub(NAMED) {
        0 => all.join(", "),
        more => format!("{} and {more} more", all[..NAMED].join(", ")),
    }
}
