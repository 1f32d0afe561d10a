//! `--engine torch` and `--generation server`, from the command line.

use serde_json::Value;

use crate::place::{Place, animals, answering, beside, each, list, number, python};

pub fn with_two_datasets() -> Place {
    let place = Place::with_animals("--epochs 3");
    place.write_rows("good.jsonl", animals(100..180));
    place.write_rows("bad.jsonl", answering("meow", animals(100..180)));
    place
}

const COMPARE: &str = "compare task good.jsonl bad.jsonl --seeds 1 --precision f32";

#[track_caller]
fn assert_alike(found: &Value, expected: &Value) {
    assert_eq!(each(&found["datasets"], "scores"), each(&expected["datasets"], "scores"));
    assert!(number(&found["pairs"][0]["difference"]) > 25.0, "{}", found["pairs"]);
    for (a, b) in list(&found["datasets"]).iter().zip(list(&expected["datasets"])) {
        let [a, b] = [a, b].map(|dataset| number(&dataset["target"]["soft"]["score"]));
        assert!((a - b).abs() <= 0.01 * b.abs(), "{a} and {b}");
    }
}

#[test]
#[ignore = "needs Python"]
fn both_engines_and_a_server_give_the_same_scores_and_keep_their_trials_apart() {
    let place = with_two_datasets();
    let native = place.json(COMPARE);
    let torch = place.json(&format!("{COMPARE} --engine torch --python {}", python()));
    assert_alike(&torch, &native);
    assert_eq!((&torch["engine"], place.count("trials")), (&"torch-1".into(), 6));
    assert_eq!(place.count("trials WHERE log LIKE '%the CPU%'"), 2);
    assert_eq!(torch["recipe_fingerprint"], native["recipe_fingerprint"]);

    let server =
        format!("{} {} {{model}} {{name}} {{port}}", python(), beside("torch/model_server.py"));
    let served = place.json(&format!("{COMPARE} --generation server --server '{server}'"));
    assert_alike(&served, &native);
    assert!(
        served["engine"]
            .as_str()
            .unwrap()
            .starts_with(&format!("{}+server-", native["engine"].as_str().unwrap()))
    );
    assert_eq!((place.count("trials"), place.count("evaluations")), (6, 18));
}

/// The cause of a run that is unscored, has no trial, and has spent none of its budget.
fn cause(place: &Place, python: &str) -> String {
    let line = format!("run task --agent random --engine torch --python {python}");
    let run = &place.json_ending_with(1, &line)["runs"][0];
    assert_eq!((&run["status"], &run["target"]), (&"unscored".into(), &Value::Null));
    assert_eq!((place.count("trials"), place.count("submissions")), (0, 0));
    run["cause"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs Python"]
fn each_failure_is_unscored_with_its_cause_and_costs_nothing() {
    let place = Place::with_animal_pool("--rows-per-dataset 20 --lr 0.02");
    assert!(cause(&place, "./nowhere").contains("Name a Python"));
    let bare = place.write_script("bare", &format!(r#"exec {} -S "$@""#, python()));
    assert!(cause(&place, &bare).contains("lacks the package `torch`"));
    for (mishap, words) in [
        ("torch.empty(1 << 46)", "out of memory"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
        ("[p.data.fill_(torch.nan) for p in self.param_groups[0]['params']]", "diverged at step 2"),
    ] {
        place.write(
            "mishap.py",
            format!(
                "import os, runpy, sys, torch\ntorch.optim.AdamW.step = lambda self: {mishap}\n\
             sys.path[0] = os.path.dirname(worker := sys.argv.pop())\nrunpy.run_path(worker)\n"
            ),
        );
        let wrapper =
            place.write_script("wrapper", &format!(r#"exec {} mishap.py "$@""#, python()));
        let cause = cause(&place, &wrapper);
        assert!(cause.contains(words), "{cause}");
    }
    let resumed = place.json(&format!("resume run-1 --python {}", python()));
    assert_eq!(
        (&resumed["runs"][0]["status"], &resumed["runs"][0]["engine"]),
        (&"finished".into(), &"torch-1".into())
    );
}

#[test]
fn what_only_torch_can_do_is_refused_natively_and_not_by_init() {
    let place = Place::with_animals("");
    place.edit("model/config.json", "\"llama\"", "\"mistral-like\"");
    let init = "init other --kind chat --eval eval.jsonl --model model";
    place.refuses(init, "--engine torch");
    assert_eq!(place.json(&format!("{init} --engine torch"))["trial_seconds"], Value::Null);
    assert!(place.read("other/task.toml").contains("engine = \"torch\""));
}

#[test]
fn a_server_that_does_not_start_leaves_no_score() {
    let place = with_two_datasets();
    let ran = place
        .run(&format!("{COMPARE} --generation server --server 'no-such-server {{port}}'"))
        .ending_with(1);
    assert!(ran.stderr.contains("install `no-such-server`"), "{}", ran.stderr);
    let vllm = place.write_script("vllm", r#"echo "$@"; exit 1"#);
    let mut command = place.command(&format!("{COMPARE} --generation server"));
    let path = format!("{}:{}", vllm.trim_end_matches("vllm"), crate::place::variable("PATH"));
    let said = crate::place::Ran::of(command.env("PATH", path)).ending_with(1).stderr;
    let has_sizes = said.contains(" --max-model-len 20") && said.contains(" --dtype float32");
    assert!(has_sizes && !said.contains("install"), "{said}");
    assert_eq!(place.count("evaluations"), 0);
}

#[test]
fn a_large_model_gets_bf16() {
    let place = Place::with_animals("");
    let mut config: Value = serde_json::from_str(&place.read("model/config.json")).unwrap();
    (config["hidden_size"], config["num_hidden_layers"]) = (2560.into(), 36.into());
    place.write("model/config.json", config.to_string());
    place.json("init large --kind chat --eval eval.jsonl --model model --engine torch");
    assert!(place.read("large/task.toml").contains("precision = \"bf16\""));
}

#[test]
fn doctor_gives_a_remedy_for_all_that_is_missing() {
    let place = Place::new();
    let mut command = place.command("doctor --json --python ./nowhere --server no-such-server");
    let ran =
        crate::place::Ran::of(command.env("HF_HUB_OFFLINE", "1").env("PATH", place.path("empty")));
    let checks = &serde_json::from_str::<Value>(&ran.ending_with(0).stdout).unwrap()["checks"];
    assert_eq!(
        each(checks, "name"),
        serde_json::json!([
            "processor",
            "sandbox",
            "hub",
            "python",
            "gpus",
            "slurm",
            "server",
            "bfcl-eval",
            "harbor"
        ])
    );
    assert_eq!(checks[0]["ok"], true);
    for check in &list(checks)[2..] {
        assert!(check["ok"] == false && check["remedy"].as_str().unwrap().len() > 20, "{check}");
    }
}
