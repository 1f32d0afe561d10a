//! The difference between two scores, and whether it is larger than the noise.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::basics::{ALPHA, square, variance};
use crate::error::{check_count, check_length};
use crate::noise::{Noise, SeedVariance};
use crate::sample::Scale;
use crate::{Error, Items, Look, Sample, SeedNoise};

/// Beyond this, the t quantile for two seeds lies too far out to be computed accurately.
pub const MOST_COMPARISONS: usize = 100_000;

/// Smaller p-values are reported as this, before the correction for several comparisons.
const LEAST_P_VALUE: f64 = 1e-9;

/// One score minus another.
///
/// The interval, the p-value and the verdict are all corrected for `comparisons` (Bonferroni) and
/// for other looks, and always agree. All three are `None` if nothing tells the noise of either side's seeds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub difference: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Two-sided; below 0.05 exactly when the interval excludes zero.
    pub p_value: Option<f64>,
    /// Whether the interval excludes zero.
    pub distinguishable: Option<bool>,
    pub covers_seeds: bool,
    /// The part of the variance that only more items would shrink.
    pub item_variance: f64,
    /// The part that more seeds would shrink.
    pub seed_variance: f64,
    pub comparisons: usize,
    /// The part of 5% that these comparisons share, the rest being for other [`Look`]s.
    #[serde(default = "whole_level")]
    pub level: f64,
    pub(crate) noise: Noise,
}

fn whole_level() -> f64 {
    ALPHA
}

impl Difference {
    /// Between a thing and itself.
    pub fn none() -> Self {
        Self {
            difference: 0.0,
            low: Some(0.0),
            high: Some(0.0),
            p_value: Some(1.0),
            distinguishable: Some(false),
            covers_seeds: true,
            item_variance: 0.0,
            seed_variance: 0.0,
            comparisons: 1,
            level: ALPHA,
            noise: Noise::default(),
        }
    }

    /// What to show. A stored record may hold bounds that leave out the seeds, and they are none.
    pub fn interval(&self) -> Option<[f64; 2]> {
        Some([self.low?, self.high?]).filter(|_| self.covers_seeds)
    }

    /// With its interval cut to what a difference of scores from 0 to 100 can be.
    pub fn bounded(self) -> Self {
        let [low, high] = [self.low, self.high].map(|end| end.map(|end| end.clamp(-100.0, 100.0)));
        Self { low, high, ..self }
    }

    /// Whether the whole interval lies above zero.
    pub fn is_gain(&self) -> bool {
        self.interval().is_some_and(|[low, _]| low > 0.0)
    }

    pub fn is_loss(&self) -> bool {
        self.interval().is_some_and(|[_, high]| high < 0.0)
    }

    /// Whether the whole interval lies within `margin` of zero.
    pub fn is_within(&self, margin: f64) -> bool {
        self.interval().is_some_and(|[low, high]| -margin < low && high < margin)
    }

    /// Whether the two can be told apart, if there is an interval to say so.
    pub fn verdict(&self) -> Option<bool> {
        self.distinguishable.filter(|_| self.covers_seeds)
    }
}

/// With signs, and one decimal unless the format says otherwise.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = f.precision().unwrap_or(1);
        write!(f, "{:+.digits$}", self.difference)?;
        self.interval()
            .map_or(Ok(()), |[low, high]| write!(f, " [{low:+.digits$}, {high:+.digits$}]"))
    }
}

/// A difference and its noise, before a level is chosen to judge it at.
pub(crate) struct Contrast {
    pub difference: f64,
    pub noise: Noise,
    covers_seeds: bool,
    scale: Scale,
}

impl Items {
    /// `a` minus `b`, for scores from 0 to 100 on these same items, as one of `comparisons` pairs.
    ///
    /// Items are paired and seeds are not, so the samples may have different seeds. Noise that
    /// they share through a common seed only makes the interval safer.
    pub fn difference(
        &self,
        a: &Sample,
        b: &Sample,
        comparisons: usize,
    ) -> Result<Difference, Error> {
        self.paired(a, b, Scale::Bounded)?.judge(comparisons, Look::ONLY)
    }

    /// As [`Items::difference`], for unbounded scores.
    pub fn soft_difference(
        &self,
        a: &Sample,
        b: &Sample,
        comparisons: usize,
    ) -> Result<Difference, Error> {
        self.paired(a, b, Scale::Soft)?.judge(comparisons, Look::ONLY)
    }

    /// `a` minus `b`, where both were trained with the same seeds in the same order. Luck that a
    /// seed brings to both then cancels.
    pub fn difference_by_seed(
        &self,
        [a, b]: [&Sample; 2],
        scale: Scale,
        comparisons: usize,
        look: Look,
    ) -> Result<Difference, Error> {
        self.paired_by_seed(a, b, scale)?.judge(comparisons, look)
    }

    /// `a` on these items minus `b` on the disjoint `b_items`, for scores from 0 to 100.
    ///
    /// Both samples come from the same checkpoints, in the same order. One checkpoint is
    /// enough: a lucky seed lifts both splits, and its luck on single items is in their spread.
    pub fn gap(&self, a: &Sample, b_items: &Items, b: &Sample) -> Result<Difference, Error> {
        self.unpaired(a, b_items, b)?.judge(1, Look::ONLY)
    }

    pub(crate) fn paired(&self, a: &Sample, b: &Sample, scale: Scale) -> Result<Contrast, Error> {
        let (a, b) = (a.average(self, scale)?, b.average(self, scale)?);
        let difference = a.score - b.score;
        let changes = subtract(&a.values, &b.values);
        let seeds = a.seeds.into_iter().chain(b.seeds);
        let mut noise = Noise::new(self.variance(&changes), self.count(), self.freedom, seeds);

        // A few changes that all point one way have too small a variance. So imagine two more
        // clusters, one that gained and one that lost; it then takes six to reach 5%, as it does in
        // the exact sign test.
        let least_change = match scale {
            Scale::Bounded => 100.0 / self.effective_items,
            // No natural unit, but rounding errors must never be told apart.
            Scale::Soft => 1e-12 * a.values.iter().fold(0.0, |most, value| value.abs().max(most)),
        };
        let change = typical_size(&self.contributions(&changes)).max(least_change);
        let centre = difference / self.effective_clusters;
        noise.guard = square(change - centre) + square(-change - centre);

        Ok(Contrast { difference, noise, covers_seeds: a.covers_seeds && b.covers_seeds, scale })
    }

    pub(crate) fn paired_by_seed(
        &self,
        a: &Sample,
        b: &Sample,
        scale: Scale,
    ) -> Result<Contrast, Error> {
        check_length("seeds of the second dataset", a.seeds.len(), b.seeds.len())?;
        let mut contrast = self.paired(a, b, scale)?;
        let seeds = a.seeds.iter().zip(&b.seeds).map(|(a, b)| subtract(a, b)).collect();
        let changes = Sample { seeds, noise: SeedNoise::Measured }.average(self, Scale::Soft)?;
        if changes.seeds.is_some() {
            let over_items = self.variance(&changes.values);
            let noise = Noise::new(over_items, self.count(), self.freedom, changes.seeds);
            contrast.noise = Noise { guard: contrast.noise.guard, ..noise };
        }
        Ok(contrast)
    }

    pub(crate) fn unpaired(
        &self,
        a: &Sample,
        b_items: &Items,
        b: &Sample,
    ) -> Result<Contrast, Error> {
        check_length("seeds on the second split", a.seeds.len(), b.seeds.len())?;
        let (a, b) = (a.average(self, Scale::Bounded)?, b.average(b_items, Scale::Bounded)?);
        let gaps = subtract(&a.scores, &b.scores);
        let seeds =
            variance(&gaps).zip(a.seeds.zip(b.seeds)).map(|(variance, (a, b))| SeedVariance {
                total: variance / gaps.len() as f64,
                interaction: a.interaction + b.interaction,
                ..a
            });
        let mut noise = Noise::new(
            self.variance(&a.values) + b_items.variance(&b.values),
            self.count() + b_items.count(),
            self.freedom.min(b_items.freedom),
            seeds,
        );

        // Each split gets an imagined pass and an imagined failure, after Agresti and Caffo.
        let guard = |items: &Items, score: f64| {
            (square(100.0 - score) + square(score))
                / (items.effective_items * items.effective_clusters)
        };
        noise.guard = guard(self, a.score) + guard(b_items, b.score);

        Ok(Contrast {
            difference: a.score - b.score,
            noise,
            covers_seeds: true,
            scale: Scale::Bounded,
        })
    }
}

impl Contrast {
    fn judge(self, comparisons: usize, Look { level }: Look) -> Result<Difference, Error> {
        check_count("comparisons", 1, MOST_COMPARISONS, comparisons)?;
        let alpha = level / comparisons as f64;
        let margin = self.noise.margin(alpha);
        let distinguishable = self.difference.abs() > margin;
        // Searching on the verdict's side of `alpha` keeps rounding from setting the two at odds.
        let p_value = if distinguishable {
            self.p_value_between(LEAST_P_VALUE, alpha)
        } else {
            self.p_value_between(alpha, 1.0)
        };
        let bound = if self.scale == Scale::Bounded { 100.0 } else { f64::MAX };
        let within_bounds = |value: f64| value.clamp(-bound, bound);
        Ok(Difference {
            difference: within_bounds(self.difference),
            low: self.covers_seeds.then(|| within_bounds(self.difference - margin)),
            high: self.covers_seeds.then(|| within_bounds(self.difference + margin)),
            p_value: self
                .covers_seeds
                .then(|| (p_value * comparisons as f64 * (ALPHA / level)).min(1.0)),
            distinguishable: self.covers_seeds.then_some(distinguishable),
            covers_seeds: self.covers_seeds,
            item_variance: self.noise.items + self.noise.guard,
            seed_variance: self.noise.seed_variance(),
            comparisons,
            level,
            noise: self.noise,
        })
    }

    /// The level at which the interval just reaches zero, by bisection to seven digits.
    fn p_value_between(&self, mut low: f64, mut high: f64) -> f64 {
        if self.difference == 0.0 {
            return 1.0;
        }
        for _ in 0..28 {
            let level = (low * high).sqrt();
            if self.difference.abs() > self.noise.margin(level) {
                high = level;
            } else {
                low = level;
            }
        }
        (low * high).sqrt()
    }
}

fn subtract(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The mean size of the changes, each weighted by its size so that the zeros do not count.
fn typical_size(changes: &[f64]) -> f64 {
    let total: f64 = changes.iter().copied().map(f64::abs).sum();
    if total > 0.0 { changes.iter().copied().map(square).sum::<f64>() / total } else { 0.0 }
}
