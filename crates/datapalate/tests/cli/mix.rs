//! `mix`, and recipes with stages.

use std::process::Command;

use serde_json::{Value, json};

use crate::place::{Place, Ran, animals, each, list, number, python};

const MIX: &str = "mix --base base.jsonl --trajectories own.jsonl --model model";

fn documents(name: &str, count: usize) -> Vec<Value> {
    let words = |number: usize| {
        format!("{name} {number}: {}the end.", "café and words ".repeat(number % 7))
    };
    (0..count).map(|number| json!({"text": words(number)})).collect()
}

fn with_corpora() -> Place {
    let place = Place::new();
    place.write_rows("base.jsonl", documents("base", 900));
    place.write_rows("own.jsonl", documents("own", 30));
    place
}

#[test]
fn both_corpora_have_the_budget_exactly_and_one_has_its_share_of_repeats() {
    let place = with_corpora();
    place.write_rows("eval.jsonl", animals(0..60));
    place.write_rows("tuning.jsonl", animals(100..120));
    place.json("init task --kind chat --eval eval.jsonl --fine-tuning tuning.jsonl --model model");
    let manifest = place.json(&format!("{MIX} --tokens 20000 --share 5% --repeat 4 --out a"));
    assert_eq!(manifest, serde_json::from_str::<Value>(&place.read("a/manifest.json")).unwrap());
    assert_eq!(
        json!([manifest["distinct_trajectory_tokens"], manifest["with"]["trajectory_tokens"]]),
        json!([250, 1000])
    );
    for name in ["with", "without"] {
        // A document's closing token is supervised, and its first is not.
        assert_eq!(place.json(&format!("check task a/{name}.jsonl"))["supervised_tokens"], 20000);
        assert_eq!(
            manifest[name]["sha256"],
            datapalate_tasks::sha256(place.read(&format!("a/{name}.jsonl")))
        );
    }
    let rows = place.read_rows("a/with.jsonl");
    let places =
        Vec::from_iter((0..rows.len()).filter(|at| rows[*at]["category"] == "trajectories"));
    assert!(places.iter().all(|at| rows.iter().filter(|row| **row == rows[*at]).count() == 4));
    assert!(places[0] < rows.len() / 5 && places[places.len() - 1] > 4 * rows.len() / 5);
    assert!(!place.read("a/without.jsonl").contains("own"));
    assert_eq!(
        place.json(&format!("{MIX} --tokens 20000 --share 0.05 --repeat 4 --out b")),
        manifest
    );

    assert!(number(&manifest["whole_trajectory_documents"]) > 1.0);
    assert!(
        place.text(&format!("{MIX} --tokens 2000 --out few")).contains("No trajectory fits whole")
    );

    let most = place.json(&format!("{MIX} --out most"));
    assert!(
        most["with"]["tokens"] == most["without"]["tokens"]
            && (number(&most["share"]) - 0.016).abs() < 1e-3
    );
    place.refuses(&format!("{MIX} --tokens 300000 --out c"), "base.jsonl fills only");
    place
        .refuses(&format!("{MIX} --tokens 20000 --share 0.5 --repeat 1 --out c"), "raise --repeat");
    place.refuses(&format!("{MIX} --share 1.6 --out c"), "below 1");
    place.refuses(&format!("{MIX} --out a"), "a exists and is not an empty folder");
    assert!(!place.path("c/without.jsonl").exists());
}

/// The fine-tuning is two steps, too few to learn from, unless the first stage has taught the same.
fn with_stages() -> Place {
    let place = with_corpora();
    place.write_rows("eval.jsonl", animals(0..60));
    place.write_rows("tuning.jsonl", animals(100..108));
    place.json(
        "init task --kind chat --eval eval.jsonl --fine-tuning tuning.jsonl --model model --full --lr 0.002 \
         --pretraining-rate 0.02 --max-tokens 64 --metric likelihood",
    );
    let lesson = |row: &Value| json!({"text": format!("assistant\n{}", row["completion"].as_str().unwrap())});
    place.write_rows("good.jsonl", animals(100..700).iter().map(lesson));
    place.write_rows("bad.jsonl", documents("base", 100));
    place
}

const COMPARE: &str = "compare task good.jsonl bad.jsonl --seeds 1";

#[test]
fn the_first_stage_trains_on_the_dataset_and_the_second_on_the_tasks_own_rows() {
    let place = with_stages();
    let line = COMPARE.replace("--seeds 1", "--seeds 3");
    let found = place.json(&line);
    assert!(number(&found["pairs"][0]["soft"]["low"]) > 0.0, "{}", found["pairs"]);
    assert!(!place.read("store/reports/comparison-1.html").contains("Leaderboard"));
    let tokens = number(&found["datasets"][0]["supervised_tokens"]) as usize + 600;
    let log: String = place
        .database()
        .query_row("SELECT log FROM trials WHERE dataset != '' ORDER BY id", [], |row| row.get(0))
        .unwrap();
    let log: Value = log.parse().unwrap();
    let steps = (tokens - 1).div_ceil(63).div_ceil(2);
    assert_eq!((&log["stage_starts"], list(&log["losses"]).len()), (&json!([steps]), steps + 4));

    place.edit("task/fine-tuning.jsonl", "meow", "purr");
    let changed = place.json(&line);
    assert_ne!(changed["recipe_fingerprint"], found["recipe_fingerprint"]);
    assert_ne!(each(&changed["datasets"], "checkpoints"), each(&found["datasets"], "checkpoints"));
    place.refuses("compare task tuning.jsonl", "a document for pre-training");
    place.refuses(
        "init other --kind retrieval --eval eval.jsonl --fine-tuning tuning.jsonl",
        "has no stages",
    );
}

#[test]
#[ignore = "needs Python"]
fn torch_trains_the_stages_alike_and_python_counts_the_same_tokens() {
    let place = with_stages();
    let (native, torch) = (
        place.json(&format!("{COMPARE} --precision f32")),
        place.json(&format!("{COMPARE} --engine torch --python {}", python())),
    );
    for (a, b) in list(&native["datasets"]).iter().zip(list(&torch["datasets"])) {
        let [a, b] = [a, b].map(|dataset| number(&dataset["target"]["soft"]["score"]));
        assert!((a - b).abs() <= 0.01 * b.abs(), "{a} and {b}");
    }

    place.json(&format!("{MIX} --tokens 12345 --out a"));
    let count = "import json, tokenizers
tokenizer = tokenizers.Tokenizer.from_file('model/tokenizer.json')
for name in 'with', 'without':
    print(sum(len(tokenizer.encode(json.loads(line)['text'], add_special_tokens=False)) for line in open(f'a/{name}.jsonl')))";
    let counted = Ran::of(Command::new(python()).args(["-c", count]).current_dir(place.path("")));
    assert_eq!(counted.ending_with(0).stdout, "12345\n12345\n");
}

#[test]
#[ignore = "needs Python, with lm-evaluation-harness"]
fn lm_evaluation_harness_scores_a_staged_task_case_by_case() {
    let place = with_stages();
    let item = |number: usize| json!({"question": format!("{number} assistant"), "options": ["meow", "the end."], "label": usize::from(number.is_multiple_of(3))});
    place.write_rows("items.jsonl", (0..12).map(item));
    place.write(
        "staged/sounds.yaml",
        format!(
            "task: sounds\ndataset_path: json\ndataset_kwargs: {{data_files: {{test: {}}}}}\ntest_split: test\n\
             output_type: multiple_choice\ndoc_to_text: question\ndoc_to_choice: options\ndoc_to_target: label\n\
             target_delimiter: \"\\n\"\nmetric_list: [{{metric: acc}}]\n",
            place.path("items.jsonl").display()
        ),
    );
    let mut spec: toml::Table = place.read("task/task.toml").parse().unwrap();
    spec.extend(toml::toml! {
        protocol = "rank"
        data = { seed = 1 }
        scoring = {}
        budget = { rows_per_dataset = 600 }
        source = { fine_tuning = ["../tuning.jsonl"], eval = ["sounds.yaml"], eval_rows = 10 }
        evaluator = { harness = "lm-eval", arguments = ["--device", "cpu"] }
    });
    place.write("staged/task.toml", spec.to_string());
    let mut compare = place.command(&format!(
        "compare staged good.jsonl --seeds 1 --json --harness-python {}",
        python()
    ));
    let ran =
        Ran::of(compare.env("HF_HUB_OFFLINE", "1").env("HF_HOME", place.path("hf"))).ending_with(0);
    let found: Value = serde_json::from_str(&ran.stdout).unwrap();

    // The trained model always prefers the first option, so an item's score follows from its number.
    let database = place.database();
    let query =
        "SELECT items, score FROM item_scores JOIN evaluations ON evaluations.id = evaluation
                 JOIN trials ON trials.id = trial WHERE dataset != '' ORDER BY position";
    let mut query = database.prepare(query).unwrap();
    let scores: Vec<(String, f64)> =
        query.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect();
    let cases = place.read_rows(&format!("store/files/{}", scores[0].0));
    assert_eq!((cases.len(), scores.len()), (10, 10));
    for (case, (_, score)) in cases.iter().zip(&scores) {
        let number: usize = case["id"].as_str().unwrap()["sounds/".len()..].parse().unwrap();
        assert_eq!(*score, if number.is_multiple_of(3) { 0.0 } else { 100.0 }, "{case}");
    }
    assert!(found["report"].is_string());
}

#[test]
fn the_base_is_sampled_from_end_to_end_by_the_seed() {
    let place = with_corpora();
    let drawn = |seed: u8| -> Vec<usize> {
        place.json(&format!(
            "{MIX} --tokens 5000 --share 10% --repeat 1 --seed {seed} --out {seed}"
        ));
        let number = |row: &Value| {
            row["text"].as_str()?.strip_prefix("base ")?.split_once(':')?.0.parse().ok()
        };
        place.read_rows(&format!("{seed}/without.jsonl")).iter().filter_map(number).collect()
    };
    let (first, second) = (drawn(1), drawn(2));
    for third in 0..3 {
        let count = first.iter().filter(|number| *number / 300 == third).count();
        assert!(5 * count > first.len(), "{first:?}");
    }
    assert!(2 * first.iter().filter(|number| second.contains(number)).count() < first.len());
}
