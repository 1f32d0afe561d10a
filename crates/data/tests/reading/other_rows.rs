use datapalate_data::{Body, Choice, Layout, Qrel, Record, Row};
use serde_json::{Value, json};

use crate::{assert_refused, bodies, map, read_file, read_row};

#[track_caller]
fn choice(record: Value, pairs: &[&str]) -> Choice {
    let fields = record.as_object().unwrap().clone();
    let row = Row::from_record(Record { file: "a".into(), line: 1, fields }, &map(pairs)).unwrap();
    assert_eq!(row.unused, [""; 0], "{record}");
    match row.body {
        Body::Choice(choice) => choice,
        other => panic!("{record} is {}", other.describe()),
    }
}

#[test]
fn an_answer_may_be_an_index_a_letter_or_text() {
    let options = ["elm", "fir", "oak"];
    let expected = Choice {
        system: String::new(),
        question: "Q".into(),
        options: options.map(String::from).into(),
        answer: 1,
    };
    for record in [
        json!({"query": "Q", "choices": options, "gold": 1}),
        json!({"question": "Q", "options": json!(options).to_string(), "answer": "1"}),
        json!({"query": "Q", "choices": options, "gold": [1]}),
        json!({"question": "Q", "endings": options, "label": "1"}),
        json!({"question": "Q", "options": options.map(|text| json!({"id": format!("#{text}"), "text": text})), "answer": ["#fir"]}),
        json!({"question": "Q", "options": options.map(|text| json!({"id": format!("#{text}"), "text": text})), "answer": "B"}),
        json!({"question": "Q", "options": options, "answer": "fir"}),
        json!({"question": "Q", "options": {"A": "elm", "B": "fir", "C": "oak"}, "answer": "(b)"}),
        json!({"question": "Q", "choices": {"text": options, "label": ["1", "2", "3"]}, "answerKey": "2"}),
        json!({"question": "Q", "optionA": "elm", "optionB": "fir", "optionC": "oak", "answer": "B"}),
        json!({"question": "Q", "A": "elm", "B": "fir", "C": "oak", "D": "", "answer": "B"}),
        json!({"question": "Q", "answer": "fir", "distractors": ["oak", "elm"]}),
        json!({"probe_mc": {"stem": "Q", "options": options, "answer": "fir", "answer_index": 1}}),
    ] {
        assert_eq!(choice(record, &[]), expected);
    }
}

#[test]
fn an_answer_with_two_readings_is_refused_until_one_is_chosen() {
    let digits = |answer| json!({"question": "Q", "choices": ["1", "2", "3"], "answer": answer});
    assert_refused(digits(json!("2")), "answer", "--map answer_text=answer");
    assert_eq!(choice(digits(json!("2")), &["answer_text=answer"]).answer, 1);
    assert_eq!(choice(digits(json!("2")), &["answer_index=answer"]).answer, 2);
    assert_eq!(choice(digits(json!(2)), &[]).answer, 2);
    assert_refused(digits(json!(3)), "answer", "--answers-from 1");
    assert_refused(
        json!({"question": "Blood?", "choices": ["B", "A"], "answer": "A"}),
        "answer",
        "say which",
    );
}

#[test]
fn retrieval_layouts_agree() {
    let negatives = ["[1] N", "P"];
    let paper =
        json!({"query": "Q", "positive_doc": "P", "hard_negative_docs": negatives, "subset": "nq"});
    let row = read_row(&paper, &[]).unwrap();
    assert_eq!((row.layout, row.category.as_deref()), (Layout::PaperRetrieval, Some("nq")));
    let Body::Retrieval(retrieval) = &row.body else { panic!() };
    assert_eq!(retrieval.negatives, negatives);
    assert_eq!(Vec::from_iter(retrieval.false_negatives()), [1]);
    for record in [
        json!({"anchor": "Q", "positive": "P", "negative_1": "[1] N", "negative_2": "P"}),
        json!({"query": "Q", "positive": "P", "negative0": "[1] N", "negative1": "P", "label": 1}),
        json!({"query": "Q", "positive": "P", "hard_negatives": negatives}),
        json!({"query": "Q", "pos": ["P"], "neg": json!(negatives).to_string()}),
        json!({"query": "Q", "positive_passages": [{"text": "P"}], "negative_passages": [{"title": "[1]", "text": "N"}, "P"]}),
    ] {
        assert_eq!(read_row(&record, &[]).unwrap().body, row.body, "{record}");
    }
    let unrelated = read_row(&json!({"query": "Q", "positive": "P", "label": "0"}), &[]);
    assert!(unrelated.unwrap_err().to_string().contains("marks the pair as unrelated"));
}

#[test]
fn qrels_keep_their_first_line_and_their_ids() {
    let qrel = |query: &str, document: &str, relevance| {
        Body::Qrel(Qrel { query_id: query.into(), document_id: document.into(), relevance })
    };
    for (name, text) in [
        ("test.tsv", "query-id\tcorpus-id\tscore\n5\t5\t1\n6\t007\t0\n"),
        ("test.tsv", "5\t5\t1\n6\t007\t0\n"),
        ("qrels.dev.tsv", "5\t0\t5\t1\n6\t0\t007\t0\n"),
        ("qrels.web.txt", "5 Q0  5 1\r\n\r\n6 Q0 007 0"),
        (
            "test.json",
            r#"[{"query-id": 5, "corpus-id": 5, "score": 1.0}, {"qid": 6, "docid": "007", "rel": 0}]"#,
        ),
    ] {
        assert_eq!(
            bodies(read_file(name, text, &[])),
            [qrel("5", "5", 1), qrel("6", "007", 0)],
            "{text}"
        );
    }
}

#[test]
fn texts_are_told_apart_by_their_columns_and_their_file() {
    for (name, record, layout, id) in [
        ("a.jsonl", json!({"_id": 4, "title": "T", "text": ""}), Layout::BeirCorpus, Some("4")),
        ("a.jsonl", json!({"_id": "4", "text": "A"}), Layout::BeirQueries, Some("4")),
        ("corpus.jsonl", json!({"_id": "4", "text": "A"}), Layout::BeirCorpus, Some("4")),
        (
            "queries/0.jsonl",
            json!({"_id": "4", "title": "", "text": "A"}),
            Layout::BeirQueries,
            Some("4"),
        ),
        (
            "a.jsonl",
            json!({"qid": "Q4", "summary_extract": "A"}),
            Layout::PaperSummaries,
            Some("Q4"),
        ),
        ("a.jsonl", json!({"text": "A"}), Layout::Text, None),
    ] {
        let row = read_file(name, record.to_string(), &[]).remove(0).unwrap();
        assert_eq!((row.layout, row.id.as_deref()), (layout, id), "{record}");
    }
}

#[test]
fn a_knowledge_row_needs_all_four_fields() {
    let mut record =
        json!({"context_qid": "Q4", "context": "C", "question": "Q?", "teacher_continuation": "A"});
    let expected =
        json!({"context_id": "Q4", "context": "C", "question": "Q?", "continuation": "A"});
    assert_eq!(json!(read_row(&record, &[]).unwrap().body)["knowledge"], expected);
    record["teacher_continuation"].take();
    assert_refused(record, "teacher_continuation", "missing");
}
