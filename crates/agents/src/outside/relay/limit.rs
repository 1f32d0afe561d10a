//! A request's own limit on its reply, in any vendor's form.

use serde_json::{Value, json};

/// In the order in which a server that takes several heeds them.
const KEYS: [&str; 3] = ["max_output_tokens", "max_completion_tokens", "max_tokens"];
/// How many choices a request asks for, each of which may be as long as the limit.
const CHOICES: [&str; 2] = ["/n", "/generationConfig/candidateCount"];

/// Lets the reply to a request at `path` have at most so many tokens, and returns how many it may have.
pub fn lower(body: &mut Value, path: &str, most: u32) -> u32 {
    // A compaction takes no limit.
    if !body.is_object() || path.ends_with("/compact") {
        return most;
    }
    let asked = CHOICES.iter().find_map(|place| body.pointer(place)?.as_u64());
    let choices = asked.unwrap_or(1).clamp(1, most.max(1).into());
    let given = KEYS.into_iter().find(|key| body[key].is_u64());
    let limit = match path.rsplit(['/', ':']).next().unwrap_or_default() {
        "generateContent" | "streamGenerateContent" => {
            within(body, "generationConfig", "maxOutputTokens")
        }
        // Ollama's own.
        "chat" | "generate" => within(body, "options", "num_predict"),
        "responses" => &mut body[KEYS[0]],
        _ if path.ends_with("/chat/completions") => &mut body[given.unwrap_or(KEYS[1])],
        _ => &mut body[KEYS[2]],
    };
    let each = limit.as_u64().unwrap_or(u64::MAX).min(u64::from(most) / choices);
    *limit = each.into();
    // Anthropic wants room for an answer after the thinking.
    if let Some(budget) = body.pointer_mut("/thinking/budget_tokens")
        && budget.as_u64() >= Some(each)
    {
        *budget = each.saturating_sub(1).into();
    }
    (each * choices) as u32
}

fn within<'a>(body: &'a mut Value, settings: &str, key: &str) -> &'a mut Value {
    if !body[settings].is_object() {
        body[settings] = json!({});
    }
    &mut body[settings][key]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_request_gets_the_limit_where_its_server_reads_it() {
        for (path, mut body, place, wanted) in [
            ("/v1/chat/completions", json!({"n": 4}), "/max_completion_tokens", 250),
            ("/v1/chat/completions", json!({"max_tokens": 9}), "/max_tokens", 9),
            ("/v1/responses", json!({}), "/max_output_tokens", 1000),
            (
                "/v1/messages",
                json!({"thinking": {"budget_tokens": 5000}}),
                "/thinking/budget_tokens",
                999,
            ),
            (
                "/v1beta/models/m:generateContent",
                json!({}),
                "/generationConfig/maxOutputTokens",
                1000,
            ),
            ("/api/chat", json!({"options": {"num_predict": -1}}), "/options/num_predict", 1000),
        ] {
            lower(&mut body, path, 1000);
            assert_eq!(body.pointer(place), Some(&json!(wanted)), "{path}");
        }
    }
}
