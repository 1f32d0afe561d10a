//! A request's own limit on its reply, in any vendor's form.

use serde_json::Value;

/// In the order in which a server that takes several heeds them.
const KEYS: [&str; 3] = ["max_output_tokens", "max_completion_tokens", "max_tokens"];

/// Lets the reply to a request at `path` have at most so many tokens, and returns its limit.
pub fn lower(body: &mut Value, path: &str, most: u32) -> u32 {
    // A compaction takes no limit.
    if !body.is_object() || path.ends_with("/compact") {
        return most;
    }
    let is_gemini = path.ends_with("enerateContent");
    if is_gemini && !body["generationConfig"].is_object() {
        body["generationConfig"] = Value::Object(Default::default());
    }
    let usual = match path {
        _ if path.ends_with("/responses") => KEYS[0],
        _ if path.ends_with("/chat/completions") => KEYS[1],
        _ => KEYS[2],
    };
    let limit = match is_gemini {
        true => &mut body["generationConfig"]["maxOutputTokens"],
        false => {
            let given = KEYS.into_iter().find(|key| body[key].is_u64());
            &mut body[given.unwrap_or(usual)]
        }
    };
    let most = limit.as_u64().map_or(most, |asked| asked.min(most.into()) as u32);
    *limit = most.into();
    // Anthropic wants room for an answer after the thinking.
    if let Some(budget) = body.pointer_mut("/thinking/budget_tokens")
        && budget.as_u64() >= Some(most.into())
    {
        *budget = most.saturating_sub(1).into();
    }
    most
}
