//! Measures whether one dataset, or one way of choosing data, is better than another, by really
//! training.
//!
//! Each command is a struct in [`commands`], whose fields are its flags and whose defaults are the
//! command line's. Its result has the fields of the command's JSON.
//!
//! ```no_run
//! # fn main() -> Result<(), datapalate::Error> {
//! use datapalate::{Context, commands::Compare};
//!
//! let files = vec!["new.jsonl".into(), "old.jsonl".into()];
//! let compare = Compare { task: "my-task".into(), files, ..Compare::default() };
//! println!("{:?}", compare.execute(&Context::default())?.result.pairs[0].verdict);
//! # Ok(()) }
//! ```
//!
//! [`Experiment`] scores a selector, which puts a task's pool in order, best first. It is set beside
//! the untrained model, random rows and an oracle, and stored with the command line's runs.
//!
//! ```no_run
//! # fn main() -> Result<(), datapalate::Error> {
//! let study = datapalate::Experiment::new("tool-repair").select("shortest", |view| {
//!     let lengths = view.lengths(view.pool())?;
//!     let mut order = Vec::from_iter(0..lengths.len());
//!     order.sort_by_key(|row| lengths[*row]);
//!     Ok(order)
//! })?;
//! println!("{:?}", study.summaries[0].target);
//! # Ok(()) }
//! ```

pub mod cli;
pub mod commands;
mod context;
mod experiment;
pub mod flags;
pub mod machine;
mod outline;
mod writing;

pub use context::Context;
pub use datapalate_arena::{Agent, Continuation, Generated, RowLoss, Sampling, Tools, View};
pub use datapalate_lab::compare::Forecast;
pub use datapalate_lab::{Observer, Progress, Seat};
pub use datapalate_records::Error;
pub use datapalate_records::audit;
pub use datapalate_records::calibration::Calibration;
pub use datapalate_records::comparison::{Comparison, Gate, Verdict};
pub use datapalate_report::{RunReport, Shown, StudyReport};
pub use datapalate_tasks::{Protocol, Row};
pub use experiment::Experiment;
pub use outline::Outline;
