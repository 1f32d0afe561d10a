//! Every result and setting that the store keeps, as plain data, and the way from item scores to
//! intervals.
//!
//! Serialised fields are a public format, both in stores and in the commands' JSON. Add to them, and
//! never rename one.

pub mod audit;
pub mod calibration;
pub mod classes;
pub mod comparison;
mod conditions;
mod diagnosis;
mod error;
mod outcome;
mod quota;
pub mod rank;
mod score;
mod settings;
pub mod signals;
mod site;
mod slice;
mod submission;
pub mod trajectory;
mod trial;
mod words;

pub use conditions::{Conditions, LockedRecipe};
pub use diagnosis::{Diagnosis, OperatorDiagnosis};
pub use error::Error;
pub use outcome::{Contrasts, Outcome, PickReference, Reference, References, benchmaxxing};
pub use quota::{Quota, Spent};
pub use score::{NoiseSource, Score, SplitScores};
pub use settings::{AgentSpec, Isolation, Launch, Limits, Overrides, Settings};
pub use site::{Executor, Generation, Site, Slurm, command_words};
pub use slice::{Slice, Slices, pairs};
pub use submission::{Feedback, Forecast, Submission};
pub use trial::{Log, Trial, TrialId};
pub use words::{cuts, duration, quoted};
