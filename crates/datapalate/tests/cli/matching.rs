//! Which texts count as the same, in scores, duplicates and leaks.

use datapalate_tasks::Role;
use serde_json::{Value, json};

use crate::place::{Place, animals, answering, number};

const CHAT: &str = "init task --kind chat --model model --full --eval eval.jsonl";

/// The rows of the file that copy an evaluation item, counted from 1.
fn leaking(place: &Place, file: &str) -> Vec<usize> {
    let task = datapalate_tasks::Task::open(place.path("task").to_str().unwrap(), None).unwrap();
    let (file, map) = (place.path(file), Default::default());
    let rows = datapalate_tasks::read_rows(task.kind, Role::Dataset, file.to_str().unwrap(), &map)
        .unwrap();
    let found = datapalate_tasks::Leakage::find(&task, &rows).rows;
    Vec::from_iter(std::collections::BTreeSet::from_iter(found.iter().map(|leak| leak.row)))
}

#[test]
fn a_reply_matches_an_equal_number_and_no_other() {
    for (metric, gold, reply, score) in [("exact", "29.00", "29", 100.0), ("f1", "1.5", "15", 0.0)]
    {
        let place = Place::new();
        place.write_rows("eval.jsonl", answering(gold, animals(0..20)));
        place.write_rows("same.jsonl", answering(gold, animals(100..300)));
        place.write_rows("other.jsonl", answering(reply, animals(100..300)));
        place.json(&format!("{CHAT} --lr 0.02 --metric {metric}"));
        let datasets = &place.json("compare task same.jsonl other.jsonl --seeds 1")["datasets"];
        assert_eq!([0, 1].map(|at| number(&datasets[at]["mean"])), [100.0, score], "{metric}");
    }
}

#[test]
fn a_sentence_without_spaces_is_no_short_answer() {
    for (answer, metric) in [("北京", "exact"), ("北京是中国的首都，也是一座古城。", "f1")]
    {
        let place = Place::new();
        place.write_rows("eval.jsonl", answering(answer, animals(0..20)));
        assert_eq!(place.json(CHAT)["metric"], metric);
    }
}

#[test]
fn copies_are_found_across_composition_and_punctuation() {
    let place = Place::new();
    let asking =
        |prompts: [&str; 2]| prompts.map(|prompt| json!({"prompt": prompt, "completion": "a"}));
    let (items, copies) = (asking(["首都？", "Été"]), asking(["首都。", "E\u{301}te\u{301}"]));
    place.write_rows("eval.jsonl", animals(0..20).into_iter().chain(items.clone()));
    place.write_rows("pool.jsonl", copies.into_iter().chain(asking(["首相？", "Ete"])));
    assert_eq!(place.json(&format!("{CHAT} --pool pool.jsonl"))["pool"], 2);
    assert_eq!(leaking(&place, "pool.jsonl"), [1, 2]);
    place.write_rows("twice.jsonl", asking(["Été", "E\u{301}te\u{301}"]));
    assert_eq!(place.json("check task twice.jsonl")["duplicate_rows"], 1);
}

#[test]
fn a_choice_is_copied_by_its_question_alone_unless_that_is_a_stock_one() {
    let (place, stock) = (Place::new(), "Which one of the following statements is true?");
    let choice = |question: &str, options: [&str; 2]| json!({"question": question, "options": options, "answer": "A"});
    let plain = |question: &str, answer: &str| json!({"question": question, "answer": answer});
    let long =
        ["It scatters the short waves of sunlight most", "It mirrors the oceans that lie below it"];
    let mut items: Vec<Value> = (0..20).map(|n| choice(&format!("{n} + 1?"), ["x", "y"])).collect();
    items.extend([choice("Why is the sky blue?", long), choice(stock, ["1 < 2", "2 < 1"])]);
    place.write_rows("eval.jsonl", items);
    place.write_rows(
        "pool.jsonl",
        [
            plain("Why is the sky blue", "Rayleigh scattering."),
            plain(stock, "1 < 2"),
            choice(stock, ["1 < 2", "3 < 1"]),
            choice(stock, ["5 < 6", "6 < 5"]),
            plain(stock, "7 is odd, and no two odd numbers add up to it"),
            plain("Why is grass green?", long[0]),
        ],
    );
    assert_eq!(place.json(&format!("{CHAT} --pool pool.jsonl"))["pool"], 3);
    assert_eq!(leaking(&place, "pool.jsonl"), [1, 2, 3]);
}
