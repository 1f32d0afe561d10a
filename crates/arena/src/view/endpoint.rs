//! A helper model on an OpenAI-compatible server.

use std::sync::Arc;
use std::time::Duration;

use datapalate_hub::host::{confined_client, key_in, key_variable};
use datapalate_records::{Error, Quota};
use datapalate_tasks::rng;
use rand::RngExt;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::{StatusCode, Url};
use serde_json::{Value, json};

use super::{Generated, Sampling, View};

const REQUESTS_AT_ONCE: usize = 8;
const TEXTS_A_REQUEST: usize = 64;
const ATTEMPTS: u32 = 5;
const LONGEST_REQUEST: Duration = Duration::from_secs(600);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// No text has more tokens than bytes, and no chat template adds more than this.
const FRAME_TOKENS: usize = 64;

/// How servers say that they do not take a setting at all.
const NOT_TAKEN: [&str; 3] = ["unsupported", "unknown name", "extra_forbidden"];

/// A body, and the most tokens that it may take.
type Request = (Value, usize);

pub struct Endpoint<'a> {
    view: View<'a>,
    url: &'a str,
    model: &'a str,
    key_variable: String,
    client: Client,
}

impl<'a> Endpoint<'a> {
    pub fn new(view: View<'a>, url: &'a str, model: &'a str) -> Result<Self, Error> {
        let server =
            Url::parse(url).map_err(|cause| Error::Helper(format!("its address: {cause}")))?;
        let client = ClientBuilder::from(confined_client(&server)).timeout(LONGEST_REQUEST).build();
        let client = client.map_err(|cause| Error::Helper(cause.to_string()))?;
        let key_variable = key_variable(&server);
        Ok(Self { view, url: url.trim_end_matches('/'), model, key_variable, client })
    }

    pub fn generate(
        &self,
        prompts: &[String],
        sampling: &Sampling,
    ) -> Result<Vec<Generated>, Error> {
        let request = |(prompt, place): (&String, u64)| {
            let mut body = json!({
                "model": self.model,
                "messages": [{"role": "user", "content": prompt}],
                "max_tokens": sampling.max_tokens,
                "temperature": sampling.temperature,
                "top_p": sampling.top_p,
            });
            if sampling.temperature > 0.0 {
                body["seed"] = json!(rng("helper", &[self.view.seed, place]).random::<u32>() >> 1);
            }
            (body, prompt.len() + FRAME_TOKENS + sampling.max_tokens)
        };
        let read = |reply: &Value| {
            let choice = &reply["choices"][0];
            let (message, reason) = (&choice["message"], &choice["finish_reason"]);
            // A model may think until its limit, or be stopped by a filter.
            let silence = (reason == "length" || reason == "content_filter").then_some("");
            let text = message["content"].as_str().or(message["refusal"].as_str()).or(silence)?;
            Some(Generated { text: text.into(), cut_off: reason == "length" })
        };
        let requests = Vec::from_iter(prompts.iter().zip(0..).map(request));
        let replies =
            self.spend(None, &requests, || self.post_all("chat/completions", &requests))?;
        replies
            .iter()
            .map(|reply| read(reply).ok_or_else(|| self.failure("its reply has no message")))
            .collect()
    }

    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        let requests = self.embedding_requests(texts);
        self.spend(None, &requests, || self.vectors(&requests, texts.len()))
    }

    /// The server is asked once, and each run pays once.
    pub fn embed_corpus(&self, texts: &[String]) -> Result<Arc<Vec<Vec<f32>>>, Error> {
        let requests = self.embedding_requests(texts);
        self.spend(Some(&["corpus".into()]), &requests, || {
            let slot = &self.view.arena.helpers.corpus;
            if let Some(known) = slot.get() {
                return Ok(known.clone());
            }
            let (vectors, tokens) = self.vectors(&requests, texts.len())?;
            Ok(slot.get_or_init(|| (Arc::new(vectors), tokens)).clone())
        })
    }

    fn embedding_requests(&self, texts: &[String]) -> Vec<Request> {
        let request = |texts: &[String]| {
            let most = texts.iter().map(|text| text.len() + FRAME_TOKENS).sum();
            (json!({"model": self.model, "input": texts}), most)
        };
        texts.chunks(TEXTS_A_REQUEST).map(request).collect()
    }

    /// Returns the tokens that they took too.
    fn vectors(&self, requests: &[Request], count: usize) -> Result<(Vec<Vec<f32>>, usize), Error> {
        let ((replies, tokens), mut vectors) = (self.post_all("embeddings", requests)?, Vec::new());
        for reply in replies {
            let mut entries: Vec<&Value> = reply["data"].as_array().into_iter().flatten().collect();
            entries.sort_by_key(|entry| entry["index"].as_u64());
            vectors.extend(entries.iter().filter_map(|entry| unit_vector(&entry["embedding"])));
        }
        let are_whole =
            vectors.len() == count && vectors.iter().all(|vector| vector.len() == vectors[0].len());
        are_whole
            .then_some((vectors, tokens))
            .ok_or_else(|| self.failure("it did not give one vector for each text"))
    }

    fn spend<T>(
        &self,
        name: Option<&[String]>,
        requests: &[Request],
        work: impl FnOnce() -> Result<(T, usize), Error>,
    ) -> Result<T, Error> {
        let most = requests.iter().map(|(_, most)| most).sum();
        self.view.spend(Quota::SmallModelTokens, name, most, work)
    }

    /// Returns the replies in order, and the tokens that they took.
    fn post_all(&self, path: &str, requests: &[Request]) -> Result<(Vec<Value>, usize), Error> {
        let (mut replies, mut spent) = (Vec::new(), 0);
        for some in requests.chunks(REQUESTS_AT_ONCE) {
            self.view.refuse_if_late()?;
            let sent: Vec<_> = std::thread::scope(|scope| {
                let threads: Vec<_> = some
                    .iter()
                    .map(|(body, _)| scope.spawn(|| self.post_or_blame(path, body)))
                    .collect();
                threads.into_iter().map(|thread| thread.join()).collect()
            });
            for (reply, (_, most)) in sent.into_iter().zip(some) {
                let reply = reply.map_err(|_| self.failure("its client crashed"))??;
                spent += reply["usage"]["total_tokens"]
                    .as_u64()
                    .map_or(*most, |total| (total as usize).min(*most));
                replies.push(reply);
            }
        }
        Ok((replies, spent))
    }

    /// A refusal is the agent's fault only if the server takes the plainest request.
    fn post_or_blame(&self, path: &str, body: &Value) -> Result<Value, Error> {
        let plain = match body.get("input") {
            Some(_) => json!({"model": self.model, "input": ["a"]}),
            None => json!({
                "model": self.model,
                "messages": [{"role": "user", "content": "a"}],
                "max_tokens": 16,
            }),
        };
        match self.post(path, body) {
            Err(Error::Input(refusal)) => {
                self.view.refuse_if_late()?;
                match self.post(path, &plain) {
                    Ok(_) => Err(Error::Input(refusal)),
                    Err(Error::Input(_)) => Err(self.failure("it refuses every request")),
                    failed => failed,
                }
            }
            other => other,
        }
    }

    fn post(&self, path: &str, body: &Value) -> Result<Value, Error> {
        let mut cause = String::new();
        for attempt in 1..=ATTEMPTS {
            let mut request = self.client.post(format!("{}/{path}", self.url)).json(body);
            if let Some(key) = key_in(&self.key_variable) {
                request = request.bearer_auth(key);
            }
            let mut wait = Duration::from_millis(250 << attempt);
            let clock = self.view.meter.map(|meter| (&meter.clock, meter.clock.seconds()));
            match request.send() {
                Ok(reply) if reply.status().is_success() => match reply.json::<Value>() {
                    Ok(reply) if reply["error"].is_null() => return Ok(reply),
                    Ok(_) => cause = "it answered with an error".into(),
                    Err(broken) => cause = broken.without_url().to_string(),
                },
                Ok(reply) => {
                    let status = reply.status();
                    let asked = reply
                        .headers()
                        .get("retry-after")
                        .and_then(|value| value.to_str().ok()?.parse().ok());
                    wait = asked.map_or(wait, Duration::from_secs).min(LONGEST_WAIT);
                    // The body may quote the key, and the agent reads this message.
                    cause = format!("it answered {status}");
                    if [400, 413, 422].contains(&status.as_u16()) {
                        if let Some(body) = adapted(body, &reply.text().unwrap_or_default()) {
                            return self.post(path, &body);
                        }
                        return Err(Error::Input(format!(
                            "the helper model's server refused an input: {cause}. It may be too long"
                        )));
                    }
                    if !(status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()) {
                        break;
                    }
                }
                Err(failure) => cause = failure.without_url().to_string(),
            }
            clock.inspect(|(clock, sent)| clock.turn_back_to(*sent));
            if attempt < ATTEMPTS {
                self.view.refuse_if_late()?;
                let _pause = clock.map(|(clock, _)| clock.pause());
                std::thread::sleep(wait);
            }
        }
        Err(self.failure(&cause))
    }

    fn failure(&self, cause: &str) -> Error {
        Error::Helper(format!(
            "{cause}. Check its address, the name `{}`, and its key in {}",
            self.model, self.key_variable
        ))
    }
}

/// Without the setting that a server does not take. Reasoning models choose their own sampling.
fn adapted(body: &Value, refusal: &str) -> Option<Value> {
    let (mut body, refusal) = (body.as_object()?.clone(), refusal.to_lowercase());
    NOT_TAKEN.iter().find(|words| refusal.contains(*words))?;
    let mut named = ["max_tokens", "temperature", "top_p", "seed"]
        .into_iter()
        .filter(|key| refusal.contains(key));
    let (key, value) = named.find_map(|key| body.remove_entry(key))?;
    body.extend((key == "max_tokens").then(|| ("max_completion_tokens".into(), value)));
    Some(body.into())
}

fn unit_vector(values: &Value) -> Option<Vec<f32>> {
    let values: Vec<f64> = values.as_array()?.iter().map(Value::as_f64).collect::<Option<_>>()?;
    let length = values.iter().map(|value| value * value).sum::<f64>().sqrt();
    length.is_normal().then(|| values.iter().map(|value| (value / length) as f32).collect())
}
