//! One request to a provider, tried again while that may help.

use std::cell::Cell;

use datapalate_arena::Tools;
use datapalate_hub::host::confined_client;
use datapalate_records::trajectory::Event;
use datapalate_records::{Error, Quota};
use genai::adapter::AdapterKind;
use genai::chat::{CacheControl, ChatOptions, ChatRequest, ChatResponse, ReasoningEffort, Usage};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget, webc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Api;
use crate::allowance::{LimitFault, Room, TOO_LONG};
use crate::keys::Server;
use crate::request_failure::{LONGEST_WAIT, RequestFailure};

/// How servers say that a model, or an account, gives no account of its reasoning.
const NO_REASONING: [&str; 4] =
    ["reasoning.summary", "reasoning summar", "encrypted content", "thinking is not"];
/// At a vendor's own server, a model's name may end in one of these for an effort.
const EFFORT_ENDINGS: [&str; 3] = ["-low", "-medium", "-high"];

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    /// Chat Completions, which most other servers speak.
    OpenAi,
    /// OpenAI's newer models call tools while they reason only through this one.
    #[serde(rename = "openai-responses")]
    Responses,
    Anthropic,
    Gemini,
}

impl Provider {
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.to_lowercase().into()).ok()
    }

    pub fn key_variable(self) -> &'static str {
        match self {
            Self::OpenAi | Self::Responses => "OPENAI_API_KEY",
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
        }
    }

    /// Its adapter, its own server, and the path that a server's address stands for if it has none.
    pub fn wire(self) -> (AdapterKind, &'static str, &'static str) {
        match self {
            Self::OpenAi => (AdapterKind::OpenAI, "https://api.openai.com", "v1"),
            Self::Responses => (AdapterKind::OpenAIResp, "https://api.openai.com", "v1"),
            Self::Anthropic => (AdapterKind::Anthropic, "https://api.anthropic.com", "v1"),
            Self::Gemini => {
                (AdapterKind::Gemini, "https://generativelanguage.googleapis.com", "v1beta")
            }
        }
    }
}

pub struct Client {
    pub provider: Provider,
    server: Server,
    inner: genai::Client,
    target: ServiceTarget,
    options: ChatOptions,
    /// What the server has been found to take.
    highest_limit: Cell<u32>,
    shows_reasoning: Cell<bool>,
    runtime: tokio::runtime::Runtime,
}

pub enum Reply {
    Whole(Box<ChatResponse>),
    /// The server answered, and charged for it, but its tool calls cannot be read.
    Malformed {
        cause: String,
        usage: Usage,
    },
    TooLong,
    /// The model needs more room to think than this budget leaves.
    Unaffordable(Quota),
}

impl Client {
    /// Requests with one `cache_key` share the vendor's cache.
    pub fn new(api: &Api, server: Server, cache_key: String) -> Result<Self, Error> {
        let is_vendors = server.url.origin().ascii_serialization() == api.provider.wire().1;
        let provider = match api.provider {
            Provider::OpenAi if is_vendors => Provider::Responses,
            other => other,
        };
        let (adapter, _, version) = provider.wire();
        let url = server.url.as_str().trim_end_matches('/');
        let has_path = url.matches('/').count() > 2;
        let url = if has_path { format!("{url}/") } else { format!("{url}/{version}/") };
        let (model, reasoning_effort) = model_and_effort(&api.model, provider, is_vendors);
        // Without a key, genai turns the newer GPT models' cache off.
        let has_cache = provider == Provider::Responses || model.starts_with("gpt-");
        let options = ChatOptions {
            reasoning_effort,
            prompt_cache_key: has_cache.then_some(cache_key),
            ..ChatOptions::default().with_capture_raw_body(true)
        };
        let http = confined_client(&server.url).build();
        let http = http.map_err(|error| Error::Job(error.to_string()))?;
        Ok(Self {
            provider,
            inner: genai::Client::builder()
                .with_reqwest(http)
                .build()
                .map_err(|error| Error::Job(error.to_string()))?,
            target: ServiceTarget {
                endpoint: Endpoint::from_owned(url),
                auth: AuthData::from_single(server.key.clone().unwrap_or_else(|| "none".into())),
                model: ModelIden::new(adapter, model),
            },
            server,
            options,
            highest_limit: Cell::new(u32::MAX),
            shows_reasoning: Cell::new(true),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        })
    }

    /// An error is the server's failure and not the agent's, and leaves the run to be resumed.
    pub fn ask(
        &self,
        tools: &Tools,
        mut request: ChatRequest,
        room: Option<Room>,
    ) -> Result<Reply, Error> {
        if let (Provider::Anthropic, Some(last)) = (self.provider, request.messages.last_mut()) {
            // The others need no mark on what is to be cached.
            last.options = Some(CacheControl::Ephemeral.into());
        }
        let (mut tries, mut highest) = (0, self.highest_limit.get());
        loop {
            let room = room.map(|room| Room { tokens: room.tokens.min(highest), ..room });
            let options = ChatOptions {
                max_tokens: room.map(|room| room.tokens),
                capture_reasoning_content: Some(self.shows_reasoning.get()),
                ..self.options.clone()
            };
            let sent = self.inner.exec_chat(self.target.clone(), request.clone(), Some(&options));
            // Even past the run's time: only by waiting is a slow model told from a server that hangs.
            let sent_at = tools.clock().seconds();
            let answered =
                self.runtime.block_on(async { tokio::time::timeout(LONGEST_WAIT, sent).await });
            let failed = match answered.map(interpret) {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(Refusal::Failure(failed))) => failed,
                Ok(Err(Refusal::OfRequest(failed, words))) => {
                    let has = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
                    let fault =
                        |room: Room| Some((LimitFault::of(room.tokens, &words)?, room.quota));
                    match room.and_then(fault) {
                        Some((LimitFault::TooLow, quota)) => return Ok(Reply::Unaffordable(quota)),
                        Some((LimitFault::TooHigh(lower), _)) => {
                            self.highest_limit.set(lower);
                            highest = lower;
                            continue;
                        }
                        Some((LimitFault::Crowding(lower), _)) => {
                            highest = lower;
                            continue;
                        }
                        None if has(&TOO_LONG) => return Ok(Reply::TooLong),
                        None if has(&NO_REASONING) && self.shows_reasoning.replace(false) => {
                            continue;
                        }
                        None => failed,
                    }
                }
                Err(_) => RequestFailure::new("no reply came", true),
            };
            let _pause = tools.clock().pause();
            tools.clock().turn_back_to(sent_at);
            tries += 1;
            let Some(wait) = failed.wait_after(tries) else {
                let cause = failed.cause(&self.server);
                return Err(Error::Job(format!("the model's server failed: {cause}")));
            };
            let text = failed.note(&self.server, wait);
            tools.note(&format!("{}: {text}", tools.run()));
            tools.record(Event::Note { text })?;
            std::thread::sleep(wait);
        }
    }
}

/// From `MODEL` or `MODEL@EFFORT`.
fn model_and_effort(
    name: &str,
    provider: Provider,
    is_vendors: bool,
) -> (&str, Option<ReasoningEffort>) {
    let parts = name.rsplit_once('@');
    if let Some((model, effort)) =
        parts.and_then(|(model, effort)| Some((model, ReasoningEffort::from_keyword(effort)?)))
    {
        return (model, Some(effort));
    }
    // genai takes any ending such as `-max` for an effort unless it is given one, and sends OpenAI no budget.
    let is_openais = matches!(provider, Provider::OpenAi | Provider::Responses);
    let ends_in_effort = is_vendors && EFFORT_ENDINGS.iter().any(|ending| name.ends_with(ending));
    (name, (is_openais && !ends_in_effort).then_some(ReasoningEffort::Budget(0)))
}

enum Refusal {
    Failure(RequestFailure),
    /// With the server's words in lower case, which may say what to change.
    OfRequest(RequestFailure, String),
}

impl From<RequestFailure> for Refusal {
    fn from(failure: RequestFailure) -> Self {
        Self::Failure(failure)
    }
}

fn interpret(answer: genai::Result<ChatResponse>) -> Result<Reply, Refusal> {
    let body = match &answer {
        Ok(reply) => reply.captured_raw_body.as_ref(),
        Err(genai::Error::ChatResponseGeneration { response_body, .. }) => Some(&**response_body),
        Err(_) => None,
    };
    // A gateway may have sent its status before the model behind it failed.
    let errors = body.map(|body| [&body["error"], &body["choices"][0]["error"]]);
    if let Some(error) = errors.and_then(|both| both.into_iter().find(|error| !error.is_null())) {
        let (failure, words) = (RequestFailure::new(error.to_string(), true), error.to_string());
        let is_of_request = error["code"] == 400 || error["code"] == "context_length_exceeded";
        return Err(if is_of_request {
            Refusal::OfRequest(failure, words.to_lowercase())
        } else {
            failure.into()
        });
    }
    let failure = match answer {
        Ok(reply) => return Ok(Reply::Whole(Box::new(reply))),
        Err(genai::Error::ChatResponseGeneration { cause, response_body: body, .. }) => {
            let (gemini, count) =
                (&body["usageMetadata"], |n: &serde_json::Value| n.as_i64().unwrap_or(0));
            let (input, total) =
                (count(&gemini["promptTokenCount"]), count(&gemini["totalTokenCount"]));
            let of_gemini = json!({"prompt_tokens": input, "completion_tokens": total - input});
            let usage = match body.get("usage") {
                Some(usage) if usage.get("input_tokens").is_some() => json!({
                    "prompt_tokens": usage["input_tokens"],
                    "completion_tokens": usage["output_tokens"],
                    "prompt_tokens_details": usage["input_tokens_details"],
                }),
                usage => usage.cloned().unwrap_or(of_gemini),
            };
            let usage = Usage::deserialize(usage).unwrap_or_default();
            return Ok(Reply::Malformed { cause, usage });
        }
        Err(genai::Error::WebModelCall { webc_error, .. }) => webc_error,
        Err(other) => return Err(RequestFailure::new(other.to_string(), false).into()),
    };
    let (status, body, headers) = match failure {
        webc::Error::ResponseFailedStatus { status, body, headers } => (status, body, headers),
        webc::Error::Reqwest(error) => return Err(RequestFailure::of_connection(&error).into()),
        // A reply that broke off.
        other => return Err(RequestFailure::new(other.to_string(), true).into()),
    };
    let failure = RequestFailure::of_status(status, &headers, &body);
    match status.as_u16() {
        413 => Ok(Reply::TooLong),
        400 => Err(Refusal::OfRequest(failure, body.to_lowercase())),
        _ => Err(failure.into()),
    }
}
