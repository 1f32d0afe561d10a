//! `doctor`.

use clap::Args;
use datapalate_lab::places;
use datapalate_records::Error;
use serde::Serialize;

use crate::flags::SiteFlags;
use crate::machine::{Finding, doctor};

#[derive(Args, Clone, Default)]
#[command(after_help = "Example:\n  datapalate doctor --python .venv/bin/python")]
pub struct Doctor {
    #[command(flatten)]
    pub site: SiteFlags,
}

#[derive(Serialize)]
pub struct Examined {
    pub checks: Vec<Finding>,
}

impl Doctor {
    pub fn execute(self) -> Result<Examined, Error> {
        Ok(Examined { checks: doctor(&places::site(self.site.site())?) })
    }
}
