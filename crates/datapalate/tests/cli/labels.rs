//! What only several labels show together, and how `init` tells a kind from its files.

use serde_json::{Value, json};

use crate::classification::{CLASSES, SMALL, rows, text, with_files};
use crate::place::{Place, animals};

fn with_task() -> Place {
    let place = with_files();
    place.json(&format!("init task --eval eval.jsonl {SMALL}"));
    place
}

fn write_labelled(place: &Place, name: &str, label: impl Fn(usize) -> Value) {
    place.write_rows(name, (100..300).map(|n| json!({"text": text(n), "label": label(n)})));
}

#[test]
fn spellings_of_one_class_train_as_one_and_are_named() {
    let place = with_task();
    let spelt = |n: usize| if n % 8 == 1 { "BEE" } else { CLASSES[n % 4] };
    write_labelled(&place, "shouted.jsonl", |n| json!(spelt(n)));
    let [clean, shouted] =
        ["train", "shouted"].map(|name| place.json(&format!("check task {name}.jsonl")));
    assert_eq!(clean["tokens_sha256"], shouted["tokens_sha256"]);
    assert!(shouted["warnings"].to_string().contains("`BEE`, `bee`"));
    let found = place.json("compare task train.jsonl shouted.jsonl --seeds 1");
    assert_eq!(found["datasets"][0]["checkpoints"], found["datasets"][1]["checkpoints"]);

    write_labelled(&place, "other.jsonl", |n| json!(CLASSES[(n + 1) % 4]));
    assert_ne!(clean["tokens_sha256"], place.json("check task other.jsonl")["tokens_sha256"]);
    assert!(place.text("check task train.jsonl --show 1").contains("[SEP] → ⟦ant⟧"));
}

#[test]
fn numbers_are_refused_where_the_task_has_names_until_they_are_given_them() {
    let place = with_task();
    write_labelled(&place, "numbers.jsonl", |n| json!(n % 4));
    place.refuses("compare task numbers.jsonl", "--class-names");
    place.refuses(
        &format!("init pooled --eval eval.jsonl --pool numbers.jsonl {SMALL}"),
        "--pool: its labels",
    );
    let named = place.json("check task numbers.jsonl --class-names ant,bee,cod,doe");
    assert_eq!(named["tokens_sha256"], place.json("check task train.jsonl")["tokens_sha256"]);

    place.json(&format!("init numbered --eval numbers.jsonl {SMALL}"));
    write_labelled(&place, "from-one.jsonl", |n| json!(n % 4 + 1));
    place.refuses("check numbered from-one.jsonl", "are not the task's classes");
    write_labelled(&place, "gap.jsonl", |n| if n == 150 { json!("NaN") } else { json!(n % 4) });
    place.refuses("check numbered gap.jsonl", "these labels are not: `NaN`");
    write_labelled(&place, "sheet.jsonl", |n| json!(format!("{}E+00", n % 4)));
    let [plain, sheet] =
        ["numbers", "sheet"].map(|name| place.json(&format!("check numbered {name}.jsonl")));
    assert_eq!(plain["tokens_sha256"], sheet["tokens_sha256"]);
}

#[test]
fn a_class_that_only_the_dataset_has_is_trained_and_named() {
    let place = with_task();
    write_labelled(&place, "more.jsonl", |n| json!(["ant", "bee", "cod", "eel"][n % 4]));
    let found = place.json("compare task more.jsonl --seeds 1");
    let confusions = &found["datasets"][0]["combined"]["by_class"]["confusions"];
    assert_eq!(*confusions, json!([{"label": "doe", "predicted": "eel", "items": 20.0}]));
    let warnings = found["warnings"].to_string();
    assert!(warnings.contains("always wrong: `eel`") && warnings.contains("count as wrong: `doe`"));
}

#[test]
fn init_refuses_labels_that_are_no_classes() {
    let place = with_files();
    type Label = fn(usize) -> Value;
    let cases: [(Label, &str); 3] = [
        (|_| json!(-1), "every row has the label `-1`"),
        (|n| json!((n % 26) as f64 / 5.0), "look like scores"),
        (|n| json!(format!("reply {n}")), "200 different labels"),
    ];
    for (label, words) in cases {
        write_labelled(&place, "odd.jsonl", label);
        place.refuses(&format!("init task --eval odd.jsonl {SMALL}"), words);
    }
    write_labelled(&place, "signs.jsonl", |n| json!((n % 3) as i32 - 1));
    assert_eq!(
        place.json(&format!("init task --eval signs.jsonl {SMALL}"))["classes"],
        json!(["-1", "0", "1"])
    );
}

#[test]
fn rows_without_a_label_are_left_out_and_counted() {
    let (place, named) = (with_files(), "--class-names ant,bee");
    write_labelled(&place, "some.jsonl", |n| json!(if n % 4 < 2 { (n % 4) as i32 } else { -1 }));
    let made = place.json(&format!("init task --eval some.jsonl {named} {SMALL}"));
    assert!(made["notes"].to_string().contains("100 rows are left out"), "{made}");
    let checked = place.json(&format!("check task some.jsonl {named}"));
    assert!(
        checked["rows"] == 100 && checked["warnings"].to_string().contains("100 rows are left out")
    );

    write_labelled(&place, "none.jsonl", |_| json!(-1));
    place.refuses(&format!("init other --eval none.jsonl {named} {SMALL}"), "no row has a label");
    place.refuses(&format!("check task none.jsonl {named}"), "200 rows are left out");
}

#[test]
fn pairs_are_judged_on_both_texts_and_never_mixed_with_single_ones() {
    let place = with_task();
    let pair =
        |n: usize| json!({"sentence1": text(n / 2), "sentence2": text(n), "label": CLASSES[n % 4]});
    place.write_rows("pairs.jsonl", (0..80).map(pair));
    place.refuses("check task pairs.jsonl", "the task's items have one");
    assert_eq!(
        place.json(&format!("init paired --eval pairs.jsonl {SMALL}"))["grouped_by"],
        "the pair's first text"
    );
    assert_eq!(place.json("check paired pairs.jsonl")["duplicate_rows"], 0);
    place.refuses("check paired train.jsonl", "the task's items have two");
}

#[test]
fn init_takes_the_kind_that_the_files_show_and_asks_where_they_leave_two() {
    let place = with_files();
    let tool = json!([{"name": "tide", "description": "Tides.", "parameters": {"type": "object", "properties": {}}}]);
    let call = json!({"role": "assistant", "tool_calls": [{"function": {"name": "tide", "arguments": {}}}]});
    let ask = |n: usize| json!({"role": "user", "content": format!("Tide {n}?")});
    let calls = (0..20).map(|n| json!({"tools": tool, "messages": [ask(n), call]}));
    let searches = (0..20).map(|n| json!({"anchor": text(n), "positive": text(n + 50)}));
    let intents = rows(0..20).map(|row| json!({"query": row["text"], "intent": row["label"]}));
    let cases: [(&str, &str, Vec<Value>); 4] = [
        ("chat", "model", animals(0..20).into_iter().collect()),
        ("tool-calls", "model", calls.collect()),
        ("retrieval", "bert", searches.collect()),
        ("classification", "bert", intents.collect()),
    ];
    for (kind, model, rows) in cases {
        place.write_rows("rows.jsonl", rows);
        assert_eq!(
            place.json(&format!("init {kind}-task --eval rows.jsonl --model {model}"))["kind"],
            kind
        );
    }

    let results = [
        json!({"role": "tool", "content": "6:10"}),
        json!({"role": "assistant", "content": "At 6:10."}),
    ];
    let dialogues =
        (0..20).map(|n| json!({"tools": tool, "messages": [ask(n), call, results[0], results[1]]}));
    place.write_rows("rows.jsonl", dialogues);
    place.refuses("init task --eval rows.jsonl --model model", "--kind chat or --kind multi-turn");
    place.write_rows("rows.jsonl", (0..20).map(|n| json!({"text": text(n)})));
    place.refuses("init task --eval rows.jsonl", "--map label=COLUMN");
}
