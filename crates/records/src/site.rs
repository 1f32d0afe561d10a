//! Where trials run, and with which programs. It belongs to a machine or a cluster, not to a task.

use std::path::{Path, PathBuf};

use datapalate_engine::Device;
use serde::{Deserialize, Serialize};

use crate::Error;

/// It leaves room for a prompt's log-probabilities, which vLLM does not plan for. With a fixed seed,
/// a harness's repeats would draw the same samples.
const VLLM: &str = "vllm serve {model} --served-model-name {name} --host 127.0.0.1 --port {port} \
    --gpu-memory-utilization 0.8 --seed {port} --max-model-len {context} --dtype {dtype}";
/// Enough to fill a cluster, and under most clusters' limit on one user's jobs.
const SLURM_JOBS: usize = 50;
/// Slurm would give one, which cannot keep a GPU fed.
const CPUS_PER_GPU: usize = 4;

/// Flags and the config file have the same keys. What is absent from both has a default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    pub config: Option<PathBuf>,
    pub python: Option<PathBuf>,
    /// Harnesses pin their own versions of everything, so they may have another.
    pub harness_python: Option<PathBuf>,
    /// Lets bfcl-eval run outside the sandbox, on a machine that has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsandboxed_harness: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<Device>,
    pub processes: Option<usize>,
    pub trust_remote_code: Option<bool>,
    pub generation: Option<Generation>,
    /// Starts an OpenAI-compatible server for the folder `{model}`, called `{name}`, on `{port}`. It
    /// needs a `{context}` of so many tokens, and computes in `{dtype}`.
    pub server: Option<String>,
    pub executor: Option<Executor>,
    pub jobs: Option<usize>,
    /// The datapalate that jobs run, if not this very program.
    pub program: Option<PathBuf>,
    pub slurm: Option<Slurm>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Executor {
    #[default]
    Local,
    Slurm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Generation {
    Engine,
    Server,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    pub partition: Option<String>,
    pub gpus: usize,
    pub cpus: Option<usize>,
    pub time: Option<String>,
    /// Further words for `sbatch`.
    pub flags: Vec<String>,
    /// Of a job that was cancelled, pre-empted or timed out, or whose node failed.
    pub retries: usize,
}

impl Default for Slurm {
    fn default() -> Self {
        Self { partition: None, gpus: 0, cpus: None, time: None, flags: Vec::new(), retries: 2 }
    }
}

impl Site {
    pub fn or(self, other: Self) -> Self {
        Self {
            config: self.config.or(other.config),
            python: self.python.or(other.python),
            harness_python: self.harness_python.or(other.harness_python),
            unsandboxed_harness: self.unsandboxed_harness.or(other.unsandboxed_harness),
            device: self.device.or(other.device),
            processes: self.processes.or(other.processes),
            trust_remote_code: self.trust_remote_code.or(other.trust_remote_code),
            generation: self.generation.or(other.generation),
            server: self.server.or(other.server),
            executor: self.executor.or(other.executor),
            jobs: self.jobs.or(other.jobs),
            program: self.program.or(other.program),
            slurm: self.slurm.or(other.slurm),
        }
    }

    /// For a recipe that needs a GPU, unless the user has chosen the CPU. Slurm grants none unasked.
    pub fn with_gpu(self) -> Self {
        if self.device == Some(Device::Cpu) {
            return self;
        }
        let mut slurm = self.slurm.clone().unwrap_or_default();
        let has_flag = |starts: &[&str]| {
            slurm.flags.iter().any(|flag| starts.iter().any(|start| flag.starts_with(start)))
        };
        let (has_gpus, has_cpus) =
            (has_flag(&["--gres", "--gpus", "-G"]), has_flag(&["--cpus", "-c"]));
        if slurm.gpus == 0 && !has_gpus {
            slurm.gpus = self.processes.unwrap_or(1);
        }
        slurm.cpus = slurm.cpus.or((!has_cpus).then_some(CPUS_PER_GPU * slurm.gpus.max(1)));
        Self { device: Some(Device::Gpu), slurm: Some(slurm), ..self }
    }

    pub fn python(&self) -> &Path {
        self.python.as_deref().unwrap_or(Path::new("python3"))
    }

    pub fn harness_python(&self) -> &Path {
        self.harness_python.as_deref().unwrap_or(self.python())
    }

    pub fn is_slurm(&self) -> bool {
        self.executor == Some(Executor::Slurm)
    }

    /// That train one trial together: by default one, or under Slurm one for each GPU of a job.
    pub fn processes(&self) -> usize {
        let gpus = self.slurm.as_ref().filter(|_| self.is_slurm()).map(|slurm| slurm.gpus);
        self.processes.or(gpus).unwrap_or(1).max(1)
    }

    /// The most trials at once.
    pub fn jobs(&self) -> usize {
        self.jobs.unwrap_or(if self.is_slurm() { SLURM_JOBS } else { 1 }).max(1)
    }

    pub fn server(&self) -> Result<Vec<String>, Error> {
        let trust = if self.trust_remote_code == Some(true) { " --trust-remote-code" } else { "" };
        command_words("server", &self.server.clone().unwrap_or(format!("{VLLM}{trust}")))
    }
}

/// A command line, split as a shell would.
pub fn command_words(role: &str, command: &str) -> Result<Vec<String>, Error> {
    let words = shlex::split(command).filter(|words| !words.is_empty());
    words
        .ok_or_else(|| Error::Input(format!("the {role}'s command is empty, or has an open quote")))
}
