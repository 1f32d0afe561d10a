//! What a model's tokens cost. Prices change too often to be built in.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// For charging, where a server gives no counts.
pub(crate) const BYTES_PER_TOKEN: usize = 2;
/// For keeping within a budget. Some models make a token of each digit.
pub(crate) const FEWEST_BYTES_PER_TOKEN: usize = 1;

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// For input read from the provider's cache, and written to it. Absent, they cost as other input.
    pub cached: Option<f64>,
    pub cache_write: Option<f64>,
}

/// `input` includes what was read from the cache and written to it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Price {
    pub(crate) fn of(self, tokens: Tokens) -> f64 {
        let plain = tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_write);
        let parts = [
            (plain, self.input),
            (tokens.cached, self.cached.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
            (tokens.output, self.output),
        ];
        parts.iter().map(|(count, price)| *count as f64 * price).sum::<f64>() / 1e6
    }

    pub(crate) fn check(self) -> Result<(), String> {
        let all = [Some(self.input), Some(self.output), self.cached, self.cache_write];
        match all.into_iter().flatten().all(|price| price.is_finite() && price >= 0.0) {
            true => Ok(()),
            false => Err("a price is a number, 0 or more".into()),
        }
    }
}

impl FromStr for Price {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| part.trim().trim_start_matches('$').parse().ok();
        let numbers: Vec<f64> =
            text.split(',').map(number).collect::<Option<_>>().unwrap_or_default();
        let [input, output, ref rest @ ..] = numbers[..] else { return Err(USAGE.into()) };
        let price = Self {
            input,
            output,
            cached: rest.first().copied(),
            cache_write: rest.get(1).copied(),
        };
        if rest.len() > 2 { Err(USAGE.into()) } else { price.check().map(|()| price) }
    }
}

const USAGE: &str =
    "expected INPUT,OUTPUT[,CACHED[,CACHE_WRITE]] in dollars for a million tokens, such as 2.5,10";
