//! Rows for retrieval and knowledge: pairs and triplets, BEIR's three files, and passages.

use std::path::Path;

use super::Layout;
use crate::columns::Columns;
use crate::field::Field;
use crate::{Body, Knowledge, Passage, Problem, Qrel, Retrieval};

/// A lone `positive` beside a completion is an extra column of a chat row.
pub(super) fn recognises_retrieval(columns: Columns) -> bool {
    columns.has("positive") && (columns.has("negatives") || !columns.has("completion"))
}

pub(super) fn read_retrieval(columns: Columns) -> Result<(Layout, Body), Problem> {
    let query = columns.require("query")?.filled_text()?;
    let field = columns.require("positive")?;
    let denies =
        |label: &Field| label.flag() == Some(false) || label.number().is_some_and(|n| n <= 0.0);
    if let Some(label) = columns.column("label").filter(denies) {
        return Err(label.problem(
            "this marks the pair as unrelated; remove the row, or give its document as a negative",
        ));
    }
    let is_paper = field.path == "positive_doc";
    let mut positives = documents(&field)?.into_iter();
    let positive = positives.next().ok_or_else(|| field.expected("at least one document"))?;

    let mut negatives = Vec::new();
    let nth = |number: usize| {
        ["_", ""].iter().find_map(|between| columns.take(&format!("negative{between}{number}")))
    };
    let numbered = nth(0).into_iter().chain((1..).map_while(nth));
    for field in
        columns.optional("negatives")?.into_iter().chain(numbered.filter(|field| !field.is_blank()))
    {
        negatives.extend(documents(&field)?);
    }
    let layout = if is_paper { Layout::PaperRetrieval } else { Layout::SentenceTransformers };
    Ok((
        layout,
        Body::Retrieval(Retrieval {
            query,
            positive,
            other_positives: positives.collect(),
            negatives,
        }),
    ))
}

/// One document or a list of them, each text or an object with `text` and perhaps `title`.
fn documents(field: &Field) -> Result<Vec<String>, Problem> {
    // A document may itself start with a bracket, so only what starts like a list of text is one.
    let inside =
        field.value.as_str().and_then(|text| text.trim().strip_prefix('[')?.strip_suffix(']'));
    let is_list = inside
        .map(str::trim)
        .is_some_and(|inside| inside.is_empty() || inside.starts_with(['"', '\'', '{']));
    let list = if is_list { field.clone().decoded()? } else { field.clone() };
    let document = |item: &Field| match item.get(&["text"]) {
        Some(text) => Ok(format!("{} {}", item.text_at(&["title"])?, text.filled_text()?)
            .trim_start()
            .to_owned()),
        None => item.filled_text(),
    };
    list.one_or_many().iter().map(document).collect()
}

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
