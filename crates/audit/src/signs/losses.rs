//! What the model's loss on each token of a reply shows.
//!
//! A high loss alone mostly means a hard row. These signs ask what the loss is high on, and why.

use datapalate_data::{Body, Role};
use datapalate_records::Error;
use datapalate_records::audit::Cause;
use datapalate_tasks::{Kind, Row, Test};

use super::{Hit, Sign, quantile, sigmoid};
use crate::groups::{FOLDS, at_most};
use crate::{Fold, Senses};

/// Enough to learn the form of the answers, and what they take from their requests.
const MOST_LEARNT: usize = 300;
/// In the clearest data too, about this share of right answers is as likely after another request.
const FEWEST_MISFITS: f32 = 0.002;
/// If a typical answer's tokens have less loss in all, it follows from its request.
const PREDICTABLE: f32 = 10.0;

pub struct Losses {
    /// Of each supervised token of each row.
    pub tokens: Vec<Vec<f32>>,
    /// The sum of the same after another row's request.
    swapped: Vec<Option<f32>>,
    own: usize,
}

impl Losses {
    /// Each half of the rows is read by a model of the other. The first `own` rows are the file's.
    pub fn of(
        kind: &dyn Kind,
        (rows, own): (&[Row], usize),
        groups: &[usize],
        senses: &dyn Senses,
    ) -> Result<Self, Error> {
        let (mut folds, mut places) = (Vec::new(), Vec::new());
        let mut answers = std::collections::HashMap::<String, usize>::new();
        rows.iter().for_each(|row| *answers.entry(kind.answer(row)).or_default() += 1);
        for half in 0..2 {
            let mut members = Vec::from_iter((0..rows.len()).filter(|at| groups[*at] % 2 == half));
            members.sort_by_key(|at| groups[*at]);
            let mut asked = Vec::new();
            for (number, at) in members.iter().enumerate() {
                let other = members[(number + members.len() / 2) % members.len()];
                // A stock answer, such as a refusal, is meant to suit many requests.
                let is_own =
                    answers[&kind.answer(&rows[*at])] < FOLDS && groups[other] != groups[*at];
                let swapped = (is_own && kind.info().test == Test::Metric)
                    .then(|| with_request(&rows[*at], kind.request(&rows[other])));
                places.push((*at, swapped.is_some()));
                asked.extend([rows[*at].clone()].into_iter().chain(swapped));
            }
            let others = at_most((0..own).filter(|at| groups[*at] % 2 != half), MOST_LEARNT);
            folds.push(Fold {
                learnt: others.into_iter().map(|at| rows[at].clone()).collect(),
                asked,
            });
        }
        let mut found = senses.losses(&folds)?.into_iter();
        let (mut tokens, mut swapped) = (vec![Vec::new(); rows.len()], vec![None; rows.len()]);
        for (at, has_swapped) in places {
            tokens[at] = found.next().unwrap_or_default();
            // Another request may leave no room for all of the answer.
            let other = has_swapped.then(|| found.next()).flatten();
            swapped[at] = other.filter(|it| it.len() == tokens[at].len()).map(|it| it.iter().sum());
        }
        Ok(Self { tokens, swapped, own })
    }

    pub fn signs(&self) -> Vec<Sign> {
        vec![self.misfits(), self.abrupt_ends(), self.surprises()]
    }

    /// The rows that have a measure, with it.
    fn measured(&self, measure: impl Fn(usize, &[f32]) -> Option<f32>) -> Vec<(usize, f32)> {
        let rows = self.tokens.iter().enumerate().filter(|(_, tokens)| !tokens.is_empty());
        rows.filter_map(|(at, tokens)| Some((at, measure(at, tokens)?))).collect()
    }

    fn of_file<'a>(&self, all: &'a [(usize, f32)]) -> impl Iterator<Item = f32> + Clone + use<'a> {
        all[..all.partition_point(|(at, _)| *at < self.own)].iter().map(|(_, value)| *value)
    }

    /// An answer to something else is as often likelier after another request as it is less likely.
    /// So the rows on the one side of even tell how many on the other side are such answers.
    fn misfits(&self) -> Sign {
        let ratio = |at: usize, own: &[f32]| {
            Some(((own.iter().sum::<f32>() + 1.0) / (self.swapped[at]? + 1.0)).ln())
        };
        let ratios = self.measured(ratio);
        let mut sorted = Vec::from_iter(self.of_file(&ratios));
        sorted.sort_by(f32::total_cmp);
        let between = |low: f32, high: f32| {
            (sorted.partition_point(|it| *it <= high) - sorted.partition_point(|it| *it < low))
                as f32
        };
        let trust = trust_in_misfits(&sorted);
        let hit = |(at, ratio): (usize, f32)| {
            let [low, high] = [ratio.abs() / 2.0, ratio.abs() * 1.5];
            let share =
                if ratio >= 0.0 { 1.0 } else { between(low, high) / between(-high, -low).max(1.0) };
            let text = "The answer is about as likely after another request, so it may not belong to this one.";
            (share >= 0.2)
                .then(|| Hit { strength: ratio, ..Hit::new(at, trust * share.min(1.0), text) })
        };
        Sign { cause: Cause::Mismatch, hits: ratios.into_iter().filter_map(hit).collect() }
    }

    fn abrupt_ends(&self) -> Sign {
        let ends = self.measured(|_, tokens| tokens.last().copied());
        let usual = quantile(self.of_file(&ends), 0.5);
        let hit = |(at, loss): (usize, f32)| {
            let weight = 0.9 * sigmoid(loss - usual - 6.0);
            Hit {
                strength: loss,
                ..Hit::new(at, weight, "The answer stops where the model expects it to go on.")
            }
        };
        Sign {
            cause: Cause::CutOff,
            hits: ends.into_iter().filter(|it| it.1 > usual + 3.0).map(hit).collect(),
        }
    }

    /// In the whole of an answer that follows from its request, or else in its average token.
    fn surprises(&self) -> Sign {
        let sums = self.measured(|_, tokens| Some(tokens.iter().sum()));
        let is_predictable = quantile(self.of_file(&sums), 0.5) < PREDICTABLE;
        let size = |tokens: &[f32]| if is_predictable { 1.0 } else { tokens.len() as f32 };
        let losses = self.measured(|_, all| Some((all.iter().sum::<f32>() / size(all)).sqrt()));
        let [low, middle] = [0.16, 0.5].map(|share| quantile(self.of_file(&losses), share));
        let hit = |(at, loss): (usize, f32)| {
            let deviations = (loss - middle) / (middle - low).max(0.1);
            let text = "The model finds the answer far less likely than the others.";
            let weight = 0.6 * sigmoid(1.5 * (deviations - 3.5));
            (deviations > 1.0).then(|| Hit { strength: loss, ..Hit::new(at, weight, text) })
        };
        Sign { cause: Cause::Unlikely, hits: losses.into_iter().filter_map(hit).collect() }
    }
}

/// The share of the ratios beyond even that right answers do not explain. Those stray there the more
/// often, the nearer to even the typical one is, measured by how far the strays go.
fn trust_in_misfits(sorted: &[f32]) -> f32 {
    let strays = &sorted[sorted.partition_point(|ratio| *ratio < 0.0)..];
    // If a third are beyond even, the model cannot tell what fits.
    if strays.is_empty() || 3 * strays.len() >= sorted.len() {
        return 0.0;
    }
    let spread = strays.iter().map(|ratio| ratio * ratio).sum::<f32>() / strays.len() as f32;
    // The factor makes this about right for normal ratios, from one to two deviations below even.
    let natural = (0.35 * spread / sorted[sorted.len() / 2].powi(2)).max(FEWEST_MISFITS);
    (1.0 - natural * sorted.len() as f32 / strays.len() as f32).clamp(0.2, 0.9)
}

fn with_request(row: &Row, request: String) -> Row {
    let mut row = row.clone();
    match &mut row.body {
        Body::Choice(choice) => choice.question = request,
        Body::Chat { conversation, .. } => {
            let turns = &mut conversation.messages;
            let end = turns.iter().rposition(|turn| turn.is_trained()).unwrap_or_default();
            let asked = turns[..end].iter_mut().rfind(|turn| turn.role == Role::User);
            asked.into_iter().for_each(|turn| turn.content.clone_from(&request));
        }
        _ => {}
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_at_even_are_accused_only_if_they_stand_apart_from_the_others() {
        let evenly = |from: f32, to: f32, count: u16| {
            (0..count).map(move |at| from + (to - from) * f32::from(at) / f32::from(count))
        };
        let apart = evenly(-0.9, -0.2, 950).chain(evenly(-0.05, 0.05, 50));
        assert_eq!(trust_in_misfits(&Vec::from_iter(apart)), 0.9);
        assert!(trust_in_misfits(&Vec::from_iter(evenly(-0.7, 0.3, 1000))) <= 0.2);
    }
}
