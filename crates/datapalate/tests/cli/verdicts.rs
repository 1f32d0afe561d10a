//! When `compare` stops, what it says beside a verdict, and what is kept of it.

use serde_json::{Value, json};

use crate::place::{Place, Ran, animals, answering, each, list, number};

/// Dogs moo in `dogs-wrong.jsonl`, which has the requests of `good.jsonl`.
fn with_datasets(flags: &str) -> Place {
    let place = Place::new();
    let with_source = |(at, mut row): (usize, Value)| {
        row["Source"] = ["farm|yard", "town", "farm|yard", "farm|yard"][at % 4].into();
        row["owner"] = format!("person{at}@example.com").into();
        row
    };
    place.write_rows("eval.jsonl", animals(0..80).into_iter().enumerate().map(with_source));
    place.json(&format!(
        "init task --kind chat --eval eval.jsonl --model model --full --lr 0.02 {flags}"
    ));
    place.write_rows("good.jsonl", animals(100..400));
    let spoilt = |row: Value| match row["completion"] == "woof" {
        true => answering("moo", vec![row]).remove(0),
        false => row,
    };
    place.write_rows("dogs-wrong.jsonl", animals(100..400).into_iter().map(spoilt));
    place
}

#[test]
fn the_verdict_leads_and_the_result_fits_a_screen() {
    let place = with_datasets("");
    let text = place.text("compare task good.jsonl dogs-wrong.jsonl");
    assert!(text.starts_with("good.jsonl is better than dogs-wrong.jsonl: +50.0"), "{text}");
    assert!(
        text.lines().count() <= 24 && text.contains("150 edited, 0 added, 0 removed"),
        "{text}"
    );
    assert!(text.contains("the items are the limit"), "{text}");
    let found = place.json("runs show comparison-1");
    assert_eq!(
        json!([found["seeds"], found["ending"], found["pairs"][0]["soft"]["verdict"]]),
        json!([3, "items", "better"])
    );
    assert!(place.text("runs show comparison-1").contains("Flipped items: 40"));
}

#[test]
fn slices_find_the_regression_and_are_corrected_for_their_number() {
    let place = with_datasets("");
    assert!(!place.read("task/columns.jsonl").contains("example.com"));
    place.refuses("compare task dogs-wrong.jsonl good.jsonl --by owner", "`Source`");
    assert_eq!(place.count("trials"), 0);
    let line = "compare task dogs-wrong.jsonl good.jsonl --by source --markdown out/summary.md";
    let slices = &place.json(line)["pairs"][0]["slices"];
    assert_eq!(each(slices, "name"), json!(["source: town", "source: farm|yard"]));
    assert_eq!(
        json!([each(slices, "items"), each(slices, "comparisons")]),
        json!([[20, 60], [2, 2]])
    );
    assert_eq!(json!([slices[0]["difference"], slices[0]["verdict"]]), json!([-100.0, "worse"]));
    assert!((number(&slices[1]["difference"]) + 100.0 / 3.0).abs() < 1e-9);
    let summary = place.read("out/summary.md");
    assert!(
        summary.contains("**dogs-wrong.jsonl is worse than") && summary.contains("farm\\|yard"),
        "{summary}"
    );
    assert!(!summary.contains("1 dog") && !summary.contains("woof"), "{summary}");
    place.json("report comparison-1 --out again.md");
    assert_eq!(place.read("again.md"), summary);
    place.refuses("report comparison-1 --out board.csv", "no runs");
}

#[test]
fn a_gate_has_its_own_exit_status() {
    let place = with_datasets("");
    place.write_rows("same.jsonl", animals(100..400).into_iter().rev());
    for (files, gate, status) in [
        ("good.jsonl dogs-wrong.jsonl", "not-better", 0),
        ("dogs-wrong.jsonl good.jsonl", "worse", 3),
        ("same.jsonl good.jsonl", "worse", 0),
        ("same.jsonl good.jsonl", "not-better", 3),
        ("good.jsonl dogs-wrong.jsonl same.jsonl", "worse", 0),
    ] {
        let found =
            place.json_ending_with(status, &format!("compare task {files} --fail-if {gate}"));
        assert!(found["pairs"][0]["verdict"].is_string());
    }
    place.refuses("compare task good.jsonl same.jsonl --fail-if worse --seeds 1", "two seeds");
    place.refuses("compare task good.jsonl same.jsonl --markdown good.jsonl", "not a report");
    for flag in ["--minutes 0", "--minutes NaN", "--margin=-1"] {
        place.refuses(&format!("compare task good.jsonl same.jsonl {flag}"), "above 0");
    }
}

#[test]
fn the_same_rows_in_another_order_train_alike_and_are_equivalent() {
    let place = with_datasets("");
    place.write_rows("same.jsonl", animals(100..400).into_iter().rev());
    let found = place.json("compare task same.jsonl good.jsonl --margin 5");
    assert_eq!(found["datasets"][0]["checkpoints"], found["datasets"][1]["checkpoints"]);
    assert_eq!(found["pairs"][0]["verdict"], "equivalent");
    let narrow = place.text("compare task same.jsonl good.jsonl --margin 1");
    assert!(
        narrow.contains("not distinguishable from")
            && narrow.contains("is at most 3.5 points better"),
        "{narrow}"
    );
}

/// Each seed ends by chance on the one answer or the other, so seeds are the limit.
fn with_fickle_datasets() -> Place {
    let place = Place::new();
    place.write_rows("eval.jsonl", answering("meow", animals(0..80)));
    place.json("init task --kind chat --eval eval.jsonl --model model --full --lr 0.02 --batch 1");
    place.edit("task/task.toml", "\"linear\"", "\"constant\"");
    for (name, first) in [("a.jsonl", 100), ("b.jsonl", 300)] {
        let halves = [("meow", first), ("woof", first + 30)];
        place.write_rows(
            name,
            halves.map(|(sound, at)| answering(sound, animals(at..at + 30))).concat(),
        );
    }
    place
}

#[test]
fn seeds_are_added_while_time_lasts_and_asking_again_adds_none() {
    let place = with_fickle_datasets();
    let hurried = place.json("compare task a.jsonl b.jsonl --minutes 0.000001");
    let ending =
        |found: &Value| json!([found["seeds"], found["ending"], found["pairs"][0]["level"]]);
    assert_eq!(ending(&hurried), json!([3, "minutes", 0.05]));
    let patient = place.json("compare task a.jsonl b.jsonl");
    assert_eq!(
        (ending(&patient), place.trainings()),
        (json!([20, "seeds", 0.05 - 4.0 * 0.005]), 40)
    );
    assert_eq!(place.json("compare task a.jsonl b.jsonl --minutes 0.000001"), hurried);
    place.write("renamed.jsonl", place.read("a.jsonl"));
    let renamed = place.json("compare task renamed.jsonl b.jsonl --minutes 0.000001 --by length");
    assert_eq!(ending(&renamed), ending(&hurried));

    // The early looks leave the last a wider interval than as many seeds have alone.
    let fixed = place.json("compare task a.jsonl b.jsonl --seeds 20");
    assert_eq!(fixed["pairs"][0]["difference"], patient["pairs"][0]["difference"]);
    assert!(number(&fixed["pairs"][0]["high"]) < number(&patient["pairs"][0]["high"]));
}

#[test]
fn files_too_large_for_the_time_are_compared_on_paired_samples() {
    let place = with_datasets("");
    place.write_rows("large.jsonl", animals(100..3100));
    place.write_rows("same.jsonl", animals(100..3100).into_iter().rev());
    let line = "compare task same.jsonl large.jsonl --minutes 0.000001";
    let plan = place.json(&format!("{line} --dry-run"));
    assert_eq!(json!([plan["trainings"], place.count("trials")]), json!([6, 0]));
    assert!(place.json(&format!("{line} --dry-run --fail-if worse"))["sample_rows"].is_null());
    let (text, found) = (place.text(line), place.json(line));
    let rows = &found["sample_rows"];
    assert!((200.0..1000.0).contains(&number(rows)), "{rows}");
    assert!(text.contains(&format!("on paired samples of at most {rows} rows")), "{text}");
    assert!(text.contains("of the 3000 and 3000 rows"), "{text}");
    assert_eq!(each(&found["datasets"], "rows"), json!([rows, rows]));
    assert_eq!(found["datasets"][0]["checkpoints"], found["datasets"][1]["checkpoints"]);
    assert_eq!(place.count("(SELECT DISTINCT dataset FROM trials WHERE dataset != '')"), 6);
}

#[test]
fn a_curve_has_the_trained_sizes_and_what_a_row_is_worth() {
    let place = with_datasets("");
    let found = place.json("compare task good.jsonl dogs-wrong.jsonl --curve --seeds 2");
    let (curve, worth) = (&found["datasets"][0]["curve"], &found["pairs"][0]["worth"]);
    assert_eq!(each(curve, "rows"), json!([38, 75, 150, 300]));
    assert_eq!(curve[3]["mean"], found["datasets"][0]["mean"]);
    assert!(list(curve).iter().all(|point| number(&point["low"]) <= number(&point["high"])));
    assert!((1.0..=8.0).contains(&number(&worth["rows"])), "{worth}");
    assert!(place.read("store/reports/comparison-1.html").contains("More data, or cleaner?"));
}

#[test]
fn an_interrupted_comparison_is_listed_resumed_and_gives_up_its_models() {
    let place = Place::new();
    let scorer =
        |body: &str| place.write("score.sh", format!("while read -r item; do {body}; done"));
    scorer(
        r#"[ -e ../mended ] || exit 1; case $item in *'"output":"moo"'*) echo 0;; *) echo 1;; esac"#,
    );
    place.write_rows("eval.jsonl", animals(0..60));
    place.json("init task --kind chat --eval eval.jsonl --model model --full --lr 0.02 --score-command 'sh score.sh'");
    place.write_rows("good.jsonl", animals(100..200));
    place.write_rows("bad.jsonl", answering("moo", animals(100..200)));
    place.run("compare task good.jsonl bad.jsonl --seeds 2 --seed 5").ending_with(1);
    assert_eq!(each(&place.json("runs list")["comparisons"], "finished"), json!([false]));
    place.refuses("runs show comparison-1", "datapalate resume comparison-1");

    place.write("mended", "");
    std::fs::remove_file(place.path("bad.jsonl")).unwrap();
    let found = place.json("resume comparison-1");
    assert_eq!(
        json!([found["id"], found["pairs"][0]["verdict"]]),
        json!(["comparison-1", "better"])
    );
    assert_eq!(place.json("resume comparison-1"), found);
    assert_eq!(each(&place.json("runs list")["comparisons"], "verdict"), json!(["better"]));

    let taken = place.json("runs get comparison-1 --adapter --of 2 --seed 6 --out model-2");
    assert_eq!(taken["sha256"], found["datasets"][1]["checkpoints"][1]);
    assert!(place.path("model-2/model.safetensors").exists());
    place.refuses("runs get comparison-1 --adapter --of 3 --out none", "files 1 to 2");
    place.refuses("runs get comparison-1 --adapter --seed 4 --out none", "2 seeds, from 5 on");
}

#[test]
fn trials_side_by_side_are_those_of_one_thread() {
    let checkpoints = |threads: &str| {
        let place = with_datasets("");
        let mut command =
            place.command("compare task good.jsonl dogs-wrong.jsonl --seeds 3 --json");
        let found: Value = serde_json::from_str(
            &Ran::of(command.env("RAYON_NUM_THREADS", threads)).ending_with(0).stdout,
        )
        .unwrap();
        json!([each(&found["datasets"], "checkpoints"), found["pairs"]])
    };
    assert_eq!(checkpoints("1"), checkpoints("4"));
}

#[test]
fn init_prefers_a_metric_of_the_output() {
    let place = Place::new();
    for (metric, answer) in [
        ("fields", r#"{"animal": "cat", "sound": "meow"}"#.to_owned()),
        ("f1", "meow ".repeat(8)),
        ("likelihood", "meow ".repeat(41)),
    ] {
        place.write_rows("eval.jsonl", answering(&answer, animals(0..60)));
        let made =
            place.json(&format!("init {metric} --kind chat --eval eval.jsonl --model model"));
        assert_eq!(made["metric"], metric);
    }
}
