//! How item noise and seed noise combine into one margin of error.
//!
//! Three seeds say little about their own variance, while hundreds of items say much about theirs.
//! One pooled number of degrees of freedom (Satterthwaite's) trusts the seeds most just when they
//! agree by luck, and so under-covers. Here each source keeps its own t quantile, and the margins
//! add in squares (Banerjee's interval).

use serde::{Deserialize, Serialize};

use crate::basics::{square, t};

/// The variance of a score or of a difference, by source.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Noise {
    /// From the choice of items, however many seeds are averaged.
    pub items: f64,
    /// From imagined items that keep a handful of real ones from looking decisive.
    pub guard: f64,
    pub item_count: usize,
    pub item_freedom: f64,
    /// One entry for each sample whose seed noise is covered.
    pub seeds: Vec<SeedVariance>,
}

/// The variance of one sample's score over fresh seeds, on the same items.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct SeedVariance {
    pub total: f64,
    /// The part due to single items that one seed solves and another misses. It shows in the spread
    /// over items too, and must count only once.
    pub interaction: f64,
    pub count: usize,
    pub freedom: usize,
}

impl Noise {
    /// `over_items` is the item variance of the seed-averaged scores, interaction included.
    pub fn new(
        over_items: f64,
        item_count: usize,
        item_freedom: f64,
        seeds: impl IntoIterator<Item = SeedVariance>,
    ) -> Noise {
        let seeds = Vec::from_iter(seeds);
        let mut noise = Noise { items: 0.0, guard: 0.0, item_count, item_freedom, seeds };
        noise.items = (over_items - noise.interaction()).max(0.0);
        noise
    }

    pub fn interaction(&self) -> f64 {
        self.seeds.iter().fold(0.0, |sum, seeds| sum + seeds.interaction)
    }

    pub fn seed_variance(&self) -> f64 {
        self.seeds.iter().map(|seeds| seeds.total).sum::<f64>().max(self.interaction())
    }

    /// Half the width of the interval that misses with probability `alpha`.
    pub fn margin(&self, alpha: f64) -> f64 {
        let t_items = square(t(alpha, self.item_freedom));
        // Seeds that agree better than their items allow have agreed by luck.
        let seeds = self.squared_seed_margin(alpha).max(t_items * self.interaction());
        (t_items * (self.items + self.guard) + seeds).sqrt()
    }

    fn squared_seed_margin(&self, alpha: f64) -> f64 {
        match self.seeds[..] {
            // Welch's freedom holds its level only for equal samples of three or more, each with a
            // variance of its own: one that is borrowed may be the other side's.
            [a, b] if a.count == b.count && a.count >= 3 && a.total + b.total > 0.0 => {
                let share = a.total / (a.total + b.total);
                let freedom = a.freedom as f64 / (square(share) + square(1.0 - share));
                square(t(alpha, freedom)) * (a.total + b.total)
            }
            _ => self
                .seeds
                .iter()
                .map(|variance| square(t(alpha, variance.freedom as f64)) * variance.total)
                .sum(),
        }
    }
}
