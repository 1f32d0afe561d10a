//! What people take out of a store: the leaderboard, one self-contained page, and trajectories as
//! training data. Nothing here trains, loads a model or opens a task.

mod audit_table;
mod board;
mod evidence;
pub mod export;
mod guard;
mod markdown;
mod page;
pub mod rankings;
mod run_report;
mod scores_table;
mod sharing;
mod summary;
mod words;

pub use audit_table::audit_csv;
pub use board::{Board, Cost, Interval, Leaderboard, Mark, Place, Standing};
use datapalate_records::Error;
use datapalate_store::{Finding, Run, Store};
use guard::Guard;
pub use guard::Shown;
pub use markdown::comparison_markdown;
pub use page::{PAGE_OPENING, audit_page};
use rankings::Rankings;
pub use run_report::{RunReport, TrialReport};
pub use sharing::{scores_csv, shareable};
pub use summary::{AgentPair, AgentSummary, OverallSummary, StudyReport, label, reference_scores};
pub use words::MARKDOWN_OPENING;

/// Runs, comparisons and calibrations, to be shown together.
pub struct Report<'a> {
    pub leaderboard: Leaderboard,
    stored: Option<Stored<'a>>,
}

struct Stored<'a> {
    store: &'a Store,
    runs: Vec<Run>,
    study: StudyReport,
    findings: Vec<String>,
    shown: Shown,
}

impl Stored<'_> {
    /// For text that holds no item.
    fn guard(&self) -> Result<Guard, Error> {
        Guard::new(self.store, &self.study.runs, Shown { items: true, ..self.shown })
    }
}

impl<'a> Report<'a> {
    /// Of these runs, studies, comparisons and calibrations or, if there is no id, of everything.
    pub fn new(store: &'a Store, ids: &[String], shown: Shown) -> Result<Self, Error> {
        let (mut findings, others): (Vec<String>, Vec<String>) =
            ids.iter().cloned().partition(|id| Finding::is_id(id));
        findings.dedup();
        findings.iter().try_for_each(|id| store.finding(id).map(drop))?;
        let (runs, findings) = match ids {
            [] => (store.runs()?, store.findings()?),
            _ => (store.all_named(&others)?, findings),
        };
        if runs.is_empty() && findings.is_empty() {
            return Err(Error::Input(format!(
                "the store {} has nothing to report yet. Try `datapalate run tool-repair --agent rules`",
                store.folder().display()
            )));
        }
        let study = StudyReport::new(store, &runs)?;
        let stored = Stored { store, runs, study, findings, shown };
        let leaderboard = Leaderboard::of_study(&stored.study)?.guarded(&mut stored.guard()?);
        Ok(Self { leaderboard, stored: Some(stored) })
    }

    /// Of a table of group scores, which no store holds.
    pub fn of_rankings(rankings: &Rankings) -> Self {
        Self { leaderboard: Leaderboard::of_rankings(rankings), stored: None }
    }

    /// The ids of its comparisons and calibrations.
    pub fn findings(&self) -> &[String] {
        self.stored.as_ref().map_or(&[], |stored| &stored.findings)
    }

    pub fn has_only_findings(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.runs.is_empty())
    }

    /// The leaderboard, and a summary of each comparison and calibration.
    pub fn markdown(&self) -> Result<String, Error> {
        let mut text = self.leaderboard.markdown();
        if let Some(Stored { store, findings, shown, .. }) = &self.stored {
            for id in findings {
                text += &markdown::section(&store.finding(id)?, *shown)?;
            }
        }
        Ok(text)
    }

    pub fn html(&self) -> Result<String, Error> {
        page::page(self).map(String::from)
    }
}
