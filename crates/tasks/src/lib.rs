//! Tasks: what `task.toml` says, the rows of the pool and splits, and how a kind treats them.
//!
//! A [`Task`] is a [`Spec`] with its rows. Its [`Kind`] admits, corrupts, renders and scores
//! [`Row`]s. A new kind is one module under `kinds` and one entry in [`KINDS`]; a new task of a
//! known kind is only a folder.

mod corruption;
mod error;
mod generators;
mod kind;
pub mod kinds;
mod reading;
mod row;
mod sampling;
mod spec;
mod task;

pub use corruption::{Label, Operator, corrupt};
pub use error::{Error, Problems};
pub use kind::{Evaluation, ItemScore, KINDS, Kind, kind_named};
pub use reading::{Reading, read_rows};
pub use row::{Row, jsonl, sha256};
pub use sampling::{Rng, balanced, rng, subset};
pub use spec::{Budget, Data, FORMAT, Metric, Protocol, Recipe, Scoring, Spec};
pub use task::{BUILT_IN, Split, Task, TaskFiles};
