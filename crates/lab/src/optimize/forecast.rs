//! What an agent expects of a trial before it is trained.

use datapalate_stats::{ForecastScores, Outturn};
use datapalate_store::Submission;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Feedback;
use crate::Error;

const MOST_RATIONALE_BYTES: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    /// From 0 to 100.
    pub score: f64,
    /// The lower end of an 80% interval.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
    /// Why you expect that.
    pub rationale: String,
}

impl Forecast {
    pub(crate) fn checked(self) -> Result<Self, Error> {
        let fault = if ![0.0, self.low, self.score, self.high, 100.0].is_sorted() {
            "a forecast needs 0 <= low <= score <= high <= 100".into()
        } else if self.rationale.trim().is_empty() || self.rationale.len() > MOST_RATIONALE_BYTES {
            format!("a forecast needs a `rationale`, of at most {MOST_RATIONALE_BYTES} bytes")
        } else {
            return Ok(self);
        };
        Err(Error::Input(fault))
    }

    pub(super) fn of(submission: &Submission) -> Result<Option<Self>, Error> {
        Ok(submission.forecast.as_ref().map(Self::deserialize).transpose()?)
    }

    /// Nothing if no trial had a forecast.
    pub(super) fn scores(submissions: &[Submission]) -> Result<Option<ForecastScores>, Error> {
        let mut outturns = Vec::new();
        for (submission, feedback) in Feedback::of_all(submissions)? {
            let outturn = |Self { score, low, high, .. }| Outturn {
                forecast: score,
                low,
                high,
                actual: feedback.estimate.score,
            };
            outturns.extend(Self::of(submission)?.map(outturn));
        }
        Ok((!outturns.is_empty()).then(|| ForecastScores::new(&outturns)).transpose()?)
    }
}
