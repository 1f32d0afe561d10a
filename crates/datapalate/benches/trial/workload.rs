//! One trial on the real model, done by the native engine and by transformers + PEFT.

#[path = "../shared/memory.rs"]
mod memory;
#[path = "../shared/peer.rs"]
pub mod peer;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use datapalate_engine::{
    Architecture, Arithmetic, Decoding, Engine, Example, Job, Layers, Native, Objective, Optimizer,
    Precision, Request, Stops, Tuning,
};
use datapalate_hub::Hub;
use datapalate_tasks::{Checker, Task, rng};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

/// All that both sides are given.
#[derive(Clone, Serialize)]
pub struct Workload {
    pub model: PathBuf,
    /// The adapter that training starts from.
    pub start: PathBuf,
    pub tuning: Tuning,
    pub optimizer: Optimizer,
    pub steps: Vec<Vec<Example>>,
    pub requests: Vec<Request>,
    pub decoding: Decoding,
    pub stop_tokens: Vec<u32>,
    pub threads: usize,
    /// Whether the peer is tuned for this processor. Tests compare with PyTorch as it comes.
    pub timed: bool,
    /// The peer's.
    pub precision: Precision,
    #[serde(skip)]
    pub arithmetic: Arithmetic,
}

#[derive(Deserialize)]
pub struct Outcome {
    pub losses: Vec<f32>,
    pub outputs: Vec<Vec<u32>>,
    pub training_seconds: f64,
    pub generation_seconds: f64,
    /// When each of our training steps ended.
    #[serde(default)]
    pub step_seconds: Vec<f64>,
    /// The process's `/proc/self/status`, where there is one.
    status: String,
}

impl Workload {
    /// LoRA 16 on all layers, on the first `rows` of the task's pool and `items` of its target.
    pub fn new(task: &Task, rows: usize, batch: usize, items: usize, scratch: &Path) -> Self {
        let (checker, mut recipe) = (Checker::new(&task.spec).unwrap(), task.spec.recipe.clone());
        let Tuning::Lora(lora) = &mut recipe.tuning else { panic!("the task uses LoRA") };
        (lora.layers, lora.rank) = (Layers::All, 16);

        // Batches of like length spare the peer its padding. Both sides train on the same ones.
        let mut examples =
            checker.dataset(task.rows.pool[..rows].to_vec()).unwrap().examples.concat();
        examples.sort_by_key(|example| example.tokens.len());
        let mut steps: Vec<Vec<Example>> = examples.chunks(batch).map(<[_]>::to_vec).collect();
        steps.shuffle(&mut rng("benchmark", &[]));
        let request = |item| {
            let question = task.kind.question(&checker.renderer, item, &task.spec.scoring).unwrap();
            Request { prompt: question.prompt, draft: question.answer, ..Request::default() }
        };
        let workload = Self {
            model: Hub::from_env()
                .model_dir(&recipe.model, recipe.revision.as_deref(), &|_| ())
                .unwrap(),
            start: scratch.join("start"),
            tuning: recipe.tuning,
            optimizer: recipe.optimizer,
            steps,
            requests: task.rows.target[..items].iter().map(request).collect(),
            decoding: recipe.decoding,
            stop_tokens: checker.renderer.stop_tokens().to_vec(),
            threads: std::thread::available_parallelism().unwrap().get(),
            timed: false,
            precision: Precision::F32,
            arithmetic: Arithmetic::F32,
        };
        workload.engine().train(&workload.job(Vec::new(), None), &workload.start, &|_| ()).unwrap();
        workload
    }

    fn engine(&self) -> Native {
        Native::load("base", &self.model, self.tuning.clone(), self.arithmetic).unwrap()
    }

    fn job(&self, steps: Vec<Vec<Example>>, start: Option<PathBuf>) -> Job {
        Job {
            objective: Objective::CrossEntropy(steps),
            optimizer: self.optimizer.clone(),
            seed: 1,
            start,
        }
    }

    /// With no cache. Its times include loading the model, and the peer's do not.
    pub fn native(&self, adapter: &Path) -> Outcome {
        let (clock, engine) = (Instant::now(), self.engine());
        let job = self.job(self.steps.clone(), Some(self.start.clone()));
        let ends = Mutex::new(Vec::new());
        let step_ended = |_| ends.lock().unwrap().push(clock.elapsed().as_secs_f64());
        let losses = engine.train(&job, adapter, &step_ended).unwrap().losses;
        let training_seconds = clock.elapsed().as_secs_f64();
        let mut model = engine.open(Some(adapter)).unwrap();
        let stops = Stops { tokens: self.stop_tokens.clone(), ..Stops::default() };
        let completions = model.generate(&self.requests, &self.decoding, &stops, &|_| ());
        let outputs =
            completions.unwrap().into_iter().map(|completion| completion.tokens).collect();
        let generation_seconds = clock.elapsed().as_secs_f64() - training_seconds;
        let (step_seconds, status) = (ends.into_inner().unwrap(), memory::status("self"));
        Outcome { losses, outputs, training_seconds, generation_seconds, step_seconds, status }
    }

    /// A second, over all steps but the first, which lays the weights out. Only the products with
    /// weights count, and not attention, and a prefix that is computed once counts once.
    pub fn useful_flops(&self, step_seconds: &[f64]) -> f64 {
        let shape = Architecture::read(&self.model.join("config.json")).unwrap();
        let adapter = std::fs::metadata(self.start.join("adapter_model.safetensors")).unwrap().len()
            as usize
            / 4;
        // Forward, and backward to the input; an adapter's weights have a gradient too.
        let layer = 4 * shape.layer_weights() + 6 * adapter / shape.layers;
        let of_step = |step: &Vec<Example>| {
            let prefixes =
                step.iter().flat_map(|row| (1..row.tokens.len()).map(|end| &row.tokens[..end]));
            let tokens = match self.arithmetic.shares_prefixes() {
                true => HashSet::<_>::from_iter(prefixes).len(),
                false => prefixes.count(),
            };
            let predicted = step.iter().flat_map(Example::targets).count();
            layer * ((shape.layers - 1) * tokens + predicted)
                + 4 * shape.vocabulary * shape.width * predicted
        };
        let operations: usize = self.steps[1..].iter().map(of_step).sum();
        operations as f64 / (step_seconds[step_seconds.len() - 1] - step_seconds[0])
    }

    pub fn peer(&self) -> Outcome {
        peer::run("trial/peer.py", self)
    }
}

impl Outcome {
    pub fn peak_mebibytes(&self) -> Option<f64> {
        memory::peak_mebibytes(&self.status)
    }

    /// The largest relative difference between two loss curves.
    pub fn loss_difference(&self, other: &Self) -> f32 {
        assert_eq!(self.losses.len(), other.losses.len());
        self.losses.iter().zip(&other.losses).map(|(a, b)| (a - b).abs() / b).fold(0.0, f32::max)
    }
}
