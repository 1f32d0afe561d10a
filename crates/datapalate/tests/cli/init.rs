//! `init`, and the `task.toml` that it writes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::place::{Place, animals, list, number};

const CHAT: &str = "init task --kind chat --model model --eval eval.jsonl";

fn prompts(place: &Place, split: &str) -> BTreeSet<String> {
    let prompt = |row: &Value| row["messages"][0]["content"].as_str().unwrap().to_lowercase();
    place.read_rows(&format!("task/{split}.jsonl")).iter().map(prompt).collect()
}

#[test]
fn sources_and_duplicates_stay_in_one_split() {
    let place = Place::new();
    let row = |n: usize| json!({"title": format!("t{}", n / 4), "prompt": format!("t{} q{n}", n / 4), "completion": "a"});
    let copies = (0..10).map(|n| json!({"prompt": format!("T{n} Q{}", 4 * n), "completion": "a"}));
    place.write_rows("eval.jsonl", (0..120).map(row).chain(copies));
    place.write_rows("pool.jsonl", animals(0..50).into_iter().chain([row(5)]));
    let text = place.text(&format!("{CHAT} --pool pool.jsonl"));
    for said in [
        "130 prompt/completion",
        "by the column `title`",
        "A trial",
        "exact match",
        "1 rows of the pool",
        "datapalate compare task",
    ] {
        assert!(text.contains(said), "{said}: {text}");
    }
    let titles = |split| {
        prompts(&place, split)
            .iter()
            .map(|prompt| prompt.split(' ').next().unwrap().to_owned())
            .collect::<BTreeSet<_>>()
    };
    assert!(titles("feedback").is_disjoint(&titles("target")));
    assert_eq!(
        (titles("feedback").len() + titles("target").len(), prompts(&place, "pool").len()),
        (30, 50)
    );
    assert!(
        place.read_rows("task/target.jsonl").iter().all(|row| row["meta"]["group"].is_string())
    );
    place.refuses(CHAT, "not an empty folder");
}

#[test]
fn one_file_is_cut_into_pool_and_evaluation_and_the_pool_is_corrupted() {
    let place = Place::new();
    place.write_rows("eval.jsonl", animals(0..500));
    place.write_rows("hidden.jsonl", animals(490..600));
    let made = place.json(&format!(
        "{CHAT} --pool eval.jsonl --hidden hidden.jsonl --hidden-rows 50 --corrupt 0.4"
    ));
    assert_eq!(
        json!([made["pool"], made["feedback"], made["target"], made["hidden"]]),
        json!([300, 40, 160, 50])
    );
    let all: BTreeSet<String> = ["pool", "feedback", "target", "hidden"]
        .iter()
        .flat_map(|split| prompts(&place, split))
        .collect();
    assert_eq!(all.len(), 550);
    assert!((90.0..150.0).contains(&number(&made["corrupted"])));

    let is_right =
        |row: &Value| row.to_string().contains(" cat") == row.to_string().contains("meow");
    place.json("tasks export task --out rows");
    assert_eq!(
        place.read_rows("rows/pool.jsonl").iter().filter(|row| !is_right(row)).count(),
        made["corrupted"]
    );
    assert!(place.read_rows("rows/expert.jsonl").iter().all(is_right));
}

#[test]
fn a_few_unsuitable_rows_are_kept_apart_and_many_are_refused() {
    let place = Place::new();
    let long = json!({"prompt": "word ".repeat(200), "completion": "a"});
    place.write_rows("eval.jsonl", animals(0..30).into_iter().chain([long]));
    place.refuses(
        "init task --kind tool-calls --model model --eval eval.jsonl",
        "31 of the 31 rows",
    );
    assert_eq!(place.json(&format!("{CHAT} --max-tokens 64 --long-rows cut"))["left_out"], 1);
    let both =
        "init both --kind chat --model model --pool eval.jsonl --eval eval.jsonl --eval-rows 10";
    assert_eq!(place.json(&format!("{both} --max-tokens 64 --long-rows cut"))["left_out"], 1);
    let kept = &place.read_rows("task/left-out.jsonl")[0];
    assert_eq!((&kept["line"], &kept["row"]["completion"]), (&json!(31), &json!("a")));
}

#[test]
fn bad_input_writes_nothing() {
    let place = Place::new();
    place.write(
        "eval.jsonl",
        crate::place::jsonl(animals(0..30)) + "{\"prompt\": \"a\", \"completion\": {\"b\": 1}}\n",
    );
    let error = &place.json_ending_with(2, CHAT)["errors"][0];
    assert_eq!(
        json!([error["file"], error["line"], error["field"]]),
        json!(["eval.jsonl", 31, "completion"])
    );
    place.write_rows("eval.jsonl", animals(0..3));
    place.refuses(CHAT, "Give more rows");
    place.write_rows("eval.jsonl", animals(0..30));
    place.write_rows("few.jsonl", animals(100..104));
    for (flags, words) in [
        ("--group nothing", "no evaluation row has such a column"),
        ("--epochs 0", "recipe.epochs"),
        ("--layers 0,7", "layer 7"),
        ("--metric choice", "needs options"),
        ("--corrupt 0.5", "--pool"),
        ("--score-command ./absent.sh", "no program `./absent.sh`"),
        ("--pool few.jsonl --protocol rank", "too few for 5 groups"),
        ("--pool eval.jsonl --corrupt 50", "from 0 to 1"),
    ] {
        place.refuses(&format!("{CHAT} {flags}"), words);
    }
    assert!(!place.path("task").exists());
}

#[test]
fn task_toml_is_short_and_a_slip_in_it_is_named() {
    let place = Place::with_animals("");
    let written = place.read("task/task.toml");
    assert!(written.lines().count() < 60 && written.contains("\n# "));
    assert_eq!(list(&place.json("tasks show task")["operators"]).len(), 3);
    for (old, new, words) in [
        ("learning_rate", "learning_rte", "Did you mean `learning_rate`?"),
        ("epochs", "Epoch", "Did you mean `epochs`?"),
        ("[budget]", "[budgets]", "Did you mean `budget`?"),
        ("\"exact\"", "\"exakt\"", "Did you mean `exact`?"),
        ("method = \"full\"", "method = \"full\"\nrank = 8", "rank"),
        ("batch = 2", "batch = 0", "`recipe.batch` is 0"),
        ("\"target.jsonl\"", "\"feedback.jsonl\"", "would count twice"),
        ("format = 1", "format = 2", "newer datapalate"),
    ] {
        place.write("task/task.toml", &written);
        place.edit("task/task.toml", old, new);
        place.refuses("tasks show task", words);
    }
}

#[test]
fn a_rare_category_is_in_both_splits_and_other_answers_do_not_mark_a_row_clean() {
    let place = Place::new();
    let row = |n: usize| {
        let category = if n.is_multiple_of(50) { "rare" } else { "common" };
        json!({"prompt": format!("q{n}"), "answers": [format!("a{n}"), "b"], "category": category})
    };
    place.write_rows("eval.jsonl", (0..100).map(row));
    place.write_rows("pool.jsonl", (100..200).map(row));
    let text = place.text(&format!("{CHAT} --pool pool.jsonl --corrupt 0.5"));
    assert!(text.contains("the expert has fewer than random's 100"), "{text}");
    for split in ["feedback", "target"] {
        let rows = place.read(&format!("task/{split}.jsonl"));
        assert!(rows.contains("rare") && rows.contains("alternatives"));
    }
    assert!(!place.read("task/pool.jsonl").contains("alternatives"));
}

#[test]
fn a_folder_with_a_built_in_tasks_name_is_ambiguous_and_each_can_be_named() {
    let place = Place::new();
    place.write_rows("eval.jsonl", animals(0..30));
    place.write_rows("pool.jsonl", animals(100..110));
    let text = place.text(&format!("{} --pool pool.jsonl", CHAT.replace("task", "knowledge")));
    let next = text.lines().last().unwrap().trim().strip_prefix("datapalate ").unwrap();
    assert_eq!(place.json(next)["runs"][0]["kind"], "chat");
    for line in
        ["tasks show knowledge", "check knowledge pool.jsonl", "run knowledge --agent random"]
    {
        place.refuses(line, "./knowledge for the folder, or builtin:knowledge");
    }
    assert_eq!(place.json("tasks show builtin:knowledge")["kind"], "knowledge");
    place.json("tasks list");
    let turns = |n: usize| json!({"messages": [{"role": "user", "content": n.to_string()}, {"role": "assistant", "content": "a"}]});
    place.write_rows("turns.jsonl", (0..30).map(turns));
    let made = place.json("init multi-turn --kind multi-turn --model model --eval turns.jsonl");
    assert!(made["notes"].to_string().contains("30 items are recorded trajectories"));
}

#[test]
fn the_smallest_task_that_init_makes_can_be_run() {
    let place = Place::new();
    place.write_rows("pool.jsonl", animals(100..105));
    let is_made = |items: &usize| {
        place.write_rows("eval.jsonl", animals(0..*items));
        place.run(&format!("{CHAT} --pool pool.jsonl --protocol rank")).status == 0
    };
    assert_eq!((1..10).find(is_made), Some(4));
    assert_eq!(place.json("run task --agent random")["runs"][0]["status"], "finished");
    place.json("compare task pool.jsonl --seeds 2");
}

#[test]
fn a_template_under_which_no_reply_could_score_is_refused() {
    let place = Place::with_animals("");
    place.write(
        "model/chat_template.jinja",
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }} over<|im_end|>{% endfor %}\
         {% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
    );
    place.write_rows("rows.jsonl", animals(100..120));
    for line in [&CHAT.replace("task", "other"), "compare task rows.jsonl"] {
        place.refuses(line, "right replies would score as wrong");
    }
    assert!(!place.path("other").exists() && place.count("trials") == 0);
}
