//! The engine against transformers and PEFT, on the tiny models in `tests/fixtures`.

mod arithmetics;
mod classifier;
mod distillation;
mod encoder;
mod expected;
mod invariance;
mod parity;
mod sharing;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Arithmetic, Native};
use crate::{Engine, Example, Job, Lora, Objective, Optimizer, Tuning};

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

/// The loss of each step, and the bytes of each file in the checkpoint.
fn outcome(engine: &dyn Engine, job: &Job) -> (Vec<f32>, BTreeMap<OsString, Vec<u8>>) {
    let (out, shares) = (tempfile::tempdir().unwrap(), RefCell::new(Vec::new()));
    let log = engine.train(job, out.path(), &|share| shares.borrow_mut().push(share)).unwrap();
    assert!(shares.borrow().is_sorted() && shares.borrow().last() == Some(&1.0));
    let files = std::fs::read_dir(out.path()).unwrap().map(Result::unwrap);
    let files = files.filter(|file| file.path().is_file());
    (
        log.losses,
        files.map(|file| (file.file_name(), std::fs::read(file.path()).unwrap())).collect(),
    )
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// An engine and the job that PyTorch ran, with LoRA or on all weights.
fn set_up(family: &str, method: &str) -> (Native, Job) {
    set_up_in(Arithmetic::F32, family, method)
}

fn set_up_in(arithmetic: Arithmetic, family: &str, method: &str) -> (Native, Job) {
    let folder = fixture(family);
    let Case { lora, optimizer } = read(&folder.join("case.json"));
    let tuning = if method == "lora" { Tuning::Lora(lora) } else { Tuning::Full {} };
    let objective = Objective::CrossEntropy(steps());
    let job = Job { objective, optimizer, seed: 0, start: Some(folder.clone()) };
    (Native::load(family, &folder, tuning, arithmetic).unwrap(), job)
}
