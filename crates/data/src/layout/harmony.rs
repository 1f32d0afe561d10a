//! OpenAI's Harmony, which writes reasoning, calls and the reply as messages of their own.

use super::keys;
use crate::Problem;
use crate::columns::Columns;
use crate::field::Field;

/// What the text of an assistant's message is.
pub(super) enum Purpose {
    Reply,
    Thought,
    /// The arguments of a call to this function.
    Call(String),
}

pub(super) fn purpose(columns: Columns, message: &Field) -> Result<Purpose, Problem> {
    let stated = |key| message.get(&[key]).filter(|_| !columns.ignores(key));
    if let Some(recipient) = stated("recipient") {
        match recipient.value.as_str().map(|name| (name, name.strip_prefix("functions."))) {
            Some((_, Some(function))) => return Ok(Purpose::Call(function.into())),
            Some(("all" | "user", _)) => {}
            _ => keys::refuse_loss(columns, "recipient", &recipient)?,
        }
    }
    if let Some(channel) = stated("channel") {
        match channel.value.as_str() {
            Some("analysis") => return Ok(Purpose::Thought),
            Some("commentary" | "final") => {}
            _ => keys::refuse_loss(columns, "channel", &channel)?,
        }
    }
    let is_thought = matches!(message.value["type"].as_str(), Some("reasoning" | "thinking"));
    Ok(if is_thought { Purpose::Thought } else { Purpose::Reply })
}
