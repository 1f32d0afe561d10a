//! Checks that need the real model, Python peers or public data. `.ci/run` provides them.

#[allow(dead_code, reason = "the timings are for the benchmark")]
#[path = "../../benches/trial/workload.rs"]
mod workload;

use std::path::PathBuf;
use std::process::Command;

use datapalate_tasks::kinds::tool_calls::ToolRow;
use datapalate_tasks::{Checker, Split, Task};
use serde_json::json;
use workload::Workload;

use crate::place::{Place, Ran, list, number};

fn data(name: &str) -> String {
    let folder =
        PathBuf::from(std::env::var("DATAPALATE_TEST_DATA").expect("set DATAPALATE_TEST_DATA"));
    shlex::try_quote(folder.join(name).to_str().unwrap()).unwrap().into()
}

#[test]
#[ignore = "needs the real model and Python"]
fn training_and_greedy_output_match_transformers_and_peft_loads_our_adapter() {
    let scratch = tempfile::tempdir().unwrap();
    let (workload, adapter) = (
        Workload::new(&Task::open("tool-repair", None).unwrap(), 40, 2, 12, scratch.path()),
        scratch.path().join("trained"),
    );
    let ours = workload.native(&adapter);
    assert_eq!(ours.losses.len(), 20);
    let apart = ours.loss_difference(&Workload { requests: Vec::new(), ..workload.clone() }.peer());
    assert!(apart < 0.01, "the loss curves are {apart} apart");

    let untrained = Workload { steps: Vec::new(), ..workload };
    assert_eq!(ours.outputs, Workload { start: adapter, ..untrained.clone() }.peer().outputs);
    let base = untrained.native(&scratch.path().join("base")).outputs;
    assert_eq!(base, untrained.peer().outputs);
    assert_ne!(base, ours.outputs);
}

#[test]
#[ignore = "needs the real model"]
fn every_built_in_row_fits_the_recipe_at_any_data_seed() {
    let checker = Checker::new(&Task::spec("tool-repair").unwrap().0).unwrap();
    for seed in 0..10 {
        let task = Task::open("tool-repair", Some(seed)).unwrap();
        let recipe = &task.spec.recipe;
        for row in
            Split::ALL.iter().flat_map(|split| task.split(*split)).chain(task.draws().expert(seed))
        {
            let question = task.kind.question(&checker.renderer, row, &task.spec.scoring).unwrap();
            assert!(question.answer.len() <= recipe.decoding.max_new_tokens, "{row:?}");
            assert!(question.prompt.len() + question.answer.len() <= recipe.max_tokens, "{row:?}");
        }
        assert_eq!(task.draws().expert(seed).len(), task.dataset_size());
    }
}

#[test]
#[ignore = "needs the real model, Python with bfcl-eval, and public data"]
fn xlam_and_bfcl_make_a_task() {
    let (place, xlam) = (Place::new(), data("xlam"));
    let python = std::env::var("DATAPALATE_TEST_PYTHON").expect("set DATAPALATE_TEST_PYTHON");
    let bfcl = Ran::of(
        Command::new(python).args(["-c", "import bfcl_eval; print(bfcl_eval.__path__[0])"]),
    )
    .ending_with(0)
    .stdout;
    let names = ["simple_python", "live_simple", "*multiple", "*parallel", "*irrelevance"];
    let hidden = names.map(|name| format!("'{}/data/BFCL_v4_{name}.json'", bfcl.trim())).join(" ");
    let made = place.json(&format!(
        "init task --kind tool-calls --pool {xlam} --eval {xlam} --hidden {hidden} --corrupt 0.5"
    ));
    assert!((0.4..0.6).contains(&(number(&made["corrupted"]) / number(&made["pool"]))), "{made}");

    let task = Task::open(place.path("task").to_str().unwrap(), None).unwrap();
    let categories: std::collections::BTreeSet<&String> =
        task.rows.hidden.iter().map(|row| &row.category).collect();
    assert_eq!(categories.len(), 10);
    for (row, label) in task.rows.pool.iter().zip(&task.rows.labels) {
        assert_eq!(task.kind.is_right(row, &label.truth), label.operators.is_empty(), "{row:?}");
    }
    let renderer = Checker::new(&task.spec).unwrap().renderer;
    let false_starts = renderer.false_starts();
    assert!(false_starts.contains(&renderer.encode_text("Here").unwrap()[0]));
    for item in Split::ALL.iter().flat_map(|split| task.split(*split)) {
        let gold = task.kind.question(&renderer, item, &task.spec.scoring).unwrap().answer;
        assert!(!false_starts.contains(&gold[0]));
        let calls =
            renderer.parse_calls(&renderer.decode(&gold[..gold.len() - 1]).unwrap()).unwrap();
        assert!(ToolRow::of(item).accepts(&calls), "the gold answer's own tokens fail: {item:?}");
    }
}

#[test]
#[ignore = "needs the real model and public data"]
fn public_conversations_keep_their_tokens_in_a_task_folder() {
    for (name, rows) in
        [("glaive", 300), ("tau-bench-airline", 100), ("tofu/full.json", 4000), ("arc-easy", 2376)]
    {
        let (place, source) = (Place::new(), data(name));
        place.write_rows("eval.jsonl", crate::place::animals(0..20));
        place.json(&format!(
            "init task --kind chat --pool {source} --eval eval.jsonl --max-tokens 16384 \
             --rows-per-dataset 5000"
        ));
        let [original, stored] =
            [&source, "task/pool.jsonl"].map(|file| place.json(&format!("check task {file}")));
        assert_eq!(
            (&original["rows"], &original["tokens_sha256"]),
            (&json!(rows), &stored["tokens_sha256"]),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs public data"]
fn score_reproduces_the_papers_table() {
    let line = format!(
        "score {} --baselines {}",
        data("datasense/scores.csv"),
        data("datasense/baselines.json")
    );
    let result = Place::new().json(&line);
    assert_eq!(list(&result["agents"]).len(), 16);
    for (task, agent, expected) in [
        ("bfcl", "deepseekv4pro", [36.53, 1.83, 1.78, 0.65, 1.0]),
        ("bfcl", "kimik3", [36.29, 0.91, 1.54, 0.02, 1.0]),
        ("tblite", "deepseekv4pro", [12.54, 1.17, 0.99, 0.13, 2.0]),
        ("tblite", "sonnet5", [11.55, 1.57, 0.00, -0.20, 1.0]),
    ] {
        let found = list(&result["agents"])
            .iter()
            .find(|entry| entry["task"] == task && entry["agent"] == agent)
            .unwrap();
        for (field, expected) in
            ["top", "top_deviation", "gain", "spearman", "best_groups"].into_iter().zip(expected)
        {
            assert!(
                (number(&found[field]) - expected).abs() <= 0.005,
                "{task} {agent} {field}: {}",
                found[field]
            );
        }
    }
    assert_eq!(crate::place::each(&result["tasks"], "best_groups"), json!([7, 6]));
}

#[test]
#[ignore = "needs the real model"]
fn the_built_in_tasks_ship_the_calibration_of_their_own_recipe() {
    let place = Place::new();
    let lab = place.lab();
    let redrawn = [("intent-labels", Some(1001))];
    for (name, seed) in
        datapalate_tasks::BUILT_IN.map(|(name, _)| (name, None)).into_iter().chain(redrawn)
    {
        let bench = lab.bench(Task::open(name, seed).unwrap(), Default::default()).unwrap();
        let shipped = bench.task.spec.calibration.as_ref().unwrap();
        assert_eq!(shipped.recipe_fingerprint, bench.conditions.recipe_fingerprint, "{name}");
    }
}
