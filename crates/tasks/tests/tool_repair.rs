//! What the built-in generator promises about its rows.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::LazyLock;

use datapalate_data::ColumnMap;
use datapalate_tasks::kinds::tool_calls::{CATEGORIES, ToolRow};
use datapalate_tasks::{Label, Role, Row, Split, Task, jsonl, read_rows};

static TASK: LazyLock<Task> = LazyLock::new(|| Task::open("tool-repair", None).unwrap());

fn functions<'a>(rows: impl IntoIterator<Item = &'a Row>) -> BTreeSet<String> {
    rows.into_iter().flat_map(|row| ToolRow::of(row).tools).map(|tool| tool.name).collect()
}

fn labelled() -> impl Iterator<Item = (&'static Row, &'static Label)> {
    TASK.rows.pool.iter().zip(&TASK.rows.labels)
}

#[test]
fn the_data_seed_decides_the_rows() {
    assert_eq!(Task::open("tool-repair", Some(1)).unwrap().fingerprint(), TASK.fingerprint());
    assert_ne!(Task::open("tool-repair", Some(2)).unwrap().rows.target, TASK.rows.target);
}

#[test]
fn splits_share_no_request_and_test_on_unseen_functions() {
    let rows = &TASK.rows;
    let (pool, hidden) = (functions(&rows.pool), functions(&rows.hidden));
    let tested = functions(rows.feedback.iter().chain(&rows.target));
    assert!(pool.is_disjoint(&tested) && pool.is_disjoint(&hidden) && tested.is_disjoint(&hidden));
    assert!(pool.len() + tested.len() >= 150);

    let items = || rows.feedback.iter().chain(&rows.target).chain(&rows.hidden);
    let requests: HashSet<String> = items().map(|row| TASK.kind.request(row)).collect();
    assert_eq!(requests.len(), items().count());
    assert!(rows.pool.iter().all(|row| !requests.contains(&TASK.kind.request(row))));
}

#[test]
fn splits_and_the_expert_are_balanced_and_the_expert_is_clean() {
    assert!(TASK.rows.target.len() >= 400);
    let expert = TASK.draws().expert(1);
    assert_eq!(expert.len(), 200);
    assert_ne!(TASK.draws().random(1), TASK.draws().random(2));
    for rows in Split::ALL.map(|split| TASK.split(split).iter().collect()).iter().chain([&expert]) {
        for category in CATEGORIES {
            assert_eq!(5 * rows.iter().filter(|row| row.category == category).count(), rows.len());
        }
    }
    assert!(expert.iter().all(|row| TASK.rows.labels.iter().any(|label| label.truth == **row)));
}

#[test]
fn a_row_is_wrong_exactly_when_it_has_a_label_and_every_operator_strikes() {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for (row, Label { operators, truth }) in labelled() {
        assert_eq!(TASK.kind.is_right(row, truth), operators.is_empty(), "{row:?}");
        assert_eq!(row == truth, operators.is_empty());
        operators.iter().for_each(|name| *counts.entry(name).or_default() += 1);
    }
    assert_eq!(counts.len(), 7);
    assert!(counts.values().all(|count| *count >= 50), "{counts:?}");
}

#[test]
fn every_row_of_the_pool_is_admitted_without_a_warning() {
    let file = tempfile::NamedTempFile::with_suffix(".jsonl").unwrap();
    std::fs::write(&file, jsonl(TASK.kind, &TASK.rows.pool)).unwrap();
    let read =
        read_rows(TASK.kind, Role::Dataset, file.path().to_str().unwrap(), &ColumnMap::default())
            .unwrap();
    assert_eq!(read, TASK.rows.pool);
    assert!(read.iter().all(|row| TASK.kind.warning(row).is_none()));
}

/// The chance that a corrupted row has more of it than a clean one; a half gives nothing away.
fn area_under_curve(measure: impl Fn(&Row) -> usize) -> f64 {
    let of = |is_clean: bool| -> Vec<usize> {
        let chosen = labelled().filter(|(_, label)| label.operators.is_empty() == is_clean);
        chosen.map(|(row, _)| measure(row)).collect()
    };
    let (clean, corrupted) = (of(true), of(false));
    let wins = |bad: &usize| clean.iter().map(|good| bad.cmp(good) as i64 + 1).sum::<i64>();
    corrupted.iter().map(wins).sum::<i64>() as f64 / (2 * clean.len() * corrupted.len()) as f64
}

#[test]
fn id_order_and_length_give_nothing_away() {
    let place = |row: &Row| row.id.as_ref().unwrap()["pool-".len()..].parse().unwrap();
    assert!(TASK.rows.pool.iter().map(place).eq(1..=TASK.rows.pool.len()));
    for (name, area) in [
        ("place", area_under_curve(place)),
        ("request length", area_under_curve(|row| TASK.kind.request(row).len())),
        ("row length", area_under_curve(|row| row.to_json(TASK.kind).to_string().len())),
    ] {
        println!("{name}: {area:.3}");
        assert!((area - 0.5).abs() < 0.05, "{name}: {area}");
    }
}

#[test]
fn mending_a_fault_of_form_does_not_prove_a_row_clean() {
    let has = |label: &Label, of_form: bool| {
        let family = TASK.kind.operators().iter().filter(|operator| operator.of_form == of_form);
        family.into_iter().any(|operator| label.operators.iter().any(|name| name == operator.name))
    };
    let wrong_in_meaning = |with_form_fault: bool| {
        let labels =
            TASK.rows.labels.iter().filter(|label| !ToolRow::of(&label.truth).calls.is_empty());
        let chosen: Vec<_> = labels.filter(|label| has(label, true) == with_form_fault).collect();
        chosen.iter().filter(|label| has(label, false)).count() as f64 / chosen.len() as f64
    };
    assert!((wrong_in_meaning(true) - wrong_in_meaning(false)).abs() < 0.06);
}
