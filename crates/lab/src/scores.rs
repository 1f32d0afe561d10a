//! From trials' item scores to scores and differences with their intervals.

use std::collections::{BTreeMap, BTreeSet};

use datapalate_stats::{Difference, Estimate, Items, Sample, SeedNoise};
use datapalate_store::Item;
use datapalate_tasks::{Metric, Row, Split, Task};
use serde::{Deserialize, Serialize};

use crate::{Error, Trial};

const SCORE: fn(&Item) -> f64 = |item| item.score;
const SOFT: fn(&Item) -> f64 = |item| item.soft;

/// A score from 0 to 100 with its 95% interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    #[serde(flatten)]
    pub estimate: Estimate,
    pub items: usize,
    /// The gold answer's mean log-probability.
    pub soft: Estimate,
    pub categories: BTreeMap<String, Estimate>,
    /// The share of outputs that the recipe's `max_new_tokens` cut off.
    pub cut_off: f64,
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
        let was_scored = |split| trials.iter().all(|trial| trial.items(&[split]).next().is_some());
        let on = |split| {
            Scale::of_split(task, split)?
                .filter(|_| was_scored(split))
                .map(|scale| scale.score(trials))
                .transpose()
        };
        Ok(Self {
            feedback: on(Split::Feedback)?,
            target: on(Split::Target)?,
            hidden: on(Split::Hidden)?,
        })
    }
}

/// The items of one split, or of several taken together.
pub(crate) struct Scale<'a> {
    splits: Vec<Split>,
    /// Each with its place among the splits' items.
    rows: Vec<(usize, &'a Row)>,
    metric: Option<Metric>,
    items: Items,
    /// Of a trained model's score. Only a calibration can give it for a single seed.
    noise: SeedNoise,
}

impl<'a> Scale<'a> {
    pub fn new(task: &'a Task, splits: &[Split]) -> Result<Self, Error> {
        let rows = splits.iter().flat_map(|split| task.split(*split));
        Self::of_rows(splits, rows.enumerate().collect(), task.spec.scoring.metric)
    }

    /// Nothing if the task lacks the split.
    pub fn of_split(task: &'a Task, split: Split) -> Result<Option<Self>, Error> {
        (!task.split(split).is_empty()).then(|| Self::new(task, &[split])).transpose()
    }

    /// Fails if all the rows have one source.
    pub fn of_rows(
        splits: &[Split],
        rows: Vec<(usize, &'a Row)>,
        metric: Option<Metric>,
    ) -> Result<Self, Error> {
        let cluster = |(place, row): &(usize, &Row)| match &row.group {
            Some(group) => format!("group {group}"),
            None => format!("item {place}"),
        };
        let clusters: Vec<String> = rows.iter().map(cluster).collect();
        let categories: Vec<&str> = rows.iter().map(|(_, row)| row.category.as_str()).collect();
        let items = Items::new(&categories, &Vec::from_iter(clusters.iter().map(String::as_str)))?;
        Ok(Self { splits: splits.to_vec(), rows, metric, items, noise: SeedNoise::Measured })
    }

    pub fn with_noise(self, noise: SeedNoise) -> Self {
        Self { noise, ..self }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &'a Row> {
        self.rows.iter().map(|(_, row)| *row)
    }

    fn categories(&self) -> BTreeSet<&'a str> {
        self.rows().map(|row| row.category.as_str()).collect()
    }

    fn within(&self, categories: &BTreeSet<&str>) -> Result<Self, Error> {
        let rows = self.rows.iter().filter(|(_, row)| categories.contains(row.category.as_str()));
        Self::of_rows(&self.splits, rows.copied().collect(), self.metric)
    }

    fn sample(&self, trials: &[Trial], value: fn(&Item) -> f64) -> Sample {
        let seed = |trial: &Trial| {
            let items: Vec<&Item> = trial.items(&self.splits).collect();
            self.rows.iter().map(|(place, _)| value(items[*place])).collect()
        };
        let is_trained = trials.iter().any(|trial| trial.checkpoint.is_some());
        let noise = if is_trained { SeedNoise::Measured } else { SeedNoise::Absent };
        Sample { seeds: trials.iter().map(seed).collect(), noise }
    }

    fn score_sample(&self, trials: &[Trial]) -> Sample {
        let sample = self.sample(trials, SCORE);
        Sample {
            noise: if sample.noise == SeedNoise::Absent { sample.noise } else { self.noise },
            ..sample
        }
    }

    /// Each seed's score.
    pub fn scores(&self, trials: &[Trial]) -> Result<Vec<f64>, Error> {
        self.sample(trials, SCORE).seeds.iter().map(|seed| Ok(self.items.mean(seed)?)).collect()
    }

    pub fn score(&self, trials: &[Trial]) -> Result<Score, Error> {
        let sample = self.score_sample(trials);
        let estimate = self.items.score(&sample)?;
        let mut categories = BTreeMap::new();
        for seed in &sample.seeds {
            for (name, mean) in self.items.by_category(seed)? {
                // The widest interval stands where a category has only one source.
                let unknown = Estimate { score: 0.0, low: 0.0, high: 100.0, ..estimate };
                categories.entry(name).or_insert(unknown).score += mean / trials.len() as f64;
            }
        }
        for (name, own) in &mut categories {
            if let Ok(part) = self.within(&BTreeSet::from([name.as_str()])) {
                *own = part.items.score(&part.sample(trials, SCORE))?;
            }
        }
        let mut soft = self.items.soft_score(&self.sample(trials, SOFT))?;
        // No log-probability is above zero.
        soft.high = soft.high.min(0.0);
        Ok(Score {
            estimate,
            items: self.rows.len(),
            soft,
            categories,
            cut_off: self.cut_off(trials),
        })
    }

    pub fn difference(
        &self,
        a: &[Trial],
        b: &[Trial],
        comparisons: usize,
    ) -> Result<Difference, Error> {
        let [a, b] = [a, b].map(|trials| self.score_sample(trials));
        Ok(match self.metric {
            // A likelihood never jumps by 100 points, so it needs no guard against a few that do.
            Some(Metric::Likelihood) => self.items.soft_difference(&a, &b, comparisons)?,
            _ => self.items.difference(&a, &b, comparisons)?,
        })
    }

    pub fn soft_difference(
        &self,
        a: &[Trial],
        b: &[Trial],
        comparisons: usize,
    ) -> Result<Difference, Error> {
        let [a, b] = [a, b].map(|trials| self.sample(trials, SOFT));
        Ok(self.items.soft_difference(&a, &b, comparisons)?)
    }

    /// These items minus another split's, over the categories that both have, if there are enough.
    pub fn gap(&self, other: &Self, trials: &[Trial]) -> Result<Option<Difference>, Error> {
        let shared = &self.categories() & &other.categories();
        let (Ok(a), Ok(b)) = (self.within(&shared), other.within(&shared)) else { return Ok(None) };
        Ok(Some(a.items.gap(&a.sample(trials, SCORE), &b.items, &b.sample(trials, SCORE))?))
    }

    fn cut_off(&self, trials: &[Trial]) -> f64 {
        let all = self.sample(trials, |item| f64::from(item.is_cut_off)).seeds.concat();
        all.iter().sum::<f64>() / all.len() as f64
    }
}

/// Every two of `count` things, by their places.
pub(crate) fn pairs(count: usize) -> Vec<(usize, usize)> {
    (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b))).collect()
}
