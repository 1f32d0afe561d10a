//! What a server's reply says of its tokens, or of a failure part of the way, in any vendor's form.

use serde_json::Value;

use crate::outside::listener::Counts;

const USAGE: [&str; 4] = ["/usage", "/usageMetadata", "/message/usage", "/response/usage"];
/// For each of the counts, the parts that add up to it. A vendor gives only its own.
const PARTS: [&[&str]; 4] = [
    &[
        "/input_tokens",
        "/cache_creation_input_tokens",
        "/cache_read_input_tokens",
        "/prompt_tokens",
        "/promptTokenCount",
    ],
    &[
        "/cache_read_input_tokens",
        "/input_tokens_details/cached_tokens",
        "/prompt_tokens_details/cached_tokens",
        "/cachedContentTokenCount",
    ],
    &["/output_tokens", "/completion_tokens", "/candidatesTokenCount", "/thoughtsTokenCount"],
    &[
        "/cache_creation_input_tokens",
        "/input_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_write_tokens",
    ],
];
const MODEL: [&str; 4] = ["/model", "/modelVersion", "/message/model", "/response/model"];
/// Within an error, these say that the user's key or account is at fault.
const OF_THE_ACCOUNT: [&str; 6] =
    ["api key", "api_key", "billing", "credit", "quota", "usage limit"];
/// And these, that the request is.
const OF_THE_REQUEST: [&str; 3] = ["context_length", "invalid_prompt", "invalid_request"];

#[derive(Default)]
pub struct Reply {
    /// A stream gives them more than once, and they grow.
    pub counts: Counts,
    pub error: Option<String>,
    pub model: Option<String>,
}

impl Reply {
    /// Reads a whole body, or one line of a stream.
    pub fn read(&mut self, text: &str) {
        let Ok(value) = serde_json::from_str(text.strip_prefix("data:").unwrap_or(text)) else {
            return;
        };
        match value {
            Value::Array(events) => events.iter().for_each(|event| self.hear(event)),
            event => self.hear(&event),
        }
    }

    fn hear(&mut self, event: &Value) {
        for usage in USAGE.iter().filter_map(|path| event.pointer(path)) {
            // A gateway may repeat Anthropic's counts beside OpenAI's.
            let repeats = usage.get("prompt_tokens").is_some();
            let counted = |part: &&&str| !(repeats && part.ends_with("put_tokens"));
            for (count, parts) in self.counts.iter_mut().zip(PARTS) {
                let parts =
                    parts.iter().filter(counted).filter_map(|part| usage.pointer(part)?.as_u64());
                *count = parts.fold(0, u64::saturating_add).max(*count);
            }
        }
        let model = MODEL.iter().find_map(|path| event.pointer(path)?.as_str());
        self.model = model.map(String::from).or(self.model.take());
        let mut errors = [&event["error"], &event["response"]["error"]].into_iter();
        let error =
            errors.find(|error| !error.is_null()).or((event["type"] == "error").then_some(event));
        self.error = error.map(Value::to_string).or(self.error.take());
    }
}

/// Whether the agent's request was at fault, and not the vendor or the user's account there.
pub fn blames_the_request(status: u16, error: &str) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| error.to_lowercase().contains(word));
    let is_refused = [400, 413, 422].contains(&status) || (status == 200 && has(&OF_THE_REQUEST));
    is_refused && !has(&OF_THE_ACCOUNT)
}
