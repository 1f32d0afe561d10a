//! No agent holds a vendor's key, no key goes to another host, and no secret outlasts its run.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::outside::SUBMIT;
use crate::place::{Place, Ran, animals, each, jsonl, number, until};
use crate::vendor::{Vendor, ok};

const KEY: &str = "sk-test-0123456789abcdef";
const OTHER_KEY: &str = "sk-other-0123456789abcdef";
/// `ask PATH BODY [KEY]` prints the status and the answer.
const ASK: &str = r#"ask() { python3 - "$@" <<'END'
import os, sys, urllib.request as web
path, body, key = (sys.argv[1:] + [os.environ["MY_API_KEY"]])[:3]
headers = {"Authorization": "Bearer " + key, "X-Echo": key}
try: answer = web.urlopen(web.Request(os.environ["URL"] + path, body.encode(), headers))
except web.HTTPError as refusal: answer = refusal
print(answer.status, answer.read().decode().strip())
END
}"#;

fn place() -> Place {
    Place::with_animal_pool("--rows-per-dataset 20")
}

/// Runs a script as an agent whose file names the vendor, and returns its run.
pub fn play_at(vendor: &Vendor, place: &Place, script: &str, flags: &str) -> Value {
    place.write("agent.sh", format!("{ASK}\n{script}"));
    place.write(
        "agent.toml",
        format!(
            "name = 'mine'\ncommand = ['sh', 'agent.sh']\ncredentials = ['MY_API_KEY']\n\
             base_url = '{}/v1'\nenv.URL = '{{base_url}}'",
            vendor.url
        ),
    );
    let mut command = place.command(&format!("run task --agent agent.toml --json {flags}"));
    let Ran { stdout, stderr, .. } = Ran::of(command.env("MY_API_KEY", KEY));
    assert!(!stdout.contains(KEY) && !stderr.contains(KEY) && !place.store_holds(KEY));
    serde_json::from_str::<Value>(&stdout).unwrap()["runs"][0].take()
}

#[test]
fn a_program_reaches_its_model_by_a_dummy_key_and_gets_no_hosted_tool() {
    let vendor = Vendor::start(|sent, _| match sent.body["model"].as_str() {
        Some("rude") => (401, vec![], format!("bad key {KEY}")),
        Some("stream") => {
            let start = json!({"message": {"usage": {"input_tokens": 20, "cache_creation_input_tokens": 10}}});
            let end = json!({"usage": {"output_tokens": 5}});
            (
                200,
                vec!["content-type: text/event-stream".into()],
                format!("data: {start}\ndata: {end}"),
            )
        }
        _ => ok(json!({"usage": {"prompt_tokens": 100, "completion_tokens": 10}})),
    });
    let place = place();
    place.write("settings/.env", format!("MY_API_KEY={KEY}"));
    // Reversed, a key would get past the scrubbing.
    let script = format!(
        r#"ask /chat/completions '{{"model": "rude"}}' | tee told
        ask /chat/completions '{{"tools": [{{"type": "function"}}]}}' | cut -c 1-12
        ask /messages '{{"model": "stream"}}' | grep -c data:
        for body in '{{"tools": [{{"type": "web_search"}}]}}' '{{"mcp_servers": []}}'; do
            ask /responses "$body" | grep -c '^400.*run and fetch nothing'
        done
        ask /files '{{}}' | grep -c '^400.*no call of a model'
        ask /responses '{{}}' guessed | grep -c '^400.*without the key'
        (env; cat /proc/*/environ /settings/.env told) 2>&1 | python3 -c 'import sys; print(sys.stdin.read()[::-1])' > held
        {SUBMIT}"#
    );
    let run = play_at(&vendor, &place, &script, "--mount settings:/settings --price 1,10,1,3");
    assert_eq!(place.printed("run-1"), "401 bad key [redacted]\n200 {\"usage\"\n2\n1\n1\n1\n1\n");
    let held = String::from_iter(place.read("store/runs/run-1/workspace/held").chars().rev());
    assert!(held.contains("MY_API_KEY=dummy-") && !held.contains(KEY), "{held}");

    let sent = vendor.sent();
    assert_eq!((sent.len(), sent[2].path.as_str()), (3, "/v1/messages"));
    for request in sent {
        assert!(request.headers.contains(&format!("Bearer {KEY}\n")), "{}", request.headers);
        assert_eq!(request.headers.matches(KEY).count(), 1);
    }
    // The program reports nothing, and is charged all the same.
    let spent =
        ["messages", "input_tokens", "output_tokens"].map(|field| number(&run["spent"][field]));
    assert_eq!(spent, [2.0, 130.0, 15.0]);
    assert!((number(&run["spent"]["dollars"]) - 300e-6).abs() < 1e-12);
    assert_eq!((&run["status"], &run["allowed_hosts"]), (&json!("finished"), &json!([])));
}

#[test]
fn a_vendors_key_cannot_be_passed_in_under_any_name() {
    let place = place();
    place.write("in-env.toml", format!("name = 'x'\ncommand = ['true']\nenv.A = '{KEY}'"));
    place.write("nowhere.toml", "name = 'x'\ncommand = ['true']\ncredentials = ['ALIAS']");
    for (flags, words) in [
        ("--agent cmd:true --pass-env OPENAI_API_KEY", "OPENAI_API_KEY must stay out"),
        ("--agent cmd:true --pass-env ALIAS", "OPENAI_API_KEY must stay out"),
        (&format!("--agent 'cmd:true --key {KEY}'"), "OPENAI_API_KEY must stay out"),
        ("--agent in-env.toml", "OPENAI_API_KEY must stay out"),
        ("--agent nowhere.toml", "needs the `base_url`"),
        ("--agent nowhere.toml --base-url http://127.0.0.1:9", "needs the `base_url`"),
    ] {
        let mut command = place.command(&format!("run task {flags}"));
        let ran = Ran::of(command.env("OPENAI_API_KEY", KEY).env("ALIAS", KEY)).ending_with(2);
        assert!(ran.stderr.contains(words) && !ran.stderr.contains(KEY), "{flags}: {}", ran.stderr);
    }
}

#[test]
fn a_model_server_gets_its_own_key_alone_and_a_redirect_gets_none() {
    let place = place();
    let elsewhere = Vendor::start(|_, _| (401, vec![], String::new()));
    let moved = format!("location: {}/v1/messages", elsewhere.url);
    let vendor = Vendor::start(move |_, _| (307, vec![moved.clone()], String::new()));
    let url = &vendor.url;
    place.write("ask.sh", "datapalate tool small_model_call '{\"prompt\": \"a\"}'");
    place.write(
        "theirs.toml",
        format!(
            "name = 'x'\napi = 'openai/m'\ncredentials = ['OPENAI_API_KEY']\nbase_url = '{url}'"
        ),
    );
    for flags in [
        format!("--agent api:anthropic/m --base-url {url}"),
        format!("--agent api:gemini/m --base-url {url}"),
        "--agent theirs.toml".into(),
        format!("--agent 'cmd:sh ask.sh' --helper-model m --helper-url {url}"),
    ] {
        let mut command = place.command(&format!("run task {flags}"));
        let others =
            ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "DATAPALATE_HELPER_KEY"];
        command.envs(others.map(|name| (name, OTHER_KEY))).env(&elsewhere.key_variable, OTHER_KEY);
        let before = vendor.sent().len();
        Ran::of(command.env(&vendor.key_variable, KEY)).ending_with(1);
        assert!(vendor.sent()[before].headers.contains(KEY), "{flags}");
    }
    assert!(!vendor.has_seen(OTHER_KEY) && elsewhere.sent().is_empty());
}

#[test]
fn a_hub_mirror_gets_its_own_key_alone_and_the_hosts_that_it_sends_on_to_get_none() {
    let place = place();
    let file = || {
        let headers = vec!["etag: \"a\"".into(), format!("x-repo-commit: {}", "a".repeat(40))];
        (200, headers, jsonl(animals(0..3)))
    };
    let files = Vendor::start(move |sent, _| match sent.path.as_str() {
        "/twice" => (302, vec!["location: /file".into()], String::new()),
        _ => file(),
    });
    let files_url = files.url.clone();
    let mirror = Vendor::start(move |sent, _| {
        let path = if sent.path.contains("twice") { "twice" } else { "file" };
        (302, [file().1, vec![format!("location: {files_url}/{path}")]].concat(), String::new())
    });
    let check = |name: &str, key: &str| {
        let mut command = place.command(&format!("check task hf://datasets/a/{name}/rows.jsonl"));
        command.env("HF_ENDPOINT", &mirror.url).env("HF_HUB_CACHE", place.path("hub"));
        command.env("HF_HUB_OFFLINE", "0").env("HF_TOKEN", OTHER_KEY);
        Ran::of(command.env(&mirror.key_variable, key))
    };
    check("twice-without", "").ending_with(0);
    assert!(!mirror.has_seen("Bearer"));
    check("once", KEY).ending_with(0);
    let Ran { stdout, stderr, .. } = check("twice", KEY);
    assert!((stdout + &stderr).contains("would take the token to another host"));
    assert!(mirror.has_seen(KEY) && !mirror.has_seen(OTHER_KEY) && !files.has_seen("Bearer"));
}

/// As a terminal does, to all of the run's process group.
pub fn signal(run: &mut Child, name: &str) {
    let line = format!("kill -{name} -{}", run.id());
    assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    run.wait().unwrap();
}

pub fn start(command: &mut Command) -> Child {
    command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn a_secret_leaves_the_workspace_however_the_run_ends_and_is_in_no_copy() {
    let place = place();
    place.write("agent.sh", "echo $SECRET > ~/kept; echo $SECRET > new; mv new kept; sleep 600");
    place.write("tmp/.keep", "");
    let stars = "*".repeat(KEY.len()) + "\n";
    for (name, number) in [("INT", 1), ("TERM", 2), ("KILL", 3)] {
        let line = "run task --agent 'cmd:sh agent.sh' --pass-env SECRET";
        let mut command = place.command_under(&["env", "--default-signal=INT"], line);
        let mut run = start(command.env("SECRET", KEY).env("TMPDIR", place.path("tmp")));
        let kept = format!("store/runs/run-{number}/workspace/kept");
        until("the agent has written", || place.path(&kept).exists());

        let get = |out: &str| format!("runs get run-{number} --workspace --out {out}");
        place.refuses(&get("during"), "may still hold the value of SECRET");
        Ran::of(place.command(&get("during")).env("SECRET", KEY)).ending_with(0);
        assert_eq!((place.read("during/kept"), place.read(&kept).trim()), (stars.clone(), KEY));

        signal(&mut run, name);
        until("the store is clean", || !place.store_holds(KEY));
        place.text(&get(name));
        assert_eq!(place.read(&format!("{name}/kept")), stars);
        assert_eq!(std::fs::read_dir(place.path("tmp")).unwrap().count(), 1, "its HOME is gone");
    }
    assert_eq!(
        each(&place.json("runs list")["runs"], "status"),
        json!(["interrupted"; 3].to_vec())
    );
}
