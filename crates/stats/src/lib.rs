//! The statistics of datapalate: pure functions from scores to intervals and verdicts.
//!
//! [`Items`] describes a split, and a [`Sample`] holds a dataset's item scores on it, one vector
//! per training seed. Together they give an [`Estimate`] of one score or a [`Difference`] between
//! two, covering the noise of both items and seeds. [`across_runs`] and [`overall`] work across whole
//! runs, [`Ranking`] and [`RankingSummary`] score the rank protocol, and [`separation`] serves
//! calibration.
//!
//! Every interval is at 95%. No result is NaN or infinite: what cannot be computed is `None` or an
//! [`Error`]. `docs/method.md` gives the formulas and their measured coverage.
//!
//! ```
//! use datapalate_stats::{Items, Sample, SeedNoise};
//!
//! let ids: Vec<String> = (0..200).map(|item| item.to_string()).collect();
//! let clusters: Vec<&str> = ids.iter().map(String::as_str).collect();
//! let items = Items::new(&["simple"; 200], &clusters)?;
//!
//! let solving = |count| (0..200).map(|item| if item < count { 100.0 } else { 0.0 }).collect();
//! let seeds = vec![solving(118), solving(120), solving(122)];
//! let trained = Sample { seeds, noise: SeedNoise::Measured };
//! let base = Sample { seeds: vec![solving(80)], noise: SeedNoise::Absent };
//!
//! let gain = items.difference(&trained, &base, 1)?;
//! assert!(gain.is_gain());
//! assert!(gain.interval().is_some_and(|[low, high]| low < 20.0 && 20.0 < high));
//! # Ok::<(), datapalate_stats::Error>(())
//! ```

mod basics;
mod ceiling;
mod chance;
mod difference;
mod error;
mod estimate;
mod forecast;
mod items;
mod looks;
mod noise;
mod power;
mod ranking;
mod ranks;
mod sample;
#[cfg(test)]
mod simulation;
mod summary;

pub use ceiling::spearman_ceiling;
pub use difference::{Difference, MOST_COMPARISONS};
pub use error::Error;
pub use estimate::Estimate;
pub use forecast::{ForecastOutcome, ForecastScores};
pub use items::Items;
pub use looks::Look;
pub use power::Needed;
pub use ranking::{Ranking, RankingSummary};
pub use ranks::MOST_GROUPS;
pub use sample::{Sample, Scale, SeedNoise};
pub use summary::{Overall, Summary, across_runs, overall, separation, summary};
