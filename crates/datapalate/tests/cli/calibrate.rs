//! `calibrate`.

use serde_json::{Value, json};

use crate::place::{Place, animals, each, list, number};

fn mean_and_variance(result: &Value, rung: &str) -> (f64, f64) {
    let rung = list(&result["rungs"]).iter().find(|entry| entry["name"] == rung).unwrap();
    let scores: Vec<f64> = list(&rung["scores"]).iter().map(number).collect();
    let mean = scores.iter().sum::<f64>() / scores.len() as f64;
    (
        mean,
        scores.iter().map(|score| (score - mean).powi(2)).sum::<f64>() / (scores.len() - 1) as f64,
    )
}

#[test]
fn a_labelled_task_climbs_its_ladder_and_resumes() {
    let place = Place::new();
    place.write_rows("eval.jsonl", animals(0..100));
    place.write_rows("pool.jsonl", animals(100..1500));
    place.json(
        "init task --kind chat --pool pool.jsonl --eval eval.jsonl --model model --full \
         --lr 0.02 --corrupt 0.8",
    );
    let part = place.json("calibrate task --rungs expert --seeds 2");
    assert_eq!(
        (&part["separation"], &part["passes"], place.count("trials")),
        (&Value::Null, &json!(false), 2)
    );

    let result = place.json("calibrate task --seeds 3");
    assert_eq!(
        each(&result["rungs"], "name"),
        json!(["base", "worst", "constant", "random", "rules", "audit", "expert"])
    );
    assert_eq!(
        (place.count("trials"), place.count("(SELECT DISTINCT dataset FROM trials)")),
        (19, 19)
    );
    let [(expert, a), (random, b)] =
        ["expert", "random"].map(|rung| mean_and_variance(&result, rung));
    let separation = (expert - random) / ((a + b) / 2.0).sqrt().max(100.0 / 80.0);
    assert!(expert > random && (number(&result["separation"]) - separation).abs() < 1e-9);
    assert!(number(&result["detectable"]) > 0.0);
    // This task is so easy that the expert gets everything right.
    assert_eq!(
        json!([result["saturated"], result["checks"][2]["holds"], result["passes"]]),
        json!([true, false, false])
    );
    assert!(place.text("calibrate task --seeds 3").contains("does not pass"));
    place.refuses("calibrate task --rungs best", "its rungs are base, worst");
}

#[test]
fn without_labels_the_data_is_set_against_degraded_copies() {
    let place = Place::with_animals("--metric likelihood");
    place.refuses("calibrate task", "--data");
    place.write_rows("train.jsonl", animals(100..400));
    let result = place.json("calibrate task --data train.jsonl --seeds 2");
    assert_eq!(
        each(&result["rungs"], "name"),
        json!(["base", "worst", "constant", "degraded", "original"])
    );
    let [worst, degraded, original] =
        ["worst", "degraded", "original"].map(|rung| mean_and_variance(&result, rung).0);
    assert!(
        worst < degraded && degraded < original && number(&result["separation"]) > 0.0,
        "{result}"
    );
}
