//! The usual miners of hard negatives: random rows, each with the nearest documents that the pool
//! does not label as answers to its query.

use std::collections::{HashMap, HashSet};

use datapalate_arena::{Hit, Selection, View};
use datapalate_records::Error;
use datapalate_tasks::kinds::retrieval::{positives, text, triplet, with_negatives};
use datapalate_tasks::{Row, Test, rng, subset, words};

use crate::Selector;

pub const BM25: Selector = miner("bm25", bm25);
pub const DENSE: Selector = miner("dense", dense);
pub const DENSE_MARGIN: Selector = miner("dense-margin", dense_margin);
pub const DENSE_STRING: Selector = miner("dense-string", dense_string);

/// How many documents are searched beyond those wanted, since some are passed over.
const SPARE: usize = 100;
/// A negative's cosine must be this share below the positive's.
const MARGIN: f32 = 0.05;

const fn miner(name: &'static str, mine: fn(&View) -> Result<Selection, Error>) -> Selector {
    Selector::writing(name, |kind| kind.test == Test::Search, mine)
}

fn bm25(view: &View) -> Result<Selection, Error> {
    let (rows, queries) = drawn(view);
    let hits = view.search_bm25(&queries, view.negatives_per_row() + SPARE)?;
    Ok(Selection::Rows(with_nearest(view, &rows, hits, view.negatives_per_row()), None))
}

fn dense(view: &View) -> Result<Selection, Error> {
    Ok(Selection::Rows(nearest(view, view.negatives_per_row())?, None))
}

/// Rows of the pool, each with so many of the nearest documents as its negatives.
pub fn nearest(view: &View, count: usize) -> Result<Vec<Row>, Error> {
    let (rows, queries) = drawn(view);
    Ok(with_nearest(view, &rows, view.search_dense(&queries, count + SPARE)?, count))
}

/// Takes whatever scores about as high as the positive, or higher, for an unlabelled answer.
fn dense_margin(view: &View) -> Result<Selection, Error> {
    let (rows, queries) = drawn(view);
    let mut hits = view.search_dense(&queries, view.negatives_per_row() + SPARE)?;
    let answers: Vec<String> = rows.iter().map(|row| view.kind().answer(row)).collect();
    let (queries, answers) = (view.small_model_embed(&queries)?, view.small_model_embed(&answers)?);
    for ((hits, query), answer) in hits.iter_mut().zip(queries).zip(answers) {
        let cosine: f32 = query.iter().zip(answer).map(|(a, b)| a * b).sum();
        hits.retain(|hit| hit.score <= cosine - MARGIN * cosine.abs());
    }
    Ok(Selection::Rows(with_nearest(view, &rows, hits, view.negatives_per_row()), None))
}

/// Takes whatever holds the answer's own words for an unlabelled answer.
fn dense_string(view: &View) -> Result<Selection, Error> {
    let (rows, queries) = drawn(view);
    let mut hits = view.search_dense(&queries, view.negatives_per_row() + SPARE)?;
    for ((hits, query), row) in hits.iter_mut().zip(&queries).zip(&rows) {
        let answer = view.kind().answer(row);
        let telling = telling_words(query, &answer);
        hits.retain(|hit| {
            !words(text(&view.corpus()[hit.document])).any(|it| telling.contains(&it))
        });
    }
    Ok(Selection::Rows(with_nearest(view, &rows, hits, view.negatives_per_row()), None))
}

/// The names and numbers that the positive adds to the query, or else all the words that it adds.
fn telling_words<'a>(query: &str, positive: &'a str) -> Vec<&'a str> {
    let asked = HashSet::<String>::from_iter(words(query).map(str::to_lowercase));
    let is_new = |word: &&str| !asked.contains(&word.to_lowercase());
    let is_particular = |word: &&str| !word.starts_with(char::is_lowercase);
    // A sentence's first word has a capital anyway.
    let particular = Vec::from_iter(words(positive).skip(1).filter(is_new).filter(is_particular));
    if particular.is_empty() { words(positive).filter(is_new).collect() } else { particular }
}

/// The same rows for all miners at one seed, with their queries.
fn drawn<'a>(view: &View<'a>) -> (Vec<&'a Row>, Vec<String>) {
    let rows = subset(view.pool(), view.count(), &mut rng("miner", &[view.seed]));
    let queries = rows.iter().map(|row| view.kind().request(row)).collect();
    (rows, queries)
}

fn with_nearest(view: &View, rows: &[&Row], hits: Vec<Vec<Hit>>, count: usize) -> Vec<Row> {
    // A query may have several rows, each with another of its answers.
    let mut labelled: HashMap<&str, HashSet<&str>> = HashMap::new();
    for pair in view.pool().iter().filter_map(triplet) {
        labelled.entry(&pair.query).or_default().extend(positives(pair).map(|text| text.trim()));
    }
    let complete = |(row, hits): (&&Row, Vec<Hit>)| {
        let mut seen = labelled.get(view.kind().request(row).as_str()).cloned().unwrap_or_default();
        let texts = hits.iter().map(|hit| text(&view.corpus()[hit.document]));
        let fresh = texts.filter(|text| seen.insert(text)).take(count);
        with_negatives(row, fresh.map(String::from).collect())
    };
    rows.iter().zip(hits).map(complete).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answers_string_is_its_names_and_numbers_or_else_its_new_words() {
        let asked = "where was Raven Dreams filmed?";
        assert_eq!(telling_words(asked, "The crew shot Raven Dreams in Prague."), ["Prague"]);
        assert_eq!(telling_words(asked, "Raven Dreams came out in 1972."), ["1972"]);
        assert_eq!(telling_words("bus driver", "coach driver"), ["coach"]);
    }
}
