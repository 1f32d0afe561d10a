//! Lets the trusted rows correct what the file teaches.
//!
//! A consistent fault looks right out of fold. So there are three views of a row: the file's, the
//! file's as the trusted rows recalibrate it, and theirs alone. Each counts as much as it helps to
//! predict trusted rows that it has not seen. Unless that clearly helps, the first counts alone.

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
/// Two more weights gain this much log-likelihood by chance about one time in fifty.
const LEAD_BY_CHANCE: f32 = 4.0;
/// How much more it takes if the file's view does not mislead.
const LEAD_WITHOUT_LOSS: f32 = 8.0;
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
    let (best, file_alone) = (weights(&tests, classes, 3), weights(&tests, classes, 1));
    let lead = likelihood(&tests, classes, best) - likelihood(&tests, classes, file_alone);
    let sample = at_most(0..own, MOST_CHANCES / classes / questions.len());
    let sharpness = sharpness(questions, &sample);
    // More rows, or rows of another mix, also give a lead, but the file's view holds up on them.
    let misleads = ((1.0 - file_alone[0] / sharpness.max(1e-6)) / CLEAR_LOSS).clamp(0.0, 1.0);
    let needed = LEAD_BY_CHANCE + (1.0 - misleads) * LEAD_WITHOUT_LOSS;
    let trust = (1.0 + (needed - lead).exp()).recip();

    let used = [0, 1, 2].map(|view| trust * best[view] + (1.0 - trust) * FILE_ALONE[view]);
    let all = Vec::from_iter(0..own);
    let blend = |question| Ok(mixed(&views(question, terms, taught, &all)?, used));
    let logits: Vec<_> = questions.par_iter().map(blend).collect::<Result<_, Error>>()?;
    Ok(Blend { bias: trust * misleads * distance(questions, &logits, &sample, sharpness), logits })
}

/// The weight that the file's own answers give its view.
fn sharpness(questions: &[Question], sample: &[usize]) -> f32 {
    let test = |Question { out_of_fold, given, classes, .. }: &Question| {
        let rows = sample.iter().flat_map(|at| &out_of_fold[at * classes..][..*classes]);
        let file = Vec::from_iter(rows.copied());
        ([file.clone(), file.clone(), file], sample.iter().map(|at| given[*at]).collect())
    };
    weights(&Vec::from_iter(questions.iter().map(test)), questions[0].classes, 1)[0]
}

/// Between these logits and the file's view, in mean total variation.
fn distance(questions: &[Question], logits: &[Vec<f32>], sample: &[usize], sharpness: f32) -> f32 {
    let mut sum = 0.0;
    for (Question { out_of_fold, classes, .. }, logits) in questions.iter().zip(logits) {
        for row in sample.iter().map(|at| at * classes..(at + 1) * classes) {
            let file = softmax(&out_of_fold[row.clone()], sharpness);
            let both = file.into_iter().zip(softmax(&logits[row], 1.0));
            sum += both.map(|(a, b)| (a - b).abs()).sum::<f32>() / 2.0;
        }
    }
    sum / (sample.len() * questions.len()).max(1) as f32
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

fn likelihood(tests: &[Test], classes: usize, weights: [f32; 3]) -> f32 {
    let of_test = |(views, right): &Test| {
        let of_row = |(logits, right): (&[f32], &usize)| softmax(logits, 1.0)[*right].ln();
        mixed(views, weights).chunks(classes).zip(right).map(of_row).sum::<f32>()
    };
    tests.iter().map(of_test).sum()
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
