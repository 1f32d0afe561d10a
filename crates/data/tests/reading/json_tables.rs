use datapalate_data::{MAX_ROW_BYTES, records};
use serde_json::{Value, json};

use crate::labelled::{outcomes, read_labelled, refusal};
use crate::{bodies, folder, read_file};

fn rows() -> [Value; 2] {
    [json!({"prompt": "Up?", "completion": "Down"}), json!({"prompt": "In?", "completion": "Out"})]
}

#[test]
fn a_table_in_one_object_gives_its_rows() {
    let [one, two] = rows();
    let cells = json!([["Up?", "Down"], ["In?", "Out"]]);
    let expected = bodies(read_file("a.jsonl", format!("{one}\n{two}"), &[]));
    for table in [
        json!({"0": one, "1": two}),
        json!({"q-7": one, "q-3": two}),
        json!({"prompt": {"4": "Up?", "2": "In?"}, "completion": {"2": "Out", "4": "Down"}}),
        json!({"prompt": ["Up?", "In?"], "completion": ["Down", "Out"]}),
        json!({"columns": ["prompt", "completion"], "index": [0, 1], "data": cells}),
        json!({"columns": ["prompt", "completion"], "data": cells}),
        json!({"schema": {"fields": []}, "data": [one, two]}),
        json!({"version": "v2", "count": 2, "description": "Some short opposites", "examples": [one, two]}),
    ] {
        assert_eq!(bodies(read_file("a.json", format!("{table:#}\n"), &[])), expected, "{table}");
    }
    let values = cells.to_string();
    assert_eq!(bodies(read_file("a.json", &values, &["prompt=1", "completion=2"])), expected);
    assert!(refusal(read_file("a.json", &values, &[])).contains("no header"));
}

#[test]
fn keys_are_ids_and_rows_go_by_their_numbers() {
    let [one, two] = rows();
    let table = json!({"up": one, "in": two, "bad": {"prompt": "On?"}});
    let rows = read_file("a.json", table.to_string(), &[]);
    assert_eq!(rows[1].as_ref().map(|row| (row.line, row.id.as_deref())), Ok((2, Some("in"))));
    assert!(refusal(rows).contains("line 3"));
    let nested = json!({"0": {"label": 1, "data": {"text": "Figs"}, "weak_labels": [-1, 1]}});
    assert_eq!(outcomes(read_labelled("a.json", nested.to_string())), ["Figs > 1"]);
}

#[test]
fn one_row_is_not_taken_for_a_table() {
    let [asks, tells] = ["user", "assistant"].map(|role| json!({"role": role, "content": "Hi"}));
    let tools = json!([{"name": "f"}, {"name": "g"}]);
    let rows: [(Value, &[&str]); _] = [
        (json!({"messages": [asks, tells]}), &[]),
        (json!({"messages": [asks, tells], "tools": tools}), &[]),
        (json!({"messages": [asks, tells], "tags": ["a", "b"]}), &[]),
        (json!({"prompt": [asks], "completion": [tells]}), &[]),
        (json!({"data": [asks, tells]}), &["messages=data"]),
        (
            json!({"data": [{"a": "Up?"}, {"a": "Down"}]}),
            &["prompt=data.0.a", "completion=data.1.a"],
        ),
        (json!({"prompt": "Up?", "completion": "Down", "examples": rows()}), &["--ignore *"]),
        (json!({"item": {"prompt": "Up?"}}), &[]),
        (json!({"q": {"1": "Up?"}, "a": {"1": "Down"}}), &["prompt=q.1", "completion=a.1"]),
    ];
    for (row, pairs) in rows {
        let read = read_file("a.json", row.to_string(), pairs).remove(0);
        assert_eq!(read.map(|read| Value::from(read.fields)), Ok(row));
    }
}

#[test]
fn what_may_be_lost_or_misaligned_is_refused() {
    let [one, two] = rows();
    for table in [
        json!({"guide": "Give the opposite.", "data": [one, two]}),
        json!({"prompt": {"0": "Up?"}, "completion": {"1": "Out"}}),
        json!({"train": [one], "test": [two]}),
        json!({"chosen": one, "rejected": two}),
        json!({"prompt": ["Up?", "In?"], "completion": ["Down"]}),
        json!({"columns": ["prompt", "completion"], "data": [["Up?"]]}),
    ] {
        assert!(read_file("a.json", table.to_string(), &[]).iter().all(Result::is_err), "{table}");
    }
}

#[test]
fn records_keep_an_object_whole() {
    let folder = folder(&[("a.json", json!({"data": rows()}).to_string().as_bytes())]);
    assert_eq!(records(folder.path().to_str().unwrap()).unwrap().count(), 1);
}

#[test]
fn the_limit_on_size_is_for_a_row() {
    let long = "a".repeat(MAX_ROW_BYTES);
    let table = format!(r#"{{"0": {{"text": "b"}}, "1": {{"text": "{long}"}}}}"#);
    let rows = read_file("a.json", table, &[]);
    assert!(rows[0].is_ok() && refusal(rows).contains("line 2: the row is larger"));
}
