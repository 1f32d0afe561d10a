//! Each quantity has one interval, which covers seeds, and failures count where they belong.

use serde_json::{Value, json};

use crate::place::{Place, animals, each, list, number};

fn place() -> Place {
    Place::with_animal_pool("--corrupt 0.6 --lr 0.02 --metric likelihood --rows-per-dataset 120")
}

fn ends(of: &Value) -> [f64; 2] {
    ["low", "high"].map(|end| number(&of[end]))
}

fn standing<'a>(board: &'a Value, name: &str) -> &'a Value {
    let all = ["agents", "references"].map(|part| list(&board["tasks"][0][part]));
    all.into_iter().flatten().find(|agent| agent["name"] == name).unwrap()
}

#[test]
fn a_single_run_takes_its_noise_from_the_references_and_reads_the_same_everywhere() {
    let place = place();
    let study = place.json("run task --agent rules --agent random");
    let (run, board) = (&study["runs"][0], place.json("report"));
    let (target, over) = (&run["target"], &run["target_differences"]);
    for same in [&study["summaries"][0]["target"], &standing(&board, "rules")["target"]] {
        assert_eq!(ends(same), ends(target));
    }
    let [low, high] = ends(&study["overall"][0]);
    assert!((low - ends(target)[0]).abs() + (high - ends(target)[1]).abs() < 1e-9);
    let trial = &run["trials"][0];
    assert_eq!(
        [number(&trial["feedback_low"]), number(&trial["feedback_high"])],
        ends(&run["feedback"])
    );
    assert_eq!(
        ends(&standing(&board, "expert")["target"]),
        ends(&run["references"]["expert"]["target"])
    );

    // The three random subsets of `calibrate` are the references, and t for three is 4.303.
    let rungs = place.json("calibrate task --rungs random --seeds 3");
    let scores = Vec::from_iter(list(&rungs["rungs"][0]["scores"]).iter().map(number));
    let mean = scores.iter().sum::<f64>() / 3.0;
    let variance = scores.iter().map(|score| (score - mean).powi(2)).sum::<f64>() / 2.0;
    assert!(variance > 0.0 && (number(&over["base"]["seed_variance"]) - variance).abs() < 1e-9);
    assert!((number(&study["pairs"][0]["seed_variance"]) - 2.0 * variance).abs() < 1e-9);
    assert!(ends(target)[1] - number(&target["score"]) > 4.303 * variance.sqrt());
    assert_eq!(
        json!([target["covers_seeds"], target["soft"]["covers_seeds"]]),
        json!([true, true])
    );
}

#[test]
fn several_runs_have_one_interval_and_one_verdict_in_run_and_report() {
    let place = place();
    let study = place.json("run task --agent rules --agent random --repeats 3");
    let board = place.json("report");
    for summary in list(&study["summaries"]) {
        let agents = list(&board["tasks"][0]["agents"]);
        let standing = agents.iter().find(|agent| agent["name"] == summary["label"]).unwrap();
        assert_eq!(ends(&standing["target"]), ends(&summary["target"]));
        assert_eq!(
            list(&standing["tied_with"]).is_empty(),
            study["pairs"][0]["distinguishable"] == true
        );
    }
}

#[test]
fn where_nothing_tells_the_noise_there_is_no_interval_and_no_verdict() {
    let place = place();
    place.edit("task/task.toml", "random_references = 3", "random_references = 1");
    let line = "run task --agent rules --agent random";
    let study = place.json(line);
    let run = &study["runs"][0];
    for part in [
        &run["target"],
        &run["target_differences"]["base"],
        &study["summaries"][0]["target"],
        &study["pairs"][0],
    ] {
        assert_eq!(json!([part["low"], part["high"]]), json!([null, null]), "{part}");
    }
    assert_eq!(
        json!([study["pairs"][0]["distinguishable"], run["gap_closed"]]),
        json!([null, null])
    );
    assert!(place.text("runs show study-1").contains("no verdict"));
    assert_eq!(standing(&place.json("report"), "rules")["marks"], json!(["one-seed"]));

    place.json("calibrate task --rungs random,expert --seeds 3");
    assert!(place.json(line)["runs"][0]["target"]["low"].is_number());
    assert_eq!(standing(&place.json("report"), "rules")["marks"], json!([]));
}

#[test]
fn an_agents_own_failure_counts_against_it_and_ours_is_counted_apart() {
    let place = Place::with_animal_pool("--lr 0.02 --epochs 2 --rows-per-dataset 120");
    place.write_rows("d.jsonl", animals(100..220));
    let agent = place.write_script(
        "agent",
        &format!(
            r#"[ -e {0} ] && exit 3; touch {0}; cp {1} d.jsonl; datapalate tool submit_final '{{"dataset_path": "d.jsonl"}}'"#,
            place.path("played").display(),
            place.path("d.jsonl").display()
        ),
    );
    let study = place.json(&format!("run task --agent cmd:{agent} --no-sandbox --repeats 4"));
    let (runs, base) = (&study["runs"], &study["runs"][0]["references"]["base"]["target"]["score"]);
    assert_eq!(each(runs, "failed"), json!([false, true, true, true]));
    let (won, summary) = (number(&runs[0]["target"]["score"]), &study["summaries"][0]);
    assert!(won > 50.0 && runs[1]["target"]["score"] == *base);
    assert_eq!(number(&summary["target"]["mean"]), (won + 3.0 * number(base)) / 4.0);

    let ours =
        "UPDATE runs SET status = 'unscored', cause = 'an outage', result = NULL WHERE id = 4";
    place.database().execute(ours, []).unwrap();
    let standing = &place.json("report")["tasks"][0]["agents"][0];
    assert_eq!(
        json!([standing["runs"], standing["failed"], standing["unscored"]]),
        json!([3, 2, 1])
    );
    assert!(place.text("report").contains("failed   unscored"));
}
