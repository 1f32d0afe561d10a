//! What the built-in generator promises about its world, and how rows become tokens.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use datapalate_data::{Body, Choice, ColumnMap};
use datapalate_render::{Example, Renderer, Settings};
use datapalate_tasks::kinds::knowledge::{Source, question_fault, sentences};
use datapalate_tasks::{Reference, Role, Row, Split, Task, jsonl, read_rows};

static TASK: LazyLock<Task> = LazyLock::new(|| Task::open("knowledge", None).unwrap());

fn choice(row: &Row) -> &Choice {
    let Body::Choice(choice) = &row.body else { panic!("{row:?} is not a probe") };
    choice
}

fn last_word(text: &str) -> &str {
    text.rsplit(' ').next().unwrap()
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphabetic()).any(|part| part == word)
}

/// Each probed fact, as its passage's id and its value.
fn facts(probes: &[Row]) -> BTreeSet<(String, String)> {
    let fact = |row: &Row| (row.group.clone().unwrap(), last_word(&TASK.kind.answer(row)).into());
    probes.iter().map(fact).collect()
}

#[test]
fn the_data_seed_decides_the_world() {
    assert_eq!(Task::open("knowledge", Some(1)).unwrap().fingerprint(), TASK.fingerprint());
    assert_ne!(Task::open("knowledge", Some(2)).unwrap().rows.target, TASK.rows.target);
}

#[test]
fn every_option_is_right_equally_often_so_that_favouring_one_scores_chance() {
    for split in Split::ALL {
        let mut answers: BTreeMap<Vec<&str>, [usize; 4]> = BTreeMap::new();
        for Choice { options, answer, .. } in TASK.split(split).iter().map(choice) {
            let values: Vec<&str> = options.iter().map(|option| last_word(option)).collect();
            assert_eq!(BTreeSet::from_iter(&values).len(), 4);
            answers.entry(values).or_default()[*answer] += 1;
        }
        assert!(answers.values().all(|counts| *counts == [counts[0]; 4]), "{answers:?}");
    }
}

#[test]
fn at_any_data_seed_a_source_states_the_right_option_alone_and_the_expert_teaches_it() {
    for seed in 0..8 {
        let task = Task::open("knowledge", Some(seed)).unwrap();
        let rows = &task.rows;
        let titles: HashSet<&str> =
            rows.pool.iter().filter_map(Source::of).map(|source| source.title).collect();
        assert_eq!(titles.len(), 1200);
        for probe in rows.feedback.iter().chain(&rows.target) {
            let source = rows.sources.iter().find(|source| source.id == probe.group).unwrap();
            let (passage, choice) = (Source::of(source).unwrap(), choice(probe));
            assert!(rows.pool.contains(source) && choice.question.contains(passage.title));
            for (at, option) in choice.options.iter().enumerate() {
                assert_eq!(
                    has_word(passage.text, last_word(option)),
                    at == choice.answer,
                    "{probe:?}"
                );
            }
        }
        let (feedback, target) = (facts(&rows.feedback), facts(&rows.target));
        assert_eq!(feedback, target);
        let asked = rows.feedback.iter().chain(&rows.target).map(|probe| &choice(probe).question);
        assert_eq!(BTreeSet::from_iter(asked).len(), 72 + 216);
        let taught = task.reference(Reference::Expert, 0).into_iter().map(|row| match row.body {
            Body::Knowledge(lesson) => {
                (lesson.context_id, last_word(&lesson.continuation).to_owned())
            }
            other => panic!("{other:?}"),
        });
        assert_eq!(BTreeSet::from_iter(taught), target);
    }
}

#[test]
fn no_probe_is_worded_like_a_passage_or_an_expert_row() {
    for seed in 0..8 {
        let task = Task::open("knowledge", Some(seed)).unwrap();
        let passages = task.rows.sources.iter().filter_map(Source::of);
        let mut seen: Vec<String> =
            passages.flat_map(|passage| sentences(passage.text)).map(String::from).collect();
        for row in task.reference(Reference::Expert, 0) {
            seen.extend([task.kind.request(&row), task.kind.answer(&row)]);
        }
        let seen = seen.join("\n").to_lowercase();
        for probe in task.rows.feedback.iter().chain(&task.rows.target) {
            for text in [task.kind.request(probe), task.kind.answer(probe)] {
                assert!(!seen.contains(&text.to_lowercase()), "{text}");
            }
        }
    }
}

#[test]
fn references_fill_the_budget_keep_to_the_rules_and_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let read_back = |role, rows: &[Row]| {
        let path = folder.path().join("rows.jsonl");
        std::fs::write(&path, jsonl(TASK.kind, rows)).unwrap();
        let read = read_rows(TASK.kind, role, path.to_str().unwrap(), &ColumnMap::default());
        assert_eq!(read.unwrap(), rows);
    };
    read_back(Role::Pool, &TASK.rows.pool);
    Split::ALL.into_iter().for_each(|split| read_back(Role::Item, TASK.split(split)));
    for reference in [Reference::Random, Reference::Expert, Reference::Worst] {
        let rows = TASK.reference(reference, 3);
        assert_eq!(rows.len(), TASK.dataset_size());
        read_back(Role::Dataset, &rows);
        rows.iter().try_for_each(TASK.kind.rules(&TASK.rows).unwrap()).unwrap();
    }
}

#[test]
fn a_question_has_four_to_eighty_words_and_a_question_mark() {
    let asking = |words: usize| "word ".repeat(words - 1) + "last? ";
    assert_eq!(
        [3, 4, 80, 81].map(|words| question_fault(&asking(words)).is_none()),
        [false, true, true, false]
    );
    assert!(question_fault("Tell me about it.").is_some());
}

fn rendered(context: &str, continuation: &str, max_tokens: usize) -> (Renderer, Example, Example) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../render/tests/fixtures/tiny");
    let renderer =
        Renderer::load(&folder, Settings { max_tokens, ..TASK.spec.recipe.rendering() }, None)
            .unwrap();
    let passage = Source { id: "Q1", category: "all", title: "", text: context };
    let row = passage.row("What is it like?".into(), continuation.into());
    let student = TASK.kind.examples(&renderer, &row).unwrap().examples.remove(0);
    let teacher = TASK.kind.teacher(&renderer, &row).unwrap();
    (renderer, student, teacher)
}

fn supervised(example: &Example) -> Vec<u32> {
    let pairs = example.tokens.iter().zip(&example.supervised);
    pairs.filter(|(_, is_supervised)| **is_supervised).map(|(token, _)| *token).collect()
}

#[test]
fn only_the_teacher_reads_the_context_and_both_go_through_128_tokens_and_the_end() {
    let long = "red and green ".repeat(100);
    for (continuation, kept) in [("It is red.", usize::MAX), (long.as_str(), 128)] {
        let (renderer, student, teacher) = rendered("A secret.", continuation, 1024);
        let mut expected = renderer.encode_text(continuation).unwrap();
        expected.truncate(kept);
        expected.push(renderer.stop_tokens()[0]);
        assert_eq!([supervised(&student), supervised(&teacher)], [expected.clone(), expected]);
        let reads =
            |example: &Example| renderer.decode(&example.tokens).unwrap().contains("A secret.");
        assert_eq!((reads(&student), reads(&teacher)), (false, true));
    }
    let (_, student, teacher) = rendered("A secret.", &long, 100);
    assert_eq!((student.tokens.len(), supervised(&student)), (100, supervised(&teacher)));
}

#[test]
fn a_long_context_loses_its_beginning() {
    let context = format!("FIRST {} LAST", "naïve 日本語 ".repeat(1000));
    let (renderer, _, teacher) = rendered(&context, "It is red.", 1024);
    let text = renderer.decode(&teacher.tokens).unwrap();
    assert!((2030..=2048).contains(&teacher.tokens.len()), "{}", teacher.tokens.len());
    assert!(text.contains("LAST") && !text.contains("FIRST") && !text.contains('\u{fffd}'));
}
