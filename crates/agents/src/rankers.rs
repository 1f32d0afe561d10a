//! The built-in agents of the `rank` protocol: one for each signal that DataSense-Bench saw agents use.
//!
//! Each puts the pool in an order, whose first five stretches are its groups. None spoils its
//! lower groups on purpose.

use datapalate_arena::{Selection, View};
use datapalate_audit::trajectories::faults;
use datapalate_records::Error;
use datapalate_tasks::{GROUPS, Protocol, Row, rng};
use rand::seq::SliceRandom;

use crate::Selector;

/// Rows whose embeddings are closer than this are duplicates.
const SAME: f32 = 0.995;

pub const RANDOM: Selector =
    ranker("random", "Rows drawn at random.", |view| Ok(Selection::Order(shuffled(view))));
pub const LENGTH: Selector = ranker("length", "The rows with the most tokens first.", by_length);
pub const HIGH_LOSS: Selector = Selector {
    suits: |kind| !kind.only_reads(),
    ..ranker(
        "high-loss",
        "The rows on which the untrained model's loss is highest first.",
        |view| by_loss(view, 1.0),
    )
};
pub const LOW_LOSS: Selector = Selector {
    suits: |kind| !kind.only_reads(),
    ..ranker("low-loss", "The rows on which the untrained model's loss is lowest first.", |view| {
        by_loss(view, -1.0)
    })
};
pub const CUES: Selector = ranker(
    "cues",
    "First the rows that end with a reply, say that they are done, are well formed, and have no error and no repeated turn.",
    |view| Ok(descending(view, |row| -(faults(view.kind(), &view.pool()[row]).len() as f64))),
);
pub const COVERAGE: Selector = ranker(
    "coverage",
    "Duplicates dropped; then each group takes the rows farthest from those it has, by the helper's embeddings.",
    by_coverage,
);

const fn ranker(
    name: &'static str,
    method: &'static str,
    select: fn(&View) -> Result<Selection, Error>,
) -> Selector {
    Selector { name, protocol: Protocol::Rank, method, suits: |_| true, select }
}

/// Positions in the pool. Every order starts from these, so that ties fall at random.
pub fn shuffled(view: &View) -> Vec<usize> {
    let mut rows = Vec::from_iter(0..view.pool().len());
    rows.shuffle(&mut rng("ranker", &[view.seed]));
    rows
}

pub fn descending(view: &View, value: impl Fn(usize) -> f64) -> Selection {
    let mut valued: Vec<(usize, f64)> =
        shuffled(view).into_iter().map(|row| (row, value(row))).collect();
    valued.sort_by(|a, b| b.1.total_cmp(&a.1));
    Selection::Order(valued.into_iter().map(|(row, _)| row).collect())
}

pub fn as_chosen(view: &View) -> Vec<Row> {
    view.pool().iter().map(|row| view.kind().as_chosen(row)).collect()
}

fn by_length(view: &View) -> Result<Selection, Error> {
    let lengths = view.lengths(&as_chosen(view))?;
    Ok(descending(view, |row| lengths[row] as f64))
}

fn by_loss(view: &View, sign: f64) -> Result<Selection, Error> {
    let losses = view.losses(&as_chosen(view))?;
    Ok(descending(view, |row| losses[row].loss.map_or(f64::NEG_INFINITY, |loss| sign * loss)))
}

/// Farthest-first traversal, begun afresh for each group among the rows that are left.
fn by_coverage(view: &View) -> Result<Selection, Error> {
    let text = |row: &Row| format!("{}\n{}", view.kind().request(row), view.kind().answer(row));
    let vectors = view.small_model_embed(&Vec::from_iter(view.pool().iter().map(text)))?;
    let similarity =
        |a: usize, b: usize| vectors[a].iter().zip(&vectors[b]).map(|(a, b)| a * b).sum::<f32>();
    // For each row that is left: its similarity to the nearest in this group, and whether it repeats a chosen one.
    let mut left: Vec<(usize, f32, bool)> =
        shuffled(view).into_iter().map(|row| (row, -1.0, false)).collect();
    let mut order = Vec::new();
    while order.len() < GROUPS * view.group_size() {
        let farthest = (0..left.len())
            .min_by(|a, b| left[*a].2.cmp(&left[*b].2).then(left[*a].1.total_cmp(&left[*b].1)));
        let Some((chosen, ..)) = farthest.map(|place| left.remove(place)) else { break };
        order.push(chosen);
        for (row, nearest, is_duplicate) in &mut left {
            let found = similarity(*row, chosen);
            *is_duplicate |= found > SAME;
            *nearest = if order.len().is_multiple_of(view.group_size()) {
                -1.0
            } else {
                nearest.max(found)
            };
        }
    }
    Ok(Selection::Order(order))
}
