//! The interval around one score.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::basics::{ALPHA, square, t, wilson};
use crate::noise::Noise;
use crate::sample::{Averaged, Scale};
use crate::{Error, Items, Sample};

/// A score, averaged over seeds, with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub score: f64,
    /// `None`, like `high`, if nothing tells the noise of the seeds or of the items.
    pub low: Option<f64>,
    pub high: Option<f64>,
    #[serde(default)]
    pub covers_seeds: bool,
    /// Down and up, from the noise that the sample itself shows. Several runs show their seeds'
    /// noise by their spread, so their mean needs only these.
    pub(crate) own_margins: Option<[f64; 2]>,
}

impl Estimate {
    /// A score of which no noise is known.
    pub fn point(score: f64) -> Self {
        Self { score, low: None, high: None, covers_seeds: false, own_margins: None }
    }

    /// What to show. A stored record may hold bounds that leave out the seeds, and they are none.
    pub fn interval(&self) -> Option<[f64; 2]> {
        Some([self.low?, self.high?]).filter(|_| self.covers_seeds)
    }

    /// With its interval cut to what a score can be.
    pub fn within(self, least: f64, most: f64) -> Self {
        let (low, high) =
            (self.low.map(|low| low.max(least)), self.high.map(|high| high.min(most)));
        Self { low, high, ..self }
    }

    pub(crate) fn margins(&self) -> Option<[f64; 2]> {
        self.own_margins
            .or(self.low.zip(self.high).map(|(low, high)| [self.score - low, high - self.score]))
    }
}

impl Items {
    /// Estimates a score from 0 to 100. The interval stays within those bounds, and keeps a width
    /// at them.
    pub fn score(&self, sample: &Sample) -> Result<Estimate, Error> {
        let mut sample = sample.average(self, Scale::Bounded)?;
        sample.score = sample.score.clamp(0.0, 100.0);
        let share = sample.score / 100.0;
        let margins = |noise: Noise| {
            // The number of coin flips that would vary as much as these items is p(1 − p) / variance.
            // The prior settles 0 / 0, at the floor and the ceiling, as one flip per cluster.
            let over_items = noise.items + noise.interaction();
            let prior = 1.0 / self.effective_items;
            let flips = (share * (1.0 - share) + prior)
                / (over_items / square(100.0) + prior / self.effective_clusters);
            let quantile = t(ALPHA, self.freedom);
            let (low, high) = wilson(share, flips, quantile);

            // Wilson's two arms take the place of the symmetric item margin.
            let seeds =
                (square(noise.margin(ALPHA)) - square(quantile) * over_items).max(0.0).sqrt();
            [share - low, high - share].map(|arm| seeds.hypot(100.0 * arm))
        };
        Ok(self.estimate(&sample, margins).within(0.0, 100.0))
    }

    /// Estimates an unbounded score, such as a log-probability.
    pub fn soft_score(&self, sample: &Sample) -> Result<Estimate, Error> {
        Ok(self.estimate(&sample.average(self, Scale::Soft)?, |noise| [noise.margin(ALPHA); 2]))
    }

    fn estimate(&self, sample: &Averaged, margins: impl Fn(Noise) -> [f64; 2]) -> Estimate {
        let over_items = self.variance(&sample.values);
        let with = |seeds| margins(Noise::new(over_items, self.count(), self.freedom, seeds));
        let Averaged { score, covers_seeds, seeds, .. } = *sample;
        let whole = covers_seeds.then(|| with(seeds));
        Estimate {
            score,
            low: whole.map(|[down, _]| score - down),
            high: whole.map(|[_, up]| score + up),
            covers_seeds,
            own_margins: Some(with(seeds.filter(|seeds| seeds.count > 1))),
        }
    }
}

/// With one decimal, unless the format says otherwise.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = f.precision().unwrap_or(1);
        write!(f, "{:.digits$}", self.score)?;
        self.interval()
            .map_or(Ok(()), |[low, high]| write!(f, " [{low:.digits$}, {high:.digits$}]"))
    }
}
