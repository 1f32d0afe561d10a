//! An agent is charged for what it did and nothing else, and is never taken for another.

use serde_json::{Value, json};

use crate::keys::{play_at, signal, start};
use crate::outside::SUBMIT;
use crate::place::{Place, Ran, each, list, number, until};
use crate::vendor::{Vendor, ok};

const TRAIN: &str = r#"head -n 20 pool.jsonl > d.jsonl; datapalate tool train_and_eval '{"dataset_path": "d.jsonl"}' >/dev/null"#;

fn place() -> Place {
    Place::with_animal_pool("--rows-per-dataset 20")
}

fn reply() -> Value {
    json!({"usage": {"prompt_tokens": 100, "completion_tokens": 10}})
}

#[test]
fn an_edited_program_is_another_agent_and_finishes_no_run_of_the_old_one() {
    let place = place();
    place.write("agent.sh", SUBMIT);
    place.write("parts/prompt.txt", "Choose well.");
    let run = "run task --agent 'cmd:sh agent.sh' --mount parts";
    place.json(run);
    place.write("parts/__pycache__/a.pyc", "made by running it");
    place.json(&format!("{run} --seed 2"));
    place.write("parts/prompt.txt", "Choose better.");
    place.json(run);
    place.write("agent.sh", format!("{SUBMIT} # edited"));
    place.json(run);
    let all = place.json("runs show run-1 run-2 run-3 run-4");
    assert_eq!(
        each(&all["summaries"], "setup"),
        json!(["as in run-1", "as in run-3", "as in run-4"])
    );

    let sha256 = |model: &str, token: &str| {
        let mut command = place.command(&format!("{run} --pass-env MODEL,MY_TOKEN --json"));
        let printed = Ran::of(command.env("MODEL", model).env("MY_TOKEN", token)).stdout;
        serde_json::from_str::<Value>(&printed).unwrap()["runs"][0]["program_sha256"].take()
    };
    let [first, renewed, other] = [sha256("a", "1"), sha256("a", "2"), sha256("b", "1")];
    assert!(first == renewed && first != other);

    let waiting = format!("[ -e began ] || {{ touch began; sleep 600; }}\n{SUBMIT}");
    place.write("agent.sh", &waiting);
    let mut child = start(&mut place.command(run));
    until("it has begun", || place.path("store/runs/run-8/workspace/began").exists());
    signal(&mut child, "KILL");
    place.write("agent.sh", SUBMIT);
    let refused = &place.json_ending_with(1, "resume run-8")["runs"][0];
    assert!(refused["cause"].as_str().unwrap().contains("has changed since"), "{refused}");
    place.write("agent.sh", waiting);
    assert_eq!(place.json("resume run-8")["runs"][0]["rows"], 20);
}

#[test]
fn an_agent_without_a_sandbox_works_outside_the_store_and_finds_its_files_again() {
    let place = place();
    let script = format!(
        "[ -e began ] || {{ pwd > began; mv began {0}; touch began; sleep 600; }}; ls ../../..; {SUBMIT}",
        place.path("where").display()
    );
    place.write("agent.sh", script);
    let mut child = start(&mut place.command("run task --agent 'cmd:sh agent.sh' --no-sandbox"));
    until("it has begun", || {
        place.path("where").exists()
            && std::path::Path::new(place.read("where").trim()).join("began").exists()
    });
    signal(&mut child, "KILL");
    let away = std::path::PathBuf::from(place.read("where").trim());
    assert!(!away.starts_with(place.path("store")));
    place.text("runs get run-1 --workspace --out early");
    assert!(place.path("early/began").exists());

    assert_eq!(place.json("resume run-1")["runs"][0]["rows"], 20);
    assert!(!place.printed("run-1").contains("store.sqlite"));
    assert_eq!(place.read_rows("store/runs/run-1/workspace/d.jsonl").len(), 20);
    assert!(!away.parent().unwrap().exists());
}

#[test]
fn no_copy_of_the_generators_or_of_answers_is_shown_and_a_way_out_is_no_isolation() {
    let place = Place::with_tool_repair();
    place.text("tasks export tool-repair --out things/exported");
    place.text("runs list --store things/store");
    std::fs::copy(env!("CARGO_BIN_EXE_datapalate"), place.path("things/renamed")).unwrap();
    place.write("things/datapalate-0.1.0.whl", "zipped");
    place.write("things/crates/tasks/builtin/tool-repair/task.toml", "source");
    place.write("things/mine.txt", "mine");
    // A virtual environment is shown as the system's folders are, without a mount.
    let python = std::process::Command::new("python3")
        .args(["-m", "venv", "--without-pip"])
        .arg(place.path("venv"))
        .status();
    assert!(python.unwrap().success());
    std::fs::hard_link(place.path("things/renamed"), place.path("venv/bin/dp")).unwrap();
    let script = format!(
        "find /things {} -type f -size +0 | grep -v -i activate; {SUBMIT}",
        place.path("venv/bin").display()
    );
    place.write("agent.sh", script);
    let isolation = |flags: &str| {
        let mut command =
            place.command(&format!("run task --agent 'cmd:sh agent.sh' --json {flags}"));
        let path =
            format!("{}:{}", place.path("venv/bin").display(), std::env::var("PATH").unwrap());
        let report: Value =
            serde_json::from_str(&Ran::of(command.env("PATH", path)).ending_with(0).stdout)
                .unwrap();
        report["runs"][0]["isolation"].clone()
    };
    assert_eq!(isolation("--mount things:/things"), "namespaces");
    assert_eq!(place.printed("run-1"), "/things/mine.txt\n");
    assert_eq!(isolation("--allow-host 127.0.0.1:9"), "none");
    assert_eq!(isolation("--allow-host 127.0.0.1:9 --data-seed 7402938475"), "namespaces");
}

#[test]
fn the_file_that_a_task_was_made_from_is_masked_in_a_mount() {
    let place = Place::new();
    let rows = |numbers: std::ops::Range<usize>| {
        numbers.map(|n| json!({"prompt": format!("What follows the number {n} in order?"), "completion": "more"}))
    };
    place.write_rows("data/eval.jsonl", rows(0..60));
    place.write_rows("data/pool.jsonl", rows(100..160));
    place.json(
        "init task --pool data/pool.jsonl --eval data/eval.jsonl --kind chat --model model --full",
    );
    place.write("agent.sh", format!("grep -ls follows /data/*; {SUBMIT}"));
    place.json("run task --agent 'cmd:sh agent.sh' --mount data:/data");
    assert_eq!(place.printed("run-1"), "/data/pool.jsonl\n");
    let named = place.json_ending_with(1, "run task --agent 'cmd:sh agent.sh data/eval.jsonl'");
    assert!(named["runs"][0]["cause"].as_str().unwrap().contains("cannot be given to an agent"));
}

#[test]
fn a_slow_trial_takes_none_of_the_agents_time() {
    let place = Place::with_animal_pool("--rows-per-dataset 20 --score-command 'sh ../score.sh'");
    // The agent's trial is the first to be scored, which takes longer than the agent has.
    let slow = "[ -e ../waited ] || { touch ../waited; sleep 6; }";
    place.write("score.sh", format!("{slow}; while read -r item; do echo 1; done"));
    let shell = json!({"name": "shell", "arguments": json!({"command": format!("{TRAIN}; {SUBMIT}")}).to_string()});
    let vendor = Vendor::start(move |_, count| {
        let calls =
            (count == 0).then(|| json!([{"id": "1", "type": "function", "function": shell}]));
        ok(json!({"choices": [{"message": {"content": "Done.", "tool_calls": calls}}]}))
    });
    place.write("agent.sh", format!("{TRAIN}; {SUBMIT}"));
    for (agent, seed) in
        [("'cmd:sh agent.sh'".into(), 11), (format!("api:openai/m --base-url {}", vendor.url), 22)]
    {
        let line = format!("run task --agent {agent} --time-limit 4s --seed {seed}");
        let run = &place.json(&line)["runs"][0];
        assert_eq!((&run["ending"], list(&run["trials"]).len()), (&json!("finished"), 1));
        assert!(number(&run["spent"]["seconds"]) < 4.0);
        std::fs::remove_file(place.path("waited")).unwrap();
    }
    assert!(!vendor.has_seen("stopped_by"));
}

#[test]
fn a_busy_vendor_takes_none_of_the_agents_time() {
    let place = place();
    let busy_at_first = |then: Value| {
        Vendor::start(move |_, count| match count {
            0 => (429, vec!["retry-after: 5".into()], String::new()),
            _ => ok(then.clone()),
        })
    };
    let script = format!("ask /responses '{{}}' | cut -c 1-3; {SUBMIT}");
    let run = play_at(&busy_at_first(reply()), &place, &script, "--time-limit 4s");
    assert_eq!((&run["ending"], place.printed("run-1").as_str()), (&json!("finished"), "200\n"));

    let text = json!({"choices": [{"message": {"content": "No."}}]});
    let vendor = busy_at_first(text.clone());
    place.run(&format!("run task --agent api:openai/m --base-url {} --time-limit 4s", vendor.url));
    assert_eq!(each(&place.events("run-2", "end"), "ending"), json!(["finished"]));

    place.write(
        "helped.sh",
        format!("datapalate tool small_model_call '{{\"prompt\": \"a\"}}' && {SUBMIT}"),
    );
    let helper =
        format!("--helper-model m --helper-url {} --time-limit 4s", busy_at_first(text).url);
    let run = &place.json(&format!("run task --agent 'cmd:sh helped.sh' {helper}"))["runs"][0];
    assert_eq!(run["ending"], "finished");
}

#[test]
fn a_program_that_is_resumed_gets_its_budgets_back() {
    let place = place();
    let vendor = Vendor::start(|_, count| match count {
        2 => (401, vec![], "expired".into()),
        _ => ok(reply()),
    });
    let script = format!(
        "for n in 1 2 3; do ask /responses '{{}}' | grep -q ^200 || exit 1; done; sleep 1; {SUBMIT}"
    );
    let run = play_at(&vendor, &place, &script, "--max-messages 4 --price 1,10");
    assert_eq!((&run["status"], number(&run["spent"]["messages"])), (&json!("unscored"), 2.0));

    let resumed = Ran::of(place.command("resume run-1 --json").env("MY_API_KEY", "renewed"));
    let run = &serde_json::from_str::<Value>(&resumed.ending_with(0).stdout).unwrap()["runs"][0];
    assert_eq!(run["ending"], "finished");
    let meters = ["messages", "agent_tokens", "interrupted_agent_tokens"];
    assert_eq!(meters.map(|meter| number(&run["spent"][meter])), [3.0, 330.0, 220.0]);
    assert!((number(&run["spent"]["interrupted_dollars"]) - 400e-6).abs() < 1e-12);
}

/// Under `rank`, an agent's own failure is finished with the worst result, and any other is unscored.
#[test]
fn a_failure_is_the_vendors_only_if_the_vendor_failed() {
    let place = Place::with_animal_pool("--rows-per-dataset 20 --protocol rank");
    let failing = |status, body: &'static str, sort: &'static str| {
        Vendor::start(move |_, _| {
            (status, vec!["retry-after: 0".into(), format!("content-type: {sort}")], body.into())
        })
    };
    let overloaded = r#"data: {"type": "error", "error": {"type": "overloaded_error"}}"#;
    for (vendor, body, ending, status) in [
        (failing(503, "down", "text/plain"), "{}", "sleep 600", "unscored"),
        (failing(401, "expired", "text/plain"), "{}", "exit 0", "unscored"),
        (failing(400, "Your credit balance is too low", "text/plain"), "{}", "exit 1", "unscored"),
        (failing(200, overloaded, "text/event-stream"), "{}", "exit 1", "unscored"),
        (failing(400, "messages: field required", "text/plain"), "{}", "exit 1", "finished"),
        (failing(503, "down", "text/plain"), r#"{"mcp_servers": []}"#, "exit 1", "finished"),
    ] {
        let run = play_at(&vendor, &place, &format!("ask /messages '{body}'; {ending}"), "");
        assert_eq!(run["status"], status, "{body} {ending}: {}", run["cause"]);
    }

    place.write("helped.sh", "datapalate tool small_model_call '{\"prompt\": \"a\"}'");
    for (vendor, status) in
        [(failing(503, "", "text/plain"), 1), (failing(400, "", "text/plain"), 1)]
    {
        let line = format!(
            "run task --agent 'cmd:sh helped.sh' --helper-model m --helper-url {}",
            vendor.url
        );
        place.run(&line).ending_with(status);
    }
    // A built-in agent that asks for more than its budget has failed as a program would.
    place.edit("task/task.toml", "[budget]", "[budget]\nmodel_tokens = 10");
    let run = &place.json("run task --agent high-loss")["runs"][0];
    assert_eq!((&run["ending"], &run["spearman"]), (&json!("failed"), &json!(-1.0)));
}

#[test]
fn a_limit_that_would_bind_nothing_is_refused() {
    let place = place();
    for (flags, words) in [
        ("--agent cmd:true --max-cost 1", "--max-cost cannot bind `cmd:true`"),
        ("--agent random cmd:true --max-messages 1", "--max-messages cannot bind"),
        ("--agent mcp --max-agent-tokens 1", "--max-agent-tokens cannot bind `mcp`"),
        ("--agent random --protocol rank --max-trials 1", "has no trials"),
        ("--agent cmd:true --no-sandbox --agent-memory 1", "cannot be used with"),
    ] {
        place.refuses(&format!("run task {flags}"), words);
    }
}

#[test]
fn an_agent_may_mend_answers_but_neither_pack_nor_write_requests() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    place.edit("task/task.toml", "[budget]\n", "[budget]\ngiven_text_only = true\n");
    let pool = place.read_rows("task/pool.jsonl");
    let asked = |n: usize| pool[n]["messages"][0]["content"].as_str().unwrap();
    let row = |prompt: String| json!({"prompt": prompt, "completion": "mended"});
    place.write_rows("packed.jsonl", [row(asked(0).into()), row([asked(1), asked(2)].join(" "))]);
    place.write_rows("mended.jsonl", (0..20).map(|n| row(asked(n).into())));
    let call = |tool: &str| format!(r#"datapalate tool {tool} '{{"dataset_path": "d.jsonl"}}'"#);
    let calls = ["validate_format", "train_and_eval", "submit_final"].map(call).join("; ");
    let script = format!("cat $1 > d.jsonl; {calls}; cat $2 > d.jsonl; {}", call("submit_final"));
    place.write("agent.sh", script);
    let run = place.json("run task --agent 'cmd:sh agent.sh packed.jsonl mended.jsonl'");
    assert_eq!(place.printed("run-1").matches("is not in the task's files").count(), 3);
    assert_eq!(run["runs"][0]["rows"], 20);
    place.json("compare task packed.jsonl --seeds 1");
}

#[test]
fn no_data_seed_hides_the_answers_to_public_text() {
    let place = Place::with_tool_repair();
    place.edit("task/task.toml", "generator = \"tool-repair\"", "generator = \"slot-repair\"");
    let line = "run task --agent cmd:true --allow-host 127.0.0.1:9 --data-seed 7402938475";
    assert_eq!(place.json(line)["runs"][0]["isolation"], "none");
}
