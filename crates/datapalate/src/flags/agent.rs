//! The flags of `run` that say what an agent is given.

use clap::Args;
use datapalate_agents::{Options, Price};
use datapalate_sandbox::Limits;

use super::values::from_one_to;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Agents that are not built in")]
pub struct AgentFlags {
    /// Show it a file or folder, read-only unless :rw; may be repeated
    #[arg(long, value_name = "PATH[:INSIDE][:rw]")]
    pub mount: Vec<String>,
    /// Give it one of your variables, other than a vendor's key, whose value is kept out of the record; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub pass_env: Vec<String>,
    /// Let it reach a host, such as api.example.com or localhost:8000; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// The model's server, for api: agents and presets; its key is read from DATAPALATE_<HOST>_KEY
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The model's price, in dollars for a million tokens
    #[arg(long, value_name = "INPUT,OUTPUT[,CACHED[,CACHE_WRITE]]")]
    pub price: Option<Price>,
    /// The memory of all its programs together [default: 4]
    #[arg(long, value_name = "GIB", value_parser = from_one_to(1 << 20))]
    pub agent_memory: Option<usize>,
    /// Run it as you, with all your files and your network; the run is marked as not isolated
    #[arg(long, conflicts_with = "agent_memory")]
    pub no_sandbox: bool,
}

impl AgentFlags {
    pub(crate) fn options(self, budgets: &datapalate_records::Limits) -> Options {
        Options {
            mounts: self.mount,
            pass_env: self.pass_env,
            allowed_hosts: self.allow_host,
            no_sandbox: self.no_sandbox,
            limits: Limits {
                memory_bytes: (self.agent_memory.unwrap_or(4) as u64) << 30,
                ..Limits::default()
            },
            base_url: self.base_url,
            price: self.price,
            budgets: budgets.clone(),
        }
    }
}
