//! The tool-call scorer: AutoDataBench's rules with our departures, and BFCL's accepted values.

use std::process::Command;

use datapalate_data::{Call, ColumnMap, Record};
use datapalate_tasks::kinds::tool_calls::{ToolCalls, ToolRow};
use datapalate_tasks::{Kind, Reading, Role};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

fn row(answer_field: &str, answer: Value) -> ToolRow {
    let parameters = json!({
        "s": {"type": "string", "required": false},
        "i": {"type": "integer", "required": false},
        "x": {"type": "number", "required": false},
        "b": {"type": "boolean", "required": false},
        "l": {"type": "array", "required": false},
        "o": {"type": "object", "required": false},
    });
    let fields = json!({
        "query": "Do it.",
        "tools": [{"name": "f", "parameters": parameters}, {"name": "g", "parameters": parameters}],
        answer_field: answer,
        "category": "multiple",
    });
    let record =
        Record { file: "test".into(), line: 1, fields: fields.as_object().unwrap().clone() };
    let read = datapalate_data::Row::from_record(record, &ColumnMap::default()).unwrap();
    ToolRow::of(&ToolCalls.admit(Role::Dataset, &read).unwrap())
}

fn call(name: &str, arguments: Value) -> Call {
    Call { name: name.into(), arguments: arguments.as_object().unwrap().clone() }
}

#[test]
fn one_gold_call() {
    for (gold, found, right) in [
        (json!({"s": "Oslo", "i": 3}), json!({"i": 3, "s": " oslo "}), true),
        (json!({"s": "Oslo", "i": 3}), json!({"s": "Oslo"}), false),
        (json!({"s": "Oslo"}), json!({"s": "Oslo", "i": 3}), false),
        (json!({"s": "Oslo"}), json!({"x": "Oslo"}), false),
        (json!({"i": 3}), json!({"i": "3"}), false),
        (json!({"s": "3"}), json!({"s": 3}), false),
        (json!({"i": 3}), json!({"i": 3.0}), false),
        (json!({"b": true}), json!({"b": 1}), false),
        (json!({"x": 3.0}), json!({"x": 3}), true),
        (json!({"x": 3}), json!({"x": 3.0}), true),
        (json!({"x": 3.0}), json!({"x": 3.0001}), false),
        (json!({"i": 9007199254740993_i64}), json!({"i": 9007199254740992_i64}), false),
        (json!({"l": [[1.0], 2.5]}), json!({"l": [[1], 2.5]}), true),
        (json!({"l": [1, 2]}), json!({"l": [2, 1]}), false),
        (json!({"l": ["A"]}), json!({"l": ["a"]}), false),
        (json!({"o": {"a": 1.0, "b": 2}}), json!({"o": {"b": 2, "a": 1}}), true),
        (json!({"o": {"a": 1}}), json!({"o": {"a": 1, "b": 2}}), false),
    ] {
        let row = row("gold_calls", json!([call("f", gold.clone())]));
        assert_eq!(row.accepts(&[call(" F", found.clone())]), right, "{gold} {found}");
        assert!(!row.accepts(&[call("g", gold)]) && !row.accepts(&[]));
    }
}

#[test]
fn accepted_values() {
    let accepted = json!({"s": ["April 1, 2024", "1 April"], "i": [5, ""], "o": [{"k": ["a", "b"], "n": [1, ""]}]});
    let row = row("gold_bfcl", json!([{"f": accepted}]));
    for (found, right) in [
        (json!({"s": "april 1 2024", "o": {"k": "B"}}), true),
        (json!({"s": "1 April", "i": 5, "o": {"k": "a", "n": 1}}), true),
        (json!({"s": "1 April", "i": "", "o": {"k": "a"}}), false),
        (json!({"s": "2 April", "o": {"k": "a"}}), false),
        (json!({"s": "1 April", "o": {"n": 1}}), false),
        (json!({"s": "1 April", "o": {"k": "a"}, "b": true}), false),
        (json!({"o": {"k": "a"}}), false),
    ] {
        assert_eq!(row.accepts(&[call("f", found.clone())]), right, "{found}");
    }
}

#[test]
fn a_call_that_fits_two_gold_calls_is_given_to_the_one_that_needs_it() {
    let row = row("gold_bfcl", json!([{"f": {"i": [1, 2]}}, {"f": {"i": [1]}}]));
    let calls = |values: [i32; 2]| values.map(|value| call("f", json!({"i": value})));
    assert!(row.accepts(&calls([1, 2])) && !row.accepts(&calls([2, 2])));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn calls_match_exactly_when_they_are_the_same_multiset(
        mut gold in prop::collection::vec(0..3, 1..5),
        mut found in prop::collection::vec(0..3, 1..5),
    ) {
        let calls = |values: &[i32]| values.iter().map(|i| call("f", json!({"i": i}))).collect::<Vec<_>>();
        let accepted = row("gold_calls", json!(calls(&gold))).accepts(&calls(&found));
        gold.sort_unstable();
        found.sort_unstable();
        prop_assert_eq!(accepted, gold == found);
    }
}

#[test]
#[ignore = "needs Python with bfcl-eval"]
fn agrees_with_the_official_bfcl_checker() {
    let python = std::env::var("DATAPALATE_TEST_PYTHON").expect("set DATAPALATE_TEST_PYTHON");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bfcl_verdicts.py");
    let printed = Command::new(python).arg(script).output().unwrap();
    assert!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    let files: Vec<Value> = serde_json::from_slice(&printed.stdout).unwrap();

    let (mut agreed, mut departures) = ([0; 2], Vec::new());
    for file in files {
        let readings = Reading::all(
            &ToolCalls,
            Role::Dataset,
            file["path"].as_str().unwrap(),
            &ColumnMap::default(),
        );
        for Reading { read, row } in readings.unwrap().map(Result::unwrap) {
            let (Ok(row), Some(cases)) = (row, file["cases"][read.id.unwrap()].as_array()) else {
                continue;
            };
            for case in cases {
                let calls: Vec<Call> = serde_json::from_value(case["calls"].clone()).unwrap();
                match (ToolRow::of(&row).accepts(&calls), case["valid"] == true) {
                    (ours, theirs) if ours == theirs => agreed[usize::from(ours)] += 1,
                    (ours, _) => departures.push((
                        row.id.clone().unwrap(),
                        case["change"].as_str().unwrap().to_owned(),
                        ours,
                    )),
                }
            }
        }
    }
    println!(
        "agreed on {} right and {} wrong answers; departures: {departures:#?}",
        agreed[1], agreed[0]
    );
    assert!(agreed.iter().all(|count| *count >= 300), "{agreed:?}");
    assert_eq!(departures, []);
}
