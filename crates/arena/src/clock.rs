//! An agent's own time. It leaves out what a machine's load or a vendor's outage would add.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use datapalate_lab::locked;

#[derive(Clone)]
pub struct Clock(Arc<Mutex<Time>>);

struct Time {
    seconds: f64,
    read: Instant,
    pauses: usize,
}

/// The clock stands until this is dropped.
pub struct Pause(Clock);

impl Clock {
    pub(crate) fn starting_at(seconds: f64) -> Self {
        Self(Arc::new(Mutex::new(Time { seconds, read: Instant::now(), pauses: 0 })))
    }

    fn now(&self) -> MutexGuard<'_, Time> {
        let (mut time, now) = (locked(&self.0), Instant::now());
        if time.pauses == 0 {
            time.seconds += now.saturating_duration_since(time.read).as_secs_f64();
        }
        time.read = now.max(time.read);
        time
    }

    pub fn seconds(&self) -> f64 {
        self.now().seconds
    }

    pub fn pause(&self) -> Pause {
        self.now().pauses += 1;
        Pause(self.clone())
    }

    /// Gives back the time since an earlier reading, which turned out to be wasted through no
    /// fault of the agent's.
    pub fn turn_back_to(&self, seconds: f64) {
        let mut time = self.now();
        time.seconds = time.seconds.min(seconds);
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.now().pauses -= 1;
    }
}
