//! Finds the rows of a dataset that are wrong, and mends or removes them.
//!
//! An [`Examination`] does all that is costly, through some [`Senses`], and then gives a [`Finding`]
//! for each row. A [`Plan`] turns findings into [`Action`]s. [`clean`] does all of it for a user's
//! [`File`], and chooses the plan on the trusted rows.

mod belief;
mod choice;
mod cleaning;
mod examination;
mod file;
mod finding;
mod groups;
mod plan;
mod senses;
mod signs;
mod trainer;
mod wording;

pub use cleaning::{Cleaned, clean, refuse_unsuited};
pub use examination::Examination;
pub use file::{File, Outputs};
pub use finding::Finding;
pub use plan::{Action, Plan};
pub use senses::{Fold, Senses};
pub use signs::{calls, negatives::answer_chances, trajectories};
