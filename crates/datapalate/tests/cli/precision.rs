//! Each arithmetic of the native engine has its own trials, and a store keeps to its first.

use serde_json::Value;

use crate::place::{Place, each, list, number};
use crate::torch::with_two_datasets;

fn compare(place: &Place, flags: &str) -> Value {
    place.json(&format!("compare task good.jsonl bad.jsonl --seeds 1 {flags}"))
}

#[test]
fn arithmetics_agree_in_their_finding_and_share_no_trial() {
    let place = with_two_datasets();
    let [quickest, f32] = ["", "--precision f32"].map(|flags| compare(&place, flags));
    assert!(quickest["engine"].as_str().unwrap().starts_with("native-1-"));
    assert_eq!((&f32["engine"], place.trainings()), (&"native-1".into(), 4));
    let bf16 = compare(&place, "--precision bf16");
    assert!(bf16["engine"].as_str().unwrap().starts_with("native-1-bf16-"));
    for other in [&quickest, &bf16] {
        assert_eq!(other["recipe_fingerprint"], f32["recipe_fingerprint"]);
        assert_ne!(other["datasets"][0]["checkpoints"], f32["datasets"][0]["checkpoints"]);
        assert!(number(&other["pairs"][0]["difference"]) > 25.0);
    }
    assert_eq!(compare(&place, "")["engine"], quickest["engine"]);
}

#[test]
fn the_default_goes_on_in_the_arithmetic_that_the_store_has_and_so_do_its_jobs() {
    let place = with_two_datasets();
    place.edit("task/task.toml", "[recipe]\n", "[recipe]\nprecision = \"f32\"\n");
    let first = compare(&place, "");
    place.edit("task/task.toml", "precision = \"f32\"\n", "");
    assert_eq!(
        (compare(&place, "")["datasets"].take(), place.trainings()),
        (first["datasets"].clone(), 2)
    );
    let more = place.json("compare task good.jsonl bad.jsonl --seeds 2 --jobs 2");
    assert_eq!((&more["engine"], place.trainings()), (&"native-1".into(), 4));
}

#[test]
fn a_job_in_bf16_gives_the_bits_of_this_process() {
    let [here, in_jobs] = ["", "--jobs 2"]
        .map(|jobs| compare(&with_two_datasets(), &format!("--precision bf16 {jobs}")));
    assert_eq!(each(&here["datasets"], "checkpoints"), each(&in_jobs["datasets"], "checkpoints"));
}

#[test]
fn runs_in_two_arithmetics_get_two_leaderboards_that_say_so() {
    let place = Place::with_animal_pool("--rows-per-dataset 20 --lr 0.02");
    for precision in ["f32", "bf16"] {
        place.json(&format!("run task --agent random --precision {precision}"));
    }
    assert_eq!(list(&place.json("report")["tasks"]).len(), 2);
    assert!(place.text("report").contains("native-1-bf16-"));
}
