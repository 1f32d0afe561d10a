//! `report`.

use clap::Args;
use datapalate_records::Error;
use datapalate_report::Leaderboard;
use serde::Serialize;

use super::{Kept, Out};
use crate::Context;

#[derive(Args, Clone, Default)]
#[command(
    after_help = "Examples:\n  datapalate report --out report.html\n  datapalate report study-1 comparison-2 --out board.md"
)]
pub struct Report {
    /// Runs, studies, comparisons or calibrations [default: all in the store]
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    #[command(flatten)]
    pub out: Out,
}

#[derive(Serialize)]
pub struct Reported {
    #[serde(flatten)]
    pub leaderboard: Leaderboard,
    /// The ids of the comparisons and calibrations.
    #[serde(skip)]
    pub findings: Vec<String>,
}

impl Report {
    pub fn execute(self, context: &Context) -> Result<Kept<Reported>, Error> {
        let store = context.store()?;
        let report = datapalate_report::Report::new(&store, &self.ids, context.shown)?;
        let (written, findings) = (self.out.write(&report)?, report.findings().to_vec());
        let result = Reported { leaderboard: report.leaderboard, findings };
        Ok(Kept { result, id: None, report: written })
    }
}
