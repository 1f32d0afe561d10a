//! Agents: the built-in ones, programs in a sandbox, and our own loop over a model's API. All are
//! clients of the arena's tools, and none sees a label or an evaluation item.

mod allowance;
mod api;
mod audit;
mod built_in;
mod file;
mod keys;
mod negatives;
mod options;
mod output_rule;
mod outside;
mod price;
mod questions;
mod rankers;
mod recorded;
mod request_failure;
mod rules;
mod selector;
mod specs;

pub use built_in::{baselines, methods, selectors};
pub use options::Options;
pub use outside::{Request, socket_of};
pub use price::Price;
pub use recorded::Recorded;
pub use selector::Selector;
pub use specs::agent_specs;
