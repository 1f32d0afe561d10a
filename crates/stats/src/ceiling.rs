//! The Spearman correlation that noise leaves within reach.

use statrs::function::erf::erfc;

use crate::Error;
use crate::basics::{square, variance};
use crate::error::{check_count, check_usable};
use crate::ranks::MOST_GROUPS;

/// The mean correlation that an oracle would get, who knew the groups' true order, if each score
/// were measured afresh with this standard error.
///
/// The true scores are taken to be the observed ones, drawn together until they have only the
/// variance that noise does not explain. A correlation is linear in the ranks, and a group's
/// expected rank is the sum of its chances to beat each other group, so no simulation is needed.
pub fn spearman_ceiling(scores: &[f64], standard_error: f64) -> Result<f64, Error> {
    check_count("groups", 2, MOST_GROUPS, scores.len())?;
    check_usable(&[scores, &[standard_error]].concat())?;
    let observed = variance(scores).unwrap_or(0.0);
    if observed <= square(standard_error) {
        return Ok(0.0);
    }
    let shrinkage = (1.0 - square(standard_error) / observed).sqrt();
    let beats = |a: f64, b: f64| {
        if a == b { 0.5 } else { 0.5 * erfc(shrinkage * (b - a) / (2.0 * standard_error)) }
    };
    let mut sorted = scores.to_vec();
    sorted.sort_by(f64::total_cmp);
    let centred = |place: usize| place as f64 - (scores.len() - 1) as f64 / 2.0;
    let expected_rank = |score: f64| sorted.iter().map(|other| beats(score, *other)).sum::<f64>();
    let agreement: f64 = sorted
        .iter()
        .enumerate()
        .map(|(place, score)| centred(place) * expected_rank(*score))
        .sum();
    Ok(agreement / (0..scores.len()).map(|place| square(centred(place))).sum::<f64>())
}
