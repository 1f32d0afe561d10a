//! How far a command has come, and how long it has left.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use datapalate_engine::OnProgress;
use datapalate_records::duration;
use serde::Serialize;

use crate::locked;

pub trait Observer {
    /// Something worth a line of its own.
    fn note(&self, text: &str);

    /// `share` is of the whole command, from 0 to 1.
    fn status(&self, step: &str, share: f64, seconds_left: f64);

    /// A run waits for the user's own client. `advice` tells a person how to connect one.
    fn waits(&self, _: &Seat, advice: &str) {
        self.note(advice);
    }
}

/// Where an agent that we do not start finds its run.
#[derive(Serialize)]
pub struct Seat<'a> {
    pub agent: &'a str,
    pub socket: &'a Path,
    pub workspace: &'a Path,
    pub seed: u64,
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
    /// While any step was going on. Several may be, and `clock` is read when one of them reports.
    elapsed: f64,
    clock: Instant,
    steps: usize,
}

impl State {
    fn tick(&mut self) {
        let before = std::mem::replace(&mut self.clock, Instant::now());
        self.elapsed += if self.steps > 0 { (self.clock - before).as_secs_f64() } else { 0.0 };
    }
}

/// The estimate counts as this many seconds of evidence, so that a slow start does not swing it.
const TRUST_IN_ESTIMATE: f64 = 20.0;

impl Progress {
    pub fn new(observer: impl Observer + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(State {
            observer: Box::new(observer),
            is_announced: false,
            expected: 0.0,
            done: 0.0,
            elapsed: 0.0,
            clock: Instant::now(),
            steps: 0,
        })))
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

    pub fn waits(&self, seat: &Seat, advice: &str) {
        locked(&self.0).observer.waits(seat, advice);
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
        let (start, counted) = (Instant::now(), Mutex::new(0.0));
        let advance = |share: f64, steps: isize| {
            let mut state = locked(&self.0);
            state.tick();
            state.steps = state.steps.saturating_add_signed(steps);
            state.done += (share - std::mem::replace(&mut *locked(&counted), share)) * seconds;
            state.expected = state.expected.max(state.done + (1.0 - share) * seconds);
            state
        };
        let show = |state: MutexGuard<State>| {
            let State { done, expected, elapsed, .. } = *state;
            let pace = (elapsed + TRUST_IN_ESTIMATE) / (done + TRUST_IN_ESTIMATE);
            state.observer.status(name, done / expected, (expected - done) * pace);
        };
        show(advance(0.0, 1));
        let result = work(&|share| show(advance(share, 0)));
        drop(advance(1.0, -1));
        (result, start.elapsed().as_secs_f64())
    }
}
