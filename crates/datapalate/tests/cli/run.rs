//! `run`, `resume`, `runs` and `tasks`.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::place::{Place, Ran, each, list, number};

/// A run without what differs from one store to another.
fn scores(run: &Value) -> Value {
    let fields = [
        "status",
        "trials",
        "feedback",
        "target",
        "hidden",
        "references",
        "diagnosis",
        "checkpoint_sha256",
    ];
    fields.iter().map(|field| run[field].clone()).collect()
}

#[test]
fn a_run_is_scored_beside_its_references_and_never_trained_twice() {
    let place = Place::with_tool_repair();
    let run = &place.json("run task --agent rules")["runs"][0];
    assert_eq!((&run["id"], &run["status"]), (&json!("run-1"), &json!("finished")));
    for scored in [
        run,
        &run["references"]["base"],
        &run["references"]["random"],
        &run["references"]["expert"],
    ] {
        for split in ["feedback", "target", "hidden"] {
            let [low, score, high] =
                ["low", "score", "high"].map(|field| number(&scored[split][field]));
            assert!(0.0 <= low && low <= score && score < high && high <= 100.0, "{scored}");
            assert!(number(&scored[split]["soft"]["score"]) < 0.0);
        }
    }
    // The untrained model writes nonsense, which must not pass as "no call".
    assert_eq!(run["references"]["base"]["target"]["categories"]["irrelevance"]["score"], 0.0);
    assert_eq!(each(&run["trials"], "rows"), json!([20]));
    assert_eq!(run["trials"][0]["feedback"], run["feedback"]["score"]);
    assert_eq!((place.count("trials"), place.count("item_scores")), (6, 6 * 600));

    let operator = |name: &str| {
        list(&run["diagnosis"]["operators"]).iter().find(|o| o["operator"] == name).unwrap()
    };
    for of_form in ["wrong_type", "dropped_argument", "invented_argument"].map(operator) {
        // A look-alike function with other parameters breaks the schema too, and is taken for these.
        assert!(number(&of_form["precision"]) > 0.98 && of_form["recall"] == 1.0, "{of_form}");
    }
    assert!(
        number(&operator("wrong_value")["recall"]) < 0.2,
        "rules should not see faults of meaning"
    );

    let again = place.run("run task --agent rules").ending_with(0);
    assert!(
        !again.stderr.contains("training") && !again.stderr.contains("scoring"),
        "{}",
        again.stderr
    );
    assert!(again.stdout.contains("random (mean of 3)") && again.stdout.contains("wrong_type"));
    assert_eq!(place.count("trials"), 6);
    assert_eq!(each(&place.json("runs list")["runs"], "status"), json!(["finished", "finished"]));
    assert_eq!(place.json("runs show run-1")["runs"][0], *run);

    let uncached = Ran::of(
        place
            .command("run task --agent rules --json --store other")
            .env("DATAPALATE_CACHE_GB", "0"),
    );
    let uncached: Value = serde_json::from_str(&uncached.ending_with(0).stdout).unwrap();
    assert_eq!(scores(&uncached["runs"][0]), scores(run));

    place.json("runs get run-1 --dataset --out won.jsonl");
    assert_eq!(
        datapalate_tasks::sha256(place.read("won.jsonl")),
        run["trials"][0]["dataset_sha256"]
    );
    place.json("runs get run-1 --adapter --out won");
    assert!(
        place.read("won/adapter_config.json").contains("LORA")
            && place.path("won/adapter_model.safetensors").exists()
    );
    place.refuses("runs get run-1 --dataset --out task/task.toml", "exists");
}

#[test]
fn a_killed_run_is_resumed_to_the_same_scores() {
    let place = Place::with_tool_repair();
    let undisturbed = place.json("run task --agent rules --store undisturbed");
    place.json("runs list");
    // Once while the agent's trial is reserved, and once among the references.
    for (line, table, rows) in
        [("run task --agent rules", "submissions", 1), ("resume run-1", "trials", 3)]
    {
        let mut child =
            place.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while place.count(table) < rows {
            assert!(child.try_wait().unwrap().is_none(), "the run ended before it could be killed");
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        child.kill().unwrap();
        child.wait().unwrap();
        let shown = &place.json("runs show run-1")["runs"][0];
        assert_eq!((&shown["status"], &shown["target"]), (&json!("interrupted"), &Value::Null));
    }
    place.edit("task/task.toml", "epochs = 1", "epochs = 2");
    place.refuses("resume run-1", "has changed since");
    place.edit("task/task.toml", "epochs = 2", "epochs = 1");
    assert_eq!(scores(&place.json("resume study-1")["runs"][0]), scores(&undisturbed["runs"][0]));
    assert_eq!((place.count("trials"), place.count("submissions")), (6, 1));
}

#[test]
fn a_study_summarises_each_agent_and_pools_only_equal_recipes() {
    let place = Place::with_animal_pool(
        "--corrupt 0.6 --lr 0.02 --metric likelihood --rows-per-dataset 120",
    );
    // Three seeds of random rows are too few to show the expert's lead here.
    place.edit("task/task.toml", "random_references = 3", "random_references = 6");
    let study = place.json("run task task --agent random --agent rules --repeats 3 --seed 7");
    assert_eq!(each(&study["runs"], "seed"), json!([7, 8, 9, 7, 8, 9]));
    assert_eq!(study["runs"][0]["hidden"], Value::Null);
    let mean = |values: Vec<f64>| values.iter().sum::<f64>() / 3.0;
    for (summary, runs) in list(&study["summaries"]).iter().zip(list(&study["runs"]).chunks(3)) {
        let target = mean(runs.iter().map(|run| number(&run["target"]["score"])).collect());
        let [random, expert] = ["random", "expert"]
            .map(|name| number(&runs[0]["references"][name]["target"]["score"]));
        assert!(expert > random + 10.0 && number(&summary["target"]["deviation"]) > 0.0);
        assert!((number(&summary["target"]["mean"]) - target).abs() < 1e-9);
        assert!(
            (number(&summary["gap_closed"]["mean"]) - (target - random) / (expert - random)).abs()
                < 1e-9
        );
    }
    assert_eq!(study["overall"][1]["mean"], study["summaries"][1]["target"]["mean"]);
    place.json("runs get run-1 --adapter --out tuned");
    place.json("init next --kind chat --eval eval.jsonl --model tuned");
    assert!(place.text("runs show study-1").contains("random - rules on target"));
    let [random, rules] = [0, 1].map(|agent| number(&study["summaries"][agent]["target"]["mean"]));
    assert!((number(&study["pairs"][0]["difference"]) - (random - rules)).abs() < 1e-9);
    assert_eq!(each(&study["pairs"], "covers_seeds"), json!([true]));

    place.json("run task --agent rules --seed 7");
    assert_eq!(each(&place.json("runs show study-1 study-2")["summaries"], "runs"), json!([3, 3]));
    place.edit("task/task.toml", "batch = 2", "batch = 8");
    place.json("run task --agent rules --seed 7");
    let mixed = place.json("runs show study-1 study-3");
    assert_eq!(
        (each(&mixed["summaries"], "runs"), &mixed["overall"]),
        (json!([3, 3, 1]), &json!([]))
    );
}

#[test]
fn a_diverged_trial_is_unscored_and_refunded() {
    let place = Place::with_animal_pool("--lr 1e30");
    let run = &place.json_ending_with(1, "run task --agent random")["runs"][0];
    assert_eq!((&run["status"], &run["target"]), (&json!("unscored"), &Value::Null));
    assert!(run["cause"].as_str().unwrap().contains("diverged"));
    assert_eq!((place.count("trials"), place.count("submissions")), (0, 0));
}

#[test]
fn built_in_tasks_are_listed_shown_and_exported_without_a_model() {
    let place = Place::new();
    let tasks = &place.json("tasks list")["tasks"];
    assert_eq!(
        json!([tasks[0]["text"], tasks[3]["text"], tasks[8]["text"]]),
        json!(["real", "templates", null])
    );
    let first = &tasks[3];
    assert_eq!(
        json!([first["name"], first["kind"], first["protocol"]]),
        json!(["tool-repair", "tool-calls", "optimize"])
    );
    assert_eq!(place.json("tasks show tool-repair")["rows"]["target"], 400);
    assert!(place.text("tasks show tool-repair").contains("SmolLM2"));
    assert_eq!(
        each(&place.json("tasks export tool-repair --out rows")["files"], "rows"),
        json!([5000, 200, 200])
    );
    let keys: Vec<String> =
        place.read_rows("rows/pool.jsonl")[0].as_object().unwrap().keys().cloned().collect();
    assert_eq!(keys, ["id", "query", "tools", "gold_calls", "category"]);
    place.refuses("tasks export tool-repair --out rows --data-seed 2", "exists");
}

#[test]
fn wrong_names_are_refused_and_record_nothing() {
    let place = Place::with_animals("");
    place.refuses("run tool-repairs --agent rules", "neither a built-in task (intent-labels,");
    place.refuses("run task --agent clever", "the agents are random, rules");
    place.refuses("run task --agent rules", "has no pool");
    place.refuses("resume run-9", "runs list");
    place.refuses("runs show nine", "runs list");
    assert_eq!(place.count("runs"), 0);
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let place = Place::new();
    place.json("runs list");
    place.database().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(place.path("store/store.sqlite")).unwrap();
    place.refuses("runs list", "newer datapalate");
    assert_eq!(std::fs::read(place.path("store/store.sqlite")).unwrap(), before);
}

#[test]
fn near_copies_that_the_pool_offers_cost_no_place_and_an_agents_own_do() {
    let place = Place::new();
    let rows = |numbers: std::ops::Range<usize>, ending: &str| {
        let prompt = |n: usize| format!("{:.30}{ending}", datapalate_tasks::sha256(n.to_string()));
        Vec::from_iter(numbers.map(|n| json!({"prompt": prompt(n), "completion": "meow"})))
    };
    place.write_rows("eval.jsonl", rows(0..40, ""));
    place.write_rows("pool.jsonl", rows(0..20, " a"));
    place.write_rows("own.jsonl", rows(20..40, " b"));
    place.json("init task --kind chat --pool pool.jsonl --eval eval.jsonl --model model --full --rows-per-dataset 20");
    let submit = r#"datapalate tool submit_final '{"dataset_path": "own.jsonl"}'"#;
    place.write(
        "agent.sh",
        format!("cat > own.jsonl <<'END'\n{}END\n{submit}", place.read("own.jsonl")),
    );
    let study = place.json("run task --agent random --agent 'cmd:sh agent.sh'");
    assert_eq!(each(&each(&study["runs"], "leakage"), "near"), json!([20, 20]));
    assert_eq!(study["pairs"], json!([]));
    let agents = &place.json("report")["tasks"][0]["agents"];
    assert_eq!(each(agents, "place"), json!([{"best": 1, "worst": 1}, null]));
    assert_eq!(each(agents, "marks"), json!([[], ["leakage"]]));
}
