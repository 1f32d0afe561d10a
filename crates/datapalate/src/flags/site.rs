//! The flags that say where trials run. Each replaces the config file's key of the same name.

use std::path::PathBuf;

use clap::Args;
use datapalate_engine::Device;
use datapalate_records::{Executor, Generation, Site};

use super::values::{from_one_to, word};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Where trials run")]
pub struct SiteFlags {
    /// Settings for this machine or cluster [default: datapalate/config.toml in your config folder]
    #[arg(long, value_name = "FILE", env = "DATAPALATE_CONFIG")]
    pub config: Option<PathBuf>,
    /// local or slurm [default: local]
    #[arg(long, value_parser = word::<Executor>)]
    pub executor: Option<Executor>,
    /// The most processes that run trials at once [default: 1, or 50 on Slurm]
    #[arg(long, value_name = "N", value_parser = from_one_to(512))]
    pub jobs: Option<usize>,
    /// The interpreter for the torch engine [default: python3]
    #[arg(long, value_name = "PROGRAM")]
    pub python: Option<PathBuf>,
    /// For torch: gpu or cpu [default: a GPU if there is one, which a large recipe must have]
    #[arg(long, value_parser = word::<Device>)]
    pub device: Option<Device>,
    /// For torch: how many processes, each with a GPU, train a trial together [default: 1, or a Slurm job's GPUs]
    #[arg(long, value_name = "N", value_parser = from_one_to(512))]
    pub processes: Option<usize>,
    /// For torch: run the Python code that comes with the model
    #[arg(long)]
    pub trust_remote_code: bool,
    /// What writes the answers that are scored: engine or server [default: engine]
    #[arg(long, value_parser = word::<Generation>)]
    pub generation: Option<Generation>,
    /// Serves the folder {model} as {name} on {port}, for OpenAI's clients [default: vLLM's]
    #[arg(long, value_name = "COMMAND")]
    pub server: Option<String>,
    /// The interpreter that has bfcl-eval or Harbor [default: --python]
    #[arg(long, value_name = "PROGRAM")]
    pub harness_python: Option<PathBuf>,
    /// Let bfcl-eval, which runs code that the model writes, do so outside the sandbox
    #[arg(long)]
    pub unsandboxed_harness: bool,
}

impl SiteFlags {
    pub(crate) fn site(&self) -> Site {
        // They are used from other folders too. A bare name is for the PATH to find.
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        let program =
            |path: &PathBuf| if path.iter().count() > 1 { absolute(path) } else { path.clone() };
        Site {
            config: self.config.as_ref().map(absolute),
            python: self.python.as_ref().map(program),
            harness_python: self.harness_python.as_ref().map(program),
            unsandboxed_harness: self.unsandboxed_harness.then_some(true),
            device: self.device,
            processes: self.processes,
            trust_remote_code: self.trust_remote_code.then_some(true),
            generation: self.generation,
            server: self.server.clone(),
            executor: self.executor,
            jobs: self.jobs,
            ..Site::default()
        }
    }
}
