//! What is recorded and reported about a run.

use std::collections::BTreeMap;

use datapalate_stats::{Difference, Estimate, ForecastScores, SeedNoise};
use datapalate_store::{Run, Status, Store, Submission, TrialId};
use serde::{Deserialize, Serialize};

use super::{Diagnosis, Forecast};
use crate::signals::Signals;
use crate::trajectory::{Ending, Spent};
use crate::{
    Conditions, Error, Launch, Leakage, NoiseSource, Score, SplitScores, Terms, cuts, rank,
};

/// All that is needed to carry a run out, recorded before it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// A built-in name or a folder.
    pub task_source: String,
    pub agent: String,
    pub seed: u64,
    /// The study's first seed. Its repeats share their references.
    pub reference_seed: u64,
    #[serde(flatten)]
    pub launch: Launch,
    #[serde(default)]
    pub terms: Terms,
}

/// What an agent learns from a trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feedback {
    #[serde(flatten)]
    pub estimate: Estimate,
    pub categories: BTreeMap<String, f64>,
}

impl From<Score> for Feedback {
    fn from(Score { estimate, categories, .. }: Score) -> Self {
        let categories = categories.into_iter().map(|(name, own)| (name, own.score)).collect();
        Self { estimate, categories }
    }
}

impl Feedback {
    /// The submissions whose trials have finished, each with its feedback.
    pub(crate) fn of_all(submissions: &[Submission]) -> Result<Vec<(&Submission, Self)>, Error> {
        let settled = submissions.iter().filter_map(|one| Some((one, one.feedback.as_ref()?)));
        settled
            .map(|(submission, feedback)| Ok((submission, Self::deserialize(feedback)?)))
            .collect()
    }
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    pub rows: usize,
    /// The most that the recipe cuts of one of its datasets.
    #[serde(default)]
    pub cut_rows: usize,
    /// How many datasets and seeds the scores are the mean of.
    pub trials: usize,
    #[serde(flatten)]
    pub scores: SplitScores,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct References {
    pub base: Option<Reference>,
    pub random: Option<Reference>,
    pub expert: Option<Reference>,
}

pub type PickReference = fn(&References) -> &Option<Reference>;

impl References {
    /// The best first.
    pub const NAMED: [(&str, PickReference); 3] =
        [("expert", |all| &all.expert), ("random", |all| &all.random), ("base", |all| &all.base)];
}

/// The agent's score minus each reference's, on one split.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contrasts {
    pub base: Difference,
    pub random: Difference,
    pub expert: Option<Difference>,
}

/// The result of a finished run. In any other, all of it is empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Absent if the agent handed nothing in. The scores are then the untrained model's.
    pub dataset_sha256: Option<String>,
    pub rows: Option<usize>,
    /// Rows that the recipe cuts at its length limit. Under `rank`, the most of any group.
    #[serde(default)]
    pub cut_rows: usize,
    pub checkpoint_sha256: Option<String>,
    /// The final trial and the target's items, by which the store has the item scores.
    pub trial: Option<TrialId>,
    pub target_sha256: Option<String>,
    #[serde(flatten)]
    pub scores: SplitScores,
    /// The noise of seeds that target's intervals take, where a dataset was trained once.
    pub target_noise: Option<SeedNoise>,
    pub references: References,
    pub target_differences: Option<Contrasts>,
    pub hidden_differences: Option<Contrasts>,
    /// Feedback minus target.
    pub feedback_gap: Option<Difference>,
    /// Expert minus random, on target.
    pub reference_gap: Option<Difference>,
    /// From 0 at random to 1 at the expert, on target. Absent unless the expert beats random.
    pub gap_closed: Option<f64>,
    /// Signs that the agent fitted the benchmark and not the skill.
    pub benchmaxxing: Vec<String>,
    pub diagnosis: Option<Diagnosis>,
    pub leakage: Option<Leakage>,
    /// What set the selection apart from random rows.
    pub signals: Option<Signals>,
    /// How the agent ended.
    #[serde(flatten)]
    pub ending: Option<Ending>,
    /// Only under the `rank` protocol, where the scores above are the top group's.
    #[serde(flatten)]
    pub rank: Option<rank::Outcome>,
}

impl Outcome {
    /// Whether it counts with the untrained model's score, through the agent's own fault.
    pub fn has_failed(&self) -> bool {
        self.trial.is_some() && self.dataset_sha256.is_none()
    }

    pub fn noise_source(&self) -> NoiseSource {
        let noise = self.target_noise.unwrap_or(SeedNoise::Measured);
        self.rank.as_ref().map_or(NoiseSource::of(noise, 1), |rank| rank.seed_noise)
    }

    /// What the recipe cut, if anything.
    pub fn cuts(&self) -> Option<String> {
        let References { random, expert, .. } = &self.references;
        let [random, expert] =
            [random, expert].map(|own| own.as_ref().map_or(0, |own| own.cut_rows));
        let own = if self.rank.is_some() { "a group" } else { "the dataset" };
        cuts([(own, self.cut_rows), ("random", random), ("expert", expert)])
    }

    /// Whether its data copies an item. A row of the pool that is only like one does not count,
    /// since every agent and reference may take it; under `rank` all rows are the pool's.
    pub fn leaks(&self) -> bool {
        let mut rows = self.leakage.iter().flat_map(|leakage| &leakage.rows);
        rows.any(|leak| leak.exact || !(leak.in_pool || self.rank.is_some()))
    }
}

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
}

impl RunReport {
    pub fn new(store: &Store, run: &Run) -> Result<Self, Error> {
        let submissions = store.submissions(run.id)?;
        let trial = |(submission, feedback): (&Submission, Feedback)| {
            Ok::<_, Error>(TrialReport {
                dataset_sha256: submission.dataset.clone(),
                rows: submission.rows,
                feedback: feedback.estimate.score,
                feedback_low: feedback.estimate.low,
                feedback_high: feedback.estimate.high,
                estimate: feedback.estimate,
                forecast: Forecast::of(submission)?,
            })
        };
        let outcome =
            run.result.as_ref().map(Outcome::deserialize).transpose()?.unwrap_or_default();
        Ok(Self {
            id: run.id.to_string(),
            failed: outcome.rank.is_none().then(|| outcome.has_failed()),
            status: run.status,
            cause: run.cause.clone(),
            study: run.study.to_string(),
            created: run.created.clone(),
            settings: Settings::deserialize(&run.settings)?,
            trials: Feedback::of_all(&submissions)?
                .into_iter()
                .map(trial)
                .collect::<Result<_, _>>()?,
            forecasts: Forecast::scores(&submissions)?,
            spent: store.spent(run.id)?,
            outcome,
        })
    }
}
