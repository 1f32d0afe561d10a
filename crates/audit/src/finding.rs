//! What is thought of one row.

use datapalate_records::audit::{Cause, Reason};
use datapalate_tasks::Row;

/// A row that is this likely to be wrong is flagged, whatever is then done with it.
pub const LIKELY: f32 = 0.5;

#[derive(Clone, Debug, Default)]
pub struct Finding {
    /// The estimated chance that the row is wrong.
    pub suspicion: f32,
    /// Empty if nothing speaks against it.
    pub reasons: Vec<Reason>,
    pub suggestion: Option<Row>,
    /// Whether the suggestion is good enough to be trained on.
    pub is_sure: bool,
    /// Whether it would still be wrong, or one too many, with the suggestion.
    pub is_past_mending: bool,
    /// Whether its class is too small or too hard for the model to judge.
    pub is_unchecked: bool,
}

impl Finding {
    /// Takes in evidence that is independent of what came before.
    pub(crate) fn raise(&mut self, chance: f32) {
        self.suspicion += (1.0 - self.suspicion) * chance;
    }

    pub(crate) fn note(&mut self, cause: Cause, text: impl Into<String>) {
        self.reasons.push(Reason { cause, text: text.into() });
    }

    pub fn has(&self, cause: Cause) -> bool {
        self.reasons.iter().any(|reason| reason.cause == cause)
    }

    /// Whether it may be wrong, and not only one too many.
    pub(crate) fn is_doubted(&self) -> bool {
        self.reasons.iter().any(|it| ![Cause::Duplicate, Cause::Contradiction].contains(&it.cause))
    }
}

/// A user's text within a reason.
pub(crate) fn quoted(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace().take(80)).join(" ");
    format!("“{line:.80}{}”", if line.chars().count() > 80 { "…" } else { "" })
}
