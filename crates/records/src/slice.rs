//! From trials' item scores to scores and differences with their intervals.

use std::collections::BTreeSet;

use datapalate_stats::{Difference, Estimate, Items, Look, Sample, Scale, SeedNoise, summary};
use datapalate_tasks::{ItemPlace, ItemScore, Metric, Row, Split, Task};

use crate::classes::ByClass;
use crate::{Error, Score, SplitScores, Trial};

type Measure = fn(&ItemScore) -> f64;
const SCORE: Measure = |item| item.score;
const SOFT: Measure = |item| item.soft;

/// What a soft score can be. An evaluator has no likelihoods, and repeats its shares.
const LOG_PROBABILITIES: [f64; 2] = [f64::MIN, 0.0];
const SHARES: [f64; 2] = [0.0, 1.0];

/// How one result measures its trials: on which items, and with whose noise where there is one seed.
pub struct Slices<'a> {
    pub task: &'a Task,
    pub left_out: BTreeSet<ItemPlace>,
    /// The seeds of the random reference.
    pub references: &'a [Trial],
    /// Of the target's score. It comes before the references', having more seeds.
    pub calibrated: Option<SeedNoise>,
}

impl<'a> Slices<'a> {
    /// On every item, with no noise but that of a dataset's own seeds.
    pub fn new(task: &'a Task) -> Self {
        Self { task, left_out: BTreeSet::new(), references: &[], calibrated: None }
    }

    /// Nothing if these splits have too few items for an interval, or none.
    pub fn of(&self, splits: &[Split]) -> Result<Option<Slice<'a>>, Error> {
        let (task, spec) = (self.task, &self.task.spec);
        let of_split = |split: &Split| {
            let places = std::iter::repeat(*split).zip(0..);
            task.split(*split).iter().zip(places)
        };
        let all = splits.iter().flat_map(of_split).enumerate();
        let kept = all.filter(|(_, (_, place))| !self.left_out.contains(place));
        let rows = Vec::from_iter(kept.map(|(at, (row, _))| (at, row)));
        if rows.is_empty() {
            return Ok(None);
        }
        let slice = Slice {
            references: self.references,
            calibrated: self.calibrated.filter(|_| splits == [Split::Target]),
            soft_range: if spec.evaluator.is_some() { SHARES } else { LOG_PROBABILITIES },
            ..Slice::of_rows(splits, rows, spec.scoring.metric)?
        };
        Ok(Some(slice).filter(Slice::has_interval))
    }

    /// Of a split that the task is known to have.
    pub fn on(&self, split: Split) -> Result<Slice<'a>, Error> {
        self.of(&[split])?
            .ok_or_else(|| Error::Input(format!("the task has no {} items", split.name())))
    }

    /// `trials` are the seeds of one dataset.
    pub fn by_split(&self, trials: &[Trial]) -> Result<SplitScores, Error> {
        let was_scored = |split| trials.iter().all(|trial| trial.items(&[split]).next().is_some());
        let on = |split| {
            let slice = self.of(&[split])?.filter(|_| was_scored(split));
            slice.map(|slice| slice.score(trials)).transpose()
        };
        Ok(SplitScores {
            feedback: on(Split::Feedback)?,
            target: on(Split::Target)?,
            hidden: on(Split::Hidden)?,
        })
    }
}

/// The items of one split, or of several taken together.
pub struct Slice<'a> {
    splits: Vec<Split>,
    /// Each with its place among the splits' items.
    rows: Vec<(usize, &'a Row)>,
    metric: Option<Metric>,
    items: Items,
    references: &'a [Trial],
    calibrated: Option<SeedNoise>,
    soft_range: [f64; 2],
}

impl<'a> Slice<'a> {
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
        let (splits, soft_range) = (splits.to_vec(), LOG_PROBABILITIES);
        Ok(Self { splits, rows, metric, items, references: &[], calibrated: None, soft_range })
    }

    pub fn has_interval(&self) -> bool {
        self.items.clusters() > 1
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &'a Row> {
        self.rows.iter().map(|(_, row)| *row)
    }

    fn categories(&self) -> BTreeSet<&'a str> {
        self.rows().map(|row| row.category.as_str()).collect()
    }

    fn within(&self, categories: &BTreeSet<&str>) -> Result<Self, Error> {
        self.only(self.rows().map(|row| categories.contains(row.category.as_str())))
    }

    /// Takes a yes or a no for each item, and at least one yes.
    pub fn only(&self, kept: impl Iterator<Item = bool>) -> Result<Self, Error> {
        let rows = self.rows.iter().zip(kept).filter_map(|(row, kept)| kept.then_some(*row));
        let part = Self::of_rows(&self.splits, rows.collect(), self.metric)?;
        Ok(Self { references: self.references, ..part })
    }

    /// A trial's results on these items.
    pub fn results<'t>(&'t self, trial: &'t Trial) -> Vec<&'t ItemScore> {
        let items: Vec<&ItemScore> = trial.items(&self.splits).collect();
        self.rows.iter().map(|(place, _)| items[*place]).collect()
    }

    fn values(&self, trials: &[Trial], value: Measure) -> Vec<Vec<f64>> {
        trials.iter().map(|trial| self.results(trial).into_iter().map(value).collect()).collect()
    }

    fn means(&self, trials: &[Trial], value: Measure) -> Result<Vec<f64>, Error> {
        self.values(trials, value).iter().map(|seed| Ok(self.items.mean(seed)?)).collect()
    }

    /// `noise` stands in for that of the trials' own seeds, if they are only one.
    fn sample(&self, trials: &[Trial], value: Measure, noise: SeedNoise) -> Sample {
        let is_trained = trials.iter().any(|trial| trial.checkpoint.is_some());
        let noise = if is_trained { noise } else { SeedNoise::Absent };
        Sample { seeds: self.values(trials, value), noise }
    }

    fn soft_sample(&self, trials: &[Trial]) -> Result<Sample, Error> {
        Ok(self.sample(trials, SOFT, SeedNoise::of_reference(&self.means(self.references, SOFT)?)))
    }

    /// What is known of the noise in the score of a dataset that is trained once.
    pub fn noise(&self) -> Result<SeedNoise, Error> {
        Ok(self.calibrated.unwrap_or(SeedNoise::of_reference(&self.scores(self.references)?)))
    }

    /// Each seed's score.
    pub fn scores(&self, trials: &[Trial]) -> Result<Vec<f64>, Error> {
        self.means(trials, SCORE)
    }

    pub fn estimate(&self, trials: &[Trial]) -> Result<Estimate, Error> {
        Ok(match self.has_interval() {
            true => self.items.score(&self.sample(trials, SCORE, self.noise()?))?,
            false => Estimate::point(summary(&self.scores(trials)?)?.mean),
        })
    }

    pub fn score(&self, trials: &[Trial]) -> Result<Score, Error> {
        let (estimate, names) = (self.estimate(trials)?, self.categories());
        let category = |name: &&str| {
            // A lone category is the whole score, which may have a calibration.
            let category_estimate = match names.len() {
                1 => estimate,
                _ => self.within(&BTreeSet::from([*name]))?.estimate(trials)?,
            };
            Ok(((*name).to_owned(), category_estimate))
        };
        let [least, most] = self.soft_range;
        Ok(Score {
            estimate,
            items: self.rows.len(),
            soft: self.items.soft_score(&self.soft_sample(trials)?)?.within(least, most),
            categories: names.iter().map(category).collect::<Result<_, Error>>()?,
            cut_off: self.cut_off(trials),
            by_class: self.by_class(trials),
        })
    }

    fn by_class(&self, trials: &[Trial]) -> Option<ByClass> {
        let labels: Vec<&str> = self.rows().map(Row::class).collect::<Option<_>>()?;
        let said =
            |trial| self.results(trial).into_iter().map(|item| item.output.as_str()).collect();
        let are_trained = trials.iter().all(|trial| trial.checkpoint.is_some());
        are_trained.then(|| ByClass::of(&labels, &Vec::from_iter(trials.iter().map(said))))
    }

    pub fn difference(
        &self,
        a: &[Trial],
        b: &[Trial],
        comparisons: usize,
    ) -> Result<Difference, Error> {
        let noise = self.noise()?;
        self.difference_under([(a, noise), (b, noise)], comparisons)
    }

    /// For sides that each bring the noise that they were measured with.
    pub fn difference_under(
        &self,
        sides: [(&[Trial], SeedNoise); 2],
        comparisons: usize,
    ) -> Result<Difference, Error> {
        let [a, b] = sides.map(|(trials, noise)| self.sample(trials, SCORE, noise));
        Ok(match self.metric {
            // A likelihood never jumps by 100 points, so it needs no guard against a few that do.
            Some(Metric::Likelihood) => self.items.soft_difference(&a, &b, comparisons)?.bounded(),
            _ => self.items.difference(&a, &b, comparisons)?,
        })
    }

    /// For two datasets that were trained with the same seeds.
    pub fn difference_by_seed(
        &self,
        sides: [&[Trial]; 2],
        comparisons: usize,
        look: Look,
    ) -> Result<Difference, Error> {
        let [a, b] = sides.map(|trials| self.sample(trials, SCORE, SeedNoise::Measured));
        let is_soft = self.metric == Some(Metric::Likelihood);
        let scale = if is_soft { Scale::Soft } else { Scale::Bounded };
        Ok(self.items.difference_by_seed([&a, &b], scale, comparisons, look)?.bounded())
    }

    /// The same in the right answers' log-probability. With each item's length, it is in their
    /// probability for each unit of that, from 0 to 100.
    pub fn soft_difference_by_seed(
        &self,
        sides: [&[Trial]; 2],
        lengths: Option<&[usize]>,
        comparisons: usize,
        look: Look,
    ) -> Result<Difference, Error> {
        let [a, b] = sides.map(|trials| {
            let mut sample = self.sample(trials, SOFT, SeedNoise::Measured);
            for seed in &mut sample.seeds {
                for (soft, length) in seed.iter_mut().zip(lengths.unwrap_or_default()) {
                    *soft = 100.0 * (*soft / (*length).max(1) as f64).exp();
                }
            }
            sample
        });
        let found = self.items.difference_by_seed([&a, &b], Scale::Soft, comparisons, look)?;
        Ok(if lengths.is_some() { found.bounded() } else { found })
    }

    /// These items minus another split's, over the categories that both have, if there are enough.
    pub fn gap(&self, other: &Self, trials: &[Trial]) -> Result<Option<Difference>, Error> {
        let shared = &self.categories() & &other.categories();
        let [Some(a), Some(b)] =
            [self, other].map(|slice| slice.within(&shared).ok().filter(Self::has_interval))
        else {
            return Ok(None);
        };
        let [on_a, on_b] = [&a, &b].map(|slice| slice.sample(trials, SCORE, SeedNoise::Measured));
        Ok(Some(a.items.gap(&on_a, &b.items, &on_b)?))
    }

    fn cut_off(&self, trials: &[Trial]) -> f64 {
        let all = self.values(trials, |item| f64::from(item.is_cut_off)).concat();
        all.iter().sum::<f64>() / all.len() as f64
    }
}

/// Every two of `count` things, by their places.
pub fn pairs(count: usize) -> Vec<(usize, usize)> {
    (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b))).collect()
}
