//! `--jobs`, and what jobs on any executor have in common.

use std::process::{Child, Stdio};

use serde_json::Value;

use crate::place::{Place, animals, answering, until};

pub const COMPARE: &str = "compare task good.jsonl bad.jsonl --seeds 1";

/// Jobs note their process in `started`, and then wait for the file `go`.
pub fn with_gated_jobs(more_config: &str) -> Place {
    let place = Place::with_animals("");
    place.write_rows("good.jsonl", animals(100..140));
    place.write_rows("bad.jsonl", answering("meow", animals(100..140)));
    let wait = "echo $$ >> started; for _ in $(seq 1800); do [ -e go ] || sleep 0.1; done";
    let program = place.write_script(
        "gated",
        &format!(r#"{wait}; exec {} "$@""#, env!("CARGO_BIN_EXE_datapalate")),
    );
    place.write("config/datapalate/config.toml", format!("program = {program:?}\n{more_config}"));
    place.write("started", "");
    place
}

pub fn started(place: &Place) -> Vec<String> {
    place.read("started").lines().map(String::from).collect()
}

pub fn begin(place: &Place, line: &str) -> Child {
    place
        .command(&format!("{line} --json"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// What one process gets, in a store of its own. Its report is named as if it lay in the usual one.
pub fn undisturbed(place: &Place, line: &str) -> Value {
    let mut found = place.json(&format!("{line} --store alone --executor local --jobs 1"));
    let page = found["report"].as_str().unwrap().rsplit('/').next().unwrap();
    found["report"] = place.path("store/reports").join(page).to_str().into();
    found
}

pub fn is_running(process: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
}

#[test]
fn jobs_give_the_scores_of_one_process_and_no_more_run_than_are_allowed() {
    let place = with_gated_jobs("jobs = 2");
    let coordinator = begin(&place, COMPARE);
    until("two jobs have started", || started(&place).len() >= 2);
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(started(&place).len(), 2);
    place.write("go", "");
    let found: Value =
        serde_json::from_slice(&coordinator.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(found, undisturbed(&place, COMPARE));
    assert_eq!(place.json(COMPARE), found);
    assert_eq!(started(&place).len(), 3);
    assert_eq!(
        std::fs::read_dir(place.path("store/jobs")).unwrap().count(),
        1,
        "only the locks are left"
    );
}

#[test]
fn a_ranked_run_with_repeats_is_the_same_in_jobs() {
    let place = Place::with_animal_pool("--protocol rank --rows-per-dataset 12 --lr 0.02");
    place.edit("task/task.toml", "temperature = 0.0", "temperature = 1.0");
    let line = "run task --agent length --eval-repeats 2";
    let [a, b] = [place.json(&format!("{line} --jobs 3")), undisturbed(&place, line)];
    for field in ["groups", "references", "checkpoint_sha256"] {
        assert!(
            a["runs"][0][field] == b["runs"][0][field] && !a["runs"][0][field].is_null(),
            "{field}"
        );
    }
}

#[test]
fn jobs_end_with_their_coordinator() {
    let place = with_gated_jobs("jobs = 2");
    let mut coordinator = begin(&place, COMPARE);
    until("two jobs have started", || started(&place).len() == 2);
    coordinator.kill().and_then(|()| coordinator.wait()).unwrap();
    until("they have ended", || !started(&place).iter().any(|process| is_running(process)));
}

#[test]
fn a_job_that_fails_gives_its_cause_and_the_others_are_kept() {
    let place = with_gated_jobs("jobs = 2");
    place.write("go", "");
    place.edit("task/task.toml", "learning_rate = 0.02", "learning_rate = 1e30");
    let ran = place.run(COMPARE).ending_with(1);
    assert!(ran.stderr.contains("diverged"), "{}", ran.stderr);
    assert_eq!(
        (started(&place).len(), place.count("trials"), place.count("evaluations")),
        (3, 1, 2)
    );
}

#[test]
fn a_job_refuses_a_task_that_has_changed_under_it() {
    let place = with_gated_jobs("jobs = 3");
    let coordinator = begin(&place, COMPARE);
    until("the jobs have started", || started(&place).len() == 3);
    place.edit("task/task.toml", "learning_rate = 0.02", "learning_rate = 0.03");
    place.write("go", "");
    let printed = coordinator.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&printed.stderr).contains("must share the same files"));
    assert_eq!(place.count("evaluations"), 0);
}

#[test]
fn a_faulty_config_is_named() {
    let place = with_gated_jobs("[slurm]\npartion = \"gpu\"");
    place.refuses(COMPARE, "unknown field `partion`");
    place.write("other.toml", "jobs = 0");
    place.refuses(&format!("{COMPARE} --config other.toml"), "other.toml: `jobs` must be");
    place.refuses(&format!("{COMPARE} --config none.toml"), "none.toml");
}
