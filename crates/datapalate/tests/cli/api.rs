//! Our own agent loop, against a server for each provider that refuses what its vendor does, and
//! otherwise follows a script.

mod strict;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::place::{Place, Ran, beside, each, list, number, python};

const KEY: &str = "sk-test-0123456789abcdef";

#[derive(Clone)]
enum Answer {
    Call(&'static str, Value),
    Text(&'static str),
    /// A call whose reply reached the limit on its tokens.
    CutOff,
    /// Arguments that are not JSON.
    Malformed,
    /// The connection closes in the middle of the body.
    Broken,
    Status(u16, &'static str, &'static str),
    /// The reply to a call of the shell, with one value replaced.
    Altered(&'static str, Value),
}

use Answer::{Altered, Broken, Call, CutOff, Malformed, Status, Text};

/// Every reply takes 1,000 tokens in, 400 of them cached, and 50 out.
fn body(provider: &str, answer: &Answer) -> Value {
    let (text, call, is_cut) = match answer {
        Altered(path, value) => {
            let mut whole = body(provider, &shell("true"));
            *whole.pointer_mut(path).unwrap() = value.clone();
            return whole;
        }
        Text(text) => (*text, None, false),
        Call(name, arguments) => ("Next.", Some((*name, arguments.clone())), false),
        _ => ("Now", Some(("shell", json!({"command": "touch ran"}))), matches!(answer, CutOff)),
    };
    let is_malformed = matches!(answer, Malformed);
    match provider {
        "openai" => {
            let call = call.map(|(name, arguments)| {
                let arguments = if is_malformed { "{\"command\": \"tou".into() } else { arguments.to_string() };
                json!([{"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}])
            });
            let message = json!({"role": "assistant", "content": text, "tool_calls": call});
            json!({
                "choices": [{"message": message, "finish_reason": if is_cut { "length" } else { "stop" }}],
                "usage": {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 400}},
            })
        }
        "openai-responses" => {
            let mut output = vec![
                json!({"type": "reasoning", "id": "r1", "summary": [{"type": "summary_text", "text": "Hmm."}], "encrypted_content": "signed"}),
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
            ];
            output.extend(call.map(|(name, arguments)| {
                let arguments = if is_malformed { "{\"command\": \"tou".into() } else { arguments.to_string() };
                json!({"type": "function_call", "call_id": "c1", "name": name, "arguments": arguments})
            }));
            json!({
                "id": "r", "model": "model-1", "error": null, "output": output,
                "status": if is_cut { "incomplete" } else { "completed" },
                "usage": {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 400}},
            })
        }
        "anthropic" => {
            let mut content = vec![
                json!({"type": "thinking", "thinking": "Hmm.", "signature": "signed"}),
                json!({"type": "text", "text": text}),
            ];
            content.extend(call.map(|(name, input)| {
                json!({"type": "tool_use", "id": "c1", "name": name, "input": if is_malformed { json!({}) } else { input }})
            }));
            json!({
                "content": content, "stop_reason": if is_cut { "max_tokens" } else { "end_turn" },
                "usage": {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 50},
            })
        }
        _ => {
            let mut parts = vec![json!({"text": text})];
            parts.extend(call.map(|(name, args)| json!({"functionCall": {"name": name, "args": args}, "thoughtSignature": "signed"})));
            let candidate = match is_malformed {
                true => json!({"finishReason": "MALFORMED_FUNCTION_CALL"}),
                false => {
                    json!({"content": {"role": "model", "parts": parts}, "finishReason": if is_cut { "MAX_TOKENS" } else { "STOP" }})
                }
            };
            json!({
                "candidates": [candidate],
                "usageMetadata": {"promptTokenCount": 1000, "cachedContentTokenCount": 400, "candidatesTokenCount": 50, "totalTokenCount": 1050},
            })
        }
    }
}

struct Request {
    head: String,
    body: Value,
    time: Instant,
}

struct Server {
    flags: String,
    requests: Receiver<Request>,
}

impl Server {
    fn start(provider: &'static str, script: Vec<Answer>) -> Self {
        Self::with_context(provider, 200_000, script)
    }

    fn with_context(provider: &'static str, tokens: usize, script: Vec<Answer>) -> Self {
        let mut rules = strict::Rules::new(provider, tokens);
        let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let flags = format!(
            "--agent api:{provider}/model-1 --base-url http://{}",
            listener.local_addr().unwrap()
        );
        std::thread::spawn(move || {
            let mut script = script.into_iter();
            for client in listener.incoming() {
                let (mut client, mut head) = (BufReader::new(client.unwrap()), String::new());
                while !head.ends_with("\r\n\r\n") {
                    client.read_line(&mut head).unwrap();
                }
                let length =
                    head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
                let sent =
                    serde_json::from_reader((&mut client).take(length.parse().unwrap())).unwrap();
                let refusal = rules.refusal(&sent);
                sender.send(Request { head, body: sent, time: Instant::now() }).ok();
                let answer = refusal.is_none().then(|| script.next()).flatten();
                let (status, headers, text) = match (refusal, &answer) {
                    (Some((status, error)), _) => (status, "", error.to_string()),
                    (_, Some(Status(status, headers, text))) => (*status, *headers, (*text).into()),
                    (_, Some(answer)) => (200, "", body(provider, answer).to_string()),
                    _ => (401, "", "the script has ended".into()),
                };
                let (length, kept) =
                    (text.len(), if matches!(answer, Some(Broken)) { 20 } else { text.len() });
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{headers}content-type: application/json\r\nconnection: close"
                );
                write!(
                    client.get_mut(),
                    "{head}\r\ncontent-length: {length}\r\n\r\n{}",
                    &text[..kept]
                )
                .unwrap();
            }
        });
        Self { flags, requests }
    }

    fn play(&self, place: &Place, flags: &str) -> (Value, Vec<Request>) {
        self.drive(place, &format!("run task {} {flags}", self.flags))
    }

    fn drive(&self, place: &Place, line: &str) -> (Value, Vec<Request>) {
        let mut command = place.command(&format!("{line} --json"));
        let Ran { stdout, stderr, .. } =
            Ran::of(command.env(crate::vendor::key_variable(&self.flags), KEY));
        assert!(!stdout.contains(KEY) && !stderr.contains(KEY) && !place.store_holds(KEY));
        let report: Value = serde_json::from_str(&stdout).unwrap();
        assert!(report["runs"].is_array(), "{report}");
        (report["runs"][0].clone(), self.requests.try_iter().collect())
    }
}

fn shell(command: &str) -> Answer {
    Call("shell", json!({"command": command}))
}

fn on_dataset(tool: &'static str) -> Answer {
    Call(tool, json!({"dataset_path": "d.jsonl"}))
}

fn place() -> Place {
    Place::with_animal_pool("--rows-per-dataset 20")
}

fn completes_a_run_despite_failed_requests(provider: &'static str, path: &str, busy: Answer) {
    let script = vec![
        busy,
        shell(
            "head -n 20 pool.jsonl > d.jsonl; env; cat /proc/*/environ; datapalate tool quota_remaining",
        ),
        Broken,
        CutOff,
        Malformed,
        Call("no_such_tool", json!({})),
        Text("Shall I go on?"),
        on_dataset("train_and_eval"),
        on_dataset("submit_final"),
        Text("Done."),
    ];
    let place = place();
    let (run, requests) = Server::start(provider, script).play(&place, "--price 2,10,0.5");
    assert_eq!((&run["status"], &run["ending"]), (&json!("finished"), &json!("finished")), "{run}");
    assert_eq!((each(&run["trials"], "rows"), requests.len()), (json!([20]), 10));
    assert!(!place.path("store/runs/run-1/workspace/ran").exists());

    assert!(requests[1].time - requests[0].time >= Duration::from_secs(2));
    assert!(
        requests[0].head.starts_with(&format!("POST {path} ")) && requests[0].head.contains(KEY)
    );
    assert!(requests[0].body.to_string().contains("small_model_call"));
    let last = requests[9].body.to_string();
    for told in [
        "DATAPALATE_SEED=1",
        "read_rows",
        "was cut off",
        "no tool `no_such_tool`",
        "nobody will reply",
    ] {
        assert!(last.contains(told), "{told}");
    }
    assert!(!last.contains("_KEY") && !last.contains("[redacted]"));
    assert!(provider == "openai" || last.contains("signed"), "signed reasoning must go back");

    let spent =
        ["messages", "input_tokens", "output_tokens"].map(|meter| number(&run["spent"][meter]));
    assert_eq!(spent, [8.0, 8000.0, 400.0]);
    let dollars = 8.0 * (600.0 * 2.0 + 400.0 * 0.5 + 50.0 * 10.0) / 1e6;
    assert!((number(&run["spent"]["dollars"]) - dollars).abs() < 1e-12);
    assert_eq!(list(&place.events("run-1", "message")).last().unwrap()["text"], "Done.");
    let [calls, results] =
        ["tool_call", "tool_result"].map(|sort| each(&place.events("run-1", sort), "id"));
    assert!(list(&calls).len() >= 5 && list(&calls).iter().all(|id| list(&results).contains(id)));
}

#[test]
fn openai_completes_a_run_despite_failed_requests() {
    let busy = Status(429, "retry-after: 2\r\n", "{}");
    completes_a_run_despite_failed_requests("openai", "/v1/chat/completions", busy);
}

#[test]
fn openais_responses_complete_a_run_despite_failed_requests() {
    let busy = Status(429, "retry-after: 2\r\n", "{}");
    completes_a_run_despite_failed_requests("openai-responses", "/v1/responses", busy);
}

#[test]
fn anthropic_completes_a_run_despite_failed_requests() {
    let busy = Status(429, "retry-after: 2\r\n", "{}");
    completes_a_run_despite_failed_requests("anthropic", "/v1/messages", busy);
}

#[test]
fn gemini_completes_a_run_despite_failed_requests() {
    let busy = Status(429, "", r#"{"error": {"details": [{}, {"retryDelay": "2s"}]}}"#);
    completes_a_run_despite_failed_requests(
        "gemini",
        "/v1beta/models/model-1:generateContent",
        busy,
    );
}

#[test]
fn a_long_conversation_loses_its_oldest_turns_and_an_outage_is_resumed() {
    let script = vec![
        shell("echo first; head -n 20 pool.jsonl > d.jsonl"),
        shell("seq 100000"),
        Status(400, "", "This model's maximum context length is 8192 tokens"),
        Status(429, "", "insufficient_quota for sk-test-0123456789abcdef"),
        on_dataset("submit_final"),
        Text("Done."),
    ];
    let (server, place) = (Server::start("openai", script), place());
    let (run, before) = server.play(&place, "");
    assert_eq!((&run["status"], before.len()), (&json!("unscored"), 4));
    assert!(run.to_string().contains("insufficient_quota for [redacted]"));
    let [long, short] = [2, 3].map(|at| before[at].body["messages"].to_string());
    assert!(long.contains("echo first") && long.contains("bytes left out") && long.len() < 40_000);
    assert!(
        !short.contains("echo first")
            && short.contains("seq 100000")
            && short.contains("## Budget")
    );

    let (run, after) = server.drive(&place, "resume run-1");
    assert_eq!(after[0].body, before[3].body);
    assert_eq!((&run["rows"], number(&run["spent"]["messages"])), (&json!(20), 4.0));
    assert!(run["spent"].get("dollars").is_none(), "an unknown cost is not a cost of 0");
}

#[test]
fn each_budget_stops_the_loop_before_it_is_passed() {
    let mut script = vec![shell("head -n 20 pool.jsonl > d.jsonl"), on_dataset("train_and_eval")];
    script.extend(vec![Call("quota_remaining", json!({})); 40]);
    let place = place();
    for (flags, budget, most) in [
        ("--max-messages 3", "messages", 3.0),
        ("--max-agent-tokens 24000", "agent_tokens", 24000.0),
        ("--max-cost 0.024 --price 1,1", "dollars", 0.024),
    ] {
        let (run, requests) = Server::start("openai", script.clone()).play(&place, flags);
        assert_eq!((&run["status"], &run["ending_cause"]), (&json!("finished"), &json!(budget)));
        let spent = number(&run["spent"][budget]);
        assert!(0.9 * most < spent && spent <= most, "{spent} of {budget}");
        assert_eq!(requests[0].body.get("max_tokens").is_some(), budget != "messages");
    }
}

#[test]
fn a_model_that_cannot_call_tools_ends_and_its_name_is_sent_as_given() {
    let mut server = Server::start("openai", vec![Malformed; 9]);
    server.flags = server.flags.replace("model-1", "org/model-max");
    let (run, requests) = server.play(&place(), "");
    assert!(run.to_string().contains("4 replies in a row could not be used"), "{run}");
    assert_eq!((&requests[0].body["model"], requests.len()), (&json!("org/model-max"), 4));
}

fn submitting(mut script: Vec<Answer>) -> Vec<Answer> {
    script.extend([
        shell("head -n 20 pool.jsonl > d.jsonl"),
        on_dataset("submit_final"),
        Text("Done."),
    ]);
    script
}

#[test]
#[ignore = "needs Python"]
fn every_request_has_the_types_of_its_vendors_own_package() {
    let place = place();
    for provider in ["openai", "openai-responses", "anthropic", "gemini"] {
        let mut server = Server::start(provider, submitting(vec![CutOff, Text("Well?")]));
        let model = if provider == "anthropic" { "claude-opus-4-7@high" } else { "gpt-5.6@high" };
        server.flags = server.flags.replace("model-1", model);
        let (run, requests) = server.play(&place, "--max-agent-tokens 300000");
        assert_eq!((&run["rows"], requests.len()), (&json!(20), 5), "{run}");
        place.write_rows("requests.jsonl", requests.into_iter().map(|request| request.body));
        let mut check = std::process::Command::new(python());
        Ran::of(
            check
                .arg(beside("api/vendor_types.py"))
                .arg(provider)
                .arg(place.path("requests.jsonl")),
        )
        .ending_with(0);
    }
}

#[test]
fn responses_get_a_cache_key_the_models_own_name_and_its_effort() {
    let place = place();
    for (model, name, effort) in [
        ("gpt-5.1-codex-max", "gpt-5.1-codex-max", None),
        ("gpt-5.6@xhigh", "gpt-5.6", Some("xhigh")),
    ] {
        let mut server = Server::start("openai-responses", submitting(Vec::new()));
        server.flags = server.flags.replace("model-1", model);
        let (run, requests) = server.play(&place, "");
        let [first, last] = [0, 2].map(|at| &requests[at].body);
        assert_eq!(
            (&first["model"], &first["reasoning"]["effort"]),
            (&json!(name), &json!(effort))
        );
        assert!(
            first["prompt_cache_key"].is_string()
                && first["prompt_cache_key"] == last["prompt_cache_key"]
        );
        assert_eq!(place.events(run["id"].as_str().unwrap(), "message")[1]["reasoning"], "Hmm.");
    }
}

#[test]
fn a_limit_or_a_summary_that_a_model_does_not_take_is_not_sent_again() {
    let script = submitting(vec![
        Status(400, "", "max_output_tokens is too large: this model supports at most 16384"),
        Status(400, "", "Your organization must be verified to generate reasoning summaries"),
    ]);
    let (run, requests) =
        Server::start("openai-responses", script).play(&place(), "--max-agent-tokens 120000");
    let bodies = Value::from_iter(requests.into_iter().map(|request| request.body));
    assert_eq!(each(&bodies, "max_output_tokens"), json!([32000, 16000, 16000, 16000, 16000]));
    assert!(bodies[1]["reasoning"].is_object() && bodies[2].get("reasoning").is_none());
    assert_eq!(run["rows"], 20);
}

#[test]
fn a_limit_that_crowds_a_small_context_is_lowered_for_that_request_alone() {
    let crowded = Status(
        400,
        "",
        "This model's maximum context length is 32768 tokens. However, you requested 34000",
    );
    let (run, requests) = Server::start("openai", submitting(vec![crowded]))
        .play(&place(), "--max-agent-tokens 120000");
    let bodies = Value::from_iter(requests.into_iter().map(|request| request.body));
    assert_eq!(
        (each(&bodies, "max_tokens"), &run["rows"]),
        (json!([32000, 16000, 32000, 32000]), &json!(20))
    );
}

#[test]
fn claudes_full_context_is_shortened_and_no_thinking_outlives_what_came_before_it() {
    let full = Altered("/stop_reason", json!("model_context_window_exceeded"));
    let script = submitting(vec![shell("echo first"), shell("echo second"), full]);
    let (run, requests) = Server::start("anthropic", script).play(&place(), "");
    let [before, after, later] = [2, 3, 4].map(|at| requests[at].body["messages"].to_string());
    let thoughts = [&before, &after, &later].map(|sent| sent.matches("\"signed\"").count());
    assert!(!after.contains("echo first") && after.contains("echo second"), "{after}");
    assert_eq!((thoughts, number(&run["spent"]["messages"])), ([2, 0, 1], 6.0));
}

#[test]
fn a_conversation_that_outgrows_its_context_goes_on_with_every_vendor() {
    let place = place();
    for provider in ["openai", "openai-responses", "anthropic", "gemini"] {
        let script = submitting(vec![shell("seq 3000"); 8]);
        let (run, requests) = Server::with_context(provider, 20_000, script).play(&place, "");
        assert_eq!((&run["ending"], &run["rows"]), (&json!("finished"), &json!(20)), "{run}");
        assert!(requests.len() > 11 && number(&run["spent"]["messages"]) == 11.0, "{provider}");
    }
}

#[test]
fn a_reply_that_only_thought_is_charged() {
    let usage =
        json!({"promptTokenCount": 1000, "thoughtsTokenCount": 700, "totalTokenCount": 1700});
    let script = submitting(vec![Altered("/usageMetadata", usage)]);
    let (run, _) = Server::start("gemini", script).play(&place(), "");
    assert_eq!(run["spent"]["output_tokens"], 850.0);
}

#[test]
fn an_error_in_a_success_is_tried_again_and_a_spending_cap_is_not() {
    let script = vec![
        Status(200, "", r#"{"error": {"code": 502, "message": "The provider took too long"}}"#),
        Status(
            429,
            "",
            r#"{"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}"#,
        ),
    ];
    let (run, requests) = Server::start("anthropic", script).play(&place(), "");
    assert_eq!((&run["status"], requests.len()), (&json!("unscored"), 2));
}

#[test]
fn what_would_leak_a_key_or_misstate_a_cost_is_refused() {
    let place = place();
    let local = "--base-url http://127.0.0.1:9";
    for (flags, words) in [
        ("--agent gemini".into(), "gemini:MODEL"),
        ("--agent api:gpt".into(), "PROVIDER/MODEL"),
        ("--agent api:openai/m --base-url http://user:key@127.0.0.1:9".into(), "no key in it"),
        (format!("--agent api:openai/m {local} --max-cost 1"), "needs the price"),
        (format!("--agent api:openai/a api:openai/b {local} --price 1,2"), "one model's"),
        (format!("--agent api:openai/m {local} --price 1"), "INPUT,OUTPUT"),
        (format!("--agent api:openai/m {local} --pass-env OPENAI_API_KEY"), "out of the sandbox"),
    ] {
        let ran = Ran::of(place.command(&format!("run task {flags}")).env("OPENAI_API_KEY", KEY));
        assert!(ran.ending_with(2).stderr.contains(words), "{flags}");
    }
    let ran = Ran::of(place.command("run task --agent api:gemini/m").env_remove("GEMINI_API_KEY"));
    assert!(ran.ending_with(2).stderr.contains("set GEMINI_API_KEY"));
}
