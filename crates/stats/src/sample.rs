//! A dataset's item scores over its training seeds, and what they show about seed noise.

use serde::{Deserialize, Serialize};

use crate::basics::{mean, square, variance};
use crate::error::{check_length, check_usable};
use crate::noise::SeedVariance;
use crate::{Error, Items};

/// The item scores of one dataset on one split.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// One vector of item scores per training seed, each in the order of the [`Items`].
    pub seeds: Vec<Vec<f64>>,
    pub noise: SeedNoise,
}

/// Where a sample's seed noise is taken from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SeedNoise {
    /// The untrained model: one vector of scores, and no seed noise to cover.
    Absent,
    /// From the sample's own seeds; not covered if there is only one.
    Measured,
    /// From a calibration, as the deviation of the score over that many seeds. A sample with
    /// several seeds uses its own instead.
    Known { deviation: f64, seeds: usize },
    /// Likewise, from the seeds of a reference whose mean is `score`.
    Borrowed { deviation: f64, seeds: usize, score: f64 },
}

impl SeedNoise {
    /// What a reference's scores, one for each seed, tell of a sample that has only one.
    pub fn of_reference(scores: &[f64]) -> Self {
        variance(scores).map_or(Self::Measured, |variance| Self::Borrowed {
            deviation: variance.sqrt(),
            seeds: scores.len(),
            score: mean(scores),
        })
    }
}

/// A deviation that was seen at one score, for use at another. Seeds differ least at the floor and
/// the ceiling, so it grows towards the middle as a coin's does. It never shrinks.
fn carried(deviation: f64, from: f64, to: f64, items: &Items) -> f64 {
    let item = 100.0 / items.effective_items;
    let spread = |score: f64| score * (100.0 - score) + 100.0 * item;
    // A few seeds cannot show that they differ by less than an item.
    deviation.max(item) * (spread(to) / spread(from)).max(1.0).sqrt()
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scale {
    /// From 0 to 100, where an item may jump from one end to the other.
    Bounded,
    /// Any score that moves by degrees.
    Soft,
}

/// A valid sample, averaged over its seeds.
pub(crate) struct Averaged {
    pub score: f64,
    /// The score of each seed.
    pub scores: Vec<f64>,
    /// The mean of each item.
    pub values: Vec<f64>,
    pub seeds: Option<SeedVariance>,
    pub covers_seeds: bool,
}

impl Sample {
    pub(crate) fn average(&self, items: &Items, scale: Scale) -> Result<Averaged, Error> {
        self.check(items, scale)?;
        let count = self.seeds.len();
        let scores: Vec<f64> =
            self.seeds.iter().map(|seed| items.mean_of_categories(seed)).collect();
        let mut values = vec![0.0; items.count()];
        for seed in &self.seeds {
            values.iter_mut().zip(seed).for_each(|(sum, value)| *sum += value);
        }
        values.iter_mut().for_each(|sum| *sum /= count as f64);

        let single = |deviation: f64, seeds: usize| {
            Some(SeedVariance {
                total: square(deviation),
                interaction: 0.0,
                count,
                freedom: seeds - 1,
            })
        };
        let seeds = match (variance(&scores), self.noise) {
            (Some(variance), _) => {
                // Averaging over seeds shrinks only the part of the item variance that is drawn
                // afresh with each seed, so the shrinkage measures that part.
                let alone: Vec<f64> = self.seeds.iter().map(|seed| items.variance(seed)).collect();
                let shrinkage = (mean(&alone) - items.variance(&values)).max(0.0);
                Some(SeedVariance {
                    total: variance / count as f64,
                    interaction: shrinkage / (count - 1) as f64,
                    count,
                    freedom: count - 1,
                })
            }
            (None, SeedNoise::Known { deviation, seeds }) => single(deviation, seeds),
            (None, SeedNoise::Borrowed { deviation, seeds, score }) => match scale {
                Scale::Bounded => single(carried(deviation, score, scores[0], items), seeds),
                Scale::Soft => single(deviation, seeds),
            },
            (None, SeedNoise::Absent | SeedNoise::Measured) => None,
        };
        let covers_seeds = seeds.is_some() || self.noise == SeedNoise::Absent;
        Ok(Averaged { score: mean(&scores), scores, values, seeds, covers_seeds })
    }

    fn check(&self, items: &Items, scale: Scale) -> Result<(), Error> {
        if items.clusters() < 2 {
            return Err(Error::OneCluster);
        }
        if self.seeds.is_empty() {
            return Err(Error::Empty("seeds"));
        }
        match self.noise {
            SeedNoise::Absent => {
                check_length("vector for an untrained model", 1, self.seeds.len())?
            }
            SeedNoise::Measured => {}
            SeedNoise::Known { deviation, seeds }
            | SeedNoise::Borrowed { deviation, seeds, .. } => {
                if seeds < 2 || deviation < 0.0 || check_usable(&[deviation]).is_err() {
                    return Err(Error::Calibration { deviation, seeds });
                }
            }
        }
        self.seeds.iter().try_for_each(|seed| items.check(seed).and_then(|()| scale.check(seed)))
    }
}

impl Scale {
    fn check(self, values: &[f64]) -> Result<(), Error> {
        // A ratio such as nDCG can pass its bound by a rounding error.
        const ROUNDING: f64 = 1e-4;
        if self == Scale::Bounded {
            for &value in values {
                if (value - 50.0).abs() > 50.0 + ROUNDING {
                    return Err(Error::OutOfBounds(value));
                }
            }
        }
        Ok(())
    }
}
