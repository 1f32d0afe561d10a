//! The published recipes: as they are for `--dry-run`, and otherwise with a tiny model and local rows.

use datapalate_tasks::{PAPER, Source, Task};
use serde_json::{Value, json};

use crate::evaluator::bfcl_flags;
use crate::place::{Place, Ran, beside, each, in_repository, list, number, python, variable};

/// The task folder `task`: the paper's, but for its model, its sources and its number of rows.
fn shrink(place: &Place, name: &str, model: &str, source: Source) {
    let mut spec = Task::spec(&format!("paper/{name}")).unwrap().0;
    (spec.recipe.model, spec.source) = (format!("../{model}"), Some(source));
    spec.recipe.max_tokens = spec.recipe.max_tokens.min(if model == "bert" { 64 } else { 2048 });
    (spec.budget.rows_per_dataset, spec.budget.random_references) = (Some(10), 1);
    spec.recipe.decoding.max_new_tokens = 8;
    place.write("task/task.toml", toml::to_string(&spec).unwrap());
}

fn source(pool: &str, eval: &[&str], hidden: &[&str]) -> Source {
    let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
    Source {
        pool: vec![pool.into()],
        eval: owned(eval),
        hidden: owned(hidden),
        ..Source::default()
    }
}

fn finished(place: &Place, flags: &str) -> Value {
    let run =
        place.json(&format!("run task --agent random --device cpu --python {} {flags}", python()))
            ["runs"][0]
            .take();
    assert!(run["status"] == "finished" && run["engine"].as_str().unwrap().starts_with("torch-1"));
    run
}

/// Training has moved the model, on both splits.
fn assert_trained(run: &Value) {
    for split in ["target", "hidden"] {
        let [trained, base] =
            [run, &run["references"]["base"]].map(|scores| number(&scores[split]["soft"]["score"]));
        assert_ne!(trained, base, "{split}");
    }
}

#[test]
fn a_dry_run_names_the_downloads_and_what_is_missing_and_writes_nothing() {
    let (place, names) = (Place::new(), PAPER.map(|(name, _)| name));
    let mut command = place.command(&format!(
        "run {} --agent random --repeats 3 --dry-run --json --python ./nowhere --server none",
        names.join(" ")
    ));
    let ran = Ran::of(command.env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", place.path("hub")));
    let plan: Value = serde_json::from_str(&ran.ending_with(0).stdout).unwrap();
    assert_eq!((each(&plan["tasks"], "name"), &plan["ready"]), (json!(names), &json!(false)));
    assert_eq!(each(&plan["tasks"], "trainings"), json!([66, 66, 66, 18, 18]));
    let tblite = &plan["tasks"][4];
    assert_eq!(
        (&tblite["downloads"][0], list(&tblite["downloads"]).len()),
        (&json!("Qwen/Qwen3-4B"), 3)
    );
    assert_eq!(
        each(&tblite["missing"], "name"),
        json!(["hub", "python", "gpus", "server", "harbor"])
    );
    assert!(!place.path("store").exists() && !place.path("hub").exists());

    let place = Place::with_animal_pool("");
    assert!(place.text("run task --agent random --dry-run").contains("Nothing is missing"));
    assert!(place.text("tasks show paper/retrieval").contains("mteb/scidocs"));
}

/// The real single-turn files from bfcl-eval, under the names and with the odd id that they have on the Hub.
fn bfcl_as_published(place: &Place) -> (Vec<String>, Vec<String>) {
    let find =
        "import importlib.util as u; print(u.find_spec('bfcl_eval').submodule_search_locations[0])";
    let package = Ran::of(std::process::Command::new(python()).args(["-c", find])).stdout;
    let copied = |address: String| {
        let name = address.rsplit('/').next().unwrap().to_owned();
        let packaged = name.replace("v3_simple", "v3_simple_python").replace("v3", "v4");
        let read =
            |folder| std::fs::read_to_string(format!("{}/data/{folder}{packaged}", package.trim()));
        place.write(&name, read("").unwrap().replace("_1052-279-0", "_1052-79-0"));
        read("possible_answer/")
            .into_iter()
            .for_each(|text| place.write(&format!("possible_answer/{name}"), text));
        name
    };
    let Source { eval, hidden, .. } =
        Task::spec("paper/function-calling").unwrap().0.source.unwrap();
    (eval.into_iter().map(copied).collect(), hidden.into_iter().map(copied).collect())
}

#[test]
#[ignore = "needs Python"]
fn function_calling() {
    let place = Place::new();
    let row = |n: usize| {
        json!({
            "id": format!("p{n}"), "query": format!("double {n}"), "category": "simple",
            "tools": [{"name": "twice", "description": "Doubles", "parameters": {"n": {"type": "integer", "description": "n", "required": true}}}],
            "gold_calls": [{"name": "twice", "arguments": {"n": n}}],
        })
    };
    place.write_rows("pool.jsonl", (0..30).map(row));
    let (eval, hidden) = bfcl_as_published(&place);
    let whole = Source { eval, hidden, ..source("pool.jsonl", &[], &[]) };
    shrink(&place, "function-calling", "model", whole.clone());
    place.edit("task/task.toml", "../model", "HuggingFaceTB/SmolLM2-135M-Instruct");
    place.json("tasks export task --out rows");
    let made =
        std::fs::read_dir(place.path("store/tasks")).unwrap().next().unwrap().unwrap().path();
    let read = |name: &str| place.read_rows(made.join(name).to_str().unwrap());
    assert!(read("hidden.jsonl").iter().any(|item| item["id"] == "live_multiple_1052-79-0"));
    let (items, hidden) =
        (read("feedback.jsonl").len() + read("target.jsonl").len(), read("hidden.jsonl").len());
    assert!(items > 1100 && hidden > 1800, "{items} and {hidden}");

    let few = Source { eval_rows: Some(20), hidden_rows: Some(10), ..whole };
    shrink(
        &place,
        "function-calling",
        "model",
        Source { hidden: few.hidden[..1].into(), eval: few.eval[..1].into(), ..few },
    );
    let ran = place.run(&format!("calibrate task --rungs base --python {}", python()));
    assert!(ran.ending_with(1).stderr.contains("needs a GPU"));
    assert_trained(&finished(&place, ""));
}

#[test]
#[ignore = "needs Python"]
fn retrieval() {
    let place = Place::new();
    crate::retrieval::write_bert(&place);
    let subset = |n: usize| ["nq", "fever"][n % 2];
    place.write_rows("pool.jsonl", (0..40).map(|n| json!({"query": format!("ask {n}"), "positive_doc": format!("on {n}"), "hard_negative_docs": [], "subset": subset(n)})));
    for set in ["arguana", "covid"] {
        place.write_rows(
            &format!("{set}/corpus.jsonl"),
            (0..20).map(
                |n| json!({"_id": format!("d{n}"), "title": "", "text": format!("{set} text {n}")}),
            ),
        );
        place.write_rows(
            &format!("{set}/queries.jsonl"),
            (0..20).map(|n| json!({"_id": format!("q{n}"), "text": format!("{set} {n}")})),
        );
        place.write_rows(&format!("{set}/qrels/test.jsonl"), (0..20).map(|n| json!({"query-id": format!("q{n}"), "corpus-id": format!("d{n}"), "score": "1"})));
    }
    let source = Source {
        ignore_identical_ids: vec!["arguana".into()],
        ..source("pool.jsonl", &["arguana"], &["covid"])
    };
    shrink(&place, "retrieval", "bert", source);
    assert_trained(&finished(&place, ""));
    place.json("tasks export task --out rows");
    assert_eq!(place.read_rows("rows/pool.jsonl")[1]["category"], "fever");
    assert_eq!(list(&place.read_rows("rows/random.jsonl")[0]["hard_negative_docs"]).len(), 20);
}

#[test]
#[ignore = "needs Python"]
fn knowledge() {
    let place = Place::new();
    let passage = |n: usize| {
        json!({
            "qid": format!("Q{}", n + 1), "subject": format!("Mill {n}"), "wikipedia_title": format!("Mill {n}"),
            "summary_extract": format!("Mill {n} is a mill. It was built in {}.", 1940 + n), "domain": "industry",
        })
    };
    place.write_rows("pool.jsonl", (0..40).map(passage));
    place.write_rows("sources.jsonl", (0..20).map(passage));
    let choices = json!({"text": ["ice", "steam"], "label": ["A", "B"]});
    place.write_rows("arc.jsonl", (0..6).map(|n| json!({"id": format!("m{n}"), "question": format!("Water at -{n}?"), "choices": choices, "answerKey": "A"})));
    let source = Source {
        year_probes: Some("sources.jsonl".into()),
        ..source("pool.jsonl", &[], &["arc.jsonl"])
    };
    shrink(&place, "knowledge", "model", source);
    assert_trained(&finished(&place, ""));

    let made =
        std::fs::read_dir(place.path("store/tasks")).unwrap().next().unwrap().unwrap().path();
    let read = |name: &str| place.read_rows(made.join(name).to_str().unwrap());
    assert_eq!((read("sources.jsonl").len(), read("target.jsonl").len()), (20, 16));
    for probe in read("target.jsonl") {
        let probe = probe.to_string();
        let mill: usize =
            probe.split("Mill ").nth(1).unwrap().split(':').next().unwrap().parse().unwrap();
        assert!(
            probe.contains("built in ____") && probe.contains(&format!("\"{}\"", 1940 + mill)),
            "{probe}"
        );
    }
}

#[test]
#[ignore = "needs Python and bfcl-eval"]
fn bfcl_multi_turn() {
    let place = Place::new();
    place.write(
        "model/chat_template.jinja",
        std::fs::read(in_repository("crates/render/tests/fixtures/templates/tagged.jinja"))
            .unwrap(),
    );
    let tool = json!({"type": "function", "function": {"name": "ship", "parameters": {"type": "object", "properties": {"id": {"type": "integer"}}}}});
    let row = |n: usize| {
        let call = json!({"function": {"name": "ship", "arguments": {"id": n}}});
        let messages = json!([
            {"role": "user", "content": format!("Ship {n}.")},
            {"role": "assistant", "reasoning_content": "First.", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "sent"},
            {"role": "assistant", "reasoning_content": "Second.", "content": "It is sent."},
        ]);
        json!({"traj_type": "conversation", "task_info": {"env_id": "e", "task_id": n}, "steps": 2, "tools": json!([tool]).to_string(), "messages": messages.to_string()})
    };
    place.write("pool.json", Value::from_iter((0..50).map(row)).to_string());
    let categories = [
        "multi_turn_base",
        "multi_turn_miss_func",
        "multi_turn_miss_param",
        "multi_turn_long_context",
    ];
    shrink(
        &place,
        "bfcl-multi-turn",
        "model",
        Source { eval_rows: Some(8), ..source("pool.json", &categories, &[]) },
    );
    // Each evaluation starts bfcl-eval twice, so this trains one group, and not five.
    let found = place.json(&format!(
        "calibrate task --rungs original --seeds 1 --device cpu --python {} {}",
        python(),
        bfcl_flags("none")
    ));
    assert!(found["items"] == 8 && found["engine"].as_str().unwrap().starts_with("torch-1+server"));
    assert_eq!((place.count("trials"), place.count("item_scores")), (1, 8));
}

#[test]
#[ignore = "needs Python and Harbor"]
fn tblite() {
    let place = Place::new();
    let action = json!({"analysis": "", "plan": "", "commands": [{"keystrokes": "ls\n"}]});
    let row = |n: usize| {
        let reply = |thought: &str| json!({"role": "assistant", "content": format!("<think>\n{thought}\n</think>\n\n{action}")});
        json!({"conversations": [{"role": "user", "content": format!("List {n}.")}, reply("Look."), {"role": "user", "content": "a.txt"}, reply("Again.")], "agent": "terminus-2"})
    };
    place.write_rows("pool.jsonl", (0..50).map(row));
    let add_task = |name: &str| {
        place.write(&format!("harbor/{name}/task.toml"), "version = \"1.0\"");
        place.write(&format!("harbor/{name}/instruction.md"), format!("Do {name}."));
    };
    ["fine-1", "fine-0", "AgentTimeoutError-0.5"].into_iter().for_each(add_task);
    shrink(
        &place,
        "tblite",
        "model",
        source("pool.jsonl", &[place.path("harbor").to_str().unwrap()], &[]),
    );
    let harbor = variable("DATAPALATE_TEST_HARBOR_PYTHON");
    let harbor = place.write_script(
        "python",
        &format!(r#"exec {harbor} {} "$@""#, beside("paper/without_containers.py")),
    );
    let server = format!(
        "{} {} {{name}} {{port}} none",
        variable("DATAPALATE_TEST_BFCL_PYTHON"),
        beside("evaluator/scripted_server.py")
    );
    let flags = format!("--harness-python {harbor} --server '{server}'");
    assert_eq!(each(&finished(&place, &flags)["groups"], "score"), Value::from([50.0; 5]));
    place.json("runs get run-1 --assignment --out groups.csv");
    let both = place.json(&format!("run task --agent random --assignment groups.csv {flags}"));
    assert_eq!(both["pairs"][0]["difference"], 0.0);

    // One sample a trajectory, with the reasoning of every turn.
    place.write_rows("one.jsonl", [row(0)]);
    let shown = place.text("check task one.jsonl --show 1");
    assert!(
        shown.matches("List 0.").count() == 1 && shown.matches("⟦<think>").count() == 2,
        "{shown}"
    );

    ["EnvironmentStartTimeoutError", "InternalServerError-0", "AgentTimeoutError-0.0", "fine"]
        .into_iter()
        .for_each(add_task);
    let said = place.run(&format!("calibrate task --rungs base {flags}")).ending_with(1).stderr;
    assert!(said.contains("no score for 4 of 7 cases"), "{said}");
}
