//! Tool calls in every dialect.

use serde_json::Map;

use super::keys;
use crate::columns::Columns;
use crate::field::Field;
use crate::{Call, Conversation, Problem, Tool, Type};

const NAME_KEYS: [&str; 2] = ["name", "function_name"];
const ARGUMENT_KEYS: [&str; 4] = ["arguments", "args", "parameters", "input"];
const ID_KEYS: [&str; 4] = ["id", "tool_call_id", "call_id", "toolUseId"];
const OTHER_KEYS: [&str; 3] = ["type", "index", "extra"];

/// A call after its id, which is empty if it has none.
pub(super) type Identified = (String, Call);

pub(super) fn read_all(
    columns: Columns,
    calls: Field,
    tools: &[Tool],
) -> Result<Vec<Identified>, Problem> {
    calls.decoded()?.one_or_many().into_iter().map(|call| read(columns, call, tools)).collect()
}

pub(super) fn read(columns: Columns, entry: Field, tools: &[Tool]) -> Result<Identified, Problem> {
    let entry = entry.decoded()?;
    let call = match entry.get(&["function"]) {
        Some(call) => {
            keys::refuse_unknown(columns, &entry, &[], &["function"])?;
            call.decoded()?
        }
        None => entry.clone(),
    };
    let name = call.require(&NAME_KEYS)?.filled_text()?;
    let mut arguments = match call.filled(&ARGUMENT_KEYS).map(Field::decoded).transpose()? {
        Some(arguments) if arguments.is_blank() => Map::new(),
        Some(arguments) => arguments.object(&"an object of arguments")?.clone(),
        None => {
            refuse_stray_arguments(columns, &call)?;
            Map::new()
        }
    };
    keys::refuse_unknown(columns, &call, &[&ARGUMENT_KEYS], &[])?;
    // A file exported from columnar storage pads each call with the other tools' arguments, as null.
    if let Some(tool) = tools.iter().find(|tool| tool.name == name) {
        arguments.retain(|key, value| {
            !value.is_null() || tool.parameters.iter().any(|p| p.name == *key)
        });
    }
    let id = entry.get(&ID_KEYS).and_then(|id| id.text().ok());
    Ok((id.unwrap_or_default(), Call { name, arguments }))
}

/// A call may have no arguments, but must not seem to have none because they are under another key.
fn refuse_stray_arguments(columns: Columns, call: &Field) -> Result<(), Problem> {
    let is_known = |key: &&str| {
        [&NAME_KEYS[..], &ID_KEYS, &OTHER_KEYS].concat().contains(key) || columns.ignores(key)
    };
    match call.members("a call")?.iter().find(|(key, _)| !is_known(key)) {
        Some((_, stray)) => {
            Err(stray.problem("a call has `name` and `arguments`; put this under `arguments`"))
        }
        None => Ok(()),
    }
}

/// Undoes what Parquet does to an integer argument when another row has a fraction under that name,
/// and Gemini's clients to every one.
pub(crate) fn restore_integers(Conversation { tools, messages }: &mut Conversation) {
    for call in messages.iter_mut().flat_map(|message| &mut message.calls) {
        let parameters =
            tools.iter().filter(|tool| tool.name == call.name).flat_map(|tool| &tool.parameters);
        for parameter in parameters.filter(|parameter| parameter.kind == Type::Integer) {
            if let Some(value) =
                call.arguments.get_mut(&parameter.name).filter(|value| value.is_f64())
                && let Some(whole) = value.as_f64().filter(|&number| number as i64 as f64 == number)
            {
                *value = (whole as i64).into();
            }
        }
    }
}
