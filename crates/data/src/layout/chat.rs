//! Rows that hold a chat: a list of messages, or a prompt and its completion.

use super::messages::Reader;
use super::{Layout, bfcl, tools};
use crate::columns::Columns;
use crate::field::Field;
use crate::{Body, Problem, Role};

pub(super) fn read_messages(columns: Columns) -> Result<(Layout, Body), Problem> {
    let mut reader = start(columns)?;
    reader.extend(&columns.require("messages")?.decoded()?)?;
    // Evaluation rows often keep the answer apart from the messages that ask for it.
    let awaits_answer = reader.last_role() != Some(Role::Assistant);
    let has_completion = || {
        columns.column("chosen").is_some() || !matches!(columns.optional("completion"), Ok(None))
    };
    let mut alternatives = Vec::new();
    if awaits_answer && let Some(calls) = columns.optional("calls")? {
        reader.push_calls(calls)?;
    } else if columns.is_mapped("completion") || (awaits_answer && has_completion()) {
        alternatives = push_completion(&mut reader, columns, require_completion(columns)?)?;
    }
    finish(reader, columns, alternatives)
}

pub(super) fn read_completion(columns: Columns) -> Result<(Layout, Body), Problem> {
    let mut numbered = ["option1", "option_1", "choice1", "choice_1"]
        .into_iter()
        .filter_map(|name| columns.column(name));
    if let Some(option) = numbered.next().filter(|_| !columns.is_mapped("completion")) {
        return Err(option.problem(
            "numbered options do not say whether the answer counts from 0 or 1; name them option_a, \
             option_b, … and give the answer's letter, or ignore them with --map completion=COLUMN",
        ));
    }
    let mut reader = read_prompt(columns)?;
    let alternatives = push_completion(&mut reader, columns, require_completion(columns)?)?;
    let layout = if is_instruction(&require_prompt(columns)?) {
        Layout::Alpaca
    } else {
        Layout::PromptCompletion
    };
    Ok((layout, finish(reader, columns, alternatives)?.1))
}

/// Everything before the answer: tools, system prompt, history and the user's turn.
pub(super) fn read_prompt(columns: Columns) -> Result<Reader, Problem> {
    let prompt = require_prompt(columns)?;
    let mut reader = start(columns)?;
    if let Some(history) = columns.optional("history")? {
        push_history(&mut reader, &history.decoded()?)?;
    }
    match as_messages(&prompt) {
        Some(messages) => reader.extend(&messages)?,
        None => {
            reader.push(Role::User, Some(prompt.holding(prompt_text(columns)?.into())), &prompt)?
        }
    }
    Ok(reader)
}

/// The prompt, after its `context` and before Alpaca's `input`, with blank lines between them.
pub(super) fn prompt_text(columns: Columns) -> Result<String, Problem> {
    let prompt = require_prompt(columns)?;
    let addition = |name, belongs| match belongs || columns.is_mapped(name) {
        true => columns.optional_text(name),
        false => Ok(None),
    };
    // A column that is called `prompt` is taken to be the whole of it.
    let context = addition("context", !prompt.path.eq_ignore_ascii_case("prompt"))?;
    let input = addition("input", is_instruction(&prompt))?;
    let text = match input {
        Some(_) if prompt.is_blank() => None,
        _ => Some(prompt.filled_text()?),
    };
    let whole = [context, text, input].into_iter().flatten().collect::<Vec<_>>().join("\n\n");
    refuse_lost_text(columns, &whole)?;
    Ok(whole)
}

/// Beside some prompts these columns are part of the question, and beside others only a record.
fn refuse_lost_text(columns: Columns, prompt: &str) -> Result<(), Problem> {
    for (name, column) in [("context", "context"), ("context", "passage"), ("input", "input")] {
        let is_lost =
            |field: &Field| field.value.as_str().is_some_and(|text| !prompt.contains(text.trim()));
        if !columns.is_decided(name)
            && !columns.claims(column)
            && let Some(lost) = columns.column(column).filter(is_lost)
        {
            return Err(lost.problem(format!(
                "this may be part of the prompt; add --map {name}={} to put it there, or --map \
                 {name}= to ignore it",
                lost.path
            )));
        }
    }
    Ok(())
}

fn is_instruction(prompt: &Field) -> bool {
    prompt.path.eq_ignore_ascii_case("instruction")
}

fn require_prompt(columns: Columns<'_>) -> Result<Field<'_>, Problem> {
    let input = || (!columns.is_mapped("prompt")).then(|| columns.take("input")).flatten();
    columns.get("prompt")?.or_else(input).ok_or_else(|| columns.missing("prompt"))
}

fn require_completion(columns: Columns<'_>) -> Result<Field<'_>, Problem> {
    if !columns.is_mapped("completion") {
        if let Some(chosen) = columns.column("chosen").filter(|_| !columns.has("completion")) {
            return Err(chosen.problem(
                "this is a preference pair; to train on the preferred answers, add --map \
                 completion=chosen",
            ));
        }
        let mut labels = ["label", "kto_tag"].into_iter().filter_map(|name| columns.column(name));
        if let Some(label) = labels.find(|label| label.flag() == Some(false)) {
            return Err(label.problem(
                "this marks the answer as undesirable; remove the row, or to train on it all the same, \
                 name its column with --map completion=COLUMN",
            ));
        }
    }
    columns.require("completion")
}

/// The field as a list of messages, if that is what it holds, as in TRL's conversational rows.
fn as_messages<'a>(field: &Field<'a>) -> Option<Field<'a>> {
    let list = field.clone().decoded().ok()?;
    list.value[0].get("role").or(list.value[0].get("from")).is_some().then_some(list)
}

fn start(columns: Columns) -> Result<Reader, Problem> {
    let mut reader = Reader::new(tools::read_all(columns.optional("tools")?)?);
    if let Some(system) = columns.optional("system")? {
        reader.push_default_system(&system)?;
    }
    Ok(reader)
}

fn push_history(reader: &mut Reader, history: &Field) -> Result<(), Problem> {
    const PAIR: &str = "a pair [prompt, completion]";
    if let Some(messages) = as_messages(history) {
        return reader.extend(&messages);
    }
    for pair in history.items("a list of [prompt, completion] pairs")? {
        let [prompt, completion] = pair.items(PAIR)?.try_into().map_err(|_| pair.expected(PAIR))?;
        reader.push(Role::User, Some(prompt), &pair)?;
        reader.push(Role::Assistant, Some(completion), &pair)?;
    }
    Ok(())
}

/// Adds the answer. Of a list of answers it adds the first, and returns the others.
fn push_completion(
    reader: &mut Reader,
    columns: Columns,
    completion: Field,
) -> Result<Vec<String>, Problem> {
    if let Some(messages) = as_messages(&completion) {
        let first = &messages.value[0];
        if matches!(
            first["role"].as_str().or(first["from"].as_str()),
            Some("system" | "user" | "human")
        ) {
            return Err(messages.problem(format!(
                "this holds the whole conversation, prompt included; use --map messages={} alone",
                messages.path
            )));
        }
        reader.extend(&messages)?;
        return Ok(Vec::new());
    }
    // Only a plural name says that a text cell holds a list, and not an answer that looks like one.
    let is_plural = completion.path.eq_ignore_ascii_case("answers");
    let completion = if is_plural { completion.decoded()? } else { completion };
    // SQuAD's `answers` is an object of parallel lists.
    let list =
        completion.get(&["text"]).filter(|_| is_plural).unwrap_or_else(|| completion.clone());
    let answers = list.one_or_many();
    if !is_plural && answers.len() > 1 && !answers.iter().all(|answer| answer.value.is_string()) {
        return Err(list.problem(
            "this may be one answer or several; save one as a string, or several as a list of strings",
        ));
    }
    let Some((first, others)) = answers.split_first() else {
        return Err(list.expected("at least one answer"));
    };
    let turn = serde_json::json!({"reasoning": columns.optional_text("reasoning")?});
    reader.push(
        Role::Assistant,
        Some(first.holding(first.filled_text()?.into())),
        &first.holding(turn),
    )?;
    others.iter().map(Field::filled_text).collect()
}

fn finish(
    reader: Reader,
    columns: Columns,
    mut alternatives: Vec<String>,
) -> Result<(Layout, Body), Problem> {
    let (layout, conversation) = reader.finish();
    if let Some(listed) = columns.optional("alternatives")? {
        for answer in listed.decoded()?.one_or_many() {
            alternatives.push(answer.filled_text()?);
        }
    }
    let accepted = bfcl::accepted_column(columns)?;
    Ok((layout, Body::Chat { conversation, accepted, alternatives }))
}
