//! What `compare` found.

mod plan;
mod sentences;

use datapalate_stats::{Difference, Needed};
use datapalate_tasks::changes::Counts;
use datapalate_tasks::{Leakage, Split};
use serde::{Deserialize, Serialize};

use crate::{Conditions, Score, SplitScores, pairs};

pub use self::plan::{File, Plan};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub options: Options,
    /// Why no more seeds were added. Absent if their number was given.
    pub ending: Option<Ending>,
    /// The most rows of a dataset that a seed is trained on, if time did not allow for all.
    pub sample_rows: Option<usize>,
    /// About how long one more seed of every dataset would take.
    #[serde(skip)]
    pub seed_seconds: Option<f64>,
    /// Feedback and target items that a dataset copies. They count for none of the datasets.
    #[serde(default)]
    pub items_left_out: usize,
    #[serde(default)]
    pub hidden_items_left_out: usize,
    pub datasets: Vec<Entry>,
    pub references: References,
    /// Every two of the user's datasets, corrected for their number.
    pub pairs: Vec<Pair>,
    pub warnings: Vec<String>,
}

impl Comparison {
    /// Whether the first dataset fails a gate against any of the others.
    pub fn fails(&self, gate: Gate) -> bool {
        self.pairs.iter().take(self.datasets.len() - 1).any(|pair| match gate {
            Gate::Worse => pair.verdict == Some(Verdict::Worse),
            Gate::NotBetter => pair.verdict != Some(Verdict::Better),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gate {
    Worse,
    NotBetter,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub seed: u64,
    /// With `minutes`, those to start with. In a result, those that were trained.
    pub seeds: usize,
    /// The time in which seeds are added.
    pub minutes: Option<f64>,
    /// Whether files that are too large for that time are compared on samples.
    #[serde(default)]
    pub may_sample: bool,
    /// A difference within this many points does not matter.
    pub margin: Option<f64>,
    /// Cuts every dataset to the supervised tokens of the smallest.
    pub equal_tokens: bool,
    pub keep_order: bool,
    /// Trains on parts of each dataset too.
    #[serde(default)]
    pub curve: bool,
    /// Columns of the evaluation file to slice by.
    #[serde(default)]
    pub by: Vec<String>,
    /// Whether the first dataset was made from the second with the help of the feedback items.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_proof: bool,
}

impl Options {
    /// The items that the verdicts are about. Feedback counts, unless it has guided a choice.
    pub fn splits(&self) -> &'static [Split] {
        if self.is_proof { &[Split::Target] } else { &[Split::Feedback, Split::Target] }
    }

    /// The datasets that are set against each other, by their places.
    pub fn pairs(&self, datasets: usize) -> Vec<(usize, usize)> {
        pairs(datasets).into_iter().filter(|(first, _)| *first == 0 || !self.is_proof).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// Every pair had its verdict at an early look.
    Clear,
    /// More seeds would hardly have narrowed the intervals.
    Items,
    Minutes,
    /// The most that are ever added.
    Seeds,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct References {
    pub base: Entry,
    pub random: Option<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// Of the whole file. Absent for base, and for random, which is drawn anew for each seed.
    pub dataset_sha256: Option<String>,
    /// The file's own, which a seed may be trained on only some of.
    pub file_rows: Option<usize>,
    pub rows: usize,
    pub supervised_tokens: usize,
    /// Rows that the recipe cuts at its length limit.
    #[serde(default)]
    pub cut_rows: usize,
    /// One for each seed, on [`Options::splits`], as are `mean` and `combined`.
    pub scores: Vec<f64>,
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub combined: Score,
    #[serde(flatten)]
    pub splits: SplitScores,
    /// Not corrected: they put the pairs in context, and are no part of a verdict.
    pub over_base: Option<Difference>,
    pub over_random: Option<Difference>,
    pub leakage: Option<Leakage>,
    /// Of each seed.
    pub checkpoints: Vec<String>,
    /// From the fewest rows to all that were trained, on the seeds that all sizes have.
    #[serde(default)]
    pub curve: Vec<Point>,
    /// The last point of the curve minus the one before.
    pub doubling: Option<Difference>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Point {
    pub rows: usize,
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pair {
    pub a: String,
    pub b: String,
    /// `a` minus `b`.
    #[serde(flatten)]
    pub difference: Difference,
    /// Absent with one seed, which tells nothing of the noise of training.
    pub verdict: Option<Verdict>,
    /// `a`'s supervised tokens over `b`'s, if they differ enough for size to be the cause.
    pub size_ratio: Option<f64>,
    /// What it would take to tell them apart, if they cannot be now.
    pub needed: Option<Needed>,
    /// Absent under an outside evaluator, which gives no probabilities.
    pub soft: Option<Soft>,
    pub hidden: Option<Difference>,
    /// Regressions first. They are corrected for their number.
    #[serde(default)]
    pub slices: Vec<Part>,
    /// The rows that lead from `b` to `a`.
    pub changes: Option<Counts>,
    pub worth: Option<Worth>,
    pub flipped: Vec<Flip>,
}

/// A second verdict, on how probable the models find the right answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Soft {
    #[serde(flatten)]
    pub difference: Difference,
    pub verdict: Option<Verdict>,
    #[serde(default)]
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// Of a whole answer, or of all that is due in a dialogue or at a shell.
    #[default]
    LogProbability,
    /// From 0 to 100, and for each byte of an answer that is text.
    Probability,
}

/// The difference on some of the items.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// Such as `class: World`.
    pub name: String,
    pub items: usize,
    #[serde(flatten)]
    pub difference: Difference,
    pub verdict: Option<Verdict>,
}

/// How many rows of the worse dataset one row of the better is worth.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worth {
    pub rows: f64,
    /// Whether even the fewest rows that were trained did as well, so that it may be more.
    pub at_least: bool,
}

impl Verdict {
    /// A difference too small to matter is `Equivalent`, even if its sign is known.
    pub fn of(difference: &Difference, margin: Option<f64>) -> Option<Self> {
        difference.verdict().map(|is_clear| match is_clear {
            _ if margin.is_some_and(|margin| difference.is_within(margin)) => Self::Equivalent,
            false => Self::NotDistinguishable,
            true if difference.is_gain() => Self::Better,
            true => Self::Worse,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    #[serde(rename = "better")]
    Better,
    #[serde(rename = "worse")]
    Worse,
    #[serde(rename = "equivalent")]
    Equivalent,
    #[serde(rename = "not distinguishable")]
    NotDistinguishable,
}

/// An item that scores above 50 over one dataset's seeds, and below 50 over the other's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flip {
    pub id: Option<String>,
    pub category: String,
    pub request: String,
    pub answer: String,
    pub a: f64,
    pub b: f64,
    /// From the seed that is most typical of each.
    pub a_output: String,
    pub b_output: String,
}
