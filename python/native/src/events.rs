//! Progress, as lines of JSON for a Python function.

use datapalate::{Observer, Seat};
use datapalate_records::duration;
use pyo3::prelude::*;
use serde_json::{Value, json};

pub struct Events(pub Py<PyAny>);

impl Events {
    pub fn send(&self, event: &Value) {
        // It fails only once its reader has gone, and the process then ends anyway.
        Python::attach(|python| drop(self.0.call1(python, (event.to_string(),))));
    }
}

impl Observer for Events {
    fn note(&self, text: &str) {
        self.send(&json!({"event": "note", "text": text}));
    }

    fn status(&self, step: &str, share: f64, seconds_left: f64) {
        let text = format!("{:>3.0}%  {} left  {step}", 100.0 * share, duration(seconds_left));
        self.send(&json!({"event": "status", "text": text}));
    }

    fn waits(&self, seat: &Seat, advice: &str) {
        let seat = serde_json::to_value(seat).unwrap_or_default();
        self.send(&json!({"event": "seat", "seat": seat, "text": advice}));
    }
}
