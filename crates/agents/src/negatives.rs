//! The usual miners of hard negatives: random rows, each with the nearest documents that the pool
//! does not label as answers to its query.

use std::collections::{HashMap, HashSet};

use datapalate_arena::{Hit, Selection, View};
use datapalate_records::Error;
use datapalate_tasks::kinds::retrieval::{positives, text, triplet, with_negatives};
use datapalate_tasks::{Row, Test, rng, subset};

use crate::Selector;

pub const BM25: Selector = miner("bm25", bm25);
pub const DENSE: Selector = miner("dense", dense);
pub const DENSE_MARGIN: Selector = miner("dense-margin", dense_margin);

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
