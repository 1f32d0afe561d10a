//! BERT encoders, which turn a text into one vector, and are trained on all their weights.

mod attention;
pub(super) mod bert;
mod config;
pub(super) mod contrastive;
mod first_token;
mod gelu;
mod layer;
mod norm;
mod pooling;

use std::path::{Path, PathBuf};

use bert::Bert;
pub use config::{EncoderShape, is_encoder};
pub use first_token::{FirstToken, write_untrained};
pub use pooling::Pooling;
use rayon::prelude::*;

use super::batch::{by_tokens, distinct};
use super::check::{check_finite, rows};
use super::classifier::Classifier;
use super::kernels::Products;
use super::{checkpoint, train};
use crate::{
    Completion, Decoding, Engine, Error, Example, Job, Labelled, Model, Objective, OnProgress,
    Request, Stops, TrainingLog, Tuning,
};

pub struct Encoder {
    folder: PathBuf,
    base: Bert,
    products: Products,
}

impl Encoder {
    pub fn load(folder: &Path, tuning: &Tuning, products: Products) -> Result<Self, Error> {
        if !matches!(tuning, Tuning::Full {}) {
            return Err(Error::Invalid(
                "the native engine has no LoRA for encoders. Set the tuning's method to `full`"
                    .into(),
            ));
        }
        Ok(Self {
            folder: folder.to_owned(),
            base: Bert::load(folder, Pooling::read(folder)?, products)?,
            products,
        })
    }

    pub(super) fn model(&self, checkpoint: Option<&Path>) -> Result<Bert, Error> {
        match checkpoint {
            Some(folder) => Bert::load(folder, self.base.pooling, self.products),
            None => Ok(self.base.clone()),
        }
    }

    fn train_classifier(
        &self,
        job: &Job,
        (classes, steps): (&[String], &[Vec<Labelled>]),
        out: &Path,
        progress: OnProgress,
    ) -> Result<TrainingLog, Error> {
        fs_err::create_dir_all(out)?;
        let untrained = tempfile::tempdir_in(out)?;
        if job.start.is_none() {
            write_untrained(&self.folder, classes, untrained.path())?;
        }
        let start = job.start.as_deref().unwrap_or(untrained.path());
        let mut model = Classifier::<FirstToken>::load(start, classes.to_vec(), self.products)?;
        model.unfreeze();
        let log = model.train(job, steps, (first_token::HEAD, true), progress)?;
        model.save(start, out).map(|()| log)
    }
}

impl Engine for Encoder {
    fn train(&self, job: &Job, out: &Path, progress: OnProgress) -> Result<TrainingLog, Error> {
        let steps = match &job.objective {
            Objective::Contrastive(steps) => steps,
            Objective::Classification { classes, steps } => {
                return self.train_classifier(job, (classes, steps), out, progress);
            }
            _ => return Err(no_decoder()),
        };
        let limits = self.base.config.limits();
        rows(steps)?.flat_map(contrastive::texts).try_for_each(|text| limits.check(text))?;
        let mut model = self.model(job.start.as_deref())?;
        model.unfreeze();
        let log = train::train(&mut model, steps, &job.optimizer, progress, |model, step| {
            contrastive::add_gradients(model, step, contrastive::TAPE_BYTES)
        })?;
        fs_err::create_dir_all(out)?;
        checkpoint::save_model(model.tensors(), &self.folder, out)?;
        model.pooling.save(model.config.width, out)?;
        Ok(log)
    }

    fn open(&self, checkpoint: Option<&Path>) -> Result<Box<dyn Model + '_>, Error> {
        Ok(match checkpoint.zip(checkpoint::saved_classes(checkpoint)?) {
            Some((folder, classes)) => {
                Box::new(Classifier::<FirstToken>::load(folder, classes, self.products)?)
            }
            None => Box::new(self.model(checkpoint)?),
        })
    }
}

impl Model for Bert {
    fn embed(&mut self, texts: &[Vec<u32>], progress: OnProgress) -> Result<Vec<Vec<f32>>, Error> {
        texts.iter().try_for_each(|text| self.config.limits().check(text))?;
        let (different, places) = distinct(texts.iter().map(Vec::as_slice));
        let mut vectors = Vec::with_capacity(different.len());
        // Side by side, so that no core waits while another does a batch's serial parts.
        let batches = Vec::from_iter(by_tokens(&different, |text| text.len()));
        for round in batches.chunks(2 * rayon::current_num_threads()) {
            vectors
                .par_extend(round.par_iter().flat_map_iter(|batch| self.forward(batch, false).0));
            progress(vectors.len() as f64 / different.len() as f64);
        }
        vectors.iter().try_for_each(|vector| check_finite(vector))?;
        Ok(places.into_iter().map(|place| vectors[place].clone()).collect())
    }

    fn log_probs(&mut self, _: &[Example], _: OnProgress) -> Result<Vec<Vec<f32>>, Error> {
        Err(no_decoder())
    }

    fn generate(
        &mut self,
        _: &[Request],
        _: &Decoding,
        _: &Stops,
        _: OnProgress,
    ) -> Result<Vec<Completion>, Error> {
        Err(no_decoder())
    }
}

fn no_decoder() -> Error {
    Error::Invalid(
        "the model is an encoder: it embeds texts, and cannot predict or write them. Choose a \
         decoder, such as HuggingFaceTB/SmolLM2-135M-Instruct"
            .into(),
    )
}

fn unsupported(feature: impl std::fmt::Display) -> Error {
    Error::Invalid(format!(
        "the native engine does not support {feature} in an encoder. It runs BERT encoders with \
         mean or CLS pooling: choose one of those, such as sentence-transformers/all-MiniLM-L6-v2, \
         or try --engine torch"
    ))
}
