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
            && text.contains("model under this recipe"),
        "{text}"
    );
    let alone = place.text("compare task bad.jsonl --seeds 1");
    assert!(alone.contains("floor") && alone.contains("not the noise of training"), "{alone}");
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
    let place = Place::with_animals("");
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
