//! The envelopes in which APIs' logs and batch files keep a request and its response.

use serde_json::{Map, Value, json};

use super::items;
use crate::Problem;
use crate::columns::Columns;
use crate::field::Field;

const REQUESTS: [&str; 7] = [
    "request.body",
    "request",
    "request_body",
    "body",
    "modelInput",
    "input.inputBodyJson",
    "input",
];
/// Beside the columns that stand for a completion.
const RESPONSES: [&str; 4] = ["response_body", "modelOutput", "candidates", "choices"];
/// What leads from a response to the assistant's message.
const INWARDS: [&str; 7] =
    ["body", "outputBodyJson", "choices", "candidates", "output", "message", "content"];
/// Only an API's response has one of these.
const RECEIPTS: [&str; 6] = [
    "usageMetadata",
    "usage_metadata",
    "promptFeedback",
    "modelVersion",
    "stopReason",
    "status_code",
];

/// The row with the members of its logged request as columns of their own, if it has one.
pub(crate) fn with_request_lifted(columns: Columns) -> Option<Map<String, Value>> {
    let is_described = ["prompt", "query", "text"].iter().any(|name| columns.is_mapped(name));
    let has_own =
        !columns.is_mapped("messages") && (columns.has("messages") || columns.has("prompt"));
    if is_described || has_own || columns.expects_labels() {
        return None;
    }
    let request = request(columns);
    if request.is_none() && columns.column("contents").and(columns.column("config")).is_none() {
        return None;
    }
    let mut fields = columns.fields().clone();
    let mut lift = |key: &str, member: Field| {
        if fields.get(key).is_none_or(Value::is_null) && !columns.claims(&member.path) {
            fields.insert(key.to_owned(), member.value.into_owned());
        }
    };
    if let Some(request) = &request {
        columns.note_taken(request);
        for (key, member) in request.members("a request").ok()? {
            // Gemini's SDK takes a lone text for a user's turn.
            let turn = (key == "contents"
                && member.value.is_string()
                && !member.clone().decoded().is_ok_and(|list| list.value.is_array()))
            .then(|| member.holding(json!([{"parts": [{"text": member.value}]}])));
            lift(key, turn.unwrap_or(member));
        }
        // The Responses API repeats the instructions that it was given.
        RESPONSES
            .iter()
            .chain(&["response"])
            .filter_map(|name| columns.at_path(&format!("{name}.instructions")))
            .for_each(|instructions| lift("instructions", instructions));
    }
    // That SDK keeps the system prompt and the tools among its settings.
    let config = request
        .as_ref()
        .map_or_else(|| columns.column("config"), |request| request.get(&["config"]));
    if let Some(config) =
        config.filter(|_| !columns.ignores("config")).and_then(|config| config.decoded().ok())
    {
        columns.note_taken(&config.holding(Value::Null));
        for key in ["system_instruction", "systemInstruction", "tools"] {
            config.get(&[key]).into_iter().for_each(|member| lift(key, member));
        }
    }
    Some(fields)
}

pub(super) fn request(columns: Columns<'_>) -> Option<Field<'_>> {
    REQUESTS.iter().find_map(|path| {
        let request = columns.at_path(path)?.decoded().ok()?;
        let has_turns = request.get(&["messages", "contents"]).is_some()
            || (*path != "input" && request.get(&["input"]).is_some());
        has_turns.then_some(request)
    })
}

/// A column that holds a response, under a name that only a log would give it.
pub(super) fn response(columns: Columns<'_>) -> Option<Field<'_>> {
    let mut named = RESPONSES.iter().filter_map(|name| columns.column(name));
    named.find(|field| !matches!(reply(field), Ok(None))).inspect(|field| columns.note_taken(field))
}

/// Whether this is a list of messages, or of Responses' items.
pub(super) fn is_list_of_messages(list: &Value) -> bool {
    list[0].get("role").or(list[0].get("from")).is_some() || items::recognises(&list[0])
}

/// The assistant's message in a response, or its list of items. A message is its own response.
pub(super) fn reply(response: &Field) -> Result<Option<Field<'static>>, Problem> {
    let has_failed = response.value.get("error").is_some_and(|error| !error.is_null());
    let Ok(response) = response.clone().decoded() else { return Ok(None) };
    let speaker = response.value["role"].as_str().or(response.value["from"].as_str());
    if matches!(speaker, Some("assistant" | "gpt" | "model"))
        || is_list_of_messages(&response.value)
    {
        return Ok(Some(response.holding(response.value.clone().into_owned())));
    }
    if let Ok([first, others @ ..]) = response.items("a list").as_deref() {
        return match reply(first)? {
            Some(_) if !others.is_empty() => Err(response.problem(format!(
                "this holds {} replies; choose one, as with --map completion={}",
                others.len() + 1,
                first.path
            ))),
            found => Ok(found),
        };
    }
    let inner = response.get(&INWARDS).filter(|inner| !inner.value.is_string());
    match inner.map_or(Ok(None), |inner| reply(&inner))? {
        None if has_failed || response.get(&RECEIPTS).is_some() => Err(response
            .problem("this response was blocked or failed, and holds no reply; remove the row")),
        found => Ok(found),
    }
}

/// The texts that a response's message holds, if it is a response.
pub(super) fn said_in(response: &Field) -> Vec<String> {
    fn texts(value: &Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![text.trim().to_owned()],
            Value::Array(parts) => parts.iter().flat_map(texts).collect(),
            _ => ["content", "parts", "text"]
                .iter()
                .filter_map(|key| value.get(key))
                .flat_map(texts)
                .collect(),
        }
    }
    reply(response).ok().flatten().map(|reply| texts(&reply.value)).unwrap_or_default()
}
