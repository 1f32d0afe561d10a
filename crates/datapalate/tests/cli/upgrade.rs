//! What an earlier version wrote, with what it printed of it.

use serde_json::{Value, json};

use crate::place::{Place, in_repository};

/// Later versions may add fields, and change none.
fn keeps(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => fields.iter().for_each(|(key, own)| {
            keeps(
                now.get(key).unwrap_or_else(|| panic!("{path}.{key}")),
                own,
                &format!("{path}.{key}"),
            )
        }),
        Value::Array(entries) if now.as_array().is_some_and(|now| now.len() == entries.len()) => {
            entries.iter().enumerate().for_each(|(at, own)| keeps(&now[at], own, path))
        }
        Value::Number(then) if now.is_number() => {
            assert!((now.as_f64().unwrap() - then.as_f64().unwrap()).abs() < 1e-9, "{path}")
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

/// A place with the fixture's store and task, whose first run reads as it did then.
fn opened(format: u32, show: &str) -> Place {
    let fixture = in_repository(&format!("crates/datapalate/tests/fixtures/format-{format}"));
    let (place, read) =
        (Place::new(), |name: &str| std::fs::read_to_string(format!("{fixture}/{name}")).unwrap());
    for (from, to) in [("files", "store/files"), ("task", "task")] {
        for file in std::fs::read_dir(format!("{fixture}/{from}")).unwrap() {
            let name = file.unwrap().file_name().into_string().unwrap();
            place.write(&format!("{to}/{name}"), read(&format!("{from}/{name}")));
        }
    }
    place
        .database()
        .execute_batch(&format!("PRAGMA foreign_keys = OFF; {}", read("store.sql")))
        .unwrap();

    let mut then: Value = serde_json::from_str(&read("shown.json")).unwrap();
    // Pairs are worked out afresh, and these runs do not record the noise of their one seed.
    for pair in then.get_mut("pairs").and_then(Value::as_array_mut).into_iter().flatten() {
        ["low", "high", "p_value", "distinguishable"]
            .iter()
            .for_each(|field| pair[field] = Value::Null);
    }
    keeps(&place.json(show), &then, "");
    let leaderboard = place.json("report run-1");
    let (stored, shown) =
        (&then["runs"][0]["target"], &leaderboard["tasks"][0]["agents"][0]["target"]);
    assert_eq!(*shown, json!({"score": stored["score"], "low": null, "high": null}));
    let (got, old) = (place.json("runs get run-1 --dataset --out d.jsonl"), &then["runs"][0]);
    assert_eq!(got["sha256"], old["dataset_sha256"]);

    place.text("report --out page.html");
    assert!(!place.read("page.html").contains("could not be read"));

    let new = &place.json("run task --agent rules")["runs"][0];
    for field in ["task_fingerprint", "dataset_sha256", "target_sha256"] {
        assert!(old[field].is_string() && new[field] == old[field], "{field}");
    }
    place
}

#[test]
fn a_store_and_a_task_of_format_1_open_whole() {
    opened(1, "runs show run-1");
}

/// It also has a trajectory, a forecast, forward passes, a comparison and a calibration.
#[test]
fn a_store_and_a_task_of_format_3_open_whole() {
    let place = opened(3, "runs show study-1 --trajectory");
    let page = place.read("page.html");
    for words in ["id=\"run-2\"", "a.jsonl", "b.jsonl", "The calibration ladder"] {
        assert!(page.contains(words), "{words}");
    }
    // The fixture leaves out the workspaces, where a program finds its task.
    place.write("store/runs/run-2/workspace/TASK.md", "Choose rows.");
    assert_eq!(place.json("export run-2 --format chat --out exported")["runs"], json!(["run-2"]));
    assert!(place.read("exported/chat.jsonl").contains("The first four rows."));
}
