//! The three shapes of this kind's rows, and the one rule that needs the corpus.

use std::collections::HashSet;

use datapalate_data::{Body, Problem};
use serde::Deserialize;

use super::{Search, text, titled};
use crate::kinds::{saved_group, wrong_body};
use crate::{Row, Rules};

fn category(row: &datapalate_data::Row) -> &str {
    row.category.as_deref().unwrap_or("all")
}

pub fn triplet(row: &datapalate_data::Row) -> Result<Row, Problem> {
    let Body::Retrieval(_) = row.body else {
        return Err(wrong_body("a query with its positive document", row));
    };
    let (id, body) = (row.id.clone(), row.body.clone());
    Ok(Row { id, category: category(row).to_owned(), group: None, body })
}

pub fn search(row: &datapalate_data::Row) -> Result<Row, Problem> {
    let fix = "`datapalate init` writes such rows from BEIR folders and pair files";
    let Body::Item(fields) = &row.body else {
        let found = row.body.describe();
        return Err(Problem::new(format!("expected a query with its qrels, found {found}; {fix}")));
    };
    let search = Search::deserialize(fields)
        .map_err(|cause| Problem::in_field("item", format!("{cause}; {fix}")))?;
    Ok(search.into_row(row.id.clone(), category(row), saved_group(row)))
}

pub fn document(row: &datapalate_data::Row) -> Result<Row, Problem> {
    // Which of these an id and a text are read as depends only on the file's path.
    let text = match &row.body {
        Body::Document(passage) | Body::Text(passage) => titled(passage),
        Body::Query(text) => text.trim().to_owned(),
        _ => return Err(wrong_body("a document", row)),
    };
    let id = row.id.as_ref().ok_or_else(|| Problem::in_field("id", "missing; give it one"))?;
    Ok(super::document(id.trim().to_owned(), category(row), text))
}

/// An id in place of a text would be trained on without a murmur, and teach nothing.
pub fn texts_and_not_ids(corpus: &[Row]) -> Rules<'_> {
    let mut ids: HashSet<&str> = corpus.iter().filter_map(|row| row.id.as_deref()).collect();
    for document in corpus {
        ids.remove(text(document));
    }
    Box::new(move |row| {
        let Some(triplet) = super::triplet(row) else { return Ok(()) };
        let negatives = triplet.negatives.iter().map(|text| ("hard_negative_docs", text));
        let mut texts = [("positive_doc", &triplet.positive)].into_iter().chain(negatives);
        texts.find(|(_, text)| ids.contains(text.trim())).map_or(Ok(()), |(field, id)| {
            let fault = format!("`{id}` is the id of a document; give that document's text");
            Err(Problem::in_field(field, fault))
        })
    })
}
