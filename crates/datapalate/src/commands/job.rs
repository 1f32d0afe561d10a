//! `job`, which executors start and users do not.

use std::path::PathBuf;

use clap::Args;
use datapalate_lab::{Error, jobs};

use super::Output;
use crate::text::Text;

#[derive(Args)]
pub struct Job {
    folder: PathBuf,
}

impl Job {
    pub fn execute(self) -> Result<Output, Error> {
        Output::new(&jobs::work(&self.folder)?, &Text::default())
    }
}
