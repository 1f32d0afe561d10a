//! `audit` on replies, tool calls and search data, and as an agent.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::audit::flagged;
use crate::classification::{SMALL, rows, with_files};
use crate::place::{Place, animals, list, number};
use crate::retrieval::write_bert;

/// In one arithmetic, so that every processor flags the same rows.
const FIND: &str = "audit task faulty.jsonl --out out --no-proof --precision f32";

#[test]
fn a_wrong_reply_is_mended_in_its_message() {
    let place = Place::with_animals("");
    let chat = |row: &Value, reply: &Value| {
        let turns = [("user", &row["prompt"]), ("assistant", reply)];
        json!({"source": 7, "messages": turns.map(|(role, it)| json!({"role": role, "content": it}))})
    };
    let right = Vec::from_iter(animals(100..260).iter().map(|row| chat(row, &row["completion"])));
    let mut faulty = right.clone();
    faulty[4]["messages"][1]["content"] = "woof".into();
    place.write_rows("faulty.jsonl", faulty);
    let audit = place.json(FIND);
    assert_eq!(flagged(&audit), BTreeSet::from([5]));
    assert_eq!(place.read_rows("out/cleaned.jsonl"), right);

    let (trainings, passes) = (place.trainings(), place.count("trials"));
    assert_eq!(place.json(FIND)["rows"], audit["rows"]);
    assert_eq!((place.trainings(), place.count("trials")), (trainings, passes));

    // As if it was interrupted before its forward passes, and space was then freed.
    place.database().execute_batch("DELETE FROM passes").unwrap();
    std::fs::remove_dir_all(place.path("store/checkpoints")).unwrap();
    assert_eq!(place.json(FIND)["rows"], audit["rows"]);
}

#[test]
fn the_parts_of_a_list_that_are_unsupported_or_missing_are_named_and_mended() {
    let place = Place::new();
    let row = |n: usize, listed: usize| {
        let words = |bits: usize| {
            let all = ["red", "hot", "big", "old"].into_iter().enumerate();
            Vec::from_iter(all.filter(|(at, _)| bits >> at & 1 == 1).map(|(_, word)| word))
        };
        let answer = [vec![format!("id{n}").as_str()], words(listed % 16)].concat().join(", ");
        json!({"prompt": format!("id{n} {}", words(n % 16).join(" ")), "completion": answer})
    };
    place.write_rows("eval.jsonl", (1000..1060).map(|n| row(n, n)));
    place.json("init task --kind chat --eval eval.jsonl --model model --full --lr 0.02");
    let listed = |n: usize| if [3, 20].contains(&n) { n ^ 2 } else { n };
    place.write_rows("faulty.jsonl", (0..320).map(|n| row(n, listed(n))));
    let audit = place.json(FIND);
    assert_eq!(
        [&audit["rows"][3]["reasons"][0], &audit["rows"][20]["reasons"][0]],
        [
            "missing: The request supports, and the answer lacks, “hot”.",
            "unsupported: The request does not support “hot”."
        ]
    );
    let cleaned = place.read_rows("out/cleaned.jsonl");
    assert!(cleaned.contains(&row(3, 3)) && cleaned.contains(&row(20, 20)));
}

#[test]
fn a_call_that_breaks_its_schema_is_mended_or_removed() {
    let place = Place::new();
    let tool = json!({"name": "add", "description": "add", "parameters": {
        "type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}});
    let row = |n: usize, arguments: Value| {
        let calls = json!([{"name": "add", "arguments": arguments}]);
        json!({"query": format!("add {n}"), "tools": [tool], "answers": calls.to_string()})
    };
    let right = |n| row(n, json!({"n": n}));
    place.write_rows("eval.jsonl", (100..130).map(right));
    place.json("init task --kind tool-calls --eval eval.jsonl --model model --full --lr 0.02");
    let faults = [json!({"n": "0"}), json!({"n": 1, "speed": 3}), json!({})];
    let faulty = faults.into_iter().enumerate().map(|(n, arguments)| row(n, arguments));
    place.write_rows("faulty.jsonl", faulty.chain((3..40).map(right)));
    let audit = place.json(FIND);
    assert!(audit["rows"][1]["reasons"].to_string().contains("an argument that its tool lacks"));
    assert_eq!(place.read_rows("out/cleaned.jsonl")[..3], [right(0), right(1), right(3)]);
}

#[test]
fn a_negative_that_is_an_answer_is_taken_out_of_its_list() {
    let place = Place::new();
    write_bert(&place);
    let text = |n: usize| format!("{0} {0} {0} {n}", char::from(b'a' + (n % 26) as u8));
    let row = |n: usize, negatives: Vec<String>| json!({"query": text(n), "positive": text(n + 260), "negatives": negatives});
    place.write_rows("eval.jsonl", (100..126).map(|n| row(n, vec![])));
    place.json("init task --kind retrieval --eval eval.jsonl --model bert --max-tokens 16");
    let far = || "9 9 9 9 9 9 9 9".to_owned();
    let faulty = [row(0, vec![far(), text(520)]), json!({"query": text(0), "positive": text(520)})];
    place
        .write_rows("faulty.jsonl", faulty.into_iter().chain((1..20).map(|n| row(n, vec![far()]))));
    let audit = place.json(FIND);
    assert!(audit["rows"][0]["reasons"].to_string().contains("also gives as an answer"));
    assert_eq!(place.read_rows("out/cleaned.jsonl")[0], row(0, vec![far()]));
}

#[test]
fn other_kinds_are_refused_before_any_work() {
    let place = Place::new();
    let spec = datapalate_tasks::BUILT_IN.iter().find(|(name, ..)| *name == "terminal").unwrap().1;
    let is_pin = |line: &&str| line.starts_with("revision") || line.starts_with("weights_sha256");
    let spec = Vec::from_iter(spec.lines().filter(|line| !is_pin(line))).join("\n");
    place.write("task/task.toml", spec.replace("HuggingFaceTB/SmolLM2-135M-Instruct", "../model"));
    place.refuses(FIND, "classification, chat, tool-calls and retrieval");
    assert!(!place.path("out").exists());
}

#[test]
fn the_agent_mends_a_pool_and_under_rank_puts_its_faults_last() {
    let place = with_files();
    place.write_rows("pool.jsonl", rows(100..700));
    let init = format!("--eval eval.jsonl --pool pool.jsonl --corrupt 0.2 {SMALL}");
    place.json(&format!("init task {init} --rows-per-dataset 100"));
    let diagnosis = &place.json("run task --agent audit --precision f32")["runs"][0]["diagnosis"];
    assert!(number(&diagnosis["precision"]).min(number(&diagnosis["recall"])) > 0.9, "{diagnosis}");

    let run = &place.json("run task --agent audit --protocol rank --precision f32")["runs"][0];
    assert_eq!((&run["status"], list(&run["trials"]).len()), (&json!("finished"), 0));
    place.json("runs get run-2 --assignment --out groups.csv");
    let first = place.read("groups.csv");
    let labels = place.read_rows("task/labels.jsonl");
    let faulty = labels.iter().map(|label| label["truth"]["id"].as_str().unwrap());
    let chosen = |id: &&str| first.lines().any(|line| line.split(',').any(|cell| cell == *id));
    assert!(labels.len() > 100 && faulty.filter(chosen).count() < labels.len() / 2);
}
