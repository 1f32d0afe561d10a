//! One task, set up for trials.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use datapalate_data::ColumnMap;

use datapalate_tasks::{
    EngineName, Metric, Recipe, Reference, Row, Spec, Split, Task, jsonl, read_rows, sha256,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cost::{Cost, Size};
use crate::examiner::external;
use crate::model::Weights;
use crate::scorer::Scorer;
use crate::scores::Scales;
use crate::search::WordIndex;
use crate::view::Helpers;
use crate::{Checker, Dataset, Error, Generation, Lab, Site};

pub struct Bench<'a> {
    pub lab: &'a Lab,
    pub task: Task,
    pub checker: Checker,
    pub conditions: Conditions,
    pub(crate) site: Site,
    pub(crate) cost: Cost,
    /// The hash of each split's stored items, and their size.
    pub(crate) splits: BTreeMap<Split, (String, Size)>,
    /// The splits that this process has evaluated, and so has cached the trunk for.
    pub(crate) warm: Mutex<BTreeSet<Split>>,
    /// The second stage's rows.
    pub(crate) fine_tuning: Option<Dataset>,
    pub(crate) weights: Weights,
    pub(crate) helpers: Helpers,
    pub(crate) scorer: Scorer,
    /// Of the corpus, built by the first search.
    pub(crate) word_index: OnceLock<WordIndex>,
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

impl Conditions {
    /// What an evaluation of these items is stored under. A server changes it, and no training.
    pub fn items_key(&self, items: &str, repeat: usize) -> String {
        let server = &self.engine[self.trainer().len()..];
        if repeat == 0 { format!("{items}{server}") } else { format!("{items}{server}/{repeat}") }
    }

    /// The engine that trained, without the server that may have generated.
    pub fn trainer(&self) -> &str {
        self.engine.split('+').next().unwrap_or_default()
    }
}

impl Lab {
    /// With every trial in this process.
    pub fn bench(&self, task: Task) -> Result<Bench<'_>, Error> {
        self.bench_at(task, Site::default())
    }

    pub fn bench_at(&self, task: Task, site: Site) -> Result<Bench<'_>, Error> {
        let (spec, kind) = (&task.spec, task.kind);
        let cost = Cost::of(spec)?;
        let weights = Weights::of_recipe(self, spec, &site)?;
        let checker = Checker::new(spec)?;

        // The weights' hash names the model, wherever it lies and whatever it is called.
        let settings = Recipe {
            model: String::new(),
            revision: None,
            weights_sha256: Some(weights.sha256.clone()),
            // The engine has its own place in a trial's key.
            engine: EngineName::default(),
            gradient_checkpointing: false,
            long_rows: Default::default(),
            ..spec.recipe.clone()
        };
        let mut recipe = json!({
            "kind": kind.name(),
            "settings": settings,
            "config_sha256": weights.config_sha256,
            "rendering": checker.renderer.fingerprint(),
            "scoring": [kind.scoring_version(), spec.scoring.fingerprint()],
        });
        if !task.rows.documents.is_empty() {
            recipe["pooling_sha256"] = json!(weights.pooling_sha256());
            recipe["documents_sha256"] =
                json!(self.store.put_file(jsonl(kind, &task.rows.documents).as_bytes())?);
        }
        let fine_tuning = (!task.rows.fine_tuning.is_empty())
            .then(|| checker.dataset(task.rows.fine_tuning.clone()))
            .transpose()?;
        if let Some(fixed) = &fine_tuning {
            recipe["fine_tuning_sha256"] = json!(fixed.sha256);
        }
        if let Some(evaluator) = &spec.evaluator {
            recipe["evaluator"] = external::identity(evaluator, &spec.scoring)?;
        }
        let recipe_fingerprint = sha256(recipe.to_string());
        self.store.put_recipe(&recipe_fingerprint, &recipe)?;
        let training = training_part(recipe);
        for (other, recipe) in self.store.recipes()? {
            if other != recipe_fingerprint && training_part(recipe) == training {
                self.store.share_trainings(&other, &recipe_fingerprint)?;
            }
        }

        let mut splits = BTreeMap::new();
        for split in task.splits() {
            if Scales::new(&task).of(&[split])?.is_none() {
                return Err(Error::Input(format!(
                    "the items of the {} split have only one source, too few for an interval; add \
                     items, or give them other groups",
                    split.name()
                )));
            }
            let question = |(at, item)| {
                kind.question(&checker.renderer, item, &spec.scoring).map_err(|cause| {
                    Error::Input(format!(
                        "item {} of the {} split cannot be scored: {cause}",
                        at + 1,
                        split.name()
                    ))
                })
            };
            // An evaluator puts its own questions.
            let own = if spec.evaluator.is_some() { &[] } else { task.split(split) };
            let questions: Vec<_> =
                own.par_iter().enumerate().map(question).collect::<Result<_, _>>()?;
            let items = self.store.put_file(jsonl(kind, task.split(split)).as_bytes())?;
            let mut size = Size::of_questions(&questions);
            size.tokens += Size::of_documents(task.split(split), &task.rows.documents);
            size.tokens += (task.split(split).len() - own.len()) * spec.recipe.max_tokens;
            splits.insert(split, (items, size));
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
                engine: weights.engine_id().to_owned() + &server_id(&task, &site)?,
            },
            scorer: Scorer::of(spec, &site, self.store.folder()),
            site,
            cost,
            task,
            checker,
            splits,
            warm: Mutex::default(),
            fine_tuning,
            weights,
            helpers: Helpers::default(),
            word_index: OnceLock::new(),
        })
    }
}

/// A stored recipe without what only evaluation reads. Recipes that agree in this train alike.
fn training_part(mut recipe: Value) -> Value {
    for key in ["scoring", "evaluator", "documents_sha256"] {
        recipe[key] = Value::Null;
    }
    recipe["settings"]["decoding"] = Value::Null;
    recipe
}

/// Whether the model is questioned through a server, and not through the engine.
pub(crate) fn is_served(spec: &Spec, site: &Site) -> bool {
    match &spec.evaluator {
        Some(evaluator) => evaluator.needs_server(),
        None => {
            site.generation == Some(Generation::Server)
                && spec.kind().is_ok_and(|kind| kind.generates(&spec.scoring))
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

impl Bench<'_> {
    /// Whether [`Bench::estimate`] is in seconds of this machine's, and not only in proportion.
    pub(crate) fn is_timed(&self) -> bool {
        let spec = &self.task.spec;
        let is_ours = spec.recipe.engine == EngineName::Native && spec.evaluator.is_none();
        is_ours && !self.site.is_slurm() && !is_served(&self.task.spec, &self.site)
    }

    pub fn dataset<'r>(&self, rows: impl IntoIterator<Item = &'r Row>) -> Result<Dataset, Error> {
        self.checker.dataset(rows.into_iter().cloned().collect())
    }

    /// A reference dataset, or nothing if the task has no rows for it.
    pub(crate) fn reference(
        &self,
        reference: Reference,
        seed: u64,
    ) -> Result<Option<Dataset>, Error> {
        let rows = self.task.reference(reference, seed);
        (!rows.is_empty()).then(|| self.checker.dataset(rows)).transpose()
    }

    pub(crate) fn stored_dataset(&self, hash: &str) -> Result<Dataset, Error> {
        self.dataset_at(&self.lab.store.file(hash)?)
    }

    pub(crate) fn dataset_at(&self, path: &Path) -> Result<Dataset, Error> {
        self.checker.dataset(read_rows(
            self.task.kind,
            &path.to_string_lossy(),
            &ColumnMap::default(),
        )?)
    }
}
