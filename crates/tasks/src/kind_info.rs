//! The facts about a kind that code outside its module goes by, in place of its name.

use datapalate_data::ColumnMap;
use datapalate_render::PastReasoning;

use crate::{Loss, Protocol, Scoring, Test};

#[derive(Clone, Copy, Debug)]
pub struct KindInfo {
    pub name: &'static str,
    /// Raised whenever the same outputs would score differently.
    pub scoring_version: u32,
    pub guide: Guide,
    /// The losses that a recipe may choose, the default first.
    pub losses: &'static [Loss],
    pub test: Test,
    pub defaults: Defaults,
}

/// What an agent is told about a kind, in Markdown.
#[derive(Clone, Copy, Debug)]
pub struct Guide {
    /// What the model should learn, and how it is scored.
    pub goal: &'static str,
    /// The fields of the pool's rows and of a dataset's, and the rules that they obey.
    pub rows: &'static str,
}

/// What `init` chooses where the user does not.
#[derive(Clone, Copy, Debug)]
pub struct Defaults {
    /// For a task with a pool.
    pub protocol: Protocol,
    pub rows_per_dataset: usize,
    pub max_tokens: usize,
    pub epochs: usize,
    pub min_steps: Option<usize>,
    pub batch: usize,
    /// When all weights are trained, and under LoRA.
    pub full_rate: f64,
    pub lora_rate: f64,
    /// In its place for the default model, where that was measured to bear more.
    pub small_model_rate: Option<f64>,
    pub past_reasoning: PastReasoning,
    pub temperature: f32,
}

impl Defaults {
    pub const USUAL: Self = Self {
        protocol: Protocol::Optimize,
        rows_per_dataset: 200,
        max_tokens: 1024,
        epochs: 1,
        min_steps: None,
        batch: 4,
        full_rate: 5e-5,
        lora_rate: 1e-3,
        small_model_rate: None,
        past_reasoning: PastReasoning::Keep,
        temperature: 0.0,
    };
    pub const TRAJECTORIES: Self =
        Self { protocol: Protocol::Rank, max_tokens: 8192, ..Self::USUAL };
}

impl KindInfo {
    /// Whether the model is given plain texts, and neither predicts nor writes any.
    pub fn only_reads(&self) -> bool {
        matches!(self.test, Test::Search | Test::Classes)
    }

    /// The map under which this kind's files are read.
    pub fn columns(&self, map: &ColumnMap) -> ColumnMap {
        if self.test == Test::Classes { map.clone().expecting_labels() } else { map.clone() }
    }

    /// Whether evaluation has the model write, as opposed to only weighing given texts.
    pub fn generates(&self, scoring: &Scoring) -> bool {
        self.test != Test::Options && !self.only_reads() && scoring.generates()
    }
}
