//! A model behind a server's `/completions`, which is sent our own token ids.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use datapalate_engine::{
    Completion, Decoding, Error, Example, Model, OnProgress, Request, Stops, score_drafts,
};
use datapalate_render::Renderer;
use reqwest::blocking::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use super::server::{Export, Server, client};

/// The server batches whatever is waiting.
const REQUESTS_AT_ONCE: usize = 64;

pub struct Completions<'a> {
    // Ends before its files go.
    server: Server,
    export: Export,
    client: Client,
    renderer: &'a Renderer,
}

#[derive(Deserialize)]
struct Choice {
    text: String,
    finish_reason: String,
    /// vLLM's own addition.
    token_ids: Option<Vec<u32>>,
    logprobs: Option<LogProbs>,
}

#[derive(Deserialize)]
struct LogProbs {
    token_logprobs: Vec<Option<f32>>,
}

impl<'a> Completions<'a> {
    pub fn new(
        server: Server,
        export: Export,
        renderer: &'a Renderer,
    ) -> Result<Self, datapalate_records::Error> {
        Ok(Self { server, export, client: client(Duration::from_secs(3600))?, renderer })
    }

    fn failure(&self, fault: &str) -> Error {
        Error::Failed(self.server.failure(fault).to_string())
    }

    fn post(&self, body: &Value) -> Result<Choice, String> {
        let request = self.client.post(format!("{}/completions", self.server.url)).json(body);
        let reply = request.send().map_err(|cause| format!("did not answer: {cause}"))?;
        let (status, text) = (reply.status(), reply.text().unwrap_or_default());
        let choice = serde_json::from_str(&text)
            .and_then(|reply: Value| Choice::deserialize(&reply["choices"][0]));
        choice.map_err(|_| format!("answered {status}: {text:.500}"))
    }

    /// The first choice for each body, in order.
    fn post_all(&self, bodies: &[Value], progress: OnProgress) -> Result<Vec<Choice>, Error> {
        let (next, (sender, replies)) = (AtomicUsize::new(0), mpsc::channel());
        let mut found = Vec::new();
        std::thread::scope(|scope| {
            for sender in vec![sender; REQUESTS_AT_ONCE.min(bodies.len())] {
                let next = &next;
                scope.spawn(move || {
                    let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    let mut replies =
                        places.map_while(|place| Some((place, self.post(bodies.get(place)?))));
                    replies.try_for_each(|reply| sender.send(reply).ok())
                });
            }
            replies.into_iter().try_for_each(|(place, reply)| {
                found.push((place, reply.map_err(|fault| self.failure(&fault))?));
                progress(found.len() as f64 / bodies.len() as f64);
                Ok::<_, Error>(())
            })
        })?;
        found.sort_by_key(|(place, _)| *place);
        Ok(found.into_iter().map(|(_, choice)| choice).collect())
    }
}

impl Model for Completions<'_> {
    fn log_probs(
        &mut self,
        examples: &[Example],
        progress: OnProgress,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let body = |example: &Example| json!({"model": self.export.name, "prompt": example.tokens, "max_tokens": 1, "echo": true, "logprobs": 1});
        let read = |(example, choice): (&Example, Choice)| {
            // One more than the prompt has, unless the token that it added ended the reply.
            let all = choice.logprobs?.token_logprobs;
            matches!(all.len().checked_sub(example.tokens.len()), Some(0 | 1)).then_some(())?;
            example.targets().map(|(at, _)| all[at + 1]).collect()
        };
        let choices = self.post_all(&Vec::from_iter(examples.iter().map(body)), progress)?;
        let found: Option<_> = examples.iter().zip(choices).map(read).collect();
        found.ok_or_else(|| {
            self.failure("does not `echo` a prompt's log-probabilities, which the soft score needs")
        })
    }

    fn keeps_dialogues(&self) -> bool {
        false
    }

    fn generate(
        &mut self,
        requests: &[Request],
        decoding: &Decoding,
        stops: &Stops,
        progress: OnProgress,
    ) -> Result<Vec<Completion>, Error> {
        // Every setting is given, or the server would take it from the model's own defaults.
        let body = |request: &Request| {
            json!({
                "model": self.export.name,
                "prompt": request.prompt,
                "max_tokens": decoding.max_new_tokens,
                "temperature": decoding.temperature,
                "top_p": decoding.top_p,
                "top_k": if decoding.top_k == 0 { -1 } else { decoding.top_k as i64 },
                "repetition_penalty": 1.0,
                "min_p": 0.0,
                "seed": request.seed >> 1,
                "stop_token_ids": stops.tokens,
                "skip_special_tokens": false,
                "return_token_ids": true,
            })
        };
        let mut completions = Vec::new();
        for Choice { text, finish_reason, token_ids, .. } in
            self.post_all(&Vec::from_iter(requests.iter().map(body)), progress)?
        {
            if !["stop", "length"].contains(&finish_reason.as_str()) {
                return Err(self.failure(&format!("broke a reply off: {finish_reason}")));
            }
            let tokens = token_ids.map_or_else(|| self.renderer.encode_text(&text), Ok);
            let mut tokens = tokens.map_err(|cause| {
                self.failure(&format!("wrote text that cannot be read: {cause}"))
            })?;
            tokens.pop_if(|last| stops.tokens.contains(last));
            let mut completion =
                Completion { tokens, stopped: finish_reason == "stop", ..Completion::default() };
            stops.cut(&mut completion);
            completions.push(completion);
        }
        score_drafts(self, requests, &mut completions)?;
        Ok(completions)
    }
}
