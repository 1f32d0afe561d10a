//! Average ranks and Spearman's correlation, in whole numbers so that chance can be counted.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::check_count;

/// The exact distribution costs 2ⁿ steps for n groups.
pub const MOST_GROUPS: usize = 10;

/// Scores this close, relatively or absolutely, differ only by the order they were summed in.
const TIE_TOLERANCE: f64 = 1e-14;

/// Twice each group's average rank, counted from zero for the lowest score. The groups are in the
/// predicted order, best first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Vec<usize>")]
pub(crate) struct Ranks(Vec<usize>);

impl Ranks {
    pub fn of(scores: &[f64]) -> Ranks {
        let mut ascending: Vec<usize> = (0..scores.len()).collect();
        ascending.sort_by(|&a, &b| scores[a].total_cmp(&scores[b]));
        let mut ranks = vec![0; scores.len()];
        let mut below = 0;
        for tied in ascending.chunk_by(|&a, &b| tie(scores[a], scores[b])) {
            for &group in tied {
                ranks[group] = 2 * below + tied.len() - 1;
            }
            below += tied.len();
        }
        Ranks(ranks)
    }

    pub fn first_is_best(&self) -> bool {
        self.0.first() == self.0.iter().max()
    }

    /// The same ranks without their order: all that chance depends on.
    pub fn sorted(&self) -> Ranks {
        let mut ranks = self.0.clone();
        ranks.sort_unstable();
        Ranks(ranks)
    }

    pub fn spearman(&self) -> Option<f64> {
        let spread = self.spread();
        (spread > 0)
            .then(|| (self.agreement() as f64 - self.centre() as f64) / (spread as f64).sqrt())
    }

    /// Σ predicted rank × doubled rank, which Spearman's correlation shifts and scales.
    pub fn agreement(&self) -> usize {
        self.0.iter().rev().enumerate().map(|(predicted, rank)| predicted * rank).sum()
    }

    /// The mean agreement over all orders.
    pub fn centre(&self) -> usize {
        let n = self.0.len();
        n * (n - 1) * (n - 1) / 2
    }

    /// The product of the two sums of squares under the root in Pearson's formula; zero if all tie.
    pub fn spread(&self) -> usize {
        let n = self.0.len();
        let squares: usize = self.0.iter().map(|rank| rank.abs_diff(n - 1).pow(2)).sum();
        squares * n * (n * n - 1) / 12
    }

    /// The probability of each agreement, from zero up, when every order is equally likely.
    pub fn chance(&self) -> Vec<f64> {
        let n = self.0.len();
        let most =
            self.sorted().0.iter().enumerate().map(|(place, rank)| place * rank).sum::<usize>();
        // ways[set][sum]: the orders of that set of groups, in the lowest places, with that sum.
        let mut ways = vec![vec![0_u32; most + 1]; 1 << n];
        ways[0][0] = 1;
        for set in 0..ways.len() - 1 {
            let place = set.count_ones() as usize;
            let reached = std::mem::take(&mut ways[set]);
            for (sum, &count) in reached.iter().enumerate().filter(|(_, count)| **count > 0) {
                for group in (0..n).filter(|group| set & (1 << group) == 0) {
                    ways[set | (1 << group)][sum + place * self.0[group]] += count;
                }
            }
        }
        let orders = (1..=n).product::<usize>() as f64;
        ways[(1 << n) - 1].iter().map(|&count| f64::from(count) / orders).collect()
    }
}

/// Stored ranks are ranked again, so that a damaged record cannot break the counting.
impl TryFrom<Vec<usize>> for Ranks {
    type Error = Error;

    fn try_from(ranks: Vec<usize>) -> Result<Ranks, Error> {
        check_count("groups", 2, MOST_GROUPS, ranks.len())?;
        Ok(Ranks::of(&Vec::from_iter(ranks.iter().map(|&rank| rank as f64))))
    }
}

fn tie(a: f64, b: f64) -> bool {
    (a - b).abs() <= TIE_TOLERANCE * a.abs().max(b.abs()).max(1.0)
}
