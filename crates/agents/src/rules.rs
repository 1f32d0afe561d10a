//! The `rules` agent: mends what rules can, drops duplicates and suspects, and balances the rest.

use std::collections::{BTreeSet, HashSet};

use datapalate_lab::optimize::Flag;
use datapalate_tasks::kinds::tool_calls::ToolCalls;
use datapalate_tasks::{Kind, Row, balanced, rng, subset};

use crate::{Selection, tool_rules};

/// What rules make of one row.
pub struct Review {
    /// With what could be mended, mended.
    pub row: Row,
    pub operators: BTreeSet<&'static str>,
    /// Whether it still looks wrong.
    pub is_suspect: bool,
}

pub fn select(kind: &dyn Kind, pool: &[Row], count: usize, seed: u64) -> Selection {
    let review = |row: &Row| match kind.name() == ToolCalls.name() {
        true => tool_rules::review(row),
        false => Review {
            row: row.clone(),
            operators: BTreeSet::new(),
            is_suspect: kind.warning(row).is_some(),
        },
    };
    let mut reviews: Vec<Review> = subset(pool, usize::MAX, &mut rng("rules agent", &[seed]))
        .into_iter()
        .map(review)
        .collect();
    let flag = |review: &Review| {
        let operators = review.operators.iter().map(|name| (*name).to_owned()).collect();
        Some(Flag { id: review.row.id.clone()?, operators })
    };
    let flags = reviews
        .iter()
        .filter(|review| review.is_suspect || !review.operators.is_empty())
        .filter_map(flag)
        .collect();

    // Of two rows that ask the same, the one that looks right stays.
    reviews.sort_by_key(|review| review.is_suspect);
    let mut asked = HashSet::new();
    reviews.retain(|review| asked.insert(kind.request(&review.row).trim().to_lowercase()));
    let rows = |suspect| {
        reviews.iter().filter(move |review| review.is_suspect == suspect).map(|review| &review.row)
    };
    // Rules also doubt good rows, so suspects fill what room is left.
    let mut chosen = balanced(rows(false), count);
    chosen.extend(balanced(rows(true), count - chosen.len()));
    Selection { rows: chosen.into_iter().cloned().collect(), flags: Some(flags) }
}
