//! The three shapes of this kind's rows.

use datapalate_data::{Body, Problem};
use serde::Deserialize;

use super::{Search, titled};
use crate::Row;
use crate::kinds::{saved_group, wrong_body};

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
