//! Outside evaluators as programs: what identifies one, and how a harness is started.

use std::ffi::OsString;

use datapalate_engine::python_packages;
use datapalate_records::{Error, Site};
use datapalate_tasks::{Evaluator, Harness, Scoring, sha256};
use serde_json::{Value, json};
use walkdir::WalkDir;

/// All that an evaluator's scores depend on, but the cases: its settings, its script, and a harness's task files.
pub(crate) fn identity(evaluator: &Evaluator, scoring: &Scoring) -> Result<Value, Error> {
    let (script, mut files) =
        (Scoring { command: evaluator.command.clone(), ..scoring.clone() }, String::new());
    let tasks = scoring.folder.join("tasks");
    if evaluator.harness.is_some_and(|harness| {
        harness == Harness::Harbor || (harness == Harness::LmEval && tasks.is_dir())
    }) {
        for entry in WalkDir::new(tasks).sort_by_file_name() {
            let entry = entry.map_err(|cause| {
                Error::Input(format!("Harbor's tasks belong in the task's folder: {cause}"))
            })?;
            let content =
                if entry.path().is_file() { fs_err::read(entry.path())? } else { Vec::new() };
            files += &format!("{} {:?} {}\n", entry.depth(), entry.file_name(), sha256(content));
        }
    }
    Ok(json!([evaluator, script.fingerprint(), sha256(files)]))
}

/// The start of the command line of a harness's adapter.
pub fn adapter(harness: Harness, site: &Site) -> Vec<OsString> {
    let script = match harness {
        Harness::BfclEval => include_str!("../harnesses/bfcl_adapter.py"),
        Harness::Harbor => include_str!("../harnesses/harbor_adapter.py"),
        Harness::LmEval => include_str!("../harnesses/lm_eval_adapter.py"),
    };
    vec![site.harness_python().into(), "-c".into(), script.into()]
}

/// The installed version, if it is the one that is `wanted`.
pub fn harness_version(
    harness: Harness,
    wanted: Option<&str>,
    site: &Site,
) -> Result<String, Error> {
    let (python, package) = (site.harness_python(), harness.package());
    match python_packages(python, &[package])?.into_values().flatten().next() {
        Some(found) if wanted.is_none_or(|wanted| wanted == found) => Ok(found),
        found => Err(Error::Job(format!(
            "{0} has {1}. The task needs `{0} -m pip install {package}{2}`, or another --harness-python",
            python.display(),
            found.map_or(format!("no {package}"), |found| format!("{package} {found}")),
            wanted.map(|wanted| format!("=={wanted}")).unwrap_or_default(),
        ))),
    }
}
