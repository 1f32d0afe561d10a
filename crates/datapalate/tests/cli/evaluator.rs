//! Tasks that an outside program scores.

use serde_json::json;

use crate::place::{Place, animals, beside, each, number, variable};

/// A task whose `[evaluator]` is `settings`, on these cases.
fn with_evaluator(cases: Vec<serde_json::Value>, settings: &str) -> Place {
    let place = Place::with_animals("");
    place.write_rows("train.jsonl", animals(100..120));
    place.write_rows("task/target.jsonl", cases);
    place.edit("task/task.toml", "protocol = \"optimize\"", "protocol = \"rank\"");
    place.edit("task/task.toml", "feedback = \"feedback.jsonl\"", "");
    place.edit("task/task.toml", "metric = \"exact\"", "");
    place.write(
        "task/task.toml",
        format!("{}rows_per_dataset = 4\n[evaluator]\n{settings}", place.read("task/task.toml")),
    );
    place
}

const COMPARE: &str = "compare task train.jsonl --seeds 1";
const SCRIPT: &str = r#"
import json, os, sys
asked = json.load(open(sys.argv[1]))
assert json.load(open(asked["model"] + "/config.json"))["note"] == asked["arguments"][0]
trained = "checkpoints" in os.readlink(asked["model"] + "/model.safetensors")
results = [{"id": case["id"], "score": trained * int(case["id"]) / 4} for case in asked["cases"]]
open(asked["out"], "w").write("".join(json.dumps(result) + "\n" for result in reversed(results)))
"#;

fn with_command() -> Place {
    let settings =
        "command = \"python3 score.py\"\narguments = [\"a b\"]\nmodel_config = { note = \"a b\" }";
    let place = with_evaluator((1..=4).map(|id| json!({"id": id})).collect(), settings);
    place.write("task/score.py", SCRIPT);
    place
}

#[test]
fn a_command_gets_the_model_and_its_results_are_matched_by_id() {
    let found = with_command().json(COMPARE);
    assert_eq!(
        (number(&found["datasets"][0]["mean"]), number(&found["references"]["base"]["mean"])),
        (62.5, 0.0)
    );
}

#[test]
fn an_evaluators_soft_interval_lies_around_its_share() {
    let found = with_command().json("compare task train.jsonl --seeds 2");
    let soft =
        ["low", "score", "high"].map(|end| number(&found["datasets"][0]["combined"]["soft"][end]));
    assert!([0.0, soft[0], soft[1], soft[2], 1.0].is_sorted() && soft[0] < soft[2], "{soft:?}");
}

#[test]
fn an_edit_to_a_file_that_the_evaluator_opens_scores_again_without_training() {
    let place = with_command();
    place.edit("task/score.py", "/ 4}", "/ int(open('parts').read())}");
    place.write("task/parts", "4");
    assert_eq!(place.json(COMPARE)["datasets"][0]["mean"], 62.5);
    assert!(!place.run(COMPARE).stderr.contains("scoring"));
    place.write("task/parts", "8");
    assert_eq!(place.json(COMPARE)["datasets"][0]["mean"], 31.25);
    assert_eq!(place.trainings(), 1);
}

#[test]
fn a_file_without_cases_is_refused() {
    let place = with_command();
    place.write("task/target.jsonl", "\n");
    place.refuses(COMPARE, "it holds no case");
}

#[test]
fn a_case_without_one_sound_result_is_never_a_zero() {
    let place = with_command();
    for (change, words) in [
        ("results.pop()", "4: it has 0 results"),
        ("results += results[:1]", "1: it has 2 results"),
        ("results[1]['error'] = 'no container'", "2: no container"),
        ("results[1]['score'] = 50", "2: it has no score from 0 to 1"),
        ("results[1]['score'] = float('nan')", "line 3 of the evaluator's results"),
        ("sys.exit('broken')", "broken"),
    ] {
        place.write(
            "task/score.py",
            SCRIPT.replace("open(asked[\"out\"]", &format!("{change}\nopen(asked[\"out\"]")),
        );
        let said = place.run(COMPARE).ending_with(1).stderr;
        assert!(said.contains(words) && said.contains("Nothing is scored"), "{said}");
        assert_eq!(place.count("evaluations"), 0);
    }
}

/// The flags that run the real bfcl-eval against a server which knows the even-numbered cases.
pub fn bfcl_flags(failing: &str) -> String {
    let python = variable("DATAPALATE_TEST_BFCL_PYTHON");
    format!(
        "--harness-python {python} --server '{python} {} {{name}} {{port}} {failing}'",
        beside("evaluator/scripted_server.py")
    )
}

#[test]
#[ignore = "needs bfcl-eval"]
fn the_real_bfcl_eval_scores_each_case_and_its_errors_are_not_scores() {
    let case =
        |number| json!({"id": format!("multi_turn_base_{number}"), "category": "multi_turn_base"});
    let place = with_evaluator(
        [2, 3, 4, 5].map(case).into(),
        "harness = \"bfcl-eval\"\narguments = [\"--model\", \"Qwen/Qwen3-8B-FC\"]",
    );
    let line = "calibrate task --data train.jsonl --rungs base";
    let said =
        place.run(&format!("{line} {}", bfcl_flags("multi_turn_base_3"))).ending_with(1).stderr;
    assert!(
        said.contains("no score for 1 of 4 cases")
            && said.contains("multi_turn_base_3: Error during inference"),
        "{said}"
    );

    assert_eq!(
        each(&place.json(&format!("{line} {}", bfcl_flags("none")))["rungs"], "mean"),
        json!([50.0])
    );
    let scores: String = place
        .database()
        .query_row("SELECT group_concat(score ORDER BY position) FROM item_scores", [], |row| {
            row.get(0)
        })
        .unwrap();
    assert_eq!(scores, "100.0,0.0,100.0,0.0");
}

#[test]
#[ignore = "needs bfcl-eval"]
fn too_long_a_conversation_is_wrong_and_a_models_code_stays_in_the_sandbox() {
    let case =
        |number| json!({"id": format!("multi_turn_base_{number}"), "category": "multi_turn_base"});
    let place = with_evaluator(
        [2, 4, 7, 9].map(case).into(),
        "harness = \"bfcl-eval\"\narguments = [\"--model\", \"Qwen/Qwen3-8B-FC\"]",
    );
    let line = format!("calibrate task --data train.jsonl --rungs base {}", bfcl_flags("none"));
    assert_eq!(each(&place.json(&line)["rungs"], "mean"), json!([50.0]));
    assert_eq!(place.count("item_scores WHERE cut_off"), 1);
    assert!(!place.path("escaped").exists());
    place.json(&format!("{line} --unsandboxed-harness --store other"));
    assert!(place.path("escaped").exists());
}
