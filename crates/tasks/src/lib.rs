//! Tasks: what `task.toml` says, the rows of the pool and splits, and how a kind treats them.
//!
//! A [`Task`] is a [`Spec`] with its rows. Its [`Kind`] admits, corrupts, renders and scores
//! [`Row`]s. A new kind is one module under `kinds` and one entry in [`KINDS`]; a new task of a
//! known kind is only a folder.

mod corruption;
mod error;
mod evaluator;
mod generators;
mod kind;
pub mod kinds;
mod reading;
mod reference;
mod row;
mod sampling;
mod source;
mod spec;
mod stems;
mod task;
mod text;

pub use corruption::{Label, Operator, corrupt};
pub use error::{Error, Problems};
pub use evaluator::{Case, Evaluator, Harness};
pub use kind::{Evaluation, Guide, ItemScore, KINDS, Kind, Role, Rules, kind_named};
pub use kinds::staged::{document, staged_if};
pub use reading::{Reading, read_rows, read_rows_as};
pub use reference::{GROUPS, Reference};
pub use row::{Row, jsonl, sha256};
pub use sampling::{Rng, balanced, rng, subset};
pub use source::Source;
pub use spec::{
    Budget, Calibrated, Data, EngineName, FORMAT, Helper, LongRows, Loss, Metric, Order,
    Pretraining, Protocol, Recipe, Scoring, Spec,
};
pub use stems::Stems;
pub use task::{BUILT_IN, PAPER, Split, Task, TaskFiles};
pub use text::{composed, normalised, words};
