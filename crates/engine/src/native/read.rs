//! Forward passes over given texts: log-probabilities, last outputs and embeddings.
//!
//! A prefix that texts share, such as a question before each of its options, is computed once.

use rayon::prelude::*;

use super::batch::{Batch, by_prefix, distinct};
use super::check::check_finite;
use super::decoder::{Decoder, Pass};
use super::kernels::{Matrix, mean_direction};
use super::logits::Normaliser;
use super::trunk::Trunk;
use crate::{Error, Example, OnProgress};

pub struct Reader<'a> {
    pub model: &'a Decoder,
    pub trunk: &'a Trunk,
}

impl Reader<'_> {
    pub fn log_probs(
        &self,
        examples: &[Example],
        progress: OnProgress,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let inputs: Vec<&[u32]> = examples.iter().map(Example::input).collect();
        in_batches(&inputs, progress, |indices| {
            let part: Vec<&Example> = indices.iter().map(|index| &examples[*index]).collect();
            let (output, rows) = self.predictions(&part);
            // The targets that each output row predicts, and a place for their log-probabilities.
            let mut found = vec![0.0; rows.len()];
            let mut readers: Vec<Vec<_>> = (0..output.rows).map(|_| Vec::new()).collect();
            let targets = part.iter().flat_map(|example| example.targets());
            for ((row, (_, target)), slot) in rows.into_iter().zip(targets).zip(&mut found) {
                readers[row].push((target, slot));
            }
            self.model.for_logits(&output, |rows, logits| {
                let positions = logits.data.par_chunks(logits.cols).zip(&mut readers[rows]);
                positions.for_each(|(logits, readers)| {
                    let normaliser = Normaliser::of(logits);
                    for (target, slot) in readers {
                        **slot = normaliser.log_prob(logits[*target as usize]);
                    }
                });
                Ok(())
            })?;
            let mut found = found.into_iter();
            Ok(part.iter().map(|e| found.by_ref().take(e.targets().count()).collect()).collect())
        })
    }

    /// The last layer's output wherever a supervised token is predicted, and each such token's row.
    pub fn predictions(&self, examples: &[&Example]) -> (Matrix, Vec<usize>) {
        let inputs: Vec<&[u32]> = examples.iter().map(|example| example.input()).collect();
        let batch = Batch::sharing(&self.model.shape, &inputs);
        let (wanted, rows) =
            distinct(examples.iter().zip(&batch.spans).flat_map(|(example, span)| {
                example.targets().map(|(position, _)| span.row_at(position))
            }));
        (self.output(&inputs, Pass { wanted: Some(&wanted), ..Pass::over(&batch) }), rows)
    }

    pub fn embed(&self, texts: &[Vec<u32>], progress: OnProgress) -> Result<Vec<Vec<f32>>, Error> {
        let texts: Vec<&[u32]> = texts.iter().map(Vec::as_slice).collect();
        in_batches(&texts, progress, |indices| {
            let part: Vec<&[u32]> = indices.iter().map(|index| texts[*index]).collect();
            let batch = Batch::sharing(&self.model.shape, &part);
            let normed = self.model.norm.forward(&self.output(&part, Pass::over(&batch)));
            Ok(batch.spans.iter().map(|span| mean_direction(&normed, span.path()).0).collect())
        })
    }

    pub fn output(&self, sequences: &[&[u32]], pass: Pass) -> Matrix {
        let x = self.trunk.forward(self.model, sequences, pass.batch, None);
        self.model.forward(self.trunk.depth..self.model.layers.len(), x, pass)
    }
}

/// Calls `read` with the indices of each batch, and puts its results in the order of `sequences`.
pub fn in_batches(
    sequences: &[&[u32]],
    progress: OnProgress,
    read: impl Fn(&[usize]) -> Result<Vec<Vec<f32>>, Error>,
) -> Result<Vec<Vec<f32>>, Error> {
    let (mut all, mut done) = (vec![Vec::new(); sequences.len()], 0);
    for indices in by_prefix(sequences) {
        for (index, values) in indices.iter().zip(read(&indices)?) {
            check_finite(&values)?;
            all[*index] = values;
        }
        done += indices.len();
        progress(done as f64 / sequences.len() as f64);
    }
    Ok(all)
}
