//! The `optimize` protocol: an agent hands in datasets and sees their feedback score, within a
//! budget. Target and hidden are scored once, after it has ended.

mod diagnosis;
mod forecast;
mod outcome;
mod references;
mod run;
mod study;
mod summary;

pub use crate::tools::Tools;
pub use diagnosis::{Diagnosis, Flag, OperatorDiagnosis};
pub use forecast::Forecast;
pub use outcome::{
    Contrasts, Feedback, Outcome, Reference, References, RunReport, Settings, TrialReport,
};
pub(crate) use references::{ReferenceDatasets, ReferenceTrials};
pub(crate) use run::feedback;
pub use study::{Agents, Study};
pub use summary::{AgentPair, AgentSummary, OverallSummary, StudyReport, label, reference_scores};

use crate::Error;

/// Whoever plays a run. It sees the workspace and the tools, and nothing else of the task.
pub trait Agent {
    /// If a run is resumed before its agent has ended, the agent starts again. Datasets that it
    /// had trained before cost nothing the second time.
    fn play(&self, tools: &mut Tools) -> Result<(), Error>;
}
