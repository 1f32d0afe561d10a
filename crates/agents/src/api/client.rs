//! One request to a provider, tried again while that may help.

use datapalate_arena::Tools;
use datapalate_hub::host::confined_client;
use datapalate_records::Error;
use datapalate_records::trajectory::Event;
use genai::adapter::AdapterKind;
use genai::chat::{CacheControl, ChatOptions, ChatRequest, ChatResponse, Usage};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget, webc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Api;
use crate::keys::Server;
use crate::request_failure::{LONGEST_WAIT, RequestFailure};

/// How servers say that a conversation does not fit their model.
const TOO_LONG: [&str; 6] = [
    "context length",
    "context_length",
    "context window",
    "context size",
    "too long",
    "token count",
];

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    OpenAi,
    Anthropic,
    Gemini,
}

impl Provider {
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.to_lowercase().into()).ok()
    }

    pub fn key_variable(self) -> &'static str {
        match self {
            Self::OpenAi => "OPENAI_API_KEY",
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
        }
    }

    /// Its adapter, its own server, and the path that a server's address stands for if it has none.
    pub fn wire(self) -> (AdapterKind, &'static str, &'static str) {
        match self {
            Self::OpenAi => (AdapterKind::OpenAI, "https://api.openai.com", "v1"),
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
    /// The run's time ran out first.
    Late,
}

impl Client {
    pub fn new(api: &Api, server: Server) -> Result<Self, Error> {
        let (adapter, _, version) = api.provider.wire();
        let url = server.url.as_str().trim_end_matches('/');
        let has_path = url.matches('/').count() > 2;
        let url = if has_path { format!("{url}/") } else { format!("{url}/{version}/") };
        let mut options = ChatOptions::default().with_capture_raw_body(true);
        if api.provider == Provider::OpenAi && api.base_url.is_some() {
            // genai takes an ending such as `-max` for a reasoning effort, and would ask for another model.
            let has_ending = genai::chat::ReasoningEffort::from_model_name(&api.model).0.is_some();
            options.extra_body =
                has_ending.then(|| json!({"model": api.model, "reasoning_effort": null}));
        }
        let http = confined_client(&server.url).build();
        let http = http.map_err(|error| Error::Job(error.to_string()))?;
        Ok(Self {
            provider: api.provider,
            inner: genai::Client::builder()
                .with_reqwest(http)
                .build()
                .map_err(|error| Error::Job(error.to_string()))?,
            target: ServiceTarget {
                endpoint: Endpoint::from_owned(url),
                auth: AuthData::from_single(server.key.clone().unwrap_or_else(|| "none".into())),
                model: ModelIden::new(adapter, api.model.as_str()),
            },
            server,
            options,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        })
    }

    /// An error is the server's failure and not the agent's, and leaves the run to be resumed.
    pub fn ask(
        &self,
        tools: &Tools,
        mut request: ChatRequest,
        most_tokens: Option<u32>,
    ) -> Result<Reply, Error> {
        if let (Provider::Anthropic, Some(last)) = (self.provider, request.messages.last_mut()) {
            // The others cache a conversation unasked.
            last.options = Some(CacheControl::Ephemeral.into());
        }
        let options = ChatOptions { max_tokens: most_tokens, ..self.options.clone() };
        let mut tries = 0;
        loop {
            let sent = self.inner.exec_chat(self.target.clone(), request.clone(), Some(&options));
            let (sent_at, patience) =
                (tools.clock().seconds(), LONGEST_WAIT.min(tools.time_left()));
            let answered =
                self.runtime.block_on(async { tokio::time::timeout(patience, sent).await });
            let failed = match answered.map(interpret) {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(failed)) => failed,
                Err(_) if tools.time_left().is_zero() => return Ok(Reply::Late),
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

fn interpret(answer: genai::Result<ChatResponse>) -> Result<Reply, RequestFailure> {
    let body = match &answer {
        Ok(reply) => reply.captured_raw_body.as_ref(),
        Err(genai::Error::ChatResponseGeneration { response_body, .. }) => Some(&**response_body),
        Err(_) => None,
    };
    // A gateway may have sent its status before the model behind it failed.
    if let Some(error) = body.map(|body| &body["error"]).filter(|error| !error.is_null()) {
        return Err(RequestFailure::new(error.to_string(), true));
    }
    let failure = match answer {
        Ok(reply) => return Ok(Reply::Whole(Box::new(reply))),
        Err(genai::Error::ChatResponseGeneration { cause, response_body: body, .. }) => {
            let (gemini, count) =
                (&body["usageMetadata"], |n: &serde_json::Value| n.as_i64().unwrap_or(0));
            let (input, total) =
                (count(&gemini["promptTokenCount"]), count(&gemini["totalTokenCount"]));
            let of_gemini = json!({"prompt_tokens": input, "completion_tokens": total - input});
            let usage =
                Usage::deserialize(body.get("usage").unwrap_or(&of_gemini)).unwrap_or_default();
            return Ok(Reply::Malformed { cause, usage });
        }
        Err(genai::Error::WebModelCall { webc_error, .. }) => webc_error,
        Err(other) => return Err(RequestFailure::new(other.to_string(), false)),
    };
    let (status, body, headers) = match failure {
        webc::Error::ResponseFailedStatus { status, body, headers } => (status, body, headers),
        webc::Error::Reqwest(error) => return Err(RequestFailure::of_connection(&error)),
        // A reply that broke off.
        other => return Err(RequestFailure::new(other.to_string(), true)),
    };
    let (code, lower) = (status.as_u16(), body.to_lowercase());
    if code == 413 || (code == 400 && TOO_LONG.iter().any(|words| lower.contains(words))) {
        return Ok(Reply::TooLong);
    }
    Err(RequestFailure::of_status(status, &headers, &body))
}
