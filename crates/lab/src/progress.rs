//! How far a command has come, and how long it has left.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use datapalate_engine::OnProgress;
use datapalate_records::duration;

use crate::locked;

pub trait Observer {
    /// Something worth a line of its own.
    fn note(&self, text: &str);

    /// `share` is of the whole command, from 0 to 1.
    fn status(&self, step: &str, share: f64, seconds_left: f64);
}

pub struct Silent;

impl Observer for Silent {
    fn note(&self, _: &str) {}

    fn status(&self, _: &str, _: f64, _: f64) {}
}

/// Work is counted in estimated seconds, and the time left is corrected by the pace so far.
#[derive(Clone)]
pub struct Progress(Arc<Mutex<State>>);

struct State {
    observer: Box<dyn Observer + Send>,
    is_announced: bool,
    expected: f64,
    done: f64,
    elapsed: f64,
}

/// The estimate counts as this many seconds of evidence, so that a slow start does not swing it.
const TRUST_IN_ESTIMATE: f64 = 20.0;

impl Progress {
    pub fn new(observer: impl Observer + Send + 'static) -> Self {
        let observer = Box::new(observer);
        let state = State { observer, is_announced: false, expected: 0.0, done: 0.0, elapsed: 0.0 };
        Self(Arc::new(Mutex::new(state)))
    }

    /// For the next command.
    pub fn restart(&self) {
        let mut state = locked(&self.0);
        (state.is_announced, state.expected, state.done) = (false, 0.0, 0.0);
        state.elapsed = 0.0;
    }

    pub fn note(&self, text: &str) {
        locked(&self.0).observer.note(text);
    }

    /// Says before the work starts how long it should take, if that can be told. A command says so
    /// once, and any later work only adds to the time left.
    pub fn announce(&self, work: &str, seconds: f64, is_timed: bool) {
        let mut state = locked(&self.0);
        state.expected = state.expected.max(state.done + seconds);
        if std::mem::replace(&mut state.is_announced, true) {
            return;
        }
        state.observer.note(&match (seconds > 0.0, is_timed) {
            (false, _) => format!("{work}: all in the store"),
            (true, true) => format!("{work}: about {}", duration(seconds)),
            (true, false) => work.to_owned(),
        });
    }

    /// Does one step, and returns its result and the seconds that it took.
    pub fn step<T>(
        &self,
        name: &str,
        seconds: f64,
        work: impl FnOnce(OnProgress) -> T,
    ) -> (T, f64) {
        let start = Instant::now();
        let report = |share: f64| {
            let mut state = locked(&self.0);
            state.expected = state.expected.max(state.done + seconds);
            let (done, expected) = (state.done + share * seconds, state.expected);
            let elapsed = state.elapsed + start.elapsed().as_secs_f64();
            let pace = (elapsed + TRUST_IN_ESTIMATE) / (done + TRUST_IN_ESTIMATE);
            state.observer.status(name, done / expected, (expected - done) * pace);
        };
        report(0.0);
        let (result, took) = (work(&report), start.elapsed().as_secs_f64());
        let mut state = locked(&self.0);
        (state.done, state.elapsed) = (state.done + seconds, state.elapsed + took);
        (result, took)
    }
}
