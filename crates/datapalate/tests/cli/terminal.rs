//! The `terminal` kind.
#![cfg(target_os = "linux")]

use std::process::Command;

use datapalate_tasks::kinds::terminal::{Action, actions};
use datapalate_tasks::{Checker, Task};
use serde_json::{Value, json};

use crate::place::{Place, Ran, each, in_repository, list};

fn harbor_task(place: &Place, name: &str, instruction: &str, dockerfile: &str) {
    let test = "test -d /app/a && r=1 || r=0; echo $r > /logs/verifier/reward.txt";
    for (file, text) in [
        ("instruction.md", &*format!("<!-- canary 26b5 -->\r\n\r\n{instruction}\r\n")),
        ("task.toml", "version = \"1.0\"\n"),
        ("environment/Dockerfile", dockerfile),
        ("solution/solve.sh", "#!/bin/bash\nset -e\nmkdir a\n"),
        ("tests/test.sh", test),
    ] {
        place.write(&format!("tasks/{name}/{file}"), text);
    }
}

/// With four tasks that want the folder `a`, and one that needs an image.
fn with_tasks() -> Place {
    let place = Place::new();
    for n in 0..4 {
        harbor_task(
            &place,
            &format!("t{n}"),
            &format!("20{n} make a"),
            "FROM debian\nWORKDIR /app",
        );
    }
    harbor_task(&place, "database", "Start it", "FROM postgres:17");
    place
}

fn trajectory(number: usize, line: &str) -> Value {
    let reply = Action::typing("", "", line, true).text();
    json!({"conversations": [
        {"role": "user", "content": format!("{number} make a")},
        {"role": "assistant", "content": reply},
    ]})
}

#[test]
fn a_model_trained_on_good_trajectories_earns_rewards_and_one_on_false_claims_does_not() {
    let place = with_tasks();
    let line = |row| if row < 10 { "mkdir a" } else { "touch a" };
    let rows = (0..50).map(|row| trajectory(100 + (20 + 91 * row) % 900, line(row)));
    place.write_rows("pool.jsonl", rows.chain([trajectory(200, "mkdir a")]));
    let made = place.text(
        "init task --kind terminal --pool pool.jsonl --eval tasks --model model --full --lr 0.005 \
         --epochs 50 --batch 1 --max-tokens 512",
    );
    for said in [
        "Refused tasks/database: it needs the container image postgres:17",
        "1 trajectories are of an evaluation task",
        "so each has 10",
    ] {
        assert!(made.contains(said), "{made}");
    }
    assert!(place.read("task/left-out.jsonl").contains("tasks/database"));
    assert!(
        !place.read_rows("task/target.jsonl")[0]["item"]["prompt"].to_string().contains("canary")
    );

    // The task's folder has all that it needs.
    std::fs::remove_dir_all(place.path("tasks")).unwrap();
    let groups = (0..50).map(|row| format!("{row},{}\n", row / 10 + 1));
    place.write("groups.csv", format!("index,group_id\n{}", String::from_iter(groups)));
    let run = &place.json("run task --assignment groups.csv --eval-repeats 2")["runs"][0];
    let scores = each(&run["groups"], "score");
    assert!(scores[0].as_f64() > Some(80.0) && list(&scores)[1..] == [0.0; 4], "{scores}");
    assert_eq!([&run["items"], &run["eval_repeats"]], [4, 2]);
}

#[test]
fn init_names_every_task_when_too_few_can_run() {
    let place = with_tasks();
    let init = "init task --kind terminal --model model --eval";
    place.refuses(
        &format!("{init} tasks/database tasks/t0"),
        "tasks/database: it needs the container",
    );
    place.refuses(&format!("{init} model"), "holds no task in Harbor's layout");
    assert!(!place.path("task").exists());
    let made = place.json(&format!("{init} tasks"));
    assert_eq!([&made["feedback"], &made["target"], &made["left_out"]], [2, 2, 1]);
}

#[test]
fn every_assistant_turn_is_trained_on_with_its_reasoning_in_either_layout() {
    let place = with_tasks();
    let first = "Be an agent.\n\nTask Description:\nList.\n\nCurrent terminal state:\nScreen:\nroot@9f:/x#\n";
    let look = json!({"analysis": "A", "plan": "P", "commands": [{"keystrokes": "ls\n", "duration": 0.1}], "task_complete": false});
    let done = json!({"analysis": "B", "plan": "Q", "commands": [], "task_complete": true});
    let traces = json!({"agent": "terminus-2", "conversations": [
        {"role": "user", "content": first},
        {"role": "assistant", "content": format!("<think>One.</think>\n{look:#}")},
        {"role": "user", "content": "New Terminal Output:\nx"},
        {"role": "assistant", "content": format!("<think>Two.</think>\n{done:#}")},
    ]});
    let call = |name, arguments: &Value| json!([{"tool_call_id": "1", "function_name": name, "arguments": arguments}]);
    let atif = json!({"schema_version": "ATIF-v1.6", "agent": {"name": "terminus-2"}, "steps": [
        {"step_id": 1, "source": "user", "message": first},
        {"step_id": 2, "source": "agent", "message": "Analysis: A\nPlan: P", "reasoning_content": "One.",
         "tool_calls": call("bash_command", &look["commands"][0]),
         "observation": {"results": [{"content": "New Terminal Output:\nx"}]}},
        {"step_id": 3, "source": "agent", "message": "Analysis: B\nPlan: Q", "reasoning_content": "Two.",
         "tool_calls": call("mark_task_complete", &json!({}))},
    ]});
    place.write_rows("traces.jsonl", [traces]);
    place.write_rows("atif.jsonl", [atif.clone()]);
    place.json("init task --kind terminal --pool atif.jsonl --protocol optimize --eval tasks --model model");
    let prompt = &place.read_rows("task/target.jsonl")[0]["item"]["prompt"];
    let (before, after) = prompt.as_str().unwrap().split_once("20").unwrap();
    assert_eq!(before, "Be an agent.\n\nTask Description:\n");
    assert_eq!(&after[1..], " make a\n\nCurrent terminal state:\nScreen:\nroot@sandbox:/app#\n\n");

    for file in ["traces.jsonl", "atif.jsonl"] {
        let check = place.json(&format!("check task {file} --show 1"));
        let spans =
            list(&check["shown"][0]["spans"]).iter().filter(|span| span["supervised"] == true);
        let turn = |thought, action: &Value| {
            format!("<think>\n{thought}\n</think>\n\n{action:#}<|im_end|>")
        };
        let supervised = Vec::from_iter(spans.map(|span| span["text"].as_str().unwrap()));
        assert_eq!(supervised, [turn("One.", &look), turn("Two.", &done)], "{file}");
    }
    place.write("other.jsonl", atif.to_string().replace("bash_command", "read_file"));
    place.refuses("check task other.jsonl", "the call of `read_file` is neither");
}

#[test]
#[ignore = "needs the real model and public data"]
fn harbors_own_trajectories_make_a_pool_and_both_layouts_give_the_same_actions() {
    let (place, data) =
        (with_tasks(), std::env::var("DATAPALATE_TEST_DATA").expect("set DATAPALATE_TEST_DATA"));
    let pool = |name: &str, files: &str| {
        let files =
            shlex::try_quote(&format!("{data}/terminus2-golden{files}")).unwrap().into_owned();
        let made = place.json(&format!(
            "init {name} --kind terminal --pool {files} --protocol optimize --eval tasks"
        ));
        assert_eq!(made["left_out"], 1, "{made}");
        Task::open(place.path(name).to_str().unwrap(), None).unwrap().rows.pool
    };
    assert_eq!(pool("all", "").len(), 25);
    let item = &place.read_rows("all/target.jsonl")[0]["item"];
    assert!(item["confirmation"].as_str().unwrap().starts_with("Are you sure"), "{item}");
    let [traces, atif] = ["traces", "trajectory"].map(|layout| {
        let rows = pool(layout, &format!("/hello-world-invalid-json.{layout}.json"));
        Vec::from_iter(actions(rows.last().unwrap().conversation().unwrap()))
    });
    assert_eq!((traces.len(), traces), (4, atif));
}

#[test]
#[ignore = "needs DATAPALATE_TEST_HARBOR_PYTHON, with harbor"]
fn the_built_in_tasks_load_in_harbor_and_in_init() {
    let place = Place::new();
    place.json("tasks export terminal --out out");
    let python =
        std::env::var("DATAPALATE_TEST_HARBOR_PYTHON").expect("set DATAPALATE_TEST_HARBOR_PYTHON");
    let mut harbor = Command::new(python);
    harbor.arg(in_repository("crates/datapalate/tests/cli/terminal/harbor_tasks.py"));
    let printed = Ran::of(harbor.arg(place.path("out/tasks"))).ending_with(0).stdout;
    let loaded: Value = serde_json::from_str(&printed).unwrap();

    let made = place
        .json("init task --kind terminal --pool out/pool.jsonl --eval out/tasks --model model");
    assert_eq!([&made["pool"], &made["target"], &made["left_out"]], [2040, 108, 0]);
    for item in place.read_rows("task/target.jsonl") {
        assert_eq!(loaded[item["id"].as_str().unwrap()], item["item"]["prompt"]);
    }
}

#[test]
#[ignore = "needs the real model"]
fn the_built_in_rows_fit_the_recipe() {
    let task = Task::open("terminal", None).unwrap();
    let (recipe, checker) = (&task.spec.recipe, Checker::new(&task.spec).unwrap());
    for row in task.rows.pool.iter().chain(&task.rows.target) {
        let rendered = task.kind.examples(&checker.renderer, row).unwrap();
        let mut replies = rendered.examples[0].supervised.split(|supervised| !supervised);
        assert!(rendered.cut_tokens == 0, "{row:?}");
        assert!(replies.all(|reply| reply.len() <= recipe.decoding.max_new_tokens), "{row:?}");
    }
}
