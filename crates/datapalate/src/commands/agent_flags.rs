//! The flags of `run` that say what an agent is given.

use clap::Args;
use datapalate_agents::{Options, Price};
use datapalate_sandbox::Limits;

use super::from_one_to;

#[derive(Args)]
#[command(next_help_heading = "Agents that are not built in")]
pub struct AgentFlags {
    /// Show it a file or folder, read-only unless :rw; may be repeated
    #[arg(long, value_name = "PATH[:INSIDE][:rw]")]
    mount: Vec<String>,
    /// Give it one of your variables, other than a vendor's key, whose value is kept out of the record; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pass_env: Vec<String>,
    /// Let it reach a host, such as api.example.com or localhost:8000; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// The model's server, for api: agents and presets; its key is read from DATAPALATE_<HOST>_KEY
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The model's price, in dollars for a million tokens
    #[arg(long, value_name = "INPUT,OUTPUT[,CACHED[,CACHE_WRITE]]")]
    price: Option<Price>,
    /// The memory of all its programs together
    #[arg(long, value_name = "GIB", default_value_t = 4, value_parser = from_one_to(1 << 20))]
    agent_memory: usize,
    /// Run it as you, with all your files and your network; the run is marked as not isolated
    #[arg(long, conflicts_with = "agent_memory")]
    no_sandbox: bool,
}

impl AgentFlags {
    pub fn options(self, budgets: &datapalate_lab::Limits) -> Options {
        Options {
            mounts: self.mount,
            pass_env: self.pass_env,
            allowed_hosts: self.allow_host,
            no_sandbox: self.no_sandbox,
            limits: Limits { memory_bytes: (self.agent_memory as u64) << 30, ..Limits::default() },
            base_url: self.base_url,
            price: self.price,
            budgets: budgets.clone(),
        }
    }
}
