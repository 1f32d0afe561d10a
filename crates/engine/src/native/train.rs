//! The training loop.

use rayon::prelude::*;

use super::adamw::AdamW;
use super::batch::{Batch, by_tokens};
use super::decoder::{Decoder, Pass, head_passes};
use super::kernels::Matrix;
use super::logits::cross_entropy;
use super::trunk::Trunk;
use crate::{Error, Example, OnProgress, Optimizer, TrainingLog};

pub fn train(
    model: &mut Decoder,
    trunk: &Trunk,
    steps: &[Vec<Example>],
    optimizer: &Optimizer,
    progress: OnProgress,
) -> Result<TrainingLog, Error> {
    let mut adamw = AdamW::new(optimizer, &model.trained_parameters());
    let mut log = TrainingLog::default();
    for (step, examples) in steps.iter().enumerate() {
        let loss = add_gradients(model, trunk, examples);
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
    let batches = by_tokens(examples, |example| example.tokens.len());
    batches.map(|examples| add_batch(model, trunk, examples, weight)).sum::<f32>() * weight
}

/// Examples packed for a pass that predicts their supervised tokens.
pub struct Supervised<'a> {
    /// Each example without its last token, from which nothing is predicted.
    pub inputs: Vec<&'a [u32]>,
    pub batch: Batch,
    pub rows: Vec<usize>,
    pub targets: Vec<u32>,
}

impl<'a> Supervised<'a> {
    pub fn pack(model: &Decoder, examples: &'a [Example]) -> Self {
        let inputs: Vec<&[u32]> =
            examples.iter().map(|e| &e.tokens[..e.tokens.len() - 1]).collect();
        let batch = Batch::new(&model.shape, inputs.iter().map(|tokens| 0..tokens.len()));
        let placed = examples.iter().zip(&batch.spans).flat_map(|(example, span)| {
            example.targets().map(|(position, target)| (span.rows.start + position, target))
        });
        let (rows, targets) = placed.unzip();
        Self { inputs, batch, rows, targets }
    }
}

fn add_batch(model: &mut Decoder, trunk: &Trunk, examples: &[Example], weight: f32) -> f32 {
    let Supervised { inputs, batch, rows, targets } = Supervised::pack(model, examples);
    let (layers, mut tapes) = (trunk.depth..model.layers.len(), Vec::new());
    let pass = Pass { wanted: Some(&rows), tapes: Some(&mut tapes), ..Pass::over(&batch) };
    let output = model.forward(layers.clone(), trunk.forward(model, &inputs, None), pass);

    let (loss, mut d) = head_loss(model, &output, &targets, weight);
    // The final norm is trained in full fine-tuning alone, and the embedding with it.
    let trains_embedding = model.norm.gain.gradient.is_some();
    for (index, tape) in layers.clone().zip(tapes).rev() {
        let wanted = (index + 1 == layers.end).then_some(rows.as_slice());
        let trained_below = index > layers.start || trains_embedding;
        match model.layers[index].backward(&model.shape, tape, &batch, wanted, &d, trained_below) {
            Some(d_input) => d = d_input,
            None => return loss,
        }
    }
    model.embedding.look_up_backward(&inputs.concat(), &d);
    loss
}

/// The summed loss of the last layer's output, and `weight` times its gradient.
fn head_loss(model: &mut Decoder, output: &Matrix, targets: &[u32], weight: f32) -> (f32, Matrix) {
    let normed = model.norm.forward(output);
    let (mut losses, mut d_normed) = (Vec::new(), Vec::new());
    for rows in head_passes(normed.rows) {
        let part = Matrix::new(normed.slice(rows.clone()).to_vec(), normed.cols);
        let (mut logits, _) = model.head().forward(&part);
        let positions = logits.data.par_chunks_mut(logits.cols).zip(&targets[rows]);
        losses.par_extend(positions.map(|(logits, target)| cross_entropy(logits, *target, weight)));
        d_normed.extend(model.head_mut().backward(&part, &[], &logits).data);
    }
    let mut d = Matrix::new(d_normed, normed.cols);
    model.norm.backward(output, &mut d);
    (losses.iter().sum(), d)
}
