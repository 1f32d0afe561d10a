//! The engine that runs in this process: explicit forward and backward passes in f32 on the CPU.

mod adamw;
mod attention;
mod batch;
mod cache;
mod checkpoint;
mod config;
mod decoder;
mod encoder;
mod generate;
mod kernels;
mod layer;
mod linear;
mod logits;
mod lora;
mod nearest;
mod norm;
mod parameter;
mod swiglu;
#[cfg(test)]
mod tests;
mod train;
mod trunk;
mod weights;

use std::path::{Path, PathBuf};

use cache::Cache;
pub use cache::CacheSettings;
pub use config::Architecture;
use decoder::{Decoder, Pass};
pub use encoder::EncoderShape;
use generate::{Dialogues, Generator};
pub use kernels::peak_flops;
use lora::Start;
pub use nearest::nearest;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use train::Supervised;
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

    /// Keeps the frozen lower layers' outputs on disk. `weights` is the model's [`weights_sha256`].
    pub fn cached(mut self, settings: CacheSettings, weights: &str) -> Result<Self, Error> {
        if self.trunk.depth > 0 && settings.max_bytes > 0 {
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
        let Objective::CrossEntropy(steps) = &job.objective else {
            return Err(Error::Unsupported("this loss".into()));
        };
        if steps.iter().any(Vec::is_empty) {
            return Err(Error::Invalid("a training step has no example".into()));
        }
        steps.iter().try_for_each(|examples| check_examples(&self.base.shape, examples))?;
        let mut model = self.trainable(job.start.as_deref(), job.seed)?;
        let log = train::train(&mut model, &self.trunk, steps, &job.optimizer, progress)?;
        fs_err::create_dir_all(out)?;
        match &self.tuning {
            Tuning::Lora(lora) => checkpoint::save_adapter(&mut model, lora, &self.name, out)?,
            Tuning::Full {} => checkpoint::save_model(&mut model, &self.folder, out)?,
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
        let Self { model, trunk, .. } = self;
        check_examples(&model.shape, examples)?;
        let mut all = Vec::with_capacity(examples.len());
        for part in batch::by_tokens(examples, |example| example.tokens.len()) {
            let Supervised { inputs, batch, rows, targets } = Supervised::pack(model, part);
            let pass = Pass { wanted: Some(&rows), ..Pass::over(&batch) };
            let layers = trunk.depth..model.layers.len();
            let output = model.forward(layers, trunk.forward(model, &inputs, None), pass);
            let mut found = Vec::new();
            model.for_logits(&output, |rows, logits| {
                let positions = logits.data.par_chunks(logits.cols).zip(&targets[rows]);
                found.par_extend(positions.map(|(row, target)| logits::log_prob(row, *target)));
                Ok(())
            })?;
            check_finite(&found)?;
            let mut found = found.into_iter();
            all.extend(part.iter().map(|e| found.by_ref().take(e.targets().count()).collect()));
            progress(all.len() as f64 / examples.len() as f64);
        }
        Ok(all)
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
            check_tokens(&self.model.shape, &[prompt.as_slice(), draft].concat())?;
        }
        let generator = Generator { model: &self.model, trunk: self.trunk, decoding, stops };
        let completions = generator.generate(requests, &mut self.dialogues, progress)?;
        completions.iter().try_for_each(|completion| check_finite(&completion.draft_log_probs))?;
        Ok(completions)
    }
}

fn check_examples(shape: &Architecture, examples: &[Example]) -> Result<(), Error> {
    examples.iter().try_for_each(|example| {
        if example.tokens.len() != example.supervised.len() || example.targets().next().is_none() {
            return Err(Error::Invalid(
                "an example needs a full mask and a supervised token".into(),
            ));
        }
        check_tokens(shape, &example.tokens)
    })
}

fn check_tokens(shape: &Architecture, tokens: &[u32]) -> Result<(), Error> {
    if tokens.len() > shape.max_positions {
        return Err(Error::Invalid(format!(
            "a sequence has {} tokens, but the model takes {}. Lower the recipe's max_tokens",
            tokens.len(),
            shape.max_positions
        )));
    }
    match tokens.iter().find(|token| **token as usize >= shape.vocabulary) {
        Some(token) => Err(Error::Invalid(format!(
            "token {token} is outside the model's vocabulary of {}: its tokenizer does not match it",
            shape.vocabulary
        ))),
        None => Ok(()),
    }
}

fn check_finite(values: &[f32]) -> Result<(), Error> {
    values.iter().all(|value| value.is_finite()).then_some(()).ok_or(Error::NotFinite)
}
