//! The library's public face.

use datapalate::{Error, Experiment, View};
use serde_json::json;

use crate::place::{Place, each};

fn experiment(place: &Place) -> Experiment {
    Experiment::new(place.path("task").display().to_string()).store(place.path("store"))
}

fn backwards(view: &View) -> Result<Vec<usize>, Error> {
    Ok((0..view.pool().len()).rev().collect())
}

#[test]
fn a_selector_is_trained_on_its_first_rows_and_stored_with_the_other_runs() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let study = experiment(&place).seed(7).repeats(2).select("backwards", backwards).unwrap();
    assert_eq!(json!(study), place.json("runs show study-1 --show-paths"));
    assert_eq!(each(&json!(study.runs), "seed"), json!([7, 8]));
    place.json("runs get run-1 --dataset --out d.jsonl");
    let last = Vec::from_iter(place.read_rows("task/pool.jsonl").into_iter().rev().take(20));
    assert_eq!(place.read_rows("d.jsonl"), last);

    let failed = experiment(&place).select("twice", |_| Ok(vec![3, 3])).unwrap();
    let run = &json!(failed)["runs"][0];
    assert!(
        run["failed"] == true && run["ending_cause"].to_string().contains("position 3 comes twice")
    );
    let program =
        datapalate_tasks::sha256(std::fs::read(std::env::current_exe().unwrap()).unwrap());
    assert_eq!(run["program_sha256"], program);
}

#[test]
fn under_rank_its_order_makes_the_groups() {
    let place = Place::with_animal_pool("--rows-per-dataset 20 --protocol rank");
    let study = experiment(&place).select("backwards", backwards).unwrap();
    assert_eq!(study.runs[0].outcome.rank.as_ref().unwrap().groups.len(), 5);
    place.json("runs get run-1 --assignment --out a.csv");
    let group_of = |row: &str| {
        place
            .read("a.csv")
            .lines()
            .find(|line| line.starts_with(row))
            .map(|line| line.chars().last())
    };
    assert_eq!(
        [group_of("399,"), group_of("300,"), group_of("299,")],
        [Some(Some('1')), Some(Some('5')), None]
    );
}
