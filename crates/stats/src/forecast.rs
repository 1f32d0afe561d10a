//! How well a series of scores was foreseen.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::basics::{Z, mean, square, wilson};
use crate::error::check_usable;

/// The share of outcomes that a forecast's interval may miss.
const MISSES: f64 = 0.2;

/// A forecast with its 80% interval, and what came of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ForecastOutcome {
    pub forecast: f64,
    pub low: f64,
    pub high: f64,
    pub actual: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ForecastScores {
    pub trials: usize,
    pub mean_absolute_error: f64,
    /// The mean of forecast minus outcome: above 0, the agent is too hopeful.
    pub bias: f64,
    /// The share of intervals that held their outcome, with Wilson's interval. It should be 0.8.
    pub coverage: f64,
    pub coverage_low: f64,
    pub coverage_high: f64,
    /// Winkler's: the mean width, plus ten times the distance of each miss. Lower is better.
    pub interval_score: f64,
    /// The least-squares change in absolute error from one trial to the next. Needs two trials.
    pub trend: Option<f64>,
    /// From the second trial on: the error of forecasting the same as the last trial,
    pub naive_error: Option<f64>,
    /// and the share of it that the agent avoids. Absent if the naive forecast was never wrong.
    pub skill: Option<f64>,
}

impl ForecastScores {
    /// Takes the trials in order.
    pub fn new(trials: &[ForecastOutcome]) -> Result<Self, Error> {
        if trials.is_empty() {
            return Err(Error::Empty("forecasts"));
        }
        trials.iter().try_for_each(|trial| {
            check_usable(&[trial.forecast, trial.low, trial.high, trial.actual])
        })?;
        let each =
            |value: fn(&ForecastOutcome) -> f64| trials.iter().map(value).collect::<Vec<_>>();
        let errors = each(|trial| (trial.forecast - trial.actual).abs());
        let coverage = mean(&each(|trial| f64::from(miss(trial) == 0.0)));
        let (coverage_low, coverage_high) = wilson(coverage, trials.len() as f64, Z);

        let steps: Vec<f64> =
            trials.windows(2).map(|two| (two[1].actual - two[0].actual).abs()).collect();
        let naive_error = (!steps.is_empty()).then(|| mean(&steps));
        let places =
            || (0..trials.len()).map(|place| place as f64 - (trials.len() - 1) as f64 / 2.0);
        let slope = || {
            places().zip(&errors).map(|(x, y)| x * y).sum::<f64>()
                / places().map(square).sum::<f64>()
        };
        Ok(Self {
            trials: trials.len(),
            mean_absolute_error: mean(&errors),
            bias: mean(&each(|trial| trial.forecast - trial.actual)),
            coverage,
            coverage_low,
            coverage_high,
            interval_score: mean(&each(|trial| {
                trial.high - trial.low + 2.0 / MISSES * miss(trial)
            })),
            trend: (trials.len() > 1).then(slope),
            naive_error,
            skill: naive_error
                .filter(|naive| *naive > 0.0)
                .map(|naive| 1.0 - mean(&errors[1..]) / naive),
        })
    }
}

/// How far outside its interval the outcome fell, beyond a rounding error.
fn miss(trial: &ForecastOutcome) -> f64 {
    Some((trial.low - trial.actual).max(trial.actual - trial.high))
        .filter(|miss| *miss > 1e-9)
        .unwrap_or(0.0)
}
