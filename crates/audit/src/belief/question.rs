//! One question that every row answers, and what a model of the other rows would have answered.

use std::collections::HashSet;

use datapalate_engine::{Features, Fit, Regression, nearest};
use datapalate_records::Error;

use crate::groups::{FOLDS, at_most};
use crate::wording::Terms;

/// As scikit-learn's `C`. The file's answers are noisy, so it is on the low side.
const LOOSENESS: f32 = 3.0;
const STEPS: usize = 40;
/// More rows would make the regression hardly better.
const MOST_LEARNT: usize = 20_000;
/// Without a regression, so many of the nearest rows vote.
const NEIGHBOURS: usize = 20;

/// Equally many numbers for each row.
#[derive(Default)]
pub struct Dense {
    values: Vec<f32>,
    width: usize,
}

impl Dense {
    pub fn new(values: Vec<f32>, width: usize) -> Self {
        Self { values, width }
    }

    /// Moved so that their mean is zero, and scaled to lie at about `radius` from it.
    pub fn centred(mut values: Vec<f32>, width: usize, radius: f32) -> Self {
        let count = values.len() / width.max(1);
        for column in 0..width {
            let mean = values.iter().skip(column).step_by(width).sum::<f32>() / count as f32;
            values.iter_mut().skip(column).step_by(width).for_each(|value| *value -= mean);
        }
        let spread =
            values.iter().map(|value| f64::from(value * value)).sum::<f64>() / count as f64;
        let scale = radius / (spread as f32).max(1e-6).sqrt();
        values.iter_mut().for_each(|value| *value *= scale);
        Self { values, width }
    }

    pub fn row(&self, at: usize) -> &[f32] {
        &self.values[at * self.width..][..self.width]
    }
}

pub struct Question {
    pub dense: Dense,
    pub classes: usize,
    /// Each row's own answer.
    pub given: Vec<usize>,
    /// Each row's log-probability of each class, from the file's rows in the other folds.
    pub out_of_fold: Vec<f32>,
    /// For each class, whether that tells it from the others.
    pub is_known: Vec<bool>,
}

impl Question {
    pub fn new(dense: Dense, given: Vec<usize>, classes: usize) -> Self {
        let out_of_fold = vec![0.0; given.len() * classes];
        Self { dense, classes, given, out_of_fold, is_known: Vec::new() }
    }

    /// The first `own` rows are the file's.
    pub fn answered(
        mut self,
        terms: &[Terms],
        (groups, own): (&[usize], usize),
        may_fit: bool,
    ) -> Result<Self, Error> {
        for fold in 0..FOLDS {
            let asked = Vec::from_iter((0..groups.len()).filter(|at| groups[*at] % FOLDS == fold));
            let others = at_most((0..own).filter(|at| groups[*at] % FOLDS != fold), MOST_LEARNT);
            let learnt = Vec::from_iter(others.into_iter().map(|at| (at, self.given[at])));
            let found = match may_fit {
                true => self.predicted(terms, &learnt, &asked)?,
                false => self.voted(&learnt, &asked),
            };
            for (at, row) in asked.iter().zip(found.chunks(self.classes)) {
                self.out_of_fold[at * self.classes..][..self.classes].copy_from_slice(row);
            }
        }
        self.is_known = self.known(&groups[..own]);
        Ok(self)
    }

    pub fn features<'a>(&'a self, terms: &'a [Terms], at: usize) -> Features<'a> {
        Features { dense: self.dense.row(at), sparse: &terms[at] }
    }

    /// By a regression on rows that each come with their class.
    pub fn predicted(
        &self,
        terms: &[Terms],
        learnt: &[(usize, usize)],
        asked: &[usize],
    ) -> Result<Vec<f32>, Error> {
        if learnt.is_empty() {
            return Ok(vec![-(self.classes as f32).ln(); asked.len() * self.classes]);
        }
        let mut counts = vec![0.0; self.classes];
        learnt.iter().for_each(|(_, class)| counts[*class] += 1.0);
        // A rare class weighs as much as a quarter of an average one, or it would never be learnt.
        let least = learnt.len() as f32 / (4 * self.classes) as f32;
        let weight = |class: usize| (least / counts[class]).clamp(1.0, 10.0) / learnt.len() as f32;
        let targets = &Vec::from_iter(learnt.iter().map(|(_, class)| (*class, weight(*class))));
        let fit = Fit { targets, classes: self.classes, looseness: LOOSENESS, steps: STEPS };
        let rows = Vec::from_iter(learnt.iter().map(|(at, _)| self.features(terms, *at)));
        let asked = Vec::from_iter(asked.iter().map(|at| self.features(terms, *at)));
        Ok(Regression::fit(&rows, &fit)?.log_probs(&asked))
    }

    fn voted(&self, learnt: &[(usize, usize)], asked: &[usize]) -> Vec<f32> {
        let vector = |at: &usize| self.dense.row(*at).to_vec();
        let voters = Vec::from_iter(learnt.iter().map(|(at, _)| vector(at)));
        let shares = |near: Vec<(usize, f32)>| {
            let mut votes = vec![0.1 / self.classes as f32; self.classes];
            for ((voter, _), rank) in near.into_iter().zip(1u8..) {
                votes[learnt[voter].1] += f32::from(rank).sqrt().recip();
            }
            let all: f32 = votes.iter().sum();
            votes.into_iter().map(move |votes| (votes / all).ln())
        };
        let found = nearest(&Vec::from_iter(asked.iter().map(vector)), &voters, NEIGHBOURS);
        found.into_iter().flat_map(shares).collect()
    }

    /// A class is known if it has a group for each fold, and its rows get twice the odds for it that
    /// the others do.
    fn known(&self, groups: &[usize]) -> Vec<bool> {
        let mut members = vec![HashSet::new(); self.classes];
        let mut sums = vec![[(0.0f64, 0.0); 2]; self.classes];
        for ((row, given), group) in
            self.out_of_fold.chunks(self.classes).zip(&self.given).zip(groups)
        {
            members[*given].insert(group);
            for (class, log_prob) in row.iter().enumerate() {
                let (chance, rows) = &mut sums[class][usize::from(class == *given)];
                (*chance, *rows) = (*chance + f64::from(log_prob.exp()), *rows + 1.0);
            }
        }
        let odds = |(chance, rows): (f64, f64)| chance / (rows - chance);
        let is_known = |(members, [others, own]): (HashSet<_>, [_; 2])| {
            members.len() >= FOLDS && odds(own) >= 2.0 * odds(others)
        };
        members.into_iter().zip(sums).map(is_known).collect()
    }
}
