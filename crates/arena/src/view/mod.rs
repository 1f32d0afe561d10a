//! What an agent may learn of a task short of training: its visible rows, and forward passes.
//!
//! Built-in agents call this directly and other agents through the tools, so both pay the same.

mod endpoint;
mod helpers;
mod passes;
mod search;

use std::sync::OnceLock;

use datapalate_data::{Conversation, Message, Role};
use datapalate_engine::Example;
use datapalate_lab::Bench;
use datapalate_records::{Error, Quota};
use datapalate_tasks::dataset::examples;
use datapalate_tasks::{Kind, Protocol, Reference, Row, Spec, rng, sha256};
use helpers::Helpers;
use passes::Passes;
use rand::RngExt;
use rayon::prelude::*;
use schemars::JsonSchema;
use search::WordIndex;
use serde::{Deserialize, Serialize};

use crate::meter::Meter;

pub use search::Hit;

/// A bench, with what is loaded only for agents and is kept from run to run.
pub struct Arena {
    pub bench: Bench,
    helpers: Helpers,
    /// Of the corpus, built by the first search.
    word_index: OnceLock<WordIndex>,
}

impl Arena {
    pub fn new(bench: Bench) -> Self {
        Self { bench, helpers: Helpers::default(), word_index: OnceLock::new() }
    }

    /// With no budget, as in a calibration.
    pub fn view(&self, seed: u64) -> View<'_> {
        View { arena: self, meter: None, seed }
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) arena: &'a Arena,
    /// Absent outside a run.
    pub(crate) meter: Option<&'a Meter<'a>>,
    /// For the agent's own choices.
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RowLoss {
    /// The mean over the supervised tokens. Absent if the length limit leaves none.
    pub loss: Option<f64>,
    pub tokens: usize,
    pub supervised_tokens: usize,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Continuation {
    /// The user's turn.
    pub prompt: String,
    /// The assistant's reply to it.
    pub continuation: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    /// The most tokens of a reply.
    pub max_tokens: usize,
    /// 0 is greedy.
    pub temperature: f32,
    pub top_p: f32,
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { max_tokens: 128, temperature: 0.0, top_p: 1.0, seed: 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Generated {
    pub text: String,
    /// Whether it ran into `max_tokens`.
    pub cut_off: bool,
}

impl<'a> View<'a> {
    pub fn kind(&self) -> &'static dyn Kind {
        self.arena.bench.task.kind
    }

    pub fn pool(&self) -> &'a [Row] {
        &self.arena.bench.task.rows.pool
    }

    /// Documents to mine for negatives.
    pub fn corpus(&self) -> &'a [Row] {
        &self.arena.bench.task.rows.corpus
    }

    /// The passages that feedback and target draw on.
    pub fn sources(&self) -> &'a [Row] {
        &self.arena.bench.task.rows.sources
    }

    pub(crate) fn spec(&self) -> &'a Spec {
        &self.arena.bench.task.spec
    }

    pub fn protocol(&self) -> Protocol {
        self.spec().protocol
    }

    pub fn group_size(&self) -> usize {
        self.arena.bench.task.dataset_size()
    }

    /// The most rows that one dataset may have.
    pub fn count(&self) -> usize {
        let budget = &self.spec().budget;
        budget.rows_per_dataset.into_iter().chain(budget.trained_rows).min().unwrap_or(usize::MAX)
    }

    /// Where a dataset's rows are built and not merely chosen: rows built as the random reference's
    /// are, from another draw.
    pub fn random_construction(&self) -> Option<Vec<Row>> {
        let seed = rng("random agent", &[self.seed]).random();
        let mut rows =
            self.kind().reference(Reference::Random, self.arena.bench.task.draws(), seed)?;
        rows.truncate(self.count());
        Some(rows)
    }

    /// Rows that a built-in agent wrote, without what the kind would not train on.
    pub fn shortened(&self, rows: Vec<Row>) -> Result<Vec<Row>, Error> {
        let renderer = &self.arena.bench.checker.renderer;
        rows.into_iter().map(|row| Ok(self.kind().shortened(renderer, row)?)).collect()
    }

    /// Each row's number of tokens, over all that it is trained as. This is free.
    pub fn lengths(&self, rows: &[Row]) -> Result<Vec<usize>, Error> {
        Ok(self.rendered(rows)?.iter().map(|examples| tokens(examples)).collect())
    }

    /// The untrained model's cross-entropy on what each row supervises.
    pub fn losses(&self, rows: &[Row]) -> Result<Vec<RowLoss>, Error> {
        self.refuse_encoder()?;
        let rendered = self.rendered(rows)?;
        let mut found = self.base().log_probs(&rendered.concat())?.into_iter();
        let loss = |examples: &Vec<Example>| {
            let all: Vec<f32> = found.by_ref().take(examples.len()).flatten().collect();
            let total: f64 = all.iter().copied().map(f64::from).sum();
            let loss = (!all.is_empty()).then(|| -total / all.len() as f64);
            RowLoss { loss, tokens: tokens(examples), supervised_tokens: all.len() }
        };
        Ok(rendered.iter().map(loss).collect())
    }

    /// Each token of each continuation, its end token included, with its log-probability.
    pub fn log_probs(&self, inputs: &[Continuation]) -> Result<Vec<Vec<(String, f32)>>, Error> {
        self.refuse_encoder()?;
        let renderer = &self.arena.bench.checker.renderer;
        let render = |Continuation { prompt, continuation }: &Continuation| {
            let messages =
                vec![Message::new(Role::User, prompt), Message::new(Role::Assistant, continuation)];
            let question = renderer.question(&Conversation { tools: Vec::new(), messages })?;
            let supervised =
                [vec![false; question.prompt.len()], vec![true; question.answer.len()]];
            Ok(Example {
                tokens: [question.prompt, question.answer].concat(),
                supervised: supervised.concat(),
            })
        };
        let examples = inputs.par_iter().map(render).collect::<Result<Vec<_>, Error>>()?;
        let named = |(example, found): (&Example, Vec<f32>)| {
            let tokens = example.targets().zip(found);
            tokens.map(|((_, token), found)| Ok((renderer.decode(&[token])?, found))).collect()
        };
        examples.iter().zip(self.base().log_probs(&examples)?).map(named).collect()
    }

    /// The untrained model's reply to each prompt.
    pub fn generate(
        &self,
        prompts: &[String],
        sampling: &Sampling,
    ) -> Result<Vec<Generated>, Error> {
        self.refuse_encoder()?;
        self.base().generate(prompts, sampling)
    }

    /// The untrained model's embedding of each text, of unit length.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        self.base().embed(texts)
    }

    fn base(&self) -> Passes<'_> {
        let Bench { weights, checker, .. } = &self.arena.bench;
        Passes { view: *self, weights, renderer: &checker.renderer, quota: Quota::ModelTokens }
    }

    fn rendered(&self, rows: &[Row]) -> Result<Vec<Vec<Example>>, Error> {
        let (kind, renderer) = (self.kind(), &self.arena.bench.checker.renderer);
        rows.par_iter().map(|row| Ok(examples(kind.examples(renderer, row)?))).collect()
    }

    fn refuse_encoder(&self) -> Result<(), Error> {
        match self.kind().info().only_reads() {
            true => Err(Error::Input(
                "this task's model is an encoder or a classifier: it gives embeddings, and no token's probability"
                    .into(),
            )),
            false => Ok(()),
        }
    }

    /// Does work of at most `most` tokens within the run's budget. `request` names the work.
    fn spend<T>(
        &self,
        quota: Quota,
        request: Option<&[String]>,
        most: usize,
        work: impl FnOnce() -> Result<(T, usize), Error>,
    ) -> Result<T, Error> {
        let request = request.map(|keys| sha256(keys.concat()));
        match self.meter {
            Some(meter) => meter.spend(quota, request.as_deref(), most, work),
            None => Ok(work()?.0),
        }
    }

    fn refuse_if_late(&self) -> Result<(), Error> {
        self.meter.map_or(Ok(()), Meter::refuse_if_late)
    }
}

pub(crate) fn tokens(examples: &[Example]) -> usize {
    examples.iter().map(|example| example.tokens.len()).sum()
}
