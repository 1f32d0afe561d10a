//! One struct for each command. Its fields are the flags, and `execute` returns the result.

mod audit;
mod cache;
mod calibrate;
mod check;
mod client;
mod compare;
mod doctor;
mod export;
mod init;
mod mix;
mod pages;
mod report;
mod run;
mod runs;
mod score;
mod tasks;

pub use audit::Audit;
pub use cache::{Cache, CacheContents};
pub use calibrate::Calibrate;
pub use check::{Check, Checked};
pub use client::{Mcp, Tool};
pub use compare::Compare;
pub use doctor::{Doctor, Examined};
pub use export::{Export, Exported};
pub use init::{Init, Initialised};
pub use mix::{Mix, Mixed};
pub use pages::{Kept, Out};
pub use report::{Report, Reported};
pub use run::{DryRun, Played, Resume, Resumed, Run};
pub use runs::{ComparisonEntry, Copied, GetRun, RunEntry, RunList, ShowRuns, Stored, list_runs};
pub use score::Score;
pub use tasks::{
    ExportTask, ExportedRows, ExportedTask, ShowTask, ShownTask, TaskContents, TaskEntry, TaskList,
    list_tasks,
};
