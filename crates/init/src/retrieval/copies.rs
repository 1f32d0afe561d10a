//! Documents that a corpus holds under several ids.
//!
//! No model can tell copies apart, so one that the judgements do not name would count as a wrong
//! answer, and push the right one down.

use std::collections::{HashMap, HashSet};

use datapalate_tasks::normalised;

use super::collection::Collection;

/// Keeps each relevant text once, with the best grade that any of its copies has for a query.
pub fn merge(collection: &mut Collection) {
    let Collection { documents, queries, notes, name, .. } = collection;
    let judged = queries.iter().flat_map(|query| &query.qrels);
    let relevant: HashSet<&String> =
        judged.filter(|(_, grade)| **grade > 0).map(|(id, _)| id).collect();
    // A document that is a query itself is left out of that query's ranking, so it must keep its id.
    let asked: HashMap<&String, &String> =
        queries.iter().map(|query| (&query.id, &query.text)).collect();
    let is_query = |id: &String, text: &String| {
        asked.get(id).is_some_and(|query| normalised(text).ends_with(&normalised(query)))
    };
    let others = || documents.iter().filter(|(id, text)| !is_query(id, text));
    let mut kept: HashMap<&String, &String> = HashMap::new();
    for (id, text) in others().filter(|(id, _)| relevant.contains(id)) {
        kept.entry(text).or_insert(id);
    }
    let original = |(id, text): (&String, &String)| {
        Some((id.clone(), kept.get(text).filter(|kept| **kept != id)?.to_string()))
    };
    let originals: HashMap<String, String> = others().filter_map(original).collect();

    documents.retain(|id, _| !originals.contains_key(id));
    for query in queries {
        for (id, grade) in std::mem::take(&mut query.qrels) {
            let best =
                query.qrels.entry(originals.get(&id).cloned().unwrap_or(id)).or_insert(grade);
            *best = grade.max(*best);
        }
    }
    let note = format!(
        "{} documents of `{name}` have the same text as a relevant one, and count as that one",
        originals.len()
    );
    notes.extend((!originals.is_empty()).then_some(note));
}
