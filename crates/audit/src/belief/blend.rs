//! Lets the trusted rows correct what the file teaches.
//!
//! A consistent fault looks right out of fold. So there are three views of a row: the file's, the
//! file's as the trusted rows recalibrate it, and theirs alone. Each counts as much as it helps to
//! predict trusted rows that it has not seen. If those are as faulty as the file, the first wins.

use datapalate_engine::{Features, Fit, Regression};
use datapalate_records::Error;
use rayon::prelude::*;

use super::noise::softmax;
use super::question::{Dense, Question};
use crate::groups::FOLDS;
use crate::wording::Terms;

/// Fewer trusted rows teach nothing but their own accidents.
const FEWEST_TAUGHT: usize = 20;
/// A class with fewer trusted rows is left to the file's view.
const FEWEST_OF_CLASS: usize = 2;
const LOOSENESS: f32 = 10.0;
const STEPS: usize = 30;
/// Where the weights start, and are drawn back to.
const FILE_ALONE: [f32; 3] = [1.0, 0.0, 0.0];

/// Each view's log-probabilities, row after row.
type Views = [Vec<f32>; 3];

/// For each question, the logits of the first `own` rows.
pub fn blended(
    questions: &[Question],
    terms: &[Terms],
    own: usize,
    taught: &[usize],
) -> Result<Vec<Vec<f32>>, Error> {
    if taught.len() < FEWEST_TAUGHT {
        return Ok(questions
            .iter()
            .map(|it| it.out_of_fold[..own * it.classes].to_vec())
            .collect());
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
    let (weights, all) = (weights(&tests, questions[0].classes), Vec::from_iter(0..own));
    questions.par_iter().map(|it| Ok(mixed(&views(it, terms, taught, &all)?, weights))).collect()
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

/// Those under which the right classes are likeliest, by Newton's method on one weight at a time.
fn weights(tests: &[(Views, Vec<usize>)], classes: usize) -> [f32; 3] {
    let mut weights = FILE_ALONE;
    for view in (0..3).cycle().take(120) {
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
