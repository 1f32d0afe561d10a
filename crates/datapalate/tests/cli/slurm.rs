//! `--executor slurm`, on the real Slurm that `.ci/slurm` starts.

use std::process::{Child, Command};

use serde_json::Value;

use crate::jobs::{COMPARE, begin, is_running, started, undisturbed, with_gated_jobs};
use crate::place::{Place, Ran, until, variable};

fn cluster(settings: &str) -> Place {
    // Never a cluster that someone else's work is on.
    assert_eq!(variable("SLURM_CONF"), variable("DATAPALATE_TEST_SLURM_CONF"));
    let place = with_gated_jobs(&format!(
        "executor = \"slurm\"\n[slurm]\npartition = \"low\"\ntime = \"5\"\n{settings}"
    ));
    in_f32(&place, "task");
    place
}

/// A cluster's default is not that of a machine with bf16, whose results these are held against.
fn in_f32(place: &Place, task: &str) {
    place.edit(&format!("{task}/task.toml"), "[recipe]\n", "[recipe]\nprecision = \"f32\"\n");
}

fn shell(line: &str) -> String {
    Ran::of(Command::new("sh").args(["-c", line])).ending_with(0).stdout
}

/// The ids of the jobs that have not ended.
fn queued() -> Vec<String> {
    shell("squeue --noheader --format=%i --sort=i").lines().map(String::from).collect()
}

fn result(coordinator: Child) -> (Value, String) {
    let printed = coordinator.wait_with_output().unwrap();
    (serde_json::from_slice(&printed.stdout).unwrap(), String::from_utf8(printed.stderr).unwrap())
}

#[test]
#[ignore = "needs .ci/slurm"]
fn a_restarted_coordinator_finds_its_jobs_and_they_never_write_the_store() {
    let place = cluster("flags = [\"--comment=two words\"]");
    let mut first = begin(&place, COMPARE);
    until("three jobs run", || started(&place).len() == 3);
    assert_eq!(shell("squeue --noheader --format='%P %l %k'"), "low 5:00 two words\n".repeat(3));
    first.kill().and_then(|()| first.wait()).unwrap();

    let mut second = begin(&place, COMPARE);
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(second.stderr.take().unwrap()));
    assert_eq!(
        lines
            .by_ref()
            .flatten()
            .filter(|line| line.contains("already in the queue"))
            .take(3)
            .count(),
        3
    );
    second.kill().and_then(|()| second.wait()).unwrap();

    place.write("go", "");
    until("the jobs have ended", || queued().is_empty());
    assert_eq!(
        (place.count("trials WHERE checkpoint NOT NULL"), place.count("evaluations")),
        (0, 0)
    );
    assert_eq!(place.json(COMPARE), undisturbed(&place, COMPARE));
    assert_eq!(started(&place).len(), 3);
}

#[test]
#[ignore = "needs .ci/slurm"]
fn cancelled_pre_empted_and_timed_out_jobs_are_tried_again() {
    let place = cluster("retries = 3");
    let coordinator = begin(&place, COMPARE);
    until("three jobs run", || started(&place).len() == 3);
    shell(&format!("scancel {}", queued()[0]));
    until("one has started again", || started(&place).len() == 4);
    shell(&format!("scontrol update JobId={} TimeLimit=-5", queued()[0]));
    until("another has started again", || started(&place).len() == 5);
    shell("sbatch --partition=high --cpus-per-task=4 --output=/dev/null --wrap=true");
    until("all have started again", || started(&place).len() == 8);
    place.write("go", "");
    let (found, said) = result(coordinator);
    assert!(
        ["was cancelled", "reached the config's `time`", "was pre-empted"]
            .iter()
            .all(|cause| said.contains(cause)),
        "{said}"
    );
    assert_eq!(found, undisturbed(&place, COMPARE));
}

#[test]
#[ignore = "needs .ci/slurm"]
fn retries_are_bounded_and_a_run_goes_on_where_it_was_recorded() {
    let place = cluster("retries = 1");
    place.write_rows("pool.jsonl", crate::place::animals(100..200));
    place.json("init pooled --kind chat --pool pool.jsonl --eval eval.jsonl --model model --rows-per-dataset 8");
    in_f32(&place, "pooled");
    place.edit("config/datapalate/config.toml", "executor = \"slurm\"", "");
    // One at a time, so that the agent's trial comes before the random reference's.
    let coordinator = begin(&place, "run pooled --agent random --executor slurm --jobs 1");
    for attempt in 1..=2 {
        until("the agent's trial runs", || started(&place).len() == attempt);
        shell(&format!("scancel {}", queued()[0]));
    }
    until("the other trials go on", || started(&place).len() == 3);
    place.write("go", "");
    let run = &result(coordinator).0["runs"][0];
    assert!(
        run["status"] == "unscored" && run["cause"].as_str().unwrap().contains("attempt 2 of 2"),
        "{run}"
    );
    assert_eq!(place.count("submissions"), 0);

    let earlier = started(&place).len();
    assert_eq!(
        place.json("resume run-1")["runs"][0]["target"],
        undisturbed(&place, "run pooled --agent random")["runs"][0]["target"]
    );
    assert!(started(&place).len() > earlier + 2);
}

#[test]
#[ignore = "needs .ci/slurm"]
fn ctrl_c_cancels_our_jobs_and_no_others() {
    let place = cluster("");
    let other = shell("sbatch --parsable --hold --output=/dev/null --wrap=true");
    let mut coordinator = begin(&place, COMPARE);
    until("three jobs run", || started(&place).len() == 3);
    shell(&format!("kill -INT {}", coordinator.id()));
    assert!(!coordinator.wait().unwrap().success());
    until("only the other is left", || queued() == [other.trim()]);
    assert!(!started(&place).iter().any(|process| is_running(process)));
    shell(&format!("scancel {other}"));
}

#[test]
#[ignore = "needs .ci/slurm"]
fn what_slurm_refuses_or_a_job_fails_at_is_not_tried_again() {
    let place = cluster("gpus = 2");
    place.write("go", "");
    assert!(place.run(COMPARE).ending_with(1).stderr.contains("Invalid generic resource"));
    place.edit("config/datapalate/config.toml", "gpus = 2", "");
    place.edit("task/task.toml", "learning_rate = 0.02", "learning_rate = 1e30");
    assert!(place.run(COMPARE).ending_with(1).stderr.contains("diverged"));
    assert_eq!(started(&place).len(), 3);
}

#[test]
#[ignore = "needs .ci/slurm"]
fn a_job_that_can_never_start_fails_with_slurms_reason_and_a_gpu_is_asked_for_if_needed() {
    let place = cluster("");
    place.edit("config/datapalate/config.toml", "\"low\"", "\"brief\"");
    let said = place.run(COMPARE).ending_with(1).stderr;
    assert!(said.contains("can never start, for Slurm's reason Partition"), "{said}");
    until("the jobs are cancelled", || queued().is_empty());

    place.edit("task/task.toml", "[recipe]\n", "[recipe]\nengine = \"torch\"\nneeds_gpu = true\n");
    assert!(place.run(COMPARE).ending_with(1).stderr.contains("Invalid generic resource"));
}
