//! A run's trajectory: every message, tool call, result and cost, stored as it happens.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use datapalate_store::{RunId, Store};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Quota, locked};

const REDACTED: &str = "[redacted]";
/// A shorter value is a setting, such as `1` or `true`, and would be found everywhere.
const SHORTEST_SECRET: usize = 8;
const MOST_TEXT_BYTES: usize = 1 << 20;
/// Beyond this, one process's events are dropped and the agent is stopped.
const MOST_BYTES: usize = 1 << 29;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The agent starts afresh. Counted from 1.
    Attempt {
        number: usize,
    },
    Message {
        role: Speaker,
        text: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        reasoning: String,
    },
    ToolCall {
        id: String,
        name: String,
        arguments: Value,
    },
    /// `result` is the error's text if the call failed.
    ToolResult {
        id: String,
        result: Value,
        is_error: bool,
    },
    Usage(Usage),
    /// What a program printed.
    Output {
        stream: String,
        text: String,
    },
    /// Ours, about the run: a retry, a refused host, a failure.
    Note {
        text: String,
    },
    /// What an agent needs in order to go on after an interruption. It is never cut.
    State {
        state: Value,
    },
    End(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    System,
    User,
    Assistant,
}

/// What the agent's own model took since the last report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub messages: u64,
    /// The cached ones included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// Absent if the price is not known.
    pub dollars: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "ending", content = "ending_cause", rename_all = "snake_case")]
pub enum Ending {
    Finished,
    /// By the agent's own fault, such as a crash.
    Failed(String),
    /// Names the budget, as [`Quota::name`] does.
    OutOf(String),
}

impl Ending {
    pub fn out_of(quota: Quota) -> Self {
        Self::OutOf(quota.name().into())
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Finished => f.write_str("it finished"),
            Self::Failed(cause) => f.write_str(cause),
            Self::OutOf(budget) => write!(f, "its budget of {} ran out", budget.replace('_', " ")),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub time: String,
    #[serde(flatten)]
    pub event: Event,
}

pub fn read(store: &Store, run: RunId) -> Result<Vec<Entry>, Error> {
    let entry = |(time, event)| Ok(Entry { time, event: serde_json::from_value(event)? });
    store.events(run)?.into_iter().map(entry).collect()
}

/// The number of the latest attempt, or 0, and its events.
pub(crate) fn last_attempt(store: &Store, run: RunId) -> Result<(usize, Vec<Event>), Error> {
    let (mut latest, mut events) = (0, Vec::new());
    for Entry { event, .. } in read(store, run)? {
        match event {
            Event::Attempt { number } => (latest, events) = (number, Vec::new()),
            other => events.push(other),
        }
    }
    Ok((latest, events))
}

/// How the agent last ended, if it has.
pub(crate) fn ending(events: &[Event]) -> Option<Ending> {
    events.iter().rev().find_map(|event| match event {
        Event::End(ending) => Some(ending.clone()),
        _ => None,
    })
}

/// What a run has spent, by the name of each meter. Money is absent if its price is not known.
pub type Spent = BTreeMap<String, f64>;

/// The ways in which a secret may be written. None, if it is too short to be one.
pub(crate) fn forms_of(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let forms = [secret.trim(), &quoted[1..quoted.len() - 1]].into_iter();
    forms.filter(|form| form.len() >= SHORTEST_SECRET).map(String::from).collect()
}

/// Writes one run's events, without its secrets.
pub(crate) struct Recorder<'a> {
    store: &'a Store,
    run: RunId,
    secrets: Mutex<Vec<String>>,
    bytes: AtomicUsize,
    /// A workspace that will be gone when the events are read. They name it as a sandbox would.
    away: Option<String>,
}

impl<'a> Recorder<'a> {
    pub fn new(store: &'a Store, run: RunId, away: Option<&Path>) -> Self {
        let away = away.map(|folder| folder.display().to_string());
        Self { store, run, secrets: Mutex::default(), bytes: AtomicUsize::new(0), away }
    }

    pub fn guard(&self, secret: &str) {
        let mut secrets = locked(&self.secrets);
        secrets.extend(forms_of(secret));
        // One secret may hold another, and the longer must go whole.
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
    }

    pub fn secrets(&self) -> Vec<String> {
        locked(&self.secrets).clone()
    }

    pub fn scrub(&self, text: &str) -> String {
        locked(&self.secrets)
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }

    pub fn is_full(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) > MOST_BYTES
    }

    pub fn record(&self, event: &Event) -> Result<(), Error> {
        if self.is_full() && !matches!(event, Event::End(_) | Event::Attempt { .. }) {
            return Ok(());
        }
        let is_state = matches!(event, Event::State { .. });
        let Value::Object(mut fields) = serde_json::to_value(event)? else { return Ok(()) };
        // These name the variant, and must stay as they are whatever a secret happens to be.
        let contents = fields
            .iter_mut()
            .filter(|(key, _)| !["type", "role", "ending"].contains(&key.as_str()));
        contents.for_each(|(_, value)| *value = self.cleaned(value.take(), is_state));
        let stored = Value::Object(fields);
        self.bytes.fetch_add(stored.to_string().len(), Ordering::Relaxed);
        Ok(self.store.put_event(self.run, &stored)?)
    }

    fn cleaned(&self, value: Value, is_state: bool) -> Value {
        match value {
            Value::String(text) if is_state => self.scrub(&text).into(),
            Value::String(text) => {
                let moved = |text: String, away| text.replace(away, datapalate_sandbox::WORKSPACE);
                let mut text = self.away.iter().fold(self.scrub(&text), moved);
                if text.len() > MOST_TEXT_BYTES {
                    let cut = text.len() - text.floor_char_boundary(MOST_TEXT_BYTES);
                    text.replace_range(text.len() - cut.., &format!("[{cut} bytes cut]"));
                }
                text.into()
            }
            Value::Array(values) => {
                values.into_iter().map(|own| self.cleaned(own, is_state)).collect()
            }
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, own)| (self.scrub(&key), self.cleaned(own, is_state)))
                .collect(),
            other => other,
        }
    }
}
