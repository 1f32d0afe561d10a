//! Tool calls, and the single-turn rows that consist of a prompt, tools and calls.

use serde_json::Map;

use super::{Layout, bfcl, chat};
use crate::columns::Columns;
use crate::field::Field;
use crate::{Body, Call, Conversation, Message, Problem, Role, Tool, Type};

const NAME_KEYS: [&str; 2] = ["name", "function_name"];
const ARGUMENT_KEYS: [&str; 4] = ["arguments", "args", "parameters", "input"];
const OTHER_KEYS: [&str; 6] = ["id", "type", "index", "call_id", "tool_call_id", "extra"];

pub(super) fn read_all(calls: Field, tools: &[Tool]) -> Result<Vec<Call>, Problem> {
    calls.decoded()?.one_or_many().into_iter().map(|call| read(call, tools)).collect()
}

pub(super) fn read(entry: Field, tools: &[Tool]) -> Result<Call, Problem> {
    let entry = entry.decoded()?;
    let call = entry.get(&["function"]).map_or(Ok(entry.clone()), Field::decoded)?;
    let name = call.require(&NAME_KEYS)?.filled_text()?;
    let mut arguments = match call.get(&ARGUMENT_KEYS).map(Field::decoded).transpose()? {
        Some(arguments) if arguments.is_blank() => Map::new(),
        Some(arguments) => arguments.object(&"an object of arguments")?.clone(),
        None => {
            refuse_stray_arguments(&call)?;
            Map::new()
        }
    };
    // A file exported from columnar storage pads each call with the other tools' arguments, as null.
    if let Some(tool) = tools.iter().find(|tool| tool.name == name) {
        arguments.retain(|key, value| {
            !value.is_null() || tool.parameters.iter().any(|p| p.name == *key)
        });
    }
    Ok(Call { name, arguments })
}

/// A call may have no arguments, but must not seem to have none because they are under another key.
fn refuse_stray_arguments(call: &Field) -> Result<(), Problem> {
    let is_known = |key: &&str| NAME_KEYS.contains(key) || OTHER_KEYS.contains(key);
    match call.members("a call")?.iter().find(|(key, _)| !is_known(key)) {
        Some((_, stray)) => {
            Err(stray.problem("a call has `name` and `arguments`; put this under `arguments`"))
        }
        None => Ok(()),
    }
}

/// Undoes what Parquet does to an integer argument when another row has a fraction under that name.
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

pub(super) fn assistant_turn(calls: Vec<Call>) -> Message {
    Message { calls, ..Message::new(Role::Assistant, "") }
}

pub(super) fn recognises(columns: Columns) -> bool {
    let has_other_answer = columns.has("completion") || columns.column("chosen").is_some();
    columns.has("calls")
        || !matches!(bfcl::accepted_column(columns), Ok(None))
        || (columns.has("tools") && (xlam_answers(columns).is_some() || !has_other_answer))
}

fn xlam_answers(columns: Columns<'_>) -> Option<Field<'_>> {
    columns
        .column("answers")
        .filter(|_| !columns.is_mapped("completion") && !columns.is_mapped("calls"))
}

pub(super) fn read_row(columns: Columns) -> Result<(Layout, Body), Problem> {
    columns.require("tools")?;
    let (_, Conversation { tools, mut messages }) = chat::read_prompt(columns)?.finish();
    let accepted = bfcl::accepted_column(columns)?;
    let gold = columns.get("calls")?.or_else(|| xlam_answers(columns));
    gold.iter().for_each(|field| columns.note_taken(field));
    let layout = match gold.as_ref().map(|field| &*field.path) {
        Some("gold_calls") | None => Layout::PaperToolCalls,
        Some("answers") => Layout::Xlam,
        Some(_) => Layout::PromptCalls,
    };
    let reply = match layout {
        Layout::PromptCalls => columns.optional_text("completion")?,
        _ => None,
    };
    let calls = match (gold, &accepted) {
        (Some(gold), None) if gold.is_blank() && reply.is_none() => {
            return Err(gold.problem("expected a list of calls, found none; write [] for no call"));
        }
        (Some(gold), _) if !gold.is_empty() => read_all(gold, &tools)?,
        (_, Some(accepted)) => bfcl::gold_calls(accepted, &tools),
        (Some(gold), None) => read_all(gold, &tools)?,
        (None, None) => {
            let missing = columns.missing("calls");
            let field = if columns.is_mapped("calls") {
                missing.field.clone()
            } else {
                Some("gold_calls".into())
            };
            return Err(Problem { field, ..missing });
        }
    };
    let accepted = accepted.filter(|accepted| !accepted.is_empty() || calls.is_empty());
    messages.push(Message { content: reply.unwrap_or_default(), ..assistant_turn(calls) });
    Ok((
        layout,
        Body::Chat {
            conversation: Conversation { tools, messages },
            accepted,
            alternatives: Vec::new(),
        },
    ))
}
