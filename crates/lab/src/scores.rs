//! From trials' item scores to scores and differences with their intervals.

use std::collections::BTreeMap;

use datapalate_stats::{Difference, Estimate, Items, Sample, SeedNoise};
use datapalate_store::Item;
use datapalate_tasks::{Row, Split, Task};
use serde::{Deserialize, Serialize};

use crate::{Error, Trial};

/// A score from 0 to 100 with its 95% interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    #[serde(flatten)]
    pub estimate: Estimate,
    pub items: usize,
    /// The gold answer's mean log-probability.
    pub soft: Estimate,
    pub categories: BTreeMap<String, Estimate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SplitScores {
    pub feedback: Option<Score>,
    pub target: Option<Score>,
    pub hidden: Option<Score>,
}

impl SplitScores {
    /// `trials` are the seeds of one dataset, scored on every split.
    pub fn new(task: &Task, trials: &[Trial]) -> Result<Self, Error> {
        let on = |split| Scale::of_split(task, split)?.map(|scale| scale.score(trials)).transpose();
        Ok(Self {
            feedback: on(Split::Feedback)?,
            target: on(Split::Target)?,
            hidden: on(Split::Hidden)?,
        })
    }
}

/// The items of one split, or of several taken together.
pub(crate) struct Scale<'a> {
    pub splits: Vec<Split>,
    pub rows: Vec<&'a Row>,
    clusters: Vec<String>,
    pub items: Items,
}

impl<'a> Scale<'a> {
    pub fn new(task: &'a Task, splits: &[Split]) -> Result<Self, Error> {
        let rows: Vec<&Row> = splits.iter().flat_map(|split| task.split(*split)).collect();
        let cluster = |(at, row): (usize, &&Row)| match &row.group {
            Some(group) => format!("group {group}"),
            None => format!("item {at}"),
        };
        let clusters: Vec<String> = rows.iter().enumerate().map(cluster).collect();
        let items = items(&rows, &clusters, &Vec::from_iter(0..rows.len()))?;
        Ok(Self { splits: splits.to_vec(), rows, clusters, items })
    }

    /// Nothing if the task lacks the split.
    pub fn of_split(task: &'a Task, split: Split) -> Result<Option<Self>, Error> {
        (!task.split(split).is_empty()).then(|| Self::new(task, &[split])).transpose()
    }

    pub fn sample(&self, trials: &[Trial]) -> Sample {
        self.sample_of(trials, |item| item.score)
    }

    fn sample_of(&self, trials: &[Trial], value: fn(&Item) -> f64) -> Sample {
        let seeds = trials.iter().map(|trial| trial.items(&self.splits).map(value).collect());
        let is_trained = trials.iter().any(|trial| trial.is_trained);
        Sample {
            seeds: seeds.collect(),
            noise: if is_trained { SeedNoise::Measured } else { SeedNoise::Absent },
        }
    }

    /// Each seed's score.
    pub fn scores(&self, trials: &[Trial]) -> Result<Vec<f64>, Error> {
        Ok(self
            .sample(trials)
            .seeds
            .iter()
            .map(|seed| self.items.mean(seed))
            .collect::<Result<_, _>>()?)
    }

    pub fn score(&self, trials: &[Trial]) -> Result<Score, Error> {
        let sample = self.sample(trials);
        let estimate = self.items.score(&sample)?;
        let mut places: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (place, row) in self.rows.iter().enumerate() {
            places.entry(&row.category).or_default().push(place);
        }
        let mut categories = BTreeMap::new();
        for (category, places) in places {
            let seeds = sample.seeds.iter().map(|seed| places.iter().map(|at| seed[*at]).collect());
            let part = Sample { seeds: seeds.collect(), noise: sample.noise };
            let own = if places.iter().all(|at| self.clusters[*at] == self.clusters[places[0]]) {
                // One source says nothing about others.
                let score =
                    part.seeds.concat().iter().sum::<f64>() / (places.len() * trials.len()) as f64;
                Estimate { score, low: 0.0, high: 100.0, ..estimate }
            } else {
                items(&self.rows, &self.clusters, &places)?.score(&part)?
            };
            categories.insert(category.to_owned(), own);
        }
        let soft = self.items.soft_score(&self.sample_of(trials, |item| item.soft))?;
        Ok(Score { estimate, items: self.rows.len(), soft, categories })
    }

    pub fn difference(
        &self,
        a: &[Trial],
        b: &[Trial],
        comparisons: usize,
    ) -> Result<Difference, Error> {
        Ok(self.items.difference(&self.sample(a), &self.sample(b), comparisons)?)
    }

    pub fn soft_difference(
        &self,
        a: &[Trial],
        b: &[Trial],
        comparisons: usize,
    ) -> Result<Difference, Error> {
        let [a, b] = [a, b].map(|trials| self.sample_of(trials, |item| item.soft));
        Ok(self.items.soft_difference(&a, &b, comparisons)?)
    }
}

fn items(rows: &[&Row], clusters: &[String], places: &[usize]) -> Result<Items, Error> {
    let (categories, clusters): (Vec<&str>, Vec<&str>) =
        places.iter().map(|at| (rows[*at].category.as_str(), clusters[*at].as_str())).unzip();
    Ok(Items::new(&categories, &clusters)?)
}
