//! Trains, scores and samples language models. It sees token ids and nothing else.
//!
//! An [`Engine`] is bound to one base model and one [`Tuning`]. It trains a [`Job`] into a
//! checkpoint folder, and opens a checkpoint, or the base, as a [`Model`]. Every request and reply
//! is plain serialisable data and checkpoints are folders, so an engine may live in another
//! process or on another machine. [`Native`] runs in this process, on the CPU, and [`Torch`] in
//! a Python process, on whatever devices PyTorch finds.

mod error;
mod interface;
mod native;
mod settings;
mod torch;

pub use error::Error;
pub use interface::{
    Completion, Engine, Example, Job, Labelled, Lesson, Model, Objective, OnProgress, Options,
    Request, Stops, TrainingLog, Triplet, score_drafts,
};
pub use native::{
    Architecture, Arithmetic, CacheSettings, EncoderShape, Features, Fit, Native, Regression,
    kernel_name, load, nearest, weights_sha256,
};
pub use settings::{Decoding, Layers, Lora, Module, Optimizer, Precision, Schedule, Tuning};
pub use torch::{Device, Torch, TorchSettings, last_lines, python_packages};
