//! `score`.

use serde_json::{Value, json};

use crate::place::{Place, each, number};

fn table(runs: &[(&str, [&str; 5])]) -> String {
    let rows = runs.iter().zip(1..).flat_map(|((agent, scores), run)| {
        scores
            .iter()
            .zip(1..)
            .map(move |(score, group)| format!("t,{agent},{run},{group},{score}\n"))
    });
    "task,agent,run,group,score\n".to_owned() + &rows.collect::<String>()
}

const IN_ORDER: [&str; 5] = ["0.5", "0.4", "0.3", "0.2", "0.125"];

#[test]
fn ties_equal_groups_and_failed_runs_score_as_the_paper_says() {
    let place = Place::new();
    let runs = [("a", IN_ORDER), ("a", ["0.25"; 5]), ("b", IN_ORDER), ("b", [""; 5])];
    place.write("scores.csv", table(&runs));
    place.write(
        "baselines.json",
        r#"{"t": {"unit": "accuracy_percent", "base": {"mean": 10}, "random": {"mean": 25}}}"#,
    );
    let agents = &place.json("score scores.csv --baselines baselines.json")["agents"];
    assert_eq!(each(agents, "top"), json!([37.5, 30.0]));
    assert_eq!(each(agents, "gain"), json!([12.5, 5.0]));
    assert_eq!(each(agents, "spearman"), json!([1.0, 0.0]));
    assert_eq!(each(agents, "best_group"), json!([1.0, 0.5]));
    assert!((number(&agents[0]["p_value"]) - 1.0 / 120.0).abs() < 1e-12);

    let without = &place.json("score scores.csv --unit fraction")["agents"];
    assert_eq!((each(without, "top"), &without[0]["gain"]), (json!([37.5, null]), &Value::Null));
    assert!(place.text("score scores.csv --unit fraction").contains("1 of 2 (1 failed)"));
}

#[test]
fn a_spreadsheets_copy_scores_the_same() {
    let (place, clean) = (Place::new(), table(&[("a", IN_ORDER)]));
    place.write("clean.csv", &clean);
    let german = clean
        .replace(',', ";")
        .replace('.', ",")
        .replace("task;agent", "Task;Agent")
        .replace('\n', "\r\n");
    place.write("german.csv", format!("\u{feff}Results\r\n\r\n{german};;;;\r\n"));
    place.write("percent.csv", table(&[("a", ["50%", "40%", "30 %", "20%", "12.5%"])]));
    for file in ["german.csv", "percent.csv"] {
        let [scored, clean] =
            [file, "clean.csv"].map(|path| place.json(&format!("score {path} --unit fraction")));
        assert_eq!(scored, clean, "{file}");
    }
    place.write("baselines.json", r#"{"t": {"random": 0.25}}"#);
    assert_eq!(
        place.json("score clean.csv --unit fraction --baselines baselines.json")["agents"][0]["gain"],
        25.0
    );
    place.refuses("score percent.csv --baselines baselines.json", "may be either");
}

#[test]
fn an_incomplete_table_is_refused() {
    let (place, clean) = (Place::new(), table(&[("a", IN_ORDER), ("b", IN_ORDER)]));
    for (old, new, words) in [
        ("t,a,1,3,0.3\n", "", "scores for 4 of 5 groups"),
        ("t,a,1,3,0.3", "t,a,1,3,", "scores for 4 of 5 groups"),
        ("t,a,1,3,0.3", "t,a,1,2,0.3", "line 4, field `group`"),
        ("t,a,1,3,0.3", "t,a,1,3,NaN", "line 4, field `score`"),
        ("run,group", "run,rank", "field `group`: the column is missing"),
    ] {
        place.write("scores.csv", clean.replace(old, new));
        place.refuses("score scores.csv --unit fraction", words);
    }
}

#[test]
fn scores_below_1_are_scaled_only_if_something_says_that_they_are_fractions() {
    let (place, line) = (Place::new(), "score scores.csv --baselines baselines.json");
    place.write("scores.csv", table(&[("a", IN_ORDER)]));
    place.refuses("score scores.csv", "--unit fraction or --unit percent");
    assert_eq!(place.json("score scores.csv --unit percent")["agents"][0]["top"], 0.5);
    for (unit, random, read) in [
        ("percent", 0.25, Ok([0.5, 0.25])),
        ("%", 0.25, Ok([0.5, 0.25])),
        ("mean_reward", 0.25, Ok([50.0, 25.0])),
        ("percent", 25.0, Ok([50.0, 25.0])),
        ("percent", 1.5, Err("say which")),
        ("points", 0.25, Err("say which")),
        ("fraction", 25.0, Err("correct one")),
    ] {
        place.write("baselines.json", json!({"t": {"unit": unit, "random": random}}).to_string());
        match read {
            Ok(read) => {
                let agent = &place.json(line)["agents"][0];
                assert_eq!([&agent["top"], &agent["gain"]].map(number), read, "{unit} {random}");
            }
            Err(words) => place.refuses(line, words),
        }
    }
    place.write("scores.csv", table(&[("a", IN_ORDER), ("b", ["50", "40", "30", "20", "10"])]));
    place.refuses("score scores.csv", "both sides of 1");
    place.refuses("score scores.csv --unit fraction", "no fractions");
}
