//! Heavy work, done in turn on one thread, which a caller may wait for or come back to.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use datapalate_lab::locked;
use datapalate_records::Error;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Tools;

const MOST_WAITING: usize = 64;
const LONGEST_WAIT: f64 = 1e8;
const USUAL_POLL: f64 = 30.0;

type Work = Box<dyn FnOnce(&Tools) -> Result<Value, Error> + Send>;

#[derive(Default)]
pub struct Jobs {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    started: usize,
    waiting: VecDeque<(usize, Work)>,
    running: Option<usize>,
    /// A failure is its text, and whether the call was at fault.
    done: HashMap<usize, Result<Value, (String, bool)>>,
    is_closed: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Status {
    /// As the call that started the job gave it.
    job_id: String,
    /// How long to wait for the job to end. By default, 30.
    wait_seconds: Option<f64>,
}

pub fn status(tools: &Tools, Status { job_id, wait_seconds }: Status) -> Result<Value, Error> {
    let jobs = &tools.state.jobs;
    let number = job_id.strip_prefix("job-").and_then(|number| number.parse().ok());
    let number = number.filter(|number| (1..=locked(&jobs.state).started).contains(number));
    let number = number
        .ok_or_else(|| Error::Input(format!("there is no job `{job_id}`; start it again")))?;
    jobs.wait(number, wait_seconds.or(Some(USUAL_POLL)))
}

impl Jobs {
    /// Queues the work, and returns its result or, after `seconds`, how to ask for it.
    pub fn run(
        &self,
        seconds: Option<f64>,
        work: impl FnOnce(&Tools) -> Result<Value, Error> + Send + 'static,
    ) -> Result<Value, Error> {
        self.wait(self.start(Box::new(work))?, seconds)
    }

    pub fn start(&self, work: Work) -> Result<usize, Error> {
        let mut state = locked(&self.state);
        if state.is_closed || state.waiting.len() >= MOST_WAITING {
            return Err(Error::Input(format!(
                "{MOST_WAITING} jobs are waiting already; let some end first"
            )));
        }
        state.started += 1;
        let number = state.started;
        state.waiting.push_back((number, work));
        self.changed.notify_all();
        Ok(number)
    }

    pub fn wait(&self, number: usize, seconds: Option<f64>) -> Result<Value, Error> {
        let patience =
            Duration::from_secs_f64(seconds.unwrap_or(LONGEST_WAIT).clamp(0.0, LONGEST_WAIT));
        let waited = self.changed.wait_timeout_while(locked(&self.state), patience, |state| {
            !state.done.contains_key(&number)
        });
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let (mut result, status) = match state.done.get(&number).cloned() {
            Some(Ok(result)) => (result, "done"),
            Some(Err((cause, true))) => return Err(Error::Input(cause)),
            Some(Err((cause, false))) => return Err(Error::Job(cause)),
            None => (json!({}), if state.running == Some(number) { "running" } else { "queued" }),
        };
        (result["job_id"], result["status"]) = (json!(format!("job-{number}")), json!(status));
        Ok(result)
    }

    /// Does the jobs in order, until it is closed and none is left.
    pub fn work(&self, tools: &Tools) {
        loop {
            let idle = |state: &mut State| state.waiting.is_empty() && !state.is_closed;
            let mut state = self
                .changed
                .wait_while(locked(&self.state), idle)
                .unwrap_or_else(PoisonError::into_inner);
            let Some((number, work)) = state.waiting.pop_front() else { return };
            state.running = Some(number);
            drop(state);

            // Those who wait for this job would otherwise wait for ever.
            let outcome = catch_unwind(AssertUnwindSafe(|| work(tools)));
            let outcome =
                outcome.unwrap_or_else(|_| Err(tools.withhold(Error::Job("a job crashed".into()))));
            let outcome = outcome
                .map_err(|error| tools.for_agent(error))
                .map_err(|error| (error.to_string(), error.is_input()));
            locked(&self.state).done.insert(number, outcome);
            self.changed.notify_all();
        }
    }

    /// Calls `tick` at this pace, until it is closed.
    pub fn every(&self, pause: Duration, tick: impl Fn()) {
        loop {
            let waited = self
                .changed
                .wait_timeout_while(locked(&self.state), pause, |state| !state.is_closed);
            if waited.unwrap_or_else(PoisonError::into_inner).0.is_closed {
                return;
            }
            tick();
        }
    }

    pub fn close(&self) {
        locked(&self.state).is_closed = true;
        self.changed.notify_all();
    }
}
