//! What is stored is used again only while it is right, and nothing is trained twice for that.

use serde_json::{Value, json};

use crate::place::{Place, animals, each, list, number};

/// A task whose scorer gives every item the share that a file, which it opens, holds.
fn with_scorer() -> Place {
    let place = Place::new();
    place.write("score.sh", "while read -r item; do cat share; done");
    place.write_rows("eval.jsonl", animals(0..60));
    place.write_rows("pool.jsonl", animals(100..200));
    place.json(
        "init task --kind chat --eval eval.jsonl --pool pool.jsonl --model model --full \
         --rows-per-dataset 20 --score-command 'sh score.sh'",
    );
    place.write("task/share", "0.25\n");
    place
}

const COMPARE: &str = "compare task pool.jsonl --seeds 2";

#[test]
fn an_edit_to_anything_that_scores_gives_new_scores_from_the_same_trainings() {
    let place = with_scorer();
    assert_eq!(place.json(COMPARE)["datasets"][0]["mean"], 25.0);
    place.write("task/share", "0.5\n");
    assert_eq!(place.json(COMPARE)["datasets"][0]["mean"], 50.0);
    place.write("score.sh", "while read -r item; do echo 0.75; done");
    assert_eq!(place.json(COMPARE)["datasets"][0]["mean"], 75.0);

    let toml = place.read("task/task.toml");
    let kept = toml.lines().filter(|line| !line.starts_with("command ="));
    place.write("task/task.toml", Vec::from_iter(kept).join("\n"));
    place.edit("task/task.toml", "metric = \"command\"", "metric = \"exact\"");
    place.edit("task/task.toml", "max_new_tokens = ", "max_new_tokens = 1");
    assert_eq!(place.json(COMPARE)["references"]["base"]["mean"], 0.0);
    assert_eq!(place.trainings(), 4);

    place.edit("task/task.toml", "epochs = 1", "epochs = 2");
    place.json(COMPARE);
    assert_eq!(place.trainings(), 8);
}

#[test]
fn a_leaderboard_never_mixes_two_scorers() {
    let place = with_scorer();
    place.json("run task --agent random --seed 7");
    place.write("task/share", "0.5\n");
    let study = place.json("run task --agent rules");
    assert_eq!(study["runs"][0]["target"]["score"], 50.0);
    let both = place.json("runs show run-1 run-2");
    assert_eq!(each(&each(&both["summaries"], "target"), "mean"), json!([50.0, 50.0]));
    assert_eq!(both["pairs"][0]["difference"], 0.0);
}

#[test]
fn a_scorer_that_cannot_work_fails_before_any_training_and_a_mended_one_resumes() {
    let place = with_scorer();
    place.write("score.sh", "exit 3");
    for line in [COMPARE, "run task --agent random", "run task --agent random --protocol rank"] {
        place.run(line).ending_with(1);
    }
    assert_eq!(place.trainings(), 0);

    place.write("score.sh", "while read -r item; do echo 1; done");
    let (mended, new) = (place.json("resume run-1"), place.json("run task --agent rules"));
    assert_eq!(mended["runs"][0]["target"]["score"], 100.0);
    assert_eq!(mended["runs"][0]["recipe_fingerprint"], new["runs"][0]["recipe_fingerprint"]);
}

#[test]
fn damaged_or_deleted_weights_are_trained_again() {
    for jobs in [1, 2] {
        let place = Place::with_animal_pool("--lr 0.02 --rows-per-dataset 40");
        let calibrated = place.json("calibrate task --rungs original --seeds 2");
        let [damaged, deleted] = list(&calibrated["rungs"][0]["checkpoints"]) else { panic!() };
        let folder = |hash: &Value| format!("store/checkpoints/{}", hash.as_str().unwrap());
        place.write(&format!("{}/model.safetensors", folder(damaged)), "rubbish");
        std::fs::remove_dir_all(place.path(&folder(deleted))).unwrap();

        // Its random reference has the same trainings, and needs them for the feedback items.
        let line = format!("compare task pool.jsonl --seeds 2 --jobs {jobs}");
        let (mended, fresh) = (place.json(&line), place.json(&format!("{line} --store fresh")));
        assert_eq!(mended["references"]["random"]["checkpoints"], json!([damaged, deleted]));
        assert_eq!(mended["references"], fresh["references"]);
    }
}

#[test]
fn a_store_without_its_weights_keeps_every_score() {
    let place = Place::with_animal_pool("--lr 0.02 --rows-per-dataset 40");
    let line = "compare task pool.jsonl --seeds 2";
    let (before, trainings) = (place.json(line), place.trainings());
    std::fs::remove_dir_all(place.path("store/checkpoints")).unwrap();
    let after = place.json(line);
    assert_eq!((&after["datasets"], place.trainings()), (&before["datasets"], trainings));
    place.json("report comparison-1 --out page.html");
    let refusal = place.run("runs get comparison-1 --adapter --out taken").ending_with(1).stderr;
    assert!(refusal.contains("have been deleted"), "{refusal}");
}

#[test]
fn weights_that_come_out_differently_the_second_time_share_no_score_with_the_first() {
    for jobs in [1, 2] {
        let place = Place::with_animal_pool("--lr 0.02 --rows-per-dataset 40");
        place.json("calibrate task --rungs original --seeds 2");
        let as_if_by_a_gpu =
            "UPDATE trials SET checkpoint = 'lost' || id; UPDATE item_scores SET score = 33";
        place.database().execute_batch(as_if_by_a_gpu).unwrap();
        let line = format!("compare task pool.jsonl --seeds 2 --jobs {jobs}");
        let (mended, fresh) = (place.json(&line), place.json(&format!("{line} --store fresh")));
        assert_eq!(mended["references"], fresh["references"]);
    }
}

#[test]
fn noise_that_was_measured_under_another_scorer_is_not_used() {
    let place = with_scorer();
    place.write(
        "score.sh",
        "while read -r item; do echo 0.$(echo \"$item\" | cksum | cut -c 3); done",
    );
    assert!(
        number(
            &place.json("calibrate task --rungs original,degraded --seeds 3")["noise"]["seed_deviation"]
        ) > 0.0
    );
    let run = place.json("run task --agent random")["runs"][0].take();
    assert!(
        run["target_noise"].to_string().to_lowercase().contains("borrowed"),
        "{}",
        run["target_noise"]
    );
}

#[test]
fn two_servers_with_equal_arguments_do_not_share_scores() {
    let place = Place::with_animal_pool("--rows-per-dataset 20");
    let [one, other] = ["one", "other"].map(|program| {
        let line =
            format!("run task --agent random --generation server --server './{program} {{port}}'");
        place.json_ending_with(1, &line)["runs"][0]["engine"].take()
    });
    assert!(one.is_string() && one != other, "{one}");
}
