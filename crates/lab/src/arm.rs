//! What is measured: a named dataset, or one drawn anew for each seed.

use std::sync::Arc;

use datapalate_records::{Error, Trial};
use datapalate_tasks::{Dataset, Split};

#[derive(Clone, Debug)]
pub struct Arm {
    pub name: String,
    /// Each seed with its dataset. The untrained model has one seed, and no dataset.
    draws: Vec<(u64, Option<Arc<Dataset>>)>,
    /// Whether rows are trained in the order given, whatever the recipe's.
    pub keep_order: bool,
    /// Those of them that the task lacks are passed over.
    pub splits: Vec<Split>,
    /// Evaluations of each training, each sampled afresh. An item's score is their mean.
    pub repeats: usize,
    /// Whether lost weights are trained again even if the store has all their scores.
    pub needs_weights: bool,
}

/// An arm with its trials, one for each seed.
#[derive(Clone, Debug)]
pub struct Measured {
    pub arm: Arm,
    pub trials: Vec<Trial>,
}

/// One seed of an arm: what a single trial is made from.
#[derive(Clone, Copy)]
pub(crate) struct Draw<'a> {
    pub arm: &'a Arm,
    pub seed: u64,
    pub dataset: Option<&'a Dataset>,
}

/// `count` consecutive seeds.
pub fn seeds(first: u64, count: usize) -> impl Iterator<Item = u64> + Clone {
    (0..count as u64).map(move |offset| first.wrapping_add(offset))
}

impl Arm {
    /// The untrained model.
    pub fn base() -> Self {
        Self::new("base", vec![(0, None)])
    }

    pub fn fixed(name: &str, dataset: Dataset, seeds: impl IntoIterator<Item = u64>) -> Self {
        let dataset = Some(Arc::new(dataset));
        Self::new(name, seeds.into_iter().map(|seed| (seed, dataset.clone())).collect())
    }

    /// With another dataset for each seed, so that the luck of the draw is inside the interval.
    pub fn drawn<E: Into<Error>>(
        name: &str,
        seeds: impl IntoIterator<Item = u64>,
        dataset: impl Fn(u64) -> Result<Dataset, E>,
    ) -> Result<Self, Error> {
        let draw = |seed| Ok((seed, Some(Arc::new(dataset(seed).map_err(Into::into)?))));
        Ok(Self::new(name, seeds.into_iter().map(draw).collect::<Result<_, Error>>()?))
    }

    fn new(name: &str, draws: Vec<(u64, Option<Arc<Dataset>>)>) -> Self {
        Self {
            name: name.into(),
            draws,
            keep_order: false,
            splits: Split::ALL.into(),
            repeats: 1,
            needs_weights: false,
        }
    }

    pub fn on(self, splits: &[Split]) -> Self {
        Self { splits: splits.into(), ..self }
    }

    pub fn repeated(self, repeats: usize) -> Self {
        Self { repeats, ..self }
    }

    pub fn keeping_order(self, keep_order: bool) -> Self {
        Self { keep_order, ..self }
    }

    pub fn needing_weights(self) -> Self {
        Self { needs_weights: true, ..self }
    }

    /// One for each seed.
    pub fn datasets(&self) -> impl Iterator<Item = &Dataset> {
        self.draws().filter_map(|draw| draw.dataset)
    }

    /// Over its seeds.
    pub fn mean(&self, size: fn(&Dataset) -> usize) -> usize {
        self.datasets().map(size).sum::<usize>() / self.draws.len()
    }

    /// The most rows that the recipe cuts of any of its datasets.
    pub fn cut_rows(&self) -> usize {
        self.datasets().map(|dataset| dataset.cut_rows).max().unwrap_or(0)
    }

    pub(crate) fn draws(&self) -> impl Iterator<Item = Draw<'_>> {
        let draws = self.draws.iter();
        draws.map(|(seed, dataset)| Draw { arm: self, seed: *seed, dataset: dataset.as_deref() })
    }
}

impl Measured {
    /// Adds further seeds of the same arm.
    pub fn extend(&mut self, more: Self) {
        self.arm.draws.extend(more.arm.draws);
        self.trials.extend(more.trials);
    }

    pub fn checkpoints(&self) -> Vec<String> {
        self.trials.iter().filter_map(|trial| trial.checkpoint.clone()).collect()
    }
}

impl Draw<'_> {
    /// For progress lines and errors.
    pub fn label(&self) -> String {
        match self.dataset {
            Some(_) => format!("{}, seed {}", self.arm.name, self.seed),
            None => self.arm.name.clone(),
        }
    }
}
