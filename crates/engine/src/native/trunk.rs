//! The layers below the lowest adapted one. No trial changes them, so their outputs are cached.

use super::attention::Past;
use super::batch::Batch;
use super::cache::Cache;
use super::decoder::{Decoder, Memory, Pass};
use super::kernels::Matrix;

pub struct Trunk {
    pub depth: usize,
    pub cache: Option<Cache>,
}

impl Trunk {
    /// The trunk's output for whole sequences, packed. With `memories`, their keys and values
    /// are filled in too, so that decoding can go on from them.
    pub fn forward(
        &self,
        model: &Decoder,
        sequences: &[&[u32]],
        mut memories: Option<&mut [&mut Memory]>,
    ) -> Matrix {
        let (width, kv_width) = (model.shape.width, model.shape.kv_width());
        let layers_kept = if memories.is_some() { self.depth } else { 0 };
        let per_token = width + layers_kept * 2 * kv_width;

        let mut outputs: Vec<Option<Vec<f32>>> = Vec::new();
        for (index, tokens) in sequences.iter().enumerate() {
            let mut entry = self.cache.as_ref().and_then(|cache| cache.get(tokens, per_token));
            if let (Some(entry), Some(memories)) = (&mut entry, &mut memories) {
                let saved = entry[tokens.len() * width..].chunks(tokens.len() * 2 * kv_width);
                for (past, saved) in memories[index].iter_mut().zip(saved) {
                    *past = Past::read_from(saved, tokens.len());
                }
                entry.truncate(tokens.len() * width);
            }
            outputs.push(entry);
        }

        let missing: Vec<usize> = (0..sequences.len()).filter(|i| outputs[*i].is_none()).collect();
        if !missing.is_empty() {
            let batch = Batch::new(&model.shape, missing.iter().map(|i| 0..sequences[*i].len()));
            let tokens: Vec<u32> = missing.iter().flat_map(|i| sequences[*i]).copied().collect();
            let unfilled = memories.as_mut().map(|memories| {
                let pairs = memories.iter_mut().zip(&outputs);
                pairs.filter(|(_, output)| output.is_none()).map(|(m, _)| &mut **m).collect()
            });
            let pass = Pass { memories: unfilled, ..Pass::over(&batch) };
            let computed = model.forward(0..self.depth, model.embedding.look_up(&tokens), pass);

            for (index, span) in missing.into_iter().zip(&batch.spans) {
                let output = computed.slice(span.rows.clone());
                if let Some(cache) = &self.cache {
                    let mut entry = Vec::with_capacity(span.rows.len() * per_token);
                    entry.extend(output);
                    for past in memories.iter().flat_map(|all| &all[index][..layers_kept]) {
                        past.write_to(&mut entry, span.rows.len());
                    }
                    cache.put(sequences[index], &entry);
                }
                outputs[index] = Some(output.to_vec());
            }
        }
        Matrix::new(outputs.into_iter().flatten().collect::<Vec<_>>().concat(), width)
    }
}
