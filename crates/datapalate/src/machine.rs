//! What this machine has of all that datapalate can use, and how to get the rest.

use std::path::Path;
use std::process::Command;

use datapalate_engine::{Arithmetic, Precision, Torch, kernel_name, python_packages};
use datapalate_hub::Hub;
use datapalate_lab::harness::harness_version;
use datapalate_lab::jobs;
use datapalate_records::Site;
use datapalate_tasks::{Harness, Helper};
use serde::Serialize;

const GPU_NAMES: &str = "from torch import cuda; print(*map(cuda.get_device_name, range(cuda.device_count())), sep=', ')";

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub ok: bool,
    pub found: String,
    pub remedy: Option<String>,
}

impl Finding {
    pub fn lacking(name: &'static str, error: impl ToString) -> Self {
        Self::new(name, Err(parted(error)))
    }

    /// `found` is what there is, or else what is wrong and its remedy.
    fn new(name: &'static str, found: Result<String, (String, String)>) -> Self {
        match found {
            Ok(found) => Self { name, ok: true, found, remedy: None },
            Err((found, remedy)) => Self { name, ok: false, found, remedy: Some(remedy) },
        }
    }
}

/// Our errors give their cause, and then their remedy.
fn parted(error: impl ToString) -> (String, String) {
    let text = error.to_string();
    let (cause, remedy) =
        text.rsplit_once("; ").or(text.rsplit_once(". ")).unwrap_or((&text, "try again"));
    (cause.into(), remedy.into())
}

pub fn doctor(site: &Site) -> Vec<Finding> {
    let mut found = vec![
        processor(),
        sandbox(),
        hub(&Helper::default().model, None),
        packages(site),
        gpus(site),
        slurm(site),
        server(site),
    ];
    found.extend([Harness::BfclEval, Harness::Harbor].map(|which| harness(which, None, site)));
    found
}

fn processor() -> Finding {
    let (cores, kernel) = (rayon::current_num_threads(), kernel_name());
    let quickest = Arithmetic::quickest(Precision::Auto);
    let found =
        format!("{cores} cores, with the {kernel} kernel; the quickest arithmetic is {quickest}");
    let remedy =
        "without AVX2 or NEON the native engine is slow; use a newer CPU, or --engine torch";
    Finding::new(
        "processor",
        if kernel.contains("generic") { Err((found, remedy.into())) } else { Ok(found) },
    )
}

pub(crate) fn sandbox() -> Finding {
    Finding::new(
        "sandbox",
        match datapalate_sandbox::probe() {
            Ok(()) => Ok("namespaces".into()),
            Err(datapalate_sandbox::Error::Unavailable { cause, remedy }) => {
                Err((format!("none: {cause}"), remedy.into()))
            }
            Err(other) => Err((
                format!("none: {other}"),
                "agents can still run with --no-sandbox, which marks their runs".into(),
            )),
        },
    )
}

pub(crate) fn hub(model: &str, revision: Option<&str>) -> Finding {
    Finding::new(
        "hub",
        Hub::from_env()
            .reach(model, revision)
            .map(|()| format!("{model} can be downloaded"))
            .map_err(parted),
    )
}

pub(crate) fn packages(site: &Site) -> Finding {
    let python = site.python().display();
    let found = python_packages(site.python(), &Torch::PACKAGES).map_err(parted).and_then(|found| {
        let missing = Vec::from_iter(found.iter().filter(|(_, version)| version.is_none()).map(|(name, _)| name.as_str()));
        let present = found.iter().filter_map(|(name, version)| Some(format!("{name} {}", version.as_ref()?)));
        match missing.is_empty() {
            true => Ok(format!("{python} has {}", Vec::from_iter(present).join(", "))),
            false => Err((
                format!("{python} lacks {}", missing.join(", ")),
                format!("for --engine torch, run `{python} -m pip install {}`, or name another --python", missing.join(" ")),
            )),
        }
    });
    Finding::new("python", found)
}

/// As PyTorch sees them, since a build without CUDA sees none of a machine's GPUs.
pub(crate) fn gpus(site: &Site) -> Finding {
    let output = Command::new(site.python())
        .args(["-c", GPU_NAMES])
        .output()
        .ok()
        .filter(|output| output.status.success());
    let names = output.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    Finding::new("gpus", match names {
        None => Err(("not known without PyTorch".into(), "install torch, or name a --python that has it".into())),
        Some(names) if names.is_empty() => Err((
            "PyTorch sees none, so --engine torch can train only small models".into(),
            "if `nvidia-smi` lists one, install a torch that suits its driver; on a cluster, use --executor slurm".into(),
        )),
        Some(names) => Ok(names),
    })
}

pub(crate) fn slurm(site: &Site) -> Finding {
    let wanted = site.slurm.as_ref().and_then(|slurm| slurm.partition.as_deref());
    let listed =
        jobs::slurm("sinfo", ["--noheader", "--summarize", "--format=%R"]).map_err(|error| {
            (
                parted(error).0.lines().last().unwrap_or_default().into(),
                "for --executor slurm, run datapalate where `sinfo` works, such as on a login node"
                    .into(),
            )
        });
    Finding::new(
        "slurm",
        listed.and_then(|listed| {
            let partitions = Vec::from_iter(listed.split_whitespace());
            let found = format!("partitions: {}", partitions.join(", "));
            match wanted
                .into_iter()
                .flat_map(|list| list.split(','))
                .find(|partition| !partitions.contains(partition))
            {
                Some(unknown) => {
                    Err((found, format!("the config names `{unknown}`; choose one of these")))
                }
                None => Ok(found),
            }
        }),
    )
}

pub(crate) fn server(site: &Site) -> Finding {
    Finding::new(
        "server",
        site.server().map_err(parted).and_then(|words| {
            let folders = std::env::var_os("PATH").unwrap_or_default();
            let program = Path::new(&words[0]);
            let mut places = std::env::split_paths(&folders)
                .map(|folder| folder.join(program))
                .chain([program.into()]);
            let remedy =
                "for harnesses and --generation server, install vLLM, or name another --server";
            places
                .find(|place| place.is_file())
                .map(|place| place.display().to_string())
                .ok_or((format!("there is no `{}`", words[0]), remedy.into()))
        }),
    )
}

pub(crate) fn harness(harness: Harness, version: Option<&str>, site: &Site) -> Finding {
    Finding::new(harness.package(), harness_version(harness, version, site).map_err(parted))
}
