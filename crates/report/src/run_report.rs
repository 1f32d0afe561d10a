//! A stored run, with all that the store knows of it.

use datapalate_records::trajectory::Entry;
use datapalate_records::{Error, Forecast, Outcome, Settings, Spent, Submission};
use datapalate_stats::{Estimate, ForecastOutcome, ForecastScores};
use datapalate_store::{Run, Status, Store};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct RunReport {
    pub id: String,
    pub status: Status,
    /// Why it is unscored.
    pub cause: Option<String>,
    /// [`Outcome::has_failed`]. Under `rank` the ranking has this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<bool>,
    pub study: String,
    pub created: String,
    #[serde(flatten)]
    pub settings: Settings,
    pub trials: Vec<TrialReport>,
    pub forecasts: Option<ForecastScores>,
    pub spent: Spent,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Only if it is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trajectory: Option<Vec<Entry>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TrialReport {
    pub dataset_sha256: String,
    pub rows: usize,
    pub feedback: f64,
    pub feedback_low: Option<f64>,
    pub feedback_high: Option<f64>,
    #[serde(skip)]
    pub estimate: Estimate,
    pub forecast: Option<Forecast>,
}

impl RunReport {
    pub fn new(store: &Store, run: &Run) -> Result<Self, Error> {
        let trials =
            Vec::from_iter(store.submissions(run.id)?.into_iter().filter_map(TrialReport::of));
        let forecast_outcomes =
            Vec::from_iter(trials.iter().filter_map(TrialReport::forecast_outcome));
        let outcome = run.outcome.clone().unwrap_or_default();
        Ok(Self {
            id: run.id.to_string(),
            failed: outcome.rank.is_none().then(|| outcome.has_failed()),
            status: run.status,
            cause: run.cause.clone(),
            study: run.study.to_string(),
            created: run.created.clone(),
            settings: run.settings.clone(),
            trials,
            forecasts: (!forecast_outcomes.is_empty())
                .then(|| ForecastScores::new(&forecast_outcomes))
                .transpose()?,
            spent: store.spent(run.id)?,
            outcome,
            trajectory: None,
        })
    }
}

impl TrialReport {
    /// Nothing until it has been trained.
    fn of(Submission { dataset, rows, feedback, forecast }: Submission) -> Option<Self> {
        let estimate = feedback?.estimate;
        Some(Self {
            dataset_sha256: dataset,
            rows,
            feedback: estimate.score,
            feedback_low: estimate.low,
            feedback_high: estimate.high,
            estimate,
            forecast,
        })
    }

    fn forecast_outcome(&self) -> Option<ForecastOutcome> {
        let Forecast { score, low, high, .. } = *self.forecast.as_ref()?;
        Some(ForecastOutcome { forecast: score, low, high, actual: self.feedback })
    }
}
