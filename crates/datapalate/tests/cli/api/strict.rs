//! Refuses what each vendor's server does, with the status and the kind of error that it gives.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::place::list;

/// A status and a body.
pub type Refusal = (u16, Value);

pub struct Rules {
    provider: &'static str,
    /// A token is four bytes.
    context_tokens: usize,
    /// Claude's thinking is bound to all that came before it, which was one of these.
    answered: HashSet<String>,
}

impl Rules {
    pub fn new(provider: &'static str, context_tokens: usize) -> Self {
        Self { provider, context_tokens, answered: HashSet::new() }
    }

    pub fn refusal(&mut self, body: &Value) -> Option<Refusal> {
        let (turns, fields) = match self.provider {
            "openai" => (
                "messages",
                "model tools stream max_tokens max_completion_tokens reasoning_effort prompt_cache_key prompt_cache_options",
            ),
            "openai-responses" => (
                "input",
                "model instructions tools stream store include max_output_tokens reasoning prompt_cache_key prompt_cache_options",
            ),
            "anthropic" => (
                "messages",
                "model system tools stream max_tokens thinking output_config cache_control",
            ),
            _ => ("contents", "systemInstruction tools generationConfig"),
        };
        let is_unknown = |key: &&String| *key != turns && !fields.split(' ').any(|it| it == *key);
        let unknown = body.as_object().unwrap().keys().find(is_unknown);
        let (turns, tokens) = (list(&body[turns]), body.to_string().len() / 4);
        let fault = (unknown.map(|key| format!("Unknown parameter: '{key}'.")))
            .or_else(|| unanswered_call(turns))
            .or_else(|| self.broken_thinking(body, turns))
            .or_else(|| (tokens > self.context_tokens).then(|| self.too_long(tokens)));
        let Some(message) = fault else {
            self.answered.insert(bound(body, turns));
            return None;
        };
        let error = match self.provider {
            "gemini" => json!({"code": 400, "status": "INVALID_ARGUMENT", "message": message}),
            _ => json!({"type": "invalid_request_error", "message": message}),
        };
        Some((400, json!({"error": error})))
    }

    fn too_long(&self, tokens: usize) -> String {
        let most = self.context_tokens;
        match self.provider {
            "openai" => format!(
                "This model's maximum context length is {most} tokens. However, your messages resulted in {tokens} tokens."
            ),
            "openai-responses" => "Your input exceeds the context window of this model.".into(),
            "anthropic" => format!("prompt is too long: {tokens} tokens > {most} maximum"),
            _ => format!(
                "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({most})."
            ),
        }
    }

    fn broken_thinking(&self, body: &Value, turns: &[Value]) -> Option<String> {
        let fault = |(at, turn): (usize, &Value)| {
            let is_bound = || self.answered.contains(&bound(body, &turns[..at]));
            let is_broken = |part: &Value| match part["type"].as_str() {
                Some("thinking") => part["signature"] != "signed" || !is_bound(),
                Some("reasoning") => part["encrypted_content"] != "signed",
                _ => part.get("functionCall").is_some() && part["thoughtSignature"] != "signed",
            };
            parts(turn).any(is_broken).then(|| format!("turn {at}: invalid or missing signature"))
        };
        turns.iter().enumerate().find_map(fault)
    }
}

/// A turn, and its blocks.
fn parts(turn: &Value) -> impl Iterator<Item = &Value> {
    let blocks = ["content", "parts", "tool_calls"].map(|key| turn[key].as_array());
    [turn].into_iter().chain(blocks.into_iter().flatten().flatten())
}

/// Each call needs one result, before anything else is said.
fn unanswered_call(turns: &[Value]) -> Option<String> {
    let mut open = 0_i32;
    for part in turns.iter().flat_map(parts) {
        let sort = part["type"].as_str().or(part["role"].as_str()).unwrap_or_default();
        let is_call = ["function", "function_call", "tool_use"].contains(&sort)
            || part.get("functionCall").is_some();
        let is_result = ["tool", "function_call_output", "tool_result"].contains(&sort)
            || part.get("functionResponse").is_some();
        if open > 0 && ["assistant", "model"].contains(&sort) || is_result && open == 0 {
            return Some("a tool call and its result must follow each other".into());
        }
        open += i32::from(is_call) - i32::from(is_result);
    }
    (open > 0).then(|| "a tool call has no result".into())
}

/// The words before a turn. Marks for the cache may move, and so change how a text is wrapped.
fn bound(body: &Value, turns: &[Value]) -> String {
    let words = |part: &Value| {
        let said =
            ["text", "thinking", "content"].map(|key| part[key].as_str().unwrap_or_default());
        said.concat() + &part.get("input").map(Value::to_string).unwrap_or_default()
    };
    let tools = body["tools"].as_array().into_iter().flatten().map(|tool| tool["name"].to_string());
    tools.chain(turns.iter().flat_map(parts).map(words)).collect()
}

#[test]
fn each_rule_refuses_a_request_that_breaks_it() {
    let user = |text: &str| json!({"role": "user", "content": text});
    let said = |block: Value| json!({"role": "assistant", "content": [block]});
    let thought = said(json!({"type": "thinking", "thinking": "Hmm.", "signature": "signed"}));
    let mut rules = Rules::new("anthropic", 100);
    let mut refusal = |body: Value| rules.refusal(&body).map(|(_, error)| error.to_string());
    assert_eq!(refusal(json!({"messages": [user("a")]})), None);
    assert_eq!(refusal(json!({"messages": [user("a"), thought, user("b")]})), None);
    for (body, words) in [
        (json!({"messages": [user("a")], "seed": 1}), "Unknown"),
        (json!({"messages": [user("edited"), thought, user("b")]}), "signature"),
        (
            json!({"messages": [user("a"), said(json!({"type": "tool_use"})), user("b")]}),
            "no result",
        ),
        (json!({"messages": [user(&"a".repeat(400))]}), "too long"),
    ] {
        assert!(refusal(body).unwrap().contains(words), "{words}");
    }
}
