//! Measures datasets: trains them under a locked recipe, and scores the result.
//!
//! A [`Lab`] holds the store and the cache, and a [`Bench`] is one task set up in it. An [`Arm`] is a
//! named dataset with its seeds. [`Bench::measure`] turns arms into item scores, and never does any
//! work twice. [`compare`], [`calibrate`] and agents' runs are all lists of arms.

mod arithmetic;
mod arm;
mod bench;
pub mod calibrate;
mod child_guard;
pub mod compare;
mod confined;
pub mod cost;
pub mod harness;
pub mod jobs;
mod measure;
mod noise;
pub mod passes;
pub mod places;
mod progress;
mod rescoring;
mod scorer;
mod side_by_side;
mod steps;
mod trial;
mod weights;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use arm::{Arm, Measured, seeds};
pub use bench::{Bench, is_served};
use datapalate_engine::CacheSettings;
use datapalate_store::Store;
pub use progress::{Observer, Progress, Seat, Silent};
pub use weights::Weights;

/// The training seed where none is given.
pub const DEFAULT_SEED: u64 = 1;

#[derive(Clone)]
pub struct Lab {
    pub store: Arc<Store>,
    /// Where frozen layers' outputs are kept between trials.
    pub cache: Option<CacheSettings>,
    pub progress: Progress,
    /// The `datapalate` command, for work that needs a second process. A program that uses the
    /// library is no stand-in for it.
    pub program: Option<PathBuf>,
}

/// What these locks guard is whole between any two statements, so a panic elsewhere spoils nothing.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
