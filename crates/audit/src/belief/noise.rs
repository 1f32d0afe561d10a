//! How often each true class is written down as each other, and what that makes of one row.
//!
//! A model that doubts a label may only be unsure. Faults show where it is sure and the labels still
//! disagree, and expectation-maximisation finds their rates from that. A clean file gets rates near
//! zero, and then no doubt is enough to flag a row.
//!
//! That misses faults which follow the text, since the model learns them too. Where the trusted rows
//! show such a bias, every row's odds of being wrong grow by one factor, until they account for it.

use rayon::prelude::*;

use super::blend::Blend;
use super::question::Question;
use crate::groups::at_most;

/// A model that learnt from noisy labels is less sure than it could be, by one of these factors.
const SHARPNESS: [f32; 5] = [1.0, 1.25, 1.5, 2.0, 3.0];
/// What a unit of sharpness must gain in log-likelihood.
const COST_OF_SHARPNESS: f64 = 6.0;
const ROUNDS: usize = 30;
/// Each class's rates start from the whole file's, with the weight of so many rows, or of so many
/// for each class. Among many classes, one row's doubt would otherwise become a rate, and prove itself.
const PRIOR_ROWS: usize = 20;
const PRIOR_ROWS_OF_CLASS: usize = 4;
const FIRST_RATE: f32 = 0.1;
/// So that suspicions differ, and keep an order, in a clean file too.
const LEAST_RATE: f32 = 0.002;
const MOST_FACTOR: f32 = 1000.0;
/// Bounds the numbers that the rates are fitted on.
pub const MOST_CHANCES: usize = 1_000_000;

pub struct Noise {
    sharpness: f32,
    /// For each given class, its chance under each true one.
    rates: Vec<Vec<f32>>,
    /// What a bias multiplies the odds of a fault by.
    factor: f32,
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
    /// Whether the model knows the given class well enough to be heeded.
    pub is_checked: bool,
}

impl Belief {
    /// Of a class that is not the given one, among at most three.
    pub fn chance_of(&self, class: usize) -> f32 {
        self.wrong * if class == self.other { self.sureness } else { 1.0 - self.sureness }
    }
}

impl Noise {
    pub fn fitted(questions: &[Question], Blend { logits, bias }: &Blend) -> Self {
        let classes = questions[0].classes;
        let mut cells: Vec<(&[f32], usize)> = Vec::new();
        for (question, view) in questions.iter().zip(logits) {
            let all = at_most(0..view.len() / classes, MOST_CHANCES / classes / questions.len());
            let known = all.into_iter().filter(|at| question.is_known[question.given[*at]]);
            cells.extend(known.map(|at| (&view[at * classes..][..classes], question.given[at])));
        }
        let fits = SHARPNESS.par_iter().map(|sharpness| Self::under(*sharpness, &cells, classes));
        let better = |a: (f64, Self), b: (f64, Self)| if b.0 > a.0 { b } else { a };
        let (_, noise) =
            Vec::from_par_iter(fits).into_iter().reduce(better).expect("there are factors");
        Self { factor: noise.factor_for(*bias, &cells), ..noise }
    }

    /// By bisection. The rates give the fewest faults that there can be, and the model's doubts the
    /// most, and a bias goes at most half of the way.
    fn factor_for(&self, bias: f32, cells: &[(&[f32], usize)]) -> f32 {
        let all = vec![true; self.rates.len()];
        let wrong = |(logits, given): &(&[f32], usize)| self.belief(logits, *given, &all).wrong;
        let wrong = Vec::from_iter(cells.iter().map(wrong));
        let faults = |factor| wrong.iter().map(|it| f64::from(scaled(*it, factor))).sum::<f64>();
        let doubts = cells.iter().map(|(logits, at)| 1.0 - softmax(logits, self.sharpness)[*at]);
        let (fewest, most) = (faults(1.0), doubts.map(f64::from).sum::<f64>());
        let wanted = fewest + (f64::from(bias) * cells.len() as f64).min((most - fewest) / 2.0);
        let mut range = [1.0, MOST_FACTOR];
        for _ in 0..20 {
            let middle = (range[0] * range[1]).sqrt();
            range[usize::from(faults(middle) >= wanted)] = middle;
        }
        range[0]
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
        (
            likelihood - COST_OF_SHARPNESS * f64::from(sharpness),
            Self { sharpness, rates, factor: 1.0 },
        )
    }

    /// Only a class that `is_known` is suggested.
    pub fn belief(&self, logits: &[f32], given: usize, is_known: &[bool]) -> Belief {
        let chances = softmax(logits, self.sharpness);
        let joint = |class: usize| chances[class] * self.rates[given][class];
        let others = || (0..logits.len()).filter(|class| *class != given && is_known[*class]);
        let against: f32 = others().map(joint).sum();
        let wrong = scaled(against / (against + joint(given)).max(f32::MIN_POSITIVE), self.factor);
        // Sharpness is fitted to tell right from wrong, and would make every runner-up look certain.
        let plain = softmax(logits, 1.0);
        let rival = |class: usize| plain[class] * self.rates[given][class];
        let other = best(others().map(|class| (class, rival(class))));
        Belief {
            given,
            wrong,
            other,
            sureness: rival(other) / others().map(rival).sum::<f32>().max(f32::MIN_POSITIVE),
            is_doubted: wrong >= 0.5 || others().any(|class| chances[class] > chances[given]),
            is_checked: true,
        }
    }
}

/// Until the counts say otherwise, a wrong label is as common as its class, so a rare one is believed.
fn rates(counts: &[Vec<f32>], sizes: &[f32], rate: f32) -> Vec<Vec<f32>> {
    let (classes, all) = (0..sizes.len(), sizes.iter().sum::<f32>());
    let weight = PRIOR_ROWS.max(PRIOR_ROWS_OF_CLASS * sizes.len()) as f32;
    let total = |truth: usize| counts.iter().map(|row| row[truth]).sum::<f32>() + weight;
    let totals = Vec::from_iter(classes.clone().map(total));
    let one = |given: usize, truth: usize| {
        let prior =
            if given == truth { 1.0 - rate } else { rate * sizes[given] / (all - sizes[truth]) };
        (counts[given][truth] + weight * prior) / totals[truth]
    };
    classes.clone().map(|given| classes.clone().map(|truth| one(given, truth)).collect()).collect()
}

/// A chance, with its odds multiplied.
pub fn scaled(chance: f32, factor: f32) -> f32 {
    chance * factor / (chance * factor + (1.0 - chance)).max(f32::MIN_POSITIVE)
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
    fn a_bias_adds_its_share_of_faults_up_to_half_of_the_models_doubt() {
        let cells = [([0.0, 0.0].as_slice(), 0); 10];
        let noise = Noise { sharpness: 1.0, rates: vec![vec![0.9, 0.1]; 2], factor: 1.0 };
        let wrong = |bias| scaled(0.1, noise.factor_for(bias, &cells));
        for (bias, wanted) in [(0.0, 0.1), (0.1, 0.2), (0.8, 0.3)] {
            assert!((wrong(bias) - wanted).abs() < 1e-3, "{bias}");
        }
    }

    #[test]
    fn doubt_is_not_taken_for_noise_and_noise_is_found() {
        assert!(found_rate(0.0) < 0.005);
        assert!((found_rate(0.3) - 0.3).abs() < 0.02);
    }
}
