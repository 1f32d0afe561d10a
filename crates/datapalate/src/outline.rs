//! What a study would do, download and lack. Nothing is downloaded, and the store is not touched.

use std::path::Path;

use datapalate_hub::Hub;
use datapalate_init::prepared_folder;
use datapalate_lab::{is_served, places};
use datapalate_records::{Error, Executor, Overrides};
use datapalate_tasks::{EngineName, GROUPS, Protocol, Spec, Task, Test};
use serde::Serialize;

use crate::machine::{self, Finding};

#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    /// With the study's overrides applied.
    #[serde(flatten)]
    pub spec: Spec,
    pub executor: Executor,
    pub jobs: usize,
    pub processes: usize,
    pub runs: usize,
    /// At most, with the references.
    pub trainings: usize,
    /// Models and data that are not known to be on this machine.
    pub downloads: Vec<String>,
    pub missing: Vec<Finding>,
    pub notes: Vec<String>,
}

/// Of `runs` runs of a task.
pub fn outline(
    task: &str,
    overrides: &Overrides,
    runs: usize,
    store: &Path,
) -> Result<Outline, Error> {
    let (mut spec, site) = (Task::spec(task)?.0, places::site(overrides.site.clone())?);
    let is_prepared = prepared_folder(&spec, store).is_dir();
    overrides.apply(&mut spec)?;
    let (hub, recipe, evaluator) = (Hub::from_env(), &spec.recipe, spec.evaluator.as_ref());

    let has_model = hub.has_model(&recipe.model, recipe.revision.as_deref())?;
    let addresses =
        spec.source.iter().filter(|_| !is_prepared).flat_map(|source| source.addresses());
    let data =
        addresses.filter(|address| address.starts_with("hf://") && !hub.has_dataset(address));
    let downloads =
        Vec::from_iter((!has_model).then_some(&recipe.model).into_iter().chain(data).cloned());

    let (is_torch, mut notes) = (recipe.engine == EngineName::Torch, Vec::new());
    let drives_a_shell = spec.kind()?.info().test == Test::Shell && evaluator.is_none();
    let findings = [
        (!has_model).then(|| machine::hub(&recipe.model, recipe.revision.as_deref())),
        drives_a_shell.then(machine::sandbox),
        is_torch.then(|| machine::packages(&site)),
        (is_torch && !site.is_slurm()).then(|| machine::gpus(&site)),
        site.is_slurm().then(|| machine::slurm(&site)),
        is_served(&spec, &site).then(|| machine::server(&site)),
        evaluator.and_then(|evaluator| {
            Some(machine::harness(evaluator.harness?, evaluator.version.as_deref(), &site))
        }),
    ];
    if is_torch && site.is_slurm() && site.slurm.as_ref().is_none_or(|slurm| slurm.gpus == 0) {
        notes.push("The config asks Slurm for no `gpus`, so a job gets one only if its recipe needs one, or with --device gpu".into());
    }
    let helper = &spec.helper;
    for (model, url) in [(&helper.model, &helper.url), (&helper.embedder, &helper.embedder_url)] {
        notes.extend(
            url.as_ref().map(|url| format!("An agent that asks for help needs {model} at {url}")),
        );
    }

    let each = match spec.protocol {
        Protocol::Optimize => spec.budget.trials + 1,
        Protocol::Rank => GROUPS * overrides.train_seeds.unwrap_or(1),
    };
    let has_expert =
        spec.data.generator.is_some() || spec.data.labels.is_some() || spec.data.oracle.is_some();
    Ok(Outline {
        executor: site.executor.unwrap_or_default(),
        jobs: site.jobs(),
        processes: if is_torch { site.processes() } else { 1 },
        runs,
        trainings: runs * each + spec.budget.random_references + usize::from(has_expert),
        downloads,
        missing: findings.into_iter().flatten().filter(|finding| !finding.ok).collect(),
        notes,
        spec,
    })
}
