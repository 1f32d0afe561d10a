//! What a comparison can detect, and what it would take to detect more.
//!
//! These are planning figures: they take the observed difference and variances for the true ones.

use serde::{Deserialize, Serialize};

use crate::Difference;
use crate::basics::{ALPHA, square};
use crate::noise::{Noise, SeedVariance};

const POWER: f64 = 0.8;
const MOST_SEEDS: usize = 1_000;
/// Items are the limit once any number of seeds would leave this share of an interval's width.
const NEARLY_ALL: f64 = 0.9;
const MOST_ITEMS: usize = 10_000_000;

/// Ways to tell the observed difference with 80% power. All are totals, not additions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needed {
    /// Seeds for each trained dataset, on the same items. `None` if 1,000 would not do, or if
    /// there is no measure of seed noise to plan with.
    pub seeds: Option<usize>,
    /// Items like the present ones, with the same seeds. `None` if ten million would not do.
    pub items: Option<usize>,
    /// Seeds and items that have grown alike, where neither would do alone.
    pub both: Option<[usize; 2]>,
}

impl Difference {
    /// The smallest true difference that these items and seeds tell with 80% power.
    pub fn detectable(&self) -> f64 {
        self.detectable_under(&self.noise)
    }

    /// The seeds or the items that it would take to tell the observed difference.
    pub fn needed(&self) -> Needed {
        let enough = |noise: Noise| self.detectable_under(&noise) < self.difference.abs();
        let can_plan_seeds = self.covers_seeds && !self.noise.seeds.is_empty();
        let seeds =
            least(MOST_SEEDS, |seeds| can_plan_seeds && enough(self.noise.with_seeds(seeds)));
        let items = least(MOST_ITEMS, |items| enough(self.noise.with_items(items)));
        let now = self.noise.seeds.first().filter(|_| can_plan_seeds && seeds.or(items).is_none());
        let both = now.and_then(|now| {
            let items = |seeds| self.noise.item_count * seeds / now.count;
            let seeds = least(MOST_SEEDS, |seeds| {
                seeds > now.count && enough(self.noise.with_seeds(seeds).with_items(items(seeds)))
            })?;
            Some([seeds, items(seeds)])
        });
        Needed { seeds, items, both }
    }

    /// Whether more seeds would hardly narrow the interval.
    pub fn is_limited_by_items(&self) -> bool {
        self.covers_seeds && self.noise.is_limited_by_items()
    }

    /// The usual (t at the level + t at the power) × standard error.
    fn detectable_under(&self, noise: &Noise) -> f64 {
        noise.margin(self.level / self.comparisons.max(1) as f64)
            + noise.margin(2.0 * (1.0 - POWER))
    }
}

impl Noise {
    pub fn is_limited_by_items(&self) -> bool {
        self.with_seeds(MOST_SEEDS).margin(ALPHA) >= NEARLY_ALL * self.margin(ALPHA)
    }

    fn with_seeds(&self, count: usize) -> Noise {
        let resize = |seeds: &SeedVariance| {
            let growth = count as f64 / seeds.count as f64;
            SeedVariance {
                total: seeds.total / growth,
                interaction: seeds.interaction / growth,
                count,
                freedom: count - 1,
            }
        };
        Noise { seeds: self.seeds.iter().map(resize).collect(), ..*self }
    }

    fn with_items(&self, item_count: usize) -> Noise {
        let growth = item_count as f64 / self.item_count as f64;
        let resize = |seeds: &SeedVariance| {
            let shared_by_all_items = (seeds.total - seeds.interaction).max(0.0);
            SeedVariance {
                total: shared_by_all_items + (seeds.total - shared_by_all_items) / growth,
                interaction: seeds.interaction / growth,
                ..*seeds
            }
        };
        Noise {
            items: self.items / growth,
            guard: self.guard / square(growth),
            item_count,
            item_freedom: self.item_freedom * growth,
            seeds: self.seeds.iter().map(resize).collect(),
        }
    }
}

/// The least count from two to `most` that is enough, given that more is never worse.
fn least(most: usize, enough: impl Fn(usize) -> bool) -> Option<usize> {
    let (mut too_few, mut plenty) = (1_usize, enough(most).then_some(most)?);
    while plenty - too_few > 1 {
        let middle = too_few.midpoint(plenty);
        if enough(middle) {
            plenty = middle;
        } else {
            too_few = middle;
        }
    }
    Some(plenty)
}
