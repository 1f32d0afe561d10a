//! Finds a model, and loads it when it is first needed.

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use datapalate_engine::{
    Arithmetic, CacheSettings, Engine, Precision, Torch, TorchSettings, Tuning,
};
use datapalate_hub::Hub;
use datapalate_records::{Error, Site};
use datapalate_tasks::{EngineName, Spec, model, sha256};

use crate::{Lab, locked};

pub fn torch_settings(spec: &Spec, site: &Site) -> Result<TorchSettings, Error> {
    Ok(TorchSettings {
        python: site.python().to_owned(),
        device: site.device,
        processes: site.processes(),
        batch: spec.recipe.batch,
        precision: if spec.recipe.precision == Precision::Bf16 {
            Precision::Bf16
        } else {
            Precision::F32
        },
        gradient_checkpointing: spec.recipe.gradient_checkpointing,
        trust_remote_code: site.trust_remote_code == Some(true),
        is_encoder: model::is_encoder(spec.kind()?.info(), &spec.recipe),
    })
}

/// A model's files, and its engine once a result is wanted that the store does not have.
pub struct Weights {
    pub folder: PathBuf,
    pub sha256: String,
    pub config_sha256: String,
    name: String,
    tuning: Tuning,
    cache: Option<CacheSettings>,
    /// Absent for the native engine.
    torch: Option<TorchSettings>,
    /// Of the native engine.
    arithmetic: Arithmetic,
    engine: OnceLock<Box<dyn Engine + Send + Sync>>,
    loading: Mutex<()>,
}

impl Weights {
    pub fn find(
        lab: &Lab,
        name: &str,
        revision: Option<&str>,
        tuning: Tuning,
        torch: Option<TorchSettings>,
    ) -> Result<Self, Error> {
        let downloading = |file: &str| lab.progress.note(&format!("Downloading {file} of {name}"));
        let find = if torch.is_some() { Hub::transformers_dir } else { Hub::model_dir };
        let folder = find(&Hub::from_env(), name, revision, &downloading)?;
        Ok(Self {
            sha256: datapalate_engine::weights_sha256(&folder)?,
            config_sha256: sha256(fs_err::read(folder.join("config.json"))?),
            folder,
            name: name.to_owned(),
            tuning,
            cache: lab.cache.clone(),
            torch,
            arithmetic: Arithmetic::F32,
            engine: OnceLock::new(),
            loading: Mutex::default(),
        })
    }

    pub fn of_recipe(lab: &Lab, spec: &Spec, site: &Site) -> Result<Self, Error> {
        let recipe = &spec.recipe;
        let torch =
            (recipe.engine == EngineName::Torch).then(|| torch_settings(spec, site)).transpose()?;
        let weights = Self::find(
            lab,
            &recipe.model,
            recipe.revision.as_deref(),
            recipe.tuning.clone(),
            torch,
        )?;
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

    /// Before the engine is first needed.
    pub(crate) fn computing_in(self, arithmetic: Arithmetic) -> Self {
        Self { arithmetic, ..self }
    }

    /// Of the weights' files.
    pub(crate) fn bytes(&self) -> Result<u64, Error> {
        let mut bytes = 0;
        for entry in fs_err::read_dir(&self.folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|ending| ending == "safetensors") {
                bytes += fs_err::metadata(path)?.len();
            }
        }
        Ok(bytes)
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
        let precision = self.torch.as_ref().map(|torch| format!(" {:?}", torch.precision));
        let Self { sha256, config_sha256, .. } = self;
        format!(
            "{} {sha256} {config_sha256} {:?}{}",
            self.engine_id(),
            self.pooling_sha256(),
            precision.unwrap_or_default()
        )
    }

    pub fn engine_id(&self) -> String {
        if self.torch.is_some() { Torch::ID.into() } else { self.arithmetic.engine_id() }
    }

    pub fn in_torch(&self, settings: TorchSettings) -> Result<Torch, Error> {
        Ok(Torch::new(&self.name, &self.folder, self.tuning.clone(), settings)?)
    }

    pub fn engine(&self) -> Result<&dyn Engine, Error> {
        let _one_at_a_time = locked(&self.loading);
        if let Some(engine) = self.engine.get() {
            return Ok(engine.as_ref());
        }
        let cache = self.cache.clone().map(|cache| (cache, self.sha256.as_str()));
        let engine = match &self.torch {
            Some(settings) => Box::new(self.in_torch(settings.clone())?),
            None => datapalate_engine::load(
                &self.name,
                &self.folder,
                self.tuning.clone(),
                self.arithmetic,
                cache,
            )?,
        };
        Ok(self.engine.get_or_init(|| engine).as_ref())
    }
}
