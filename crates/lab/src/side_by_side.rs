//! Several trials at once in this process.
//!
//! A step is many small parallel loops, and at the end of each the cores wait for the slowest. With
//! another trial to turn to, they need not. All share one pool of threads and the frozen weights.

use std::collections::HashSet;
use std::sync::Mutex;

use datapalate_engine::Tuning;
use datapalate_records::Error;
use datapalate_tasks::Test;
use sysinfo::System;

use crate::arm::Draw;
use crate::{Bench, locked};

/// More would only put more work at risk of an interruption.
const MOST_AT_ONCE: usize = 8;
/// A trial's memory, apart from what grows with the model.
const TRIAL_BYTES: u64 = 512 << 20;

impl Bench {
    /// Brings these trials into the store, if they gain by running together. After a failure no
    /// more are begun.
    pub(crate) fn run_side_by_side(&self, draws: &[Draw]) -> Result<(), Error> {
        // Other people's programs may not bear being run twice at once, and a shell has deadlines.
        if !self.is_timed()
            || self.rescoring.is_command()
            || self.task.kind.info().test == Test::Shell
        {
            return Ok(());
        }
        let (mut waiting, mut seen) = (Vec::new(), HashSet::new());
        for draw in draws.iter().filter(|draw| seen.insert(self.training_key(**draw))) {
            let missing = self.missing(*draw)?;
            let is_cold = missing.iter().any(|(split, _)| !locked(&self.warm).contains(split));
            if is_cold && self.cost.has_trunk() {
                // It leaves the frozen layers' outputs in the cache, for all the others.
                self.trial(*draw)?;
            } else if !missing.is_empty() {
                waiting.push(*draw);
            }
        }
        let (lanes, waiting) = (self.lanes(waiting.len())?, Mutex::new(waiting.into_iter()));
        let next = || locked(&waiting).next();
        let lane = || {
            let done = std::iter::from_fn(next).try_for_each(|draw| self.trial(draw).map(drop));
            done.inspect_err(|_| *locked(&waiting) = Default::default())
        };
        std::thread::scope(|scope| {
            let others = Vec::from_iter((1..lanes).map(|_| scope.spawn(lane)));
            let ends = others.into_iter().map(|other| other.join());
            ends.fold(lane(), |done, end| {
                done.and(end.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }

    /// How many trials the cores and the free memory allow at once.
    fn lanes(&self, trials: usize) -> Result<usize, Error> {
        let wanted = trials.min(rayon::current_num_threads()).min(MOST_AT_ONCE);
        if wanted < 2 {
            return Ok(1);
        }
        // Weights may be saved in two bytes each. Trained in full, they take twenty.
        let copies = if matches!(self.task.spec.recipe.tuning, Tuning::Full {}) { 10 } else { 4 };
        let each = TRIAL_BYTES + copies * self.weights.bytes()?;
        let Ok(mut system) = System::new() else { return Ok(1) };
        system.refresh_memory();
        let allowed = system.cgroup_limits().map_or(u64::MAX, |group| group.total_memory);
        Ok((system.available_memory().min(allowed) / 2 / each).clamp(1, wanted as u64) as usize)
    }
}
