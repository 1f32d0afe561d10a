//! The engine against transformers and PEFT, on the tiny models in `tests/fixtures`.

mod invariance;
mod parity;

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Native;
use crate::{Example, Job, Lora, Objective, Optimizer, Tuning};

const FAMILIES: [&str; 3] = ["llama", "qwen2", "qwen3"];

#[derive(Deserialize)]
struct Case {
    lora: Lora,
    optimizer: Optimizer,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn read<T: serde::de::DeserializeOwned>(path: &Path) -> T {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn steps() -> Vec<Vec<Example>> {
    read(&fixture("steps.json"))
}

/// An engine and the job that PyTorch ran, with LoRA or on all weights.
fn set_up(family: &str, method: &str) -> (Native, Job) {
    let folder = fixture(family);
    let Case { lora, optimizer } = read(&folder.join("case.json"));
    let tuning = if method == "lora" { Tuning::Lora(lora) } else { Tuning::Full {} };
    let objective = Objective::CrossEntropy(steps());
    let job = Job { objective, optimizer, seed: 0, start: Some(folder.clone()) };
    (Native::load(family, &folder, tuning).unwrap(), job)
}
