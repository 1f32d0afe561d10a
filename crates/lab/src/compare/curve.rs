//! More data, or cleaner? Scores on parts of each dataset.

use datapalate_records::comparison::{Point, Worth};
use datapalate_records::{Error, Slice};
use datapalate_stats::{Difference, Look};

use crate::Measured;

/// An eighth, a quarter and a half.
pub const PARTS: [usize; 3] = [8, 4, 2];

/// The points, and what the last doubling of the rows gave. Nothing without `parts`.
pub fn of(
    slice: &Slice,
    parts: &[Measured],
    whole: &Measured,
) -> Result<(Vec<Point>, Option<Difference>), Error> {
    let Some(half) = parts.last() else { return Ok((Vec::new(), None)) };
    let seeds = half.trials.len();
    let point = |Measured { arm, trials }: &Measured| {
        let (found, rows) =
            (slice.estimate(&trials[..seeds])?, arm.mean(|dataset| dataset.rows.len()));
        Ok(Point { rows, mean: found.score, low: found.low, high: found.high })
    };
    let points = parts.iter().chain([whole]).map(point).collect::<Result<_, Error>>()?;
    let sides = [&whole.trials[..seeds], &half.trials];
    Ok((points, Some(slice.difference_by_seed(sides, 1, Look::ONLY)?)))
}

/// From where the better curve last rises through the worse one's end. Between two points the score
/// is taken to grow with the logarithm of the rows, and beyond them nothing is guessed.
pub fn worth(better: &[Point], worse: &[Point]) -> Option<Worth> {
    let end = worse.last()?;
    let Some(below) = better.iter().rposition(|point| point.mean < end.mean) else {
        return Some(Worth { rows: end.rows as f64 / better.first()?.rows as f64, at_least: true });
    };
    let (from, to) = (better[below], better.get(below + 1)?);
    let share = (end.mean - from.mean) / (to.mean - from.mean);
    let needed = from.rows as f64 * (to.rows as f64 / from.rows as f64).powf(share);
    Some(Worth { rows: end.rows as f64 / needed, at_least: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worth_is_read_between_the_trained_sizes_only() {
        let curve = |means: [f64; 4]| {
            let point = |(rows, mean)| Point { rows, mean, low: None, high: None };
            Vec::from_iter([100, 200, 400, 800].into_iter().zip(means).map(point))
        };
        let against = |end| worth(&curve([40.0, 50.0, 60.0, 70.0]), &curve([0.0, 0.0, 0.0, end]));
        // Halfway from 200 to 400 rows is 200 √2.
        assert!((against(55.0).unwrap().rows - 8_f64.sqrt()).abs() < 1e-12);
        assert_eq!(against(30.0), Some(Worth { rows: 8.0, at_least: true }));
        assert_eq!(against(75.0), None);
    }
}
