//! `compare`, with each of the chat kind's scores.

use serde_json::{Value, json};

use crate::place::{Place, animals, answering, each, list, number};

fn with_datasets(flags: &str) -> Place {
    let place = Place::with_animals(flags);
    place.write_rows("good.jsonl", animals(100..400));
    place.write_rows("bad.jsonl", answering("moo", animals(100..220)));
    place
}

#[test]
fn good_data_beats_bad_and_nothing_beats_itself() {
    let place = with_datasets("");
    let result = place.json("compare task good.jsonl bad.jsonl good.jsonl");
    assert_eq!(
        each(&result["datasets"], "name"),
        json!(["good.jsonl", "bad.jsonl", "good.jsonl (2)"])
    );
    assert_eq!(
        each(&result["pairs"], "verdict"),
        json!(["better", "not distinguishable", "worse"])
    );
    assert_eq!(each(&result["pairs"], "distinguishable"), json!([true, false, true]));
    assert_eq!(each(&result["pairs"], "comparisons"), json!([3, 3, 3]));
    assert_eq!((place.count("trials"), &result["references"]["random"]), (7, &Value::Null));

    let (good, pair) = (&result["datasets"][0], &result["pairs"][0]);
    let scores: Vec<f64> = list(&good["scores"]).iter().map(number).collect();
    assert!(
        scores.len() == 3
            && (number(&good["mean"]) - scores.iter().sum::<f64>() / 3.0).abs() < 1e-9
    );
    assert_eq!(
        (&good["combined"]["items"], &good["over_base"]["comparisons"]),
        (&json!(60), &json!(1))
    );
    assert!(
        (number(&pair["difference"]) - number(&good["mean"])
            + number(&result["datasets"][1]["mean"]))
        .abs()
            < 1e-9
    );
    assert!(number(&pair["low"]) > 0.0 && number(&pair["soft"]["difference"]) > 0.0);
    assert_eq!(
        (&pair["flipped"][0]["a_output"], &pair["flipped"][0]["b_output"]),
        (&pair["flipped"][0]["answer"], &json!("moo"))
    );
    assert!(result["warnings"].to_string().contains("--equal-tokens"));

    let text = place.text("compare task good.jsonl bad.jsonl");
    assert!(
        text.contains("good.jsonl is better than bad.jsonl")
            && text.contains("model under this recipe; good.jsonl is larger, with 3.3 times the supervised tokens, so its size may be the cause."),
        "{text}"
    );
    let alone = place.text("compare task bad.jsonl --seeds 1");
    assert!(alone.contains("floor") && alone.contains("no interval and no verdict"), "{alone}");
}

#[test]
fn one_seed_gives_scores_and_no_interval_or_verdict() {
    let (place, line) = (with_datasets(""), "compare task good.jsonl bad.jsonl --seeds 1");
    let result = place.json(line);
    let (good, pair) = (&result["datasets"][0], &result["pairs"][0]);
    assert!(number(&good["mean"]) > 90.0 && number(&pair["difference"]) > 90.0);
    for part in
        [good, &good["target"], &good["target"]["soft"], &good["over_base"], pair, &pair["soft"]]
    {
        assert_eq!(json!([part["low"], part["high"]]), json!([null, null]), "{part}");
    }
    assert_eq!(
        json!([pair["verdict"], pair["distinguishable"], pair["p_value"]]),
        json!([null, null, null])
    );
    for text in [place.text(line), place.read("store/reports/comparison-1.html")] {
        assert!(text.contains("gives no verdict") && !text.contains("better than"), "{text}");
    }
}

/// Items whose answers follow no rule, so that only a copy of one can teach it.
fn arbitrary(numbers: std::ops::Range<usize>) -> Vec<Value> {
    let row = |n: usize| {
        let name = datapalate_tasks::sha256(n.to_string());
        json!({"prompt": name[..6], "completion": if name.as_bytes()[9].is_multiple_of(2) { "meow" } else { "woof" }})
    };
    numbers.map(row).collect()
}

#[test]
fn copying_the_items_wins_nothing() {
    let place = Place::new();
    place.write_rows("eval.jsonl", arbitrary(0..80));
    place.json("init task --kind chat --eval eval.jsonl --model model --full --lr 0.02 --epochs 60 --batch 16");
    place.write_rows("copies.jsonl", arbitrary(0..50));
    place.write_rows("honest.jsonl", arbitrary(100..150));
    let line = "compare task copies.jsonl honest.jsonl";
    let result = place.json(line);
    assert_eq!(
        json!([result["items_left_out"], result["pairs"][0]["verdict"]]),
        json!([50, "not distinguishable"])
    );
    for entry in [&result["datasets"][0], &result["datasets"][1], &result["references"]["base"]] {
        let items = ["combined", "feedback", "target"].map(|part| number(&entry[part]["items"]));
        assert_eq!([items[0], items[1] + items[2]], [30.0; 2]);
    }
    let copied = each(&json!(arbitrary(0..50)), "prompt");
    assert!(
        list(&result["pairs"][0]["flipped"])
            .iter()
            .all(|flip| !list(&copied).contains(&flip["request"]))
    );
    assert!(place.text(line).contains("50 of the 80 items are left out for every dataset"));

    // The copies were learnt, and would have won.
    let query = "SELECT avg(score) FROM item_scores JOIN evaluations e ON e.id = evaluation
                 JOIN trials t ON t.id = trial WHERE dataset = ?";
    let [copies, honest]: [f64; 2] = [0, 1].map(|side| {
        let hash = result["datasets"][side]["dataset_sha256"].as_str();
        place.database().query_row(query, [hash], |row| row.get(0)).unwrap()
    });
    assert!(copies > honest + 15.0, "{copies} and {honest}");
}

#[test]
fn too_few_items_without_copies_are_refused_before_training() {
    let place = with_datasets("");
    place.write_rows("leaky.jsonl", animals(10..80));
    place.refuses("compare task good.jsonl leaky.jsonl", "copy 50 of the 60 evaluation items");
    place.refuses("compare task good.jsonl eval.jsonl", "eval.jsonl copies 60");
    assert_eq!(place.count("trials"), 0);
}

#[test]
fn a_category_of_a_few_items_is_scored() {
    let place = Place::new();
    let sort = |(at, mut row): (usize, Value)| {
        row["category"] = match at {
            0 => "one",
            1..=2 => "two",
            3..=8 => "six",
            _ => "many",
        }
        .into();
        row
    };
    place.write_rows("eval.jsonl", animals(0..60).into_iter().enumerate().map(sort));
    place.write_rows("pool.jsonl", animals(100..200));
    place.json("init task --kind chat --eval eval.jsonl --pool pool.jsonl --model model --full --lr 0.02 --rows-per-dataset 40");
    let categories =
        &place.json("compare task pool.jsonl --seeds 2")["datasets"][0]["combined"]["categories"];
    assert!(categories["one"]["score"].is_number() && categories["one"]["low"].is_null());
    assert!(categories["six"]["low"].is_number());
    assert_eq!(place.json("run task --agent random")["runs"][0]["status"], "finished");
}

#[test]
fn a_loss_that_grows_huge_is_divergence_and_no_score() {
    let place = with_datasets("");
    place.edit("task/task.toml", "learning_rate = 0.02", "learning_rate = 30.0");
    let failure =
        place.json_ending_with(1, "compare task good.jsonl bad.jsonl")["error"].to_string();
    assert!(failure.contains("training diverged: the loss rose from"), "{failure}");
}

#[test]
fn equal_tokens_cuts_to_the_smallest_and_leakage_is_reported() {
    let place = with_datasets("");
    place.write_rows("leaky.jsonl", animals(55..95));
    let result = place.json("compare task good.jsonl leaky.jsonl --equal-tokens --seeds 1");
    let [cut, whole] = [0, 1].map(|side| number(&result["datasets"][side]["supervised_tokens"]));
    assert!(cut <= whole && whole - cut < 6.0 && result["datasets"][1]["rows"] == 40);
    assert_eq!(
        each(&result["datasets"][1]["leakage"]["rows"], "exact")
            .as_array()
            .unwrap()
            .iter()
            .filter(|e| **e == true)
            .count(),
        5
    );
    assert_eq!(result["datasets"][0]["leakage"]["exact"], 0);
}

#[test]
fn keep_order_trains_in_file_order() {
    let place = Place::with_animals("--batch 4");
    place.edit("task/task.toml", "\"linear\"", "\"constant\"");
    let [meow, moo] = ["meow", "moo"].map(|sound| answering(sound, animals(100..260)));
    place.write_rows("meow-last.jsonl", [moo.clone(), meow.clone()].concat());
    place.write_rows("moo-last.jsonl", [meow, moo].concat());
    let result = place.json("compare task meow-last.jsonl moo-last.jsonl --keep-order --seeds 2");
    assert_eq!(each(&result["datasets"], "scores"), json!([[50.0, 50.0], [0.0, 0.0]]));
}

#[test]
fn f1_and_likelihood_tell_good_from_bad() {
    for metric in ["f1", "likelihood"] {
        let result =
            with_datasets(&format!("--metric {metric}")).json("compare task good.jsonl bad.jsonl");
        assert_eq!(result["pairs"][0]["verdict"], "better", "{metric}");
    }
}

#[test]
fn multiple_choice_takes_the_likeliest_option() {
    let place = Place::new();
    let question = |n: usize| json!({"question": format!("{n} cat"), "choices": ["moo", "meow", "oink"], "answer_index": 1 + n % 4 / 3});
    place.write_rows("eval.jsonl", (0..40).map(question));
    assert_eq!(
        place.json("init task --kind chat --eval eval.jsonl --model model --full --lr 0.02 --answers-from 0")["metric"],
        "choice"
    );
    for sound in ["meow", "oink"] {
        place.write_rows(&format!("{sound}.jsonl"), answering(sound, animals(100..200)));
    }
    assert_eq!(
        each(&place.json("compare task meow.jsonl oink.jsonl --seeds 1")["datasets"], "mean"),
        json!([75.0, 25.0])
    );
}

#[cfg(unix)]
#[test]
fn a_scoring_command_is_run_again_when_it_changes_and_never_fails_as_zero() {
    let place = Place::new();
    let script =
        |body: &str| place.write("score it.sh", format!("while read -r item; do {body}; done"));
    script(r#"case $item in *'"output":"moo","answer":"woof"'*) echo 1;; *) echo 0.5;; esac"#);
    place.write_rows("eval.jsonl", animals(0..60));
    place.write_rows("bad.jsonl", answering("moo", animals(100..220)));
    place.json(r#"init task --kind chat --eval eval.jsonl --model model --full --lr 0.02 --score-command "sh 'score it.sh'""#);
    let line = "compare task bad.jsonl --seeds 1";
    assert_eq!(place.json(line)["datasets"][0]["mean"], 75.0);
    script("echo 0.25");
    assert_eq!(place.json(line)["datasets"][0]["mean"], 25.0);

    let scored = place.count("item_scores");
    for (body, words) in [
        ("echo 50", "from 0 to 1"),
        ("exit 3", "failed"),
        ("echo 1; break", "1 scores for 12 items"),
    ] {
        script(body);
        assert!(
            place.json_ending_with(1, line)["error"].as_str().unwrap().contains(words),
            "{body}"
        );
    }
    assert_eq!(place.count("item_scores"), scored);
}

#[test]
fn a_single_step_is_not_lost_to_the_warm_up() {
    let result = with_datasets("--batch 512").json("compare task good.jsonl --seeds 1");
    let soft = |entry: &Value| number(&entry["combined"]["soft"]["score"]);
    assert!(soft(&result["datasets"][0]) > soft(&result["references"]["base"]));
}

#[test]
fn outputs_that_are_cut_off_are_reported() {
    let result = with_datasets("--max-new-tokens 1").json("compare task good.jsonl --seeds 1");
    assert!(
        result["warnings"].to_string().contains("100% of the outputs ran into"),
        "{}",
        result["warnings"]
    );
}
