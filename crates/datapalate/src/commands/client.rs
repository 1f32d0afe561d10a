use std::process::ExitCode;

use clap::Args;

use crate::context::Context;

#[derive(Args)]
pub struct Tool {}

impl Tool {
    pub fn execute(self, _: &Context) -> ExitCode {
        ExitCode::FAILURE
    }
}

#[derive(Args)]
pub struct Mcp {}

impl Mcp {
    pub fn execute(self, _: &Context) -> ExitCode {
        ExitCode::FAILURE
    }
}
