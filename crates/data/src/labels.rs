//! What the columns of labelled text are called, and how a row without a label is marked.
//!
//! These names count only where labels are expected, so they change no other layout.

use serde_json::{Value, json};

/// What stands for the text where no column is called `text`.
pub(crate) const TEXTS: [&str; 20] = [
    "sentence",
    "review",
    "review_text",
    "review_body",
    "content",
    "utterance",
    "query",
    "question",
    "tweet",
    "tweet_text",
    "message",
    "sms",
    "comment",
    "comment_text",
    "document",
    "body",
    "description",
    "phrase",
    "input",
    "prompt",
];

/// The first and second of two texts. Each needs the other.
pub(crate) const PAIRS: [(&str, &str); 10] = [
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentence_1", "sentence_2"),
    ("sentence_a", "sentence_b"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("question", "passage"),
    ("text_a", "text_b"),
    ("text1", "text2"),
    ("text_1", "text_2"),
];

/// A title and what it heads make a pair too, but either may be missing.
pub(crate) const TITLES: [&str; 2] = ["title", "headline"];
pub(crate) const TITLED: [&str; 6] =
    ["text", "content", "description", "body", "abstract", "review"];

/// What stands for the label where no column is called `label`.
pub(crate) const LABELS: [&str; 14] = [
    "labels",
    "category",
    "class",
    "class_index",
    "class_label",
    "intent",
    "sentiment",
    "polarity",
    "emotion",
    "stance",
    "target",
    "topic",
    "gold_label",
    "is_duplicate",
];

/// Beside a label that is a number, these hold its name.
pub(crate) const LABEL_NAMES: [&str; 2] = ["label_text", "label_name"];

/// WRENCH and Label Studio keep the texts inside this column, and doccano once kept the text in it.
pub(crate) const NEST: &str = "data";

pub(crate) fn text_columns() -> impl Iterator<Item = &'static str> {
    let paired = PAIRS.into_iter().flat_map(<[_; 2]>::from);
    TEXTS.into_iter().chain(paired).chain(TITLES).chain(TITLED)
}

pub(crate) fn label_columns() -> impl Iterator<Item = &'static str> {
    LABELS.into_iter().chain(LABEL_NAMES)
}

/// Takes the place of -1 in a column with class names. It can pass for neither text nor a number.
pub(crate) fn unlabelled() -> Value {
    json!({"no class": -1})
}

pub(crate) fn is_unlabelled(value: &Value) -> bool {
    value["no class"] == -1
}
