//! What a kind of task must say about its rows.

use std::collections::BTreeSet;

use datapalate_data::Problem;
use datapalate_engine::{Completion, Decoding, Model, OnProgress, Request, Stops};
use datapalate_render::{Question, Rendered, Renderer};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::kinds::{chat::Chat, tool_calls::ToolCalls};
use crate::{Error, Operator, Rng, Row, Scoring};

pub static KINDS: [&dyn Kind; 2] = [&ToolCalls, &Chat];

pub fn kind_named(name: &str) -> Result<&'static dyn Kind, Error> {
    KINDS.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
        let known = KINDS.map(Kind::name).join(", ");
        Error::Input(format!("there is no kind `{name}`; the kinds are {known}"))
    })
}

pub trait Kind: Sync {
    fn name(&self) -> &'static str;

    /// Raised whenever the same outputs would score differently.
    fn scoring_version(&self) -> u32;

    /// Checks a row's shape, and never whether it is right: that would do an agent's work.
    fn admit(&self, row: &datapalate_data::Row) -> Result<Row, Problem>;

    /// What is odd about an admitted row's shape.
    fn warning(&self, row: &Row) -> Option<Problem>;

    /// The row's content, in a layout that reads back to the same row.
    fn fields(&self, row: &Row) -> Map<String, Value>;

    /// What the row asks, in plain words, for finding duplicates and leaks.
    fn request(&self, row: &Row) -> String;

    /// The gold answer as a person would read it.
    fn answer(&self, row: &Row) -> String;

    /// What the row is about that others may be too, such as the functions that it calls.
    fn sources(&self, row: &Row) -> Vec<String>;

    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error>;

    /// The row as an evaluation item. An error says why no model could answer it.
    fn question(
        &self,
        renderer: &Renderer,
        row: &Row,
        scoring: &Scoring,
    ) -> Result<Question, Error>;

    fn evaluate(&self, items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error>;

    fn operators(&self) -> &'static [Operator];

    /// The row with one fault, or nothing if the operator does not apply to it. `donors` are rows
    /// from which to borrow plausible material.
    fn corrupt(&self, operator: &str, row: &Row, donors: &[Row], rng: &mut Rng) -> Option<Row>;

    /// The row without what only an uncorrupted one could have, such as other accepted answers.
    fn with_one_answer(&self, row: &Row) -> Row;

    /// The row with the one answer that a model could always give.
    fn with_constant_answer(&self, row: &Row) -> Row;

    /// Whether a corrupted or edited row is right, given the row that it was made from.
    fn is_right(&self, row: &Row, truth: &Row) -> bool;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemScore {
    /// From 0 to 100.
    pub score: f64,
    /// The gold answer's log-probability.
    pub soft: f64,
    pub output: String,
    /// Whether the output ran into the length limit.
    pub is_cut_off: bool,
}

/// A model under test, and all that is needed to question it.
pub struct Evaluation<'a> {
    pub model: &'a mut dyn Model,
    pub renderer: &'a Renderer,
    pub decoding: &'a Decoding,
    pub scoring: &'a Scoring,
    pub seed: u64,
    pub progress: OnProgress<'a>,
}

/// A generated reply, and the log-probability of the gold one.
pub(crate) struct Reply {
    pub text: String,
    gold_log_prob: f64,
    is_cut_off: bool,
}

impl Reply {
    /// `share` runs from 0 for a wrong reply to 1 for a right one.
    pub fn scored(self, share: f64) -> ItemScore {
        let Self { text, gold_log_prob, is_cut_off } = self;
        ItemScore { score: 100.0 * share, soft: gold_log_prob, output: text, is_cut_off }
    }
}

impl Evaluation<'_> {
    pub(crate) fn questions(&self, kind: &dyn Kind, items: &[Row]) -> Result<Vec<Question>, Error> {
        items.iter().map(|item| kind.question(self.renderer, item, self.scoring)).collect()
    }

    pub(crate) fn replies(
        &mut self,
        questions: Vec<Question>,
        false_starts: BTreeSet<u32>,
    ) -> Result<Vec<Reply>, Error> {
        let mut seeds = crate::rng("decoding", &[self.seed]);
        let request = |Question { prompt, answer }| Request {
            prompt,
            draft: answer,
            seed: seeds.random(),
            dialogue: None,
        };
        let requests: Vec<Request> = questions.into_iter().map(request).collect();
        let stops = Stops { tokens: self.renderer.stop_tokens().to_vec(), false_starts };
        let completions = self.model.generate(&requests, self.decoding, &stops, self.progress)?;
        let reply = |Completion { tokens, draft_log_probs, .. }| {
            Ok(Reply {
                text: self.renderer.decode(&tokens)?,
                gold_log_prob: total(&draft_log_probs),
                is_cut_off: tokens.len() >= self.decoding.max_new_tokens,
            })
        };
        completions.into_iter().map(reply).collect()
    }
}

pub(crate) fn total(log_probs: &[f32]) -> f64 {
    log_probs.iter().copied().map(f64::from).sum()
}
