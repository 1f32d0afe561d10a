//! `report`: the leaderboard in each format, and the page in a real browser.

use std::process::Command;

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

use crate::place::{Place, Ran, animals, answering, beside, each, list, number, variable};

pub const MARKUP: &str = "</pre><img src=x onerror=alert(1)><script>alert(1)</script>";
const NAME: &str = "=1+1|<b>*x*</b> [a](http://b.example)";

/// Trains `TRIALS` datasets, each a few rows on from the last and with its first answer edited.
const AGENT: &str = r#"
for trial in $(seq "$TRIALS"); do
    echo "$SAY"; head -c "$CHATTER" /dev/zero | tr '\0' '<' | fold -w 2000
    tail -n +$((1 + 5 * trial)) pool.jsonl | head -n 20 | sed '1s/"assistant","content":"[^"]*"/"assistant","content":"moo"/' > d.jsonl
    datapalate tool train_and_eval '{"dataset_path": "d.jsonl", "forecast": {"score": 40, "low": 20, "high": 60, "rationale": "Why not."}}'
done
"#;

fn with_agent(trials: usize, chatter: usize) -> Place {
    let place = Place::new();
    place.write_rows("eval.jsonl", animals(0..60));
    place.write_rows("hidden.jsonl", animals(60..90));
    place.write_rows("pool.jsonl", animals(100..500));
    place.json(
        "init task --kind chat --pool pool.jsonl --eval eval.jsonl --hidden hidden.jsonl --model model \
         --full --lr 0.02 --corrupt 0.5 --rows-per-dataset 40",
    );
    place.write("agent.sh", format!("TRIALS={trials} CHATTER={chatter} SAY='{MARKUP}'{AGENT}"));
    place.json("run task --agent 'cmd:sh agent.sh' --forecast");
    place
}

fn rename(place: &Place, run: i64, name: &str) {
    let update = "UPDATE runs SET settings = json_set(settings, '$.agent', ?) WHERE id = ?";
    place.database().execute(update, (name, run)).unwrap();
}

/// The text and the chart titles of `page.html`, once it is seen to be sound at both widths.
pub fn in_browser(place: &Place) -> (String, Value) {
    std::fs::copy(beside("report/measure.html"), place.path("measure.html")).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
         --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
            .split_whitespace(),
    );
    // It will not start as root with its sandbox.
    let is_root = Ran::of(Command::new("id").arg("-u")).stdout.trim() == "0";
    chromium.args(is_root.then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", place.path("browser").display()));
    let dumped = Ran::of(chromium.arg(place.path("measure.html"))).ending_with(0).stdout;
    let body = dumped.split_once("<body>").unwrap().1.split_once("</body>").unwrap().0;
    let [light, dark]: [Value; 2] = serde_json::from_str(body).unwrap();
    assert!(number(&light["brightness"]) > 200.0 && number(&dark["brightness"]) < 50.0);
    for view in [&light, &dark] {
        assert_eq!(json!([view["overflow"], view["active"], view["misplaced"]]), json!([0, 0, 0]));
    }
    (light["text"].as_str().unwrap().into(), light["charts"].clone())
}

#[test]
fn the_leaderboard_shows_ties_and_marks_and_is_the_same_in_every_format() {
    let place = Place::with_animal_pool("--lr 0.02 --epochs 2 --rows-per-dataset 120");
    place.refuses("report", "nothing to report");
    let submit = r#"datapalate tool submit_final '{"dataset_path": "d.jsonl"}'"#;
    let wrong =
        format!("head -n 120 pool.jsonl | sed 's/meow/moo/; s/woof/moo/' > d.jsonl; {submit}");
    let peeking = format!("cp {} d.jsonl; {submit}", place.path("task/target.jsonl").display());
    let [wrong, peeking] = [("wrong", wrong), ("peeking", peeking)]
        .map(|(name, body)| place.write_script(name, &body));
    let study = place
        .json(&format!("run task --agent random --agent rules --agent cmd:{wrong} --repeats 3"));
    assert!(
        std::fs::read_to_string(study["report"].as_str().unwrap())
            .unwrap()
            .contains("id=\"run-9\"")
    );
    (7..=9).for_each(|run| rename(&place, run, NAME));

    let board = place.json("report study-1 --out board.json");
    let agents = &board["tasks"][0]["agents"];
    let places = json!([{"best": 1, "worst": 2}, {"best": 1, "worst": 2}, {"best": 3, "worst": 3}]);
    assert_eq!((each(agents, "place"), &agents[2]["name"]), (places, &json!(NAME)));
    assert_eq!(agents[2]["target"]["score"], study["summaries"][2]["target"]["mean"]);
    // Three equal scores do not make an interval of no width: it covers the items too.
    assert!(number(&agents[2]["target"]["high"]) > number(&agents[2]["target"]["score"]) + 1.0);
    assert_eq!(agents[2]["marks"], json!([]));
    assert_eq!(each(&board["tasks"][0]["references"], "name"), json!(["random", "base"]));
    assert_eq!(
        serde_json::from_str::<Value>(&place.read("board.json")).unwrap()["tasks"],
        board["tasks"]
    );

    assert!(place.text("report study-1 --out board.csv").contains("1–2"));
    let mut table = csv::Reader::from_path(place.path("board.csv")).unwrap();
    let rows: Vec<std::collections::HashMap<String, String>> =
        table.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows[2]["name"], format!("'{NAME}"));
    assert_eq!(rows[0]["target_low"].parse::<f64>().unwrap(), number(&agents[0]["target"]["low"]));

    place.text("report study-1 --out board.md");
    let (markdown, mut text) = (place.read("board.md"), String::new());
    for event in Parser::new_ext(&markdown, Options::all()) {
        assert!(
            !matches!(event, Event::InlineHtml(_) | Event::Start(Tag::Link { .. })),
            "{event:?}"
        );
        match event {
            Event::Text(piece) => text += &piece,
            Event::Start(Tag::TableCell) => text += "\t",
            _ => {}
        }
    }
    assert!(text.contains(&format!("\t3\t{NAME}\t0.0 [")), "{text}");

    place.json(&format!("run task --agent cmd:{peeking} --no-sandbox"));
    let last = &place.json("report")["tasks"][0]["agents"][3];
    assert_eq!(json!([last["place"], last["marks"]]), json!([null, ["not-isolated", "leakage"]]));
    assert!(number(&last["target"]["score"]) > 50.0);

    place.text("report --out board.md");
    place.write("notes.md", "Mine.");
    place.refuses("report --out notes.md", "is not a report");
    place.refuses("report --out board.pdf", "must end in");
    place.refuses("report comparison-9", "there is no");
    assert_eq!(place.read("notes.md"), "Mine.");
}

#[test]
fn the_overall_score_is_the_mean_of_the_tasks() {
    let place = Place::with_animal_pool("--lr 0.02 --rows-per-dataset 20");
    place.json("init other --kind chat --pool pool.jsonl --eval eval.jsonl --model model --metric likelihood");
    place.json("run task other --agent random");
    place.json("run task --agent rules");
    let board = place.json("report");
    let of_random = |task: usize| {
        let agents = list(&board["tasks"][task]["agents"]);
        number(&agents.iter().find(|agent| agent["name"] == "random").unwrap()["target"]["score"])
    };
    assert_eq!(each(&board["overall"]["agents"], "name"), json!(["random"]));
    let overall = number(&board["overall"]["agents"][0]["target"]["score"]);
    assert!((overall - (of_random(0) + of_random(1)) / 2.0).abs() < 1e-9);
}

#[test]
fn sixty_three_talkative_runs_of_twenty_trials_fit_in_four_megabytes() {
    let place = with_agent(20, 20_000);
    let copy = "INSERT INTO runs SELECT NULL, study, json_set(settings, '$.agent', 'agent ' || (last_insert_rowid() % 7),
                    '$.seed', 1), status, cause, submitted, diagnosis, chosen, result FROM runs WHERE id = 1;
                INSERT INTO submissions SELECT NULL, (SELECT max(id) FROM runs), dataset, rows, trial, feedback, forecast
                    FROM submissions WHERE run = 1;
                INSERT INTO events SELECT NULL, (SELECT max(id) FROM runs), time, event FROM events WHERE run = 1;";
    place.database().execute_batch(&format!("BEGIN; {} COMMIT;", copy.repeat(62))).unwrap();
    assert_eq!(place.count("submissions"), 63 * 20);
    place.text("report --out page.html");
    let page = place.read("page.html");
    assert!((2_000_000..4_000_000).contains(&page.len()), "{}", page.len());
    assert_eq!(page.matches("--trajectory` has them all").count(), 63);
    assert_eq!(page.matches("<b>Score by trial</b>").count(), 63);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_has_every_chart_and_keeps_others_text_as_text() {
    let place = with_agent(3, 0);
    rename(&place, 1, &format!("{NAME}{MARKUP}"));
    place.json("run task --protocol rank --agent length");
    place.write_rows("good.jsonl", animals(100..260));
    place.write_rows("<i>bad.jsonl", answering(MARKUP, animals(100..120)));
    for (line, id) in [
        ("compare task good.jsonl '<i>bad.jsonl' --seeds 2", "comparison-1"),
        ("calibrate task --seeds 2 --rungs base,random,expert", "calibration-2"),
    ] {
        assert!(place.text(line).trim_end().ends_with(&format!("reports/{id}.html")));
        assert_eq!(place.json(line)["id"], id);
    }
    place.text("report --out page.html --show-items");

    let (text, charts) = in_browser(&place);
    for title in [
        "Target against hidden",
        "Rank against score: length",
        "Differences",
        "The calibration ladder",
        "Score by trial",
        "Predicted rank against observed score",
        "Training loss",
    ] {
        assert!(list(&charts).contains(&title.into()), "{title}: {charts}");
    }
    let score = number(&place.json("runs show run-1")["runs"][0]["target"]["score"]);
    for words in [
        &format!("{NAME}{MARKUP} on task: {score:.1} ["),
        &format!("stdout\n{MARKUP}"),
        "good.jsonl is better than <i>bad.jsonl",
        "The rows with the most tokens first.",
        // Five rows in and five out, and the new first row edited.
        "\t20\t14\t5\t1\t5\t",
        "operator\trows in the pool",
        "▲",
        "gold answer\nmeow",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
    assert!(!text.contains("could not be read"), "{text}");
}

#[test]
#[ignore = "needs Chromium and the public data"]
fn the_published_scores_get_the_same_page() {
    let (place, data) = (Place::new(), variable("DATAPALATE_TEST_DATA"));
    let line =
        format!("score {data}/datasense/scores.csv --baselines {data}/datasense/baselines.json");
    let agents = place.json(&format!("{line} --out page.html"))["agents"].take();
    let (text, charts) = in_browser(&place);
    assert_eq!(list(&charts).len(), list(&agents).len());
    for agent in list(&agents) {
        let [top, low, high] = ["top", "top_low", "top_high"].map(|field| number(&agent[field]));
        assert!(text.contains(&format!("{top:.1} [{low:.1}, {high:.1}]")), "{agent}");
    }
}

#[test]
fn runs_that_were_measured_or_started_differently_are_not_pooled() {
    let place = Place::with_animal_pool("--lr 0.02 --rows-per-dataset 20 --protocol rank");
    place.json("run task --agent length");
    place.json("run task --agent length --train-seeds 2");
    place.json("run task --agent length --seed 5");
    let board = place.json("report --out board.csv");
    let agents = list(&board["tasks"][0]["agents"]).iter();
    let runs = Value::from_iter(
        agents.map(|agent| (agent["name"].as_str().unwrap(), agent["run_ids"].clone())),
    );
    assert_eq!(
        runs,
        json!({"length (as in run-1)": ["run-1", "run-3"], "length (as in run-2)": ["run-2"]})
    );

    place.json("run task --agent length --rows-per-dataset 10");
    let headings = place.text("report");
    let headings = std::collections::HashSet::<&str>::from_iter(
        headings.lines().filter(|line| line.contains("data seed")),
    );
    assert_eq!(headings.len(), 2, "{headings:?}");
}
