//! A run's budgets, other than its trials: reserved before they are spent.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use datapalate_lab::locked;
use datapalate_records::{Error, Quota, Spent};
use datapalate_store::{Charge, Reservation, RunId, Store};
use datapalate_tasks::Spec;

use crate::Clock;

/// What an agent's own model takes, beside the money.
const AGENT_MODEL_METERS: [&str; 5] =
    ["messages", "agent_tokens", "input_tokens", "cached_tokens", "output_tokens"];

pub struct Meter<'a> {
    store: &'a Store,
    spec: &'a Spec,
    run: RunId,
    pub clock: Clock,
    is_stopped: AtomicBool,
    last_refusal: Mutex<Option<String>>,
}

/// What is left of each budget. Money without a limit is infinite.
#[derive(Clone, Copy, Debug)]
pub struct Left([f64; Quota::ALL.len()]);

impl Left {
    pub fn of(&self, quota: Quota) -> f64 {
        self.0[quota as usize]
    }
}

impl<'a> Meter<'a> {
    pub fn start(store: &'a Store, spec: &'a Spec, run: RunId) -> Result<Self, Error> {
        let before = store.spent(run)?.get(Quota::Seconds.name()).copied().unwrap_or(0.0);
        Ok(Self {
            store,
            spec,
            run,
            clock: Clock::starting_at(before),
            is_stopped: AtomicBool::new(false),
            last_refusal: Mutex::default(),
        })
    }

    pub fn time_left(&self) -> Duration {
        // At most ten years, so that no deadline overflows a clock.
        let seconds = (Quota::Seconds.limit(self.spec) - self.clock.seconds()).clamp(0.0, 3.2e8);
        Duration::from_secs_f64(seconds)
    }

    /// The agent has gone, so nobody waits for its forward passes.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    pub fn refuse_if_late(&self) -> Result<(), Error> {
        match self.time_left().is_zero() || self.is_stopped.load(Ordering::Relaxed) {
            true => Err(Error::Input("the run's time is up".into())),
            false => Ok(()),
        }
    }

    /// Notes that the agent was refused something, which is no failure of ours.
    pub fn refuse(&self, refusal: Error) -> Error {
        *locked(&self.last_refusal) = Some(refusal.to_string());
        refusal
    }

    pub fn has_refused(&self, error: &Error) -> bool {
        *locked(&self.last_refusal) == Some(error.to_string())
    }

    /// Gives back the time, and all that the agent's own model has taken, since `then`. The latter
    /// was still paid for, so it moves to a meter that binds nothing.
    pub fn restore(&self, then: &Spent) -> Result<(), Error> {
        let (now, then) = (self.store.spent(self.run)?, |meter| *then.get(meter).unwrap_or(&0.0));
        for meter in AGENT_MODEL_METERS.into_iter().chain([Quota::Dollars.name()]) {
            let lost = now.get(meter).unwrap_or(&0.0) - then(meter);
            if lost > 0.0 {
                self.charge(meter, -lost)?;
                self.charge(&format!("interrupted_{meter}"), lost)?;
            }
        }
        self.clock.turn_back_to(then(Quota::Seconds.name()));
        self.save_time()
    }

    /// Stores the time so far, so that a resumed run does not get it again.
    pub fn save_time(&self) -> Result<(), Error> {
        let (meter, amount) = (Quota::Seconds.name(), self.clock.seconds());
        Ok(self.store.charge(Charge { run: self.run, meter, request: Some("clock"), amount })?)
    }

    pub fn left(&self) -> Result<Left, Error> {
        let spent = self.store.spent(self.run)?;
        let left = |quota: Quota| match quota {
            Quota::Seconds => self.time_left().as_secs_f64().ceil(),
            _ => (quota.limit(self.spec) - spent.get(quota.name()).unwrap_or(&0.0)).max(0.0),
        };
        Ok(Left(Quota::ALL.map(left)))
    }

    /// For what cannot be known, and so not reserved, until it is spent.
    pub fn charge(&self, meter: &str, amount: f64) -> Result<(), Error> {
        Ok(self.store.charge(Charge { run: self.run, meter, request: None, amount })?)
    }

    /// Reserves `most`, does the work, and charges what it says that it took. Work that fails
    /// costs nothing, and neither does a `request` that this run has paid for before.
    pub fn spend<T>(
        &self,
        quota: Quota,
        request: Option<&str>,
        most: usize,
        work: impl FnOnce() -> Result<(T, usize), Error>,
    ) -> Result<T, Error> {
        let charge = Charge { run: self.run, meter: quota.name(), request, amount: most as f64 };
        match self.store.hold(charge, quota.limit(self.spec))? {
            Reservation::AlreadyPaid => Ok(work()?.0),
            Reservation::Refused { left } => Err(self.refuse(Error::Input(format!(
                "the budget does not cover this call: it may take {most} of `{}`, and {left} are \
                 left. Ask for less",
                quota.name()
            )))),
            Reservation::Held(held) => {
                let done = work();
                let spent =
                    done.as_ref().ok().map(|(_, took)| Charge { amount: *took as f64, ..charge });
                self.store.release(held, spent)?;
                Ok(done?.0)
            }
        }
    }
}
