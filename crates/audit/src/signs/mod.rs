//! Signs that a row is wrong, each with a weight of its own.
//!
//! A sign counts for more if the file shows it more often than the trusted rows do. It never counts
//! for less, since those may be as faulty as the file.

pub mod calls;
pub mod losses;
pub mod negatives;
pub mod repeats;
pub mod replies;
pub mod trajectories;

use std::collections::HashSet;

use datapalate_records::audit::Cause;
use datapalate_tasks::Row;

use crate::finding::{Finding, LIKELY};

/// A sign that counts for less is not named.
const WORTH_NAMING: f32 = 0.15;
/// Rows are set against the trusted ones in windows of this share of the file.
const WINDOW: f32 = 0.2;

pub struct Sign {
    pub cause: Cause,
    /// The file's rows that show it, and the trusted ones.
    pub hits: Vec<Hit>,
}

pub struct Hit {
    pub row: usize,
    /// How strongly it shows, on the sign's own scale.
    pub strength: f32,
    /// The chance that the row is wrong, without trusted rows.
    pub weight: f32,
    pub text: String,
    pub mended: Option<Row>,
}

impl Hit {
    pub fn new(row: usize, weight: f32, text: impl Into<String>) -> Self {
        Self { row, strength: weight, weight, text: text.into(), mended: None }
    }
}

impl Sign {
    pub fn judge(&self, taught: &HashSet<usize>, findings: &mut [Finding]) {
        let mut own = Vec::from_iter(self.hits.iter().filter(|hit| hit.row < findings.len()));
        own.sort_by(|a, b| a.strength.total_cmp(&b.strength));
        let of_trusted = self.hits.iter().filter(|hit| taught.contains(&hit.row));
        let of_trusted = Vec::from_iter(of_trusted.map(|hit| hit.strength));
        let (reach, mut excess) = ((WINDOW / 2.0 * findings.len() as f32) as usize, 0.0f32);
        for (at, hit) in own.iter().enumerate() {
            let [low, high] = [at.saturating_sub(reach), (at + reach).min(own.len() - 1)]
                .map(|at| own[at].strength);
            let like = own.partition_point(|it| it.strength <= high)
                - own.partition_point(|it| it.strength < low);
            let seen =
                of_trusted.iter().filter(|it| (low..=high).contains(*it)).count() as f32 + 1.0;
            // On the high side, so that chance among few trusted rows accuses nobody.
            let natural = (seen + seen.sqrt()) / (taught.len() + 1) as f32;
            excess = excess.max(1.0 - natural * findings.len() as f32 / like as f32);

            let (chance, finding) = (hit.weight.max(excess), &mut findings[hit.row]);
            finding.raise(chance);
            // Whatever is wrong with an answer also makes it unlikely.
            finding.is_past_mending |=
                chance >= LIKELY && hit.mended.is_none() && self.cause != Cause::Unlikely;
            if chance >= WORTH_NAMING {
                finding.note(self.cause, &hit.text);
                if hit.mended.is_some() {
                    (finding.suggestion, finding.is_sure) = (hit.mended.clone(), true);
                }
            }
        }
    }
}

/// The value that this share of the others is below.
fn quantile(values: impl Iterator<Item = f32>, share: f32) -> f32 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f32::total_cmp);
    values.get((share * values.len() as f32) as usize).copied().unwrap_or_default()
}

fn sigmoid(value: f32) -> f32 {
    (1.0 + (-value).exp()).recip()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trusted_rows_add_weight_only_to_a_sign_that_they_lack() {
        let suspicion = |trusted: usize, hits_among_them: usize| {
            let rows = (0..300).chain(1000..1000 + hits_among_them);
            let sign =
                Sign { cause: Cause::Form, hits: rows.map(|row| Hit::new(row, 0.3, "")).collect() };
            let mut findings = vec![Finding::default(); 1000];
            sign.judge(&(1000..1000 + trusted).collect(), &mut findings);
            assert_eq!(findings[300].suspicion, 0.0);
            findings[0].suspicion
        };
        assert!(suspicion(100, 0) > 0.9);
        assert_eq!(
            [suspicion(100, 30), suspicion(100, 90), suspicion(3, 0), suspicion(0, 0)],
            [0.3; 4]
        );
    }
}
