//! What people's files hold beside plain turns: masks, system turns, calls as text, and copies.

use serde_json::{Value, json};

use crate::place::{Place, list, number};
use crate::retrieval::write_bert;

fn says(role: &str, content: impl ToString) -> Value {
    json!({"role": role, "content": content.to_string()})
}

/// A wrong reply that is masked, the right one, and a masked one again.
fn corrected(number: usize) -> Value {
    let masked = json!({"role": "assistant", "content": "woof", "trainable": false});
    let (asked, again) = (says("user", format!("{number} cat")), says("user", "again"));
    json!({"messages": [asked, masked, again, says("assistant", "meow"), again, masked]})
}

#[test]
fn a_masked_turn_is_never_trained_on_and_stays_masked_in_the_tasks_files() {
    let place = Place::new();
    place.write_rows("eval.jsonl", (0..30).map(corrected));
    place.write_rows("pool.jsonl", (100..120).map(corrected));
    place.json("init task --kind chat --model model --pool pool.jsonl --eval eval.jsonl");
    for file in ["pool.jsonl", "task/pool.jsonl"] {
        let checked = place.json(&format!("check task {file} --show 1"));
        let spans = list(&checked["shown"][0]["spans"]);
        let trained = spans.iter().filter(|span| span["supervised"] == true);
        assert_eq!(Vec::from_iter(trained.map(|span| &span["text"])), ["meow<|im_end|>"], "{file}");
    }
}

#[test]
fn rows_that_differ_in_their_system_turn_are_no_duplicates() {
    let place = Place::new();
    let chat = |n: usize| json!({"system": format!("Say {n}."), "prompt": "Go.", "completion": n.to_string()});
    let choice = |n: usize| json!({"system": format!("Say {n}."), "question": "Go.", "options": ["odd", "even"], "answer": (["B", "A"][n % 2])});
    for (task, row) in [("chat", chat as fn(usize) -> Value), ("choice", choice)] {
        place.write_rows("eval.jsonl", (0..30).map(row));
        place.write_rows("pool.jsonl", (25..50).map(row));
        place.json(&format!(
            "init {task} --kind chat --model model --pool pool.jsonl --eval eval.jsonl"
        ));
        let pool = place.read(&format!("{task}/pool.jsonl"));
        assert!(
            pool.lines().count() == 20 && pool.contains("Say 30.") && !pool.contains("Say 29.")
        );
        place.json(&format!("tasks show {task}"));
    }
}

#[test]
fn an_item_under_another_system_prompt_is_still_kept_out_of_the_pool() {
    let place = Place::new();
    let row = |system: &str, n: usize| json!({"system": system, "prompt": format!("{n} cat"), "completion": "meow"});
    place.write_rows("eval.jsonl", (0..30).map(|n| row("Be brief.", n)));
    place.write_rows("pool.jsonl", (25..50).map(|n| row("Be kind.", n)));
    place.json("init task --kind chat --model model --pool pool.jsonl --eval eval.jsonl");
    assert_eq!(place.read_rows("task/pool.jsonl").len(), 20);
}

#[test]
fn labelled_text_in_a_chat_task_names_both_ways_on() {
    let place = Place::with_animals("");
    place.write("rows.csv", "text,label\n1 cat,meow\n");
    place.refuses("check task rows.csv", "--kind classification");
    place.refuses("check task rows.csv", "--map prompt=text --map completion=label");
    place.json("check task rows.csv --map prompt=text --map completion=label");
}

#[test]
fn a_call_in_words_is_not_taken_for_no_call() {
    let place = Place::with_tool_repair();
    for reply in ["Action: ring\nAction Input: loudly", "<invoke>ring</invoke>", "ring {}"] {
        let messages = [says("user", "Ring."), says("assistant", reply)];
        place
            .write_rows("rows.jsonl", [json!({"messages": messages, "tools": [{"name": "ring"}]})]);
        place.refuses("check task rows.jsonl", "spells a call out");
    }
}

#[test]
fn a_copy_of_the_relevant_document_is_no_wrong_answer() {
    let place = Place::new();
    write_bert(&place);
    let entries = |prefix: &'static str| {
        (0..20).map(move |n| json!({"_id": format!("{prefix}{n}"), "text": format!("word {n}")}))
    };
    place.write_rows("set/queries.jsonl", entries("q"));
    place.write_rows("set/corpus.jsonl", entries("a").chain(entries("m")).chain(entries("z")));
    place.write("set/qrels.txt", String::from_iter((0..20).map(|n| format!("q{n} 0 m{n} 1\n"))));
    place.write_rows(
        "pairs.jsonl",
        (0..10).map(|n| json!({"anchor": format!("x {n}"), "positive": format!("y {n}")})),
    );
    let said = place.text(
        "init task --kind retrieval --model bert --max-tokens 16 --pool pairs.jsonl --eval set",
    );
    assert!(said.contains("40 documents of `set` have the same text"), "{said}");
    assert_eq!(number(&place.json("calibrate task --rungs base")["rungs"][0]["mean"]), 100.0);
}
