//! Layouts: which columns a row has, and what they mean.

mod answers;
mod atif;
mod bfcl;
mod call_rows;
mod calls;
mod chat;
mod choice;
mod documents;
mod harmony;
mod items;
mod keys;
mod labelled;
mod logs;
mod masks;
mod messages;
mod parts;
mod retrieval;
mod tags;
mod tools;
mod turns;
mod type_name;
mod unused;
mod verdicts;

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) use self::bfcl::AnswerFiles;
pub(crate) use self::calls::restore_integers;
pub(crate) use self::logs::with_request_lifted;
pub use self::tools::paper_tool_json;
pub(crate) use self::unused::unused;
use crate::columns::Columns;
use crate::{Body, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    OpenAi,
    ShareGpt,
    MsSwift,
    Hermes,
    Gemini,
    Bedrock,
    Responses,
    Atif,
    Alpaca,
    PromptCompletion,
    PaperToolCalls,
    Xlam,
    /// A prompt, tools and calls under other names than the paper's or xLAM's.
    PromptCalls,
    Bfcl,
    MultipleChoice,
    Labelled,
    PaperRetrieval,
    SentenceTransformers,
    BeirCorpus,
    BeirQueries,
    Qrels,
    PaperKnowledge,
    PaperSummaries,
    Text,
    Item,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OpenAi => "OpenAI messages",
            Self::ShareGpt => "ShareGPT",
            Self::MsSwift => "ms-swift",
            Self::Hermes => "Hermes-style tags",
            Self::Gemini => "Gemini",
            Self::Bedrock => "Bedrock Converse",
            Self::Responses => "OpenAI Responses",
            Self::Atif => "ATIF",
            Self::Alpaca => "Alpaca",
            Self::PromptCompletion => "prompt/completion",
            Self::PaperToolCalls => "AutoDataBench function calling",
            Self::Xlam => "xLAM",
            Self::PromptCalls => "prompt/calls",
            Self::Bfcl => "BFCL",
            Self::MultipleChoice => "multiple choice",
            Self::Labelled => "labelled text",
            Self::PaperRetrieval => "AutoDataBench retrieval",
            Self::SentenceTransformers => "sentence-transformers",
            Self::BeirCorpus => "BEIR corpus",
            Self::BeirQueries => "BEIR queries",
            Self::Qrels => "qrels",
            Self::PaperKnowledge => "AutoDataBench knowledge",
            Self::PaperSummaries => "AutoDataBench summaries",
            Self::Text => "plain text",
            Self::Item => "datapalate item",
        })
    }
}

impl Layout {
    pub(crate) fn id(self, columns: Columns) -> Result<Option<String>, Problem> {
        let layout_column = match self {
            Self::Atif => "session_id",
            Self::PaperSummaries => "qid",
            _ => "meta_index",
        };
        Ok(label(columns, "id")?.or_else(|| columns.take(layout_column)?.text().ok()))
    }

    pub(crate) fn category(self, columns: Columns) -> Result<Option<String>, Problem> {
        Ok(match label(columns, "category")? {
            None if self == Self::Bfcl => {
                self.id(columns)?.map(|id| bfcl::category(&id).to_owned())
            }
            category => category,
        })
    }
}

/// An unmapped column that only shares the name of a label is an extra column, and no fault.
fn label(columns: Columns, name: &str) -> Result<Option<String>, Problem> {
    columns
        .optional_text(name)
        .or_else(|problem| if columns.is_mapped(name) { Err(problem) } else { Ok(None) })
}

/// Recognises a row's layout and reads it. What the map names outranks what the row happens to have.
pub(crate) fn read(columns: Columns, file: &str) -> Result<(Layout, Body), Problem> {
    let mapped = |names: &[&str]| names.iter().any(|name| columns.is_mapped(name));
    if columns.expects_labels() || mapped(&["label", "text_pair"]) {
        labelled::read(columns)
    } else if mapped(&["messages"]) {
        chat::read_messages(columns, columns.require("messages")?)
    } else if mapped(&["positive", "negatives"]) {
        retrieval::read(columns)
    } else if mapped(&["query_id", "document_id"]) {
        documents::read_qrel(columns)
    } else if mapped(&["text"]) {
        documents::read_text(columns, file)
    } else if mapped(&["prompt"]) {
        read_prompt(columns)
    } else if atif::recognises(columns) {
        atif::read(columns)
    } else if bfcl::recognises(columns) {
        bfcl::read(columns)
    } else if let Some(list) = columns.optional("messages")?.or_else(|| chat::contents(columns)) {
        chat::read_messages(columns, list)
    } else if columns.column("teacher_continuation").or(columns.column("context_qid")).is_some() {
        documents::read_knowledge(columns)
    } else if let Some(probe) = columns.take("probe_mc") {
        choice::read_probe(columns, probe)
    } else if retrieval::recognises(columns) {
        retrieval::read(columns)
    } else if columns.has("prompt") || (columns.has("completion") && !columns.has("text")) {
        read_prompt(columns)
    } else if let Some(items) = chat::input_items(columns) {
        chat::read_messages(columns, items)
    } else if columns.has("query_id") && columns.has("document_id") {
        documents::read_qrel(columns)
    } else if columns.has("text") {
        documents::read_text(columns, file)
    } else if let Some(item) = columns.take("item").and_then(|item| item.value.as_object().cloned())
    {
        Ok((Layout::Item, Body::Item(item)))
    } else {
        Err(unrecognised(columns))
    }
}

/// The layouts that start with a prompt differ in what answers it.
fn read_prompt(columns: Columns) -> Result<(Layout, Body), Problem> {
    if call_rows::recognises(columns) {
        call_rows::read(columns)
    } else if choice::recognises(columns) {
        choice::read(columns)
    } else {
        chat::read_completion(columns)
    }
}

fn unrecognised(columns: Columns) -> Problem {
    let holds_rows =
        |name: &&str| columns.column(name).is_some_and(|field| field.value[0].is_object());
    let fix = match columns.names().find(holds_rows) {
        Some(name) => format!(
            "if `{name}` holds messages, add --map messages={name}; if it holds the rows, \
             save that list as the file"
        ),
        None if columns.column("label").is_some() => {
            "labelled text takes --kind classification, with --map text=COLUMN; to make conversations \
             of it, add --map prompt=COLUMN --map completion=label"
                .into()
        }
        None => {
            "name them, as in --map prompt=COLUMN --map completion=COLUMN, or --map messages=COLUMN; \
             pairs for retrieval take `query` and `positive`, and passages `text`"
                .into()
        }
    };
    Problem::new(format!("no known layout has these columns ({}); {fix}", columns.listing()))
}
