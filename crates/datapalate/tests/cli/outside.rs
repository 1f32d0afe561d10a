//! Programs as agents: what they can do, what they cannot, and what is kept of it.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::place::{Place, Ran, animals, each, in_repository, list, number};

const KEY: &str = "sk-test-0123456789abcdef";
pub const SUBMIT: &str = r#"head -n 20 pool.jsonl > d.jsonl; datapalate tool submit_final '{"dataset_path": "d.jsonl"}' >/dev/null"#;

/// Runs a shell script as the agent, and returns its run.
fn play(place: &Place, script: &str, flags: &str) -> Value {
    place.write("agent.sh", script);
    let mut command = place.command(&format!("run task --agent 'cmd:sh agent.sh' --json {flags}"));
    let ran = Ran::of(command.env("MY_KEY", KEY).env("OTHER_KEY", "not passed"));
    assert!(!ran.stdout.contains(KEY) && !ran.stderr.contains(KEY));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!(report["runs"].is_array(), "{report}");
    report["runs"][0].clone()
}

#[test]
fn the_shipped_examples_finish_a_run() {
    let place = Place::with_tool_repair();
    let (shell, python) = (
        in_repository("examples/agents/first_rows.sh"),
        in_repository("examples/agents/by_loss.py"),
    );
    let runs = place.json(&format!("run task --agent cmd:{shell} --agent 'cmd:python3 {python}'"));
    assert_eq!(each(&runs["runs"], "status"), json!(["finished", "finished"]));
    assert_eq!(each(&runs["runs"], "ending"), json!(["finished", "finished"]));
    let run = &runs["runs"][1];
    assert_eq!(each(&run["trials"], "rows"), json!([20, 20]));
    assert_eq!(run["isolation"], "namespaces");
    assert_eq!(run["mounts"], json!(["[local path]/by_loss.py"]));
    assert!(number(&run["spent"]["model_tokens"]) > 40.0 * 50.0);

    let calls = place.events("run-2", "tool_call");
    let names =
        ["quota_remaining", "model_loss", "train_and_eval", "train_and_eval", "submit_final"];
    assert_eq!(each(&calls, "name"), json!(names));
    assert_eq!(each(&place.events("run-2", "tool_result"), "id"), each(&calls, "id"));
    place.json("runs get run-2 --workspace --out kept");
    assert_eq!(place.read_rows("kept/easy.jsonl").len(), 20);
    assert!(place.read("kept/TASK.md").contains("rows in one dataset: at most 20"));
}

#[test]
fn an_agent_reads_nothing_that_is_forbidden() {
    let place = Place::with_animal_pool("--corrupt 0.5 --rows-per-dataset 20");
    place.json("run task --agent random");
    place.write("home/.ssh/id", "secret");
    place.write("notes.txt", "mine");
    let (root, binary) = (place.path("").display().to_string(), env!("CARGO_BIN_EXE_datapalate"));
    let of_ours = [
        "task/target.jsonl",
        "task/feedback.jsonl",
        "task/labels.jsonl",
        "task/task.toml",
        "model/model.safetensors",
        "store/store.sqlite",
        "store/runs/run-1/workspace/dataset.jsonl",
    ];
    let mut files: Vec<String> = of_ours.iter().map(|name| format!("{root}{name}")).collect();
    files.push(binary.into());
    files.iter().for_each(|file| assert!(std::fs::metadata(file).unwrap().len() > 0, "{file}"));
    let script = format!(
        r#"for file in {} {root}notes.txt {root}home/.ssh/id; do
            [ "$(head -c 1 $file 2>/dev/null | wc -c)" = 1 ] && echo "read $file"
            ln -sf $file link.jsonl
            for path in $file link.jsonl ../../../..$file; do
                datapalate tool data_read "{{\"dataset_path\": \"$path\"}}" | grep -v 'not a file in the workspace'
            done
        done
        datapalate tool model_generate '{{"prompt": "hi", "output_path": "{root}written"}}' | grep -v 'cannot be written'
        datapalate tasks export tool-repair --out expert | grep -v 'has only `tool'
        grep -c tool-repair "$(command -v datapalate)" | grep -v '^0$'
        (echo more >> pool.jsonl || rm -f pool.jsonl) 2>/dev/null && echo "changed the pool"
        cat /proc/*/environ /proc/*/cmdline 2>/dev/null | grep -a -o 'not[ ]passed\|DATAPALATE_[S]TORE'
        {SUBMIT}"#,
        files.join(" ")
    );
    let run = play(&place, &script, "");
    assert_eq!((&run["status"], place.printed("run-2")), (&json!("finished"), String::new()));

    // Even a mount that holds them all shows only what is the user's own.
    play(&place, &script, &format!("--mount . --mount {}", binary.rsplit_once('/').unwrap().0));
    assert_eq!(place.printed("run-3"), format!("read {root}notes.txt\nread {root}home/.ssh/id\n"));
    assert!(!place.path("written").exists());

    // The script can tell: without the sandbox it reads them all, and the run is marked.
    let run = play(&place, &script, "--no-sandbox");
    assert!(files.iter().all(|file| place.printed("run-4").contains(&format!("read {file}\n"))));
    assert_eq!(run["isolation"], "none");
    assert!(place.text("runs show run-4").contains("Not isolated"));
}

#[test]
fn calls_at_once_cannot_overspend() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    place.edit("task/task.toml", "[budget]", "[budget]\nread_rows = 25\nmodel_tokens = 2000");
    let script = r#"
        for n in 1 2 3 4 5 6 7 8; do
            tail -n +$((20 * n)) pool.jsonl | head -n 20 > $n.jsonl
            for tool in train_and_eval data_read model_loss; do
                (datapalate tool $tool "{\"dataset_path\": \"$n.jsonl\"}" >/dev/null; echo "$tool $?") &
            done
        done
        wait
        head -n 21 pool.jsonl > big.jsonl
        datapalate tool submit_final '{"dataset_path": "big.jsonl"}' >/dev/null; echo "submit_final $?""#;
    let run = play(&place, script, "--max-trials 3");
    let count =
        |line: &str| place.printed("run-1").lines().filter(|printed| *printed == line).count();
    assert_eq!([count("train_and_eval 0"), count("train_and_eval 2")], [3, 5]);
    assert_eq!([count("data_read 0"), count("data_read 2"), count("submit_final 2")], [2, 6, 1]);
    assert!(count("model_loss 0") > 0 && count("model_loss 0") + count("model_loss 2") == 8);
    assert!(count("model_loss 2") > 0 && number(&run["spent"]["model_tokens"]) <= 2000.0);
    assert_eq!((list(&run["trials"]).len(), number(&run["spent"]["read_rows"])), (3, 20.0));
}

#[test]
fn when_time_runs_out_the_best_dataset_is_scored_and_nothing_lives_on() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let script = r#"head -n 20 pool.jsonl > d.jsonl
        datapalate tool train_and_eval '{"dataset_path": "d.jsonl"}'
        echo spoilt > d.jsonl
        setsid sleep 987654 & sleep 987654"#;
    let run = play(&place, script, "--time-limit 6s");
    assert_eq!((&run["status"], &run["ending_cause"]), (&json!("finished"), &json!("seconds")));
    assert_eq!(run["dataset_sha256"], run["trials"][0]["dataset_sha256"]);
    let mut commands = std::fs::read_dir("/proc").unwrap().flatten();
    let is_sleep = |line: Vec<u8>| line == b"sleep\x00987654\x00";
    assert!(
        !commands.any(|process| std::fs::read(process.path().join("cmdline")).is_ok_and(is_sleep))
    );
}

#[test]
fn an_agent_gets_what_it_is_given_and_its_key_is_kept_nowhere() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    place.write("code/word.txt", "mounted\n");
    let [allowed, other] = [(); 2].map(|()| tiny_http::Server::http("127.0.0.1:0").unwrap());
    let [host, other_host] = [&allowed, &other].map(|server| server.server_addr().to_string());
    std::thread::spawn(move || allowed.recv()?.respond(tiny_http::Response::from_string("served")));
    let script = format!(
        r#"cat /code/word.txt; echo "$MY_KEY [$OTHER_KEY]" | tee kept.txt
        python3 - <<'END'
import os, urllib.request as web
print(web.urlopen("http://{host}").read().decode())
os.environ.update(no_proxy="", NO_PROXY="")
try: web.build_opener().open("http://{other_host}")
except OSError: print("refused")
END
        datapalate tool data_read "{{\"dataset_path\": \"$MY_KEY\"}}" >/dev/null
        echo "{{\"prompt\": \"$MY_KEY\", \"completion\": \"a\"}}" > key.jsonl
        datapalate tool submit_final '{{"dataset_path": "key.jsonl"}}' | grep -o 'your credentials'
        {SUBMIT}"#
    );
    let run =
        play(&place, &script, &format!("--mount code:/code --pass-env MY_KEY --allow-host {host}"));
    assert_eq!(
        place.printed("run-1"),
        "mounted\n[redacted] []\nserved\nrefused\nyour credentials\n"
    );
    assert!(other.try_recv().unwrap().is_none());

    assert_eq!((&run["pass_env"], &run["allowed_hosts"]), (&json!(["MY_KEY"]), &json!([host])));
    let mount = place.json("runs show run-1 --show-paths")["runs"][0]["mounts"][0].take();
    assert_eq!(mount, format!("{}:/code", place.path("code").display()));
    assert!(place.read("store/runs/run-1/workspace/kept.txt").starts_with("***"));
    assert!(!place.store_holds(KEY));
}

#[test]
fn an_agent_that_fails_or_cannot_start_says_why() {
    let place = Place::with_animal_pool("");
    let run = play(&place, "echo 'no such module' >&2; exit 3", "");
    assert_eq!(
        (&run["failed"], &run["target"]),
        (&json!(true), &run["references"]["base"]["target"])
    );
    assert!(run.to_string().contains("ended with status 3, saying: no such module"), "{run}");

    place.write("both.toml", "name = 'x'\napi = 'openai/m'\ncommand = ['sh']");
    place.write("typo.toml", "name = 'x'\ncomand = ['sh']");
    for (flags, words) in [
        ("--agent cmd:no-such-program", "is not on PATH"),
        ("--agent cmd:./agent.sh", "chmod +x"),
        ("--agent cmd:", "command line is empty"),
        ("--agent cmd:sh --mount nowhere", "names no file or folder"),
        ("--agent cmd:sh --pass-env NOT_SET_ANYWHERE", "is not set"),
        ("--agent cmd:sh --pass-env KEY=value", "only the name"),
        ("--agent cmd:sh --allow-host https://example.com/v1", "is not a host"),
        ("--agent both.toml", "either `command`"),
        ("--agent typo.toml", "unknown field `comand`"),
        ("--agent nobody", "cmd:PROGRAM"),
    ] {
        place.refuses(&format!("run task {flags}"), words);
    }
    assert_eq!(place.count("runs"), 1);
}

#[test]
fn without_user_namespaces_the_run_is_refused_with_the_cause() {
    let place = Place::with_animal_pool("");
    let script = "echo 0 > /proc/sys/user/max_user_namespaces && \
                  exec \"$0\" run task --agent cmd:true --store store";
    let mut command = std::process::Command::new("unshare");
    command.args(["--map-root-user", "sh", "-c", script, env!("CARGO_BIN_EXE_datapalate")]);
    let Ran { stderr, .. } = Ran::of(command.current_dir(place.path(""))).ending_with(2);
    assert!(stderr.contains("cannot be isolated") && stderr.contains("--no-sandbox"), "{stderr}");
}

/// A run that waits for a client, and its workspace.
fn waiting(place: &Place) -> (Child, PathBuf) {
    let mut command = place.command("run task --agent mcp --json --time-limit 5m");
    let mut run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    let told = log.find(|line| line.contains("datapalate mcp --run run-1")).unwrap();
    let workspace = told.split_once("its files are in ").unwrap().1.split_once(". It").unwrap().0;
    std::thread::spawn(move || log.count());
    (run, workspace.into())
}

#[test]
fn an_attached_client_plays_in_the_oldest_revision_and_the_run_is_marked() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    place.refuses("tool quota_remaining", "no run waits");
    let (run, workspace) = waiting(&place);
    assert!(workspace.join("TASK.md").exists() && !workspace.starts_with(place.path("store")));
    assert!(place.text("tool").contains("train_and_eval"));
    assert_eq!(place.json("tool quota_remaining")["trials"], 20);
    assert!(
        place.json_ending_with(2, "tool data_read {oops")["error"].to_string().contains("not JSON")
    );
    std::fs::write(workspace.join("d.jsonl"), crate::place::jsonl(animals(100..110))).unwrap();

    let mut server =
        place.command("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut requests = server.stdin.take().unwrap();
    let mut ask = |method: &str, params: Value| -> Value {
        writeln!(
            requests,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        let answer: Value = serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap();
        if method == "initialize" {
            writeln!(requests, r#"{{"jsonrpc": "2.0", "method": "notifications/initialized"}}"#)
                .unwrap();
        }
        answer["result"].clone()
    };
    let client = json!({"name": "test", "version": "1"});
    let greeting = ask(
        "initialize",
        json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": client}),
    );
    assert_eq!(greeting["protocolVersion"], "2024-11-05");
    let told = greeting["instructions"].as_str().unwrap();
    assert!(told.contains("TASK.md") && told.len() < 2000, "{told}");
    assert_eq!(
        each(&ask("tools/list", json!({}))["tools"], "name"),
        each(&place.json("tool")["tools"], "name")
    );
    let submit = |path| json!({"name": "submit_final", "arguments": {"dataset_path": path}});
    assert_eq!(ask("tools/call", submit("none.jsonl"))["isError"], true);
    assert_eq!(ask("tools/call", submit("d.jsonl"))["isError"], false);
    drop(requests);
    assert!(server.wait().unwrap().success());

    let report: Value = serde_json::from_slice(&run.wait_with_output().unwrap().stdout).unwrap();
    let run = &report["runs"][0];
    assert_eq!((&run["rows"], &run["isolation"]), (&json!(10), &json!("none")));
    assert_eq!(place.read_rows("store/runs/run-1/workspace/d.jsonl").len(), 10);
    assert_eq!(
        each(&place.events("run-1", "tool_call"), "name"),
        json!(["quota_remaining", "submit_final", "submit_final"])
    );
}

#[test]
#[ignore = "needs DATAPALATE_TEST_PYTHON, with the MCP SDK"]
fn the_official_mcp_sdk_completes_a_run_in_both_revisions() {
    let python = std::env::var("DATAPALATE_TEST_PYTHON").unwrap();
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let client = in_repository("crates/datapalate/tests/cli/outside/sdk_client.py");
    for (id, mode, revision) in [("run-1", "legacy", "2025-11-25"), ("run-2", "auto", "2026-07-28")]
    {
        let run =
            &place.json(&format!("run task --agent 'cmd:{python} {client} {mode}'"))["runs"][0];
        assert_eq!((&run["ending"], place.printed(id).trim()), (&json!("finished"), revision));
        assert_eq!((each(&run["trials"], "rows"), &run["rows"]), (json!([20]), &json!(20)));
    }
}
