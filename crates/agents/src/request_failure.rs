//! Why a model's server gave no reply, and whether to ask again.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use crate::keys::Server;

const TRIES: u32 = 9;
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// For a reply, or before another try.
pub const LONGEST_WAIT: Duration = Duration::from_secs(1800);
/// OpenAI's and Anthropic's codes for an account that has spent what it may.
const LASTING: [&str; 2] = ["insufficient_quota", "enforced_spend_limit_reached"];
const QUOTED_CHARACTERS: usize = 400;

pub struct RequestFailure {
    cause: String,
    pub is_transient: bool,
    asked_wait: Option<Duration>,
}

impl RequestFailure {
    pub fn new(cause: impl Into<String>, is_transient: bool) -> Self {
        Self { cause: cause.into(), is_transient, asked_wait: None }
    }

    pub fn of_connection(error: &dyn std::error::Error) -> Self {
        let causes = std::iter::successors(Some(error), |cause| cause.source());
        Self::new(causes.map(|cause| cause.to_string()).collect::<Vec<_>>().join(": "), true)
    }

    pub fn of_status(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let is_busy = [408, 409, 429].contains(&status.as_u16()) || status.is_server_error();
        let header = headers.get("retry-after").and_then(|value| value.to_str().ok());
        Self {
            cause: format!("{status}: {}", body.split_whitespace().collect::<Vec<_>>().join(" ")),
            is_transient: is_busy && !LASTING.iter().any(|code| body.contains(code)),
            asked_wait: header.and_then(wait).or_else(|| retry_delay(body)),
        }
    }

    /// In brief, and without the key, which a server may quote.
    pub fn cause(&self, server: &Server) -> String {
        let cause = server.scrub(&self.cause).chars().take(QUOTED_CHARACTERS).collect();
        match self.cause.starts_with("401") || self.cause.starts_with("403") {
            true => format!("{cause}. This server's key is read from {}", server.variable),
            false => cause,
        }
    }

    /// How long to wait after so many tries, unless it is time to give up.
    pub fn wait_after(&self, tries: u32) -> Option<Duration> {
        let backoff = || LONGEST_BACKOFF.min(Duration::from_secs(1 << (tries - 1)));
        let wait =
            (self.is_transient && tries < TRIES).then(|| self.asked_wait.unwrap_or_else(backoff));
        wait.filter(|wait| *wait <= LONGEST_WAIT)
    }

    pub fn note(&self, server: &Server, wait: Duration) -> String {
        format!("{}; trying again in {:.0} s", self.cause(server), wait.as_secs_f64().ceil())
    }
}

/// Seconds, or a date.
fn wait(text: &str) -> Option<Duration> {
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok().map(until),
    }
}

/// Gemini gives the wait in the body.
fn retry_delay(body: &str) -> Option<Duration> {
    let body: serde_json::Value = serde_json::from_str(body).ok()?;
    let mut details = body["error"]["details"].as_array()?.iter();
    details.find_map(|detail| wait(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}
