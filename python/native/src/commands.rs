//! The command line, for Python. Neither function holds the GIL while it works.

use std::ffi::OsString;
use std::path::PathBuf;

use datapalate::Progress;
use datapalate::cli::{self, Output};
use pyo3::prelude::*;
use serde_json::json;

use crate::events::Events;

/// The `datapalate` command itself, which jobs find at `program`.
#[pyfunction]
pub fn main(python: Python, words: Vec<OsString>, program: Option<PathBuf>) -> u8 {
    python.detach(|| cli::main(words, program))
}

/// Gives `send` a line of JSON for each event, and last for the result.
#[pyfunction]
pub fn execute(python: Python, words: Vec<OsString>, program: Option<PathBuf>, send: Py<PyAny>) {
    let (during, last) = (Events(send.clone_ref(python)), Events(send));
    python.detach(|| {
        let Output { json, text, status } = cli::output_of(words, Progress::new(during), program);
        last.send(&json!({"event": "result", "json": json, "text": text, "status": status}));
    });
}
