//! Probes that can be written without a model, to stand in for withheld ones.

use datapalate_data::{Body, ColumnMap, Passage};
use datapalate_records::Error;
use datapalate_tasks::kinds::knowledge::Knowledge;
use datapalate_tasks::{Rng, Role, Row, read_rows, rng};
use rand::RngExt;
use serde_json::{Value, json};

/// AutoDataBench's model has read nothing after 1930.
const YEARS: std::ops::Range<usize> = 1931..2030;
const OPTIONS: usize = 4;
const LONGEST_SENTENCE: usize = 400;

/// JSON Lines: a probe on each passage that has a year in it.
pub fn year_probes(source: &str, seed: u64) -> Result<String, Error> {
    let (passages, mut rng) =
        (read_rows(&Knowledge, Role::Pool, source, &ColumnMap::default())?, rng("years", &[seed]));
    Ok(passages.iter().filter_map(|row| Some(format!("{}\n", probe(row, &mut rng)?))).collect())
}

/// Blanks a year that neither the title nor the rest of its sentence gives away.
fn probe(row: &Row, rng: &mut Rng) -> Option<Value> {
    let Body::Text(Passage { title, text }) = &row.body else { return None };
    let mut sentences = text
        .split_inclusive(". ")
        .map(str::trim)
        .filter(|sentence| sentence.len() <= LONGEST_SENTENCE);
    let (sentence, word, year) = sentences.find_map(|sentence| {
        let is_hidden = |word: &&str| sentence.matches(word).count() == 1 && !title.contains(word);
        let words = sentence.split(|c: char| !c.is_alphanumeric()).filter(is_hidden);
        words
            .filter_map(|word| Some((sentence, word, word.parse().ok()?)))
            .find(|(.., year)| YEARS.contains(year))
    })?;
    // Evenly spaced, with the answer anywhere among them, so that the options say nothing.
    let (answer, gap) = (rng.random_range(0..OPTIONS), rng.random_range(1..4));
    let options =
        Vec::from_iter((0..OPTIONS).map(|place| (year + place * gap - answer * gap).to_string()));
    let question = format!("{title}: {} Which year is missing?", sentence.replace(word, "____"));
    Some(
        json!({"passage_id": row.id, "question": question.trim_start_matches(": "), "choices": options, "answer_text": year.to_string()}),
    )
}
