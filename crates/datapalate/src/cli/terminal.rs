//! How progress reaches the user.

use std::cell::Cell;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::Observer;
use datapalate_records::duration;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::text::escape_controls;

const SECONDS_BETWEEN_LOG_LINES: u64 = 15;
const BAR_STEPS: u64 = 1000;

/// Writes a line to stderr. Having lost its reader is no reason to lose hours of training.
pub fn log(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", escape_controls(line));
}

/// A bar on a terminal, and an occasional plain line anywhere else.
pub struct Terminal {
    bar: ProgressBar,
    last_line: Cell<Option<Instant>>,
}

impl Terminal {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {percent:>3}%  {wide_msg}");
        let bar = ProgressBar::new(BAR_STEPS)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self { bar: bar.with_finish(ProgressFinish::AndClear), last_line: Cell::new(None) }
    }
}

impl Observer for Terminal {
    fn note(&self, text: &str) {
        self.bar.suspend(|| log(text));
    }

    fn status(&self, step: &str, share: f64, seconds_left: f64) {
        let message = format!("{} left  {}", duration(seconds_left), escape_controls(step));
        let pause = Duration::from_secs(SECONDS_BETWEEN_LOG_LINES);
        if !self.bar.is_hidden() {
            self.bar.set_position((share * BAR_STEPS as f64) as u64);
            self.bar.set_message(message);
        } else if self.last_line.get().is_none_or(|last| last.elapsed() >= pause) {
            self.last_line.set(Some(Instant::now()));
            log(&format!("{:>3.0}%  {message}", 100.0 * share));
        }
    }
}
