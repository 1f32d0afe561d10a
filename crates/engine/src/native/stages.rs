//! One measure of progress over stages, any of which the cache may make needless.

use std::cell::Cell;

use crate::OnProgress;

pub struct Stages<'a> {
    progress: OnProgress<'a>,
    done: Cell<f64>,
}

impl<'a> Stages<'a> {
    pub fn new(progress: OnProgress<'a>) -> Self {
        Self { progress, done: Cell::new(0.0) }
    }

    /// The progress of a stage that is `share` of the work that is left.
    pub fn next(&self, share: f64) -> impl Fn(f64) {
        let left = 1.0 - self.done.get();
        move |part| {
            self.done.set(1.0 - left * (1.0 - share * part));
            (self.progress)(self.done.get());
        }
    }
}
