//! Embeds a split's queries and their sets' documents, and scores the rankings.

use std::collections::BTreeMap;

use datapalate_engine::{Triplet, nearest};
use serde_json::json;

use super::ndcg::{DEPTH, ndcg_at_10};
use super::{Search, text, tokens};
use crate::{Error, Evaluation, ItemScore, Row, normalised};

/// How many of the nearest documents the relevant ones are weighed against, for the soft score.
const RIVALS: usize = 100;

#[derive(Default)]
struct Set<'a> {
    /// Each with its place among the items.
    searches: Vec<(usize, Search)>,
    /// Ids and texts. The ids descend, so that `nearest` breaks ties as nDCG does.
    documents: Vec<(&'a str, &'a str)>,
}

pub fn evaluate(items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
    let Evaluation { model, renderer, documents, progress, .. } = evaluation;
    let sets = sets(items, documents)?;
    let mut texts = Vec::new();
    for Set { searches, documents } in &sets {
        let queries = searches.iter().map(|(_, search)| renderer.query(&search.query));
        for rendered in queries.chain(documents.iter().map(|(_, text)| renderer.document(text))) {
            texts.push(tokens(rendered?));
        }
    }
    let vectors = model.embed(&texts, progress)?;

    let (mut rest, mut scores) = (vectors.as_slice(), BTreeMap::new());
    for set in &sets {
        let (queries, after) = rest.split_at(set.searches.len());
        let (documents, after) = after.split_at(set.documents.len());
        rest = after;
        let spare = set.searches.iter().map(|(_, search)| search.excluded.len()).max();
        let found = nearest(queries, documents, RIVALS + spare.unwrap_or(0));
        for (((place, search), query), found) in set.searches.iter().zip(queries).zip(found) {
            scores.insert(*place, set.score(search, found, |at| dot(query, &documents[at])));
        }
    }
    Ok(scores.into_values().collect())
}

/// The sets that the items search.
fn sets<'a>(items: &'a [Row], documents: &'a [Row]) -> Result<Vec<Set<'a>>, Error> {
    let mut sets: BTreeMap<&str, Set> = BTreeMap::new();
    for (place, item) in items.iter().enumerate() {
        let search = Search::of(item)
            .ok_or_else(|| Error::Input(format!("item {} has no query and qrels", place + 1)))?;
        sets.entry(&item.category).or_default().searches.push((place, search));
    }
    for document in documents {
        if let Some(set) = sets.get_mut(document.category.as_str()) {
            set.documents.push((document.id.as_deref().unwrap_or_default(), text(document)));
        }
    }
    for (name, Set { documents, searches }) in &mut sets {
        let refuse = |fault: String| Err(Error::Input(format!("the set `{name}` {fault}")));
        documents.sort_by(|a, b| b.0.cmp(a.0));
        if documents.is_empty() {
            return refuse("has no documents; give `data.documents` rows of that category".into());
        }
        if let Some(pair) = documents.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return refuse(format!("has two documents with the id `{}`; remove one", pair[0].0));
        }
        for (place, search) in searches {
            let own_id = items[*place].id.as_ref().filter(|id| is_itself(search, id, documents));
            search.excluded.extend(own_id.cloned());
        }
    }
    Ok(sets.into_values().collect())
}

/// Whether the document with the query's `id` is the query, perhaps under a title, and not its answer.
fn is_itself(search: &Search, id: &str, documents: &[(&str, &str)]) -> bool {
    let has_its_text =
        |at: usize| normalised(documents[at].1).ends_with(&normalised(&search.query));
    search.qrels.get(id).is_none_or(|grade| *grade <= 0)
        && documents
            .binary_search_by(|(document_id, _)| id.cmp(document_id))
            .is_ok_and(has_its_text)
}

impl Set<'_> {
    /// `found` is the nearest documents' places and cosines, and `cosine` gives any other's.
    fn score(
        &self,
        Search { qrels, excluded, .. }: &Search,
        found: Vec<(usize, f32)>,
        cosine: impl Fn(usize) -> f32,
    ) -> ItemScore {
        let is_ranked = |id: &str| excluded.iter().all(|other| other != id);
        let named = found.into_iter().map(|(at, cosine)| (self.documents[at].0, cosine));
        let ranked: Vec<(&str, f32)> = named.filter(|(id, _)| is_ranked(id)).take(RIVALS).collect();

        let is_relevant = |id: &str| qrels.get(id).is_some_and(|grade| *grade > 0);
        let weight = |cosine: f32| f64::from(Triplet::SCALE * cosine).exp();
        let right: f64 = (qrels.keys().filter(|id| is_relevant(id) && is_ranked(id)))
            .filter_map(|id| {
                self.documents
                    .binary_search_by(|(document_id, _)| id.as_str().cmp(document_id))
                    .ok()
            })
            .map(|at| weight(cosine(at)))
            .sum();
        let rivals = ranked.iter().filter(|(id, _)| !is_relevant(id));
        let wrong: f64 = rivals.map(|(_, cosine)| weight(*cosine)).sum();

        let top: Vec<&str> = ranked.iter().take(DEPTH).map(|(id, _)| *id).collect();
        ItemScore {
            score: 100.0 * ndcg_at_10(&ranked, qrels),
            // With nothing to find, every model gets the same.
            soft: if right > 0.0 { (right / (right + wrong)).ln() } else { 0.0 },
            output: json!(top).to_string(),
            is_cut_off: false,
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
