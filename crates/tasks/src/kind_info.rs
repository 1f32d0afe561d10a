//! The facts about a kind that code outside its module goes by, in place of its name.

use datapalate_render::PastReasoning;

use crate::{Loss, Protocol, Scoring};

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

/// How a trained model is put to the test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    /// It answers in words, and the task's `scoring.metric` scores them.
    Metric,
    /// It answers with tool calls.
    Calls,
    /// It serves a user over several turns.
    Dialogue,
    /// It types at a shell in a sandbox.
    Shell,
    /// It weighs given options.
    Options,
    /// It is an encoder, and ranks documents.
    Search,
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
    pub batch: usize,
    pub past_reasoning: PastReasoning,
    pub temperature: f32,
}

impl Defaults {
    pub const USUAL: Self = Self {
        protocol: Protocol::Optimize,
        rows_per_dataset: 200,
        max_tokens: 1024,
        epochs: 1,
        batch: 4,
        past_reasoning: PastReasoning::Keep,
        temperature: 0.0,
    };
    pub const TRAJECTORIES: Self =
        Self { protocol: Protocol::Rank, max_tokens: 8192, ..Self::USUAL };
}

impl KindInfo {
    pub fn is_encoder(&self) -> bool {
        self.test == Test::Search
    }

    /// Whether evaluation has the model write, as opposed to only weighing given texts.
    pub fn generates(&self, scoring: &Scoring) -> bool {
        !matches!(self.test, Test::Options | Test::Search) && scoring.generates()
    }
}
