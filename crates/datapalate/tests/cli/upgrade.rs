//! Stores and task folders that released commits wrote.
//!
//! Each archive in `fixtures` is named after its store format and commit. It holds a store with its
//! weights, the tasks `chat` and `calls`, and `shown.json`, which is what that commit printed of its
//! runs. From format 2 on, run 3 is under `rank` and run 4 is a program's, with a forecast. From
//! format 3 on there are a comparison and a calibration.

use std::process::Command;

use serde_json::{Value, json};

use crate::place::{Place, Ran, in_repository, list};

const FORMAT_1: &str = "format-1-73c6d57";
const FORMAT_2: &str = "format-2-9aaac44";
const FORMAT_3: [&str; 2] = ["format-3-3d4224b", "format-3-307064a"];

/// Later versions may add fields, and change none.
fn keeps(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| {
            keeps(
                now.get(key).unwrap_or_else(|| panic!("{path}.{key}")),
                value,
                &format!("{path}.{key}"),
            )
        }),
        Value::Array(entries) if now.as_array().is_some_and(|now| now.len() == entries.len()) => {
            entries.iter().enumerate().for_each(|(at, value)| keeps(&now[at], value, path))
        }
        Value::Number(then) if now.is_number() => {
            assert!((now.as_f64().unwrap() - then.as_f64().unwrap()).abs() < 1e-9, "{path}")
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

fn unpacked(fixture: &str) -> Place {
    let (place, archive) =
        (Place::new(), format!("crates/datapalate/tests/fixtures/{fixture}.tar.gz"));
    Ran::of(Command::new("tar").args(["-xzf", &in_repository(&archive), "-C"]).arg(place.path("")))
        .ending_with(0);
    place
}

/// Checks that its runs read as they did, and that none of their work is done again.
fn opened(fixture: &str, show: &str) -> Place {
    let place = unpacked(fixture);
    let (trainings, scores) = (place.trainings(), place.count("item_scores"));
    let then: Value = serde_json::from_str(&place.read("shown.json")).unwrap();
    // Summaries and pairs are worked out afresh, with today's intervals.
    keeps(
        &place.json(&format!("runs show run-1 run-2 {show} --show-paths"))["runs"],
        &then["runs"],
        "",
    );
    let leaderboard = place.json("report run-1");
    let (stored, shown) =
        (&then["runs"][0]["target"], &leaderboard["tasks"][0]["agents"][0]["target"]);
    assert_eq!(*shown, json!({"score": stored["score"], "low": null, "high": null}));
    let adapter = place.json("runs get run-1 --adapter --out adapter");
    assert_eq!(adapter["sha256"], then["runs"][0]["checkpoint_sha256"]);
    place.text("report --out page.html --show-items");
    assert!(!place.read("page.html").contains("could not be read"));

    let again = |task: &str, old: &Value| {
        let new = place.json(&format!("run {task} --agent rules"))["runs"][0].take();
        for field in
            ["task_fingerprint", "dataset_sha256", "target_sha256", "checkpoint_sha256", "trial"]
        {
            assert!(!old[field].is_null() && new[field] == old[field], "{field}");
        }
        assert_eq!(place.trainings(), trainings);
        new
    };
    let calls = again("calls", &then["runs"][1]);
    assert_eq!(calls["target"]["soft"]["score"], then["runs"][1]["target"]["soft"]["score"]);
    assert_eq!(place.count("item_scores"), scores);
    // The scorer of `chat` has been mended since, so its stored weights are scored anew.
    again("chat", &then["runs"][0]);
    assert!(place.count("item_scores") > scores);
    place
}

fn with_agents(fixture: &str) -> Place {
    let place = opened(fixture, "run-3 run-4 --trajectory");
    let (trainings, scores) = (place.trainings(), place.count("item_scores"));
    let ranked = place.json("run calls --agent length --protocol rank --eval-repeats 2");
    assert_eq!(
        (list(&ranked["runs"][0]["groups"]).len(), &ranked["runs"][0]["eval_repeats"]),
        (5, &json!(2))
    );
    assert_eq!((place.trainings(), place.count("item_scores")), (trainings, scores));
    assert_eq!(place.json("export run-4 --format chat --out exported")["runs"], json!(["run-4"]));
    assert!(place.read("exported/chat.jsonl").contains("The first four rows."));
    place
}

#[test]
fn format_1_opens_whole_and_its_trials_are_used() {
    opened(FORMAT_1, "");
}

#[test]
fn format_2_opens_whole_and_its_trials_are_used() {
    with_agents(FORMAT_2);
}

#[test]
fn format_3_opens_whole_and_its_trials_are_used() {
    for place in FORMAT_3.map(with_agents) {
        for words in ["id=\"run-4\"", "a.jsonl", "b.jsonl", "The calibration ladder"] {
            assert!(place.read("page.html").contains(words), "{words}");
        }
        let trainings = place.trainings();
        place.json("compare chat a.jsonl b.jsonl --seeds 2");
        place.json("calibrate chat --rungs random,expert --seeds 2");
        assert_eq!(place.trainings(), trainings);
    }
}

#[test]
fn a_store_is_not_upgraded_under_an_older_process() {
    let place = unpacked(FORMAT_3[1]);
    let presence = std::fs::File::create(place.path("store/tmp.lock")).unwrap();
    presence.lock_shared().unwrap();
    assert!(place.run("runs list").ending_with(1).stderr.contains("an older datapalate"));
    presence.unlock().unwrap();
    assert_eq!(list(&place.json("runs list")["runs"]).len(), 4);
}

#[test]
#[ignore = "needs root, to mount a folder read-only"]
fn a_store_that_cannot_be_upgraded_is_still_read() {
    let place = unpacked(FORMAT_3[1]);
    let read_only =
        ["unshare", "--mount", "sh", "-c", r#"mount --bind -o ro store store && exec "$@""#, "sh"];
    let listed = Ran::of(&mut place.command_under(&read_only, "report")).ending_with(0);
    assert!(listed.stdout.contains("length"), "{}", listed.stdout);
    assert_eq!(place.count("pragma_user_version WHERE user_version = 3"), 1);
}
