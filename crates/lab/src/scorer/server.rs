//! A trained model as a whole folder, and an OpenAI-compatible server for it on loopback.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use datapalate_engine::Precision;
use datapalate_records::{Error, Site};
use datapalate_tasks::model;
use reqwest::blocking::{Client, Response};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::Bench;
use crate::child_guard::ChildGuard;
use crate::weights::torch_settings;

/// Loading and compiling a large model takes minutes.
const STARTING: Duration = Duration::from_secs(1800);
/// A shell's status for a program that it cannot find.
const NOT_FOUND: i32 = 127;

pub struct Export {
    /// Holds the model's folder, and the logs.
    pub scratch: TempDir,
    /// No other has it, so that a server which another trial started is never taken for ours.
    pub name: String,
    pub model: PathBuf,
    /// The most tokens of a prompt and its reply. A server would make room for all that the model can read.
    context: u64,
    dtype: &'static str,
}

impl Export {
    pub fn new(bench: &Bench, checkpoint: Option<&Path>, within: &Path) -> Result<Self, Error> {
        fs_err::create_dir_all(within)?;
        let scratch = TempDir::with_prefix_in("model-", within)?;
        let name = scratch.path().file_name().unwrap_or_default().display().to_string();
        let (model, spec) = (scratch.path().join(&name), &bench.task.spec);
        bench.weights.in_torch(torch_settings(spec, &bench.site)?)?.export(checkpoint, &model)?;
        if bench.site.trust_remote_code != Some(true) {
            // A harness may run whatever it finds.
            for file in fs_err::read_dir(&model)? {
                let path = file?.path();
                if path.extension().is_some_and(|ending| ending == "py") {
                    fs_err::remove_file(path)?;
                }
            }
        }
        let recipe = &spec.recipe;
        let mut context = model::context(recipe) as u64;
        if let Some(evaluator) = &spec.evaluator {
            let stated = evaluator.model_config.get("max_position_embeddings");
            context = stated.and_then(Value::as_u64).unwrap_or(context);
            let file = model.join("config.json");
            let mut config: Map<String, Value> = serde_json::from_slice(&fs_err::read(&file)?)?;
            config.extend(evaluator.model_config.clone());
            fs_err::write(file, Value::from(config).to_string())?;
        } else {
            // A dialogue may grow longer than any row.
            context = context.min((2 * recipe.max_tokens + recipe.decoding.max_new_tokens) as u64);
        }
        if let Some(template) = &spec.recipe.chat_template {
            fs_err::write(model.join("chat_template.jinja"), template)?;
        }
        let dtype = if recipe.precision == Precision::Bf16 { "bfloat16" } else { "float32" };
        Ok(Self { scratch, name, model, context, dtype })
    }
}

pub struct Server {
    pub url: String,
    /// Its host and port.
    pub address: String,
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
                .replace("{context}", &export.context.to_string())
                .replace("{dtype}", export.dtype)
                .replace("{name}", &export.name)
                .replace("{model}", &export.model.to_string_lossy())
        };
        let words: Vec<String> =
            site.server()?.iter().map(fill).chain(arguments.to_vec()).collect();
        let process = ChildGuard::start(&words, &export.scratch.path().join("server.log"), |_| ())?;
        let address = format!("127.0.0.1:{port}");
        let mut server = Self { url: format!("http://{address}/v1"), address, process };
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
                return Err(server.failure(&match status.code() {
                    Some(NOT_FOUND) => {
                        format!("is not there; install `{}`, or name another --server", words[0])
                    }
                    _ => format!("ended before it answered ({status})"),
                }));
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
