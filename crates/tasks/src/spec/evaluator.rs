//! The `[evaluator]` table: an outside program that scores a task's models.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Evaluator {
    pub harness: Option<Harness>,
    /// The harness's version, if no other will do.
    pub version: Option<String>,
    /// A program of the user's, instead of a harness.
    pub command: Option<String>,
    /// Whether the command wants a server, and not only the model's folder. Most harnesses do.
    #[serde(skip_serializing_if = "is_default")]
    pub serve: bool,
    pub arguments: Vec<String>,
    /// Added to the server's command.
    pub server_arguments: Vec<String>,
    /// Replaces keys of the evaluated model's `config.json`.
    #[serde(skip_serializing_if = "is_default")]
    pub model_config: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harness {
    BfclEval,
    Harbor,
    LmEval,
}

impl Harness {
    pub fn package(self) -> &'static str {
        match self {
            Self::BfclEval => "bfcl-eval",
            Self::Harbor => "harbor",
            Self::LmEval => "lm-eval",
        }
    }
}

impl Evaluator {
    pub fn needs_server(&self) -> bool {
        self.serve || self.harness.is_some_and(|harness| harness != Harness::LmEval)
    }
}
