//! A row that its kind has admitted.

use datapalate_data::{Body, Conversation};
use sha2::{Digest, Sha256};

/// The category of rows that name none.
pub const UNCATEGORISED: &str = "all";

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

    /// The class of a labelled text.
    pub fn class(&self) -> Option<&str> {
        match &self.body {
            Body::Labelled(labelled) => Some(&labelled.label),
            _ => None,
        }
    }
}

pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}
