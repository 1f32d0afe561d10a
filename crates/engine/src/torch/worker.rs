//! The Python process, which ends by itself as soon as its input is closed.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

use super::{Device, Torch, TorchSettings};
use crate::{Error, OnProgress};

macro_rules! embedded {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../python/", $path)))),*] };
}

const SOURCES: [(&str, &str); 8] = embedded![
    "run_worker.py",
    "datapalate_worker/__init__.py",
    "datapalate_worker/inference.py",
    "datapalate_worker/losses.py",
    "datapalate_worker/network.py",
    "datapalate_worker/operations.py",
    "datapalate_worker/protocol.py",
    "datapalate_worker/training.py"
];
/// Their vectors come back as one line of text.
pub const TEXTS_AT_ONCE: usize = 8192;
const LOG: &str = "log";
const LAST_LINES: usize = 12;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply<T> {
    Progress(f64),
    Done(T),
    Error { kind: String, detail: String },
}

pub struct Worker {
    child: Child,
    replies: BufReader<ChildStdout>,
    python: String,
    /// Holds its sources and its log.
    folder: TempDir,
}

impl Worker {
    pub fn start(settings: &TorchSettings) -> Result<Self, Error> {
        Self::spawn(settings, &[], None)
    }

    /// Ranks that carry out one request together. The first of them replies.
    pub fn start_ranks(settings: &TorchSettings, request: &Value) -> Result<Self, Error> {
        let count = format!("--nproc-per-node={}", settings.processes);
        // Port 0 is any that is free, so that trials can share a machine.
        let meeting =
            ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"];
        let torchrun = [&["-m", "torch.distributed.run", &count][..], &meeting].concat();
        Self::spawn(settings, &torchrun, Some(request))
    }

    fn spawn(
        settings: &TorchSettings,
        launcher: &[&str],
        request: Option<&Value>,
    ) -> Result<Self, Error> {
        let (python, folder) = (&settings.python, tempfile::tempdir()?);
        let demand = settings.device.map(|device| match device {
            Device::Gpu => ("DATAPALATE_NEEDS_GPU", "1"),
            Device::Cpu => ("CUDA_VISIBLE_DEVICES", ""),
        });
        fs_err::create_dir(folder.path().join("datapalate_worker"))?;
        SOURCES
            .iter()
            .try_for_each(|(path, text)| fs_err::write(folder.path().join(path), text))?;
        let mut child = Command::new(python)
            .args(launcher)
            .arg(folder.path().join(SOURCES[0].0))
            .args(request.map(Value::to_string))
            .envs(demand)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs_err::File::create(folder.path().join(LOG))?.into_file())
            .spawn()
            .map_err(|cause| unstartable(python, &cause))?;
        let replies = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self { child, replies, python: python.display().to_string(), folder })
    }

    pub fn alive(mut self) -> Option<Self> {
        matches!(self.child.try_wait(), Ok(None)).then_some(self)
    }

    pub fn ask<T: DeserializeOwned>(
        &mut self,
        request: &Value,
        progress: OnProgress,
    ) -> Result<T, Error> {
        // If it has gone, its last reply or its end says why.
        let _ = self
            .child
            .stdin
            .as_mut()
            .map(|input| input.write_all(format!("{request}\n").as_bytes()));
        self.reply(progress)
    }

    pub fn reply<T: DeserializeOwned>(&mut self, progress: OnProgress) -> Result<T, Error> {
        let mut line = String::new();
        while self.replies.read_line(&mut line)? > 0 {
            match serde_json::from_str(&line) {
                Ok(Reply::Progress(share)) => progress(share),
                Ok(Reply::Done(result)) => return Ok(result),
                Ok(Reply::Error { kind, detail }) => return Err(self.explained(&kind, detail)),
                Err(cause) if line.starts_with("{\"done\"") && line.ends_with('\n') => {
                    return Err(
                        self.explained("other", format!("its reply cannot be read: {cause}"))
                    );
                }
                // A script that wraps the interpreter may print before the worker starts.
                Err(_) => {}
            }
            line.clear();
        }
        let status = self.child.wait()?;
        Err(Error::Failed(format!(
            "the Python worker ended in the middle of its work ({status}). If it was killed, the \
             machine or the job may have run out of memory.{}",
            self.last_words()
        )))
    }

    fn explained(&self, kind: &str, detail: String) -> Error {
        Error::Failed(match kind {
            "invalid" => return Error::Invalid(detail),
            "diverged" => return Error::Diverged(detail.parse().unwrap_or_default()),
            "not-finite" => return Error::NotFinite,
            "gpu" => detail,
            "package" => format!(
                "{0} lacks the package `{detail}`. The torch engine needs `{0} -m pip install {1}`, \
                 or another --python",
                self.python,
                Torch::PACKAGES.join(" ")
            ),
            "memory" => format!(
                "out of memory: {detail}. Lower the recipe's `batch` and raise its `accumulation`, \
                 set `gradient_checkpointing`, or shard over more GPUs with --processes"
            ),
            _ if detail.contains("trust_remote_code") => "the model comes with its own Python \
                code. Read it, and then allow it with --trust-remote-code"
                .into(),
            _ => format!("the Python worker failed: {detail}{}", self.last_words()),
        })
    }

    fn last_words(&self) -> String {
        last_lines(&self.folder.path().join(LOG))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The end of a program's log, indented to follow a message.
pub fn last_lines(log: &Path) -> String {
    let log = fs_err::read(log).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines = Vec::from_iter(log.lines().filter(|line| !line.trim().is_empty()));
    lines[lines.len().saturating_sub(LAST_LINES)..].iter().flat_map(|line| ["\n  ", line]).collect()
}

fn unstartable(python: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::Failed(format!(
        "cannot run {}: {cause}. Name a Python 3.10 or later with --python",
        python.display()
    ))
}

/// The version of each of these packages that `python` has.
pub fn python_packages(
    python: &Path,
    names: &[&str],
) -> Result<BTreeMap<String, Option<String>>, Error> {
    let script = include_str!("../../python/describe.py");
    let output = Command::new(python).args(["-c", script]).args(names).output();
    let output = output.map_err(|cause| unstartable(python, &cause))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    serde_json::from_str(printed.lines().last().unwrap_or_default())
        .map_err(|_| unstartable(python, &String::from_utf8_lossy(&output.stderr).trim()))
}
