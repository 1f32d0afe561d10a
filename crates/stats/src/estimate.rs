//! The interval around one score.

use serde::{Deserialize, Serialize};

use crate::basics::{ALPHA, square, t, wilson};
use crate::noise::Noise;
use crate::sample::{Averaged, Scale};
use crate::{Error, Items, Sample};

/// A score, averaged over seeds, with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub score: f64,
    pub low: f64,
    pub high: f64,
    /// False if there is seed noise that the interval leaves out: one seed, and no calibration.
    pub covers_seeds: bool,
}

impl Items {
    /// Estimates a score from 0 to 100. The interval stays within those bounds, and keeps a width
    /// at them.
    pub fn score(&self, sample: &Sample) -> Result<Estimate, Error> {
        let sample = sample.average(self, Scale::Bounded)?;
        let noise = self.noise(&sample);
        let score = sample.score.clamp(0.0, 100.0);
        let share = score / 100.0;

        // The number of coin flips that would vary as much as these items is p(1 − p) / variance.
        // The prior settles 0 / 0, at the floor and the ceiling, as one flip per cluster.
        let over_items = noise.items + noise.interaction();
        let prior = 1.0 / self.effective_items;
        let flips = (share * (1.0 - share) + prior)
            / (over_items / square(100.0) + prior / self.effective_clusters);
        let quantile = t(ALPHA, self.freedom);
        let (low, high) = wilson(share, flips, quantile);

        // Wilson's two arms take the place of the symmetric item margin.
        let seeds = (square(noise.margin(ALPHA)) - square(quantile) * over_items).max(0.0).sqrt();
        Ok(Estimate {
            score,
            low: (score - seeds.hypot(100.0 * (share - low))).max(0.0),
            high: (score + seeds.hypot(100.0 * (high - share))).min(100.0),
            covers_seeds: sample.covers_seeds,
        })
    }

    /// Estimates an unbounded score, such as a log-probability.
    pub fn soft_score(&self, sample: &Sample) -> Result<Estimate, Error> {
        let sample = sample.average(self, Scale::Soft)?;
        let margin = self.noise(&sample).margin(ALPHA);
        let Averaged { score, covers_seeds, .. } = sample;
        Ok(Estimate { score, low: score - margin, high: score + margin, covers_seeds })
    }

    fn noise(&self, sample: &Averaged) -> Noise {
        Noise::new(self.variance(&sample.values), self.count(), self.freedom, sample.seeds)
    }
}
