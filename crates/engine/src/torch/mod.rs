//! The engine that drives PyTorch, in a process of the user's own Python.

mod adapter;
mod classifier;
mod steps;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use worker::{TEXTS_AT_ONCE, Worker};
pub use worker::{last_lines, python_packages};

use crate::native::Pooling;
use crate::native::checkpoint::{
    ADAPTER_CONFIG, ADAPTER_SCORE, complete_model, save_classes, save_tensors, saved_classes,
};
use crate::native::config::read_json;
use crate::native::parameter::NamedTensor;
use crate::native::weights::weight_files;
use crate::{
    Completion, Decoding, Engine, Error, Example, Job, Model, Objective, OnProgress, Precision,
    Request, Stops, TrainingLog, Triplet, Tuning, score_drafts,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    Gpu,
    Cpu,
}

#[derive(Clone, Debug)]
pub struct TorchSettings {
    pub python: PathBuf,
    /// By default a GPU if there is one.
    pub device: Option<Device>,
    /// More than one are started by torchrun, and shard the model between them as they train.
    pub processes: usize,
    /// The most rows in one pass of one process. It changes no step.
    pub batch: usize,
    pub precision: Precision,
    pub gradient_checkpointing: bool,
    pub trust_remote_code: bool,
    pub is_encoder: bool,
}

pub struct Torch {
    name: String,
    folder: PathBuf,
    tuning: Tuning,
    settings: TorchSettings,
    pooling: Option<Pooling>,
    /// Holds no model. A worker that has failed is never put back.
    idle: Mutex<Option<Worker>>,
}

impl Torch {
    /// Part of every trial's key. Raise it whenever results change.
    pub const ID: &str = "torch-1";
    pub const PACKAGES: [&str; 4] = ["torch", "transformers", "peft", "accelerate"];

    /// For the model in `folder`, which adapters will call `name`. No process starts yet.
    pub fn new(
        name: &str,
        folder: &Path,
        tuning: Tuning,
        settings: TorchSettings,
    ) -> Result<Self, Error> {
        if settings.is_encoder && matches!(tuning, Tuning::Lora(_)) {
            return Err(Error::Invalid(
                "there is no LoRA for encoders. Set the tuning's method to `full`".into(),
            ));
        }
        Ok(Self {
            name: name.to_owned(),
            folder: std::path::absolute(folder)?,
            tuning,
            pooling: settings.is_encoder.then(|| Pooling::read(folder)).transpose()?,
            settings,
            idle: Mutex::default(),
        })
    }

    /// Makes `out` a whole model's folder, as other programs need it, from either engine's checkpoint.
    pub fn export(&self, checkpoint: Option<&Path>, out: &Path) -> Result<(), Error> {
        fs_err::create_dir_all(out)?;
        if let (Tuning::Lora(_), Some(_)) = (&self.tuning, checkpoint) {
            self.once::<()>(&json!({"op": "merge", "setup": self.setup(checkpoint), "out": out.to_string_lossy()}), &|_| ())?;
            return complete_model(&self.folder, Some(self.dtype()), out);
        }
        let whole = checkpoint.unwrap_or(&self.folder);
        let index = Some(whole.join("model.safetensors.index.json")).filter(|path| path.exists());
        for file in weight_files(whole)?.into_iter().chain(index) {
            let (file, link) =
                (fs_err::canonicalize(&file)?, out.join(file.file_name().unwrap_or_default()));
            datapalate_os::alias(file, link)?;
        }
        complete_model(whole, None, out)
    }

    fn dtype(&self) -> &'static str {
        match self.settings.precision {
            Precision::Auto | Precision::F32 => "float32",
            Precision::Bf16 => "bfloat16",
        }
    }

    fn setup(&self, checkpoint: Option<&Path>) -> Value {
        let (weights, adapter) = match self.tuning {
            Tuning::Lora(_) => (self.folder.as_path(), checkpoint),
            Tuning::Full {} => (checkpoint.unwrap_or(&self.folder), None),
        };
        json!({
            "weights": weights.to_string_lossy(),
            "adapter": adapter.map(Path::to_string_lossy),
            "pooling": self.pooling.map(|pooling| if pooling == Pooling::Cls { "cls" } else { "mean" }),
            "bf16": self.settings.precision == Precision::Bf16,
            "trust_remote_code": self.settings.trust_remote_code,
        })
    }

    fn idle(&self) -> MutexGuard<'_, Option<Worker>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn worker(&self) -> Result<Worker, Error> {
        let idle = self.idle().take().and_then(Worker::alive);
        idle.map_or_else(|| Worker::start(&self.settings), Ok)
    }

    fn once<T: DeserializeOwned>(&self, request: &Value, progress: OnProgress) -> Result<T, Error> {
        let mut worker = self.worker()?;
        let reply = worker.ask(request, progress)?;
        *self.idle() = Some(worker);
        Ok(reply)
    }

    fn opened(&self, setup: &Value, classes: Vec<String>) -> Result<Opened<'_>, Error> {
        let mut opened = Opened { engine: self, worker: Some(self.worker()?), classes };
        opened.ask::<()>(&json!({"op": "open", "setup": setup}), &|_| ())?;
        Ok(opened)
    }

    /// The worker's setup for a job, and the folder of the whole model that it loads. What has to
    /// be made for it goes into `scratch`.
    fn start(&self, job: &Job, scratch: &Path, out: &Path) -> Result<(Value, PathBuf), Error> {
        let (mut setup, mut whole, mut head) =
            (self.setup(job.start.as_deref()), self.folder.clone(), Vec::new());
        if let Objective::Classification { classes, steps } = &job.objective {
            setup["classes"] = json!(classes.len());
            match (&job.start, &self.tuning) {
                (Some(start), Tuning::Full {}) => whole = start.clone(),
                (Some(_), Tuning::Lora(_)) => {}
                (None, _) => {
                    whole = classifier::untrained(&self.folder, classes, scratch)?;
                    setup["weights"] = json!(whole.to_string_lossy());
                    let mut model = self.opened(&setup, Vec::new())?;
                    let ask = |request: &Value| model.ask(request, &|_| ());
                    head = classifier::first_head(steps, classes.len(), ask)?;
                }
            }
        }
        match (&self.tuning, &job.start) {
            (Tuning::Lora(_), Some(start)) if setup["classes"].is_number() => {
                fs_err::copy(start.join(ADAPTER_CONFIG), out.join(ADAPTER_CONFIG))?;
            }
            (Tuning::Lora(lora), start) => {
                let name = format!("{ADAPTER_SCORE}.weight");
                let head = head.into_iter().next().map(|weight| NamedTensor { name, ..weight });
                let request = json!({"op": "linear_layers", "setup": setup});
                let linear: Vec<adapter::Linear> = self.once(&request, &|_| ())?;
                adapter::write_fresh(&linear, &self.name, lora, job.seed, head, scratch)?;
                fs_err::copy(scratch.join(ADAPTER_CONFIG), out.join(ADAPTER_CONFIG))?;
                setup["adapter"] = json!(start.as_deref().unwrap_or(scratch).to_string_lossy());
            }
            (Tuning::Full {}, _) if head.is_empty() => {}
            (Tuning::Full {}, _) => {
                let file = scratch.join("head");
                save_tensors(&head, &file)?;
                setup["head"] = json!(file.to_string_lossy());
            }
        }
        Ok((setup, whole))
    }
}

impl Engine for Torch {
    fn train(&self, job: &Job, out: &Path, progress: OnProgress) -> Result<TrainingLog, Error> {
        let suits = match job.objective {
            Objective::Contrastive(_) => self.settings.is_encoder,
            Objective::CrossEntropy(_) | Objective::Distillation(_) => !self.settings.is_encoder,
            Objective::Classification { .. } => true,
        };
        if !suits {
            return Err(Error::Invalid(
                "the contrastive loss is for encoders, and losses over tokens are for decoders"
                    .into(),
            ));
        }
        // Beside the checkpoint, since a node's /tmp may be too small for a large dataset.
        fs_err::create_dir_all(out)?;
        let scratch = tempfile::tempdir_in(out)?;
        let file = scratch.path().join("steps.jsonl");
        let (loss, count) = steps::write(&job.objective, &file)?;
        let (setup, whole) = self.start(job, scratch.path(), out)?;
        let TorchSettings { processes, batch, gradient_checkpointing, .. } = &self.settings;
        let rates = scratch.path().join("rates.json");
        fs_err::write(
            &rates,
            json!(Vec::from_iter((0..count).map(|step| job.optimizer.rate(step, count))))
                .to_string(),
        )?;
        let sent = json!({
            "loss": loss,
            "steps": file.to_string_lossy(),
            "rates": rates.to_string_lossy(),
            "optimizer": job.optimizer,
            "batch": batch,
            "scale": Triplet::SCALE,
            "gradient_checkpointing": gradient_checkpointing,
            "base": self.folder.to_string_lossy(),
            "out": out.to_string_lossy(),
        });
        let request = json!({"op": "train", "setup": setup, "job": sent});
        let losses = match processes {
            1 => self.once(&request, progress)?,
            _ => Worker::start_ranks(&self.settings, &request)?.reply(progress)?,
        };
        if let Tuning::Full {} = self.tuning {
            complete_model(&whole, Some(self.dtype()), out)?;
        }
        if let Objective::Classification { classes, .. } = &job.objective {
            save_classes(classes, out)?;
        } else if let Some(pooling) = self.pooling {
            let width = read_json(&self.folder.join("config.json"))?["hidden_size"].as_u64();
            pooling.save(width.unwrap_or_default() as usize, out)?;
        }
        Ok(TrainingLog { losses })
    }

    fn open(&self, checkpoint: Option<&Path>) -> Result<Box<dyn Model + '_>, Error> {
        let (mut setup, classes) = (self.setup(checkpoint), saved_classes(checkpoint)?);
        setup["classes"] = json!(classes.as_ref().map(Vec::len));
        Ok(Box::new(self.opened(&setup, classes.unwrap_or_default())?))
    }

    fn device(&self) -> Result<Option<String>, Error> {
        self.once(&json!({"op": "device"}), &|_| ())
    }
}

struct Opened<'a> {
    engine: &'a Torch,
    /// Gone once it has failed.
    worker: Option<Worker>,
    classes: Vec<String>,
}

impl Opened<'_> {
    fn ask<T: DeserializeOwned>(
        &mut self,
        request: &Value,
        progress: OnProgress,
    ) -> Result<T, Error> {
        let failed = || Error::Failed("the Python worker has already failed".into());
        let mut worker = self.worker.take().ok_or_else(failed)?;
        let reply = worker.ask(request, progress)?;
        self.worker = Some(worker);
        Ok(reply)
    }

    /// One row of numbers for each text.
    fn rows(
        &mut self,
        operation: &str,
        texts: &[Vec<u32>],
        progress: OnProgress,
    ) -> Result<Vec<Vec<f32>>, Error> {
        refuse_empty(texts)?;
        let mut rows = Vec::with_capacity(texts.len());
        for part in texts.chunks(TEXTS_AT_ONCE) {
            rows.extend(self.ask::<Vec<_>>(&json!({"op": operation, "texts": part}), &|_| ())?);
            progress(rows.len() as f64 / texts.len() as f64);
        }
        Ok(rows)
    }
}

impl Drop for Opened<'_> {
    fn drop(&mut self) {
        if self.ask::<()>(&json!({"op": "close"}), &|_| ()).is_ok() {
            *self.engine.idle() = self.worker.take();
        }
    }
}

impl Model for Opened<'_> {
    fn log_probs(
        &mut self,
        examples: &[Example],
        progress: OnProgress,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let examples: Vec<Value> = examples.iter().map(steps::example).collect::<Result<_, _>>()?;
        self.ask(&json!({"op": "log_probs", "examples": examples}), progress)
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
        #[derive(Deserialize)]
        struct Written {
            tokens: Vec<u32>,
            stopped: bool,
        }
        refuse_empty(requests.iter().map(|request| &request.prompt))?;
        let request = json!({"op": "generate", "requests": requests, "decoding": decoding, "stops": stops.tokens});
        let complete = |Written { tokens, stopped }| {
            let mut completion = Completion { tokens, stopped, draft_log_probs: Vec::new() };
            stops.cut(&mut completion);
            completion
        };
        let mut completions =
            Vec::from_iter(self.ask::<Vec<_>>(&request, progress)?.into_iter().map(complete));
        score_drafts(self, requests, &mut completions)?;
        Ok(completions)
    }

    fn embed(&mut self, texts: &[Vec<u32>], progress: OnProgress) -> Result<Vec<Vec<f32>>, Error> {
        self.rows("embed", texts, progress)
    }

    fn classes(&self) -> &[String] {
        &self.classes
    }

    fn classify(
        &mut self,
        texts: &[Vec<u32>],
        progress: OnProgress,
    ) -> Result<Vec<Vec<f32>>, Error> {
        self.rows("classify", texts, progress)
    }
}

fn refuse_empty<'a>(texts: impl IntoIterator<Item = &'a Vec<u32>>) -> Result<(), Error> {
    match texts.into_iter().any(Vec::is_empty) {
        true => Err(Error::Invalid("a text has no token".into())),
        false => Ok(()),
    }
}
