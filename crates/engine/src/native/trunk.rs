//! The layers below the lowest adapted one. No trial changes them, so their outputs are cached.

use std::sync::Mutex;

use rayon::prelude::*;

use super::attention::Past;
use super::batch::{Batch, by_prefix, distinct};
use super::cache::{Cache, Key};
use super::decoder::{Decoder, Memory, Pass};
use super::kernels::Matrix;
use crate::OnProgress;

/// Seeds of one dataset need the same entries, so a second training waits for the first's.
static PREPARING: Mutex<()> = Mutex::new(());

pub struct Trunk {
    pub depth: usize,
    pub cache: Option<Cache>,
}

impl Trunk {
    /// No layers, for a pass that is to leave nothing in the cache.
    pub const NONE: Self = Self { depth: 0, cache: None };

    /// The trunk's output for a batch of whole sequences. With `memories`, their keys and values
    /// are filled in too, so that decoding can go on from them.
    pub fn forward(
        &self,
        model: &Decoder,
        sequences: &[&[u32]],
        batch: &Batch,
        mut memories: Option<&mut [&mut Memory]>,
    ) -> Matrix {
        if self.depth == 0 {
            return model.embedding.look_up(&batch.pick(sequences, 1));
        }
        let (width, kv_width) = (model.shape.width, model.shape.kv_width());
        let layers_kept = if memories.is_some() { self.depth } else { 0 };
        let per_token = width + layers_kept * 2 * kv_width;
        let key = |tokens| Key::Trunk { tokens, per_token };

        let mut outputs: Vec<Option<Vec<f32>>> = (sequences.par_iter())
            .map(|tokens| self.cache.as_ref()?.get(key(tokens), tokens.len() * per_token))
            .collect();
        if let Some(memories) = &mut memories {
            (&mut outputs, &mut **memories, sequences).into_par_iter().for_each(
                |(entry, memory, tokens)| {
                    let Some(entry) = entry else { return };
                    let saved = entry[tokens.len() * width..].chunks(tokens.len() * 2 * kv_width);
                    for (past, saved) in memory.iter_mut().zip(saved) {
                        *past = Past::read_from(saved, tokens.len());
                    }
                    entry.truncate(tokens.len() * width);
                },
            );
        }

        let missing: Vec<usize> = (0..sequences.len()).filter(|i| outputs[*i].is_none()).collect();
        if !missing.is_empty() {
            let unfilled = memories.as_mut().map(|memories| {
                let pairs = memories.iter_mut().zip(&outputs);
                pairs.filter(|(_, output)| output.is_none()).map(|(m, _)| &mut **m).collect()
            });
            let unread: Vec<&[u32]> = missing.iter().map(|index| sequences[*index]).collect();
            let computed = self.compute(model, &unread, unfilled);
            if let Some(cache) = &self.cache {
                missing.par_iter().zip(&computed).for_each(|(&index, output)| {
                    let tokens = sequences[index];
                    let mut entry = Vec::with_capacity(tokens.len() * per_token);
                    entry.extend(output);
                    for past in memories.iter().flat_map(|all| &all[index][..layers_kept]) {
                        past.write_to(&mut entry, tokens.len());
                    }
                    cache.put(key(tokens), &entry);
                });
            }
            missing
                .into_iter()
                .zip(computed)
                .for_each(|(index, output)| outputs[index] = Some(output));
        }
        let outputs: Vec<Vec<f32>> = outputs.into_iter().flatten().collect();
        Matrix::new(batch.pick(&outputs, width), width)
    }

    /// Caches what training will read, for as long as there is room. Here sequences that share a
    /// prefix come together, which in shuffled steps they seldom do.
    pub fn prepare<'a>(
        &self,
        model: &Decoder,
        sequences: impl Iterator<Item = &'a [u32]>,
        progress: OnProgress,
    ) {
        let Some(cache) = self.cache.as_ref().filter(|_| self.depth > 0) else { return };
        let key = |tokens| Key::Trunk { tokens, per_token: model.shape.width };
        let _one_at_a_time = PREPARING.lock();
        let (mut missing, _) = distinct(sequences);
        missing.retain(|tokens| !cache.has(key(tokens)));
        let batches = by_prefix(&missing);
        for (done, indices) in batches.iter().enumerate() {
            let part: Vec<&[u32]> = indices.iter().map(|index| missing[*index]).collect();
            let mut entries = part.iter().zip(self.compute(model, &part, None));
            if !entries.all(|(tokens, output)| cache.put(key(tokens), &output)) {
                return;
            }
            progress((done + 1) as f64 / batches.len() as f64);
        }
    }

    /// The output for each position of each sequence.
    fn compute(
        &self,
        model: &Decoder,
        sequences: &[&[u32]],
        memories: Option<Vec<&mut Memory>>,
    ) -> Vec<Vec<f32>> {
        let batch = Batch::sharing(&model.shape, sequences);
        let x = model.embedding.look_up(&batch.pick(sequences, 1));
        let output = model.forward(0..self.depth, x, Pass { memories, ..Pass::over(&batch) });
        batch.spans.iter().map(|span| output.gather(&Vec::from_iter(span.path())).data).collect()
    }
}
