//! Columns that would be lost, and indices that could count from 0 or 1.

use serde_json::{Value, json};

use crate::place::{Place, animals};

fn with(mut row: Value, column: &str, value: Value) -> Value {
    row[column] = value;
    row
}

#[test]
fn unused_columns_are_named_by_init_check_and_compare() {
    let place = Place::new();
    let rated =
        |row| with(with(with(row, "rating", json!(5)), "note", json!("")), "id", json!("a"));
    place.write_rows("eval.jsonl", animals(0..30).into_iter().map(rated));
    place.write_rows("rows.jsonl", animals(100..104).into_iter().map(rated));
    let named = "the model never sees these columns: `rating`";
    let init = "init task --kind chat --model model --eval eval.jsonl";
    for line in [init, "check task rows.jsonl", "compare task rows.jsonl --seeds 1"] {
        assert!(place.text(line).contains(named), "{line}");
    }
    assert_eq!(place.json("check task rows.jsonl")["unused_columns"], json!(["rating"]));
    assert_eq!(place.json("check task rows.jsonl --ignore Rating")["warnings"], json!([]));
}

#[test]
fn what_a_question_may_be_about_is_refused_until_it_is_mapped_or_set_aside() {
    let (place, long) = (Place::with_animals(""), "Ann won the race. ".repeat(15));
    let tokens = |row: &Value, flags: &str| {
        place.write_rows("row.jsonl", [row.clone()]);
        place.json(&format!("check task row.jsonl {flags}"))["tokens_sha256"].take()
    };
    let plain = json!({"question": "Who?", "answer": "Ann"});
    let messages = json!({"messages": [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Ann"}]});
    let choice = json!({"question": "Who?", "A": "Ann", "B": "Bo", "answer": "A"});
    for (column, value) in [
        ("document", json!("Ann won.")),
        ("Tables", json!({"header": ["winner"], "rows": [["Ann"]]})),
        ("report", json!(long)),
        ("hits", json!([{"text": long}])),
        ("image", json!("race")),
        ("scan", json!({"bytes": [1], "path": null})),
        ("file", json!("race/finish.JPG")),
    ] {
        for row in [&plain, &messages, &choice] {
            let row = with(row.clone(), column, value.clone());
            place.write_rows("row.jsonl", [row.clone()]);
            place.refuses("check task row.jsonl", &format!("line 1, field `{column}`"));
            assert_eq!(tokens(&row, &format!("--ignore {column}")), tokens(&plain, ""));
        }
    }
    let row = with(plain.clone(), "document", json!("Ann won."));
    place.write_rows("eval.jsonl", [row.clone()]);
    place.refuses(
        "init other --kind chat --model model --eval eval.jsonl",
        "--map context=document",
    );
    let whole = json!({"prompt": "Ann won.\n\nWho?", "completion": "Ann", "document": "Ann won."});
    assert_eq!(tokens(&row, "--map context=document"), tokens(&whole, ""));
    assert_eq!(tokens(&row, "--ignore '*'"), tokens(&plain, ""));
}

#[test]
fn indices_that_never_include_0_are_refused_until_their_base_is_stated() {
    let place = Place::new();
    let write = |column: &str, answer: fn(usize) -> Value| {
        let row = |n| json!({"question": format!("Q{n}"), "options": ["w", "x", "y", "z"], column: answer(n)});
        place.write_rows("eval.jsonl", (0..30).map(row));
    };
    let init = |task: &str, flags: &str| {
        format!("init {task} --kind chat --model model --eval eval.jsonl {flags}")
    };
    let answers = |task: &str, flags: &str| {
        place.json(&init(task, flags));
        let rows = place.read_rows(&format!("{task}/target.jsonl"));
        let all = rows.iter().map(|row| row["answer_index"].as_u64().unwrap());
        Vec::from_iter(std::collections::BTreeSet::from_iter(all))
    };
    for column in ["answer_index", "label", "answer"] {
        write(column, |n| json!(1 + n % 3));
        place.refuses(&init("task", ""), &format!("field `{column}`: no answer's index is 0"));
    }
    assert_eq!(answers("one", "--answers-from 1"), [0, 1, 2]);
    assert_eq!(answers("zero", "--answers-from 0"), [1, 2, 3]);
    // A task's own files count from 0, whatever they hold.
    place.json("tasks show zero");
    place.refuses("check zero eval.jsonl", "--answers-from");

    write("answer", |n| json!((1 + n % 4).to_string()));
    assert_eq!(answers("last", "--answers-from 1"), [0, 1, 2, 3]);
    write("answer", |n| json!(["B", "C"][n % 2]));
    assert_eq!(answers("letters", ""), [1, 2]);
    write("answer", |n| json!(n % 4));
    assert_eq!(answers("plain", ""), [0, 1, 2, 3]);
    place.refuses(&init("task", "--answers-from 1"), "an index from 1");
}
