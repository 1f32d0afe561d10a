//! Reads the calls in a generated reply.

use datapalate_data::Call;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::style::{THINK, split_reasoning};
use crate::{ToolStyle, python};

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";
/// Llama 3 may put this before a call.
const PYTHON_TAG: &str = "<|python_tag|>";

/// The calls in `reply`, which comes without its stop token and may open with a `<think>` block.
///
/// An empty list means that the model chose to call nothing; a reply that cannot be read is an error.
pub fn parse_calls(style: ToolStyle, reply: &str) -> Result<Vec<Call>, String> {
    let reply = split_reasoning(reply).map_or(reply, |(_, rest)| rest).trim();
    if reply.is_empty() {
        return Err("the reply is empty".into());
    }
    if reply.starts_with(THINK[0]) {
        return Err("the reply ends before its reasoning does".into());
    }
    match style {
        ToolStyle::Compact => python::parse_calls(reply),
        ToolStyle::Json => listed_calls(reply),
        ToolStyle::Template if reply.starts_with('{') || reply.starts_with(PYTHON_TAG) => {
            bare_calls(reply)
        }
        ToolStyle::Template => tagged_calls(reply),
    }
}

fn listed_calls(reply: &str) -> Result<Vec<Call>, String> {
    let list =
        reply.find('[').zip(reply.rfind(']')).and_then(|(start, end)| reply.get(start..=end));
    // Read as objects first, since a derived reader would also take a call written as an array.
    let objects: Vec<Map<String, Value>> =
        serde_json::from_str(list.ok_or("the reply holds no JSON list")?).map_err(broken)?;
    objects
        .into_iter()
        .map(|object| serde_json::from_value(object.into()).map_err(broken))
        .collect()
}

/// JSON objects one after another, as Llama 3 writes them.
fn bare_calls(reply: &str) -> Result<Vec<Call>, String> {
    let mut rest = reply.strip_prefix(PYTHON_TAG).unwrap_or(reply);
    let mut calls = Vec::new();
    while calls.is_empty() || !rest.is_empty() {
        calls.push(take_call(&mut rest)?);
        rest = rest.strip_prefix(';').unwrap_or(rest);
    }
    Ok(calls)
}

/// JSON objects between tags, as Hermes and Qwen write them, among any amount of prose.
fn tagged_calls(reply: &str) -> Result<Vec<Call>, String> {
    let mut rest = reply;
    let mut calls = Vec::new();
    while let Some((prose, call)) = rest.split_once(OPEN) {
        check_prose(prose)?;
        rest = call;
        calls.push(take_call(&mut rest)?);
        rest =
            rest.strip_prefix(CLOSE).ok_or_else(|| format!("a call is not followed by {CLOSE}"))?;
    }
    check_prose(rest).map(|()| calls)
}

/// A failed attempt at a call must not pass for the choice to make none.
fn check_prose(text: &str) -> Result<(), String> {
    let traces = ["tool_call", "<function", PYTHON_TAG, "\"name\":", "'name':", "\"arguments\":"];
    let text = text.trim();
    let has_words = text.is_empty() || text.contains(char::is_alphanumeric);
    if !has_words || text.starts_with(['[', '{']) || traces.iter().any(|trace| text.contains(trace))
    {
        return Err("the reply holds something that is neither prose nor a well-formed call".into());
    }
    Ok(())
}

/// Reads one JSON call, and moves `text` past it and the white space after it.
fn take_call(text: &mut &str) -> Result<Call, String> {
    #[derive(Deserialize)]
    struct Written {
        name: String,
        #[serde(alias = "parameters")]
        arguments: Map<String, Value>,
    }
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<Map<String, Value>>();
    let object = objects.next().ok_or("the reply ends where a call should be")?.map_err(broken)?;
    *text = text[objects.byte_offset()..].trim_start();
    let Written { name, arguments } = serde_json::from_value(object.into()).map_err(broken)?;
    Ok(Call { name, arguments })
}

fn broken(error: serde_json::Error) -> String {
    format!("a call is not a JSON object with `name` and `arguments`: {error}")
}
