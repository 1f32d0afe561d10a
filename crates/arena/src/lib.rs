//! Agents' runs: the two protocols, the budgets, and the tools that agents are given.
//!
//! A [`Study`] records runs, and [`run_study`] plays them. An [`Agent`] works through [`Tools`], and
//! what it hands in is measured on the lab's bench beside the references.

pub mod assignment;
mod clock;
mod diagnosis;
mod meter;
mod optimize;
mod rank;
mod recorder;
mod references;
pub mod scrub;
mod selection;
mod signals;
mod study;
mod tools;
mod view;
mod workspace;

pub use clock::Clock;
pub use diagnosis::Flag;
pub use meter::Left;
pub use rank::ready_made;
pub use selection::Selection;
pub use study::{Study, run_study};
pub use tools::{Agent, Tools, all_tools};
pub use view::{Arena, Continuation, Generated, Hit, RowLoss, Sampling, View};
pub use workspace::workspace_of;
