//! No row is trained on with tokens missing, unless the task asks for that.

use serde_json::{Value, json};

use crate::place::{Place, Ran, animals, each, list, number};
use crate::retrieval::write_bert;

const CHAT: &str = "init task --kind chat --model model --full --eval eval.jsonl";

fn long_row(words: usize) -> Value {
    json!({"prompt": format!("Say {words} words."), "completion": "word ".repeat(words)})
}

/// The limit that a refusal names.
#[track_caller]
fn advised(place: &Place, line: &str) -> usize {
    let Ran { stdout, stderr, .. } = place.run(line).ending_with(2);
    let said = stdout + &stderr;
    let advice = said.split_once("To fit them all").unwrap_or_else(|| panic!("{said}")).1;
    advice.split_once(';').unwrap().0.rsplit(' ').next().unwrap().parse().unwrap()
}

fn limit(place: &Place) -> usize {
    let spec: toml::Table = place.read("task/task.toml").parse().unwrap();
    spec["recipe"]["max_tokens"].as_integer().unwrap() as usize
}

fn set_limit(place: &Place, tokens: usize) {
    let old = format!("max_tokens = {}\n", limit(place));
    place.edit("task/task.toml", &old, &format!("max_tokens = {tokens}\n"));
}

fn allow_cutting(place: &Place) {
    place.edit("task/task.toml", "[recipe]\n", "[recipe]\nlong_rows = \"cut\"\n");
}

#[test]
fn a_files_long_rows_are_named_with_the_least_limit_that_fits_them() {
    let turn = |n: usize| {
        let reply = format!("<think>{}</think>Done.", "so ".repeat(30 * (n % 3)));
        [
            json!({"role": "user", "content": "Go on."}),
            json!({"role": "assistant", "content": reply}),
        ]
    };
    let turns = json!({"messages": Vec::from_iter((0..9).flat_map(turn))});
    let unanswered = json!({"prompt": "word ".repeat(40), "completion": "a"});
    for (flags, last) in [("", long_row(60)), ("--past-reasoning drop", turns)] {
        let place = Place::with_animals(&format!("--max-tokens 40 {flags}"));
        place.write_rows("rows.jsonl", [animals(0..1).remove(0), unanswered.clone(), last]);
        let errors = &place.json_ending_with(2, "check task rows.jsonl")["errors"];
        assert_eq!(each(errors, "line"), json!([null, 2, 3]));
        let needed = advised(&place, "check task rows.jsonl");
        assert_eq!(advised(&place, "compare task rows.jsonl"), needed);
        assert_eq!(advised(&place, "calibrate task --data rows.jsonl"), needed);
        assert_eq!(place.count("trials"), 0);

        set_limit(&place, needed - 1);
        place.refuses("check task rows.jsonl", "rows.jsonl, line 3: the row has");
        set_limit(&place, needed);
        assert_eq!(place.json("check task rows.jsonl")["longest_example"], needed);
    }
}

#[test]
fn one_long_row_in_the_pool_stops_every_command_before_it_trains() {
    for protocol in ["optimize", "rank"] {
        let place = Place::with_animal_pool(&format!(
            "--protocol {protocol} --rows-per-dataset 2 --max-tokens 40"
        ));
        place.write(
            "task/pool.jsonl",
            format!("{}{}\n", place.read("task/pool.jsonl"), long_row(50)),
        );
        place.write_rows("rows.jsonl", animals(500..504));
        for line in ["run task --agent random", "calibrate task", "compare task rows.jsonl"] {
            place.refuses(line, "row 401 of the pool: the row has");
        }
        assert_eq!((place.count("trials"), place.count("runs")), (0, 0));
        allow_cutting(&place);
        assert_eq!(place.json("run task --agent random")["runs"][0]["status"], "finished");
    }
}

#[test]
fn an_agents_long_row_is_refused_and_costs_it_no_trial() {
    let place = Place::with_animal_pool("--rows-per-dataset 4 --max-tokens 40");
    let body = format!(
        "echo '{}' > long.jsonl; head -4 pool.jsonl > short.jsonl
        for tool in train_and_eval submit_final; do
            datapalate tool $tool '{{\"dataset_path\": \"long.jsonl\"}}' 2>&1
        done
        datapalate tool train_and_eval '{{\"dataset_path\": \"short.jsonl\"}}'",
        long_row(50)
    );
    let agent = place.write_script("agent.sh", &body);
    let run = &place.json(&format!("run task --agent cmd:{agent}"))["runs"][0];
    assert_eq!(each(&run["trials"], "rows"), json!([4]));
    assert_eq!(place.printed("run-1").matches("1 row would lose tokens").count(), 2);
}

#[test]
fn cutting_is_no_part_of_the_fingerprint() {
    let place = Place::with_animals("");
    place.write_rows("rows.jsonl", animals(100..104));
    let fingerprint =
        || place.json("compare task rows.jsonl --seeds 1")["recipe_fingerprint"].take();
    let (before, trials) = (fingerprint(), place.count("trials"));
    allow_cutting(&place);
    assert_eq!((fingerprint(), place.count("trials")), (before, trials));
}

#[test]
fn the_papers_recipes_cut_and_the_built_in_ones_do_not() {
    use datapalate_tasks::{BUILT_IN, LongRows, PAPER, Task};
    for (tasks, policy) in [(&PAPER[..], LongRows::Cut), (&BUILT_IN[..], LongRows::Refuse)] {
        assert!(
            tasks.iter().all(|(name, _)| Task::spec(name).unwrap().0.recipe.long_rows == policy)
        );
    }
}

#[test]
fn init_fits_the_limit_to_pool_and_items_or_names_the_one_that_fits() {
    for long in ["pool", "eval"] {
        let (place, init) = (Place::new(), format!("{CHAT} --pool pool.jsonl"));
        let write = |words| {
            for (name, numbers) in [("pool", 100..140), ("eval", 0..30)] {
                let last = (name == long).then(|| long_row(words));
                place
                    .write_rows(&format!("{name}.jsonl"), animals(numbers).into_iter().chain(last));
            }
        };
        write(3000);
        place.refuses(&init, "the model reads no more than 2048");
        write(400);
        place.refuses(&format!("{init} --max-tokens 64"), &format!("{long}.jsonl, line"));
        let needed = advised(&place, &format!("{init} --max-tokens 64"));
        assert!(needed > 1024 && !place.path("task").exists(), "{needed}");

        let made = place.json(&init);
        assert_eq!(
            (&made["left_out"], &made["pool"]),
            (&json!(0), &json!(40 + usize::from(long == "pool")))
        );
        assert!((needed..=2048).contains(&limit(&place)));
        place.json(&init.replace("init task", &format!("init exact --max-tokens {needed}")));
    }
}

#[test]
fn a_row_that_is_in_both_the_pool_and_the_items_is_named_once() {
    let place = Place::new();
    place.write_rows("eval.jsonl", animals(0..60).into_iter().chain([long_row(50)]));
    place.refuses(&format!("{CHAT} --pool eval.jsonl --max-tokens 40"), "1 row would lose");
}

#[test]
fn an_encoders_positives_and_negatives_are_held_to_the_limit() {
    let (place, init) = (
        Place::new(),
        "init task --kind retrieval --model bert --eval eval.jsonl --pool pool.jsonl",
    );
    write_bert(&place);
    let pair = |n: usize| json!({"query": format!("q {n}"), "positive": format!("d {n}")});
    place.write_rows("eval.jsonl", (0..20).map(pair));
    let long = json!({"query": "q", "positive": "d", "negative": "x ".repeat(30)});
    place.write_rows("pool.jsonl", (20..30).map(pair).chain([long]));
    assert_eq!(advised(&place, &format!("{init} --max-tokens 16")), 32);
    place.refuses(&format!("{init} --max-tokens 65"), "no more than 64 tokens");
    place.json(init);
    assert_eq!(limit(&place), 64);
    set_limit(&place, 16);
    assert_eq!(advised(&place, "check task pool.jsonl"), 32);
    place.refuses("run task --agent bm25", "of the corpus");
}

#[test]
fn a_continuation_or_context_that_the_knowledge_kind_would_cut_is_refused() {
    let (place, init) = (
        Place::new(),
        "init task --kind knowledge --model model --eval eval.jsonl --pool pool.jsonl --epochs 1",
    );
    let probe =
        |n: usize| json!({"question": format!("Which {n}?"), "options": ["x", "y"], "answer": "y"});
    place.write_rows("eval.jsonl", (0..20).map(probe));
    let passage = |words: usize| json!({"id": "p", "text": "wörd ".repeat(words)});
    place.write_rows("pool.jsonl", [passage(2000)]);
    place.refuses(init, "split the passage");
    place.write_rows("pool.jsonl", [passage(150)]);
    place.json(init);

    let text = &passage(150)["text"];
    let row = json!({"context_qid": "p", "context": text, "question": "What is it like?", "teacher_continuation": text});
    place.write_rows("rows.jsonl", [row]);
    place.refuses("compare task rows.jsonl", "line 1, field `teacher_continuation`");
    // The built-in agents, which answer with the passage, write no more than fits.
    let runs = &place.json("run task --agent generic-question --agent random")["runs"];
    assert!(list(runs).iter().all(|run| run["trials"][0]["rows"] == 1), "{runs}");
    allow_cutting(&place);
    assert_eq!(place.json("check task rows.jsonl")["cut_rows"], 1);
}

#[test]
fn a_huge_row_is_checked_in_little_memory() {
    let place = Place::with_animals("");
    place.write_rows("huge.jsonl", [long_row(6_000_000)]);
    let check = |status| {
        let limited = ["sh", "-c", "ulimit -v 4194304; exec \"$0\" \"$@\""];
        let mut command = place.command_under(&limited, "check task huge.jsonl --json");
        let printed = Ran::of(command.env("RAYON_NUM_THREADS", "2")).ending_with(status).stdout;
        serde_json::from_str::<Value>(&printed).unwrap()
    };
    assert!(check(2)["errors"][0].to_string().contains("the model reads no more than 2048"));
    allow_cutting(&place);
    let cut = check(0);
    assert!(number(&cut["cut_tokens"]) > 6e6);
    let mut shorter = long_row(2000);
    shorter["prompt"] = long_row(6_000_000)["prompt"].take();
    place.write_rows("shorter.jsonl", [shorter]);
    assert_eq!(cut["tokens_sha256"], place.json("check task shorter.jsonl")["tokens_sha256"]);
}
