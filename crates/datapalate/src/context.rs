//! Where the store and the cache are, and how progress reaches the user.

use std::cell::Cell;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use datapalate_lab::init::prepared;
use datapalate_lab::{Error, Lab, Observer, Progress, Site, duration, places};
use datapalate_report::Shown;
use datapalate_store::Store;
use datapalate_tasks::Task;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::text::harmless;

const SECONDS_BETWEEN_LOG_LINES: u64 = 15;
const BAR_STEPS: u64 = 1000;

pub struct Context {
    pub store: Option<PathBuf>,
    pub shown: Shown,
}

impl Context {
    pub fn store_folder(&self) -> Result<PathBuf, Error> {
        self.store.clone().map_or_else(places::store, Ok)
    }

    pub fn store(&self) -> Result<Store, Error> {
        Ok(Store::open(&self.store_folder()?)?)
    }

    /// Opens a task, after making it from its `source` if it has one.
    pub fn task(&self, name: &str, data_seed: Option<u64>, flags: &Site) -> Result<Task, Error> {
        let made = prepared(name, || self.store_folder(), &flags.clone().configured()?, &log)?;
        Ok(Task::open(&made, data_seed)?)
    }

    pub fn lab(&self) -> Result<Lab, Error> {
        Ok(Lab {
            cache: places::cache()?,
            store: self.store()?,
            progress: Progress::new(Terminal::new()),
        })
    }
}

/// Writes a line to stderr. Having lost its reader is no reason to lose hours of training.
pub fn log(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", harmless(line));
}

/// A bar on a terminal, and an occasional plain line anywhere else.
struct Terminal {
    bar: ProgressBar,
    last_line: Cell<Option<Instant>>,
}

impl Terminal {
    fn new() -> Self {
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
        let message = format!("{} left  {}", duration(seconds_left), harmless(step));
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
