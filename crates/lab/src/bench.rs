//! One task, set up for trials.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use datapalate_data::ColumnMap;
use datapalate_engine::{Engine, Native};
use datapalate_tasks::{Metric, Recipe, Row, Split, Task, jsonl, read_rows, sha256};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::cost::{Cost, Size};
use crate::{Checker, Dataset, Error, Lab, model};

pub struct Bench<'a> {
    pub lab: &'a Lab,
    pub task: Task,
    pub checker: Checker,
    pub conditions: Conditions,
    pub(crate) cost: Cost,
    /// The hash of each split's stored items, and their size.
    pub(crate) splits: BTreeMap<Split, (String, Size)>,
    /// The splits that this process has evaluated, and so has cached the trunk for.
    pub(crate) warm: RefCell<BTreeSet<Split>>,
    model_folder: PathBuf,
    weights_sha256: String,
    /// Loaded by the first trial that the store does not have.
    engine: OnceCell<Box<dyn Engine>>,
}

/// What a result holds for. Results are pooled only where all of this is equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    pub task: String,
    pub kind: String,
    pub metric: Option<Metric>,
    pub task_version: u32,
    pub task_fingerprint: String,
    pub data_seed: u64,
    pub model: String,
    pub recipe_fingerprint: String,
    pub engine: String,
}

impl Lab {
    pub fn bench(&self, task: Task) -> Result<Bench<'_>, Error> {
        let (spec, kind) = (&task.spec, task.kind);
        let architecture = model::architecture(&spec.recipe)?;
        let (model_folder, weights_sha256) = model::weights(&spec.recipe, &self.progress)?;
        let checker = Checker::new(spec)?;

        // The weights' hash names the model, wherever it lies and whatever it is called.
        let settings = Recipe {
            model: String::new(),
            revision: None,
            weights_sha256: Some(weights_sha256.clone()),
            ..spec.recipe.clone()
        };
        let recipe = json!({
            "kind": kind.name(),
            "settings": settings,
            "config_sha256": sha256(fs_err::read(model_folder.join("config.json"))?),
            "rendering": checker.renderer.fingerprint(),
            "scoring": [kind.scoring_version(), spec.scoring.fingerprint()],
        });
        let recipe_fingerprint = sha256(recipe.to_string());
        self.store.put_recipe(&recipe_fingerprint, &recipe)?;

        let mut splits = BTreeMap::new();
        for split in task.splits() {
            let question = |(at, item)| {
                kind.question(&checker.renderer, item, &spec.scoring).map_err(|cause| {
                    Error::Input(format!(
                        "item {} of the {} split cannot be scored: {cause}",
                        at + 1,
                        split.name()
                    ))
                })
            };
            let questions: Vec<_> =
                task.split(split).par_iter().enumerate().map(question).collect::<Result<_, _>>()?;
            let items = self.store.put_file(jsonl(kind, task.split(split)).as_bytes())?;
            splits.insert(split, (items, Size::of_questions(&questions)));
        }
        Ok(Bench {
            lab: self,
            conditions: Conditions {
                task: spec.name.clone(),
                kind: spec.kind.clone(),
                metric: spec.scoring.metric,
                task_version: spec.version,
                task_fingerprint: task.fingerprint(),
                data_seed: task.data_seed,
                model: spec.recipe.model.clone(),
                recipe_fingerprint,
                engine: Native::ID.into(),
            },
            cost: Cost::new(&architecture, spec)?,
            task,
            checker,
            splits,
            warm: RefCell::default(),
            model_folder,
            weights_sha256,
            engine: OnceCell::new(),
        })
    }
}

impl Bench<'_> {
    pub(crate) fn engine(&self) -> Result<&dyn Engine, Error> {
        if let Some(engine) = self.engine.get() {
            return Ok(engine.as_ref());
        }
        let recipe = &self.task.spec.recipe;
        let mut native = Native::load(&recipe.model, &self.model_folder, recipe.tuning.clone())?;
        if let Some(cache) = &self.lab.cache {
            native = native.cached(cache.clone(), &self.weights_sha256)?;
        }
        Ok(self.engine.get_or_init(|| Box::new(native)).as_ref())
    }

    pub fn dataset<'r>(&self, rows: impl IntoIterator<Item = &'r Row>) -> Result<Dataset, Error> {
        self.checker.dataset(rows.into_iter().cloned().collect())
    }

    /// A reference dataset, or nothing if the task has no rows for it.
    pub(crate) fn reference(&self, rows: Vec<&Row>) -> Result<Option<Dataset>, Error> {
        (!rows.is_empty()).then(|| self.dataset(rows)).transpose()
    }

    pub(crate) fn stored_dataset(&self, hash: &str) -> Result<Dataset, Error> {
        let path = self.lab.store.file(hash)?.display().to_string();
        self.checker.dataset(read_rows(self.task.kind, &path, &ColumnMap::default())?)
    }
}
