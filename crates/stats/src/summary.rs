//! Statistics over whole scores: across runs, across tasks, and across a calibration's seeds.

use serde::{Deserialize, Serialize};

use crate::basics::{ALPHA, mean, square, t, variance};
use crate::error::check_usable;
use crate::{Error, Estimate};

/// The mean of several runs, with its 95% t interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub mean: f64,
    /// The sample deviation, over n − 1; `None` for one run.
    pub deviation: Option<f64>,
    /// `None`, like `high`, for one run or for runs that are all equal: they show no noise, which
    /// does not prove that there is none.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub count: usize,
}

/// The unweighted mean of several tasks' means.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Overall {
    pub mean: f64,
    /// `None`, like `high`, if a task has only one run or no task's runs differ.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub tasks: usize,
}

/// Summarises one value per run.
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

/// Averages one summary per task. The interval covers fresh runs of these tasks, not other tasks;
/// each task's margin keeps its own t quantile, so their noise need not be alike.
pub fn overall(tasks: &[Summary]) -> Result<Overall, Error> {
    if tasks.is_empty() {
        return Err(Error::Empty("tasks"));
    }
    let means: Vec<f64> = tasks.iter().map(|task| task.mean).collect();
    check_usable(&means)?;
    let squares: Option<f64> =
        tasks.iter().map(|task| Some(square(margin(task.deviation?, task.count)))).sum();
    let mean = mean(&means);
    let (low, high) = interval(mean, squares.map(|squares| squares.sqrt() / tasks.len() as f64));
    Ok(Overall { mean, low, high, tasks: tasks.len() })
}

/// The mean of runs on the same items, with an interval that covers both fresh runs and fresh items.
///
/// The runs' t margin and their own mean margins are added in squares. What is in both counts
/// twice, which errs on the wide side.
pub fn across_runs(runs: &[Estimate]) -> Result<Estimate, Error> {
    let of = |value: fn(&Estimate) -> f64| Vec::from_iter(runs.iter().map(value));
    let Summary { mean: score, low, .. } = summary(&of(|run| run.score))?;
    let between = low.map_or(0.0, |low| score - low);
    Ok(Estimate {
        score,
        low: (score - between.hypot(mean(&of(|run| run.score - run.low)))).max(0.0),
        high: (score + between.hypot(mean(&of(|run| run.high - run.score)))).min(100.0),
        covers_seeds: runs.len() > 1 || runs.iter().all(|run| run.covers_seeds),
    })
}

/// The unweighted mean of independent estimates, one for each task.
pub fn across_tasks(tasks: &[Estimate]) -> Result<Estimate, Error> {
    let score = summary(&Vec::from_iter(tasks.iter().map(|task| task.score)))?.mean;
    let arm = |of: fn(&Estimate) -> f64| {
        tasks.iter().map(of).map(square).sum::<f64>().sqrt() / tasks.len() as f64
    };
    Ok(Estimate {
        score,
        low: score - arm(|task| task.score - task.low),
        high: score + arm(|task| task.high - task.score),
        covers_seeds: tasks.iter().all(|task| task.covers_seeds),
    })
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
