//! The `rules` agent: mends what rules can, drops duplicates and suspects, and balances the rest.

use std::collections::{BTreeSet, HashSet};

use datapalate_arena::{Flag, Selection, View};
use datapalate_audit::calls::{self, Review};
use datapalate_records::Error;
use datapalate_tasks::{Row, Test, balanced, rng, subset};

use crate::Selector;

pub const RULES: Selector = Selector::writing(
    "rules",
    |kind| matches!(kind.test, Test::Metric | Test::Calls | Test::Classes),
    select,
);

fn select(view: &View) -> Result<Selection, Error> {
    let (kind, pool, count, seed) = (view.kind(), view.pool(), view.count(), view.seed);
    let review = |row: &Row| match kind.info().test == Test::Calls {
        true => calls::review(row),
        false => Review {
            row: row.clone(),
            operators: BTreeSet::new(),
            fits_schema: true,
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
    Ok(Selection::Rows(chosen.into_iter().cloned().collect(), Some(flags)))
}
