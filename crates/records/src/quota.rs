//! A run's budgets, other than its trials.

use std::collections::BTreeMap;

use datapalate_tasks::{Protocol, Spec};

/// What a run has spent, by the name of each meter. Money is absent if its price is not known.
pub type Spent = BTreeMap<String, f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quota {
    ReadRows,
    ModelTokens,
    SmallModelTokens,
    Messages,
    AgentTokens,
    Seconds,
    Dollars,
}

impl Quota {
    pub const ALL: [Self; 7] = [
        Self::ReadRows,
        Self::ModelTokens,
        Self::SmallModelTokens,
        Self::Messages,
        Self::AgentTokens,
        Self::Seconds,
        Self::Dollars,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ReadRows => "read_rows",
            Self::ModelTokens => "model_tokens",
            Self::SmallModelTokens => "small_model_tokens",
            Self::Messages => "messages",
            Self::AgentTokens => "agent_tokens",
            Self::Seconds => "seconds",
            Self::Dollars => "dollars",
        }
    }

    /// The task's limit, or else the papers'. Money has none unless one is given.
    pub fn limit(self, spec: &Spec) -> f64 {
        let (budget, hours) = (&spec.budget, if spec.protocol == Protocol::Rank { 4 } else { 24 });
        let count = match self {
            Self::ReadRows => budget.read_rows.unwrap_or(10_000),
            Self::ModelTokens => budget.model_tokens.unwrap_or(2_000_000_000),
            Self::SmallModelTokens => budget.small_model_tokens.unwrap_or(2_000_000_000),
            Self::Messages => budget.messages.unwrap_or(300),
            Self::AgentTokens => budget.agent_tokens.unwrap_or(10_000_000),
            Self::Seconds => budget.seconds.unwrap_or(hours * 3600),
            Self::Dollars => return budget.dollars.unwrap_or(f64::INFINITY),
        };
        count as f64
    }
}
