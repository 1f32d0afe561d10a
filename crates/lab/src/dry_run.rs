//! What a study would do, download and lack. Nothing is downloaded, and the store is not touched.

use std::path::Path;

use datapalate_hub::Hub;
use datapalate_tasks::{EngineName, GROUPS, Protocol, Spec, Task};
use serde::Serialize;

use crate::bench::is_served;
use crate::doctor::{self, Finding};
use crate::init::prepared_folder;
use crate::{Error, Executor, Terms};

#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    /// With the study's terms applied.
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
pub fn outline(task: &str, terms: &Terms, runs: usize, store: &Path) -> Result<Outline, Error> {
    let (mut spec, site) = (Task::spec(task)?.0, terms.site.clone().configured()?);
    let is_prepared = prepared_folder(&spec, store).is_dir();
    terms.apply(&mut spec)?;
    let (hub, recipe, evaluator) = (Hub::from_env(), &spec.recipe, spec.evaluator.as_ref());

    let has_model = hub.has_model(&recipe.model, recipe.revision.as_deref())?;
    let addresses =
        spec.source.iter().filter(|_| !is_prepared).flat_map(|source| source.addresses());
    let data = addresses.filter(|own| own.starts_with("hf://") && !hub.has_dataset(own));
    let downloads =
        Vec::from_iter((!has_model).then_some(&recipe.model).into_iter().chain(data).cloned());

    let (is_torch, mut notes) = (recipe.engine == EngineName::Torch, Vec::new());
    let drives_a_shell = spec.kind == "terminal" && evaluator.is_none();
    let findings = [
        (!has_model).then(|| doctor::hub(&recipe.model, recipe.revision.as_deref())),
        drives_a_shell.then(doctor::sandbox),
        is_torch.then(|| doctor::packages(&site)),
        (is_torch && !site.is_slurm()).then(|| doctor::gpus(&site)),
        site.is_slurm().then(|| doctor::slurm(&site)),
        is_served(&spec, &site).then(|| doctor::server(&site)),
        evaluator
            .and_then(|own| Some(doctor::harness(own.harness?, own.version.as_deref(), &site))),
    ];
    if is_torch && site.is_slurm() && site.slurm.as_ref().is_none_or(|slurm| slurm.gpus == 0) {
        notes.push("The config asks Slurm for no `gpus`, so jobs will train on the CPU unless its `flags` ask for some".into());
    }
    let helper = &spec.helper;
    for (model, url) in [(&helper.model, &helper.url), (&helper.embedder, &helper.embedder_url)] {
        notes.extend(
            url.as_ref().map(|url| format!("An agent that asks for help needs {model} at {url}")),
        );
    }

    let each = match spec.protocol {
        Protocol::Optimize => spec.budget.trials + 1,
        Protocol::Rank => GROUPS * terms.train_seeds.unwrap_or(1),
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
