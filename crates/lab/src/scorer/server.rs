//! A trained model as a whole folder, and an OpenAI-compatible server for it on loopback.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use datapalate_records::{Error, Site};
use reqwest::blocking::{Client, Response};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::Bench;
use crate::child_guard::ChildGuard;
use crate::weights::torch_settings;

/// Loading and compiling a large model takes minutes.
const STARTING: Duration = Duration::from_secs(1800);

pub struct Export {
    /// Holds the model's folder, and the logs.
    pub scratch: TempDir,
    /// No other has it, so that a server which another trial started is never taken for ours.
    pub name: String,
    pub model: PathBuf,
}

impl Export {
    pub fn new(bench: &Bench, checkpoint: Option<&Path>, within: &Path) -> Result<Self, Error> {
        fs_err::create_dir_all(within)?;
        let scratch = TempDir::with_prefix_in("model-", within)?;
        let name = scratch.path().file_name().unwrap_or_default().display().to_string();
        let (model, spec) = (scratch.path().join(&name), &bench.task.spec);
        bench.weights.in_torch(torch_settings(spec, &bench.site)?)?.export(checkpoint, &model)?;
        if let Some(evaluator) = &spec.evaluator {
            let file = model.join("config.json");
            let mut config: Map<String, Value> = serde_json::from_slice(&fs_err::read(&file)?)?;
            config.extend(evaluator.model_config.clone());
            fs_err::write(file, Value::from(config).to_string())?;
        }
        if let Some(template) = &spec.recipe.chat_template {
            fs_err::write(model.join("chat_template.jinja"), template)?;
        }
        Ok(Self { scratch, name, model })
    }
}

pub struct Server {
    pub url: String,
    process: ChildGuard,
}

pub fn client(patience: Duration) -> Result<Client, Error> {
    Client::builder()
        .no_proxy()
        .timeout(patience)
        .build()
        .map_err(|cause| Error::Job(cause.to_string()))
}

impl Server {
    /// Returns once it answers.
    pub fn start(site: &Site, export: &Export, arguments: &[String]) -> Result<Self, Error> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
        let fill = |word: &String| {
            word.replace("{port}", &port)
                .replace("{name}", &export.name)
                .replace("{model}", &export.model.to_string_lossy())
        };
        let words: Vec<String> =
            site.server()?.iter().map(fill).chain(arguments.to_vec()).collect();
        let process = ChildGuard::start(&words, &export.scratch.path().join("server.log"), |_| ())?;
        let mut server = Self { url: format!("http://127.0.0.1:{port}/v1"), process };
        let (client, start) = (client(Duration::from_secs(10))?, Instant::now());
        loop {
            let listed = client.get(format!("{}/models", server.url)).send();
            if let Ok(listed) = listed.and_then(|reply| reply.error_for_status()?.json::<Value>()) {
                let mut models = listed["data"].as_array().into_iter().flatten();
                return match models.any(|model| model["id"] == export.name) {
                    true => Ok(server),
                    false => Err(server
                        .failure("does not list the model; its command must name it `{name}`")),
                };
            }
            if let Some(status) = server.process.ended()? {
                return Err(server.failure(&format!(
                    "ended before it answered ({status}); install `{}`, or name another --server",
                    words[0]
                )));
            }
            if start.elapsed() > STARTING {
                return Err(server.failure(
                    "did not answer in half an hour; its command must listen on `{port}`",
                ));
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    pub fn still_answers(&self, name: &str) -> Result<(), Error> {
        let request = client(Duration::from_secs(600))?.post(format!("{}/completions", self.url));
        let reply = request.json(&json!({"model": name, "prompt": "One", "max_tokens": 1})).send();
        reply
            .and_then(Response::error_for_status)
            .map(drop)
            .map_err(|cause| self.failure(&format!("has stopped answering: {cause}")))
    }

    pub fn failure(&self, fault: &str) -> Error {
        Error::Job(format!("the model's server {fault}{}", self.process.last_lines()))
    }
}
