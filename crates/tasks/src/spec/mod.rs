//! `task.toml`, as the user wrote it.

mod evaluator;
mod scoring;
mod source;

use datapalate_engine::{Decoding, Optimizer, Precision, Tuning};
use datapalate_render::{PastReasoning, Settings, ToolStyle};
use serde::{Deserialize, Serialize};

pub use self::evaluator::{Evaluator, Harness};
pub use self::scoring::{Metric, Scoring, Test};
pub use self::source::Source;

/// The version of the task folder's layout.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub format: u32,
    pub name: String,
    /// Raised whenever scores stop being comparable.
    pub version: u32,
    #[serde(default)]
    pub description: String,
    pub kind: String,
    pub protocol: Protocol,
    pub data: Data,
    pub recipe: Recipe,
    #[serde(default)]
    pub scoring: Scoring,
    #[serde(default)]
    pub budget: Budget,
    #[serde(default, skip_serializing_if = "Helper::is_default")]
    pub helper: Helper,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibrated>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evaluator: Option<Evaluator>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Optimize,
    Rank,
}

/// Either a generator, or files in the task's folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Data {
    /// The default data seed.
    pub seed: u64,
    pub generator: Option<String>,
    pub pool: Option<String>,
    /// What was done to each corrupted row of the pool.
    pub labels: Option<String>,
    pub feedback: Option<String>,
    pub target: Option<String>,
    pub hidden: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corpus: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub documents: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oracle: Option<String>,
    /// The fixed rows of the second stage, after [`Recipe::pretraining`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fine_tuning: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// A Hugging Face id, or a folder.
    pub model: String,
    pub revision: Option<String>,
    /// If given, other weights are refused.
    pub weights_sha256: Option<String>,
    /// By default, the kind's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
    #[serde(default = "compact")]
    pub tools: ToolStyle,
    #[serde(default = "keep")]
    pub past_reasoning: PastReasoning,
    /// Whether the model may reason before any reply, and not only where the gold reply does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub thinking: bool,
    /// For retrieval, in place of the model's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query_prefix: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document_prefix: Option<String>,
    pub max_tokens: usize,
    /// It decides what may be trained on, and never how, so it is no part of the fingerprint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub long_rows: LongRows,
    pub epochs: usize,
    /// A small dataset is repeated until it has had this many optimiser steps, or [`Recipe::MOST_REPEATS`] epochs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_steps: Option<usize>,
    pub batch: usize,
    /// Batches for each optimiser step.
    #[serde(default = "one")]
    pub accumulation: usize,
    pub tuning: Tuning,
    pub optimizer: Optimizer,
    #[serde(default)]
    pub decoding: Decoding,
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Order,
    #[serde(default, skip_serializing_if = "is_default")]
    pub precision: Precision,
    /// Trades time for memory, and changes no result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gradient_checkpointing: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine: EngineName,
    /// For torch: too much work for a CPU, although the model is small. It changes no result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_gpu: bool,
    /// In place of the model's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chat_template: Option<String>,
    /// Makes datasets plain text. The recipe's other training settings are then the second stage's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pretraining: Option<Pretraining>,
}

/// Continued pre-training: documents end to end, in sequences of the recipe's `max_tokens`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pretraining {
    pub epochs: usize,
    /// Sequences for each optimiser step.
    pub batch: usize,
    pub optimizer: Optimizer,
}

/// Defaults are not written, so that a newer setting leaves older fingerprints as they are.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineName {
    #[default]
    Native,
    Torch,
}

/// What becomes of a row that would lose tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LongRows {
    #[default]
    Refuse,
    Cut,
}

/// Of the examples in each epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    #[default]
    Shuffled,
    /// Shuffled so that rows which two datasets share are trained at the same time in both.
    Paired,
    /// Shuffled, and then each stretch of fifty steps has its longest examples first.
    ByLength,
    Given,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    CrossEntropy,
    Contrastive,
    /// Forward KL from the base model with the context to the trained one without it.
    Distillation,
    /// Cross-entropy over the outputs of a classifier's head.
    Classification,
}

fn compact() -> ToolStyle {
    ToolStyle::Compact
}

fn keep() -> PastReasoning {
    PastReasoning::Keep
}

fn one() -> usize {
    1
}

impl Recipe {
    /// The highest `max_tokens`.
    pub const MOST_TOKENS: usize = 1 << 20;
    /// The most epochs that `min_steps` gives.
    pub const MOST_REPEATS: usize = 8;

    /// The optimiser steps in one epoch of so many examples, and in all. An epoch may be left
    /// unfinished, so that a few rows more or less never mean much more or less training.
    pub fn steps_of(&self, examples: usize) -> (usize, usize) {
        let epoch = examples.div_ceil(self.batch * self.accumulation);
        let least = self.min_steps.unwrap_or(0).min(Self::MOST_REPEATS * epoch);
        (epoch, least.max(self.epochs * epoch))
    }

    pub fn rendering(&self) -> Settings {
        Settings {
            tools: self.tools,
            past_reasoning: self.past_reasoning,
            max_tokens: self.max_tokens,
            thinking: self.thinking,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub trials: usize,
    /// Over all of a run's trials.
    pub trained_rows: Option<usize>,
    /// Also the size of the reference datasets and, under `rank`, of each group.
    pub rows_per_dataset: Option<usize>,
    /// Requests, and retrieval's documents, must be the pool's or the corpus's. It keeps an agent
    /// from packing many examples into a row, and from reciting public items.
    #[serde(skip_serializing_if = "is_default")]
    pub given_text_only: bool,
    /// For retrieval: the most negatives in a row of a dataset, and how many the references' have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub negatives_per_row: Option<usize>,
    pub random_references: usize,
    /// Rows that `data_read` returns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_rows: Option<u64>,
    /// Tokens of the base model's forward passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_tokens: Option<u64>,
    /// Tokens into and out of the helper models.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub small_model_tokens: Option<u64>,
    /// Replies of the agent's own model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<u64>,
    /// Tokens into and out of the agent's own model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_tokens: Option<u64>,
    /// The agent's own wall time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u64>,
    /// What the agent's own model may cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dollars: Option<f64>,
}

/// The models that agents may ask for help: Hugging Face ids or folders, or names at a `url`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Helper {
    pub model: String,
    /// An OpenAI-compatible server, such as `http://localhost:8000/v1`.
    pub url: Option<String>,
    pub embedder: String,
    pub embedder_url: Option<String>,
}

impl Default for Helper {
    fn default() -> Self {
        Self {
            model: "HuggingFaceTB/SmolLM2-135M-Instruct".into(),
            url: None,
            embedder: "sentence-transformers/all-MiniLM-L6-v2".into(),
            embedder_url: None,
        }
    }
}

impl Helper {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// What `calibrate` measured of this recipe, for results that train one seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibrated {
    /// The recipe that it holds for. Under any other it is ignored.
    pub recipe_fingerprint: String,
    /// Of the target score between trainings, in points.
    pub seed_deviation: f64,
    /// How many trainings that is the deviation of.
    pub seeds: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            trials: 20,
            trained_rows: None,
            rows_per_dataset: None,
            given_text_only: false,
            negatives_per_row: None,
            random_references: 3,
            read_rows: None,
            model_tokens: None,
            small_model_tokens: None,
            messages: None,
            agent_tokens: None,
            seconds: None,
            dollars: None,
        }
    }
}
