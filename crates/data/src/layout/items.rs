//! The items of OpenAI's Responses that are no messages.

use serde_json::{Value, json};

use super::turns::Reply;
use super::{keys, masks};
use crate::columns::Columns;
use crate::field::Field;
use crate::{Problem, Role};

pub(super) enum Item<'a> {
    Call(Field<'a>),
    Result(Field<'a>),
    Thought(Reply),
}

/// By more than its type, which is a word that any JSON may have.
pub(super) fn recognises(item: &Value) -> bool {
    matches!(item["type"].as_str(), Some("function_call" | "function_call_output" | "reasoning"))
        && ["call_id", "summary", "arguments"].iter().any(|key| item.get(key).is_some())
}

pub(super) fn read<'a>(columns: Columns, item: &'a Field) -> Result<Option<Item<'a>>, Problem> {
    let refuse_unknown = |read: &[&str]| {
        keys::refuse_unknown(columns, item, &[], &[read, &["role"], &masks::KEYS].concat())
    };
    Ok(Some(match item.value["type"].as_str() {
        Some("function_call") if item.get(&["name"]).is_some() => {
            refuse_unknown(&["arguments"])?;
            let [id, name, arguments] =
                ["call_id", "name", "arguments"].map(|key| &item.value[key]);
            Item::Call(item.holding(json!({"id": id, "name": name, "arguments": arguments})))
        }
        Some("function_call_output") => {
            refuse_unknown(&["output"])?;
            Item::Result(item.require(&["output"])?)
        }
        Some("reasoning") => {
            refuse_unknown(&["content", "summary"])?;
            // The summary stands in for the reasoning only where that is withheld.
            let thoughts = item.filled(&["content", "summary"]);
            let text = |part: Field| part.get(&["text"]).as_ref().unwrap_or(&part).text();
            let texts = thoughts.iter().flat_map(Field::one_or_many).map(text);
            let reasoning = texts.collect::<Result<Vec<_>, _>>()?.join("\n\n");
            let mask = masks::of_turn(columns, Role::Assistant, item, None)?;
            Item::Thought(Reply { reasoning, mask, ..Reply::default() })
        }
        _ => return Ok(None),
    }))
}
