//! The engine that runs in this process: explicit forward and backward passes in f32 on the CPU.

mod adamw;
mod attention;
mod batch;
mod cache;
pub(crate) mod check;
pub(crate) mod checkpoint;
pub(crate) mod config;
mod decoder;
mod distil;
mod encoder;
mod generate;
mod kernels;
mod layer;
mod linear;
mod logits;
pub(crate) mod lora;
mod nearest;
mod norm;
pub(crate) mod parameter;
mod read;
mod stages;
mod swiglu;
#[cfg(test)]
mod tests;
mod train;
mod trunk;
pub(crate) mod weights;

use std::path::{Path, PathBuf};

use cache::Cache;
pub use cache::CacheSettings;
use check::{check_example, check_finite, students};
use checkpoint::Targets;
pub use config::Architecture;
use decoder::Decoder;
use distil::Teacher;
pub use encoder::EncoderShape;
pub(crate) use encoder::Pooling;
use encoder::{Encoder, is_encoder};
use generate::{Dialogues, Generator};
pub use kernels::{kernel_name, peak_flops};
use lora::Start;
pub use nearest::nearest;
use parameter::Trainable;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use read::Reader;
use stages::Stages;
use trunk::Trunk;
use weights::Weights;
pub use weights::weights_sha256;

use crate::{
    Completion, Decoding, Engine, Error, Example, Job, Model, Objective, OnProgress, Request,
    Stops, TrainingLog, Tuning,
};

/// The native engine for the model in `folder`, be it a decoder or an encoder.
///
/// Adapters will name `name` as their base. With `cache` comes the model's [`weights_sha256`].
pub fn load(
    name: &str,
    folder: &Path,
    tuning: Tuning,
    cache: Option<(CacheSettings, &str)>,
) -> Result<Box<dyn Engine + Send + Sync>, Error> {
    if is_encoder(folder)? {
        return Ok(Box::new(Encoder::load(folder, &tuning)?));
    }
    let native = Native::load(name, folder, tuning)?;
    Ok(Box::new(match cache {
        Some((settings, weights)) => native.cached(settings, weights)?,
        None => native,
    }))
}

pub struct Native {
    name: String,
    folder: PathBuf,
    base: Decoder,
    tuning: Tuning,
    trunk: Trunk,
}

impl Native {
    /// Part of every trial's and cache entry's key. Raise it whenever results change.
    pub const ID: &str = "native-1";

    /// Loads the model in `folder`. Adapters will name `name` as their base.
    pub fn load(name: &str, folder: &Path, tuning: Tuning) -> Result<Self, Error> {
        let base = Decoder::load(folder)?;
        let depth = match &tuning {
            Tuning::Full {} => 0,
            Tuning::Lora(lora) => {
                let lowest = lora.layers.among(base.shape.layers)?.first().copied();
                lowest.filter(|_| lora.rank > 0 && !lora.modules.is_empty()).ok_or_else(|| {
                    Error::Invalid("LoRA needs a rank above 0, a layer and a module".into())
                })?
            }
        };
        let trunk = Trunk { depth, cache: None };
        Ok(Self { name: name.to_owned(), folder: folder.to_owned(), base, tuning, trunk })
    }

    /// Keeps the frozen lower layers' outputs on disk, and a teacher's. `weights` is the model's
    /// [`weights_sha256`].
    pub fn cached(mut self, settings: CacheSettings, weights: &str) -> Result<Self, Error> {
        if settings.max_bytes > 0 {
            let (kernel, shape, depth) =
                (kernels::kernel_name(), &self.base.shape, self.trunk.depth);
            let identity = format!("{} {kernel} {weights} {shape:?} {depth}", Self::ID);
            self.trunk.cache = Some(Cache::open(settings, &identity)?);
        }
        Ok(self)
    }

    /// The model with the tuning's weights trainable, from a checkpoint or else from `seed`.
    fn trainable(&self, checkpoint: Option<&Path>, seed: u64) -> Result<Decoder, Error> {
        let mut model = self.base.clone();
        match (&self.tuning, checkpoint) {
            (Tuning::Lora(lora), Some(folder)) => {
                let saved = Weights::of_file(&folder.join(checkpoint::ADAPTER_FILE))?;
                model.adapt(lora, Start::Saved(&saved))?;
            }
            (Tuning::Lora(lora), None) => {
                model.adapt(lora, Start::Seeded(Box::new(ChaCha8Rng::seed_from_u64(seed))))?;
            }
            (Tuning::Full {}, _) => {
                model = checkpoint.map_or(Ok(model), Decoder::load)?;
                model.unfreeze();
            }
        }
        Ok(model)
    }
}

impl Engine for Native {
    fn train(&self, job: &Job, out: &Path, progress: OnProgress) -> Result<TrainingLog, Error> {
        let students = students(&self.base.shape, &job.objective)?;
        let mut model = self.trainable(job.start.as_deref(), job.seed)?;
        let (trunk, optimizer, stages) = (&self.trunk, &job.optimizer, Stages::new(progress));
        let frozen = trunk.depth as f64 / self.base.shape.layers as f64;
        let inputs = students.into_iter().map(Example::input);
        trunk.prepare(&self.base, inputs, &stages.next(frozen / 2.0));
        let log = match &job.objective {
            Objective::CrossEntropy(steps) => {
                let add = |model: &mut _, step: &_| train::add_gradients(model, trunk, step);
                train::train(&mut model, steps, optimizer, &stages.next(1.0), add)?
            }
            Objective::Distillation(steps) => {
                let cache = trunk.cache.as_ref();
                let teacher = Teacher::read(&self.base, steps, cache, &stages.next(0.3))?;
                let add = |model: &mut _, step: &_| teacher.add_gradients(model, trunk, step);
                train::train(&mut model, steps, optimizer, &stages.next(1.0), add)?
            }
            Objective::Contrastive(_) => {
                return Err(Error::Invalid(
                    "the native engine trains only BERT encoders with the contrastive loss. Choose \
                     one, such as sentence-transformers/all-MiniLM-L6-v2"
                        .into(),
                ));
            }
        };
        fs_err::create_dir_all(out)?;
        match &self.tuning {
            Tuning::Lora(lora) => {
                let targets = Targets {
                    list: "layers".into(),
                    layers: lora.layers.among(model.shape.layers)?,
                    modules: lora.modules.iter().map(|module| module.path().1).collect(),
                };
                checkpoint::save_adapter(
                    &model.trained_tensors(),
                    lora,
                    &targets,
                    &self.name,
                    out,
                )?;
            }
            Tuning::Full {} => checkpoint::save_model(model.trained_tensors(), &self.folder, out)?,
        }
        Ok(log)
    }

    fn open(&self, checkpoint: Option<&Path>) -> Result<Box<dyn Model + '_>, Error> {
        let mut model = match (&self.tuning, checkpoint) {
            (_, None) => self.base.clone(),
            (Tuning::Full {}, Some(folder)) => Decoder::load(folder)?,
            (Tuning::Lora(_), Some(_)) => self.trainable(checkpoint, 0)?,
        };
        model.merge();
        Ok(Box::new(Opened { model, trunk: &self.trunk, dialogues: Dialogues::new() }))
    }
}

struct Opened<'a> {
    model: Decoder,
    trunk: &'a Trunk,
    dialogues: Dialogues,
}

impl Model for Opened<'_> {
    fn log_probs(
        &mut self,
        examples: &[Example],
        progress: OnProgress,
    ) -> Result<Vec<Vec<f32>>, Error> {
        examples.iter().try_for_each(|example| check_example(&self.model.shape, example))?;
        Reader { model: &self.model, trunk: self.trunk }.log_probs(examples, progress)
    }

    fn embed(&mut self, texts: &[Vec<u32>], progress: OnProgress) -> Result<Vec<Vec<f32>>, Error> {
        texts.iter().try_for_each(|text| self.model.shape.limits().check(text))?;
        Reader { model: &self.model, trunk: self.trunk }.embed(texts, progress)
    }

    fn generate(
        &mut self,
        requests: &[Request],
        decoding: &Decoding,
        stops: &Stops,
        progress: OnProgress,
    ) -> Result<Vec<Completion>, Error> {
        for Request { prompt, draft, .. } in requests {
            if prompt.is_empty() {
                return Err(Error::Invalid("a prompt has no token".into()));
            }
            self.model.shape.limits().check(&[prompt.as_slice(), draft].concat())?;
        }
        let generator = Generator { model: &self.model, trunk: self.trunk, decoding, stops };
        let completions = generator.generate(requests, &mut self.dialogues, progress)?;
        completions.iter().try_for_each(|completion| check_finite(&completion.draft_log_probs))?;
        Ok(completions)
    }
}
