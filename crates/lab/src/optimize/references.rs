//! What a run is set beside: the untrained model, random rows and the expert.

use datapalate_tasks::{Protocol, Reference, Split};

use super::{Contrasts, References};
use crate::jobs::{self, Want};
use crate::scores::{Scale, Scales};
use crate::{Bench, Dataset, Error, Plan, Trial, rank, seeds};

/// The datasets behind a study's references.
pub(crate) struct ReferenceDatasets {
    seed: u64,
    pub random: Vec<Dataset>,
    pub expert: Option<Dataset>,
}

pub(crate) struct ReferenceTrials {
    pub base: Vec<Trial>,
    pub random: Vec<Trial>,
    /// Empty if the task has none.
    pub expert: Vec<Trial>,
}

impl ReferenceDatasets {
    pub fn draw(bench: &Bench, seed: u64) -> Result<Self, Error> {
        let task = &bench.task;
        let random =
            seeds(seed, task.spec.budget.random_references).map(|seed| match task.spec.protocol {
                Protocol::Optimize => {
                    bench.checker.dataset(task.reference(Reference::Random, seed))
                }
                Protocol::Rank => rank::group(bench, task.random(seed)),
            });
        Ok(Self {
            seed,
            random: random.collect::<Result<_, _>>()?,
            expert: bench.reference(Reference::Expert, seed)?,
        })
    }

    /// For base, random and expert. Base needs no training, so a scorer that cannot work shows
    /// before any.
    pub fn plans(&self) -> [Vec<Plan<'_>>; 3] {
        let random = self.random.iter().zip(seeds(self.seed, self.random.len()));
        [
            vec![Plan::BASE],
            random.map(|(dataset, seed)| Plan::new("random reference", dataset, seed)).collect(),
            self.expert
                .iter()
                .map(|dataset| Plan::new("expert reference", dataset, self.seed))
                .collect(),
        ]
    }

    /// Their trials. The executor gets them together with `others`.
    pub fn measure(
        &self,
        bench: &Bench,
        others: &[Want],
        splits: &[Split],
        repeats: usize,
    ) -> Result<ReferenceTrials, Error> {
        let [base, random, expert] = self.plans();
        let own = Want::all(&self.plans().concat(), splits, repeats);
        jobs::carry_out(bench, &[others, &own].concat())?;
        let trials = |plans: &[Plan]| -> Result<Vec<Trial>, Error> {
            plans.iter().map(|plan| bench.repeated(*plan, splits, repeats)).collect()
        };
        Ok(ReferenceTrials {
            base: trials(&base)?,
            random: trials(&random)?,
            expert: trials(&expert)?,
        })
    }

    pub fn scored(&self, scales: &Scales, trials: &ReferenceTrials) -> Result<References, Error> {
        let one = |plans: &[Plan], trials: &[Trial]| {
            let scores = (!trials.is_empty()).then(|| scales.by_split(trials)).transpose()?;
            Ok::<_, Error>(scores.map(|scores| super::Reference {
                rows: plans[0].dataset.map_or(0, |dataset| dataset.rows.len()),
                cut_rows: Plan::cut_rows(plans),
                trials: trials.len(),
                scores,
            }))
        };
        let [base, random, expert] = self.plans();
        Ok(References {
            base: one(&base, &trials.base)?,
            random: one(&random, &trials.random)?,
            expert: one(&expert, &trials.expert)?,
        })
    }
}

impl ReferenceTrials {
    /// `own` minus each.
    pub fn contrasts(&self, scale: &Scale, own: &[Trial]) -> Result<Contrasts, Error> {
        let against = |trials: &[Trial]| scale.difference(own, trials, 1);
        let expert = (!self.expert.is_empty()).then(|| against(&self.expert)).transpose()?;
        Ok(Contrasts { base: against(&self.base)?, random: against(&self.random)?, expert })
    }

    /// Expert minus random.
    pub fn gap(&self, scale: &Scale) -> Result<Option<datapalate_stats::Difference>, Error> {
        (!self.expert.is_empty())
            .then(|| scale.difference(&self.expert, &self.random, 1))
            .transpose()
    }
}
