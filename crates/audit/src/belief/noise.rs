//! How often each true class is written down as each other, and what that makes of one row.
//!
//! A model that doubts a label may only be unsure. Faults show where it is sure and the labels still
//! disagree, and expectation-maximisation finds their rates from that. A clean file gets rates near
//! zero, and then no doubt is enough to flag a row.

use rayon::prelude::*;

use super::question::Question;
use crate::groups::at_most;

/// A model that learnt from noisy labels is less sure than it could be, by one of these factors.
const SHARPNESS: [f32; 5] = [1.0, 1.25, 1.5, 2.0, 3.0];
/// What a unit of sharpness must gain in log-likelihood.
const COST_OF_SHARPNESS: f64 = 6.0;
const ROUNDS: usize = 30;
/// Each class's rates start from the whole file's, with the weight of so many rows.
const PRIOR_ROWS: f32 = 20.0;
const FIRST_RATE: f32 = 0.1;
/// So that suspicions differ, and keep an order, in a clean file too.
const LEAST_RATE: f32 = 0.002;
/// Bounds the numbers that the rates are fitted on.
const MOST_CHANCES: usize = 1_000_000;

pub struct Noise {
    sharpness: f32,
    /// For each given class, its chance under each true one.
    rates: Vec<Vec<f32>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Belief {
    pub given: usize,
    /// The chance that `given` is wrong.
    pub wrong: f32,
    /// The likeliest other class, and its chance if `given` is wrong.
    pub other: usize,
    pub sureness: f32,
    /// Whether the request alone, or all things together, speak for another class.
    pub is_doubted: bool,
}

impl Noise {
    pub fn fitted(questions: &[Question], views: &[Vec<f32>]) -> Self {
        let classes = questions[0].classes;
        let mut cells: Vec<(&[f32], usize)> = Vec::new();
        for (question, view) in questions.iter().zip(views) {
            let all = at_most(0..view.len() / classes, MOST_CHANCES / classes / questions.len());
            let known = all.into_iter().filter(|at| question.is_known[question.given[*at]]);
            cells.extend(known.map(|at| (&view[at * classes..][..classes], question.given[at])));
        }
        let fits = SHARPNESS.par_iter().map(|sharpness| Self::under(*sharpness, &cells, classes));
        let better = |a: (f64, Self), b: (f64, Self)| if b.0 > a.0 { b } else { a };
        Vec::from_par_iter(fits).into_iter().reduce(better).expect("there are factors").1
    }

    /// With its merit.
    fn under(sharpness: f32, cells: &[(&[f32], usize)], classes: usize) -> (f64, Self) {
        let chances = Vec::from_iter(cells.iter().map(|(logits, _)| softmax(logits, sharpness)));
        let mut sizes = vec![1.0; classes];
        cells.iter().for_each(|(_, given)| sizes[*given] += 1.0);
        let mut rates = rates(&vec![vec![0.0; classes]; classes], &sizes, FIRST_RATE);
        let mut likelihood = 0.0;
        for _ in 0..ROUNDS {
            let mut counts = vec![vec![0.0; classes]; classes];
            likelihood = 0.0;
            for (chances, (_, given)) in chances.iter().zip(cells) {
                let joint = || chances.iter().zip(&rates[*given]).map(|(p, rate)| p * rate);
                let all = joint().sum::<f32>().max(f32::MIN_POSITIVE);
                counts[*given].iter_mut().zip(joint()).for_each(|(count, p)| *count += p / all);
                likelihood += f64::from(all.ln());
            }
            let right: f32 = (0..classes).map(|class| counts[class][class]).sum();
            let rate = (1.0 - right / cells.len().max(1) as f32).max(LEAST_RATE);
            rates = self::rates(&counts, &sizes, rate);
        }
        (likelihood - COST_OF_SHARPNESS * f64::from(sharpness), Self { sharpness, rates })
    }

    /// Only a class that `is_known` is suggested.
    pub fn belief(&self, logits: &[f32], given: usize, is_known: &[bool]) -> Belief {
        let chances = softmax(logits, self.sharpness);
        let joint = |class: usize| chances[class] * self.rates[given][class];
        let others = || (0..logits.len()).filter(|class| *class != given && is_known[*class]);
        let against: f32 = others().map(joint).sum();
        let other = best(others().map(|class| (class, joint(class))));
        let wrong = against / (against + joint(given)).max(f32::MIN_POSITIVE);
        Belief {
            given,
            wrong,
            other,
            sureness: joint(other) / against.max(f32::MIN_POSITIVE),
            is_doubted: wrong >= 0.5 || others().any(|class| chances[class] > chances[given]),
        }
    }
}

/// Until the counts say otherwise, a wrong label is as common as its class, so a rare one is believed.
fn rates(counts: &[Vec<f32>], sizes: &[f32], rate: f32) -> Vec<Vec<f32>> {
    let (classes, all) = (0..sizes.len(), sizes.iter().sum::<f32>());
    let total = |truth: usize| counts.iter().map(|row| row[truth]).sum::<f32>() + PRIOR_ROWS;
    let totals = Vec::from_iter(classes.clone().map(total));
    let one = |given: usize, truth: usize| {
        let prior =
            if given == truth { 1.0 - rate } else { rate * sizes[given] / (all - sizes[truth]) };
        (counts[given][truth] + PRIOR_ROWS * prior) / totals[truth]
    };
    classes.clone().map(|given| classes.clone().map(|truth| one(given, truth)).collect()).collect()
}

pub fn softmax(logits: &[f32], sharpness: f32) -> Vec<f32> {
    let most = logits.iter().copied().fold(f32::MIN, f32::max);
    let mut chances =
        Vec::from_iter(logits.iter().map(|it| (sharpness * (it - most)).max(-40.0).exp()));
    let all: f32 = chances.iter().sum();
    chances.iter_mut().for_each(|chance| *chance /= all);
    chances
}

/// The class with the highest value.
pub fn best(values: impl Iterator<Item = (usize, f32)>) -> usize {
    values.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(class, _)| class)
}

#[cfg(test)]
mod tests {
    use datapalate_tasks::rng;
    use rand::RngExt;

    use super::*;

    /// The rate that is found among rows whose logits are their true ones.
    fn found_rate(rate: f32) -> f32 {
        let mut rng = rng("test", &[]);
        let logits = Vec::from_iter((0..20_000).map(|_| [0.0, rng.random_range(-8.0..8.0)]));
        let mut cells = Vec::new();
        for logits in &logits {
            let truth = rng.random::<f32>() < softmax(logits, 1.0)[1];
            cells.push((logits.as_slice(), usize::from(truth && rng.random::<f32>() >= rate)));
        }
        let (_, Noise { rates, .. }) = Noise::under(1.0, &cells, 2);
        assert!(rates[1][0] < 0.005, "no row of the first class was mislabelled");
        rates[0][1]
    }

    #[test]
    fn doubt_is_not_taken_for_noise_and_noise_is_found() {
        assert!(found_rate(0.0) < 0.005);
        assert!((found_rate(0.3) - 0.3).abs() < 0.02);
    }
}
