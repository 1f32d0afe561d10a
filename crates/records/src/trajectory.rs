//! A run's trajectory: every message, tool call, result and cost, stored as it happens.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Quota;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The agent starts afresh. Counted from 1.
    Attempt {
        number: usize,
    },
    Message {
        role: Speaker,
        text: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        reasoning: String,
    },
    ToolCall {
        id: String,
        name: String,
        arguments: Value,
    },
    /// `result` is the error's text if the call failed.
    ToolResult {
        id: String,
        result: Value,
        is_error: bool,
    },
    Usage(Usage),
    /// What a program printed.
    Output {
        stream: String,
        text: String,
    },
    /// Ours, about the run: a retry, a refused host, a failure.
    Note {
        text: String,
    },
    /// What an agent needs in order to go on after an interruption. It is never cut.
    State {
        state: Value,
    },
    End(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    System,
    User,
    Assistant,
}

/// What the agent's own model took since the last report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub messages: u64,
    /// The cached ones included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// Absent if the price is not known.
    pub dollars: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "ending", content = "ending_cause", rename_all = "snake_case")]
pub enum Ending {
    Finished,
    /// By the agent's own fault, such as a crash.
    Failed(String),
    /// Names the budget, as [`Quota::name`] does.
    OutOf(String),
}

impl Ending {
    pub fn out_of(quota: Quota) -> Self {
        Self::OutOf(quota.name().into())
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Finished => f.write_str("it finished"),
            Self::Failed(cause) => f.write_str(cause),
            Self::OutOf(budget) => write!(f, "its budget of {} ran out", budget.replace('_', " ")),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub time: String,
    #[serde(flatten)]
    pub event: Event,
}

/// A tool, as an agent is told of it.
#[derive(Clone, Debug, Serialize)]
pub struct Definition {
    pub name: &'static str,
    pub description: &'static str,
    /// The JSON Schema of its arguments, with no references in it.
    pub parameters: Value,
}
