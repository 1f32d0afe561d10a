//! Lets the trusted rows correct what the file teaches.
//!
//! A consistent fault looks right out of fold. So there are three views of a row: the file's, the
//! file's as the trusted rows recalibrate it, and theirs alone. Each counts as much as it helps to
//! predict trusted rows that it has not seen.
//!
//! If both are labelled alike, the blend helps as much on the file's rows as on the trusted ones, and
//! the file's view counts alone.

use datapalate_engine::{Features, Fit, Regression};
use datapalate_records::Error;
use rayon::prelude::*;

use super::noise::{MOST_CHANCES, softmax};
use super::question::{Dense, Question};
use crate::groups::{FOLDS, at_most};
use crate::wording::Terms;

/// Fewer trusted rows teach nothing but their own accidents.
const FEWEST_TAUGHT: usize = 20;
/// A class with fewer trusted rows is left to the file's view.
const FEWEST_OF_CLASS: usize = 2;
const LOOSENESS: f32 = 10.0;
const STEPS: usize = 30;
/// Where the weights start, and are drawn back to.
const FILE_ALONE: [f32; 3] = [1.0, 0.0, 0.0];
/// In standard errors. The weights are fitted to the trusted rows, so two or three come by chance.
const CLEARLY_APART: f32 = 3.2;
/// A view misleads if the trusted rows give it this share less weight than the file's own rows do.
const CLEAR_LOSS: f32 = 0.15;

/// Each view's log-probabilities, row after row.
type Views = [Vec<f32>; 3];
/// The views of some rows, and their right classes.
type Test = (Views, Vec<usize>);

pub struct Blend {
    /// For each question, those of the file's rows.
    pub logits: Vec<Vec<f32>>,
    /// The share of its answers in which the file teaches something else than the trusted rows do.
    pub bias: f32,
}

/// The first `own` rows are the file's.
pub fn blended(
    questions: &[Question],
    terms: &[Terms],
    own: usize,
    taught: &[usize],
) -> Result<Blend, Error> {
    let classes = questions[0].classes;
    let of_file = |question: &Question| question.out_of_fold[..own * classes].to_vec();
    if taught.len() < FEWEST_TAUGHT {
        return Ok(Blend { logits: questions.iter().map(of_file).collect(), bias: 0.0 });
    }
    let held_out = |(question, fold): (&Question, usize)| {
        // The places come group by group, so stretches keep groups together.
        let asked = taught.len() * fold / FOLDS..taught.len() * (fold + 1) / FOLDS;
        let others = [&taught[..asked.start], &taught[asked.end..]].concat();
        let right = Vec::from_iter(taught[asked.clone()].iter().map(|at| question.given[*at]));
        Ok((views(question, terms, &others, &taught[asked])?, right))
    };
    let tests = Vec::from_iter(questions.iter().flat_map(|it| (0..FOLDS).map(move |at| (it, at))));
    let tests: Vec<_> = tests.into_par_iter().map(held_out).collect::<Result<_, Error>>()?;
    let sample = at_most(0..own, MOST_CHANCES / classes / questions.len());
    let of_sample = |question: &Question| {
        let given = sample.iter().map(|at| question.given[*at]).collect();
        Ok((views(question, terms, taught, &sample)?, given))
    };
    let own_tests: Vec<_> = questions.par_iter().map(of_sample).collect::<Result<_, Error>>()?;
    let (best, file) = (weights(&tests, classes, 3), weights(&own_tests, classes, 1));
    let [of_trusted, of_own] = [&tests, &own_tests].map(|all| both(all, classes, [best, file]));
    let lead =
        |([blend, file], answer): &([Vec<f32>; 2], usize)| blend[*answer].ln() - file[*answer].ln();
    let [a, b] = [&of_trusted, &of_own].map(|rows| Vec::from_iter(rows.iter().map(lead)));
    let trust = (1.0 + (4.0 * (CLEARLY_APART - errors_apart(&a, &b))).exp()).recip();
    let used = [0, 1, 2].map(|view| trust * best[view] + (1.0 - trust) * FILE_ALONE[view]);

    // Items of another mix than the file's stand apart too, but the file's view holds up on them.
    let loss = 1.0 - weights(&tests, classes, 1)[0] / file[0].max(1e-6);
    let gaps = of_own.iter().flat_map(|([blend, file], _)| blend.iter().zip(file));
    let distance = gaps.map(|(a, b)| (a - b).abs() / 2.0).sum::<f32>() / of_own.len() as f32;
    let bias = trust * (loss / CLEAR_LOSS).clamp(0.0, 1.0) * distance;
    let all = Vec::from_iter(0..own);
    let blend = |(question, (found, _)): (&Question, &Test)| match sample.len() == own {
        true => Ok(mixed(found, used)),
        false => Ok(mixed(&views(question, terms, taught, &all)?, used)),
    };
    let logits = questions.par_iter().zip(&own_tests).map(blend).collect::<Result<_, Error>>()?;
    Ok(Blend { logits, bias })
}

/// Each row's chances under the one weights and under the others, with its answer.
fn both(tests: &[Test], classes: usize, weights: [[f32; 3]; 2]) -> Vec<([Vec<f32>; 2], usize)> {
    let of_test = |(views, answers): &Test| {
        let logits = weights.map(|weights| mixed(views, weights));
        let of_row = move |(at, answer): (usize, usize)| {
            (logits.each_ref().map(|all| softmax(&all[at * classes..][..classes], 1.0)), answer)
        };
        answers.clone().into_iter().enumerate().map(of_row)
    };
    tests.iter().flat_map(of_test).collect()
}

/// By how many standard errors the one mean is above the other, if both spread as the other does.
fn errors_apart(one: &[f32], other: &[f32]) -> f32 {
    let mean = |all: &[f32]| all.iter().sum::<f32>() / all.len() as f32;
    let middle = mean(other);
    let variance = mean(&Vec::from_iter(other.iter().map(|it| (it - middle).powi(2))));
    let error = (variance / one.len() as f32 + variance / other.len() as f32).sqrt();
    (mean(one) - middle) / error.max(1e-6)
}

fn views(
    question: &Question,
    terms: &[Terms],
    taught: &[usize],
    asked: &[usize],
) -> Result<Views, Error> {
    let classes = question.classes;
    let of_file = |at: &usize| &question.out_of_fold[at * classes..][..classes];
    let file = Vec::from_iter(asked.iter().flat_map(of_file).copied());
    let mut counts = vec![0; classes];
    taught.iter().for_each(|at| counts[question.given[*at]] += 1);
    let covered = Vec::from_iter((0..classes).filter(|class| counts[*class] >= FEWEST_OF_CLASS));
    if covered.len() < 2 {
        return Ok([file.clone(), file.clone(), file]);
    }
    let class = |at: &usize| Some((*at, covered.binary_search(&question.given[*at]).ok()?));
    let (taught, right): (Vec<usize>, Vec<usize>) = taught.iter().filter_map(class).unzip();
    let targets = &Vec::from_iter(right.iter().map(|class| (*class, 1.0 / taught.len() as f32)));
    let fit = Fit { targets, classes: covered.len(), looseness: LOOSENESS, steps: STEPS };
    // A view shares out among the covered classes what the file's view gives them together.
    let view = |rows: Vec<Features>| {
        let (learnt, asked) = rows.split_at(taught.len());
        let (found, mut view) = (Regression::fit(learnt, &fit)?.log_probs(asked), file.clone());
        for (row, found) in view.chunks_mut(classes).zip(found.chunks(covered.len())) {
            let share = covered.iter().map(|class| row[*class].exp()).sum::<f32>().max(1e-9).ln();
            covered.iter().zip(found).for_each(|(class, found)| row[*class] = share + found);
        }
        Ok::<_, Error>(view)
    };
    let both = || taught.iter().chain(asked);
    let chances = Dense::new(both().flat_map(of_file).map(|it| it.exp()).collect(), classes);
    let as_features = |at| Features { dense: chances.row(at), sparse: &[] };
    let recalibrated = view((0..both().count()).map(as_features).collect())?;
    let alone = view(both().map(|at| question.features(terms, *at)).collect())?;
    Ok([file, recalibrated, alone])
}

fn mixed([file, recalibrated, alone]: &Views, weights: [f32; 3]) -> Vec<f32> {
    let one =
        |at: usize| weights[0] * file[at] + weights[1] * recalibrated[at] + weights[2] * alone[at];
    (0..file.len()).map(one).collect()
}

/// Those of the first `used` views under which the right classes are likeliest, by Newton's method
/// on one weight at a time.
fn weights(tests: &[Test], classes: usize, used: usize) -> [f32; 3] {
    let mut weights = FILE_ALONE;
    for view in (0..used).cycle().take(if used == 1 { 10 } else { 120 }) {
        let (mut slope, mut curvature) = (weights[view] - FILE_ALONE[view], 1.0);
        for (views, right) in tests {
            let logits = mixed(views, weights);
            for ((logits, values), right) in
                logits.chunks(classes).zip(views[view].chunks(classes)).zip(right)
            {
                let chances = softmax(logits, 1.0);
                let moment =
                    |power| chances.iter().zip(values).map(|(p, v)| p * v.powi(power)).sum::<f32>();
                slope += moment(1) - values[*right];
                curvature += (moment(2) - moment(1).powi(2)).max(0.0);
            }
        }
        weights[view] = (weights[view] - (slope / curvature).clamp(-0.5, 0.5)).clamp(0.0, 5.0);
    }
    weights
}
