//! What `compare` found.

use datapalate_stats::{Difference, Needed};
use datapalate_tasks::Leakage;
use serde::{Deserialize, Serialize};

use crate::{Conditions, Score, SplitScores};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub options: Options,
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
    /// Which items do not count and why, if there are any.
    pub fn left_out(&self) -> Option<String> {
        let (scored, hidden) = (self.items_left_out, self.hidden_items_left_out);
        let also =
            if hidden > 0 { format!(", as are {hidden} hidden ones") } else { String::new() };
        (scored + hidden > 0).then(|| {
            let all = scored + self.references.base.combined.items;
            let (are, them) = if scored == 1 && hidden == 0 { ("is", "it") } else { ("are", "them") };
 format!("{scored} of the {all} items {are} left out for every dataset{also}, because a dataset copies {them}.")
        })
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Options {
    pub seed: u64,
    pub seeds: usize,
    /// Cuts every dataset to the supervised tokens of the smallest.
    pub equal_tokens: bool,
    pub keep_order: bool,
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
    pub rows: usize,
    pub supervised_tokens: usize,
    /// Rows that the recipe cuts at its length limit.
    #[serde(default)]
    pub cut_rows: usize,
    /// One for each seed, on feedback and target together, as are `mean` and `combined`.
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
    pub soft: Difference,
    pub hidden: Option<Difference>,
    pub flipped: Vec<Flip>,
}

impl Pair {
    /// The words between the two names, if there is a verdict.
    pub fn relation(&self) -> Option<&'static str> {
        Some(match self.verdict.filter(|_| self.difference.covers_seeds)? {
            Verdict::Better => "better than",
            Verdict::Worse => "worse than",
            Verdict::NotDistinguishable => "not distinguishable from",
        })
    }

    /// What belongs to the verdict's own sentence when the sizes differ. Empty otherwise.
    pub fn size_clause(&self) -> String {
        let Some(ratio) = self.size_ratio else { return String::new() };
        let (larger, times) = if ratio > 1.0 { (&self.a, ratio) } else { (&self.b, 1.0 / ratio) };
        let larger_leads =
            if ratio > 1.0 { self.difference.is_gain() } else { self.difference.is_loss() };
        let doubt = if larger_leads { ", so its size may be the cause" } else { "" };
        format!("; {larger} is larger, with {times:.1} times the supervised tokens{doubt}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    #[serde(rename = "better")]
    Better,
    #[serde(rename = "worse")]
    Worse,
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
