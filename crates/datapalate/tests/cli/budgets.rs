//! A program's calls to its model, and an agent's to the helper, against servers with real limits.

use serde_json::{Value, json};

use crate::place::{Place, each, list, number};
use crate::vendor::{Vendor, ok};

const SUBMIT: &str = r#"head -n 20 pool.jsonl > d.jsonl; datapalate tool submit_final '{"dataset_path": "d.jsonl"}'"#;
/// Asks from several threads until it is refused.
const GREEDY: &str = r#"
import json, sys, threading, urllib.request
def ask():
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "word " * 200}]})
    while True:
        urllib.request.urlopen(sys.argv[1] + "/chat/completions", body.encode()).read()
for _ in range(4):
    threading.Thread(target=ask).start()
"#;

#[test]
fn a_program_that_asks_without_end_passes_no_budget() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    // It writes as much as it may.
    let vendor = Vendor::start(|sent, _| match sent.body["max_completion_tokens"].as_u64() {
        Some(9000..) => (400, Vec::new(), "max_completion_tokens is too large".into()),
        limit => ok(json!({
            "model": "m-fallback",
            "usage": {
                "prompt_tokens": 200, "completion_tokens": limit.unwrap_or(8192),
                "prompt_tokens_details": {"cache_write_tokens": 200},
            },
        })),
    });
    place.write("greedy.py", GREEDY);
    place.write("agent.sh", format!("{SUBMIT}; python3 \"$@\""));
    place.write("agent.toml", format!(
        "name = 'greedy'\ncommand = ['sh', 'agent.sh', 'greedy.py', '{{base_url}}']\nbase_url = '{}/v1'",
        vendor.url
    ));
    for (flags, budget, most) in [
        ("--max-messages 3", "messages", 3.0),
        ("--max-agent-tokens 40000", "agent_tokens", 40000.0),
        ("--max-cost 0.3 --price 2,10,0.2,5", "dollars", 0.3),
    ] {
        let run = place.json(&format!("run task --agent agent.toml {flags}"))["runs"][0].take();
        let spent = |meter: &str| number(&run["spent"][meter]);
        assert_eq!((&run["status"], &run["ending_cause"]), (&json!("finished"), &json!(budget)));
        assert!(0.9 * most < spent(budget) && spent(budget) <= most, "{}", run["spent"]);
        if budget == "dollars" {
            let counted = (5.0 * spent("input_tokens") + 10.0 * spent("output_tokens")) / 1e6;
            assert!((spent(budget) - counted).abs() < 1e-9);
        }
    }
    assert!(place.events("run-1", "note").to_string().contains("the model m-fallback"));
}

fn asking_the_helper(vendor: &Vendor, prompt: &str) -> (Value, Value) {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let call = json!({"inputs": [prompt], "sampling": {"temperature": 0.7}});
    place.write("agent.sh", format!("datapalate tool small_model_call '{call}'"));
    let line = format!(
        "run task --agent 'cmd:sh agent.sh' --helper-model m --helper-url {} --json",
        vendor.url
    );
    let mut report: Value = serde_json::from_str(&place.run(&line).stdout).unwrap();
    (
        report["runs"][0]["status"].take(),
        list(&each(&place.events("run-1", "tool_result"), "result"))[0].clone(),
    )
}

#[test]
fn a_helpers_refusal_is_the_agents_fault_only_if_the_server_takes_other_requests() {
    let reasoning_model = Vendor::start(|sent, _| {
        let unsupported = ["max_tokens", "temperature", "top_p"]
            .into_iter()
            .find(|key| sent.body.get(key).is_some());
        match unsupported {
            Some(key) => (400, Vec::new(), format!("Unsupported parameter: '{key}'")),
            None if sent.body["messages"][0]["content"] == "long" => {
                (400, Vec::new(), "too long".into())
            }
            None => ok(json!({"choices": [{"message": {"content": "yes"}}]})),
        }
    });
    assert_eq!(asking_the_helper(&reasoning_model, "short").1["results"][0]["text"], "yes");
    let taken = reasoning_model.sent().pop().unwrap().body;
    assert!(taken["max_completion_tokens"].is_u64() && taken["seed"].is_u64(), "{taken}");
    assert_eq!(asking_the_helper(&reasoning_model, "long").0, "finished");
    let broken = Vendor::start(|_, _| (400, Vec::new(), "no such model".into()));
    assert_eq!(asking_the_helper(&broken, "short").0, "unscored");
}

#[test]
fn input_in_which_each_byte_is_a_token_passes_no_budget() {
    const MOST: f64 = 40_000.0;
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    // It asks for more digits, and writes as much as it may once it has some.
    let vendor = Vendor::start(|sent, _| {
        let digits = sent.body["messages"].to_string().matches(char::is_numeric).count();
        let limit = sent.body.get("max_tokens").unwrap_or(&sent.body["max_completion_tokens"]);
        let call = json!({"name": "shell", "arguments": r#"{"command": "printf %09000d 0"}"#});
        ok(json!({
            "choices": [{"finish_reason": "tool_calls", "message": {
                "role": "assistant",
                "tool_calls": [{"id": "call", "type": "function", "function": call}],
            }}],
            "usage": {
                "prompt_tokens": digits,
                "completion_tokens": if digits < 5000 { json!(10) } else { limit.clone() },
            },
        }))
    });
    place.write("greedy.py", GREEDY.replace(r#""word " * 200"#, r#""7" * 9000"#));
    place.write("agent.toml", format!(
        "name = 'greedy'\ncommand = ['python3', 'greedy.py', '{{base_url}}']\nbase_url = '{}/v1'",
        vendor.url
    ));
    for agent in ["agent.toml".into(), format!("api:openai/m --base-url {}/v1", vendor.url)] {
        let line = format!("run task --agent {agent} --max-agent-tokens {MOST} --json");
        let report: Value = serde_json::from_str(&place.run(&line).stdout).unwrap();
        let spent = number(&report["runs"][0]["spent"]["agent_tokens"]);
        assert!(0.9 * MOST < spent && spent <= MOST, "{agent}: {spent}");
    }
}
