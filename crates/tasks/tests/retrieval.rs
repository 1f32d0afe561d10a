//! nDCG, the kind's rows, and what the `hard-negatives` generator promises.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::process::Command;
use std::sync::LazyLock;

use datapalate_data::{Body, ColumnMap, Retrieval as Triplet};
use datapalate_tasks::kinds::retrieval::{Retrieval, Search, ndcg_at_10, positives, text, triplet};
use datapalate_tasks::{Reference, Role, Row, Split, Task, jsonl, read_rows};
use serde::Deserialize;

static TASK: LazyLock<Task> = LazyLock::new(|| Task::open("hard-negatives", None).unwrap());

fn ndcg(scored: &[(&str, f32)], qrels: &[(&str, i32)]) -> f64 {
    ndcg_at_10(scored, &qrels.iter().map(|(id, grade)| ((*id).to_owned(), *grade)).collect())
}

#[test]
fn ndcg_has_linear_gains_and_counts_what_was_not_found() {
    let found = ndcg(&[("a", 0.1), ("b", 0.9), ("c", 0.5)], &[("a", 2), ("b", 1), ("lost", 3)]);
    let expected = (1.0 + 2.0 / 2.0) / (3.0 + 2.0 / 3f64.log2() + 1.0 / 2.0);
    assert!((found - expected).abs() < 1e-12);
    assert_eq!(ndcg(&[("a", 1.0)], &[("a", 0)]), 0.0);
    // As text, 9 sorts after 10, and so wins the tie.
    assert_eq!(ndcg(&[("10", 0.5), ("9", 0.5)], &[("9", 1)]), 1.0);
}

#[test]
#[ignore = "needs Python with pytrec_eval"]
fn ndcg_agrees_with_pytrec_eval() {
    #[derive(Debug, Deserialize)]
    struct Case {
        qrels: BTreeMap<String, i32>,
        run: BTreeMap<String, f32>,
        ndcg: f64,
    }
    let python = std::env::var("DATAPALATE_TEST_PYTHON").expect("set DATAPALATE_TEST_PYTHON");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/trec_eval_scores.py");
    let printed = Command::new(python).arg(script).output().unwrap();
    assert!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    let cases: Vec<Case> = serde_json::from_slice(&printed.stdout).unwrap();
    assert!(cases.iter().filter(|case| case.ndcg > 0.0).count() > 300);
    for case in cases {
        let scored: Vec<_> = case.run.iter().map(|(id, score)| (id.as_str(), *score)).collect();
        assert!((ndcg_at_10(&scored, &case.qrels) - case.ndcg).abs() < 1e-12, "{case:?}");
    }
}

#[test]
fn every_shape_of_row_reads_back_as_it_was_written() {
    let bracketed = Triplet {
        query: "a list".into(),
        positive: r#"["a", "b"]"#.into(),
        other_positives: Vec::new(),
        negatives: vec!["[]".into()],
    };
    let awkward = Row { body: Body::Retrieval(bracketed), ..TASK.rows.pool[0].clone() };
    let rows = &TASK.rows;
    for (role, rows) in [
        (Role::Dataset, &[awkward][..]),
        (Role::Dataset, &rows.oracle[..20]),
        (Role::Pool, &rows.pool[..20]),
        (Role::Item, &rows.target[..20]),
        (Role::Documents, &rows.documents[..20]),
    ] {
        // The reader tells BEIR's files apart by such names.
        for name in ["rows.jsonl", "corpus.jsonl", "queries.jsonl"] {
            let file = tempfile::NamedTempFile::with_suffix(name).unwrap();
            std::fs::write(&file, jsonl(&Retrieval, rows)).unwrap();
            let path = file.path().to_str().unwrap();
            assert_eq!(read_rows(&Retrieval, role, path, &ColumnMap::default()).unwrap(), rows);
        }
    }
}

#[test]
fn the_data_seed_decides_the_rows() {
    assert_eq!(Task::open("hard-negatives", Some(1)).unwrap().fingerprint(), TASK.fingerprint());
    assert_ne!(Task::open("hard-negatives", Some(2)).unwrap().rows.target, TASK.rows.target);
}

#[test]
fn splits_share_no_query_or_document_with_what_agents_see() {
    for seed in 0..3 {
        let Task { rows, kind, .. } = Task::open("hard-negatives", Some(seed)).unwrap();
        let asking = [&rows.pool, &rows.feedback, &rows.target, &rows.hidden].into_iter().flatten();
        let queries: HashSet<String> = asking.map(|row| kind.request(row)).collect();
        assert_eq!(queries.len(), 700 + 160 + 320 + 160);
        let texts: HashSet<&str> = rows.corpus.iter().chain(&rows.documents).map(text).collect();
        assert_eq!(texts.len(), rows.corpus.len() + rows.documents.len());
    }
}

#[test]
fn each_query_has_its_answers_in_its_own_set_and_hidden_sets_are_of_other_domains() {
    let sets = |split| BTreeSet::from_iter(TASK.split(split).iter().map(|row| &row.category));
    assert_eq!((sets(Split::Target).len(), sets(Split::Hidden).len()), (4, 2));
    assert_eq!(sets(Split::Feedback), sets(Split::Target));
    assert!(TASK.rows.pool.iter().all(|row| !sets(Split::Hidden).contains(&row.category)));

    let by_id: BTreeMap<_, _> =
        TASK.rows.documents.iter().map(|row| (row.id.clone(), row)).collect();
    for item in Split::ALL.iter().flat_map(|split| TASK.split(*split)) {
        let (qrels, thing) = (Search::of(item).unwrap().qrels, item.group.as_ref().unwrap());
        assert_eq!(qrels.len(), 2);
        for document in qrels.into_keys().map(|id| by_id[&Some(id)]) {
            assert_eq!(document.category, item.category);
            assert!(text(document).to_lowercase().contains(&thing.to_lowercase()));
        }
    }
}

#[test]
fn the_corpus_holds_unlabelled_answers_and_true_negatives_in_no_telling_place() {
    let places: BTreeMap<&str, usize> = TASK.rows.corpus.iter().map(text).zip(0..).collect();
    let mut of_negatives = Vec::new();
    for (row, known) in TASK.rows.pool.iter().zip(&TASK.rows.oracle) {
        let (pair, known) = (triplet(row).unwrap(), triplet(known).unwrap());
        assert!(pair.other_positives.is_empty() && pair.negatives.is_empty());
        assert_eq!((&pair.query, &pair.positive), (&known.query, &known.positive));
        assert_eq!(positives(known).filter(|text| places.contains_key(text.as_str())).count(), 7);
        of_negatives.extend(known.negatives.iter().map(|text| places[text.as_str()]));
    }
    let mean = of_negatives.iter().sum::<usize>() as f64 / of_negatives.len() as f64;
    assert!((mean / places.len() as f64 - 0.5).abs() < 0.03, "{mean}");
}

#[test]
fn the_references_differ_in_their_negatives() {
    // How many of a reference's negatives are true hard ones, and how many are answers.
    let tally = |reference| {
        let (rows, mut tally) = (TASK.reference(reference, 1), (0, 0));
        assert_eq!(rows.len(), 512);
        assert_ne!(rows, TASK.reference(reference, 2));
        for row in &rows {
            let known = TASK.rows.oracle.iter().find(|known| known.id == row.id).unwrap();
            let (mined, known) = (triplet(row).unwrap(), triplet(known).unwrap());
            let [negative] = mined.negatives.as_slice() else { panic!("{mined:?}") };
            assert!(mined.positive == known.positive && TASK.kind.warning(row).is_none());
            tally.0 += usize::from(known.negatives.contains(negative));
            tally.1 += usize::from(known.other_positives.contains(negative));
        }
        tally
    };
    assert_eq!((tally(Reference::Expert), tally(Reference::Worst)), ((512, 0), (0, 512)));
    let (hard, answers) = tally(Reference::Random);
    assert!(hard + answers < 5);
    // The two small sources give all that they have, and the others share the rest.
    let mut sources: BTreeMap<String, usize> = BTreeMap::new();
    for row in TASK.reference(Reference::Expert, 1) {
        *sources.entry(row.category).or_default() += 1;
    }
    assert_eq!(BTreeSet::from_iter(sources.into_values()), [80, 120, 156].into());
}
