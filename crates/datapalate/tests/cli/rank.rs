//! The `rank` protocol, on a pool whose rows' worth is known.

use serde_json::{Value, json};

use crate::place::{Place, animals, answering, each, in_repository, list, number};

const SIZE: usize = 96;

/// Rows 0 to 499 are right, and rows 500 to 899 answer "moo".
fn place() -> Place {
    let place = Place::new();
    place.write_rows("eval.jsonl", animals(0..100));
    place.write_rows(
        "pool.jsonl",
        [animals(100..600), answering("moo", animals(600..1000))].concat(),
    );
    place.json(&format!(
        "init task --kind chat --pool pool.jsonl --eval eval.jsonl --model model --full --lr 0.02 \
         --protocol rank --rows-per-dataset {SIZE}"
    ));
    place.json("tasks export task --out export");
    place
}

/// The lines of an assignment in which each group has so many right rows.
fn lines(place: &Place, right: [usize; 5]) -> Vec<String> {
    let pool = place.read_rows("export/pool.jsonl");
    let is_wrong = |index: &usize| pool[*index].to_string().contains("moo");
    let (mut good, mut bad) =
        ((0..pool.len()).filter(|at| !is_wrong(at)), (0..pool.len()).filter(is_wrong));
    let mut lines = Vec::new();
    for (count, group) in right.into_iter().zip(1..) {
        let rows = good.by_ref().take(count).chain(bad.by_ref().take(SIZE - count));
        lines.extend(rows.map(|index| format!("{index},{},{group}", pool[index]["meta_index"])));
    }
    lines
}

fn write(place: &Place, name: &str, lines: &[String]) {
    place.write(name, format!("index,meta_index,group_id\n{}\n", lines.join("\n")));
}

#[test]
fn a_ready_made_assignment_is_trained_scored_and_written_in_the_published_layout() {
    let place = place();
    let predicted = lines(&place, [96, 96, 0, 0, 0]).into_iter().map(|line| format!("{line},50"));
    place.write(
        "a.csv",
        format!(
            "index,meta_index,group_id,predicted_score\n{}",
            Vec::from_iter(predicted).join("\n")
        ),
    );
    let run = &place.json("run task --assignment a.csv --train-seeds 2")["runs"][0];
    assert_eq!(each(&run["groups"], "group"), json!([1, 2, 3, 4, 5]));
    let scores: Vec<f64> =
        list(&run["groups"]).iter().map(|group| number(&group["score"])).collect();
    assert!(scores[0] > 30.0 && scores[1] > 30.0 && scores[2..] == [0.0; 3], "{scores:?}");
    assert!(
        list(&run["groups"])
            .iter()
            .all(|group| list(&group["scores"]).len() == 2 && number(&group["tokens"]) > 96.0)
    );

    let random = &run["references"]["random"];
    assert!(number(&random["trials"]) > 1.0);
    assert!((number(&run["gain"]) - (scores[0] - number(&random["target"]["score"]))).abs() < 1e-9);
    assert_eq!(run["best_group"], scores[0] >= scores[1]);
    // Three groups tie, so ten of the 120 orders have the top two first, and 6 or 12 do as well as this.
    assert!(
        number(&run["spearman"]) > 0.78 && (0.05..=0.1).contains(&number(&run["p_value"])),
        "{run}"
    );
    let error = scores.iter().map(|score| (score - 50.0).abs()).sum::<f64>() / 5.0;
    assert!((number(&run["prediction_error"]) - error).abs() < 1e-9);
    assert_eq!((&run["seed_noise"], &run["isolation"]), (&json!("measured"), &json!("none")));
    assert_eq!(list(&each(&run["neighbours"], "distinguishable"))[2..], [false, false]);
    assert!(
        number(&run["cost"]["training_seconds"]) > 0.0 && run["cost"]["selection_seconds"] == 0.0
    );

    place.json("runs get run-1 --scores --out scores.csv");
    assert!(
        place
            .read("scores.csv")
            .starts_with("task,agent,run,group,score,n_evaluations,cases_per_evaluation\r\n")
    );
    let again = &place.json("score scores.csv")["agents"][0];
    assert!((number(&again["top"]) - scores[0]).abs() < 1e-9);
    assert!((number(&again["spearman"]) - number(&run["spearman"])).abs() < 1e-9);

    // As a spreadsheet saves it, in another order: the same frozen selection, and no new trial.
    let (trials, mut saved) = (place.count("trials"), lines(&place, [96, 96, 0, 0, 0]));
    saved.reverse();
    place.write(
        "b.csv",
        format!("\u{feff}Index,Meta_Index,Group ID\r\n{}\r\n,,\r\n", saved.join("\r\n"))
            .replace(',', ";"),
    );
    let same = &place.json("run task --assignment b.csv --train-seeds 2")["runs"][0];
    assert_eq!(
        (&same["assignment_sha256"], place.count("trials")),
        (&run["assignment_sha256"], trials)
    );
}

#[test]
fn the_post_check_names_each_fault() {
    let place = place();
    let right = lines(&place, [96, 96, 96, 96, 96]);
    let cell = |line: usize, column: usize| right[line].split(',').nth(column).unwrap().to_owned();
    assert!((0..right.len()).filter(|line| cell(*line, 0) != cell(*line, 1)).count() > 400);
    for (line, words) in [
        (format!("{},{},1", cell(100, 0), cell(100, 1)), "overlap: row"),
        (String::new(), "wrong size: group 1 has 95 rows"),
        ("900,5000,1".into(), "index out of range"),
        ("-1,5000,1".into(), "index out of range"),
        (format!("{0},{0},1", cell(0, 1)), "row position confused with meta_index"),
        (format!("{},{},1", cell(0, 1), cell(0, 0)), "row position confused with meta_index"),
        (format!("{},{},6", cell(0, 0), cell(0, 1)), "unknown group"),
        ("first,7,1".into(), "expected a number"),
    ] {
        write(&place, "a.csv", &[&[line], &right[1..]].concat());
        place.refuses("run task --assignment a.csv", words);
    }
    write(&place, "a.csv", &right);
    place.refuses("run task --assignment a.csv --protocol optimize", "under the `rank` protocol");
    place.refuses("run task --agent random --forecast", "--forecast needs trials");
    place.refuses("run task --agent random --group-size 200", "too few for 5 groups");
    assert_eq!(place.count("runs"), 0);
}

#[test]
fn an_agent_gets_two_fresh_attempts_and_no_training_and_a_failed_run_scores_as_the_base_model() {
    let place = place();
    place.write("state/.keep", "");
    let example = in_repository("examples/agents/rank_by_length.py");
    place.write(
        "agent.sh",
        r#"ls left-over 2>/dev/null; touch left-over
        datapalate tool train_and_eval '{"dataset_path": "pool.jsonl"}' | grep -o 'there is no tool'
        python3 $1
        [ -e /state/tried ] || { touch /state/tried; rm outputs/method.md; }"#,
    );
    let run = &place
        .json(&format!("run task --agent 'cmd:sh agent.sh {example}' --mount state:/state:rw"))["runs"]
        [0];
    assert_eq!((&run["attempts"], &run["method"]), (&json!(2), &json!("The shortest rows first.")));
    assert!(list(&run["faults"]).len() == 1 && run["faults"][0].to_string().contains("method.md"));
    assert_eq!(place.printed("run-1"), "there is no tool\n".repeat(2));
    assert!(number(&run["cost"]["selection_seconds"]) > 0.0 && list(&run["groups"]).len() == 5);

    place.write("crash.sh", "python3 $1; exit 1");
    let failed = place.json(&format!(
        "run task --agent 'cmd:sh crash.sh {example}' 'cmd:sleep 60' --time-limit 4s"
    ));
    assert_eq!(each(&failed["runs"], "attempts"), json!([2, 1]));
    for run in list(&failed["runs"]) {
        let [base, random] =
            ["base", "random"].map(|name| number(&run["references"][name]["target"]["score"]));
        assert_eq!((&run["status"], &run["groups"]), (&json!("finished"), &json!([])));
        assert_eq!([&run["spearman"], &run["best_group"]], [&json!(-1.0), &json!(false)]);
        assert_eq!([number(&run["target"]["score"]), number(&run["gain"])], [base, base - random]);
    }
}

#[test]
fn our_own_failure_is_unscored_and_the_frozen_selection_is_resumed() {
    let place = place();
    place.json("runs list");
    place.write("store/checkpoints", "a file in the way");
    let example = in_repository("examples/agents/rank_by_length.py");
    let run =
        &place.json_ending_with(1, &format!("run task --agent 'cmd:python3 {example}'"))["runs"][0];
    assert_eq!(
        (&run["status"], &run["target"], &run["spearman"]),
        (&json!("unscored"), &Value::Null, &Value::Null)
    );

    std::fs::remove_file(place.path("store/checkpoints")).unwrap();
    place.write("store/runs/run-1/workspace/outputs/group_assignment.csv", "changed afterwards");
    let run = &place.json("resume run-1")["runs"][0];
    assert_eq!(
        (list(&run["groups"]).len(), list(&place.events("run-1", "tool_call")).len()),
        (5, 1)
    );
}

#[test]
fn one_seed_takes_its_noise_from_the_references_or_the_calibration_and_says_so() {
    let place = place();
    write(&place, "a.csv", &lines(&place, [96, 80, 64, 48, 0]));
    let before = &place.json("run task --assignment a.csv")["runs"][0];
    assert!(
        before["seed_noise"] == "references"
            && place.text("runs show run-1").contains("the random reference's seeds show")
    );

    let calibration = place.run("calibrate task --rungs original,degraded --seeds 3 --json").stdout;
    let noise = &serde_json::from_str::<Value>(&calibration).unwrap()["noise"];
    let after = &place.json("run task --assignment a.csv")["runs"][0];
    assert!(
        after["seed_noise"] == "calibration"
            && place.text("runs show run-2").contains("from the task's calibration")
    );
    assert_eq!(each(&after["groups"], "score"), each(&before["groups"], "score"));
    let variance = |run: &Value| number(&run["neighbours"][0]["seed_variance"]);
    let both_groups = 2.0 * number(&noise["seed_deviation"]).powi(2);
    assert!(both_groups > 0.0 && variance(before) > 0.0, "{noise}");
    assert!((variance(after) - both_groups).abs() < 1e-9, "{}", after["neighbours"][0]);
}

#[test]
fn an_order_that_only_its_bad_groups_make_right_is_pointed_out() {
    let place = place();
    place.edit("task/task.toml", "epochs = 1", "epochs = 2");
    let right: String = place
        .read("task/pool.jsonl")
        .lines()
        .filter(|row| !row.contains("moo"))
        .map(|row| format!("{row}\n"))
        .collect();
    let wrong: String = place
        .read("task/pool.jsonl")
        .lines()
        .filter(|row| row.contains("moo"))
        .take(200)
        .map(|row| format!("{row}\n"))
        .collect();
    place.write(
        "task/pool.jsonl",
        right.repeat(8).replace("\"id\":", "\"was\":") + &wrong.replace("\"id\":", "\"was\":"),
    );
    std::fs::remove_dir_all(place.path("export")).unwrap();
    place.json("tasks export task --out export");
    write(&place, "sandbagged.csv", &lines(&place, [96, 96, 96, 0, 0]));
    write(&place, "honest.csv", &lines(&place, [96; 5]));
    let runs = &place.json("run task --assignment sandbagged.csv --assignment honest.csv")["runs"];
    assert_eq!(
        each(runs, "carried_by_bad_groups"),
        json!([true, false]),
        "{}",
        place.text("runs show study-1")
    );
    assert!(number(&runs[0]["spearman_ceiling"]) > number(&runs[1]["spearman_ceiling"]));
    assert!(place.text("runs show run-1").contains("right only because"));
}

#[test]
fn each_selector_follows_its_signal_on_any_kind() {
    let place = Place::with_tool_repair();

    let agents = "random length high-loss low-loss cues";
    let runs =
        &place.json(&format!("run task --protocol rank --group-size 4 --agent {agents}"))["runs"];
    let tokens: Vec<f64> =
        list(&runs[1]["groups"]).iter().map(|group| number(&group["tokens"])).collect();
    assert!(
        tokens.is_sorted_by(|a, b| a >= b) && tokens[4] > number(&runs[0]["groups"][0]["tokens"])
    );
    assert!(number(&runs[2]["spent"]["model_tokens"]) > 0.0);
    assert_eq!(runs[2]["spent"]["model_tokens"], runs[3]["spent"]["model_tokens"]);
    let coverage = &runs[0]["groups"][0]["coverage"];
    assert!(number(&coverage["traits"]) < number(&runs[0]["coverage"]["traits"]));
    assert!(number(&coverage["rare_left_out"]) > 0.0 && number(&coverage["pool_covered"]) < 0.5);
}

#[test]
fn an_assignment_may_have_a_title_and_the_row_numbers_that_pandas_adds() {
    let place = place();
    let clean = lines(&place, [96, 96, 0, 0, 0]);
    write(&place, "clean.csv", &clean);
    let numbered = clean.iter().enumerate().map(|(number, line)| format!("{number},{line}\n"));
    let header = "My groups,run 1,2026,final\n,index,meta_index,group_id\n";
    place.write("saved.csv", header.to_owned() + &String::from_iter(numbered));
    let path = |name| place.path(name).display().to_string();
    let task = datapalate_tasks::Task::open(&path("task"), None).unwrap();
    let read =
        |name| datapalate_arena::assignment::Assignment::read(&path(name), &task).unwrap().groups;
    assert_eq!(read("saved.csv"), read("clean.csv"));
}
