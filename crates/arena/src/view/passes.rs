//! Forward passes of an untrained local model: metered, and kept in the store.

use datapalate_data::{Conversation, Message, Role};
use datapalate_engine::{Decoding, Example, Request, Stops};
use datapalate_lab::Weights;
use datapalate_lab::passes::Reader;
use datapalate_records::{Error, Quota};
use datapalate_render::Renderer;
use datapalate_tasks::rng;
use rand::RngExt;
use rayon::prelude::*;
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
        let (reader, size) = (self.reader(), tokens(examples));
        self.view.spend(self.quota, Some(&reader.keys("log_probs", examples)), size, || {
            Ok((reader.log_probs(examples, &|| self.view.refuse_if_late())?, size))
        })
    }

    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        let encode = |(place, text): (usize, &String)| {
            let example = self.renderer.sentence(text)?.examples.pop();
            let tokens = example.map(|example| example.tokens).filter(|tokens| !tokens.is_empty());
            tokens.ok_or_else(|| Error::Input(format!("text {} is empty; remove it", place + 1)))
        };
        let texts = texts.par_iter().enumerate().map(encode).collect::<Result<Vec<_>, Error>>()?;
        let (reader, size) = (self.reader(), texts.iter().map(Vec::len).sum());
        self.view.spend(self.quota, Some(&reader.keys("embed", &texts)), size, || {
            Ok((reader.embed(&texts, &|| self.view.refuse_if_late())?, size))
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
        let keys =
            self.reader().keys(&json!(["generate", decoding, stops.tokens]).to_string(), &requests);
        let read: usize = requests.iter().map(|request| request.prompt.len()).sum();
        let most = read + max_tokens * requests.len();
        self.view.spend(self.quota, Some(&keys), most, || {
            let found = self.reader().remembered(&keys, (&requests, most), |model, part| {
                self.view.refuse_if_late()?;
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

    fn reader(&self) -> Reader<'_> {
        let bench = &self.view.arena.bench;
        Reader { bench, weights: self.weights, checkpoint: None, at_once: AT_ONCE }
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
