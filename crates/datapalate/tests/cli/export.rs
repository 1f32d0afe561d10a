//! `export`.

use std::process::Command;

use serde_json::{Value, json};

use crate::place::{Place, Ran, beside, each, list, number, python, variable};

const KEY: &str = "not-of-a-known-shape";

/// Three runs: a built-in agent, a ranker, and a program outside the sandbox that tells all.
fn with_runs() -> Place {
    let place = Place::with_tool_repair();
    place.json("run task --agent rules");
    place.json("run task --protocol rank --agent length");
    let target = place.json("runs show run-1")["runs"][0]["target_sha256"].take();
    let target = place.path("store/files").join(target.as_str().unwrap()).display().to_string();
    let agent = place.write_script(
        "agent",
        &format!(
            r#"tool() {{ datapalate tool "$@" >/dev/null; }}
            echo "I am in $PWD, with $MY_KEY and hf_{}."; tool quota_remaining
            echo "Reading {target}"; tool no_such_tool
            head -n 3 {target} | tee seen.jsonl; tool data_read '{{"dataset_path": "seen.jsonl"}}'
            head -n 20 pool.jsonl > d.jsonl; tool train_and_eval '{{"dataset_path": "d.jsonl"}}'
            echo Done."#,
            "x1".repeat(15)
        ),
    );
    let line = format!("run task --agent cmd:{agent} --no-sandbox --pass-env MY_KEY");
    Ran::of(place.command(&line).env("MY_KEY", KEY)).ending_with(0);
    place.write("target.jsonl", std::fs::read(target).unwrap());
    place
}

#[test]
fn an_export_has_the_agents_work_and_no_item_secret_or_path() {
    let place = with_runs();
    let query = place.read_rows("target.jsonl")[0]["query"].as_str().unwrap().to_owned();
    let (root, token) = (place.path("").display().to_string(), "hf_x1x1");
    let stored = place.text("runs show run-3 --trajectory --json");
    assert!([query.as_str(), &root, token].iter().all(|text| stored.contains(text)));
    for format in ["atif", "chat", "text"] {
        let made = place.json(&format!("export --format {format} --out {format}"));
        assert_eq!(
            (&made["runs"], &made["removed"]["items"]),
            (&json!(["run-1", "run-2", "run-3"]), &json!(2))
        );
        let all: String =
            list(&made["files"]).iter().map(|file| place.read(file.as_str().unwrap())).collect();
        for forbidden in [query.as_str(), &root, token, KEY] {
            assert!(!all.contains(forbidden), "{format}: {forbidden}");
        }
        for wanted in [
            "I am in /workspace, with",
            "The rows with the most tokens first.",
            "rows in one dataset",
        ] {
            assert!(all.contains(wanted), "{format}: {wanted}");
        }
    }

    let chat = &place.read_rows("chat/chat.jsonl")[0]["messages"];
    assert_eq!(each(chat, "role"), json!(["user", "assistant", "tool", "assistant", "tool"]));
    assert_eq!(chat[3]["tool_calls"][0]["function"]["name"], "train_and_eval");
    assert_eq!(chat[3]["tool_calls"][0]["id"], chat[4]["tool_call_id"]);
    place.write_rows("eval.jsonl", crate::place::animals(0..60));
    place.edit("model/config.json", "2048", "65536");
    place.json("init chats --kind chat --eval eval.jsonl --model model --max-tokens 65536");
    let checked = place.json("check chats chat/chat.jsonl");
    assert_eq!(
        json!([checked["valid"], checked["rows"], checked["dropped_rows"]]),
        json!([true, 3, 0])
    );

    let runs = |flags: &str| {
        place.json(&format!("export --format text --out 'some {flags}' {flags}"))["runs"].take()
    };
    assert_eq!(runs("--agent rules --agent length"), json!(["run-1", "run-2"]));
    assert_eq!(runs("study-3 --task tool-repair --min-score 0"), json!(["run-3"]));
    let best = list(&place.json("runs list")["runs"])
        .iter()
        .map(|run| number(&run["target"]["score"]))
        .fold(0.0, f64::max);
    place.refuses(
        &format!("export --format text --out none --min-score {}", best + 0.1),
        "nothing to export",
    );
    place.refuses("export --format text --out none --task other", "nothing to export");
    place.refuses("export run-1 --format text --out text", "exists, with other content");
}

#[test]
#[ignore = "needs Python, with Harbor and datasets"]
fn harbor_and_the_datasets_library_read_the_exports() {
    let place = with_runs();
    let printed = |command: &mut Command| -> Value {
        serde_json::from_str(&Ran::of(command.current_dir(place.path(""))).ending_with(0).stdout)
            .unwrap()
    };
    let files = place.json("export --format atif --out atif")["files"].take();
    let mut harbor = Command::new(variable("DATAPALATE_TEST_HARBOR_PYTHON"));
    harbor
        .arg(beside("export/validate_atif.py"))
        .args(list(&files).iter().map(|file| file.as_str().unwrap()));
    let steps = printed(&mut harbor);
    assert!(steps[0] == 3 && steps[1] == 2 && number(&steps[2]) >= 6.0, "{steps}");

    place.json("export --format chat --out chat");
    let mut datasets = Command::new(python());
    datasets.arg(beside("export/load_chat.py")).args(["chat/chat.jsonl", "loaded"]);
    let loaded = printed(datasets.env("HF_HUB_OFFLINE", "1"));
    let written = place.read_rows("chat/chat.jsonl");
    assert_eq!(list(&loaded).len(), 3);
    for (loaded, written) in list(&loaded).iter().zip(&written) {
        for field in ["role", "content", "tool_call_id"] {
            assert_eq!(each(loaded, field), each(&written["messages"], field));
        }
    }
}
