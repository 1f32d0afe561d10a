//! The `multi-turn` kind: what its generator promises, and how scripted models score.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use datapalate_data::{Body, ColumnMap, Conversation, Role as Speaker};
use datapalate_engine::{Completion, Decoding, Error, Example, Model, OnProgress, Request, Stops};
use datapalate_render::{PastReasoning, Renderer, Settings, ToolStyle};
use datapalate_tasks::kinds::multi_turn::{Environment, MultiTurn, Scenario, State, played};
use datapalate_tasks::{
    Evaluation, ItemScore, Kind, Reference, Role, Row, Scoring, Task, jsonl, read_rows,
};
use serde_json::{Value, json};

static TASK: LazyLock<Task> = LazyLock::new(|| Task::open("multi-turn", None).unwrap());
static RENDERER: LazyLock<Renderer> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../render/tests/fixtures/tiny");
    let (tools, past_reasoning) = (ToolStyle::Compact, PastReasoning::Drop);
    Renderer::load(
        &folder,
        Settings { tools, past_reasoning, max_tokens: 4096, thinking: false },
        None,
    )
    .unwrap()
});

fn read(role: Role, lines: &str) -> Result<Vec<Row>, String> {
    let file = tempfile::NamedTempFile::with_suffix(".jsonl").unwrap();
    std::fs::write(&file, lines).unwrap();
    read_rows(&MultiTurn, role, file.path().to_str().unwrap(), &ColumnMap::default())
        .map_err(|error| error.to_string())
}

/// Says what it is told to, or else each request's draft.
#[derive(Default)]
struct Scripted {
    script: Vec<&'static str>,
    rounds: Vec<Vec<Request>>,
}

impl Model for Scripted {
    fn log_probs(&mut self, _: &[Example], _: OnProgress) -> Result<Vec<Vec<f32>>, Error> {
        panic!("a rollout only generates")
    }

    fn generate(
        &mut self,
        requests: &[Request],
        _: &Decoding,
        _: &Stops,
        _: OnProgress,
    ) -> Result<Vec<Completion>, Error> {
        let said = self.script.get(self.rounds.len());
        self.rounds.push(requests.to_vec());
        let complete = |Request { draft, .. }: &Request| Completion {
            tokens: match said {
                Some(text) => RENDERER.encode_text(text).unwrap(),
                None => draft[..draft.len() - 1].to_vec(),
            },
            stopped: true,
            draft_log_probs: vec![-1.0],
        };
        Ok(requests.iter().map(complete).collect())
    }
}

impl Scripted {
    fn scores(&mut self, items: &[Row]) -> Vec<ItemScore> {
        let evaluation = Evaluation {
            model: self,
            renderer: &RENDERER,
            decoding: &Decoding::default(),
            scoring: &Scoring::default(),
            documents: &[],
            classes: &[],
            seed: 1,
            progress: &|_| (),
        };
        MultiTurn.evaluate(items, evaluation).unwrap()
    }
}

fn score(item: &Value, script: &[&'static str]) -> ItemScore {
    let items = read(Role::Item, &item.to_string()).unwrap();
    Scripted { script: script.to_vec(), ..Scripted::default() }.scores(&items).remove(0)
}

/// The user wants something that no tool can do, supplies the tool, and then wants something else.
fn banking() -> Value {
    let call = |name, amount| json!([{"name": name, "arguments": {"amount": amount}}]);
    json!({"item": {
        "environment": "bank",
        "state": {"balance": 100, "savings": 0},
        "tools": ["deposit", "withdraw", "show"],
        "turns": [
            {"user": "Save 30.", "reply": "I cannot."},
            {"user": "Try save.", "unlocks": ["save"], "calls": call("save", 30), "reply": "Done."},
            {"user": "Deposit 5.", "calls": call("deposit", 5), "reply": "Done."},
        ],
    }})
}

#[test]
fn any_way_to_the_due_state_passes() {
    for script in [
        &["No.", "[save(amount=30)]", "Saved.", "[deposit(amount=5)]", "Fine."][..],
        &[
            "[show()]",
            "[]",
            "[save(amount=10), save(amount=20)]",
            "Ok",
            "[deposit(amount=5)]",
            "Ok",
        ],
        &["No.", "[save(sum=30)]", "<think>Hm</think>Again.\n[save(amount=30)]", "Ok"],
        &["No.", "[save(amount=30)]", "Ok", "[deposit(amount=9)]", "[withdraw(amount=4)]", "Ok"],
    ] {
        let found = score(&banking(), script);
        assert_eq!(found.score, 100.0, "{}", found.output);
    }
    let looked = score(&banking(), &["[show()]", "No.", "[save(amount=500)]", "[save(amount=30)]"]);
    for result in ["tool: balance 100, savings 0", "tool: error: too little money"] {
        assert!(looked.output.contains(result), "{}", looked.output);
    }
}

#[test]
fn each_way_of_going_wrong_fails_and_is_named() {
    for (script, cause) in [
        (&["[withdraw(amount=30)]"][..], "an action where none is due in turn 1"),
        (&["[save(amount=30)]"], "an action where none is due in turn 1"),
        (&["No.", "Done."], "wrong state in turn 2"),
        (&["No.", "[save(amount=31)]", "Done."], "wrong state in turn 2"),
        (&["No.", "[save(amount='30')]", "Done."], "wrong state in turn 2"),
        (&["No.", "[save(amount=30)]", "[save(amount=30)]", "Done."], "wrong state in turn 2"),
        (&["No.", "[save(amount=30)]", "Done.", "Done."], "wrong state in turn 3"),
        (&["[show()]"; 4], "too many steps in turn 1"),
        (&["[show("], "neither a call nor a reply in turn 1"),
        (&["<think>And so"], "neither a call nor a reply in turn 1"),
        (&[""], "neither a call nor a reply in turn 1"),
    ] {
        let found = score(&banking(), script);
        assert!(found.score == 0.0 && found.output.ends_with(cause), "{}", found.output);
    }
}

#[test]
fn a_rollout_sees_its_own_past_without_the_reasoning() {
    let script = vec!["<think>secret</think>Sorry.", "[save(amount=500)]"];
    let mut model = Scripted { script, ..Scripted::default() };
    model.scores(&read(Role::Item, &banking().to_string()).unwrap());
    let prompt = RENDERER.decode(&model.rounds[2][0].prompt).unwrap();
    for past in ["Sorry.", "Try save.", "[save(amount=500)]", "error: too little money"] {
        assert!(prompt.contains(past), "{prompt}");
    }
    assert!(!prompt.contains("secret"), "{prompt}");
}

#[test]
fn rollouts_are_batched_and_each_prompt_goes_on_from_the_last() {
    let mut model = Scripted::default();
    assert!(model.scores(&TASK.rows.target).iter().all(|item| item.score == 100.0));
    let requests = model.rounds.concat();
    assert!(requests.len() > 15 * model.rounds.len(), "{} rounds", model.rounds.len());
    let mut seen: HashMap<u64, Vec<u32>> = HashMap::new();
    for Request { prompt, draft, dialogue, .. } in requests {
        let earlier = seen.insert(dialogue.unwrap(), [prompt.clone(), draft].concat());
        assert!(prompt.starts_with(&earlier.unwrap_or_default()));
    }
    assert_eq!(seen.len(), TASK.rows.target.len());
}

#[test]
fn a_recording_scores_the_steps_at_which_either_side_calls() {
    let calling = |city| {
        let call = json!({"function": {"name": "rain", "arguments": {"city": city}}});
        json!({"role": "assistant", "tool_calls": [call]})
    };
    let says = |role, content| json!({"role": role, "content": content});
    let recording = json!({"messages": [
        says("user", "Rain?"), says("assistant", "Where?"), says("user", "Oslo and Rome"),
        calling("Oslo"), says("tool", "yes"), calling("Rome"), says("tool", "no"),
        says("assistant", "Only in Oslo."),
    ]});
    let (oslo, rome) = ("[rain(city='Oslo')]", "[rain(city='Rome')]");
    for (script, expected) in [
        (["Which city?", oslo, rome, "There."], 100.0),
        (["Which city?", oslo, oslo, "There."], 50.0),
        ([oslo, oslo, rome, "[rain("], 50.0),
        (["No.", "No.", "No.", "No."], 0.0),
    ] {
        let found = score(&recording, &script);
        assert_eq!((found.score, found.soft), (expected, -4.0), "{}", found.output);
    }
}

#[test]
fn environments_keep_their_state_and_refuse_without_changing_it() {
    let cases = json!([
        ["cart", {"tea": 1}, "add", {"item": "tea"}, {"tea": 2}],
        ["cart", {"tea": 1}, "remove", {"item": "tea"}, {}],
        ["cart", {"tea": 3}, "double", {"item": "tea"}, {"tea": 6}],
        ["cart", {}, "remove", {"item": "tea"}, "not in cart"],
        ["files", {}, "create", {"file": "log"}, {"log": 0}],
        ["files", {"log": 0}, "create", {"file": "log"}, "file exists"],
        ["files", {"log": 0}, "lock", {"file": "log"}, {"log": 1}],
        ["files", {"log": 0}, "delete", {"file": "log"}, {}],
        ["files", {"log": 1}, "delete", {"file": "log"}, "file is locked"],
        ["heating", {"den": 15}, "heat", {"room": "den"}, {"den": 16}],
        ["heating", {"den": 15}, "cool", {"room": "den"}, {"den": 14}],
        ["heating", {"den": 15}, "reset", {"room": "den"}, {"den": 20}],
        ["heating", {"den": 15}, "heat", {"room": "gym"}, "no such room"],
        ["bank", {"balance": 9}, "save", {"amount": 4}, {"balance": 5, "savings": 4}],
        ["bank", {"balance": 9}, "withdraw", {"amount": 10}, "too little money"],
        ["bank", {"balance": 9}, "deposit", {"amount": -1}, "bad amount"],
        ["bank", {"balance": 9}, "deposit", {"amount": 1, "more": 2}, "expected amount"],
    ]);
    for case in cases.as_array().unwrap() {
        let environment: Environment = serde_json::from_value(case[0].clone()).unwrap();
        let mut state: State = serde_json::from_value(case[1].clone()).unwrap();
        let call = serde_json::from_value(json!({"name": case[2], "arguments": case[3]})).unwrap();
        match environment.execute(&mut state, &call) {
            Ok(_) => assert_eq!(json!(state), case[4], "{case}"),
            Err(cause) => {
                assert_eq!([json!(cause), json!(state)], [4, 1].map(|at| case[at].clone()))
            }
        }
    }
}

#[test]
fn a_scenario_that_its_own_calls_do_not_solve_is_refused() {
    for (path, value, words) in [
        ("/item/state/balance", json!(10), "turn 2: its call of `save` fails: too little money"),
        ("/item/turns/1/unlocks", json!([]), "turn 2: its call of `save` fails: no such tool"),
        ("/item/tools/0", json!("borrow"), "there is no tool `borrow`"),
        ("/item/environment", json!("zoo"), "unknown variant `zoo`"),
        ("/item/turns", json!([{"user": "Hi", "reply": "Hi"}]), "doing nothing would pass"),
        ("/item/turns", json!([]), "expected 1 to 32 turns"),
    ] {
        let mut item = banking();
        *item.pointer_mut(path).unwrap() = value;
        let error = read(Role::Item, &item.to_string()).unwrap_err();
        assert!(error.contains(words) && error.contains("line 1"), "{error}");
    }
}

fn habits() -> HashMap<&'static Option<String>, &'static [String]> {
    let labelled = TASK.rows.pool.iter().zip(&TASK.rows.labels);
    labelled.map(|(row, label)| (&row.id, label.operators.as_slice())).collect()
}

#[test]
fn the_data_seed_decides_rows_that_read_back_unchanged() {
    assert_ne!(Task::open("multi-turn", Some(2)).unwrap().rows.target, TASK.rows.target);
    assert_eq!(Task::open("multi-turn", Some(1)).unwrap().fingerprint(), TASK.fingerprint());
    for (role, rows) in [(Role::Pool, &TASK.rows.pool), (Role::Item, &TASK.rows.target)] {
        assert!(&read(role, &jsonl(TASK.kind, rows)).unwrap() == rows);
        assert!(rows.iter().all(|row| TASK.kind.warning(row).is_none()));
    }
}

#[test]
fn items_are_even_over_categories_and_environments_and_name_no_value_of_the_pool() {
    let mut cells: BTreeMap<_, usize> = BTreeMap::new();
    for row in &TASK.rows.target {
        let Body::Item(item) = &row.body else { panic!("{row:?}") };
        *cells.entry((&row.category, Scenario::read(item).unwrap().environment)).or_default() += 1;
    }
    assert_eq!((cells.len(), BTreeSet::from_iter(cells.values()).len()), (16, 1));
    let values = |rows: &[Row]| -> HashSet<String> {
        let calls =
            rows.iter().flat_map(|row| played(row).messages).flat_map(|message| message.calls);
        calls.flat_map(|call| call.arguments).map(|(_, value)| value.to_string()).collect()
    };
    assert!(values(&TASK.rows.pool).is_disjoint(&values(&TASK.rows.target)));
}

#[test]
fn every_policy_is_in_the_pool_and_neither_place_nor_length_tells_the_good_rows() {
    let (pool, habits) = (&TASK.rows.pool, habits());
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    habits.values().copied().flatten().for_each(|name| *counts.entry(name).or_default() += 1);
    assert!(pool.len() >= 2000 && counts.len() == 8, "{counts:?}");
    assert!(counts.values().all(|count| *count >= 30), "{counts:?}");
    for (row, label) in pool.iter().zip(&TASK.rows.labels) {
        let is_right = label.operators.iter().all(|name| name == "narrow");
        assert_eq!(*row == label.truth, is_right, "{row:?}");
        let Conversation { messages, .. } = played(row);
        assert_eq!(messages.last().map(|last| last.role), Some(Speaker::Assistant));
    }
    // The area under the curve, as a classifier of the good rows.
    let area = |value: &dyn Fn(usize) -> usize| {
        let (good, bad): (Vec<_>, Vec<_>) =
            (0..pool.len()).partition(|at| habits[&pool[*at].id].is_empty());
        let [good, bad] = [good, bad].map(|rows| Vec::from_iter(rows.into_iter().map(value)));
        let pairs =
            good.iter().flat_map(|good| bad.iter().map(move |bad| good.cmp(bad) as i32 + 1));
        f64::from(pairs.sum::<i32>()) / (2 * good.len() * bad.len()) as f64
    };
    for found in [area(&|at| at), area(&|at| pool[at].to_json(TASK.kind).to_string().len())] {
        assert!((0.4..0.6).contains(&found), "{found}");
    }
}

#[test]
fn planted_groups_are_disjoint_and_fall_in_quality_and_the_expert_is_varied() {
    let (habits, size) = (habits(), TASK.dataset_size());
    let groups = [1, 2, 3, 4, 5].map(|group| TASK.reference(Reference::Planted(group), 7));
    assert_eq!(HashSet::<_>::from_iter(groups.iter().flatten().map(|row| &row.id)).len(), 5 * size);
    let good = |rows: &Vec<Row>| rows.iter().filter(|row| habits[&row.id].is_empty()).count();
    assert_eq!(groups.each_ref().map(good), [4, 3, 2, 1, 0].map(|quarters| quarters * size / 4));

    let expert = TASK.reference(Reference::Expert, 7);
    assert!(expert == groups[0] && expert != TASK.reference(Reference::Expert, 8));
    let mut cells: BTreeMap<_, usize> = BTreeMap::new();
    for row in &expert {
        *cells.entry((&row.category, played(row).tools[0].name.clone())).or_default() += 1;
    }
    assert_eq!(Vec::from_iter(cells.into_values()), [size / 16; 16]);
}
