//! What shows in a reply's text: its form, its ending, and names that come from nowhere.

use std::collections::{BTreeMap, HashMap, HashSet};

use datapalate_records::audit::Cause;
use datapalate_tasks::{Kind, Row};
use serde_json::Value;

use super::{Hit, Sign, calls};
use crate::finding::quoted;
use crate::wording::plain_words;

/// What holds for this share of the file's replies is taken for a rule.
const USUAL: f32 = 0.7;
const CLOSING_MARKS: [char; 17] =
    ['.', '!', '?', '。', '！', '？', '؟', '।', '"', '”', '\'', ')', ']', '}', '`', '*', '>'];

/// The kind's own warnings.
pub fn warnings(kind: &dyn Kind, rows: &[Row]) -> Sign {
    let hit = |(at, row): (usize, &Row)| {
        let mut text = kind.warning(row)?.message + ".";
        text.get_mut(..1)?.make_ascii_uppercase();
        Some(Hit::new(at, if kind.answer(row).trim().is_empty() { 0.9 } else { 0.3 }, text))
    };
    Sign { cause: Cause::Form, hits: rows.iter().enumerate().filter_map(hit).collect() }
}

/// The first `own` rows are the file's.
pub fn endings(kind: &dyn Kind, rows: &[Row], own: usize) -> Vec<Sign> {
    type Rule = (fn(&str) -> bool, f32, &'static str);
    let rules: [Rule; 3] = [
        (
            |text| text.starts_with(['{', '[']) && serde_json::from_str::<Value>(text).is_ok(),
            0.9,
            "Most answers are JSON, and this one is not.",
        ),
        (
            |text| text.ends_with(CLOSING_MARKS),
            0.4,
            "Most answers end a sentence, and this one does not.",
        ),
        (is_closed, 0.4, "The answer leaves a bracket or a block of code open."),
    ];
    let answers = Vec::from_iter(rows.iter().map(|row| kind.answer(row)));
    let sign = |(holds, weight, text): Rule| {
        let broken = (0..rows.len()).filter(|at| !holds(answers[*at].trim()));
        let hits = Vec::from_iter(broken.map(|at| Hit::new(at, weight, text)));
        is_rare(&hits, own, own).then_some(Sign { cause: Cause::CutOff, hits })
    };
    rules.into_iter().filter_map(sign).collect()
}

fn is_closed(text: &str) -> bool {
    let count = |sign| text.matches(sign).count();
    count("```").is_multiple_of(2)
        && [("(", ")"), ("[", "]"), ("{", "}")].iter().all(|(a, b)| count(a) <= count(b))
}

/// Whether few enough of `among` of the file's rows show a sign for it to be no habit of the file's.
fn is_rare(hits: &[Hit], own: usize, among: usize) -> bool {
    hits.iter().filter(|hit| hit.row < own).count() as f32 <= (1.0 - USUAL) * among as f32
}

/// Where the rare words of an answer are mostly taken from its request, those that are not.
pub fn unfounded(kind: &dyn Kind, rows: &[Row], own: usize) -> Option<Sign> {
    let said = Vec::from_iter(rows.iter().map(|row| plain_words(&kind.answer(row))));
    let mut counts: HashMap<&String, usize> = HashMap::new();
    said.iter().flatten().for_each(|word| *counts.entry(word).or_default() += 1);
    let (mut hits, mut with_rare_words) = (Vec::new(), 0);
    for (at, (row, said)) in rows.iter().zip(&said).enumerate() {
        let turns = row.conversation().into_iter().flat_map(|all| &all.messages);
        let given = turns.filter(|turn| !turn.is_trained()).map(|turn| turn.content.clone());
        let given = given.chain([kind.request(row)]).flat_map(|text| plain_words(&text));
        let given = HashSet::<String>::from_iter(given);
        let rare = || said.iter().filter(|word| counts[word] <= 2.max(rows.len() / 100));
        with_rare_words += usize::from(at < own && rare().next().is_some());
        let new = Vec::from_iter(
            rare().filter(|word| !given.contains(*word)).take(5).map(|it| quoted(it)),
        );
        if !new.is_empty() {
            hits.push(Hit::new(at, 0.4, format!("The request does not have {}.", new.join(", "))));
        }
    }
    is_rare(&hits, own, with_rare_words).then_some(Sign { cause: Cause::Unsupported, hits })
}

/// What the rules for tool calls find, as one sign for each rule.
pub fn of_calls(rows: &[Row]) -> Vec<Sign> {
    let mut signs = BTreeMap::new();
    for (at, row) in rows.iter().enumerate() {
        let review = calls::review(row);
        let mended = (review.fits_schema && review.row != *row).then_some(&review.row);
        for (cause, weight, text) in review.operators.iter().map(|name| calls::meaning(name)) {
            let sign = signs.entry(text).or_insert(Sign { cause, hits: Vec::new() });
            let mended = mended.filter(|_| cause == Cause::Form).cloned();
            sign.hits.push(Hit { mended, ..Hit::new(at, weight, text) });
        }
    }
    signs.into_values().collect()
}
