use clap::Args;
use datapalate_agents::Options;
use datapalate_lab::Error;

#[derive(Args)]
pub struct AgentFlags {}

impl AgentFlags {
    pub fn options(self) -> Result<Options, Error> {
        Ok(Options {})
    }
}
