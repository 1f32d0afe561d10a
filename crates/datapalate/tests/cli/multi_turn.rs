//! The `multi-turn` kind.

use datapalate_tasks::{Checker, Task};
use serde_json::{Value, json};

use crate::place::{Place, each, list, number};

fn says(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

/// The user leaves the item out, and then names it.
fn scenario(number: usize) -> Value {
    let call = json!({"name": "add", "arguments": {"item": "tea"}});
    json!({"item": {"environment": "cart", "state": {"tea": number}, "tools": ["add"], "turns": [
        {"user": format!("{number} add"), "reply": "Which?"},
        {"user": "tea", "calls": [call], "reply": "Done."},
    ]}})
}

/// The same, with the call after the user's first turn or second.
fn trajectory(number: usize, is_hasty: bool) -> Value {
    let call = json!({"function": {"name": "add", "arguments": {"item": "tea"}}});
    let acts = [json!({"role": "assistant", "tool_calls": [call]}), says("tool", "ok")];
    let mut messages = vec![says("user", &format!("{number} add")), says("assistant", "Which?")];
    messages.extend([says("user", "tea"), says("assistant", "Done.")]);
    let at = if is_hasty { 1 } else { 3 };
    messages.splice(at..at, acts);
    let parameters = json!({"item": {"type": "string", "required": true}});
    json!({"tools": [{"name": "add", "parameters": parameters}], "messages": messages})
}

const LEARNS: &str = "--kind multi-turn --model model --full --lr 0.01 --epochs 8 --batch 2";

#[test]
fn a_model_trained_on_good_trajectories_solves_scenarios_and_a_hasty_one_does_not() {
    let place = Place::new();
    place.write_rows("pool.jsonl", (100..200).map(|number| trajectory(number, number >= 120)));
    place.write_rows("eval.jsonl", (200..220).map(scenario));
    let made = place.json(&format!("init task --pool pool.jsonl --eval eval.jsonl {LEARNS}"));
    let task = place.read("task/task.toml");
    for setting in ["protocol = \"rank\"", "past_reasoning = \"drop\"", "rows_per_dataset = 20"] {
        assert!(task.contains(setting), "{task}{made}");
    }

    let pool = Task::open(place.path("task").to_str().unwrap(), None).unwrap().rows.pool;
    let numbers = datapalate_arena::assignment::Assignment {
        groups: (0..5).map(|group| (20 * group..20 * (group + 1)).collect()).collect(),
        predicted: None,
    };
    place.write("groups.csv", numbers.csv(&pool));
    let run = &place.json("run task --assignment groups.csv")["runs"][0];
    assert_eq!(each(&run["groups"], "score"), json!([100.0, 0.0, 0.0, 0.0, 0.0]));
    let hasty = "item_scores WHERE output LIKE '%failed: an action where none is due in turn 1'";
    assert!(place.count(hasty) >= 4 * number(&made["target"]) as i64);
}

#[test]
fn recorded_trajectories_serve_as_items() {
    let place = Place::new();
    place.write_rows("good.jsonl", (100..120).map(|number| trajectory(number, false)));
    place.write_rows("hasty.jsonl", (100..120).map(|number| trajectory(number, true)));
    place.write_rows("eval.jsonl", (200..220).map(|number| trajectory(number, false)));
    let made = place.text(&format!("init task --eval eval.jsonl {LEARNS}"));
    assert!(made.contains("20 items are recorded trajectories"), "{made}");
    let means =
        each(&place.json("compare task good.jsonl hasty.jsonl --seeds 1")["datasets"], "mean");
    assert!(number(&means[0]) == 100.0 && number(&means[1]) <= 50.0, "{means}");
}

#[test]
fn init_names_the_line_of_a_scenario_that_cannot_be_solved() {
    let place = Place::new();
    let mut broken = scenario(1);
    broken["item"]["tools"] = json!(["remove"]);
    place.write_rows("eval.jsonl", [scenario(0), broken]);
    let init = "init task --kind multi-turn --eval eval.jsonl --model model";
    place.refuses(init, "line 2, field `item`: turn 2: its call of `add` fails: no such tool");
}

/// Each example's text before its supervised spans, and those spans.
fn shown(check: &Value) -> Vec<(String, Vec<String>)> {
    let texts = |example: &Value, supervised: bool| -> Vec<String> {
        let spans = list(&example["spans"]).iter().filter(|span| span["supervised"] == supervised);
        spans.map(|span| span["text"].as_str().unwrap().to_owned()).collect()
    };
    list(&check["shown"])
        .iter()
        .map(|shown| (texts(shown, false).concat(), texts(shown, true)))
        .collect()
}

#[test]
fn envscaler_rows_give_one_sample_a_turn_with_only_its_own_reasoning() {
    let place = Place::new();
    place.write_rows("eval.jsonl", (0..20).map(scenario));
    place.json("init task --kind multi-turn --eval eval.jsonl --model model");
    let parameters =
        json!({"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]});
    let tool = json!({"type": "function", "function": {"name": "ship", "parameters": parameters}});
    let call = json!({"name": "ship", "arguments": {"id": 7}});
    let messages = json!([
        says("system", "Be brief."),
        says("user", "Ship 7."),
        {"role": "assistant", "reasoning_content": "First.", "content": "", "tool_calls": [{"function": call}]},
        says("tool", "sent"),
        {"role": "assistant", "reasoning_content": "Second.", "content": "It is sent."},
        says("user", "Thanks."),
        {"role": "assistant", "reasoning_content": "Third.", "content": "Bye."},
    ]);
    let published = json!({
        "traj_type": "conversation", "task_info": {"env_id": "env_1", "task_id": "task_1"}, "steps": 3,
        "tools": json!([tool]).to_string(), "messages": messages.to_string(),
        "user_messages": json!([says("user", "The simulated user's side.")]).to_string(),
    });
    // As DataSense-Bench's pool has the same row.
    let thinks =
        |thought, text: &str| says("assistant", &format!("<think>\n{thought}\n</think>\n\n{text}"));
    let tagged = json!({"meta_index": 12, "env_id": "env_1", "task_id": "task_1", "steps": 3, "messages": [
        says("system", &format!("Be brief.\n\n<tools>\n{tool}\n</tools>")),
        says("user", "Ship 7."),
        thinks("First.", &format!("<tool_call>\n{call}\n</tool_call>")),
        says("user", "<tool_response>\nsent\n</tool_response>"),
        thinks("Second.", "It is sent."),
        says("user", "Thanks."),
        thinks("Third.", "Bye."),
    ]});

    let turn = |role, text| format!("<|im_start|>{role}\n{text}<|im_end|>\n");
    let (mut past, mut expected) = (turn("system", "Be brief.\nTools:\nship(id: int)"), Vec::new());
    for (user, thought, text) in [
        ("Ship 7.", "First.", "[ship(id=7)]"),
        ("Tool result: sent", "Second.", "It is sent."),
        ("Thanks.", "Third.", "Bye."),
    ] {
        past += &turn("user", user);
        let supervised = format!("<think>\n{thought}\n</think>\n\n{text}<|im_end|>");
        expected.push((format!("{past}<|im_start|>assistant\n"), vec![supervised]));
        past += &turn("assistant", text);
    }
    for row in [published, tagged] {
        place.write_rows("rows.jsonl", [row]);
        assert_eq!(shown(&place.json("check task rows.jsonl --show 1")), expected);
    }
}

/// The assistant's messages in a row of tau-bench or glaive: the words, and the name of any call.
fn assistant_messages(row: &Value) -> Vec<(String, Option<String>)> {
    let text = |value: &Value| value.as_str().map(String::from);
    let message = |turn: &Value| match turn["role"].as_str().or(turn["from"].as_str())? {
        "assistant" => Some((
            text(&turn["content"]).unwrap_or_default(),
            text(&turn["tool_calls"][0]["function"]["name"]),
        )),
        "gpt" => Some((text(&turn["value"])?, None)),
        "function_call" => {
            let call: Value = serde_json::from_str(turn["value"].as_str()?).unwrap();
            Some((String::new(), text(&call["name"])))
        }
        _ => None,
    };
    list(row.get("traj").unwrap_or(&row["conversations"])).iter().filter_map(message).collect()
}

#[test]
#[ignore = "needs the real model and public data"]
fn tau_bench_and_glaive_supervise_each_assistant_message_and_nothing_else() {
    let data = std::env::var("DATAPALATE_TEST_DATA").expect("set DATAPALATE_TEST_DATA");
    for name in ["tau-bench-airline/gpt-4o-airline.json", "glaive/glaive_toolcall_en_demo.json"] {
        let (place, file) = (Place::new(), format!("{data}/{name}"));
        let rows: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let file = shlex::try_quote(&file).unwrap();
        place.write_rows("eval.jsonl", (0..20).map(scenario));
        place.json(&format!(
            "init task --kind multi-turn --pool {file} --eval eval.jsonl --max-tokens 16384 \
             --protocol optimize --rows-per-dataset 300"
        ));
        let examples = shown(&place.json("check task task/pool.jsonl --show 300"));
        assert_eq!(examples.len(), list(&rows).len());
        for ((_, spans), row) in examples.iter().zip(list(&rows)) {
            let expected = assistant_messages(row);
            assert_eq!(spans.len(), expected.len(), "{row}");
            for (span, (words, call)) in spans.iter().zip(expected) {
                let rest =
                    span.strip_suffix("<|im_end|>").and_then(|after| after.strip_prefix(&words));
                let is_right = rest.map(str::trim_start).is_some_and(|rest| match &call {
                    Some(name) => rest.starts_with(&format!("[{name}(")) && rest.ends_with(")]"),
                    None => rest.is_empty(),
                });
                assert!(is_right, "{span:?} for {words:?} and {call:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs the real model"]
fn the_built_in_rows_fit_the_recipe() {
    let task = Task::open("multi-turn", None).unwrap();
    let (recipe, checker) = (&task.spec.recipe, Checker::new(&task.spec).unwrap());
    for row in task.rows.pool.iter().chain(&task.rows.target) {
        let rendered = task.kind.examples(&checker.renderer, row).unwrap();
        let mut messages = rendered.examples[0].supervised.split(|supervised| !supervised);
        assert!(rendered.cut_tokens == 0, "{row:?}");
        assert!(messages.all(|message| message.len() <= recipe.decoding.max_new_tokens), "{row:?}");
    }
}
