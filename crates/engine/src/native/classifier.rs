//! A classifier: a linear head on one vector for each text, from an encoder or a decoder.

use super::batch::by_tokens;
use super::check::{Limits, check_labelled};
use super::kernels::{Matrix, in_pool};
use super::linear::Linear;
use super::logits::{Normaliser, cross_entropy};
use super::parameter::{Parameter, Trainable};
use super::probe::Probe;
use super::read::in_batches;
use super::stages::Stages;
use super::train;
use crate::{
    Completion, Decoding, Error, Example, Job, Labelled, Model, OnProgress, Request, Stops,
    TrainingLog,
};

pub trait Backbone: Trainable + Send + Sync {
    fn limits(&self) -> Limits;

    /// One row for each text.
    fn states(&self, texts: &[&[u32]]) -> Matrix;

    /// Adds to the gradients. `head` is given the states, and returns their gradient.
    fn learn(&mut self, texts: &[&[u32]], head: impl FnOnce(&Matrix) -> Matrix);
}

pub struct Classifier<B> {
    pub backbone: B,
    pub head: Linear,
    pub classes: Vec<String>,
}

impl<B: Backbone> Classifier<B> {
    /// Without a start, the job gets a new head of this name, with or without a bias.
    pub fn train(
        &mut self,
        job: &Job,
        steps: &[Vec<Labelled>],
        (head, has_bias): (&str, bool),
        progress: OnProgress,
    ) -> Result<TrainingLog, Error> {
        check_labelled(steps, self.classes.len(), Some(&self.backbone.limits()))?;
        let stages = Stages::new(progress);
        if job.start.is_none() {
            let probe = Probe::of(steps, self.classes.len());
            let states = rows_of(&probe.texts(), &stages.next(probe.share_of_work), |texts| {
                self.backbone.states(texts)
            })?;
            let (weight, bias) = probe.fit(&states, has_bias)?;
            self.head = Linear::trained(head, weight, bias);
        }
        train::train(self, steps, &job.optimizer, &stages.next(1.0), Self::add_gradients)
    }

    /// Adds the gradient of the step's mean loss, and returns that loss.
    pub fn add_gradients(&mut self, step: &[Labelled]) -> f32 {
        let (weight, mut total) = (1.0 / step.len() as f32, 0.0);
        for batch in by_tokens(step, |row| row.tokens.len()) {
            let texts = Vec::from_iter(batch.iter().map(|row| row.tokens.as_slice()));
            self.backbone.learn(&texts, |states| {
                let (mut logits, _) = self.head.forward(states);
                for (at, row) in batch.iter().enumerate() {
                    total += cross_entropy(logits.row_mut(at), row.class as u32, weight);
                }
                self.head.backward(states, &[], &logits)
            });
        }
        total * weight
    }

    fn log_probs_of(&self, texts: &[&[u32]]) -> Matrix {
        let (mut logits, _) = self.head.forward(&self.backbone.states(texts));
        for row in logits.data.chunks_mut(logits.cols) {
            let normaliser = Normaliser::of(row);
            row.iter_mut().for_each(|logit| *logit = normaliser.log_prob(*logit));
        }
        logits
    }
}

impl<B: Backbone> Trainable for Classifier<B> {
    fn trained_parameters(&mut self) -> Vec<&mut Parameter> {
        self.backbone.trained_parameters().into_iter().chain(self.head.parameters()).collect()
    }
}

impl<B: Backbone> Model for Classifier<B> {
    fn classes(&self) -> &[String] {
        &self.classes
    }

    fn classify(
        &mut self,
        texts: &[Vec<u32>],
        progress: OnProgress,
    ) -> Result<Vec<Vec<f32>>, Error> {
        texts.iter().try_for_each(|text| self.backbone.limits().check(text))?;
        let texts = Vec::from_iter(texts.iter().map(Vec::as_slice));
        rows_of(&texts, progress, |texts| self.log_probs_of(texts))
    }

    fn log_probs(&mut self, _: &[Example], _: OnProgress) -> Result<Vec<Vec<f32>>, Error> {
        Err(only_classes())
    }

    fn generate(
        &mut self,
        _: &[Request],
        _: &Decoding,
        _: &Stops,
        _: OnProgress,
    ) -> Result<Vec<Completion>, Error> {
        Err(only_classes())
    }
}

/// The row that `read` gives for each text.
fn rows_of(
    texts: &[&[u32]],
    progress: OnProgress,
    read: impl Fn(&[&[u32]]) -> Matrix + Sync,
) -> Result<Vec<Vec<f32>>, Error> {
    in_batches(texts, progress, |indices| {
        let rows = in_pool(|| read(&Vec::from_iter(indices.iter().map(|index| texts[*index]))));
        Ok(rows.data.chunks(rows.cols).map(<[f32]>::to_vec).collect())
    })
}

fn only_classes() -> Error {
    Error::Invalid("the model is a classifier, and cannot predict or write a text".into())
}
