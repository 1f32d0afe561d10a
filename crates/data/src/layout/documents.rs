//! BEIR's three files, rows for knowledge, and passages.

use std::path::Path;

use super::Layout;
use crate::columns::Columns;
use crate::{Body, Knowledge, Passage, Problem, Qrel};

pub(super) fn read_qrel(columns: Columns) -> Result<(Layout, Body), Problem> {
    let query_id = columns.require("query_id")?.filled_text()?.trim().to_owned();
    let document_id = columns.require("document_id")?.filled_text()?.trim().to_owned();
    let field = columns.require("relevance")?;
    let relevance = field.number().filter(|&number| f64::from(number as i32) == number);
    let relevance = relevance.ok_or_else(|| field.expected("a whole number"))? as i32;
    Ok((Layout::Qrels, Body::Qrel(Qrel { query_id, document_id, relevance })))
}

pub(super) fn read_knowledge(columns: Columns) -> Result<(Layout, Body), Problem> {
    let text = |name| match columns.take(name) {
        Some(field) => field.filled_text(),
        None => Err(Problem::in_field(name, "missing or null; fill it in, or remove the row")),
    };
    let knowledge = Knowledge {
        context_id: text("context_qid")?,
        context: text("context")?,
        question: text("question")?,
        continuation: text("teacher_continuation")?,
    };
    Ok((Layout::PaperKnowledge, Body::Knowledge(knowledge)))
}

pub(super) fn read_text(columns: Columns, file: &str) -> Result<(Layout, Body), Problem> {
    let field = columns.require("text")?;
    let title = columns.optional_text("title")?.unwrap_or_default();
    if field.path == "summary_extract" {
        return Ok((
            Layout::PaperSummaries,
            Body::Text(Passage { title, text: field.filled_text()? }),
        ));
    }
    // BEIR's queries and documents can have the same columns, and then only the file's name differs.
    let names =
        Path::new(file).iter().rev().take(2).map(|name| name.to_string_lossy().to_lowercase());
    let named_corpus =
        names.map(|name| (name.contains("corpus"), name.contains("queries"))).find(|(a, b)| a != b);
    let is_beir = columns.column("_id").is_some() || (columns.has("id") && named_corpus.is_some());
    Ok(if !is_beir {
        (Layout::Text, Body::Text(Passage { title, text: field.filled_text()? }))
    } else if named_corpus.map_or_else(|| columns.has("title"), |(corpus, _)| corpus) {
        // Real corpora have documents with a title alone, or with nothing.
        (Layout::BeirCorpus, Body::Document(Passage { title, text: field.text()? }))
    } else {
        (Layout::BeirQueries, Body::Query(field.filled_text()?))
    })
}
