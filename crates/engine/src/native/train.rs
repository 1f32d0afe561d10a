//! The training loop, and a decoder's gradients.

use std::ops::Range;

use rayon::prelude::*;

use super::adamw::AdamW;
use super::batch::Batch;
use super::decoder::{Decoder, Pass, head_passes};
use super::kernels::{Matrix, in_pool};
use super::logits::cross_entropy;
use super::parameter::Trainable;
use super::trunk::Trunk;
use crate::{Error, Example, OnProgress, Optimizer, TrainingLog};

/// `add_gradients` adds those of one step, and returns its loss.
pub fn train<M: Trainable + Send, Row: Sync>(
    model: &mut M,
    steps: &[Vec<Row>],
    optimizer: &Optimizer,
    progress: OnProgress,
    add_gradients: impl Fn(&mut M, &[Row]) -> f32 + Sync,
) -> Result<TrainingLog, Error> {
    let mut adamw = AdamW::new(optimizer, &model.trained_parameters());
    let mut log = TrainingLog::default();
    for (step, rows) in steps.iter().enumerate() {
        let loss = in_pool(|| add_gradients(model, rows));
        let norm = adamw.step(&mut model.trained_parameters(), optimizer.rate(step, steps.len()));
        if !(loss.is_finite() && norm.is_finite()) {
            return Err(Error::Diverged(step + 1));
        }
        log.losses.push(loss);
        progress((step + 1) as f64 / steps.len() as f64);
    }
    Ok(log)
}

/// Adds the gradient of the examples' mean token loss, and returns that loss.
pub fn add_gradients(model: &mut Decoder, trunk: &Trunk, examples: &[Example]) -> f32 {
    let targets: usize = examples.iter().map(|example| example.targets().count()).sum();
    let weight = 1.0 / targets as f32;
    let batches = model.training_batches(&Vec::from_iter(examples));
    let add = |indices: Vec<usize>| {
        let part = Vec::from_iter(indices.into_iter().map(|index| &examples[index]));
        let targets = Vec::from_iter(part.iter().flat_map(|example| example.targets()));
        add_batch(model, trunk, &part, |rows, logits| {
            let positions = logits.data.par_chunks_mut(logits.cols).zip(&targets[rows]);
            positions.map(|(logits, (_, target))| cross_entropy(logits, *target, weight)).collect()
        })
    };
    batches.into_iter().map(add).sum::<f32>() * weight
}

/// Adds one batch's gradients, and returns the sum of its losses.
///
/// `loss` is given a run of the supervised tokens and their logits. It returns each one's loss, and
/// turns the logits into their gradients.
pub fn add_batch(
    model: &mut Decoder,
    trunk: &Trunk,
    examples: &[&Example],
    loss: impl Fn(Range<usize>, &mut Matrix) -> Vec<f32>,
) -> f32 {
    let inputs: Vec<&[u32]> = examples.iter().map(|example| example.input()).collect();
    let batch = model.training_batch(&inputs);
    let placed = examples.iter().zip(&batch.spans);
    let rows: Vec<usize> = placed
        .flat_map(|(example, span)| example.targets().map(|(at, _)| span.row_at(at)))
        .collect();
    let mut losses = Vec::new();
    through_layers(model, trunk, &inputs, &batch, &rows, |model, normed| {
        let mut d_normed = Vec::new();
        for rows in head_passes(normed.rows) {
            let part = Matrix::new(normed.slice(rows.clone()).to_vec(), normed.cols);
            let (mut logits, _) = model.head().forward(&part);
            losses.extend(loss(rows, &mut logits));
            d_normed.extend(model.head_mut().backward(&part, &[], &logits).data);
        }
        Matrix::new(d_normed, normed.cols)
    });
    losses.iter().sum()
}

/// Goes forward and back. `head` is given the final, normed states of `rows`, and returns their gradient.
pub fn through_layers(
    model: &mut Decoder,
    trunk: &Trunk,
    inputs: &[&[u32]],
    batch: &Batch,
    rows: &[usize],
    head: impl FnOnce(&mut Decoder, &Matrix) -> Matrix,
) {
    let (layers, mut tapes) = (trunk.depth..model.layers.len(), std::mem::take(&mut model.tapes));
    let pass = Pass { wanted: Some(rows), tapes: Some(&mut tapes), ..Pass::over(batch) };
    let output = model.forward(layers.clone(), trunk.forward(model, inputs, batch, None), pass);
    model.tapes = tapes;

    let normed = model.norm.forward(&output);
    let mut d = head(model, &normed);
    model.norm.backward(&output, &mut d);
    // The final norm is trained in full fine-tuning alone, and the embedding with it.
    let trains_embedding = model.norm.gain.gradient.is_some();
    for index in layers.clone().rev() {
        let tape = &mut model.tapes[index];
        let wanted = (index + 1 == layers.end).then_some(rows);
        let trained_below = index > layers.start || trains_embedding;
        match model.layers[index].backward(&model.shape, tape, batch, wanted, &d, trained_below) {
            Some(d_input) => d = d_input,
            None => return,
        }
    }
    model.embedding.look_up_backward(&batch.pick(inputs, 1), &d);
}
