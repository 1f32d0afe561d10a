//! Finds a model, and loads it when it is first needed.

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use datapalate_engine::{CacheSettings, Engine, Native, Tuning};
use datapalate_render::Renderer;
use datapalate_tasks::{Loss, Recipe, Spec, kind_named, sha256};

use crate::{Error, Lab, locked};

pub fn config(recipe: &Recipe) -> Result<PathBuf, Error> {
    Ok(datapalate_hub::model_file(&recipe.model, recipe.revision.as_deref(), "config.json")?)
}

pub fn is_encoder(spec: &Spec) -> Result<bool, Error> {
    Ok(kind_named(&spec.kind)?.losses().contains(&Loss::Contrastive))
}

pub fn renderer(spec: &Spec) -> Result<Renderer, Error> {
    let recipe = &spec.recipe;
    let folder = datapalate_hub::tokenizer_dir(&recipe.model, recipe.revision.as_deref())?;
    let load = if is_encoder(spec)? { Renderer::load_encoder } else { Renderer::load };
    Ok(load(&folder, recipe.rendering())?)
}

/// A model's files, and its engine once a result is wanted that the store does not have.
pub struct Weights {
    pub folder: PathBuf,
    pub sha256: String,
    pub config_sha256: String,
    name: String,
    tuning: Tuning,
    cache: Option<CacheSettings>,
    engine: OnceLock<Box<dyn Engine + Send + Sync>>,
    loading: Mutex<()>,
}

impl Weights {
    pub fn find(
        lab: &Lab,
        name: &str,
        revision: Option<&str>,
        tuning: Tuning,
    ) -> Result<Self, Error> {
        let downloading = |file: &str| lab.progress.note(&format!("Downloading {file} of {name}"));
        let folder = datapalate_hub::model_dir(name, revision, &downloading)?;
        Ok(Self {
            sha256: datapalate_engine::weights_sha256(&folder)?,
            config_sha256: sha256(fs_err::read(folder.join("config.json"))?),
            folder,
            name: name.to_owned(),
            tuning,
            cache: lab.cache.clone(),
            engine: OnceLock::new(),
            loading: Mutex::default(),
        })
    }

    pub fn of_recipe(lab: &Lab, recipe: &Recipe) -> Result<Self, Error> {
        let weights =
            Self::find(lab, &recipe.model, recipe.revision.as_deref(), recipe.tuning.clone())?;
        match &recipe.weights_sha256 {
            Some(locked) if *locked != weights.sha256 => Err(Error::Input(format!(
                "the weights in {} have the hash {}, but the recipe is locked to {locked}. Download \
                 them again or, to use other weights, change `recipe.weights_sha256` and raise the \
                 task's version",
                weights.folder.display(),
                weights.sha256
            ))),
            _ => Ok(weights),
        }
    }

    /// Covers the sentence-transformers settings, which decide how an encoder's outputs are pooled.
    pub fn pooling_sha256(&self) -> Option<String> {
        let files = ["modules.json", "1_Pooling/config.json", "sentence_bert_config.json"];
        let found: Vec<Vec<u8>> =
            files.iter().filter_map(|file| fs_err::read(self.folder.join(file)).ok()).collect();
        (!found.is_empty()).then(|| sha256(found.concat()))
    }

    /// All that a forward pass of the untrained model depends on, but its tokens.
    pub fn identity(&self) -> String {
        format!("{} {} {} {:?}", Native::ID, self.sha256, self.config_sha256, self.pooling_sha256())
    }

    pub fn engine(&self) -> Result<&dyn Engine, Error> {
        let _one_at_a_time = locked(&self.loading);
        if let Some(engine) = self.engine.get() {
            return Ok(engine.as_ref());
        }
        let cache = self.cache.clone().map(|cache| (cache, self.sha256.as_str()));
        let engine = datapalate_engine::load(&self.name, &self.folder, self.tuning.clone(), cache)?;
        Ok(self.engine.get_or_init(|| engine).as_ref())
    }
}
