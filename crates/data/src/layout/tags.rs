//! Hermes-style tags in a message's text: `<tools>`, `<think>`, `<tool_call>` and `<tool_response>`.
//!
//! A tag counts only where a chat template would have put it. Anywhere else it is text.

use super::calls::{self, Identified};
use super::tools;
use crate::columns::Columns;
use crate::field::Field;
use crate::{Problem, Role, Tool, json};

/// How Qwen's and Hermes's templates open the instructions that they wrap around the tools.
const PREAMBLES: [&str; 2] =
    ["# Tools\n\nYou may call one or more functions", "You are a function calling AI model"];

/// With these, the chat templates of well-known models open a conversation, and end a reply.
const TEMPLATE_STARTS: &str = "<|im_start|> <|begin_of_text|> <|start_header_id|> [INST] <<SYS>> \
    <start_of_turn> <|system|> <|user|> <|start|> <｜begin▁of▁sentence｜> <｜User｜>";
const TEMPLATE_ENDS: &str = "<|im_end|> <|eot_id|> <|end_of_text|> <|endoftext|> <end_of_turn> \
    <|end|> <|return|> </s> <eos> <｜end▁of▁sentence｜>";

/// Text that a chat template has already wrapped would be wrapped again, with its tokens as words.
pub(super) fn find_template(role: Role, text: &str, place: &Field) -> Option<Problem> {
    let text = text.trim();
    let opening = text.trim_start_matches("<s>").trim_start_matches("<bos>").trim_start();
    let token = match role {
        Role::System | Role::User => {
            TEMPLATE_STARTS.split_whitespace().find(|token| opening.starts_with(token))
        }
        // In HTML, `</s>` closes a tag.
        Role::Assistant if !text.contains("<s>") => {
            TEMPLATE_ENDS.split_whitespace().find(|token| text.ends_with(token))
        }
        _ => None,
    }?;
    Some(place.problem(format!(
        "`{token}` shows that a chat template was already applied, and the recipe applies its own; \
         save the text without the template's tokens"
    )))
}

/// The first `tag` that JSON follows, which a mention of the tag in prose is not.
fn find_opening(text: &str, tag: &str) -> Option<usize> {
    let mut starts = text.match_indices(tag).map(|(at, _)| at);
    starts.find(|at| text[at + tag.len()..].trim_start().starts_with(['{', '[']))
}

/// A system prompt's tools, and its text without them and without a template's instructions on how
/// to call them, which the recipe's rendering replaces.
pub(super) fn split_tools(
    columns: Columns,
    text: &str,
    place: &Field,
) -> Result<Option<(String, Vec<Tool>)>, Problem> {
    let Some(start) = find_opening(text, "<tools>") else { return Ok(None) };
    let mut tools = Vec::new();
    let mut rest = &text[start + "<tools>".len()..];
    let after = loop {
        if let Some(after) = rest.trim_start().strip_prefix("</tools>") {
            break after;
        }
        let (value, tail) = json::parse_prefix(rest)
            .map_err(|cause| place.problem(format!("in <tools>: {cause}")))?;
        tools.extend(tools::read_all(columns, Some(place.holding(value)))?);
        rest = tail;
    };
    let before = &text[..start];
    let (before, after) = match PREAMBLES.iter().find_map(|preamble| before.find(preamble)) {
        Some(at) => {
            (&before[..at], after.rsplit_once("</tool_call>").map_or(after, |(_, after)| after))
        }
        None => (before, after),
    };
    Ok(Some((format!("{}\n\n{}", before.trim(), after.trim()).trim().to_owned(), tools)))
}

/// The reasoning in a leading `<think>` block, and the reply after it.
pub(super) fn split_reasoning(text: &str) -> Option<(&str, &str)> {
    let (reasoning, reply) = text.trim_start().strip_prefix("<think>")?.split_once("</think>")?;
    Some((reasoning.trim(), reply.trim_start()))
}

/// A reply's text, and the `<tool_call>` blocks that end it. A broken block is a fault in a row that
/// has tools, and mere text in one that has none.
pub(super) fn split_calls<'a>(
    columns: Columns,
    text: &'a str,
    tools: &[Tool],
    place: &Field,
) -> Result<Option<(&'a str, Vec<Identified>)>, Problem> {
    let Some(start) = find_opening(text, "<tool_call>") else { return Ok(None) };
    match read_call_blocks(columns, &text[start..], tools, place) {
        Ok(calls) => Ok(Some((text[..start].trim_end(), calls))),
        Err(_) if tools.is_empty() => Ok(None),
        Err(problem) => Err(problem),
    }
}

fn read_call_blocks(
    columns: Columns,
    mut rest: &str,
    tools: &[Tool],
    place: &Field,
) -> Result<Vec<Identified>, Problem> {
    let mut calls = Vec::new();
    while !rest.is_empty() {
        let block = rest.strip_prefix("<tool_call>").ok_or_else(|| {
            place.problem("text follows a <tool_call> block; move it before the calls")
        })?;
        let (value, tail) = json::parse_prefix(block)
            .map_err(|cause| place.problem(format!("in <tool_call>: {cause}")))?;
        calls.extend(calls::read_all(columns, place.holding(value), tools)?);
        rest = tail
            .trim_start()
            .strip_prefix("</tool_call>")
            .ok_or_else(|| {
                place.problem("expected </tool_call> after the call's JSON; close the block")
            })?
            .trim_start();
    }
    Ok(calls)
}

/// The results in a message that consists of `<tool_response>` blocks and nothing else.
pub(super) fn split_results(text: &str) -> Option<Vec<&str>> {
    let mut results = Vec::new();
    let mut rest = text.trim();
    loop {
        let (result, tail) =
            rest.strip_prefix("<tool_response>")?.split_once("</tool_response>")?;
        // Templates put the result on lines of its own.
        let result = result.strip_prefix('\n').unwrap_or(result);
        results.push(result.strip_suffix('\n').unwrap_or(result));
        rest = tail.trim_start();
        if rest.is_empty() {
            return Some(results);
        }
    }
}
