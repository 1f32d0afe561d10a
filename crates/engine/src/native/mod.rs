//! The engine that runs in this process: explicit forward and backward passes on the CPU.

mod adamw;
mod arithmetic;
mod attention;
mod batch;
mod cache;
pub(crate) mod check;
pub(crate) mod checkpoint;
mod classifier;
pub(crate) mod config;
mod decoder;
mod distil;
mod encoder;
mod generate;
mod kernels;
mod last_token;
mod layer;
mod linear;
mod logits;
pub(crate) mod lora;
mod nearest;
mod norm;
pub(crate) mod parameter;
pub(crate) mod probe;
mod read;
mod regression;
mod stages;
mod swiglu;
#[cfg(test)]
mod tests;
mod train;
mod trunk;
pub(crate) mod weights;

use std::path::{Path, PathBuf};

pub use arithmetic::Arithmetic;
use cache::Cache;
pub use cache::CacheSettings;
use check::{check_example, check_finite, students};
use checkpoint::{ADAPTER_FILE, ADAPTER_SCORE, SCORE, Targets};
use classifier::Classifier;
pub use config::Architecture;
use decoder::Decoder;
use distil::Teacher;
use encoder::Encoder;
pub use encoder::EncoderShape;
pub(crate) use encoder::{Pooling, is_encoder, write_untrained};
use generate::{Dialogues, Generator};
pub use kernels::kernel_name;
use last_token::LastToken;
use linear::Linear;
use lora::Start;
pub use nearest::nearest;
use parameter::{NamedTensor, Trainable};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use read::Reader;
pub use regression::{Features, Fit, Regression};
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
    arithmetic: Arithmetic,
    cache: Option<(CacheSettings, &str)>,
) -> Result<Box<dyn Engine + Send + Sync>, Error> {
    if is_encoder(folder)? {
        return Ok(Box::new(Encoder::load(folder, &tuning, arithmetic.products)?));
    }
    let native = Native::load(name, folder, tuning, arithmetic)?;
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
    pub fn load(
        name: &str,
        folder: &Path,
        tuning: Tuning,
        arithmetic: Arithmetic,
    ) -> Result<Self, Error> {
        let base = Decoder::load(folder, arithmetic)?;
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
            let identity = format!(
                "{} {kernel} {weights} {shape:?} {depth}",
                self.base.arithmetic.engine_id()
            );
            self.trunk.cache = Some(Cache::open(settings, &identity)?);
        }
        Ok(self)
    }

    /// The model with the tuning's weights trainable, from a checkpoint or else from `seed`.
    fn trainable(&self, checkpoint: Option<&Path>, seed: u64) -> Result<Decoder, Error> {
        let mut model = self.base.clone();
        match (&self.tuning, checkpoint) {
            (Tuning::Lora(lora), Some(folder)) => {
                let saved = Weights::of_file(&folder.join(ADAPTER_FILE))?;
                model.adapt(lora, Start::Saved(&saved))?;
            }
            (Tuning::Lora(lora), None) => {
                model.adapt(lora, Start::Seeded(Box::new(ChaCha8Rng::seed_from_u64(seed))))?;
            }
            (Tuning::Full {}, _) => {
                model = checkpoint
                    .map_or(Ok(model), |folder| Decoder::load(folder, self.base.arithmetic))?;
                model.unfreeze();
            }
        }
        Ok(model)
    }

    fn head_name(&self) -> &'static str {
        if matches!(self.tuning, Tuning::Lora(_)) { ADAPTER_SCORE } else { SCORE }
    }

    /// `model` with the checkpoint's head, or else an empty one.
    fn classifier(
        &self,
        mut model: Decoder,
        checkpoint: Option<&Path>,
        classes: Vec<String>,
    ) -> Result<Classifier<LastToken<'_>>, Error> {
        let (name, width) = (self.head_name(), model.shape.width);
        let saved = match (checkpoint, &self.tuning) {
            (None, _) => None,
            (Some(folder), Tuning::Lora(_)) => Some(Weights::of_file(&folder.join(ADAPTER_FILE))?),
            (Some(folder), Tuning::Full {}) => Some(Weights::of_model(folder)?),
        };
        let read =
            |saved: Weights| saved.values(&format!("{name}.weight"), &[classes.len(), width]);
        let values = saved.map(read).transpose()?.unwrap_or_default();
        let head = Linear::trained(name, kernels::Matrix::new(values, width), None);
        model.drop_head();
        Ok(Classifier { backbone: LastToken { model, trunk: &self.trunk }, head, classes })
    }

    fn save(&self, tensors: Vec<NamedTensor>, out: &Path) -> Result<(), Error> {
        fs_err::create_dir_all(out)?;
        let Tuning::Lora(lora) = &self.tuning else {
            return checkpoint::save_model(tensors, &self.folder, out);
        };
        let targets = Targets {
            list: "layers".into(),
            layers: lora.layers.among(self.base.shape.layers)?,
            modules: lora.modules.iter().map(|module| module.path().1).collect(),
            excluded: Vec::new(),
        };
        checkpoint::save_adapter(&tensors, lora, &targets, &self.name, out)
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
            Objective::Classification { classes, steps } => {
                let mut model = self.classifier(model, job.start.as_deref(), classes.clone())?;
                let log = model.train(job, steps, (self.head_name(), false), progress)?;
                self.save(model.trained_tensors(), out)?;
                return checkpoint::save_classes(classes, out).map(|()| log);
            }
            Objective::Contrastive(_) => {
                return Err(Error::Invalid(
                    "the native engine trains only BERT encoders with the contrastive loss. Choose \
                     one, such as sentence-transformers/all-MiniLM-L6-v2"
                        .into(),
                ));
            }
        };
        self.save(model.trained_tensors(), out).map(|()| log)
    }

    fn open(&self, checkpoint: Option<&Path>) -> Result<Box<dyn Model + '_>, Error> {
        let mut model = match (&self.tuning, checkpoint) {
            (_, None) => self.base.clone(),
            (Tuning::Full {}, Some(folder)) => Decoder::load(folder, self.base.arithmetic)?,
            (Tuning::Lora(_), Some(_)) => self.trainable(checkpoint, 0)?,
        };
        model.merge();
        Ok(match checkpoint::saved_classes(checkpoint)? {
            Some(classes) => Box::new(self.classifier(model, checkpoint, classes)?),
            None => Box::new(Opened { model, trunk: &self.trunk, dialogues: Dialogues::new() }),
        })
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
