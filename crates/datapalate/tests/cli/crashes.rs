//! Kills, a full disk, a damaged cache, and runs side by side: none may change or lose a result.

use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rand::RngExt;
use serde_json::{Value, json};

use crate::place::{Place, Ran, each, list, until};

const KILLS: usize = 50;
const RUN: &str = "run task --agent 'cmd:sh agent.sh' --agent rules";
/// It spends its whole budget of trials, so one that were charged twice would be missed.
const AGENT: &str = r#"
set -e
datapalate tool model_loss '{"dataset_path": "pool.jsonl", "output_path": "losses.jsonl"}'
for first in 1 11 21; do
    tail -n +$first pool.jsonl | head -n 24 > d.jsonl
    datapalate tool train_and_eval '{"dataset_path": "d.jsonl"}'
done
"#;

/// With LoRA on the top layer alone, so that the cache is in use.
fn place() -> Place {
    let place = Place::new();
    place.write_rows("eval.jsonl", crate::place::animals(0..60));
    place.write_rows("pool.jsonl", crate::place::animals(100..180));
    place.json(
        "init task --kind chat --pool pool.jsonl --eval eval.jsonl --model model --layers top-1 --lr 0.02 \
         --metric likelihood --corrupt 0.5 --rows-per-dataset 24",
    );
    place.edit("task/task.toml", "trials = 20", "trials = 3");
    place.write("agent.sh", AGENT);
    place
}

/// All of a study that must not depend on how it went.
fn results(study: &Value) -> Value {
    let of_run = |run: &Value| {
        let fields = [
            "status",
            "ending",
            "trials",
            "feedback",
            "target",
            "references",
            "diagnosis",
            "checkpoint_sha256",
            "signals",
        ];
        json!([
            Value::from_iter(fields.map(|field| run[field].clone())),
            run["spent"]["model_tokens"]
        ])
    };
    list(&study["runs"]).iter().map(of_run).collect()
}

/// As from a terminal: tests that run in the background would pass on a deafness to Ctrl-C.
fn start(place: &Place, line: &str) -> Child {
    let mut command = place.command_under(&["env", "--default-signal=INT"], line);
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// What finishes the study, whether or not it had been recorded.
fn going_on<'a>(place: &Place, run: &'a str) -> &'a str {
    if list(&place.json("runs list")["runs"]).is_empty() { run } else { "resume study-1" }
}

fn checkpoints_in(place: &Place) -> usize {
    std::fs::read_dir(place.path("store/checkpoints")).map_or(0, Iterator::count)
}

fn trial_ids(place: &Place) -> Vec<(i64, Option<String>)> {
    let database = place.database();
    let mut query = database.prepare("SELECT id, checkpoint FROM trials ORDER BY id").unwrap();
    query.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_study_that_is_killed_at_fifty_seeded_points_ends_as_an_undisturbed_one() {
    let (place, clock) = (place(), Instant::now());
    let undisturbed = results(&place.json(RUN));
    let (whole, trials) = (clock.elapsed(), place.count("trials"));
    let checkpoints = checkpoints_in(&place);
    let (mut rng, mut kills, mut reached) =
        (datapalate_tasks::rng("kills", &[]), 0, std::collections::BTreeSet::new());
    while kills < KILLS {
        ["store", "cache"]
            .iter()
            .for_each(|name| std::fs::remove_dir_all(place.path(name)).unwrap());
        let (mut line, mut kept) = (RUN, Vec::new());
        // Each store is killed again and again, until its study is through.
        while kills < KILLS {
            let mut child = start(&place, line);
            // A point is a count of checkpoints and a delay, so that a busy machine gets as far.
            let count = rng.random_range(0..checkpoints);
            until("the study has come so far", || checkpoints_in(&place) >= count);
            std::thread::sleep(whole.mul_f64(rng.random_range(0.0..0.3)));
            let signal = if kills % 5 == 0 { "INT" } else { "KILL" };
            Command::new("sh")
                .args(["-c", &format!("kill -{signal} {}", child.id())])
                .status()
                .unwrap();
            if let Some(status) = child.wait().unwrap().code() {
                assert_eq!(status, 0, "{}", place.text("runs show study-1"));
                break;
            }
            (kills, line) = (kills + 1, going_on(&place, RUN));
            let now = trial_ids(&place);
            assert!(now.starts_with(&kept), "a finished trial was lost");
            reached.insert(now.len());
            kept = now;
        }
        assert_eq!(results(&place.json(going_on(&place, RUN))), undisturbed);
        assert_eq!((place.count("trials"), place.count("submissions")), (trials, 4));
        assert_eq!(std::fs::read_dir(place.path("store/tmp")).unwrap().count(), 0);
    }
    assert!(reached.len() >= 4, "the kills fell too close together: {reached:?}");
}

#[test]
fn runs_share_a_store_and_a_cache_at_once_and_a_damaged_entry_is_rebuilt() {
    let place = place();
    let alone = results(&place.json(&format!("{RUN} --store alone")));
    let cache = place.json("cache list");
    assert!(cache["entries"].as_u64() > Some(60) && cache["bytes"].as_u64() > Some(0));

    let entries = Vec::from_iter(
        std::fs::read_dir(cache["folder"].as_str().unwrap())
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    let whole = Vec::from_iter(entries.iter().map(|path| std::fs::read(path).unwrap()));
    for (at, (path, bytes)) in entries.iter().zip(&whole).enumerate() {
        let flipped =
            Vec::from_iter(bytes.iter().enumerate().map(|(at, byte)| byte ^ u8::from(at == 3)));
        std::fs::write(path, if at % 2 == 0 { &flipped } else { &bytes[..10] }).unwrap();
    }
    let children = [RUN; 3].map(|line| start(&place, line));
    for mut child in children {
        assert!(child.wait().unwrap().success(), "{}", place.text("runs list"));
    }
    for study in 1..=3 {
        assert_eq!(results(&place.json(&format!("runs show study-{study}"))), alone);
    }
    assert!(entries.iter().zip(&whole).all(|(path, bytes)| std::fs::read(path).unwrap() == *bytes));

    place.write("cache/activations/mine.txt", "Not an entry.");
    assert_eq!(place.json("cache clear")["entries"], cache["entries"]);
    assert_eq!(
        (&place.json("cache list")["entries"], place.read("cache/activations/mine.txt").len()),
        (&json!(0), 13)
    );
}

#[test]
fn a_full_disk_loses_nothing_and_is_never_a_score() {
    let place = place();
    // The sandbox needs a second user, which the namespace below lacks.
    let run = format!("{RUN} --no-sandbox");
    let undisturbed = results(&place.json(&run));
    let used = Ran::of(Command::new("du").arg("-sk").arg(place.path("store"))).stdout;
    let used: usize = used.split_whitespace().next().unwrap().parse().unwrap();
    // In a namespace of its own, the store and the cache lie on a disk that fills up part of the way.
    let script = r#"
        mount -t tmpfs -o "size=$1k" none disk || exit
        shift; export DATAPALATE_CACHE=disk/cache DATAPALATE_CACHE_GB=0.00004
        "$@" --store disk/store; status=$?
        cp -r disk/store store; exit $status"#;
    place.write("disk/.keep", "");
    let mut failures = 0;
    for tenths in 1..10 {
        std::fs::remove_dir_all(place.path("store")).unwrap();
        let size = (used * tenths / 10).to_string();
        let mut command =
            place.command_under(&["unshare", "-rm", "sh", "-c", script, "sh", &size], &run);
        let Ran { status, stdout, stderr } = Ran::of(&mut command);
        let said = (stdout + &stderr).to_lowercase();
        assert!(
            status == 0 || (status == 1 && (said.contains("space") || said.contains("disk"))),
            "{status}: {said}"
        );
        failures += status;
        let study = place.json(going_on(&place, &run));
        assert_eq!(results(&study), undisturbed, "at {tenths} tenths: {said}");
        assert_eq!(each(&study["runs"], "id"), json!(["run-1", "run-2"]));
    }
    assert!(failures >= 6, "the disk was full only {failures} times");
}
