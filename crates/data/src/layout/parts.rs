//! Content that is a list of parts: OpenAI's and Anthropic's, which state their type, and Gemini's
//! and Bedrock's, whose one key does.

use serde_json::Value;

use super::turns::Reply;
use super::{Layout, calls, keys, masks};
use crate::columns::Columns;
use crate::field::Field;
use crate::{Problem, Tool};

const TEXT: [&str; 4] = ["text", "content", "value", "refusal"];
const THOUGHT: [&str; 5] = ["thinking", "text", "reasoning", "content", "value"];
const GEMINI_CALL: [&str; 2] = ["functionCall", "function_call"];
const GEMINI_RESULT: [&str; 2] = ["functionResponse", "function_response"];

#[derive(Default)]
pub(super) struct Parts {
    pub said: Reply,
    /// Each after the id of its call.
    pub results: Vec<(String, String)>,
    /// The layout that a part has given away.
    pub layout: Option<Layout>,
}

/// Whether a tool's result is a list of parts, as opposed to the JSON value that the tool returned.
pub(super) fn are_parts(content: &Field) -> bool {
    let is_part = |part: &Value| match part["type"].as_str() {
        Some(kind) if kind.ends_with("text") => TEXT.iter().any(|key| part[key].is_string()),
        Some(kind) => kind == "tool_result" || kind.contains("image") || kind.contains("audio"),
        None => GEMINI_RESULT.iter().chain(&["toolResult"]).any(|key| part[key].is_object()),
    };
    content.value.as_array().is_some_and(|parts| !parts.is_empty() && parts.iter().all(is_part))
}

pub(super) fn read(columns: Columns, list: &Field, tools: &[Tool]) -> Result<Parts, Problem> {
    let mut parts = Parts::default();
    for part in list.one_or_many() {
        match &*part.text_at(&["type"])? {
            _ if part.value.is_string() => parts.said.text += &part.text()?,
            "" => parts.read_untyped(columns, &part, tools)?,
            "text" | "input_text" | "output_text" | "refusal" => {
                parts.said.text += &text(columns, &part, &TEXT)?;
            }
            "thinking" | "reasoning" => {
                parts.said.reasoning += text(columns, &part, &THOUGHT)?.trim();
            }
            // Encrypted, so there are no words to lose.
            "redacted_thinking" => {}
            "tool_use" => parts.said.calls.push(calls::read(columns, part, tools)?),
            "tool_result" => parts.read_result(columns, &part)?,
            other => {
                return Err(part.problem(format!(
                    "a part of type `{other:.40}` cannot be trained on as text; remove it, or the row"
                )));
            }
        }
    }
    Ok(parts)
}

/// Text, or parts that hold nothing else.
pub(super) fn only_text(columns: Columns, content: &Field) -> Result<String, Problem> {
    if content.value.is_number() || content.value.is_boolean() {
        return content.text();
    }
    match read(columns, content, &[])? {
        Parts { said, results, .. } if said.calls.is_empty() && results.is_empty() => Ok(said.text),
        _ => Err(content.expected("text")),
    }
}

fn text(columns: Columns, part: &Field, names: &[&str]) -> Result<String, Problem> {
    keys::refuse_unknown(columns, part, &[names], &masks::KEYS)?;
    part.filled(names).map_or_else(|| part.require(names), Ok)?.text()
}

impl Parts {
    fn read_untyped(
        &mut self,
        columns: Columns,
        part: &Field,
        tools: &[Tool],
    ) -> Result<(), Problem> {
        let mut read = Vec::from(masks::KEYS);
        for (key, inner) in part.members("a part")? {
            match key {
                _ if GEMINI_CALL.contains(&key) => {
                    let (id, call) = calls::read(columns, inner, tools)?;
                    let id = if id.is_empty() { call.name.clone() } else { id };
                    self.said.calls.push((id, call));
                }
                _ if GEMINI_RESULT.contains(&key) => {
                    keys::refuse_unknown(columns, &inner, &[], &["response"])?;
                    let id = inner.filled(&["id", "name"]).map(|id| id.text()).transpose()?;
                    let result = json_text(&inner.require(&["response"])?);
                    self.results.push((id.unwrap_or_default(), result));
                }
                "toolUse" => self.said.calls.push(calls::read(columns, inner, tools)?),
                "toolResult" => self.read_result(columns, &inner)?,
                "reasoningContent" => {
                    keys::refuse_unknown(
                        columns,
                        &inner,
                        &[],
                        &["reasoningText", "redactedContent"],
                    )?;
                    if let Some(thought) = inner.get(&["reasoningText"]) {
                        self.said.reasoning += text(columns, &thought, &THOUGHT)?.trim();
                    }
                }
                "json" => self.said.text += &json_text(&inner),
                "thought" if inner.flag().is_some() => {}
                _ => continue,
            }
            if matches!(key, "toolUse" | "toolResult" | "reasoningContent") {
                self.layout = Some(Layout::Bedrock);
            }
            read.push(key);
        }
        if read == masks::KEYS && part.get(&TEXT).is_none() {
            refuse_other_medium(columns, part)?;
        }
        keys::refuse_unknown(columns, part, &[&TEXT], &read)?;
        let text = part.filled(&TEXT).map_or(Ok(String::new()), |text| text.text())?;
        match part.get(&["thought"]).and_then(|thought| thought.flag()) {
            Some(true) => self.said.reasoning += &text,
            _ => self.said.text += &text,
        }
        Ok(())
    }

    fn read_result(&mut self, columns: Columns, result: &Field) -> Result<(), Problem> {
        keys::refuse_unknown(columns, result, &[], &["content"])?;
        let content = result.get(&["content"]).map(|content| only_text(columns, &content));
        let id = result.text_at(&["tool_use_id", "toolUseId"])?;
        self.results.push((id, content.transpose()?.unwrap_or_default()));
        Ok(())
    }
}

/// A part that is neither text, a call nor a result is not one of the keys that `*` sets aside.
fn refuse_other_medium(columns: Columns, part: &Field) -> Result<(), Problem> {
    let is_lost = |key: &str| !keys::is_harmless(key) && !columns.ignores(key);
    match part.members("a part")?.iter().find(|(key, member)| is_lost(key) && !member.is_empty()) {
        Some((key, member)) => Err(member.problem(format!(
            "only text can be trained on, so this would be lost; remove the row, or set such parts \
             aside with --ignore {key:.40}"
        ))),
        None => Ok(()),
    }
}

/// What a tool returned: its text, or else its JSON.
pub(super) fn json_text(result: &Field) -> String {
    result.value.as_str().map_or_else(|| result.value.to_string(), String::from)
}
