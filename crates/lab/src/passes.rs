//! Forward passes that are never computed twice in one store.

use datapalate_engine::{Example, Model};
use datapalate_records::Error;
use datapalate_tasks::sha256;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use crate::{Bench, Weights};

/// Asked between two batches. An error ends the work.
pub type MayGoOn<'a> = &'a dyn Fn() -> Result<(), Error>;

pub struct Reader<'a> {
    pub bench: &'a Bench,
    pub weights: &'a Weights,
    /// Its hash in the store. Without one, the model is untrained.
    pub checkpoint: Option<&'a str>,
    /// Inputs between two writes to the store.
    pub at_once: usize,
}

impl Reader<'_> {
    pub fn log_probs(
        &self,
        examples: &[Example],
        may_go_on: MayGoOn,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let size = examples.iter().map(|example| example.tokens.len()).sum();
        self.vectors("log_probs", (examples, size), |model, part| {
            may_go_on()?;
            Ok(model.log_probs(part, &|_| ())?)
        })
    }

    pub fn embed(&self, texts: &[Vec<u32>], may_go_on: MayGoOn) -> Result<Vec<Vec<f32>>, Error> {
        self.vectors("embed", (texts, texts.iter().map(Vec::len).sum()), |model, part| {
            may_go_on()?;
            Ok(model.embed(part, &|_| ())?)
        })
    }

    /// An operation that gives a list of numbers for each input.
    fn vectors<I: Clone + Serialize + Sync>(
        &self,
        operation: &str,
        inputs: (&[I], usize),
        compute: impl Fn(&mut dyn Model, &[I]) -> Result<Vec<Vec<f32>>, Error>,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let bytes = |values: Vec<f32>| values.into_iter().flat_map(f32::to_le_bytes).collect();
        let floats =
            |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let found = self.remembered(&self.keys(operation, inputs.0), inputs, |model, part| {
            Ok(compute(model, part)?.into_iter().map(bytes).collect())
        })?;
        Ok(found.into_iter().map(floats).collect())
    }

    pub fn keys(&self, operation: &str, inputs: &[impl Serialize + Sync]) -> Vec<String> {
        let model = self.weights.identity() + self.checkpoint.unwrap_or_default();
        inputs
            .par_iter()
            .map(|input| sha256(json!([model, operation, input]).to_string()))
            .collect()
    }

    /// Each input's result, from the store or else from `compute`. The inputs come with their tokens.
    pub fn remembered<I: Clone>(
        &self,
        keys: &[String],
        (inputs, size): (&[I], usize),
        compute: impl Fn(&mut dyn Model, &[I]) -> Result<Vec<Vec<u8>>, Error>,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let Bench { lab, cost, .. } = self.bench;
        let mut found = lab.store.passes(keys)?;
        let missing: Vec<usize> = (0..keys.len()).filter(|place| found[*place].is_none()).collect();
        if !missing.is_empty() {
            let folder = self.checkpoint.map(|hash| lab.store.checkpoint(hash)).transpose()?;
            let mut model = self.weights.engine()?.open(folder.as_deref())?;
            let seconds = cost.forward(size * missing.len() / keys.len());
            let step = format!("forward passes over {} inputs", missing.len());
            let (done, _) = lab.progress.step(&step, seconds, |progress| {
                for (places, number) in missing.chunks(self.at_once).zip(1..) {
                    let part: Vec<I> = places.iter().map(|place| inputs[*place].clone()).collect();
                    let results = compute(model.as_mut(), &part)?;
                    lab.store.put_passes(places.iter().map(|place| &keys[*place]).zip(&results))?;
                    places
                        .iter()
                        .zip(results)
                        .for_each(|(place, result)| found[*place] = Some(result));
                    progress(((number * self.at_once) as f64 / missing.len() as f64).min(1.0));
                }
                Ok::<_, Error>(())
            });
            done?;
        }
        Ok(found.into_iter().flatten().collect())
    }
}
