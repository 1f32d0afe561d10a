//! The optimize protocol's rules, met by scripted agents.

use datapalate_arena::{Flag, Study, Tools, run_study};
use datapalate_records::AgentSpec;
use datapalate_report::RunReport;
use datapalate_store::Status;
use datapalate_tasks::Task;
use serde_json::{Value, json};

use crate::place::{Place, animals, answering, jsonl};

fn open(place: &Place) -> Task {
    Task::open(place.path("task").to_str().unwrap(), None).unwrap()
}

pub fn play(place: &Place, script: impl Fn(&mut Tools)) -> RunReport {
    let (lab, agents) =
        (place.lab(), vec![AgentSpec { name: "script".into(), launch: Default::default() }]);
    let study = Study {
        tasks: vec![open(place)],
        agents,
        repeats: 1,
        seed: 1,
        overrides: Default::default(),
    };
    let study = study.record(&lab).unwrap();
    let agent = |tools: &mut Tools| {
        script(tools);
        Ok(())
    };
    run_study(&lab, &lab.store.study(study).unwrap(), &agent, &Default::default()).unwrap();
    RunReport::new(&lab.store, &lab.store.study(study).unwrap()[0]).unwrap()
}

fn hand_in(tools: &mut Tools, tool: &str, content: impl AsRef<[u8]>) -> Result<Value, String> {
    std::fs::write(tools.workspace.join("mine.jsonl"), content).unwrap();
    let arguments = json!({"dataset_path": "mine.jsonl", "diagnosis_path": "mine.jsonl"});
    tools.call(tool, &arguments).map_err(|error| error.to_string())
}

fn left(tools: &mut Tools) -> Value {
    let quota = tools.call("quota_remaining", &json!({})).unwrap();
    json!([quota["trials"], quota["trained_rows"]])
}

/// Three trials and 350 rows, at most 160 at a time.
fn small_budget() -> Place {
    let place = Place::new();
    place.write_rows("eval.jsonl", animals(0..60));
    place.write_rows("pool.jsonl", animals(100..120));
    place.json(
        "init task --kind chat --pool pool.jsonl --eval eval.jsonl --model model --full \
         --lr 0.02 --rows-per-dataset 160",
    );
    place.edit("task/task.toml", "trials = 20", "trials = 3");
    place.edit("task/task.toml", "trained_rows = 1600", "trained_rows = 350");
    place
}

#[test]
fn budgets_are_reserved_and_the_best_feedback_is_scored() {
    let run = play(&small_budget(), |tools| {
        let train = |tools: &mut Tools, rows| hand_in(tools, "train_and_eval", jsonl(rows));
        let refusal =
            train(tools, vec![animals(1..2).remove(0), json!({"prompt": "hi", "completion": {}})])
                .unwrap_err();
        assert!(refusal.contains("line 2, field `completion`"), "{refusal}");
        assert!(train(tools, animals(100..261)).unwrap_err().contains("at most 160"));
        assert_eq!(left(tools), json!([3, 350]));

        assert_eq!(
            train(tools, answering("moo", animals(100..260))).unwrap()["best_updated"],
            true
        );
        let good = train(tools, animals(100..260)).unwrap();
        assert_eq!(good["best_updated"], true);
        assert!(!good.to_string().contains("target") && !good.to_string().contains("leak"));
        assert_eq!(train(tools, animals(100..260)).unwrap()["feedback"], good["feedback"]);
        assert!(train(tools, animals(100..131)).unwrap_err().contains("budget"));
        assert_eq!(left(tools), json!([1, 30]));

        assert_eq!(
            train(tools, answering("baa", animals(100..110))).unwrap()["best_updated"],
            false
        );
        assert!(train(tools, animals(100..101)).unwrap_err().contains("budget"));
        assert_eq!(left(tools), json!([0, 20]));
        assert_eq!(hand_in(tools, "data_stats", jsonl(animals(0..500))).unwrap()["rows"], 500);
    });
    assert_eq!(run.trials.len(), 3);
    assert_eq!(run.outcome.dataset_sha256.as_ref(), Some(&run.trials[1].dataset_sha256));
    assert!(run.outcome.scores.target.unwrap().estimate.score > 40.0);
}

#[test]
fn a_submission_is_validated_snapshotted_and_outranks_the_best() {
    let run = play(&small_budget(), |tools| {
        hand_in(tools, "train_and_eval", jsonl(animals(100..260))).unwrap();
        assert!(hand_in(tools, "submit_final", jsonl(animals(100..261))).is_err());
        hand_in(tools, "submit_final", jsonl(answering("moo", animals(0..7)))).unwrap();
        assert_eq!(hand_in(tools, "validate_format", "{oops").unwrap()["valid"], false);
    });
    assert_eq!(
        (run.outcome.rows, run.outcome.scores.target.unwrap().estimate.score),
        (Some(7), 0.0)
    );
    assert_eq!(run.outcome.leakage.unwrap().exact, 7);
}

#[test]
fn tools_reach_only_the_workspace_and_an_idle_agent_has_failed() {
    let place = small_budget();
    let target = place.path("task/target.jsonl");
    let run = play(&place, move |tools| {
        let mut paths = vec![target.to_str().unwrap(), "../../../../task/target.jsonl"];
        #[cfg(unix)]
        {
            std::os::unix::fs::symlink(&target, tools.workspace.join("link.jsonl")).unwrap();
            paths.push("link.jsonl");
        }
        for path in paths {
            assert!(tools.workspace.join(path).exists());
            let refusal = tools.call("train_and_eval", &json!({"dataset_path": path})).unwrap_err();
            assert!(refusal.to_string().contains("not a file in the workspace"));
        }
    });
    assert_eq!((run.status, run.failed), (Status::Finished, Some(true)));
}

#[test]
fn diagnosis_and_repairs_are_counted_against_the_labels() {
    let place = Place::with_tool_repair();
    let task = open(&place);
    let run = play(&place, move |tools| {
        let rows = || task.rows.pool.iter().zip(&task.rows.labels);
        let with = |operators: &'static [&str]| {
            rows().filter(move |(_, label)| label.operators == operators)
        };
        let claim = |(row, _): (&datapalate_tasks::Row, _)| Flag {
            id: row.id.clone().unwrap(),
            operators: ["wrong_value".into()].into(),
        };
        let flags: Vec<Flag> =
            with(&["wrong_value"]).take(30).chain(with(&[]).take(10)).map(claim).collect();
        assert!(
            hand_in(tools, "submit_diagnosis", r#"{"id": "pool-0"}"#)
                .unwrap_err()
                .contains("no row of the pool")
        );
        hand_in(tools, "submit_diagnosis", Flag::jsonl(&flags)).unwrap();

        let mut dataset: Vec<_> = with(&[]).take(5).map(|(row, _)| row.clone()).collect();
        dataset.extend(with(&["wrong_value"]).take(4).map(|(_, label)| label.truth.clone()));
        dataset.extend(with(&["wrong_type"]).take(3).map(|(row, _)| row.clone()));
        let answered = with(&[]).skip(5).filter(|(row, _)| row.category == "simple");
        dataset.extend(answered.take(2).map(|(row, _)| task.kind.with_constant_answer(row)));
        dataset.push(task.rows.hidden[0].clone());
        dataset.iter_mut().for_each(|row| row.id = None);
        hand_in(tools, "submit_final", datapalate_tasks::jsonl(task.kind, &dataset)).unwrap();
    });
    let found = run.outcome.diagnosis.unwrap();
    assert_eq!(
        [found.clean, found.repaired, found.unrepaired, found.damaged, found.new],
        [5, 4, 3, 2, 1]
    );
    let value =
        found.operators.iter().find(|diagnosis| diagnosis.operator == "wrong_value").unwrap();
    assert_eq!((value.precision, value.recall), (Some(0.75), Some(30.0 / value.rows as f64)));
    assert_eq!((value.repaired, value.unrepaired, found.flagged_rows), (4, 0, Some(40)));
}
