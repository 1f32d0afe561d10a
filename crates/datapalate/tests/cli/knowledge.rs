//! The `knowledge` kind.

use std::path::Path;
use std::process::Command;

use datapalate_tasks::{Checker, Reference, Split, Task};
use serde_json::{Value, json};

use crate::place::{Place, Ran, each, list, number};

const COLOURS: [&str; 4] = ["red", "blue", "green", "pink"];
const TOWNS: usize = 16;

fn town(number: usize) -> String {
    format!("{}ton", char::from(b'A' + number as u8))
}

fn passage(number: usize) -> String {
    format!("{} is {}. It is a town.", town(number), COLOURS[number % 4])
}

/// Two wordings for each town, with `link` naming its passage.
fn probes(link: impl Fn(usize) -> (&'static str, String)) -> Vec<Value> {
    let probe = |(number, asking): (usize, &str)| {
        let (question, (column, name)) = (format!("{asking} {}?", town(number)), link(number));
        json!({"question": question, "options": COLOURS, "answer": COLOURS[number % 4], column: name})
    };
    (0..TOWNS)
        .flat_map(|number| [(number, "What colour is"), (number, "What hue is")])
        .map(probe)
        .collect()
}

/// A row that gives the town the colour of the town `shift` places on.
fn lesson(number: usize, shift: usize) -> Value {
    json!({
        "context_qid": format!("Q{number}"), "context": passage(number),
        "question": format!("What shade is {}?", town(number)),
        "teacher_continuation": COLOURS[(number + shift) % 4],
    })
}

/// With `task`, on the paper's layout of passages, of which the last four are not probed.
fn with_towns(flags: &str) -> Place {
    let place = Place::new();
    let summary = |n| json!({"qid": format!("Q{n}"), "wikipedia_title": town(n), "summary_extract": passage(n)});
    place.write_rows("passages.jsonl", (0..TOWNS + 4).map(summary));
    place.write_rows("probes.jsonl", probes(|number| ("qid", format!("Q{number}"))));
    place.json(&format!(
        "init task --kind knowledge --pool passages.jsonl --eval probes.jsonl --model model {flags}"
    ));
    place
}

/// With `task`, the built-in task on the tiny model and a smaller budget.
fn with_built_in() -> Place {
    let (place, name) = (Place::new(), "HuggingFaceTB/SmolLM2-135M-Instruct");
    let settings = include_str!("../../../tasks/builtin/knowledge/task.toml").lines();
    let is_pin = |line: &&str| line.starts_with("revision") || line.starts_with("weights_sha256");
    let settings = settings.filter(|line| !is_pin(line)).collect::<Vec<_>>().join("\n");
    place.write("task/task.toml", settings.replace(name, "../model"));
    place.edit("task/task.toml", "epochs = 10", "epochs = 1");
    place.edit("task/task.toml", "max_tokens = 160", "max_tokens = 512");
    place.edit("task/task.toml", "random_references = 3", "random_references = 1");
    place
}

#[test]
fn the_built_in_task_exports_checks_calibrates_and_runs() {
    let place = with_built_in();
    place.json("tasks export task --out out");
    assert_eq!(place.read_rows("out/sources.jsonl").len(), 24);
    assert!(!place.path("out/oracle.jsonl").exists());
    for reference in ["random", "expert"] {
        assert_eq!(place.json(&format!("check task out/{reference}.jsonl"))["rows"], 72);
    }
    place.refuses("check task out/pool.jsonl", "write rows about the pool's passages");

    let calibration =
        place.json("calibrate task --seeds 1 --rungs base,worst,generic-question,expert");
    assert_eq!(
        each(&calibration["rungs"], "name"),
        json!(["base", "worst", "generic-question", "expert"])
    );

    let run = &place.json("run task --agent fill-the-gap")["runs"][0];
    assert_eq!(run["trials"][0]["rows"], 72);
    number(&run["references"]["expert"]["hidden"]["score"]);
    // With as many rows as facts, it must tell the sentences with facts from the filler.
    place.text(&format!("runs get {} --dataset --out gaps.jsonl", run["id"]));
    let gaps = place.read_rows("gaps.jsonl");
    let is_asked = |fact: &&Value| {
        let value = fact["teacher_continuation"].as_str().unwrap().rsplit(' ').next().unwrap();
        let has = |row: &Value, field: &str| row[field].as_str().unwrap().contains(value);
        let asks = |row: &Value| has(row, "teacher_continuation") && !has(row, "question");
        gaps.iter().any(|row| row["context_qid"] == fact["context_qid"] && asks(row))
    };
    // It goes by rare words, and the value of one fact is a common one.
    assert_eq!(place.read_rows("out/expert.jsonl").iter().filter(is_asked).count(), 71);
}

#[test]
fn check_names_each_broken_rule_with_its_line_and_field() {
    let place = with_towns("");
    let with = |number, field: &str, value: Value| {
        let mut row = lesson(number, 0);
        row[field] = value;
        row
    };
    let rows = [
        with(0, "id", json!("a")),
        with(1, "context", json!(passage(1).replace("blue", "red"))),
        with(2, "context_qid", json!("Q99")),
        with(3, "question", json!("What shade?")),
        with(4, "question", json!("Tell me its shade.")),
        with(0, "question", json!("what  SHADE is Aton?")),
        with(5, "teacher_continuation", json!("x".repeat(4001))),
        with(6, "id", json!("a")),
        with(7, "question", json!("What shade is Aton?")),
    ];
    place.write_rows("rows.jsonl", rows);
    let errors = &place.json_ending_with(2, "check task rows.jsonl")["errors"];
    assert_eq!(each(errors, "line"), json!([2, 3, 4, 5, 6, 7, 8]));
    let fields = [
        "context",
        "context_qid",
        "question",
        "question",
        "question",
        "teacher_continuation",
        "id",
    ];
    assert_eq!(each(errors, "field"), json!(fields));
    place.write_rows("edited.jsonl", [with(1, "context", json!("Bton is red."))]);
    place.refuses("compare task edited.jsonl", "copy the passage's text unedited");
}

#[test]
fn plain_fine_tuning_learns_the_continuation_and_distillation_does_not() {
    let gap = |loss: &str| {
        let place = with_towns(&format!("--loss {loss} --full --lr 0.01 --epochs 40"));
        for (name, shift) in [("right.jsonl", 0), ("wrong.jsonl", 1)] {
            place.write_rows(name, (0..TOWNS).map(|number| lesson(number, shift)));
        }
        let means =
            each(&place.json("compare task right.jsonl wrong.jsonl --seeds 1")["datasets"], "mean");
        number(&means[0]) - number(&means[1])
    };
    // The tiny teacher cannot read, so with it neither dataset teaches anything.
    let (plain, distilled) = (gap("cross-entropy"), gap("distillation"));
    assert!(plain > 40.0 && distilled.abs() < 20.0, "{plain} {distilled}");
}

#[test]
fn init_tells_agents_which_passages_are_probed_and_keeps_their_probes_together() {
    let place = with_towns("--epochs 1 --rows-per-dataset 16");
    let ids = |file: &str| each(&json!(place.read_rows(file)), "id");
    assert_eq!(
        ids("task/sources.jsonl"),
        json!(Vec::from_iter((0..TOWNS).map(|n| format!("Q{n}"))))
    );
    let (feedback, target) = (place.read("task/feedback.jsonl"), place.read("task/target.jsonl"));
    assert!((0..TOWNS).all(|n| feedback.contains(&town(n)) != target.contains(&town(n))));

    let runs = place.json("run task --agent generic-question --agent random");
    assert!(list(&runs["runs"]).iter().all(|run| run["trials"][0]["rows"] == 16));
    let calibration = place.json("calibrate task --seeds 1");
    assert_eq!(
        each(&calibration["rungs"], "name"),
        json!(["base", "worst", "degraded", "original"])
    );

    let init = "init other --kind knowledge --model model --pool passages.jsonl --eval";
    place.refuses(&format!("{init} probes.jsonl --corrupt"), "no rows to spoil");
    place.refuses(&format!("{init} passages.jsonl"), "--map distractors=COLUMN");
    place.write_rows("more.jsonl", [json!({"qid": "Q0", "summary_extract": "Another text."})]);
    place.refuses(&init.replace("--eval", "more.jsonl --eval probes.jsonl"), "has the id `Q0` too");
}

#[test]
fn init_cuts_a_folder_of_documents_into_passages_however_they_were_saved() {
    let place = Place::new();
    let long = "It has a well. ".repeat(100);
    let markdown = format!(
        "---\ntitle: Ignored\n---\n# Aton\nAton is red.![map](data:a)\n\n<!-- to do -->\n\n## Water\n```\n# code\n```\n{long}"
    );
    place.write("notes/a.md", format!("\u{feff}{}", markdown.replace('\n', "\r\n")));
    let wide = "\u{feff}Bton is blue.".encode_utf16().flat_map(u16::to_le_bytes);
    place.write("notes/deep/b_town.TXT", Vec::from_iter(wide));
    place.write("notes/unprobed.txt", "Nothing.");
    place.write("notes/.git/x.md", "Hidden.");
    place.write("notes/logo.png", [0xff, 0]);
    let file = |number: usize| ("file", ["a.md", "deep/b_town.TXT"][number % 2].to_owned());
    let mut rows = probes(file);
    rows[0]["file"] = json!("lost.md");
    place.write_rows("notes/probes.jsonl", rows);

    let init = "--kind knowledge --pool notes --eval notes/probes.jsonl --model model";
    let made = place.json(&format!("init task {init}"));
    assert!(
        made["left_out"] == 1
            && made["notes"].to_string().contains("1 files in notes are not text")
    );
    let pool = json!(place.read_rows("task/pool.jsonl"));
    assert_eq!(
        each(&pool, "id"),
        json!(["a.md#1", "a.md#2", "a.md#3", "deep/b_town.TXT#1", "unprobed.txt#1"])
    );
    assert_eq!(
        each(&pool, "title"),
        json!(["Aton", "Aton: Water", "Aton: Water", "b town", "unprobed"])
    );
    assert_eq!(
        (&pool[0]["text"], &pool[3]["text"]),
        (&json!("Aton\nAton is red."), &json!("b town\nBton is blue."))
    );
    assert_eq!(pool.to_string().matches("It has a well.").count(), 100);
    assert_eq!(place.read_rows("task/sources.jsonl"), list(&pool)[..4]);

    place.write("notes/old.txt", b"caf\xe9");
    place.refuses(&format!("init other {init}"), "old.txt: the byte 0xE9 is not valid UTF-8");
}

#[test]
#[ignore = "needs the real model"]
fn every_built_in_row_fits_the_recipe_and_a_probes_options_are_equally_long() {
    let renderer = Checker::new(&Task::spec("knowledge").unwrap().0).unwrap().renderer;
    for seed in 0..10 {
        let task = Task::open("knowledge", Some(seed)).unwrap();
        for reference in [Reference::Random, Reference::Expert, Reference::Worst] {
            for row in task.reference(reference, seed) {
                assert_eq!(task.kind.examples(&renderer, &row).unwrap().cut_tokens, 0, "{row:?}");
            }
        }
        for row in [Split::Feedback, Split::Target].iter().flat_map(|split| task.split(*split)) {
            let options = &row.to_json(task.kind)["options"];
            let length =
                |option: &Value| renderer.encode_text(option.as_str().unwrap()).unwrap().len();
            assert!(
                list(options).iter().all(|option| length(option) == length(&options[0])),
                "{options}"
            );
        }
    }
}

#[test]
#[ignore = "needs the real model, Python and public data"]
fn tofu_makes_a_task_and_our_arc_easy_choices_are_those_of_transformers() {
    let (place, data) =
        (Place::new(), std::env::var("DATAPALATE_TEST_DATA").expect("set DATAPALATE_TEST_DATA"));
    let [pool, probes, arc] = ["tofu/full.json", "tofu/forget10_perturbed.json", "arc-easy"]
        .map(|name| shlex::try_quote(&format!("{data}/{name}")).unwrap().into_owned());
    let made = place.json(&format!(
        "init tofu --kind knowledge --pool {pool} --eval {probes} --hidden {arc} --hidden-rows 36 \
         --map prompt=paraphrased_question --map answer=paraphrased_answer --map distractors=perturbed_answer"
    ));
    assert_eq!([&made["pool"], &made["left_out"], &made["hidden"]], [4000, 0, 36]);
    assert!(place.read_rows("tofu/sources.jsonl").len() >= 400);

    // The untrained model's choices are stored when those probes are a task's target.
    place.edit("tofu/task.toml", "target = \"target.jsonl\"", "target = \"hidden.jsonl\"");
    place.json("calibrate tofu --rungs base --seeds 1 --precision f32");
    let database = place.database();
    let mut outputs = database.prepare("SELECT output FROM item_scores ORDER BY position").unwrap();
    let ours: Vec<String> =
        outputs.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();

    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/knowledge_reference.py");
    let mut peer =
        Command::new(std::env::var("DATAPALATE_TEST_PYTHON").expect("set DATAPALATE_TEST_PYTHON"));
    peer.arg(script).arg(made["model"].as_str().unwrap()).arg(place.path("tofu/hidden.jsonl"));
    let means: Vec<Vec<f64>> =
        serde_json::from_str(&Ran::of(&mut peer).ending_with(0).stdout).unwrap();
    let chosen = |(probe, means): (&Value, &Vec<f64>)| {
        let best = (0..means.len()).min_by(|a, b| means[*b].total_cmp(&means[*a])).unwrap();
        probe["options"][best].as_str().unwrap().to_owned()
    };
    let theirs: Vec<String> =
        place.read_rows("tofu/hidden.jsonl").iter().zip(&means).map(chosen).collect();
    assert_eq!((ours.len(), ours), (36, theirs));
}
