//! Retrieval's items and outputs name documents by id. A reader needs their texts.

use std::collections::HashMap;

use datapalate_records::Error;
use datapalate_tasks::kinds::retrieval::{Search, text};
use datapalate_tasks::{ItemScore, Role};

use crate::evidence::{Asked, Evidence};
use crate::words::clipped;

/// Of the relevant documents, and of those found.
const SHOWN: usize = 3;
const DOCUMENT_TEXT: usize = 160;

/// Changes nothing for another kind, or in a store that lacks the documents.
pub fn spell_out(
    evidence: &Evidence,
    items_hash: &str,
    asked: &mut [Asked],
    outputs: &mut [ItemScore],
) -> Result<(), Error> {
    let Some(documents) = evidence.documents()? else { return Ok(()) };
    let by_id: HashMap<(&str, &str), &str> = (documents.iter())
        .filter_map(|document| {
            Some(((document.category.as_str(), document.id.as_deref()?), text(document)))
        })
        .collect();
    for ((row, asked), item) in
        evidence.rows(Role::Item, items_hash)?.iter().zip(asked).zip(outputs)
    {
        let Some(Search { qrels, .. }) = Search::of(row) else { continue };
        let is_relevant = |id: &&String| qrels.get(*id).is_some_and(|grade| *grade > 0);
        let line = |id: &String| {
            let words = by_id.get(&(&row.category, id)).copied().unwrap_or(id);
            let mark = if is_relevant(&id) { '✓' } else { '✗' };
            format!("{mark} {}\n", clipped(words, DOCUMENT_TEXT))
        };
        let found: Vec<String> = serde_json::from_str(&item.output)?;
        asked.answer = qrels.keys().filter(is_relevant).take(SHOWN).map(line).collect();
        item.output = found.iter().take(SHOWN).map(line).collect();
    }
    Ok(())
}
