//! What a kind of task must say about its rows.

use std::collections::{BTreeMap, BTreeSet};

use datapalate_data::Problem;
use datapalate_engine::{Completion, Decoding, Model, OnProgress, Request, Stops};
use datapalate_render::{Example, Question, Rendered, Renderer};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Draws, Error, KindInfo, Loss, Reference, Rng, Row, Scoring, TaskFiles};

/// What a file's rows are for. See [`TaskFiles`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// What is trained on, the oracle's rows included.
    Dataset,
    Pool,
    /// A row of a split.
    Item,
    Corpus,
    Sources,
    Documents,
}

/// Sees a dataset's rows in order, and refuses those that break a rule.
pub type Rules<'a> = Box<dyn FnMut(&Row) -> Result<(), Problem> + 'a>;

pub trait Kind: Corruption + Sync {
    fn info(&self) -> KindInfo;

    /// Checks a row's shape, and never whether it is right: that would do an agent's work.
    fn admit(&self, role: Role, row: &datapalate_data::Row) -> Result<Row, Problem>;

    /// The rules that no row can be held to alone: across a dataset, or against the task's files.
    fn rules<'a>(&self, _: &'a TaskFiles) -> Option<Rules<'a>> {
        None
    }

    /// What is odd about an admitted row's shape.
    fn warning(&self, _: &Row) -> Option<Problem> {
        None
    }

    /// What is wrong with a dataset as a whole, or else what is odd, from its rows in each category.
    fn review(
        &self,
        _categories: &BTreeMap<String, usize>,
        _: Option<&TaskFiles>,
    ) -> Result<Vec<String>, String> {
        Ok(Vec::new())
    }

    /// Puts an item in its category, where the metric decides that.
    fn categorise(&self, _item: &mut Row, _: &Scoring) {}

    /// What a row of the pool is trained as when it is only chosen, as under `rank`.
    fn as_chosen(&self, row: &Row) -> Row {
        row.clone()
    }

    /// A reference's rows, where they are not simply drawn from the pool. Empty if the task has none.
    fn reference(&self, _: Reference, _: Draws, _seed: u64) -> Option<Vec<Row>> {
        None
    }

    /// The row's content, in a layout that reads back to the same row.
    fn fields(&self, row: &Row) -> Map<String, Value>;

    /// What the row asks, in plain words, for finding duplicates and leaks.
    fn request(&self, row: &Row) -> String;

    /// The gold answer as a person would read it.
    fn answer(&self, row: &Row) -> String;

    /// What the row is about that others may be too, such as the functions that it calls.
    fn sources(&self, _: &Row) -> Vec<String> {
        Vec::new()
    }

    /// What is trained on. For the contrastive loss: the query, its positive, then its negatives.
    fn examples(&self, renderer: &Renderer, row: &Row) -> Result<Rendered, Error>;

    /// What the row would lose under this loss to a limit of the kind's own, whatever the recipe's.
    fn overflow(&self, _: &Renderer, _: &Row, _: Loss) -> Result<Option<Problem>, Error> {
        Ok(None)
    }

    /// A row that we wrote, without what the kind would not train on.
    fn shortened(&self, _: &Renderer, row: Row) -> Result<Row, Error> {
        Ok(row)
    }

    /// For distillation: what the teacher reads, with the supervised tokens of the row's one example.
    fn teacher(&self, _: &Renderer, _: &Row) -> Result<Example, Error> {
        Err(Error::Input(format!("the `{}` kind has no teacher to distil", self.info().name)))
    }

    /// The row as an evaluation item. An error says why no model could answer it.
    fn question(
        &self,
        renderer: &Renderer,
        row: &Row,
        scoring: &Scoring,
    ) -> Result<Question, Error>;

    fn evaluate(&self, items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error>;

    /// The files that a generated item needs outside datapalate, each with its path.
    fn item_files(&self, _: &Row) -> Vec<(String, Vec<u8>)> {
        Vec::new()
    }
}

/// Takes an operator's name and a row.
pub type Corrupter<'a> = Box<dyn Fn(&str, &Row, &mut Rng) -> Option<Row> + 'a>;

/// How a kind's rows can be spoilt on purpose. A kind may leave all of it out.
pub trait Corruption {
    fn operators(&self) -> &'static [Operator] {
        &[]
    }

    /// The row with one fault, or nothing if the operator does not apply to it. `donors` are rows
    /// from which to borrow plausible material.
    fn corrupt(&self, _operator: &str, _: &Row, _donors: &[Row], _: &mut Rng) -> Option<Row> {
        None
    }

    /// [`Corruption::corrupt`] for many rows, for a kind that first has to study the donors.
    fn corrupter<'a>(&'a self, donors: &'a [Row]) -> Corrupter<'a> {
        Box::new(move |operator, row, rng| self.corrupt(operator, row, donors, rng))
    }

    /// The row without what only an uncorrupted one could have, such as other accepted answers.
    fn with_one_answer(&self, row: &Row) -> Row {
        row.clone()
    }

    /// The row with the one answer that a model could always give, if the kind has one.
    fn with_constant_answer(&self, row: &Row) -> Row {
        row.clone()
    }

    /// Whether a corrupted or edited row is right, given the row that it was made from.
    fn is_right(&self, row: &Row, truth: &Row) -> bool {
        row.body == truth.body
    }
}

/// One way of spoiling a row.
#[derive(Clone, Copy, Debug)]
pub struct Operator {
    pub name: &'static str,
    /// Whether a rule can see the fault without understanding the row.
    pub of_form: bool,
    /// How often it is chosen among those that apply to a row.
    pub weight: f64,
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
    /// [`TaskFiles::documents`].
    pub documents: &'a [Row],
    /// [`TaskFiles::classes`].
    pub classes: &'a [String],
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
        let reply = |(Completion { tokens, stopped, draft_log_probs }, request): (_, &Request)| {
            Ok(Reply {
                text: self.renderer.reply(&request.prompt, &tokens)?,
                gold_log_prob: total(&draft_log_probs),
                // One that did not stop is either a false start or ran into the limit.
                is_cut_off: !stopped
                    && tokens.len() >= self.decoding.max_new_tokens.min(Stops::GLIMPSE + 1),
            })
        };
        completions.into_iter().zip(&requests).map(reply).collect()
    }
}

pub(crate) fn total(log_probs: &[f32]) -> f64 {
    log_probs.iter().copied().map(f64::from).sum()
}

impl Row {
    /// The one form in which the row is stored and handed to agents.
    pub fn to_json(&self, kind: &dyn Kind) -> Value {
        let mut fields = Map::new();
        fields.extend(self.id.as_ref().map(|id| ("id".into(), json!(id))));
        fields.extend(kind.fields(self));
        fields.insert("category".into(), json!(self.category));
        fields.extend(self.group.as_ref().map(|group| ("meta".into(), json!({"group": group}))));
        fields.into()
    }
}

pub fn jsonl<'a>(kind: &dyn Kind, rows: impl IntoIterator<Item = &'a Row>) -> String {
    rows.into_iter().map(|row| row.to_json(kind).to_string() + "\n").collect()
}
