//! `score`.

use clap::Args;
use datapalate_records::Error;
use datapalate_report::Report;
use datapalate_report::rankings::{Rankings, Unit, rankings};

use super::{Kept, Out};
use crate::flags::values::word;

#[derive(Args, Clone, Default)]
#[command(
    after_help = "Example:\n  datapalate score scores.csv --baselines baselines.json --out scores.html"
)]
pub struct Score {
    /// A table of task, agent, run, group and score; group 1 is the one predicted best
    pub file: String,
    /// Each task's base and random scores, as JSON; needed for the gain
    #[arg(long, value_name = "FILE")]
    pub baselines: Option<String>,
    /// The table's: fraction or percent [default: what its scores and the baselines show]
    #[arg(long, value_parser = word::<Unit>)]
    pub unit: Option<Unit>,
    #[command(flatten)]
    pub out: Out,
}

impl Score {
    pub fn execute(self) -> Result<Kept<Rankings>, Error> {
        let result = rankings(&self.file, self.baselines.as_deref(), self.unit)?;
        Ok(Kept { report: self.out.write(&Report::of_rankings(&result))?, result, id: None })
    }
}
