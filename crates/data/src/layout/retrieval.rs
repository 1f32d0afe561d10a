//! A query with the documents that answer it, and those that do not.

use super::Layout;
use crate::columns::Columns;
use crate::field::Field;
use crate::{Body, Problem, Retrieval};

const TEXT: [&str; 2] = ["text", "passage_text"];
/// What says of a document, or of each in a list, whether it answers the query.
const LABELS: [&str; 6] =
    ["labels", "label", "is_selected", "relevance", "is_relevant", "has_answer"];

/// A lone `positive` beside a completion is an extra column of a chat row.
pub(super) fn recognises(columns: Columns) -> bool {
    columns.has("positive") && (columns.has("negatives") || !columns.has("completion"))
}

pub(super) fn read(columns: Columns) -> Result<(Layout, Body), Problem> {
    let query = columns.require("query")?.filled_text()?;
    let field = columns.require("positive")?;
    let (mut positives, mut negatives) = (Vec::new(), Vec::new());
    for (document, is_relevant) in judged(columns, &field)? {
        if is_relevant { &mut positives } else { &mut negatives }.push(document);
    }
    if positives.is_empty() {
        return Err(field.problem("no document here answers the query; add one, or remove the row"));
    }

    let nth = |number: usize| {
        ["_", ""].iter().find_map(|between| columns.take(&format!("negative{between}{number}")))
    };
    let numbered = nth(0).into_iter().chain((1..).map_while(nth));
    for field in columns.all("negatives").into_iter().chain(numbered).filter(|it| !it.is_blank()) {
        for item in as_list(&field)?.one_or_many() {
            negatives.push(document(&item)?);
        }
    }
    let is_paper = field.path == "positive_doc";
    let layout = if is_paper { Layout::PaperRetrieval } else { Layout::SentenceTransformers };
    let positive = positives.remove(0);
    Ok((
        layout,
        Body::Retrieval(Retrieval { query, positive, other_positives: positives, negatives }),
    ))
}

/// Each document, and whether it answers the query. It does, unless a label says otherwise.
fn judged(columns: Columns, field: &Field) -> Result<Vec<(String, bool)>, Problem> {
    let whole = as_list(field)?;
    // MS MARCO's `passages` is an object of parallel lists.
    let list = whole.get(&TEXT).filter(|texts| texts.value.is_array()).unwrap_or(whole.clone());
    let items = list.one_or_many();
    let parent = list.path.rsplit_once('.').map(|(parent, _)| parent);
    let beside = LABELS.iter().filter_map(|name| columns.at_path(&format!("{}.{name}", parent?)));
    let labels = (beside.chain(LABELS.iter().filter_map(|name| columns.column(name))))
        .filter_map(|labels| labels.decoded().ok())
        .find(|labels| {
            list.value.is_array()
                && labels.value.as_array().is_some_and(|all| all.len() == items.len())
        })
        .inspect(|labels| columns.note_taken(labels));
    let labels = labels.as_ref().map(Field::one_or_many).unwrap_or_default();
    let judge = |(at, item): (usize, &Field)| {
        let own =
            || LABELS.iter().filter(|key| !columns.ignores(key)).find_map(|key| item.get(&[key]));
        let Some(label) = labels.get(at).cloned().or_else(own) else {
            return Ok((document(item)?, true));
        };
        let grade = label.number().filter(|grade| grade.fract() == 0.0);
        let is_relevant = label.flag().or(grade.map(|grade| grade > 0.0));
        if is_relevant.is_none() {
            columns.doubt(label.expected("a label that is a whole number, true or false"))?;
        }
        Ok((document(item)?, is_relevant.unwrap_or(true)))
    };
    items.iter().enumerate().map(judge).collect()
}

/// A document may itself start with a bracket, so only what starts like a list of text is one.
fn as_list<'a>(field: &Field<'a>) -> Result<Field<'a>, Problem> {
    let inside =
        field.value.as_str().and_then(|text| text.trim().strip_prefix('[')?.strip_suffix(']'));
    let is_list = inside
        .map(str::trim)
        .is_some_and(|inside| inside.is_empty() || inside.starts_with(['"', '\'', '{']));
    if is_list { field.clone().decoded() } else { Ok(field.clone()) }
}

/// Text, or an object with `text` and perhaps `title`.
fn document(item: &Field) -> Result<String, Problem> {
    let Some(text) = item.get(&TEXT) else { return item.filled_text() };
    Ok(format!("{} {}", item.text_at(&["title"])?, text.filled_text()?).trim_start().to_owned())
}
