//! Turns conversations into token ids and loss masks, and generated replies back into calls.
//!
//! A [`Renderer`] lays a conversation out in a [`ToolStyle`], writes it with the model's own chat
//! template, and finds each assistant turn by writing the conversation up to and through it. Three
//! things hold for every model that it accepts:
//!
//! - The prompt at evaluation is, token for token, the unsupervised text before a turn in training.
//! - Whatever the template would leave out is written some other way, counted, or refused.
//! - Text that looks like a special token stays text.

mod chat;
mod error;
mod examples;
mod files;
mod literal;
mod loading;
mod prefixes;
mod probe;
mod python;
mod renderer;
mod reply;
mod sentence;
mod shield;
mod style;
mod template;
mod vocabulary;

use serde::{Deserialize, Serialize};

pub use error::Error;
pub use examples::{Example, Question, Rendered};
pub use prefixes::Prefixes;
pub use renderer::Renderer;
pub use reply::parse_calls;

/// How tools, calls and their results are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolStyle {
    /// One-line signatures, and calls in Python's syntax.
    Compact,
    /// Tools and calls as JSON lists.
    Json,
    /// Left to the model's chat template.
    Template,
}

/// What happens to the reasoning of earlier assistant turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PastReasoning {
    /// It stays in view, unless the model's own template removes it.
    Keep,
    /// Each turn sees its own reasoning only.
    Drop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub tools: ToolStyle,
    pub past_reasoning: PastReasoning,
    /// Training examples are cut to this length.
    pub max_tokens: usize,
    /// Whether prompts leave the model free to reason, whatever the reply that is due.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub thinking: bool,
}
