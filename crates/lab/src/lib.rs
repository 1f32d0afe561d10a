//! Experiments: trials, the protocols, budgets, and the tools that agents are given.
//!
//! A [`Lab`] holds the store and the cache. A [`Bench`] is one task set up in it: it turns a
//! [`Dataset`] and a seed into a trial, and a trial into item scores, never doing either twice.
//! [`optimize`], [`compare`] and [`calibrate`] are built on that.

mod bench;
pub mod calibrate;
pub mod changes;
mod check;
pub mod compare;
mod cost;
mod dataset;
pub mod doctor;
pub mod dry_run;
mod error;
mod examiner;
pub mod init;
pub mod jobs;
mod leakage;
mod length;
mod meter;
pub mod mix;
mod model;
mod noise;
pub mod optimize;
pub mod places;
mod progress;
pub mod rank;
pub mod rankings;
mod scorer;
mod scores;
mod search;
pub mod signals;
mod site;
mod steps;
mod terms;
mod tether;
pub mod tools;
pub mod trajectory;
mod trial;
mod view;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use bench::{Bench, Conditions};
pub use check::{Check, Checker, Shown, Span, Statistics};
use datapalate_engine::CacheSettings;
use datapalate_store::Store;
pub use dataset::Dataset;
pub use error::Error;
pub use leakage::{Leak, Leakage};
pub use meter::{Left, Quota};
pub use noise::NoiseSource;
pub use progress::{Observer, Progress, Silent, duration};
pub use scores::{Score, SplitScores};
pub use search::Hit;
pub use site::{Executor, Generation, Site, Slurm};
pub use terms::{Entrant, Isolation, Launch, Limits, Terms};
pub use trial::{Log, Plan, Trial};
pub use view::{Continuation, Generated, RowLoss, Sampling, View};

/// The training seed where none is given.
pub const DEFAULT_SEED: u64 = 1;

pub struct Lab {
    pub store: Store,
    /// Where frozen layers' outputs are kept between trials.
    pub cache: Option<CacheSettings>,
    pub progress: Progress,
}

/// What these locks guard is whole between any two statements, so a panic elsewhere spoils nothing.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Says how many rows of each dataset the recipe cut, if it cut any.
pub fn cuts<'a>(datasets: impl IntoIterator<Item = (&'a str, usize)>) -> Option<String> {
    let cut = datasets.into_iter().filter(|(_, rows)| *rows > 0);
    let counts = Vec::from_iter(cut.map(|(name, rows)| format!("{rows} of {name}"))).join(", ");
    (!counts.is_empty())
        .then(|| format!("Rows cut at the recipe's max_tokens, as the task asks: {counts}."))
}

/// `count` consecutive seeds.
pub fn seeds(first: u64, count: usize) -> impl Iterator<Item = u64> + Clone {
    (0..count as u64).map(move |offset| first.wrapping_add(offset))
}
