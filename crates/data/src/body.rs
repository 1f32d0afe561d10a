//! What a row holds, whichever layout it was saved in.

use serde::{Deserialize, Serialize};

use crate::{AcceptedCall, Conversation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// A single-turn tool-call row ends in an assistant turn with its calls, and with none for "no call".
    Chat {
        conversation: Conversation,
        /// The values that each call of the last turn may take, where the row lists them.
        accepted: Option<Vec<AcceptedCall>>,
        /// Other answers that are as right as the last turn.
        alternatives: Vec<String>,
    },
    Choice(Choice),
    Labelled(Labelled),
    Retrieval(Retrieval),
    /// An entry of a retrieval corpus. Its id is the row's.
    Document(Passage),
    /// A query of a retrieval test. Its id is the row's.
    Query(String),
    Qrel(Qrel),
    Knowledge(Knowledge),
    Text(Passage),
    /// An evaluation item that only its task's kind understands, such as a scenario.
    Item(serde_json::Map<String, serde_json::Value>),
    /// A row that its own file marks as no example. The text completes "3 rows were left out: they …".
    LeftOut(String),
}

impl Body {
    /// What this is, for a sentence such as "expected a conversation, found …".
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Chat { .. } => "a conversation",
            Self::Choice(_) => "a multiple-choice question",
            Self::Labelled(_) => "a text with its label",
            Self::Retrieval(_) => "a query with its positive document",
            Self::Document(_) => "a corpus document",
            Self::Query(_) => "a search query",
            Self::Qrel(_) => "a relevance judgement",
            Self::Knowledge(_) => "a question with its context and continuation",
            Self::Text(_) => "plain text",
            Self::Item(_) => "an evaluation item",
            Self::LeftOut(_) => "a row that is marked as no example",
        }
    }
}

impl From<Conversation> for Body {
    fn from(conversation: Conversation) -> Self {
        Self::Chat { conversation, accepted: None, alternatives: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// The system turn before the question. Empty if there is none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub system: String,
    pub question: String,
    /// At least two.
    pub options: Vec<String>,
    /// An index into `options`.
    pub answer: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labelled {
    pub text: String,
    pub text_pair: Option<String>,
    /// The class's name. `1`, `"1"` and `1.0` are all `1`.
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retrieval {
    pub query: String,
    pub positive: String,
    /// Where the row lists several positives, those after the first.
    pub other_positives: Vec<String>,
    pub negatives: Vec<String>,
}

impl Retrieval {
    /// The indices of negatives that the row also lists as positive, as MS MARCO's rows may.
    pub fn false_negatives(&self) -> impl Iterator<Item = usize> {
        let positives = || std::iter::once(&self.positive).chain(&self.other_positives);
        (0..self.negatives.len()).filter(move |&index| {
            positives().any(|text| text.trim() == self.negatives[index].trim())
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    /// Empty if there is none.
    pub title: String,
    pub text: String,
}

/// How relevant one document is to one query. Ids are text, even where the file has numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Qrel {
    pub query_id: String,
    pub document_id: String,
    pub relevance: i32,
}

/// A row for self-distillation: the teacher sees `context`, and the student does not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Knowledge {
    pub context_id: String,
    pub context: String,
    pub question: String,
    pub continuation: String,
}
