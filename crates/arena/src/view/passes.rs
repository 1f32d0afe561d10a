//! Forward passes of an untrained local model: metered, and never computed twice in one store.

use datapalate_data::{Conversation, Message, Role};
use datapalate_engine::{Decoding, Example, Model, Request, Stops};
use datapalate_lab::Weights;
use datapalate_records::{Error, Quota};
use datapalate_render::Renderer;
use datapalate_tasks::{rng, sha256};
use rand::RngExt;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::{Generated, Sampling, View, tokens};

/// Inputs between two looks at the clock, and two writes to the store.
const AT_ONCE: usize = 64;
const MOST_NEW_TOKENS: usize = 8192;

pub struct Passes<'a> {
    pub view: View<'a>,
    pub weights: &'a Weights,
    pub renderer: &'a Renderer,
    pub quota: Quota,
}

impl Passes<'_> {
    pub fn log_probs(&self, examples: &[Example]) -> Result<Vec<Vec<f32>>, Error> {
        self.vectors("log_probs", examples, tokens(examples), |model, part| {
            model.log_probs(part, &|_| ())
        })
    }

    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        let encode = |(place, text): (usize, &String)| {
            let example = self.renderer.sentence(text)?.examples.pop();
            let tokens = example.map(|example| example.tokens).filter(|tokens| !tokens.is_empty());
            tokens.ok_or_else(|| Error::Input(format!("text {} is empty; remove it", place + 1)))
        };
        let texts = texts.par_iter().enumerate().map(encode).collect::<Result<Vec<_>, Error>>()?;
        self.vectors("embed", &texts, texts.iter().map(Vec::len).sum(), |model, part| {
            model.embed(part, &|_| ())
        })
    }

    pub fn generate(
        &self,
        prompts: &[String],
        sampling: &Sampling,
    ) -> Result<Vec<Generated>, Error> {
        let Sampling { max_tokens, temperature, top_p, seed } = *sampling.checked()?;
        let decoding = Decoding { max_new_tokens: max_tokens, temperature, top_p, top_k: 0 };
        let stops = Stops { tokens: self.renderer.stop_tokens().to_vec(), ..Stops::default() };
        let request = |(place, prompt): (usize, &String)| {
            let messages = vec![Message::new(Role::User, prompt)];
            let prompt = self.renderer.prompt(&Conversation { tools: Vec::new(), messages })?;
            let seed =
                if temperature > 0.0 { rng("generate", &[seed, place as u64]).random() } else { 0 };
            Ok(Request { prompt, seed, ..Request::default() })
        };
        let requests =
            prompts.par_iter().enumerate().map(request).collect::<Result<Vec<_>, Error>>()?;
        let keys = self.keys(&json!(["generate", decoding, stops.tokens]).to_string(), &requests);
        let read: usize = requests.iter().map(|request| request.prompt.len()).sum();
        let most = read + max_tokens * requests.len();
        self.view.spend(self.quota, Some(&keys), most, || {
            let found = self.remembered(&keys, &requests, most, |model, part| {
                let completions = model.generate(part, &decoding, &stops, &|_| ())?;
                completions
                    .iter()
                    .map(|completion| {
                        Ok(serde_json::to_vec(&(&completion.tokens, completion.stopped))?)
                    })
                    .collect()
            })?;
            let (mut replies, mut written) = (Vec::new(), 0);
            for stored in found {
                let (tokens, stopped): (Vec<u32>, bool) = serde_json::from_slice(&stored)?;
                written += tokens.len() + usize::from(stopped);
                replies.push(Generated { text: self.renderer.decode(&tokens)?, cut_off: !stopped });
            }
            Ok((replies, read + written))
        })
    }

    /// An operation that reads `size` tokens, and gives a list of numbers for each input.
    fn vectors<I: Clone + Serialize + Sync>(
        &self,
        operation: &str,
        inputs: &[I],
        size: usize,
        compute: impl Fn(&mut dyn Model, &[I]) -> Result<Vec<Vec<f32>>, datapalate_engine::Error>,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let keys = self.keys(operation, inputs);
        let bytes = |values: Vec<f32>| values.into_iter().flat_map(f32::to_le_bytes).collect();
        let floats =
            |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        self.view.spend(self.quota, Some(&keys), size, || {
            let found = self.remembered(&keys, inputs, size, |model, part| {
                Ok(compute(model, part)?.into_iter().map(bytes).collect())
            })?;
            Ok((found.into_iter().map(floats).collect(), size))
        })
    }

    fn keys(&self, operation: &str, inputs: &[impl Serialize + Sync]) -> Vec<String> {
        let model = self.weights.identity();
        inputs
            .par_iter()
            .map(|input| sha256(json!([model, operation, input]).to_string()))
            .collect()
    }

    /// Each input's result, from the store or else from `compute`. `size` is in tokens.
    fn remembered<I: Clone>(
        &self,
        keys: &[String],
        inputs: &[I],
        size: usize,
        compute: impl Fn(&mut dyn Model, &[I]) -> Result<Vec<Vec<u8>>, Error>,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let lab = &self.view.arena.bench.lab;
        let mut found = lab.store.passes(keys)?;
        let missing: Vec<usize> = (0..keys.len()).filter(|place| found[*place].is_none()).collect();
        if !missing.is_empty() {
            let mut model = self.weights.engine()?.open(None)?;
            let seconds = self.view.arena.bench.cost.forward(size * missing.len() / keys.len());
            let step = format!("forward passes over {} inputs", missing.len());
            let (done, _) = lab.progress.step(&step, seconds, |progress| {
                for (places, number) in missing.chunks(AT_ONCE).zip(1..) {
                    self.view.refuse_if_late()?;
                    let part: Vec<I> = places.iter().map(|place| inputs[*place].clone()).collect();
                    let results = compute(model.as_mut(), &part)?;
                    lab.store.put_passes(places.iter().map(|place| &keys[*place]).zip(&results))?;
                    places
                        .iter()
                        .zip(results)
                        .for_each(|(place, result)| found[*place] = Some(result));
                    progress(((number * AT_ONCE) as f64 / missing.len() as f64).min(1.0));
                }
                Ok::<_, Error>(())
            });
            done?;
        }
        Ok(found.into_iter().flatten().collect())
    }
}

impl Sampling {
    pub(super) fn checked(&self) -> Result<&Self, Error> {
        let is_sound = (1..=MOST_NEW_TOKENS).contains(&self.max_tokens)
            && (0.0..=10.0).contains(&self.temperature)
            && (0.0..=1.0).contains(&self.top_p);
        is_sound.then_some(self).ok_or_else(|| {
            Error::Input(format!(
                "in `sampling`, `max_tokens` runs from 1 to {MOST_NEW_TOKENS}, `temperature` from 0 \
                 to 10, and `top_p` from 0 to 1"
            ))
        })
    }
}
