//! One task, set up for trials.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Mutex;

use datapalate_data::ColumnMap;
use datapalate_engine::{Device, Precision};
use datapalate_records::{Conditions, Error, Generation, LockedRecipe, Site, Slices};
use datapalate_tasks::{
    Checker, Dataset, EngineName, Recipe, Role, Spec, Split, Task, Test, jsonl, model, read_rows,
    sha256,
};
use rayon::prelude::*;
use serde_json::json;

use crate::cost::{Cost, Size};
use crate::rescoring::Rescoring;
use crate::{Lab, Weights, arithmetic, confined, harness};

pub struct Bench {
    pub lab: Lab,
    pub task: Task,
    pub checker: Checker,
    pub conditions: Conditions,
    pub site: Site,
    pub cost: Cost,
    pub weights: Weights,
    /// [`LockedRecipe::training_fingerprint`].
    pub(crate) training: String,
    /// The hash of each split's stored items, and their size.
    pub(crate) splits: BTreeMap<Split, (String, Size)>,
    /// The splits that this process has evaluated, and so has cached the trunk for.
    pub(crate) warm: Mutex<BTreeSet<Split>>,
    /// The second stage's rows.
    pub(crate) fine_tuning: Option<Dataset>,
    /// [`datapalate_tasks::TaskFiles::classes`].
    pub(crate) classes: Vec<String>,
    pub(crate) rescoring: Rescoring,
}

impl Lab {
    /// Finds the model, and refuses whatever can be known to fail before any training.
    pub fn bench(&self, task: Task, site: Site) -> Result<Bench, Error> {
        self.bench_for(task, site, None)
    }

    /// The same, to go on with work that was begun under `begun`, in its arithmetic if possible.
    pub fn bench_for(
        &self,
        task: Task,
        site: Site,
        begun: Option<&Conditions>,
    ) -> Result<Bench, Error> {
        let spec = &task.spec;
        let site = suited(Site { program: site.program.or(self.program.clone()), ..site }, spec);
        if site.is_slurm() && site.program.is_none() {
            return Err(Error::Input("jobs on Slurm run the `datapalate` command; name it as `program` in the config file".into()));
        }
        spec.evaluator.iter().try_for_each(|evaluator| confined::check(evaluator, &site))?;
        let cost = Cost::of(spec)?;
        let weights = Weights::of_recipe(self, spec, &site)?;
        let checker = Checker::new(spec)?;
        let fine_tuning = (!task.rows.fine_tuning.is_empty())
            .then(|| checker.dataset(task.rows.fine_tuning.clone()))
            .transpose()?;
        let recipe = self.lock(&task, &weights, &checker, fine_tuning.as_ref())?;
        let used = self.store.engines(&recipe.training_fingerprint())?;
        let arithmetic =
            arithmetic::chosen(&spec.recipe, &site, begun.map(Conditions::trainer), &used);
        let (weights, cost) = (weights.computing_in(arithmetic), cost.computing_in(arithmetic));
        let mut splits = BTreeMap::new();
        for split in task.splits() {
            let size = size_of_split(&task, &checker, split)?;
            let items = self.store.put_file(jsonl(task.kind, task.split(split)).as_bytes())?;
            splits.insert(split, (items, size));
        }
        checker.refuse_unreadable_replies(spec, &task.rows.target)?;
        Ok(Bench {
            lab: self.clone(),
            conditions: Conditions {
                task: spec.name.clone(),
                kind: spec.kind.clone(),
                metric: spec.scoring.metric,
                task_version: spec.version,
                task_fingerprint: task.fingerprint(),
                data_seed: task.data_seed,
                model: spec.recipe.model.clone(),
                recipe_fingerprint: recipe.fingerprint(),
                engine: weights.engine_id() + &server_id(&task, &site)?,
            },
            training: recipe.training_fingerprint(),
            rescoring: Rescoring::of(spec, &site, self.store.folder()),
            classes: task.rows.classes(),
            site,
            cost,
            task,
            checker,
            splits,
            warm: Mutex::default(),
            fine_tuning,
            weights,
        })
    }

    /// Gathers and stores all that training and scoring depend on.
    fn lock(
        &self,
        Task { spec, kind, rows, .. }: &Task,
        weights: &Weights,
        checker: &Checker,
        fine_tuning: Option<&Dataset>,
    ) -> Result<LockedRecipe, Error> {
        // The weights' hash names the model, wherever it lies and whatever it is called.
        let settings = Recipe {
            model: String::new(),
            revision: None,
            weights_sha256: Some(weights.sha256.clone()),
            // The engine has its own place in a trial's key, and with it the native one's arithmetic.
            engine: EngineName::default(),
            precision: match (spec.recipe.engine, spec.recipe.precision) {
                (EngineName::Torch, Precision::Bf16) => Precision::Bf16,
                _ => Precision::default(),
            },
            gradient_checkpointing: false,
            needs_gpu: false,
            long_rows: Default::default(),
            ..spec.recipe.clone()
        };
        let mut recipe = json!({
            "kind": kind.info().name,
            "settings": settings,
            "config_sha256": weights.config_sha256,
            "rendering": checker.renderer.fingerprint(),
            "scoring": [kind.info().scoring_version, spec.scoring.fingerprint()],
        });
        if !rows.documents.is_empty() {
            recipe["pooling_sha256"] = json!(weights.pooling_sha256());
            recipe["documents_sha256"] =
                json!(self.store.put_file(jsonl(*kind, &rows.documents).as_bytes())?);
        }
        if let classes @ [_, ..] = rows.classes().as_slice() {
            recipe["pooling_sha256"] = json!(weights.pooling_sha256());
            recipe["classes"] = json!(classes);
        }
        if let Some(fixed) = fine_tuning {
            recipe["fine_tuning_sha256"] = json!(fixed.sha256);
        }
        if let Some(evaluator) = &spec.evaluator {
            recipe["evaluator"] = harness::identity(evaluator, &spec.scoring)?;
        }
        let recipe = LockedRecipe(recipe);
        self.store.put_recipe(&recipe)?;
        Ok(recipe)
    }
}

/// An error says why the split cannot be scored.
fn size_of_split(task: &Task, checker: &Checker, split: Split) -> Result<Size, Error> {
    let (spec, items, name) = (&task.spec, task.split(split), split.name());
    if Slices::new(task).of(&[split])?.is_none() {
        return Err(Error::Input(format!(
            "the items of the {name} split have only one source, too few for an interval; add \
             items, or give them other groups"
        )));
    }
    // A classifier reads an item as it reads a row, and would cut it as silently.
    if task.kind.info().test == Test::Classes {
        checker.refuse_long(&[(&format!("{name} split"), items)])?;
    }
    let question = |(at, item)| {
        task.kind.question(&checker.renderer, item, &spec.scoring).map_err(|cause| {
            Error::Input(format!("item {} of the {name} split cannot be scored: {cause}", at + 1))
        })
    };
    // An evaluator puts its own questions.
    let asked = if spec.evaluator.is_some() { &[] } else { items };
    let questions: Vec<_> = asked.par_iter().enumerate().map(question).collect::<Result<_, _>>()?;
    let mut size = Size::of_questions(&questions);
    size.tokens += Size::of_documents(items, &task.rows.documents);
    size.tokens += (items.len() - asked.len()) * spec.recipe.max_tokens;
    Ok(size)
}

/// With a GPU, if the recipe or vLLM needs one.
fn suited(site: Site, spec: &Spec) -> Site {
    let serves_with_vllm = is_served(spec, &site) && site.server.is_none();
    let wants_gpu = site.device == Some(Device::Gpu) || serves_with_vllm;
    if wants_gpu || model::needs_gpu(&spec.recipe) { site.with_gpu() } else { site }
}

/// Whether the model is questioned through a server, and not through the engine.
pub fn is_served(spec: &Spec, site: &Site) -> bool {
    match &spec.evaluator {
        Some(evaluator) => evaluator.needs_server(),
        None => {
            site.generation == Some(Generation::Server)
                && spec.kind().is_ok_and(|kind| kind.info().generates(&spec.scoring))
        }
    }
}

/// Empty if no server is used. A server's program and its arguments can each change its answers.
fn server_id(task: &Task, site: &Site) -> Result<String, Error> {
    Ok(if is_served(&task.spec, site) {
        format!("+server-{:.8}", sha256(site.server()?.join(" ")))
    } else {
        String::new()
    })
}

impl Bench {
    /// Whether [`Bench::estimate`] is in seconds of this machine's, and not only in proportion.
    pub fn is_timed(&self) -> bool {
        let spec = &self.task.spec;
        let is_ours = spec.recipe.engine == EngineName::Native && spec.evaluator.is_none();
        is_ours && !self.site.is_slurm() && !is_served(&self.task.spec, &self.site)
    }

    /// The hash of the split's stored items, if the task has that split.
    pub fn items_sha256(&self, split: Split) -> Option<&str> {
        self.splits.get(&split).map(|(hash, _)| hash.as_str())
    }

    /// Whether results under the same conditions may have been scored in another way.
    pub fn scorer_may_change(&self) -> bool {
        self.rescoring.may_change()
    }

    pub fn stored_dataset(&self, hash: &str) -> Result<Dataset, Error> {
        self.dataset_at(&self.lab.store.file(hash)?)
    }

    pub(crate) fn dataset_at(&self, path: &Path) -> Result<Dataset, Error> {
        let (path, map) = (path.to_string_lossy(), ColumnMap::default());
        Ok(self.checker.dataset(read_rows(self.task.kind, Role::Dataset, &path, &map)?)?)
    }
}
