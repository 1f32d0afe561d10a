//! Tasks: what `task.toml` says, the rows of the pool and splits, and how a kind treats them.
//!
//! A [`Task`] is a [`Spec`] with its rows. Its [`Kind`] admits, corrupts, renders and scores
//! [`Row`]s, and a [`Checker`] makes a [`Dataset`] of them. A new kind is one module under `kinds`
//! and one entry in [`KINDS`]; a new task of a known kind is only a folder.

mod bounds;
mod case;
pub mod changes;
pub mod check;
pub mod checker;
pub mod claim;
pub mod classes;
pub mod columns;
mod corruption;
pub mod dataset;
mod error;
mod files;
mod generators;
mod kind;
mod kind_info;
pub mod kinds;
mod leakage;
mod likeness;
pub mod model;
mod reading;
mod recital;
mod reference;
mod requests;
mod row;
mod sampling;
mod spec;
mod stems;
mod task;
mod text;
mod validation;

pub use case::Case;
pub use checker::Checker;
pub use corruption::corrupt;
pub use dataset::Dataset;
pub use error::{Error, Problems};
pub use files::{Label, TaskFiles};
pub use generators::{Text, text_of};
pub use kind::{Corrupter, Corruption, Evaluation, ItemScore, Kind, Operator, Role, Rules, jsonl};
pub use kind_info::{Defaults, Guide, KindInfo};
pub use kinds::staged::{document, staged_if};
pub use kinds::{KINDS, kind_named};
pub use leakage::{ItemPlace, Leak, Leakage};
pub use reading::{Reading, read_rows};
pub use reference::{Draws, GROUPS, Reference};
pub use requests::Requests;
pub use row::{Row, UNCATEGORISED, sha256};
pub use sampling::{Rng, balanced, paired_order, rng, subset};
pub use spec::{
    Budget, Calibrated, Data, EngineName, Evaluator, FORMAT, Harness, Helper, LongRows, Loss,
    Metric, Order, Pretraining, Protocol, Recipe, Scoring, Source, Spec, Test,
};
pub use stems::Stems;
pub use task::{BUILT_IN, PAPER, Split, Task};
pub use text::{composed, normalised, words};
