//! A Python harness in the sandbox, where it has its packages, the model's folder and its server.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use datapalate_records::{Error, Site};
use datapalate_sandbox::{Isolation, Limits, Mount, Sandbox};
use datapalate_tasks::{Evaluator, Harness};

/// Its interpreter, its prefixes, where it finds packages, and the harness, which an editable
/// install keeps elsewhere.
const WHERE: &str = "import importlib.util as u, json, sys; print(json.dumps([sys.executable, \
    [sys.prefix, sys.base_prefix], sys.path, list(u.find_spec('bfcl_eval').submodule_search_locations)]))";
/// What an interpreter needs of a prefix, which may hold much else.
const INSTALLATION: [&str; 4] = ["bin", "lib", "lib64", "pyvenv.cfg"];
const MOST_MEMORY_BYTES: u64 = 64 << 30;
/// bfcl-eval has a hundred threads, and PyTorch one for each core.
const MOST_THREADS: u64 = 8192;
const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);
const KEPT_OUTPUT_BYTES: usize = 1 << 20;

pub struct Confined {
    pub sandbox: Sandbox,
    python: PathBuf,
}

/// bfcl-eval hands the model's calls to Python's `eval`. Harbor has containers of its own.
pub fn is_due(evaluator: &Evaluator, site: &Site) -> bool {
    evaluator.harness == Some(Harness::BfclEval) && site.unsandboxed_harness != Some(true)
}

/// Fails now, and not once a model is trained. A cluster's nodes may have what this machine lacks.
pub fn check(evaluator: &Evaluator, site: &Site) -> Result<(), Error> {
    match is_due(evaluator, site) && !site.is_slurm() {
        true => datapalate_sandbox::probe().map_err(failure),
        false => Ok(()),
    }
}

impl Confined {
    pub fn new(python: &Path, work: &Path, model: &Path, server: &str) -> Result<Self, Error> {
        let printed = Command::new(python).args(["-c", WHERE]).output()?.stdout;
        let printed = String::from_utf8_lossy(&printed);
        let (python, prefixes, mut packages, harness): (
            PathBuf,
            Vec<PathBuf>,
            Vec<PathBuf>,
            Vec<PathBuf>,
        ) = serde_json::from_str(printed.lines().last().unwrap_or_default())?;
        packages.retain(|folder| folder.is_absolute());
        let parts = prefixes.iter().flat_map(|prefix| INSTALLATION.map(|part| prefix.join(part)));
        let mut shown =
            Vec::from_iter(parts.chain(packages.clone()).chain(harness).chain([model.into()]));
        shown.retain(|path| path.exists() && !path.starts_with("/usr"));
        shown.sort();
        shown.dedup_by(|later, earlier| later.starts_with(earlier));

        let mut sandbox = Sandbox::new(Isolation::Namespaces, work);
        sandbox.mounts = shown.iter().map(|path| Mount::read_only(path, path)).collect();
        sandbox.allowed_hosts.push(server.parse().map_err(failure)?);
        let packages = std::env::join_paths(packages).map_err(std::io::Error::other)?;
        sandbox.env.insert("PYTHONPATH".into(), packages.to_string_lossy().into());
        sandbox.limits = Limits {
            memory_bytes: MOST_MEMORY_BYTES,
            processes: MOST_THREADS,
            ..Limits::default()
        };
        Ok(Self { sandbox, python })
    }

    /// Runs the interpreter, with its output in `log`, and returns whether it succeeded.
    pub fn run(&self, words: &[std::ffi::OsString], log: &Path) -> Result<bool, Error> {
        // Opened first, since the harness could leave a link in its place.
        let mut log = fs_err::File::create(log)?;
        let command = [&[self.python.clone().into()], words].concat();
        let output = self.sandbox.run(&command, NO_LIMIT, KEPT_OUTPUT_BYTES).map_err(failure)?;
        log.write_all(output.text.as_bytes())?;
        Ok(output.status == 0)
    }
}

fn failure(error: datapalate_sandbox::Error) -> Error {
    Error::Job(match error {
        datapalate_sandbox::Error::Unavailable { cause, remedy } => format!(
            "bfcl-eval runs code that the model writes, and cannot be isolated here: {cause}. \
             {remedy}, or accept that with --unsandboxed-harness"
        ),
        other => other.to_string(),
    })
}
