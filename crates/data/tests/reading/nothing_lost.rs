//! Keys and columns that could change what a row means are read, or refused by name.

use datapalate_data::{Body, ColumnMap, Problem, Record, Row};
use serde_json::{Value, json};

use crate::{assert_refused, chat, read_file, read_row};

/// As one of a task's own rows.
pub fn trusted(row: &Value) -> Result<Row, Problem> {
    let fields = row.as_object().unwrap().clone();
    Row::from_record(Record { file: "a".into(), line: 1, fields }, &ColumnMap::default())
}

fn exchange() -> Value {
    json!({"messages": [
        {"role": "user", "content": [{"type": "text", "value": "Open up."}]},
        {"role": "assistant", "content": "Yes.", "tool_calls": [{"function": {"name": "open", "arguments": {}}}]},
    ]})
}

fn with(mut row: Value, pointer: &str, key: &str, value: Value) -> Value {
    row.pointer_mut(pointer).unwrap()[key] = value;
    row
}

#[test]
fn an_unknown_key_is_refused_if_it_holds_something() {
    let expected = read_row(&exchange(), &[]).unwrap().body;
    for (pointer, path) in [
        ("/messages/1", "messages[1]"),
        ("/messages/0/content/0", "messages[0].content[0]"),
        ("/messages/1/tool_calls/0", "messages[1].tool_calls[0]"),
        ("/messages/1/tool_calls/0/function", "messages[1].tool_calls[0].function"),
    ] {
        for value in [json!("by the back door"), json!(false), json!({"a": 0})] {
            let row = with(exchange(), pointer, "aside", value);
            assert_eq!(read_row(&row, &["--ignore aside"]).unwrap().body, expected);
            assert_eq!(trusted(&row).unwrap().body, expected);
            assert_refused(row, &format!("{path}.aside"), "--ignore aside");
        }
        let harmless = json!({"aside": {"a": null}, "note": "", "createdAt": 5, "request_id": "r", "num_tokens": 3, "cache_control": {"type": "ephemeral"}});
        for (key, value) in harmless.as_object().unwrap() {
            let row = with(exchange(), pointer, key, value.clone());
            assert_eq!(read_row(&row, &[]).unwrap().body, expected, "{row}");
        }
    }
    assert!(read_row(&with(exchange(), "/messages/1", "text", json!("Yes.")), &[]).is_ok());
    assert_refused(
        with(exchange(), "/messages/1", "text", json!("No.")),
        "messages[1].text",
        "lost",
    );
    assert_refused(
        with(exchange(), "/messages/0", "file_id", json!("f1")),
        "messages[0].file_id",
        "lost",
    );
    assert_refused(
        with(exchange(), "/messages/0", "content", json!([4, 7])),
        "messages[0].content[0]",
        "a part",
    );
    let tool = json!([{"name": "open", "params": {"door": {"type": "string"}}}]);
    assert_refused(with(exchange(), "", "tools", tool), "tools[0].params", "lost");
}

#[test]
fn a_column_that_changes_the_rows_meaning_is_refused() {
    let prompted = json!({"prompt": "Open up.", "completion": "Yes, I will do that."});
    for (column, value) in [
        ("label", json!(false)),
        ("label", json!(0)),
        ("kto_tag", json!("False")),
        ("isCorrect", json!(false)),
        ("accepted", json!(false)),
        ("was_cancelled", json!(true)),
        ("answer", json!("reject")),
        ("feedback", json!("Thumbs down")),
        ("weight", json!(0)),
        ("hypothesis", json!("It is shut.")),
        ("sentence2", json!("It is shut.")),
        ("text_b", json!("It is shut.")),
        ("retrieved_contexts", json!(["It is shut."])),
        ("instructions", json!("Be rude.")),
        ("image_url", json!("https://example.org/7")),
    ] {
        for row in [exchange(), prompted.clone()] {
            let row = with(row, "", column, value.clone());
            assert!(
                read_row(&row, &[&format!("--ignore {column}")]).is_ok() && trusted(&row).is_ok()
            );
            assert_refused(row, column, &format!("--ignore {column}"));
        }
    }
    let passing = json!({"label": true, "answer": "accept", "reward": 0.0, "result": "0", "success": false, "loss": 2.5, "source": "web", "created": "2020-01-01", "document_id": "d1"});
    for (column, value) in passing.as_object().unwrap() {
        assert_eq!(
            read_row(&with(exchange(), "", column, value.clone()), &[]).unwrap().unused,
            [&**column]
        );
    }
    let asked = json!({"sentence": "It is shut.", "question": "Open?", "question_fr": "Ouvert ?", "label": "no"});
    let problem = read_row(&asked, &["prompt=sentence", "completion=label"]).unwrap_err();
    assert_eq!(problem.field.unwrap(), "question");
    assert!(
        read_row(&asked, &["prompt=question_fr", "context=sentence", "completion=label"]).is_ok()
    );
    let classed = json!({"text": "Dull.", "label": 0, "label_text": "negative"});
    assert!(read_row(&classed, &["prompt=text", "completion=label_text"]).is_ok());
}

#[test]
fn likely_mistakes_are_refused_in_a_users_file_alone() {
    let reply = json!({"role": "assistant", "content": "Yes."});
    for (row, field, cause) in [
        (
            json!({"messages": [{"role": "user", "content": " "}, reply]}),
            "messages[0].content",
            "empty",
        ),
        (json!({"messages": [reply]}), "messages", "the user's"),
        (json!({"prompt": "<s>[INST] Hi [/INST]", "completion": "Yes."}), "prompt", "template"),
        (json!({"prompt": "Hi", "completion": "Yes.<|eot_id|>"}), "completion", "template"),
        (
            json!({"prompt": "Tag it.", "output": ["red", "round"]}),
            "output",
            "--map alternatives=output",
        ),
        (json!({"question": "Q", "options": ["a", ""], "answer": "A"}), "options[1]", "blank"),
    ] {
        assert!(trusted(&row).is_ok(), "{row}");
        assert_refused(row, field, cause);
    }
    assert_refused(
        json!({"question": "Q", "A": "a", "B": "b", "C": null, "D": "d", "answer": "A"}),
        "C",
        "blank",
    );
    assert_refused(json!({"query": "Q", "choices": ["a", "b"], "gold": [0, 1]}), "gold", "several");
}

#[test]
fn a_class_is_the_same_however_its_number_is_written() {
    let rows = read_file(
        "a.csv",
        "text,label\nA,1\nB,1.0\nC,1.10\n",
        &["prompt=text", "completion=label"],
    );
    let reply = |row: Result<Row, _>| {
        json!(row.unwrap().body)["chat"]["conversation"]["messages"][1]["content"].take()
    };
    assert_eq!(Vec::from_iter(rows.into_iter().map(reply)), ["1", "1", "1.10"]);
    assert_eq!(
        chat(&json!({"question": "Half of 2?", "answer": 1.0}), &[]).messages[1].content,
        "1.0"
    );
}

#[test]
fn a_question_keeps_its_system_turn_and_a_preferred_message_is_an_answer() {
    let row =
        json!({"system": "In Welsh.", "question": "Two?", "options": ["un", "dau"], "answer": "B"});
    assert_eq!(json!(read_row(&row, &[]).unwrap().body)["choice"]["system"], "In Welsh.");

    let (asked, reply) = (
        json!({"role": "user", "content": "Two?"}),
        json!({"role": "assistant", "content": "dau"}),
    );
    let expected = chat(&json!({"messages": [asked, reply]}), &[]);
    assert_eq!(
        chat(&json!({"messages": [asked], "chosen": reply}), &["completion=chosen"]),
        expected
    );
    let pair = json!({"input": {"messages": [asked]}, "preferred_output": [reply]});
    assert_eq!(chat(&pair, &["completion=preferred_output"]), expected);
    assert_refused(pair, "preferred_output", "--map completion=preferred_output");
}

#[test]
fn labels_and_further_negatives_of_a_query_are_read() {
    let expected =
        read_row(&json!({"query": "Q", "positive": "yes", "negatives": ["near", "far"]}), &[])
            .unwrap()
            .body;
    assert!(matches!(expected, Body::Retrieval(_)));
    let (texts, labels) = (["near", "yes", "far"], [0, 1, 0]);
    let listed = Vec::from_iter(
        texts
            .iter()
            .zip(labels)
            .map(|(text, label)| json!({"passage_text": text, "is_selected": label})),
    );
    let parallel =
        json!({"query": "Q", "passages": {"passage_text": texts, "is_selected": labels}});
    for (row, pair) in [
        (
            json!({"question": "Q", "positive_ctxs": [{"text": "yes"}], "negative_ctxs": [{"text": "far"}], "hard_negative_ctxs": [{"text": "near"}]}),
            "id=",
        ),
        (json!({"query": "Q", "docs": texts, "labels": labels}), "positive=docs"),
        (
            json!({"query": "Q", "docs": json!(texts).to_string(), "labels": "[false, true, false]"}),
            "positive=docs",
        ),
        (json!({"query": "Q", "passages": listed}), "positive=passages"),
        (parallel.clone(), "positive=passages"),
        (parallel, "positive=passages.passage_text"),
    ] {
        assert_eq!(read_row(&row, &[pair]).unwrap().body, expected, "{row}");
    }
    for (column, value, field) in [
        ("labels", json!([0, 0]), "positive"),
        ("labels", json!([0.9, 0.1]), "labels[0]"),
        ("labels", json!([1, 0, 0]), "labels"),
        ("scores", json!([9, 1]), "scores"),
        ("score", json!(0), "score"),
        ("bm25_negatives", json!(["far"]), "bm25_negatives"),
    ] {
        assert_refused(
            with(json!({"query": "Q", "positive": ["a", "b"]}), "", column, value),
            field,
            "",
        );
    }
}
