//! What the generators whose text is real promise.

use std::collections::{BTreeMap, HashSet};

use datapalate_data::ColumnMap;
use datapalate_tasks::kinds::retrieval::{positives, text, triplet, with_negatives};
use datapalate_tasks::kinds::tool_calls::ToolRow;
use datapalate_tasks::{Label, Leakage, Reference, Role, Row, Split, Task, jsonl, read_rows};

const NAMES: [&str; 3] = ["intent-labels", "slot-repair", "job-titles"];

fn each_task() -> impl Iterator<Item = Task> {
    NAMES.into_iter().flat_map(|name| (1..=4).map(|seed| Task::open(name, Some(seed)).unwrap()))
}

fn is_faulty(label: &Label) -> bool {
    !label.operators.is_empty()
}

#[test]
fn a_row_is_labelled_faulty_exactly_if_it_is_wrong_and_at_most_half_are() {
    for task in each_task() {
        let (name, pool, labels) = (&task.spec.name, &task.rows.pool, &task.rows.labels);
        assert_eq!(pool.len(), labels.len());
        for (row, label) in pool.iter().zip(labels) {
            assert_eq!(task.kind.is_right(row, &label.truth), !is_faulty(label), "{row:?}");
            assert_eq!(row.id, label.truth.id);
            assert!(label.operators.iter().all(|it| task.operators().contains(&it.as_str())));
        }
        let share = |labels: &[Label]| {
            labels.iter().filter(|label| is_faulty(label)).count() as f64 / labels.len() as f64
        };
        assert!((0.3..=0.5).contains(&share(labels)), "{name}: {}", share(labels));
        let (early, late) = labels.split_at(labels.len() / 2);
        assert!((share(early) - share(late)).abs() < 0.15, "{name}: a place tells");
    }
}

#[test]
fn a_seed_fixes_the_rows_and_another_draws_other_faults() {
    for name in NAMES {
        let [first, again, other] = [1, 1, 2].map(|seed| Task::open(name, Some(seed)).unwrap());
        assert_eq!(first.fingerprint(), again.fingerprint());
        let faults = |task: &Task| -> HashSet<(String, String)> {
            let rows = task.rows.pool.iter().zip(&task.rows.labels).filter(|(_, it)| is_faulty(it));
            rows.map(|(row, _)| (task.kind.request(row), task.kind.answer(row))).collect()
        };
        let (first, other) = (faults(&first), faults(&other));
        assert!(2 * first.intersection(&other).count() < first.len(), "{name}");
    }
}

#[test]
fn nothing_that_an_agent_reads_copies_an_item() {
    for task in each_task() {
        let mut rows = task.rows.pool.clone();
        // Any name of a corpus may be handed in as a query.
        rows.extend(task.rows.corpus.iter().map(|document| {
            let mut row = task.rows.pool[0].clone();
            if let datapalate_data::Body::Retrieval(pair) = &mut row.body {
                pair.query = text(document).to_owned();
            }
            row
        }));
        assert_eq!(Leakage::find(&task, &rows).rows, [], "{}", task.spec.name);
    }
}

#[test]
fn every_file_reads_back_as_it_was_written() {
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile().unwrap();
    for name in NAMES {
        let Task { kind, rows, .. } = Task::open(name, None).unwrap();
        let items = [rows.feedback, rows.target, rows.hidden].concat();
        for (role, rows) in [(Role::Pool, rows.pool), (Role::Item, items)] {
            std::fs::write(&file, jsonl(kind, &rows)).unwrap();
            let read = read_rows(kind, role, file.path().to_str().unwrap(), &ColumnMap::default());
            assert!(read.unwrap() == rows, "{name}: {role:?}");
        }
    }
}

#[test]
fn the_expert_is_of_the_full_size_and_all_right() {
    for task in each_task() {
        let expert = task.reference(Reference::Expert, 1);
        let asked = HashSet::<String>::from_iter(expert.iter().map(|row| task.kind.request(row)));
        assert_eq!((expert.len(), asked.len()), (task.dataset_size(), task.dataset_size()));
        let truths = task.rows.labels.iter().map(|label| &label.truth);
        let truths = BTreeMap::from_iter(truths.map(|truth| (task.kind.request(truth), truth)));
        let known = |row| Some((row, *truths.get(&task.kind.request(row))?));
        let known: Vec<(&Row, &Row)> = expert.iter().filter_map(known).collect();
        assert!(known.len() > expert.len() / 4);
        for (row, truth) in known {
            assert!(task.kind.is_right(row, truth), "{row:?}");
            if let (Some(row), Some(truth)) = (triplet(row), triplet(truth)) {
                assert!(positives(truth).all(|answer| !row.negatives.contains(answer)));
            }
        }
    }
}

#[test]
fn the_expert_has_all_of_an_oracle_that_fits_though_its_classes_are_uneven() {
    let task = Task::open("intent-labels", None).unwrap();
    let expert = task.reference(Reference::Expert, 1);
    assert!(task.rows.oracle.iter().all(|row| expert.contains(row)));
}

#[test]
fn an_expert_larger_than_the_oracle_goes_on_with_good_rows() {
    let mut task = Task::open("intent-labels", None).unwrap();
    task.spec.budget.rows_per_dataset = Some(1500);
    let expert = task.reference(Reference::Expert, 1);
    assert_eq!(HashSet::<_>::from_iter(expert.iter().map(|row| &row.id)).len(), 1500);
    assert!(expert.iter().all(|row| task.rows.labels.iter().any(|label| label.truth == *row)));
}

#[test]
fn the_hidden_items_are_of_another_distribution() {
    for name in ["intent-labels", "slot-repair"] {
        let task = Task::open(name, None).unwrap();
        let words = |rows: &[Row]| {
            Vec::from_iter(rows.iter().map(|row| task.kind.request(row).split(' ').count()))
        };
        let known = [words(&task.rows.pool), words(task.split(Split::Target))].concat();
        assert!(words(task.split(Split::Hidden)).iter().min() > known.iter().max());
    }
    let task = Task::open("job-titles", None).unwrap();
    let corpus = HashSet::<&str>::from_iter(task.rows.corpus.iter().map(text));
    for document in &task.rows.documents {
        assert_eq!(corpus.contains(text(document)), document.category == "esco");
    }
    assert!(task.split(Split::Hidden).iter().all(|item| item.category == "onet"));
}

#[test]
fn no_fault_shows_in_a_rows_form() {
    for row in Task::open("slot-repair", None).unwrap().rows.pool {
        let ToolRow { tools, calls, .. } = ToolRow::of(&row);
        let given = |name: &&String| calls[0].arguments.contains_key(*name);
        let declared = tools[0].parameters.iter().map(|it| &it.name);
        assert!(declared.filter(given).eq(calls[0].arguments.keys()));
        assert!(tools[0].parameters.iter().all(|it| !it.required || given(&&it.name)));
    }
    for row in Task::open("job-titles", None).unwrap().rows.pool {
        assert!(
            positives(triplet(&row).unwrap()).count() == 1 && row == with_negatives(&row, vec![])
        );
    }
}

#[test]
fn each_team_has_confusions_of_its_own() {
    let Task { rows, .. } = Task::open("intent-labels", None).unwrap();
    let mut teams: BTreeMap<&str, Vec<(&str, &str)>> = BTreeMap::new();
    let mut faulty: BTreeMap<&str, usize> = BTreeMap::new();
    for (row, label) in rows.pool.iter().zip(&rows.labels).filter(|(_, it)| is_faulty(it)) {
        let team = row.id.as_ref().unwrap().split('-').next().unwrap();
        *faulty.entry(team).or_default() += 1;
        if label.operators == ["confused_label"] {
            teams.entry(team).or_default().push((&label.truth.category, &row.category));
        }
    }
    assert!(faulty.len() == 4 && faulty.values().all(|count| *count > 100), "{faulty:?}");
    let [north, south] = ["north", "south"].map(|team| HashSet::<_>::from_iter(&teams[team]));
    assert!(2 * north.intersection(&south).count() < north.len());
}

#[test]
fn the_right_answers_are_new_at_each_seed() {
    for name in ["intent-labels", "slot-repair"] {
        let [first, other] = [1, 2].map(|seed| {
            let Task { kind, rows, .. } = Task::open(name, Some(seed)).unwrap();
            let truths = rows.labels.iter().map(|label| &label.truth);
            BTreeMap::from_iter(truths.map(|row| (kind.request(row), kind.answer(row))))
        });
        let kept = first.iter().filter_map(|(asked, answer)| Some(other.get(asked)? == answer));
        let (same, changed): (Vec<bool>, Vec<bool>) = kept.partition(|is_same| *is_same);
        assert!(10 * changed.len() > same.len(), "{name}: {} changed", changed.len());
    }
}

#[test]
fn two_names_of_one_family_may_be_of_two_at_another_seed() {
    let [first, other] = [1, 2].map(|seed| {
        let labels = Task::open("job-titles", Some(seed)).unwrap().rows.labels;
        let mut family_of = BTreeMap::new();
        for pair in labels.iter().map(|label| triplet(&label.truth).unwrap()) {
            let names = || positives(pair).chain([&pair.query]).cloned();
            family_of.extend(names().map(|name| (name, names().min())));
        }
        family_of
    });
    let shared = Vec::from_iter(first.keys().filter(|name| other.contains_key(*name)));
    let is_parted = |a: &String, b: &String| first[a] == first[b] && other[a] != other[b];
    let parted = shared.iter().filter(|a| shared.iter().any(|b| is_parted(a, b))).count();
    assert!(10 * parted > shared.len(), "{parted} of {}", shared.len());
}

#[test]
fn the_vendor_with_most_rows_is_wrong_more_often_than_some_other() {
    for seed in 1..=4 {
        let Task { rows, .. } = Task::open("slot-repair", Some(seed)).unwrap();
        let mut vendors: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
        for (row, label) in rows.pool.iter().zip(&rows.labels) {
            let (all, faulty) =
                vendors.entry(row.id.as_ref().unwrap().split('-').next().unwrap()).or_default();
            (*all, *faulty) = (*all + 1, *faulty + usize::from(is_faulty(label)));
        }
        let (most, its_faults) = vendors.values().max().unwrap();
        assert!(vendors.len() == 4 && 2 * most > rows.pool.len(), "{vendors:?}");
        assert!(vendors.values().any(|(all, faulty)| faulty * most < its_faults * all));
    }
}
