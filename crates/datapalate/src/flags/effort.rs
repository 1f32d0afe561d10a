//! The flags that say how long to train for a verdict.

use clap::Args;
use datapalate_records::Error;
use datapalate_records::comparison::Options;
use datapalate_stats::Look;

use super::values::{from_one_to, refuse};

const MINUTES: f64 = 10.0;

#[derive(Args, Clone, Default)]
pub struct Effort {
    /// For the proof: train each whole dataset so many times [default: from 3 to 20, until the answer is clear]
    #[arg(long, value_name = "N", value_parser = from_one_to(1000))]
    pub seeds: Option<usize>,
    /// For the proof: the time in which to add seeds. Files too large for it are sampled [default: 10]
    #[arg(long, value_name = "M", conflicts_with = "seeds")]
    pub minutes: Option<f64>,
}

impl Effort {
    pub(crate) fn options(&self, seed: u64) -> Result<Options, Error> {
        refuse(&[
            (self.seeds.is_some() && self.minutes.is_some(), "give `seeds` or `minutes`, not both"),
            (
                self.minutes.is_some_and(|n| !(n > 0.0 && n.is_finite())),
                "--minutes must be a number above 0",
            ),
        ])?;
        Ok(Options {
            seed,
            seeds: self.seeds.unwrap_or(Look::FEWEST_SEEDS),
            minutes: self.seeds.is_none().then(|| self.minutes.unwrap_or(MINUTES)),
            may_sample: true,
            ..Options::default()
        })
    }
}
