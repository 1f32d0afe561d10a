//! Two datasets, side by side.

use datapalate_stats::{Difference, Needed};
use datapalate_tasks::{Kind, Split};
use serde::{Deserialize, Serialize};

use super::{Entry, are_unlike};
use crate::scores::{Scale, Scales};
use crate::{Error, Trial};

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

impl Pair {
    pub(super) fn new(
        scales: &Scales,
        scale: &Scale,
        sides: [(&Entry, &[Trial]); 2],
        comparisons: usize,
    ) -> Result<Self, Error> {
        let [(first, a), (second, b)] = sides;
        let difference = scale.difference(a, b, comparisons)?;
        let hidden = scales.of(&[Split::Hidden])?;
        let sizes = [first, second].map(|entry| entry.supervised_tokens);
        let verdict = difference.verdict().map(|is_clear| match is_clear {
            false => Verdict::NotDistinguishable,
            true if difference.is_gain() => Verdict::Better,
            true => Verdict::Worse,
        });
        Ok(Self {
            a: first.name.clone(),
            b: second.name.clone(),
            verdict,
            size_ratio: are_unlike(sizes[0], sizes[1]).then(|| sizes[0] as f64 / sizes[1] as f64),
            needed: (verdict == Some(Verdict::NotDistinguishable)).then(|| difference.needed()),
            difference,
            soft: scale.soft_difference(a, b, comparisons)?,
            hidden: hidden.map(|hidden| hidden.difference(a, b, comparisons)).transpose()?,
            flipped: flips(scales.task.kind, scale, a, b),
        })
    }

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

fn flips(kind: &dyn Kind, scale: &Scale, a: &[Trial], b: &[Trial]) -> Vec<Flip> {
    let items = scale.rows().zip(typical(scale, a)).zip(typical(scale, b));
    let flipped = items.filter(|((_, (a, _)), (b, _))| a.min(*b) < 50.0 && a.max(*b) > 50.0);
    flipped
        .map(|((row, (a, a_output)), (b, b_output))| Flip {
            id: row.id.clone(),
            category: row.category.clone(),
            request: kind.request(row),
            answer: kind.answer(row),
            a,
            b,
            a_output,
            b_output,
        })
        .collect()
}

/// Each item's mean score over the seeds, and the output of the seed nearest to it.
fn typical(scale: &Scale, trials: &[Trial]) -> Vec<(f64, String)> {
    let mut seeds: Vec<_> = trials.iter().map(|trial| scale.results(trial).into_iter()).collect();
    let next_item = || {
        let items: Vec<_> = seeds.iter_mut().filter_map(Iterator::next).collect();
        let mean = items.iter().map(|item| item.score).sum::<f64>() / items.len() as f64;
        let nearest = items
            .iter()
            .min_by(|a, b| (a.score - mean).abs().total_cmp(&(b.score - mean).abs()))?;
        Some((mean, nearest.output.clone()))
    };
    std::iter::from_fn(next_item).collect()
}
