//! Writes a run's trajectory as it happens, and reads back how far the run had come.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use datapalate_lab::locked;
use datapalate_records::Error;
use datapalate_records::trajectory::{Ending, Entry, Event};
use datapalate_store::{RunId, Store};
use serde_json::Value;

const REDACTED: &str = "[redacted]";
/// A shorter value is a setting, such as `1` or `true`, and would be found everywhere.
const SHORTEST_SECRET: usize = 8;
const MOST_TEXT_BYTES: usize = 1 << 20;
/// Beyond this, one process's events are dropped and the agent is stopped.
const MOST_BYTES: usize = 1 << 29;

/// The number of the latest attempt, or 0, and its events.
pub(crate) fn last_attempt(store: &Store, run: RunId) -> Result<(usize, Vec<Event>), Error> {
    let (mut latest, mut events) = (0, Vec::new());
    for Entry { event, .. } in store.trajectory(run)? {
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
        Ok(self.store.put_event(self.run, &serde_json::from_value(stored)?)?)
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
                values.into_iter().map(|value| self.cleaned(value, is_state)).collect()
            }
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, value)| (self.scrub(&key), self.cleaned(value, is_state)))
                .collect(),
            other => other,
        }
    }
}
