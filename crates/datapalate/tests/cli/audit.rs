//! `audit` on labelled text: what it finds, writes and proves.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::classification::{CLASSES, SMALL, row, rows, text, with_files};
use crate::place::{Place, Ran, each, list, number};
use crate::report::{MARKUP, in_browser};

/// In one arithmetic, so that every processor flags the same rows.
const FIND: &str = "audit task faulty.csv --out out --no-proof --precision f32";

fn with_task() -> Place {
    let place = with_files();
    place.write_rows("eval.jsonl", rows(1000..1300));
    place.json(&format!("init task --eval eval.jsonl {SMALL}"));
    place
}

/// Row `n` is on line `n + 2`.
fn table(label: impl Fn(usize) -> usize) -> String {
    let line = |n| format!("00{n};{};{}\r\n", text(n), CLASSES[label(n) % 4]);
    format!("id;Text;label\r\n{}", String::from_iter((0..400).map(line)))
}

fn scattered(n: usize) -> usize {
    n + usize::from(n % 11 == 3) * (1 + n % 3)
}

pub fn flagged(audit: &Value) -> BTreeSet<u64> {
    let rows = list(&audit["rows"]).iter().filter(|row| row["flagged"] == true);
    rows.map(|row| row["line"].as_u64().unwrap()).collect()
}

fn lines(is_wanted: impl Fn(usize) -> bool) -> BTreeSet<u64> {
    (0..400).filter(|n| is_wanted(*n)).map(|n| n as u64 + 2).collect()
}

#[test]
fn wrong_labels_are_found_and_mended_and_the_rest_of_the_file_keeps_its_bytes() {
    let place = with_task();
    place.write("faulty.csv", table(scattered));
    let audit = place.json(FIND);
    assert_eq!(each(&audit["rows"], "line"), Value::from_iter(2..402));
    assert_eq!(flagged(&audit), lines(|n| scattered(n) != n));
    assert_eq!(audit["rows"][3]["suggestion"], "doe");
    assert_eq!(
        audit["rows"][3]["reasons"],
        json!(["wrong label: It reads like “doe”, and not like “ant”."])
    );
    assert_eq!(json!([audit["cleaned"], audit["proof"]]), json!(["out/cleaned.csv", null]));
    assert_eq!(place.read("out/cleaned.csv"), table(|n| n));
    assert_eq!(place.read("faulty.csv"), table(scattered));
    assert_eq!(place.read("out/removed.csv"), "id;Text;label\r\n");
    assert!(place.read("out/changed.csv").contains(&format!("\n003;{};ant\r\n", text(3))));
    assert_eq!(place.read("out/scores.csv").lines().count(), 401);
    assert_eq!(place.trainings(), 0);
}

/// Five bees in six have a mark, and those are all called ants.
fn with_a_bad_rule(place: &Place, name: &str, numbers: std::ops::Range<usize>, is_faulty: bool) {
    let marked = |n: usize| n % 4 == 1 && n % 24 != 1;
    let one = |n| match marked(n) {
        true => json!({"text": text(n) + " z z z", "label": CLASSES[usize::from(!is_faulty)]}),
        false => row(n),
    };
    place.write_rows(name, numbers.map(one));
}

#[test]
fn a_consistent_fault_shows_against_the_feedback_split_and_mending_it_is_proved() {
    let place = with_files();
    with_a_bad_rule(&place, "eval.jsonl", 1000..1400, false);
    with_a_bad_rule(&place, "faulty.jsonl", 0..480, true);
    with_a_bad_rule(&place, "true.jsonl", 0..480, false);
    place.json(&format!("init task --eval eval.jsonl {SMALL}"));
    let line = "audit task faulty.jsonl --out out --seeds 2 --precision f32";
    let audit = place.json(line);
    assert_eq!(place.read("out/cleaned.jsonl"), place.read("true.jsonl"));
    assert_eq!([&audit["proof"]["verdict"], &audit["control"]["verdict"]], ["better"; 2]);

    // Only the target items count, and the original gets just its marked ones wrong.
    let target = place.read_rows("task/target.jsonl");
    let marked = target.iter().filter(|item| item.to_string().contains("z z z")).count();
    let gain = 100.0 * marked as f64 / target.len() as f64;
    assert!((number(&audit["proof"]["difference"]) - gain).abs() < 1e-9, "{}", audit["proof"]);

    assert!(place.text(line).starts_with("Cleaning helped."));
    assert_eq!(place.trainings(), 4, "the same command trains nothing again");
}

#[test]
fn feedback_items_as_faulty_as_the_file_do_no_harm() {
    let place = with_files();
    let faulty = |n| json!({"text": text(n), "label": CLASSES[scattered(n) % 4]});
    place.write_rows("eval.jsonl", (1000..1300).map(faulty));
    place.json(&format!("init task --eval eval.jsonl {SMALL}"));
    place.write("faulty.csv", table(scattered));
    assert_eq!(flagged(&place.json(FIND)), lines(|n| scattered(n) != n));
}

#[test]
fn the_target_items_have_no_part_in_what_is_found_and_no_item_is_ever_changed() {
    let place = with_task();
    place.write("faulty.csv", table(scattered));
    let items = || ["feedback", "target"].map(|name| place.read(&format!("task/{name}.jsonl")));
    let (before, mut first) = (items(), place.json(FIND));
    assert_eq!(items(), before);

    place.edit("task/target.jsonl", "\"ant\"", "\"bee\"");
    let mut second = place.json(&FIND.replace("--out out", "--out other"));
    for field in ["rows", "plan", "tried"] {
        assert_eq!(first[field].take(), second[field].take());
    }
}

#[test]
fn a_clean_file_comes_back_as_it_was_without_any_training() {
    let place = with_task();
    place.write("clean.csv", table(|n| n));
    let audit = place.json("audit task clean.csv --out out");
    assert_eq!(audit["counts"], json!({"rows": 400, "flagged": 0, "changed": 0, "removed": 0}));
    assert_eq!(place.read("out/cleaned.csv"), table(|n| n));
    assert_eq!(audit["proof"]["verdict"], "equivalent");
    assert_eq!(place.trainings(), 0);
}

#[test]
fn a_tiny_class_is_not_checked_and_rows_that_disagree_are_listed() {
    let place = with_task();
    let more = format!("a;{};elk\r\nb;{};elk\r\nc;{};cod\r\n", text(500), text(501), text(8));
    place.write("faulty.csv", table(|n| n) + &more + &format!("d;{};bee\r\n", text(9)));
    let audit = place.json(FIND);
    assert_eq!(flagged(&audit), BTreeSet::from([10, 404, 405]));
    let fates = [8, 400, 401, 402, 403].map(|at| &audit["rows"][at]);
    assert_eq!(
        json!(fates.map(|row| [&row["checked"], &row["action"]])),
        json!([
            [true, "kept"],
            [false, "kept"],
            [false, "kept"],
            [true, "removed"],
            [true, "removed"]
        ])
    );
    assert!(fates[0]["reasons"].to_string().contains("the answer “cod” in line 404"));
    assert!(audit["notes"].to_string().contains("2 of the rows were not checked"));

    let check = place.json("check task faulty.csv");
    assert_eq!(check["contradictions"], 1);
    assert!(check["warnings"].to_string().contains("contradicts line 10"));
}

#[test]
fn a_mended_label_has_the_files_spelling_and_takes_its_number_along() {
    let place = with_task();
    let shouted = |label: fn(usize) -> usize| {
        let line = |n| {
            let class = label(n) % 4;
            format!("{},{},{class},{}\n", text(n), CLASSES[class].to_uppercase(), n % 2)
        };
        format!("text,label,code,group\n{}", String::from_iter((0..400).map(line)))
    };
    place.write("faulty.csv", shouted(scattered));
    let audit = place.json(FIND);
    assert_eq!(place.read("out/cleaned.csv"), shouted(|n| n));
    assert!(audit["notes"].to_string().contains("changed together: “label”, “code”"));
    place.refuses(&format!("{FIND} --group group"), "has 2 values");
}

#[test]
fn a_file_that_copies_the_items_is_named_and_has_no_proof() {
    let place = with_task();
    place.refuses("audit task eval.jsonl --out out", "leaves too few to compare");
    assert!(!place.path("out").exists());
    let audit = place.json("audit task eval.jsonl --out out --no-proof");
    assert!(audit["notes"].to_string().contains("copies 300 of the evaluation items"));
}

#[test]
#[ignore = "needs Python"]
fn pandas_reads_the_same_index_and_categories_from_a_cleaned_parquet_file() {
    let place = with_task();
    place.write("faulty.csv", table(scattered) + &format!("a;{};ant\r\n", text(0)));
    let script = |code: &str| {
        let mut python = std::process::Command::new(crate::place::python());
        let code = format!("import pandas as pd\n{code}");
        Ran::of(python.args(["-c", &code]).current_dir(place.path(""))).ending_with(0).stdout
    };
    script(
        "rows = pd.read_csv('faulty.csv', sep=';', usecols=[1, 2], dtype={'label': 'category'})\n\
         rows['size'] = pd.Categorical(['big'] + ['small'] * 400, ['small', 'big'], ordered=True)\n\
         rows.set_axis(pd.RangeIndex(1000, 1401, name='key')).to_parquet('faulty.parquet')",
    );
    place.json("audit task faulty.parquet --out out --no-proof --precision f32");
    let found = script(
        "rows = pd.read_parquet('out/cleaned.parquet')\n\
         print(rows.index.name, rows.index[-1], *rows.columns, rows.label[1003], rows.label.dtype)\n\
         print(rows['size'].cat.ordered)",
    );
    assert_eq!(found, "key 1399 Text label size doe category\nFalse\n");
}

#[test]
fn the_control_is_the_original_less_as_many_random_rows() {
    let place = with_task();
    place.write_rows("copies.jsonl", rows(0..200).chain(rows(0..30)));
    let line = "audit task copies.jsonl --out out --seeds 2";
    let audit = place.json(line);
    let shown = place.json(&format!("runs show {}", audit["comparison"].as_str().unwrap()));
    assert_eq!(each(&shown["datasets"], "rows"), json!([200, 230, 200]));
    assert_eq!(place.read_rows("out/removed.jsonl"), Vec::from_iter(rows(0..30)));
    assert!(place.text(line).starts_with("Cleaning was not shown to help."));
}

#[test]
fn shards_come_back_as_shards() {
    let place = with_task();
    let faulty = |n| json!({"text": text(n), "label": CLASSES[scattered(n) % 4]});
    place.write_rows("parts/a/rows.jsonl", (0..200).map(faulty));
    place.write_rows("parts/b/rows.jsonl", (200..400).map(faulty));
    let audit = place.json("audit task parts --out out --no-proof --precision f32");
    assert_eq!(
        json!([audit["rows"][203]["file"], audit["rows"][203]["line"]]),
        json!(["b/rows.jsonl", 4])
    );
    assert_eq!(place.read_rows("out/cleaned/b/rows.jsonl"), Vec::from_iter(rows(200..400)));
    place.refuses("audit task parts --out parts/out", "inside the folder that is audited");
    place.refuses("audit task 'parts/a/*' --out parts/a", "inside the folder that is audited");
}

#[test]
fn nothing_of_the_users_is_overwritten() {
    let place = with_task();
    place.write("faulty.csv", table(scattered));
    place.json(FIND);
    place.write("out/cleaned.csv", table(|n| scattered(n + 4)));
    place.refuses(FIND, "cleaned.csv");
    place.refuses("audit task out/cleaned.csv --out out --no-proof", "cleaned.csv");
    assert_eq!(place.read("out/cleaned.csv"), table(|n| scattered(n + 4)));
    place.refuses("audit task faulty.csv --out faulty.csv", "names a file");
    place.refuses("audit task faulty.csv --out new --group batch", "has 0 values");
}

fn with_markup() -> Place {
    let place = with_task();
    place.edit("task/task.toml", "[recipe]\n", "[recipe]\nlong_rows = \"cut\"\n");
    let texts = [format!("=a a a a a a a a {MARKUP}"), "@ a a a".into()];
    let wrong = texts.map(|text| json!({"text": text, "label": "bee"}));
    place.write_rows("faulty.jsonl", rows(0..200).chain(wrong.clone()).chain(wrong));
    place.json("audit task faulty.jsonl --out . --no-proof");
    place
}

#[test]
fn a_formula_stays_text_in_the_table_of_scores() {
    let scores = with_markup().read("scores.csv");
    assert!(scores.contains(",'=a a a") && scores.contains(",'@ a a a"), "{scores}");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_rows_as_text_and_no_evaluation_item() {
    let place = with_markup();
    place.write("page.html", place.read("review.html"));
    let (shown, _) = in_browser(&place);
    assert!(shown.contains(MARKUP) && shown.contains("It repeats line 201."), "{shown}");
    assert!((1000..1300).all(|n| !shown.contains(&text(n))));
}
