//! Statistics over whole scores: across runs, across tasks, and across a calibration's seeds.

use serde::{Deserialize, Serialize};

use crate::basics::{ALPHA, mean, square, t, variance};
use crate::error::check_usable;
use crate::{Error, Estimate};

/// The mean of several values, with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub mean: f64,
    /// The sample deviation, over n − 1; `None` for one run.
    pub deviation: Option<f64>,
    /// `None`, like `high`, if nothing tells the noise. Values that are all equal show none, which
    /// does not prove that there is none.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub count: usize,
}

/// The unweighted mean of several tasks' means.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Overall {
    pub mean: f64,
    /// `None`, like `high`, if a task has no interval.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub tasks: usize,
}

/// Summarises independent values, with the t interval.
pub fn summary(values: &[f64]) -> Result<Summary, Error> {
    if values.is_empty() {
        return Err(Error::Empty("runs"));
    }
    check_usable(values)?;
    let (mean, count) = (mean(values), values.len());
    let deviation = variance(values).map(f64::sqrt);
    let (low, high) = interval(mean, deviation.map(|deviation| margin(deviation, count)));
    Ok(Summary { mean, deviation, low, high, count })
}

impl Summary {
    /// Down and up.
    fn margins(&self) -> Option<[f64; 2]> {
        Some([self.mean - self.low?, self.high? - self.mean])
    }

    /// This mean minus another. They are taken to be independent, which errs on the wide side if
    /// they share their items.
    pub fn minus(&self, other: &Self) -> Self {
        let (mean, both) = (self.mean - other.mean, self.margins().zip(other.margins()));
        Self {
            mean,
            low: both.map(|([down, _], [_, up])| mean - down.hypot(up)),
            high: both.map(|([_, up], [down, _])| mean + up.hypot(down)),
            ..*self
        }
    }
}

/// The mean of runs on the same items, with an interval that covers both fresh runs and fresh items.
/// One run keeps its own interval.
///
/// The runs' t margin and the mean of their own margins are added in squares. What is in both
/// counts twice, which errs on the wide side.
pub fn across_runs(runs: &[Estimate]) -> Result<Summary, Error> {
    let spread = summary(&Vec::from_iter(runs.iter().map(|run| run.score)))?;
    let between = spread.margins().map_or(0.0, |[down, _]| down);
    let ends = match runs {
        [only] => only.interval(),
        _ => runs.iter().map(Estimate::margins).collect::<Option<Vec<_>>>().map(|margins| {
            let arm = |side: usize| {
                between.hypot(mean(&Vec::from_iter(margins.iter().map(|margin| margin[side]))))
            };
            [(spread.mean - arm(0)).max(0.0), (spread.mean + arm(1)).min(100.0)]
        }),
    };
    Ok(Summary { low: ends.map(|[low, _]| low), high: ends.map(|[_, high]| high), ..spread })
}

/// Averages one summary per task. The tasks' margins add in squares, so their noise need not be
/// alike. The interval does not cover other tasks.
pub fn overall(tasks: &[Summary]) -> Result<Overall, Error> {
    if tasks.is_empty() {
        return Err(Error::Empty("tasks"));
    }
    let mean = summary(&Vec::from_iter(tasks.iter().map(|task| task.mean)))?.mean;
    let arm = |side: usize| {
        let squares: Option<f64> =
            tasks.iter().map(|task| Some(square(task.margins()?[side]))).sum();
        squares.map(|squares| squares.sqrt() / tasks.len() as f64)
    };
    let (low, high) = (arm(0).map(|down| mean - down), arm(1).map(|up| mean + up));
    Ok(Overall { mean, low, high, tasks: tasks.len() })
}

/// How many seed deviations lie between the expert and the random reference, from one score per
/// seed. The deviation counts as no less than one item's worth, 100 / `items`.
///
/// `None` without items, or without two usable scores on each side.
pub fn separation(expert: &[f64], random: &[f64], items: usize) -> Option<f64> {
    check_usable(expert).and(check_usable(random)).ok()?;
    let deviation = ((variance(expert)? + variance(random)?) / 2.0).sqrt();
    (items > 0).then(|| (mean(expert) - mean(random)) / deviation.max(100.0 / items as f64))
}

fn margin(deviation: f64, count: usize) -> f64 {
    t(ALPHA, count as f64 - 1.0) * deviation / (count as f64).sqrt()
}

fn interval(mean: f64, margin: Option<f64>) -> (Option<f64>, Option<f64>) {
    margin.filter(|margin| margin.is_normal()).map(|margin| (mean - margin, mean + margin)).unzip()
}
