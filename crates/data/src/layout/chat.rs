//! Rows that hold a chat: a list of messages, or a prompt and its completion.

use super::messages::Reader;
use super::{Layout, answers, bfcl, items, logs, parts, tools};
use crate::columns::Columns;
use crate::field::Field;
use crate::{Body, Problem, Role};

/// Gemini's messages. Other files have plain text under that name.
pub(super) fn contents(columns: Columns<'_>) -> Option<Field<'_>> {
    let contents = columns.column("contents")?.decoded().ok()?;
    contents.value[0].get("parts").is_some().then_some(contents)
}

/// The messages of a request to OpenAI's Responses.
pub(super) fn input_items(columns: Columns<'_>) -> Option<Field<'_>> {
    as_messages(&columns.column("input")?)
}

pub(super) fn read_messages(columns: Columns, list: Field) -> Result<(Layout, Body), Problem> {
    columns.note_taken(&list);
    let list = list.decoded()?;
    let mut reader = start(columns, is_from_responses(&list))?;
    reader.extend(&list)?;
    // Evaluation rows often keep the answer apart from the messages that ask for it.
    let awaits_answer = reader.turns.last_role() != Some(Role::Assistant);
    let has_completion = || {
        answers::preferred(columns).or_else(|| logs::response(columns)).is_some()
            || !matches!(columns.optional("completion"), Ok(None))
    };
    let mut alternatives = Vec::new();
    if awaits_answer && let Some(calls) = columns.optional("calls")? {
        reader.push_calls(calls, &list)?;
    } else if columns.is_mapped("completion") || (awaits_answer && has_completion()) {
        alternatives = answers::push(&mut reader, columns, true)?;
    }
    refuse_unasked(&reader, columns, &list)?;
    finish(reader, columns, alternatives)
}

fn refuse_unasked(reader: &Reader, columns: Columns, list: &Field) -> Result<(), Problem> {
    if reader.turns.has(Role::User) {
        return Ok(());
    }
    columns.doubt(list.problem(
        "no message is the user's, so nothing is asked; add the request, or if it is in another \
         column, name both, as in --map prompt=COLUMN --map completion=COLUMN",
    ))
}

pub(super) fn read_completion(columns: Columns) -> Result<(Layout, Body), Problem> {
    let mut numbered = ["option1", "option_1", "choice1", "choice_1"]
        .into_iter()
        .filter_map(|name| columns.column(name));
    if let Some(option) = numbered.next().filter(|_| !columns.is_mapped("completion")) {
        return Err(option.problem(
            "numbered options do not say whether the answer counts from 0 or 1; name them option_a, \
             option_b, … and give the answer's letter, or set them aside with --ignore",
        ));
    }
    let mut reader = read_prompt(columns)?;
    let prompt = require_prompt(columns)?;
    let alternatives = answers::push(&mut reader, columns, as_messages(&prompt).is_some())?;
    refuse_unasked(&reader, columns, &prompt)?;
    let layout = match () {
        _ if is_instruction(&prompt) => Layout::Alpaca,
        _ if has_responses_output(columns) => Layout::Responses,
        _ => Layout::PromptCompletion,
    };
    Ok((layout, finish(reader, columns, alternatives)?.1))
}

/// Everything before the answer: tools, system prompt, history and the user's turn.
pub(super) fn read_prompt(columns: Columns) -> Result<Reader, Problem> {
    let prompt = require_prompt(columns)?;
    let is_responses = columns.column("instructions").is_some()
        && (input_items(columns).is_some() || has_responses_output(columns));
    let mut reader = start(columns, is_responses)?;
    if let Some(history) = columns.optional("history")? {
        push_history(&mut reader, &history.decoded()?)?;
    }
    match as_messages(&prompt) {
        Some(messages) => reader.extend(&messages)?,
        None => reader.push_plain(Role::User, &prompt.holding(prompt_text(columns)?.into()))?,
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

/// The field as a list of messages, if that is what it holds, as in TRL's conversational rows.
fn as_messages<'a>(field: &Field<'a>) -> Option<Field<'a>> {
    field.clone().decoded().ok().filter(|list| logs::is_list_of_messages(&list.value))
}

fn is_from_responses(list: &Field) -> bool {
    let is_item = |item: &Field| items::recognises(&item.value) || item.value["type"] == "message";
    list.path == "input" || (list.value.is_array() && list.one_or_many().iter().any(is_item))
}

fn has_responses_output(columns: Columns) -> bool {
    let reply =
        answers::require(columns).and_then(|answer| answers::as_messages(columns, &answer, false));
    reply.is_ok_and(|reply| reply.is_some_and(|reply| is_from_responses(&reply)))
}

/// The row's tools and system prompt. Only in Responses is that what `instructions` means.
fn start(columns: Columns, is_responses: bool) -> Result<Reader, Problem> {
    let bedrock = || columns.at_path("toolConfig.tools").inspect(|it| columns.note_taken(it));
    let tools = tools::read_all(columns, columns.optional("tools")?.or_else(bedrock))?;
    let mut reader = Reader::new(columns, tools);
    if let Some(system) = system(columns)? {
        reader.push_default_system(&system)?;
    } else if is_responses
        && !columns.is_decided("system")
        && let Some(instructions) = columns.take("instructions").filter(|it| !it.is_blank())
    {
        reader.push_plain(Role::System, &instructions)?;
    }
    Ok(reader)
}

/// The system prompt as text, which Gemini, Bedrock and Anthropic write as parts.
pub(super) fn system(columns: Columns) -> Result<Option<Field<'static>>, Problem> {
    let Some(system) = columns.optional("system")? else { return Ok(None) };
    let has_parts = |it: &Field| it.get(&["parts"]).is_some() || it.value[0]["text"].is_string();
    let system = system.clone().decoded().ok().filter(has_parts).unwrap_or(system);
    let text = parts::only_text(columns, system.get(&["parts"]).as_ref().unwrap_or(&system))?;
    Ok((!text.is_empty()).then(|| system.holding(text.into())))
}

fn push_history(reader: &mut Reader, history: &Field) -> Result<(), Problem> {
    const PAIR: &str = "a pair [prompt, completion]";
    if let Some(messages) = as_messages(history) {
        return reader.extend(&messages);
    }
    for pair in history.items("a list of [prompt, completion] pairs")? {
        let [prompt, completion] = pair.items(PAIR)?.try_into().map_err(|_| pair.expected(PAIR))?;
        reader.push_plain(Role::User, &prompt)?;
        reader.push_plain(Role::Assistant, &completion)?;
    }
    Ok(())
}

fn finish(
    reader: Reader,
    columns: Columns,
    mut alternatives: Vec<String>,
) -> Result<(Layout, Body), Problem> {
    let (layout, conversation) = reader.finish()?;
    if let Some(listed) = columns.optional("alternatives")? {
        for answer in listed.decoded()?.one_or_many() {
            alternatives.push(answer.filled_text()?);
        }
    }
    let accepted = bfcl::accepted_column(columns)?;
    Ok((layout, Body::Chat { conversation, accepted, alternatives }))
}
