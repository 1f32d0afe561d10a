//! The `classification` kind, on tiny models and, where ignored, on real ones.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::process::Command;

use serde_json::{Value, json};

use crate::place::{Place, Ran, each, list, number};
use crate::retrieval::write_bert;

pub const CLASSES: [&str; 4] = ["ant", "bee", "cod", "doe"];
pub const SMALL: &str = "--model bert --epochs 1 --lr 0.001";

/// Its letters tell its class, and its digits tell it from all others.
pub fn text(number: usize) -> String {
    let letter = &CLASSES[number % 4][..1];
    format!("{letter} {letter} {} {letter} {letter}", number * 7919 % 10007)
}

pub fn row(number: usize) -> Value {
    json!({"text": text(number), "label": CLASSES[number % 4]})
}

pub fn rows(numbers: Range<usize>) -> impl Iterator<Item = Value> {
    numbers.map(row)
}

pub fn with_files() -> Place {
    let place = Place::new();
    write_bert(&place);
    place.write_rows("eval.jsonl", rows(0..80));
    place.write_rows("train.jsonl", rows(100..300));
    place
}

#[test]
fn two_commands_tell_which_of_a_tables_label_columns_trains_better() {
    let place = with_files();
    let crowd = |number: usize| CLASSES[if number % 4 == 1 { 0 } else { number % 4 }];
    let lines = (100..300).map(|n| format!("{},{},{}\n", crowd(n), CLASSES[n % 4], text(n)));
    place.write("train.csv", format!("label,gt,text\n{}", String::from_iter(lines)));
    let made = place.json(&format!("init task --eval eval.jsonl {SMALL}"));
    assert_eq!([&made["kind"], &made["metric"]], ["classification", "accuracy"]);
    assert_eq!(made["classes"], json!(CLASSES));

    let line = "compare task train.csv train.csv --map 2:label=gt";
    let found = place.json(line);
    assert_eq!(each(&found["datasets"], "name"), json!(["train.csv", "train.csv (label=gt)"]));
    assert_eq!(found["pairs"][0]["verdict"], "worse");
    assert_eq!(each(&found["datasets"], "mean"), json!([75.0, 100.0]));
    assert_eq!(found["references"]["base"]["mean"], 25.0);
    let warnings = found["warnings"].to_string();
    assert!(warnings.contains("count as wrong: `bee`") && warnings.contains("`gt`"), "{warnings}");

    let by_class = &found["datasets"][0]["combined"]["by_class"];
    assert!((number(&by_class["macro_f1"]) - (200.0 + 200.0 / 3.0) / 4.0).abs() < 1e-9);
    assert_eq!(
        by_class["confusions"],
        json!([{"label": "bee", "predicted": "ant", "items": 20.0}])
    );
    assert!(
        place
            .text("runs show comparison-1")
            .contains("train.csv most often takes bee for ant (20.0)")
    );
    let page = std::fs::read_to_string(place.path(found["report"].as_str().unwrap())).unwrap();
    assert!(page.contains("Macro-F1 is 66.7") && page.contains("class=\"confusions\""));

    place.refuses("compare task train.csv --map 2:label=gt", "numbered from 1 to 1");
    let overridden =
        place.json("compare task train.csv train.csv --map label=gt --map 1:label=label");
    assert_eq!(each(&overridden["datasets"], "mean"), json!([75.0, 100.0]));
    assert_eq!(place.trainings(), 6);
}

#[test]
fn balanced_accuracy_weighs_classes_alike_and_a_change_of_metric_trains_nothing() {
    let place = with_files();
    let lopsided = (0..80).map(|n| row(if n < 64 { 4 * n } else { 4 * n + 1 }));
    place.write_rows("eval.jsonl", lopsided);
    place.write_rows("ants.jsonl", (100..120).map(|n| row(4 * n)));
    assert_eq!(
        place.json(&format!("init task --eval eval.jsonl {SMALL}"))["metric"],
        "balanced-accuracy"
    );
    let score = || number(&place.json("compare task ants.jsonl --seeds 1")["datasets"][0]["mean"]);
    assert_eq!(score(), 50.0);
    place.edit("task/task.toml", "= \"balanced-accuracy\"", "= \"accuracy\"");
    assert_eq!((score(), place.trainings()), (80.0, 1));
    place.edit("task/task.toml", "= \"accuracy\"", "= \"f1\"");
    place.refuses("compare task ants.jsonl", "accuracy or balanced-accuracy");
}

#[test]
fn a_decoder_may_take_the_encoders_place() {
    let place = with_files();
    place.json("init task --eval eval.jsonl --model model --epochs 1");
    assert!(place.read("task/task.toml").contains("method = \"lora\""));
    let found = place.json("compare task train.jsonl --seeds 1");
    assert_eq!(found["datasets"][0]["mean"], 100.0);
}

#[test]
fn a_small_dataset_is_repeated_to_the_least_steps_or_for_eight_epochs() {
    let place = with_files();
    place.json("init task --eval eval.jsonl --model bert");
    place.edit("task/task.toml", "min_steps = 120", "min_steps = 20");
    place.write_rows("few.jsonl", rows(100..140));
    let found = place.json("compare task train.jsonl few.jsonl --seeds 1");
    let steps = list(&found["datasets"]).iter().map(|dataset| {
        let log = place.lab().store.log(dataset["checkpoints"][0].as_str().unwrap());
        log.unwrap().unwrap().losses.len()
    });
    assert_eq!(Vec::from_iter(steps), [20, 16]);
}

#[test]
fn corruption_confuses_like_classes_and_scatters_others_and_shows_no_truth() {
    let place = with_files();
    // The first two classes share a word, and so do the last two.
    let wordy = |n: usize| json!({"text": format!("{} {}", text(n), ["x", "y"][n % 4 / 2]), "category": CLASSES[n % 4]});
    place.write_rows("pool.jsonl", (100..700).map(wordy));
    place.json(&format!("init task --eval eval.jsonl --pool pool.jsonl --corrupt 0.5 {SMALL}"));
    let pool = place.read_rows("task/pool.jsonl");
    assert!(pool.iter().all(|row| row["category"] == row["label"]));
    let mut flips: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let labels = place.read_rows("task/labels.jsonl");
    for label in &labels {
        let now = pool.iter().find(|row| row["id"] == label["truth"]["id"]).unwrap();
        let flip = format!("{}{}", label["truth"]["label"], now["label"]).replace('"', " ");
        flips.entry(label["operators"][0].as_str().unwrap().into()).or_default().insert(flip);
    }
    assert!((260..340).contains(&labels.len()));
    assert_eq!(
        Vec::from_iter(&flips["confused_label"]),
        [" ant  bee ", " bee  ant ", " cod  doe ", " doe  cod "]
    );
    assert_eq!(flips["scattered_label"].len(), 12);
}

#[test]
fn calibrate_and_both_protocols_tell_clean_labels_from_spoilt_ones() {
    let place = with_files();
    let init =
        format!("--eval eval.jsonl --pool train.jsonl --corrupt 0.6 --rows-per-dataset 24 {SMALL}");
    place.json(&format!("init task {init}"));
    let rungs = place.run("calibrate task --seeds 3 --json");
    let rungs = serde_json::from_str::<Value>(&rungs.stdout).unwrap()["rungs"].take();
    assert_eq!(
        each(&rungs, "name"),
        json!(["base", "worst", "random", "rules", "audit", "expert"])
    );
    let means = Vec::from_iter(list(&rungs).iter().map(|rung| number(&rung["mean"])));
    assert!(means[1] < 10.0 && means[2] < 70.0 && means[5] > 90.0, "{means:?}");

    let run = &place.json("run task --agent rules")["runs"][0];
    assert!(run["target"]["by_class"]["macro_f1"].is_number(), "{run}");
    assert!(place.text("runs show run-1").contains("macro-F1"));
    assert!(place.text("run task --agent 'cmd:cat TASK.md'").contains("no dataset"));
    assert!(place.printed("run-2").contains("Metric: accuracy"));

    place.json(&format!("init ranked {init} --protocol rank"));
    assert_eq!(place.json("run ranked --agent length")["runs"][0]["status"], "finished");
    place.refuses("run ranked --agent low-loss", "low-loss");
}

#[test]
fn no_row_or_item_is_cut_unless_that_is_asked_for() {
    let place = with_files();
    let long = json!({"text": "a ".repeat(100), "label": "ant"});
    place.write_rows("long.jsonl", rows(0..80).chain([long]));
    place.refuses(&format!("init task --eval long.jsonl {SMALL}"), "long.jsonl, line 81");
    let made = place.json(&format!("init task --eval long.jsonl --long-rows cut {SMALL}"));
    assert_eq!(number(&made["feedback"]) + number(&made["target"]), 81.0);
    place.json("compare task train.jsonl --seeds 1");
    place.edit("task/task.toml", "long_rows = \"cut\"", "");
    place.refuses("compare task train.jsonl --seeds 2", "would lose tokens");
    assert_eq!(place.trainings(), 1);
}

/// Trains, and holds the target's figures to what transformers makes of the checkpoint.
fn agrees_with_transformers(place: &Place, flags: &str, tokenizer: Option<&str>) {
    let python = std::env::var("DATAPALATE_TEST_PYTHON").expect("set DATAPALATE_TEST_PYTHON");
    _ = std::fs::remove_dir_all(place.path("task"));
    place.json(&format!("init task --eval eval.jsonl --epochs 1 {flags}"));
    let found = place
        .json(&format!("compare task train.jsonl --seeds 1 --precision f32 --python {python}"));
    let (hash, ours) = (&found["datasets"][0]["checkpoints"][0], &found["datasets"][0]["target"]);
    let checkpoint = place.lab().store.checkpoint(hash.as_str().unwrap()).unwrap();
    let mut script = Command::new(python);
    script.args([
        "-B",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/classification_reference.py"),
    ]);
    script.arg(&checkpoint).arg(tokenizer.map_or(checkpoint, |name| place.path(name)));
    let theirs = Ran::of(script.arg(place.path("task/target.jsonl"))).ending_with(0).stdout;
    let theirs: Value = serde_json::from_str(&theirs).unwrap();
    for (ours, name) in [
        (&ours["score"], "accuracy"),
        (&ours["by_class"]["macro_f1"], "macro_f1"),
        (&ours["soft"]["score"], "soft"),
    ] {
        assert!(
            (number(ours) - number(&theirs[name])).abs() < 1e-3,
            "{flags}: {name} is {ours}, not {theirs}"
        );
    }
}

#[test]
#[ignore = "needs Python and the real model"]
fn transformers_loads_the_saved_model_and_scores_it_alike() {
    let place = with_files();
    let noisy = |n: usize| json!({"text": text(n), "label": CLASSES[(n + usize::from(n.is_multiple_of(5))) % 4]});
    place.write_rows("eval.jsonl", (0..40).map(noisy));
    place.write_rows("train.jsonl", rows(100..132));
    agrees_with_transformers(&place, "--model model", Some("model"));

    let pair = |n: usize| json!({"premise": format!("Shelf {n} holds {}.", text(n)), "hypothesis": CLASSES[n % 4], "label": n % 3});
    place.write_rows("eval.jsonl", (0..40).map(pair));
    place.write_rows("train.jsonl", (100..132).map(pair));
    agrees_with_transformers(&place, "", None);

    // An encoder that only the torch engine runs, with a head of another shape.
    let python = std::env::var("DATAPALATE_TEST_PYTHON").unwrap();
    let make = "import transformers as t, sys; t.RobertaModel(t.RobertaConfig(vocab_size=480, hidden_size=16, \
        num_hidden_layers=1, num_attention_heads=2, intermediate_size=16, type_vocab_size=1, pad_token_id=0)).save_pretrained(sys.argv[1])";
    Ran::of(Command::new(python).args(["-c", make]).arg(place.path("model"))).ending_with(0);
    agrees_with_transformers(&place, "--model model --engine torch", Some("model"));
}
