//! The tools that read data and run models, forecasts, and the text that tells an agent of them.

use datapalate_arena::Tools;
use serde_json::{Value, json};

use crate::outside::SUBMIT;
use crate::place::{Place, animals, each, jsonl, list, number};
use crate::tools::play;
use crate::vendor::{Vendor, ok};

fn call(tools: &Tools, tool: &str, arguments: Value) -> Value {
    tools.call(tool, &arguments).unwrap()
}

#[track_caller]
fn refuses(tools: &Tools, tool: &str, arguments: Value, words: &str) {
    let before = spent(tools);
    let refusal = tools.call(tool, &arguments).unwrap_err().to_string();
    assert!(refusal.contains(words), "{refusal}");
    assert_eq!(spent(tools), before);
}

/// Rows read, and tokens of the model and of the helpers.
fn spent(tools: &Tools) -> [f64; 3] {
    let left = call(tools, "quota_remaining", json!({}));
    ["read_rows", "model_tokens", "small_model_tokens"]
        .map(|meter| number(&left["total"][meter]) - number(&left[meter]))
}

fn write(tools: &Tools, name: &str, rows: impl IntoIterator<Item = Value>) {
    std::fs::write(tools.workspace.join(name), jsonl(rows)).unwrap();
}

#[test]
fn rows_are_filtered_and_charged_as_they_are_returned() {
    play(&Place::with_animal_pool(""), |tools| {
        let row = |n: usize| json!({"n": n, "tags": [n % 2], "deep": {"word": format!("w{n}")}});
        write(tools, "rows.jsonl", (0..30).map(row));
        let read = |filter: Value| json!({"dataset_path": "rows.jsonl", "where": filter, "n": 4});
        for (filter, found) in [
            (json!({"n": 7.0}), json!([7])),
            (json!({"n": {"$gt": 3, "$lte": 5}}), json!([4, 5])),
            (json!({"n": {"$gte": 20}, "tags": {"$contains": 1}}), json!([21, 23, 25, 27])),
            (json!({"deep.word": {"$in": ["w2", "w29"]}}), json!([2, 29])),
            (json!({"absent": 1}), json!([])),
        ] {
            assert_eq!(each(&call(tools, "data_read", read(filter))["rows"], "n"), found);
        }
        assert_eq!(spent(tools), [9.0, 0.0, 0.0]);
        refuses(tools, "data_read", read(json!({"n": {"$near": 3}})), "is no condition");
        refuses(tools, "data_read", json!({"dataset_path": "rows.jsonl", "n": 501}), "1 to 500");
        refuses(tools, "data_read", json!({"path": "rows.jsonl"}), "missing field `dataset_path`");
    });
}

#[test]
fn forward_passes_agree_with_each_other_and_are_metered_in_tokens() {
    play(&Place::with_animal_pool(""), |tools| {
        write(tools, "rows.jsonl", animals(0..3));
        let losses =
            call(tools, "model_loss", json!({"dataset_path": "rows.jsonl"}))["results"].clone();
        let tokens =
            call(tools, "data_stats", json!({"dataset_path": "rows.jsonl"}))["tokens"].clone();
        assert_eq!(spent(tools), [0.0, number(&tokens), 0.0]);

        let input =
            |row: Value| json!({"prompt": row["prompt"], "continuation": row["completion"]});
        write(tools, "inputs.jsonl", animals(0..3).into_iter().map(input));
        call(
            tools,
            "model_log_probs",
            json!({"inputs_path": "inputs.jsonl", "output_path": "out/found.jsonl"}),
        );
        let found = std::fs::read_to_string(tools.workspace.join("out/found.jsonl")).unwrap();
        assert_eq!(found.lines().count(), 3);
        for (line, loss) in found.lines().zip(list(&losses)) {
            let found: Value = serde_json::from_str(line).unwrap();
            let mean = -number(&found["log_prob"]) / list(&found["tokens"]).len() as f64;
            assert!((mean - number(&loss["loss"])).abs() < 1e-5, "{found} {loss}");
        }

        let vectors =
            call(tools, "model_embed", json!({"texts": ["a cat", "a dog", "a cat"]}))["results"]
                .clone();
        assert!(vectors[0] == vectors[2] && vectors[0] != vectors[1]);
        assert!(
            (list(&vectors[1]).iter().map(|x| number(x).powi(2)).sum::<f64>() - 1.0).abs() < 1e-5
        );

        let sampling = json!({"max_tokens": 5});
        let together =
            json!({"prompt": "Say {input}!", "inputs": ["cat", "dog"], "sampling": sampling});
        let alone = json!({"prompt": "Say dog!", "sampling": sampling});
        let replies = call(tools, "model_generate", together)["results"].clone();
        assert_eq!(replies[1], call(tools, "model_generate", alone)["results"][0]);
        refuses(
            tools,
            "model_embed",
            json!({"texts": ["a"], "output_path": "pool.jsonl"}),
            "file of the task",
        );
        refuses(tools, "model_embed", json!({}), "give either `texts`");
    });
}

#[test]
fn a_refused_call_leaves_its_output_path_as_it_was() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    place.edit("task/task.toml", "[budget]", "[budget]\nmodel_tokens = 10");
    let call = |path| {
        format!(
            r#"datapalate tool model_loss '{{"dataset_path": "pool.jsonl", "output_path": "{path}"}}'"#
        )
    };
    let script = format!(
        "echo earlier > out; {} | grep -c budget; cat out; mkdir in; {} | grep -c 'be written'; {SUBMIT}",
        call("out"),
        call("in")
    );
    place.write("agent.sh", script);
    place.json("run task --agent 'cmd:sh agent.sh'");
    assert_eq!(place.printed("run-1"), "1\nearlier\n1\n");
}

#[test]
fn each_run_pays_once_for_a_corpus_that_a_server_embeds() {
    let place = Place::new();
    crate::retrieval::write_bert(&place);
    let pair = |n: usize| json!({"anchor": format!("q {n}"), "positive": format!("a {n}")});
    place.write_rows("pool.jsonl", (0..30).map(pair));
    place.write_rows("eval.jsonl", (30..90).map(pair));
    place.json("init task --kind retrieval --model bert --pool pool.jsonl --eval eval.jsonl --max-tokens 16");
    let vendor = Vendor::start(|sent, _| {
        let texts = list(&sent.body["input"]);
        let data = (0..texts.len()).map(|at| json!({"index": at, "embedding": [1, at]}));
        ok(json!({"data": Value::from_iter(data), "usage": {"total_tokens": texts.len()}}))
    });
    let search = r#"datapalate tool search_dense '{"queries": ["q"]}'"#;
    place.write("agent.sh", format!("set -e; {search}; {search}; {search}; {SUBMIT}"));
    let study = place.json(&format!(
        "run task --agent 'cmd:sh agent.sh' --repeats 2 --helper-embedder e --helper-embedder-url {}",
        vendor.url
    ));
    let corpus = place.read_rows("task/corpus.jsonl").len();
    let once = corpus as f64 + 3.0;
    assert_eq!(each(&each(&study["runs"], "spent"), "small_model_tokens"), json!([once, once]));
    let embedded: usize = vendor.sent().iter().map(|sent| list(&sent.body["input"]).len()).sum();
    assert_eq!(embedded, corpus + 6);
}

#[test]
fn the_briefing_gives_the_recipes_order() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    place.json("run task --agent random");
    assert!(place.read("store/runs/run-1/workspace/TASK.md").contains("Rows are shuffled."));
    place.edit("task/task.toml", "\"paired\"", "'given'");
    place.json("run task --agent random");
    let told = place.read("store/runs/run-2/workspace/TASK.md");
    assert!(told.contains("in the order given") && !told.contains("shuffled"));
}

#[test]
fn the_helper_is_a_local_model_or_a_server() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", server.server_addr());
    std::thread::spawn(move || {
        for (mut request, count) in server.incoming_requests().zip(0..) {
            let has_key =
                request.headers().iter().any(|header| header.value == "Bearer helper-key");
            let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
            let text = format!("{} heard {}", body["model"], body["messages"][0]["content"])
                .replace('"', "");
            let reply = json!({
                "choices": [{"message": {"content": text}}], "data": [{"index": 0, "embedding": [3, 4]}],
                "usage": {"total_tokens": 7},
            });
            let status = if count == 0 {
                429
            } else if has_key {
                200
            } else {
                401
            };
            request
                .respond(
                    tiny_http::Response::from_string(reply.to_string()).with_status_code(status),
                )
                .unwrap();
        }
    });
    place.write(
        "agent.sh",
        r#"datapalate tool small_model_call '{"prompt": "Say", "inputs": ["a", "b"], "sampling": {"max_tokens": 3}}'
        [ "$1" ] && datapalate tool small_model_embed '{"texts": ["a"]}'
        head -n 20 pool.jsonl > d.jsonl; datapalate tool submit_final '{"dataset_path": "d.jsonl"}'"#,
    );
    let served = format!(
        "--helper-model big --helper-url {url} --helper-embedder e --helper-embedder-url {url}"
    );
    let mut command = place.command(&format!("run task --agent 'cmd:sh agent.sh embed' {served}"));
    crate::place::Ran::of(command.env(crate::vendor::key_variable(&url), "helper-key"))
        .ending_with(0);
    let results = each(&place.events("run-1", "tool_result"), "result");
    assert_eq!(
        each(&results[0]["results"], "text"),
        json!(["big heard Say\\n\\na", "big heard Say\\n\\nb"])
    );
    assert_eq!(results[1]["results"], json!([[0.6, 0.8]]));
    assert_eq!(place.json("runs show run-1")["runs"][0]["spent"]["small_model_tokens"], 21.0);
    assert!(!place.store_holds("helper-key"));

    let run = &place.json("run task --agent 'cmd:sh agent.sh' --helper-model model")["runs"][0];
    assert_eq!(list(&place.events("run-2", "tool_result")[0]["result"]["results"]).len(), 2);
    assert!(
        number(&run["spent"]["small_model_tokens"]) > 6.0
            && run["spent"].get("model_tokens").is_none()
    );
}

#[test]
fn a_trial_can_be_started_and_polled_and_its_dataset_is_copied_at_once() {
    let run = play(&Place::with_animal_pool(""), |tools| {
        write(tools, "d.jsonl", animals(100..140));
        let mut job =
            call(tools, "train_and_eval", json!({"dataset_path": "d.jsonl", "wait_seconds": 0}));
        write(tools, "d.jsonl", animals(100..101));
        assert_eq!(call(tools, "quota_remaining", json!({}))["trials"], 19);
        while job["status"] != "done" {
            job = call(tools, "job_status", json!({"job_id": job["job_id"]}));
        }
        assert_eq!(job["rows"], 40);
        refuses(tools, "job_status", json!({"job_id": "job-9"}), "no job");
    });
    assert_eq!(run.outcome.rows, Some(40));
}

#[test]
fn the_briefing_names_every_tool_and_no_path_or_seed() {
    let place = Place::with_tool_repair();
    place.edit("task/task.toml", "seed = 1", "seed = 987654321");
    let root = place.path("").display().to_string();
    play(&place, move |tools| {
        let text = std::fs::read_to_string(tools.workspace.join("TASK.md")).unwrap();
        assert!(
            tools.definitions().iter().all(|tool| text.contains(&format!("- `{}(", tool.name)))
        );
        assert!(!text.contains(&root) && !text.contains("987654321") && !text.contains("forecast"));
        assert!(!json!(tools.definitions()).to_string().contains("$ref"));
    });
}

#[test]
fn forecasts_are_required_kept_and_scored_beside_runs_without_them() {
    let place = Place::with_animal_pool("--lr 0.02 --rows-per-dataset 160");
    place.write(
        "agent.sh",
        r#"train() {
            head -n $1 pool.jsonl > d.jsonl
            datapalate tool train_and_eval "{\"dataset_path\": \"d.jsonl\", \"forecast\": $2}" | grep error
        }
        say() { echo "{\"score\": $1, \"low\": $2, \"high\": $3, \"rationale\": \"why\"}"; }
        train 1 null; train 1 "$(say 5 10 20)"
        train 1 "$(say 30 20 40)"; train 1 "$(say 0 0 0)"; train 160 "$(say 90 0 100)"; train 2 "$(say 10 0 20)"
        true"#,
    );
    let run = &place.json("run task --agent 'cmd:sh agent.sh' --forecast")["runs"][0];
    let printed = place.printed("run-1");
    assert!(
        printed.contains("needs a `forecast`") && printed.contains("low <= score"),
        "{printed}"
    );
    assert_eq!(each(&each(&run["trials"], "forecast"), "score"), json!([30.0, 90.0, 10.0]));

    let [first, second, third] = [0, 1, 2].map(|at| number(&run["trials"][at]["feedback"]));
    assert!(first == 0.0 && second > 20.0 && third == 0.0, "{}", run["trials"]);
    let error = (90.0 - second).abs();
    for (field, expected) in [
        ("mean_absolute_error", (30.0 + error + 10.0) / 3.0),
        ("coverage", 2.0 / 3.0),
        ("interval_score", (20.0 + 10.0 * 20.0 + 100.0 + 20.0) / 3.0),
        ("trend", (10.0 - 30.0) / 2.0),
        ("skill", 1.0 - (error + 10.0) / (2.0 * second)),
    ] {
        assert!(
            (number(&run["forecasts"][field]) - expected).abs() < 1e-9,
            "{field}: {}",
            run["forecasts"]
        );
    }

    place.json("run task --agent 'cmd:sh agent.sh'");
    let both = place.json("runs show run-1 run-2");
    assert_eq!(
        (each(&both["summaries"], "forecast"), list(&both["pairs"]).len()),
        (json!([true, false]), 1)
    );
    assert!(place.text("runs show run-1 run-2").contains("(with forecasts)"));
}
