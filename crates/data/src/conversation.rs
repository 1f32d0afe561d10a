//! The one form that every chat-like layout is read into.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Messages, and the tools that the assistant may call in them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub tools: Vec<Tool>,
    pub messages: Vec<Message>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
    /// The result of one call.
    Tool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    /// Empty where the file had null or nothing.
    pub content: String,
    /// An assistant's reasoning, apart from its reply. Empty if there is none.
    pub reasoning: String,
    pub calls: Vec<Call>,
    /// Whether this assistant's turn is only context: never trained on, and never a gold answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        let (reasoning, calls) = (String::new(), Vec::new());
        Self { role, content: content.into(), reasoning, calls, masked: false }
    }

    pub fn is_trained(&self) -> bool {
        self.role == Role::Assistant && !self.masked
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub arguments: Map<String, Value>,
}

/// A gold call as BFCL gives it: each argument has a list of accepted values, and may be left
/// out if that list holds `""` or null. An object among the values has such lists in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AcceptedCall {
    pub name: String,
    pub arguments: Vec<(String, Vec<Value>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub kind: Type,
    pub description: String,
    pub required: bool,
    /// The rest of its schema (`enum`, `items`, `default` and so on), sorted by key.
    pub details: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
    Any,
}

impl Type {
    /// Whether `value` has this type. An integer is a valid number.
    pub fn admits(self, value: &Value) -> bool {
        match self {
            Self::String => value.is_string(),
            Self::Integer => value.is_i64() || value.is_u64(),
            Self::Number => value.is_number(),
            Self::Boolean => value.is_boolean(),
            Self::Array => value.is_array(),
            Self::Object => value.is_object(),
            Self::Any => true,
        }
    }
}
