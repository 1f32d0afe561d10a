//! What an agent may ask of its model's server: replies, and nothing that runs or fetches there.
//!
//! Vendors keep adding hosted tools, so the paths and the tools that pass are listed, not the others.

use reqwest::Method;
use serde_json::Value;

/// Parts of a path that may come before the operation.
const VERSIONS: [&str; 6] = ["", "api", "openai", "v1", "v1alpha", "v1beta"];
const REPLIES: [&str; 9] = [
    "chat",
    "chat/completions",
    "completions",
    "generate",
    "generateContent",
    "messages",
    "responses",
    "responses/compact",
    "streamGenerateContent",
];
const READINGS: [&str; 7] = [
    "batchEmbedContents",
    "countTokens",
    "embed",
    "embedContent",
    "embeddings",
    "messages/count_tokens",
    "responses/input_tokens",
];
/// How the types begin of tools that the agent itself carries out, or that only group or find those.
const CLIENT_TOOLS: [&str; 10] = [
    "apply_patch",
    "bash_",
    "computer",
    "custom",
    "function",
    "local_shell",
    "memory_",
    "namespace",
    "text_editor_",
    "tool_search",
];
/// Settings that turn hosted tools on, or name something stored that may have them.
const HOSTED_SETTINGS: [&str; 9] = [
    "cachedContent",
    "cached_content",
    "container",
    "data_sources",
    "enable_search",
    "mcp_servers",
    "plugins",
    "search_parameters",
    "web_search_options",
];
/// Within the names of models that search unasked.
const SEARCHING_MODELS: [&str; 5] = ["-search", "deep-research", ":online", "sonar", "compound"];
/// The server fetches what these name.
const ADDRESSES: [&str; 7] =
    ["audio_url", "fileUri", "file_uri", "file_url", "image_url", "url", "video_url"];
/// Schemas, and calls' arguments and results, whose keys mean nothing to the server.
const FREE_FORM: [&str; 11] = [
    "args",
    "arguments",
    "input_schema",
    "output_schema",
    "parameters",
    "parametersJsonSchema",
    "response",
    "responseJsonSchema",
    "responseSchema",
    "schema",
    "metadata",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Reply,
    /// Of models, token counts or embeddings.
    Reading,
}

/// `path` is below the server's base URL.
pub fn operation(method: &Method, path: &str) -> Option<Operation> {
    let parts = Vec::from_iter(path.split('/').skip_while(|part| VERSIONS.contains(part)));
    let name = match parts[..] {
        _ if path.contains('%') => return None,
        ["models"] | ["models", _] if method == Method::GET => return Some(Operation::Reading),
        _ if method != Method::POST => return None,
        ["models", model] => model.rsplit_once(':')?.1.to_owned(),
        _ => parts.join("/"),
    };
    let reading = READINGS.contains(&name.as_str()).then_some(Operation::Reading);
    REPLIES.contains(&name.as_str()).then_some(Operation::Reply).or(reading)
}

/// The first thing in a request that the server would run or fetch.
pub fn hosted(body: &Value) -> Option<String> {
    let model = body["model"].as_str().unwrap_or_default();
    if SEARCHING_MODELS.iter().any(|mark| model.contains(mark)) {
        return Some(format!("the model {model}"));
    }
    let setting = HOSTED_SETTINGS.into_iter().find(|name| !body[name].is_null());
    let stored_prompt = body["prompt"].is_object().then_some("prompt");
    setting.or(stored_prompt).map(|name| format!("`{name}`")).or_else(|| hosted_within(body))
}

fn hosted_within(value: &Value) -> Option<String> {
    if let Value::Array(entries) = value {
        return entries.iter().find_map(hosted_within);
    }
    value.as_object()?.iter().find_map(|(key, value)| match (key.as_str(), value) {
        ("input", Value::Object(_)) => None,
        (key, _) if FREE_FORM.contains(&key) => None,
        (key, Value::String(address)) if ADDRESSES.contains(&key) => {
            (!address.starts_with("data:")).then(|| format!("the address in `{key}`"))
        }
        ("tools", Value::Array(tools)) => {
            tools.iter().find_map(hosted_tool).or_else(|| hosted_within(value))
        }
        ("tools", Value::Object(_)) => hosted_tool(value),
        _ => hosted_within(value),
    })
}

fn hosted_tool(tool: &Value) -> Option<String> {
    let mut keys = tool.as_object()?.keys();
    let name = match tool["type"].as_str() {
        Some("shell")
            if tool["environment"].is_null() || tool["environment"]["type"] == "local" =>
        {
            None
        }
        Some(sort) => {
            Some(sort).filter(|_| !CLIENT_TOOLS.iter().any(|prefix| sort.starts_with(prefix)))
        }
        // Anthropic's functions need no type. Gemini's tools have none, and go by their keys.
        None if tool["input_schema"].is_object() => None,
        None => keys.find(|key| !key.starts_with("function")).map(String::as_str),
    };
    name.map(|name| format!("the tool `{name}`"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_models_own_paths_pass() {
        let post = |path| operation(&Method::POST, path);
        for path in ["/responses", "/v1/messages", "/v1beta/models/m-1:streamGenerateContent"] {
            assert_eq!(post(path), Some(Operation::Reply), "{path}");
        }
        assert_eq!(post("/v1/messages/count_tokens"), Some(Operation::Reading));
        for path in [
            "/files",
            "/v1/threads/t/messages",
            "/v1/messages/batches",
            "/models/a%2F:generateContent",
        ] {
            assert_eq!(post(path), None, "{path}");
        }
        assert_eq!(operation(&Method::GET, "/v1/responses"), None);
    }

    #[test]
    fn what_the_server_would_run_or_fetch_is_found_in_each_vendors_form() {
        for body in [
            json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
            json!({"tools": [{"type": "bash_20250124"}, {"type": "code_execution_20250825"}]}),
            json!({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
            json!({"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}),
            json!({"input": [{"type": "additional_tools", "tools": [{"type": "yet_to_come"}]}]}),
            json!({"tools": [{"functionDeclarations": [], "googleSearch": {}}]}),
            json!({"tools": {"url_context": {}}}),
            json!({"mcp_servers": []}),
            json!({"model": "gpt-4o-search-preview"}),
            json!({"input": [{"content": [{"file_url": "https://example.com/a.pdf"}]}]}),
            json!({"messages": [{"content": [{"source": {"url": "https://example.com/a.pdf"}}]}]}),
        ] {
            assert!(hosted(&body).is_some(), "{body}");
        }
        let named_alike = json!({"url": "https://example.com", "tools": [{"type": "web_search"}]});
        for body in [
            json!({"tools": [{"name": "web_search", "input_schema": named_alike}]}),
            json!({"tools": [{"type": "function", "function": {"parameters": named_alike}}]}),
            json!({"tools": [{"functionDeclarations": [{"name": "fetch"}]}]}),
            json!({"messages": [{"content": [{"type": "tool_use", "input": named_alike}]}]}),
            json!({"model": "NousResearch/a", "input": [{"image_url": "data:image/png;base64,AA"}]}),
        ] {
            assert_eq!(hosted(&body), None, "{body}");
        }
    }
}
