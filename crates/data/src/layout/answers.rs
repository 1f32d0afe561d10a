//! The column that answers a prompt: a text, several, a message, or an API's response.

use super::keys::is_among;
use super::logs;
use super::messages::Reader;
use crate::columns::Columns;
use crate::field::Field;
use crate::map::words;
use crate::{Problem, Role};

/// A list under a name with one of these words is of answers that are each right.
const SEVERAL: &str =
    "answer answers ideal reference references aliases targets outputs completions responses";
/// A column with one of these words holds classes, of which `1` and `1.0` are one.
const CLASS: &str = "label labels class category intent sentiment gt y";
const PREFERRED: [&str; 3] = ["chosen", "preferred_output", "chosen_response"];

/// The preferred side of a preference pair.
pub(super) fn preferred(columns: Columns<'_>) -> Option<Field<'_>> {
    PREFERRED.iter().find_map(|name| columns.column(name))
}

pub(super) fn require(columns: Columns<'_>) -> Result<Field<'_>, Problem> {
    if !columns.is_mapped("completion") && !columns.has("completion") {
        if let Some(chosen) = preferred(columns) {
            return Err(chosen.problem(format!(
                "this is a preference pair; to train on the preferred answers, add --map \
                 completion={}",
                chosen.path
            )));
        }
        if let Some(response) = logs::response(columns) {
            return Ok(response);
        }
    }
    columns.require("completion")
}

/// The messages that the answer is, if it is not text. JSON in a string is itself a likely answer,
/// so there only a list of messages counts, unless the request was messages or a log's.
pub(super) fn as_messages(
    columns: Columns,
    answer: &Field,
    to_messages: bool,
) -> Result<Option<Field<'static>>, Problem> {
    let Some(text) = answer.value.as_str() else { return logs::reply(answer) };
    if text.trim_start().starts_with('{')
        && !columns.is_mapped("completion")
        && logs::request(columns).is_some()
    {
        // A response that was cut off must not pass for the reply's text.
        return logs::reply(&answer.clone().decoded()?);
    }
    let is_list = || answer.clone().decoded().is_ok_and(|it| logs::is_list_of_messages(&it.value));
    if to_messages || is_list() { logs::reply(answer) } else { Ok(None) }
}

/// Adds the answer. Of a list of answers it adds the first, and returns the others.
pub(super) fn push(
    reader: &mut Reader,
    columns: Columns,
    to_messages: bool,
) -> Result<Vec<String>, Problem> {
    let completion = require(columns)?;
    if let Some(messages) = as_messages(columns, &completion, to_messages)? {
        push_messages(reader, &messages)?;
        return Ok(Vec::new());
    }
    // Only a plural name says that a text cell holds a list, and not an answer that looks like one.
    let is_plural = completion.path.eq_ignore_ascii_case("answers");
    let completion = if is_plural { completion.decoded()? } else { completion };
    // SQuAD's `answers` is an object of parallel lists.
    let list =
        completion.get(&["text"]).filter(|_| is_plural).unwrap_or_else(|| completion.clone());
    let answers = list.one_or_many();
    let is_named = |names| words(&list.path).iter().any(|word| is_among(word, names));
    let Some((first, others)) = answers.split_first() else {
        return Err(list.expected("at least one answer"));
    };
    let open = || {
        list.problem(format!(
            "this list may be one answer or several; save one as a string, or for several that are \
             each right, add --map completion={0}.0 --map alternatives={0}",
            list.path
        ))
    };
    if !is_plural && !others.is_empty() && !answers.iter().all(|answer| answer.value.is_string()) {
        return Err(open());
    }
    if others.iter().any(|other| other.value != first.value) && !is_named(SEVERAL) {
        columns.doubt(open())?;
    }
    let text = first.filled_text()?;
    let whole = text.strip_suffix(".0").filter(|n| n.parse::<i64>().is_ok() && is_named(CLASS));
    let turn = serde_json::json!({"reasoning": columns.optional_text("reasoning")?});
    let content = first.holding(whole.unwrap_or(&text).into());
    reader.push(Role::Assistant, Some(content), &first.holding(turn))?;
    others.iter().map(Field::filled_text).collect()
}

fn push_messages(reader: &mut Reader, messages: &Field) -> Result<(), Problem> {
    let first = &messages.value[0];
    match first["role"].as_str().or(first["from"].as_str()) {
        Some("system" | "user" | "human") => Err(messages.problem(format!(
            "this holds the whole conversation, prompt included; use --map messages={} alone",
            messages.path
        ))),
        _ if messages.value.is_array() => reader.extend(messages),
        _ => reader.read_message(messages),
    }
}
