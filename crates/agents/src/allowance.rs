//! How long a model's reply may be, so that no budget is passed.

use datapalate_arena::Tools;
use datapalate_records::{Error, Quota};

use crate::price::{Price, Tokens};

/// Most models take this as a limit.
const USUAL_LIMIT: u32 = 32_000;
const LOWEST_LIMIT: u32 = 1000;
const SHORTEST_REPLY: f64 = 64.0;
/// The vendors' names for the limit, without case or underscores.
const LIMIT_NAMES: [&str; 3] = ["maxtokens", "maxcompletiontokens", "maxoutputtokens"];
/// How servers say that a conversation does not fit their model.
pub const TOO_LONG: [&str; 7] = [
    "context length",
    "context_length",
    "context window",
    "context size",
    "context limit",
    "too long",
    "token count",
];
/// With less room than this for a reply, a conversation is better shortened.
const LOWEST_LIMIT_IN_CONTEXT: u32 = 4000;

#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    tokens: f64,
    dollars: f64,
    price: Option<Price>,
}

/// The most tokens of a reply, and the budget that says so.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub tokens: u32,
    pub quota: Quota,
}

impl Room {
    /// No vendor's reply is longer, so with more than this left its length is the vendor's affair.
    pub const LONGEST: u32 = 400_000;
}

impl Allowance {
    pub fn left(tools: &Tools, price: Option<Price>) -> Result<Self, Error> {
        let left = tools.left()?;
        Ok(Self { tokens: left.of(Quota::AgentTokens), dollars: left.of(Quota::Dollars), price })
    }

    pub fn less(self, used: Tokens) -> Self {
        Self {
            tokens: self.tokens - used.input as f64 - used.output as f64,
            dollars: self.dollars - self.price.map_or(0.0, |price| price.of(used)),
            ..self
        }
    }

    /// What is left if a request costs all that it can.
    pub fn less_at_worst(self, input: u64, output: u64) -> Self {
        let is_write_dearer = |price: Price| price.cache_write > Some(price.input);
        let cache_write = if self.price.is_some_and(is_write_dearer) { input } else { 0 };
        self.less(Tokens { input, cached: 0, cache_write, output })
    }

    /// Nothing if no reply to so many tokens can pass a budget. An error is the budget that
    /// forbids any reply.
    pub fn room(self, input: u64) -> Result<Option<Room>, Quota> {
        let Self { tokens, dollars, price } = self.less_at_worst(input, 0);
        let affordable = |price: Price| 1e6 * dollars / price.output.max(f64::MIN_POSITIVE);
        let (room, quota) = match price.map(affordable) {
            Some(room) if room < tokens => (room, Quota::Dollars),
            _ => (tokens, Quota::AgentTokens),
        };
        if room < SHORTEST_REPLY {
            return Err(quota);
        }
        let limited = Room { tokens: USUAL_LIMIT.min(room as u32), quota };
        Ok((room < Room::LONGEST.into()).then_some(limited))
    }
}

/// What a server's refusal says of the limit that it was sent.
pub enum LimitFault {
    /// For its model, which may take this one.
    TooHigh(u32),
    /// Perhaps, for what this request leaves of the context.
    Crowding(u32),
    /// For the thinking that was asked for.
    TooLow,
}

impl LimitFault {
    pub fn of(limit: u32, refusal: &str) -> Option<Self> {
        let refusal = refusal.to_lowercase();
        if TOO_LONG.iter().any(|words| refusal.contains(words)) {
            return (limit / 2 >= LOWEST_LIMIT_IN_CONTEXT).then_some(Self::Crowding(limit / 2));
        }
        let refusal = refusal.replace('_', "");
        if refusal.contains("budgettokens") {
            return Some(Self::TooLow);
        }
        let is_named = LIMIT_NAMES.iter().any(|name| refusal.contains(name));
        (is_named && limit / 2 >= LOWEST_LIMIT).then_some(Self::TooHigh(limit / 2))
    }
}
