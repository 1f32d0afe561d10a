//! A row that its kind has admitted.

use datapalate_data::{Body, Conversation};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::Kind;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub id: Option<String>,
    /// A score is the mean over categories.
    pub category: String,
    /// Evaluation items of one group share a source, and count as one draw in an interval.
    pub group: Option<String>,
    pub body: Body,
}

impl Row {
    pub fn conversation(&self) -> Option<&Conversation> {
        match &self.body {
            Body::Chat { conversation, .. } => Some(conversation),
            _ => None,
        }
    }

    /// The one form in which the row is stored and handed to agents.
    pub fn to_json(&self, kind: &dyn Kind) -> Value {
        let mut fields = Map::new();
        fields.extend(self.id.as_ref().map(|id| ("id".into(), json!(id))));
        fields.extend(kind.fields(self));
        fields.insert("category".into(), json!(self.category));
        fields.extend(self.group.as_ref().map(|group| ("meta".into(), json!({"group": group}))));
        fields.into()
    }
}

pub fn jsonl<'a>(kind: &dyn Kind, rows: impl IntoIterator<Item = &'a Row>) -> String {
    rows.into_iter().map(|row| row.to_json(kind).to_string() + "\n").collect()
}

pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}
