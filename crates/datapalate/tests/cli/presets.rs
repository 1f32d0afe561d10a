//! Coding CLIs as agents: stand-ins that print what the real ones do, and the real ones.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::place::{Place, Ran, each, in_repository, list, number};

const KEY: &str = "sk-test-0123456789abcdef";
/// Each preset's name, program and key.
const PRESETS: [(&str, &str, &str); 3] = [
    ("codex", "codex", "OPENAI_API_KEY"),
    ("gemini", "gemini", "GEMINI_API_KEY"),
    ("claude-code", "claude", "ANTHROPIC_API_KEY"),
];
const SUBMIT: &str = r#"head -n 20 pool.jsonl > d.jsonl; datapalate tool submit_final '{"dataset_path": "d.jsonl"}' >&2"#;

fn install(place: &Place, program: &str, script: &str) {
    let name = format!("programs/{program}");
    place.write(&name, format!("#!/bin/sh\n{script}"));
    std::fs::set_permissions(place.path(&name), PermissionsExt::from_mode(0o755)).unwrap();
}

fn printing(events: &[Value]) -> String {
    format!("cat <<END\n{}END\n", crate::place::jsonl(events.to_vec()))
}

/// With an empty HOME, a clean environment, and a key for every preset and for the server.
fn play(place: &Place, programs: &str, flags: &str) -> Value {
    place.write("home/.keep", "");
    let mut command = place.command(&format!("run task --store store --json {flags}"));
    command.env_clear().env("HOME", place.path("home")).envs(PRESETS.map(|(.., name)| (name, KEY)));
    if let Some((_, url)) = flags.split_once("--base-url ") {
        command.env(crate::vendor::key_variable(url.split(' ').next().unwrap()), KEY);
    }
    let Ran { stdout, stderr, .. } =
        Ran::of(command.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap())));
    assert!(!stdout.contains(KEY) && !stderr.contains(KEY) && !place.store_holds(KEY));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert!(report["runs"].is_array(), "{report}");
    report["runs"][0].clone()
}

fn tokens(run: &Value) -> [f64; 3] {
    ["input_tokens", "cached_tokens", "output_tokens"].map(|meter| number(&run["spent"][meter]))
}

fn said(place: &Place, run: &Value) -> Vec<Value> {
    let messages = place.events(run["id"].as_str().unwrap(), "message");
    list(&messages)
        .iter()
        .filter(|message| message["role"] == "assistant")
        .map(|message| message["text"].clone())
        .collect()
}

#[test]
fn each_preset_gets_a_dummy_key_alone_and_its_events_become_the_trajectory() {
    let keys = "$(env | grep _API_KEY)";
    let command = json!({"id": "1", "type": "command_execution", "command": "env", "aggregated_output": keys});
    let usage = json!({"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 50});
    let reply = |part: Value| json!({"type": "assistant", "message": {"id": "m1", "content": [part], "usage": usage}});
    let streams = [
        vec![
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Hello there."}}),
            json!({"type": "item.started", "item": command}),
            json!({"type": "item.completed", "item": command}),
            json!({"type": "turn.completed", "usage": {"input_tokens": 1000, "cached_input_tokens": 400, "output_tokens": 50}}),
        ],
        vec![
            json!({"type": "message", "role": "assistant", "content": "Hello ", "delta": true}),
            json!({"type": "message", "role": "assistant", "content": "there.", "delta": true}),
            json!({"type": "tool_use", "tool_id": "1", "tool_name": "run_shell_command", "parameters": {"command": "env"}}),
            json!({"type": "tool_result", "tool_id": "1", "status": "success", "output": keys}),
            json!({"type": "tool_use", "tool_id": "2", "tool_name": "mcp_datapalate_submit_final", "parameters": {}}),
            json!({"type": "result", "status": "success", "stats": {"input_tokens": 1000, "cached": 400, "output_tokens": 50}}),
        ],
        vec![
            reply(json!({"type": "text", "text": "Hello there."})),
            reply(
                json!({"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "env"}}),
            ),
            json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": keys}]}}),
            json!({"type": "result", "usage": usage, "total_cost_usd": 0.25}),
        ],
    ];
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    for ((name, program, key), stream) in PRESETS.into_iter().zip(streams) {
        let checks =
            "grep -q '## Budget' || exit 5; case \"$*\" in *'--model m-1') ;; *) exit 6;; esac";
        install(&place, program, &format!("{checks}\n{SUBMIT}\n{}", printing(&stream)));
        let flags = format!("--agent {name}:m-1 --base-url http://127.0.0.1:9");
        let run = play(&place, &place.path("programs").display().to_string(), &flags);
        assert_eq!(
            (&run["ending"], &run["agent"]),
            (&json!("finished"), &json!(format!("{name}:m-1")))
        );
        assert_eq!((&run["pass_env"], &run["allowed_hosts"]), (&json!([]), &json!([])));
        assert_eq!(
            (said(&place, &run), tokens(&run)),
            (vec![json!("Hello there.")], [1000.0, 400.0, 50.0])
        );
        assert_eq!(run["spent"]["dollars"], json!((name == "claude-code").then_some(0.25)));
        let id = run["id"].as_str().unwrap();
        assert_eq!(list(&place.events(id, "tool_call")).len(), 2);
        let held = place.events(id, "tool_result")[1]["result"].to_string();
        assert!(held.starts_with(&format!("\"{key}=dummy-")) && held.matches('=').count() == 1);
    }
}

#[test]
fn a_cli_is_stopped_by_its_logged_usage_and_an_outage_is_unscored() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let (programs, codex) = (
        place.path("programs").display().to_string(),
        "--agent codex --base-url http://127.0.0.1:9",
    );
    let record = json!({"type": "token_usage_record", "payload": {"response_id": "$n", "usage": {"input_tokens": 1000}}});
    let log = format!(
        "mkdir ~/.codex/sessions; for n in 1 2 2 3; do {} done > ~/.codex/sessions/a.jsonl",
        printing(&[record])
    );
    install(&place, "codex", &format!("{SUBMIT}\n{log}\nsleep 600"));
    let run = play(&place, &programs, &format!("{codex} --max-cost 0.003 --price 1,1"));
    assert_eq!((&run["status"], &run["ending_cause"]), (&json!("finished"), &json!("dollars")));
    assert_eq!(run["spent"]["messages"], 3.0);

    install(
        &place,
        "codex",
        &(printing(&[json!({"type": "turn.failed", "error": {"message": "401"}})]) + "exit 1"),
    );
    let run = play(&place, &programs, &format!("{codex} --protocol rank"));
    assert_eq!(
        (&run["status"], &run["cause"]),
        (&json!("unscored"), &json!("the agent's model could not be used: 401"))
    );
    install(&place, "gemini", &printing(&[json!({"type": "result", "status": "error"})]));
    let run = play(&place, &programs, "--agent gemini:m --base-url http://127.0.0.1:9");
    assert_eq!(run["status"], "unscored");
    let ran = Ran::of(
        place.command("run task --agent codex").env("PATH", programs).env_remove("OPENAI_API_KEY"),
    );
    assert!(ran.ending_with(2).stderr.contains("set OPENAI_API_KEY"));
}

#[test]
fn an_agent_file_names_its_agent_and_finds_its_files_beside_it() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    place.write(
        "mine/play.sh",
        format!("{SUBMIT}\necho \"{{\\\"say\\\": \\\"$1 $WORD $(cat ~/settings)\\\"}}\""),
    );
    place.write(
        "mine/agent.toml",
        "\u{feff}name = '=Mine'\r\ncommand = ['sh', 'play.sh', '{model}']\r\nmodel = '{home}'\r\n\
         env.WORD = 'in'\r\nfiles.settings = '{workspace}'\r\n[[events]]\r\nmessage = 'say'\r\n",
    );
    let run = play(&place, "/bin", "--agent mine/agent.toml");
    assert_eq!(
        (&run["agent"], said(&place, &run)),
        (&json!("=Mine"), vec![json!("{home} in /workspace")])
    );
}

#[test]
#[ignore = "needs the CLIs from npm, and a network namespace; see docs/agents.md"]
fn real_clis_complete_a_run_against_a_scripted_model() {
    let programs = std::env::var("DATAPALATE_TEST_CLIS").unwrap();
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "run this in a network namespace of its own");
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let mut server = Command::new("python3");
    server
        .arg(in_repository("crates/datapalate/tests/cli/presets/scripted_model.py"))
        .arg(place.path("requests.jsonl"));
    let mut server = server.stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let runs =
        ["codex:gpt-5", "gemini:gemini-2.5-pro", "claude-code:claude-sonnet-4-5"].map(|agent| {
            play(
                &place,
                &programs,
                &format!("--agent {agent} --base-url http://127.0.0.1:{port} --time-limit 3m"),
            )
        });
    server.kill().unwrap();
    server.wait().unwrap();

    let requests = place.read_rows("requests.jsonl");
    assert!(requests.iter().all(|request| request["headers"].to_string().contains(KEY)));
    for run in runs {
        let id = run["id"].as_str().unwrap();
        println!("{}", place.text(&format!("runs show {id} --trajectory")));
        assert_eq!(
            (&run["ending"], each(&run["trials"], "rows")),
            (&json!("finished"), json!([20]))
        );
        assert_eq!(
            said(&place, &run),
            ["I will take the first rows.", "Now to train.", "That will do.", "All done."]
        );
        assert_eq!(
            (tokens(&run), number(&run["spent"]["messages"])),
            ([4000.0, 1600.0, 200.0], 4.0)
        );
        assert_eq!(list(&place.events(id, "tool_call")).len(), 4);
        assert!(!place.events(id, "tool_result").to_string().contains("[redacted]"));
    }
}
