//! Judging a difference again and again while seeds are added.
//!
//! Each look at it is another chance of a false alarm, so all the looks share the one 5%. The early
//! ones take little, and the last has the rest.

use crate::basics::ALPHA;

/// The numbers of seeds at which a clear answer ends the work.
const EARLY_LOOKS: [usize; 4] = [Look::FEWEST_SEEDS, 5, 8, 12];
const EARLY_LEVEL: f64 = 0.005;

/// How often the intervals of one look may miss.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Look {
    pub(crate) level: f64,
}

impl Look {
    pub const FEWEST_SEEDS: usize = 3;
    pub const MOST_SEEDS: usize = 20;

    /// For a number of seeds that was fixed beforehand.
    pub const ONLY: Self = Self { level: ALPHA };

    /// The look that may end the work at this many seeds, if there is one.
    pub fn early(seeds: usize) -> Option<Self> {
        EARLY_LOOKS.contains(&seeds).then_some(Self { level: EARLY_LEVEL })
    }

    /// For work that ends at this many seeds, whatever the answer.
    pub fn last(seeds: usize) -> Self {
        let earlier = EARLY_LOOKS.iter().filter(|early| **early < seeds).count();
        Self { level: ALPHA - earlier as f64 * EARLY_LEVEL }
    }
}
