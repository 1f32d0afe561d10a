use datapalate_data::{Body, ColumnMap, Labelled, Problem, Record, Row, rows};
use serde_json::{Value, json};

use crate::{folder, map};

type Rows = Vec<Result<Row, Problem>>;

pub fn read_labelled(name: &str, bytes: impl AsRef<[u8]>) -> Rows {
    let folder = folder(&[(name, bytes.as_ref())]);
    let read = rows(folder.path().join(name).to_str().unwrap(), &map(&[]).expecting_labels());
    read.map_or_else(|problem| vec![Err(problem)], Iterator::collect)
}

/// Each row as `text | pair > label`, or the reason for which it is left out.
#[track_caller]
pub fn outcomes(rows: Rows) -> Vec<String> {
    let outcome = |body| match body {
        Body::Labelled(Labelled { text, text_pair: None, label }) => format!("{text} > {label}"),
        Body::Labelled(Labelled { text, text_pair: Some(pair), label }) => {
            format!("{text} | {pair} > {label}")
        }
        Body::LeftOut(reason) => reason,
        other => panic!("{other:?}"),
    };
    crate::bodies(rows).into_iter().map(outcome).collect()
}

#[track_caller]
pub fn refusal(rows: Rows) -> String {
    rows.into_iter().find_map(Result::err).expect("a problem").to_string()
}

fn read_with(row: &Value, map: ColumnMap) -> Result<Row, Problem> {
    let record = Record { file: "a".into(), line: 1, fields: row.as_object().unwrap().clone() };
    Row::from_record(record, &map.expecting_labels())
}

/// Checks too that the row, once written back, reads to the same.
#[track_caller]
fn outcome_with(row: Value, map: ColumnMap) -> String {
    let read = read_with(&row, map).unwrap_or_else(|problem| panic!("{row}: {problem}"));
    if let Body::Labelled(labelled) = &read.body {
        let mut written = json!(labelled);
        written["category"] = "other".into();
        assert_eq!(read_with(&written, ColumnMap::default()).unwrap().body, read.body);
    }
    outcomes(vec![Ok(read)]).remove(0)
}

#[track_caller]
fn outcome(row: Value, pairs: &[&str]) -> String {
    outcome_with(row, map(pairs))
}

#[track_caller]
fn assert_refused(row: Value, cause: &str) {
    let problem = read_with(&row, map(&[])).expect_err(&row.to_string()).to_string();
    assert!(problem.contains(cause), "{problem}");
}

fn with_label(label: Value) -> Value {
    json!({"text": "t", "label": label})
}

#[test]
fn usual_columns_need_no_map() {
    for row in [
        json!({"text": "t", "category": "x"}),
        json!({"Sentence": "t", "Class": "x", "idx": 3}),
        json!({"text": "t", "label": "x", "gt": "y", "category": "z"}),
        json!({"text": "t", "label": 4, "label_text": "x"}),
        json!({"text": "t", "intent": "x", "labels": ["x"]}),
        json!({"data": {"text": "t"}, "label": "x", "weak_labels": [-1, 0]}),
        json!({"id": 1, "data": "t", "label": ["x"], "Comments": []}),
        json!({"title": " ", "content": "t", "label": "x"}),
        json!({"headline": "t", "label": "x"}),
    ] {
        assert_eq!(outcome(row, &[]), "t > x");
    }
}

#[test]
fn both_texts_of_a_pair_are_read() {
    for (one, other) in [
        ("premise", "hypothesis"),
        ("sentence1", "sentence2"),
        ("question", "sentence"),
        ("title", "text"),
        ("Title", "Description"),
        ("text", "text_pair"),
    ] {
        let row = json!({other: "b", one: "a", "label": "x"});
        for pairs in [vec![], vec![format!("text={one}")], vec![format!("text_pair={other}")]] {
            let pairs = Vec::from_iter(pairs.iter().map(String::as_str));
            assert_eq!(outcome(row.clone(), &pairs), "a | b > x", "{row} {pairs:?}");
        }
        assert_eq!(outcome(row, &[&format!("--ignore {other}")]), "a > x");
    }
    assert_refused(
        json!({"premise": "a", "hypothesis": null, "label": 0}),
        "`hypothesis`: missing",
    );
}

#[test]
fn a_map_settles_what_could_be_two_columns() {
    assert_refused(json!({"text": "t", "intent": "x", "topic": "y"}), "both `intent` and `topic`");
    assert_refused(json!({"review": "a", "tweet": "b", "label": 0}), "both `review` and `tweet`");
    let row = json!({"review": "t", "label": 0, "label_text": "x", "gt": 1});
    assert_eq!(outcome(row, &["label=gt"]), "t > 1");
    assert_eq!(outcome(json!({"note": "t", "topic": "x"}), &["text=note"]), "t > x");
    assert_eq!(
        outcome(json!({"text": "t", "label": 0, "topic": "x"}), &["--ignore label"]),
        "t > x"
    );
}

#[test]
fn unread_prose_is_refused_and_what_is_about_the_row_is_listed() {
    let row = json!({"text": "t", "reply": "It rained all day.", "label": "x"});
    assert_refused(
        row.clone(),
        "--map text_pair=reply, or set the column aside with --ignore reply",
    );
    assert_eq!(outcome(row, &["--ignore reply"]), "t > x");
    assert_refused(json!({"text": "t", "reply": "今天下了一整天的雨", "label": 0}), "`reply`");
    assert_refused(json!({"sentence": "t", "title": "Rain", "label": 0}), "`title`");
    let nested = json!({"data": {"text": "t", "reply": "It rained all day."}, "label": "x"});
    assert_refused(nested.clone(), "--ignore data.reply");
    assert_eq!(outcome(nested, &["--ignore data.reply"]), "t > x");
    let row = json!({"tweet": "t", "class": "x", "source": "The Valley Evening Post", "seen": "Mon 6 Apr 2009"});
    assert_eq!(read_with(&row, map(&[])).unwrap().unused, ["source", "seen"]);
}

#[test]
fn each_class_has_one_name() {
    let spellings = [
        ("1", json!([1, "1", 1.0, "1.0", "1.00e+00", "１", " 1 ", [1], "[1]"])),
        ("-1", json!([-1, "-1.0", "−1"])),
        ("true", json!([true, "True", "TRUE"])),
        (
            "a",
            json!([["a"], "['a']", r#"{"choices": ["a"]}"#, {"choices": ["a"]}, "{'choices': ['a']}"]),
        ),
    ];
    for (name, labels) in spellings {
        for label in labels.as_array().unwrap() {
            assert_eq!(outcome(with_label(label.clone()), &[]), format!("t > {name}"));
        }
    }
    let kept = ["2.1", "2.10", "007", "1E3", "None", "NA", "null", "-", "[other]", "a b"];
    let table = String::from_iter(kept.map(|label| format!("t,{label}\n")));
    let rows = read_labelled("a.csv", format!("text,label\n{table}"));
    assert_eq!(outcomes(rows), kept.map(|label| format!("t > {label}")));
}

#[test]
fn a_missing_label_is_refused_and_no_other_column_stands_in() {
    for label in [json!(null), json!(" "), json!([]), json!([null]), json!("[]")] {
        assert_refused(
            json!({"text": "t", "label": label, "category": "x"}),
            "line 1, field `label`",
        );
    }
    assert_refused(with_label(json!("#N/A")), "spreadsheet's error");
    assert_refused(json!({"text": "t", "label": 1, "label_text": null}), "`label_text`");
    let lines = format!("{}\n{}", with_label(json!(1)), json!({"text": "t", "category": "x"}));
    assert!(refusal(read_labelled("a.jsonl", lines)).contains("line 2, field `label`"));
}

#[test]
fn several_labels_are_refused() {
    let labels = json!([
        ["a", "b"], [0, 1, 0], "['a' 'b']", "['a', 'b']", "[0. 1.]", "[a, b]", "3,27",
        {"choices": ["a", "b"]}, {"a": 1.0, "b": 0.0},
    ]);
    for label in labels.as_array().unwrap() {
        assert_refused(with_label(label.clone()), "multi-label");
    }
}

#[test]
fn given_names_stand_for_numbers() {
    let named = || map(&[]).naming_classes(&["sour".into(), "True".into()]);
    assert_eq!(outcome_with(with_label(json!(0)), named()), "t > sour");
    assert_eq!(outcome_with(with_label(json!("1.0")), named()), "t > true");
    assert_eq!(outcome_with(with_label(json!("sour")), named()), "t > sour");
    assert!(outcome_with(with_label(json!(-1)), named()).starts_with("have the label -1"));
    assert!(
        read_with(&with_label(json!(2)), named()).unwrap_err().message.contains("2 has no name")
    );
}

#[test]
fn rows_marked_as_unlabelled_are_left_out() {
    let undecided = json!({"sentence1": "a", "sentence2": "b", "gold_label": "-"});
    assert!(outcome(undecided, &[]).contains("disagreed"));
    let hidden = json!({"text": "t", "label": -1, "label_text": "unlabeled"});
    assert!(outcome(hidden, &[]).starts_with("have the label -1"));
}

#[test]
fn prodigy_gives_only_what_was_accepted() {
    let row = |answer: &str| json!({"text": "t", "label": "x", "answer": answer, "_task_hash": 5});
    assert_eq!(outcome(row("accept"), &[]), "t > x");
    for answer in ["reject", "ignore"] {
        assert!(outcome(row(answer), &["label=label"]).starts_with("were rejected"));
    }
    assert_eq!(outcome(row("reject"), &["label=answer"]), "t > reject");
    let choice = |accept: &[&str]| json!({"text": "t", "options": [{"id": "x", "text": "X"}], "accept": accept, "answer": "accept"});
    assert_eq!(outcome(choice(&["x"]), &[]), "t > x");
    assert_refused(choice(&["x", "y"]), "multi-label");
    assert_refused(choice(&[]), "missing");
}

#[test]
fn label_studio_gives_what_its_annotators_agree_on() {
    let chose = |label: &str, was_cancelled: bool| json!({"was_cancelled": was_cancelled, "result": [{"value": {"choices": [label]}}]});
    let task = |annotations: &[Value]| json!({"data": {"text": "t"}, "annotations": annotations});
    assert_eq!(
        outcome(task(&[chose("y", true), chose("x", false), chose("x", false)]), &[]),
        "t > x"
    );
    for annotations in [vec![], vec![chose("x", true)], vec![json!({"result": []})]] {
        assert!(outcome(task(&annotations), &[]).starts_with("have no annotation"));
    }
    assert_refused(task(&[chose("x", false), chose("y", false)]), "disagree (`x` and `y`)");
    assert_refused(task(&[json!({"result": [{"value": {"labels": ["x"]}}]})]), "`choices`");
    assert_eq!(
        outcome(json!({"text": "t", "annotations": [{"label": 3, "user": 1}]}), &[]),
        "t > 3"
    );
}

#[test]
#[ignore = "needs public data"]
fn public_labelled_sets_need_no_map() {
    let root = std::env::var("DATAPALATE_TEST_DATA").expect("the data folder's path");
    for (source, count) in [
        ("banking77/train.csv", 10003),
        ("noisy-ag-news/samplesTest.csv", 7600),
        ("wrench-trec/train.json", 5033),
    ] {
        let read = rows(&format!("{root}/{source}"), &map(&[]).expecting_labels()).unwrap();
        assert_eq!(outcomes(read.collect()).len(), count, "{source}");
    }
}

#[test]
fn a_second_label_a_short_subject_and_a_header_of_numbered_names_are_not_passed_over() {
    let stance = read_labelled("a.csv", "Tweet,Target,Stance\nWell said,Atheism,FAVOR\n");
    assert!(refusal(stance).contains("--map label=Stance"));
    for column in ["aspect", "answer"] {
        let rows = read_labelled(
            "a.csv",
            format!(
                "text,{column},label\nGood food,{},1\n",
                if column == "aspect" { "food" } else { "Yes" }
            ),
        );
        assert!(refusal(rows).contains(&format!("--map text_pair={column}")));
    }
    let numbered = crate::read_file("a.csv", "v1,v2\nham,See you\n", &["label=1", "text=2"]);
    assert!(refusal(numbered).contains("looks like a header"));
}
