//! Groups of trajectories of known quality, even over categories and environments.
//!
//! The five planted groups are disjoint, as an agent's must be. The first is the expert and the
//! last is the worst.

use std::collections::HashMap;

use crate::{Draws, GROUPS, Reference, Row, balanced, rng, subset};

pub fn draw(reference: Reference, draws: Draws, seed: u64) -> Option<Vec<Row>> {
    let group = match reference {
        Reference::Random => return None,
        Reference::Expert => 1,
        Reference::Worst => GROUPS,
        Reference::Planted(group) => group.clamp(1, GROUPS),
    };
    let size = draws.size.min(draws.rows.pool.len());
    let good_in = |group: usize| size * (GROUPS - group) / (GROUPS - 1);
    let bad_in = |group: usize| size - good_in(group);
    let good = stretch(draws, true, seed, (1..group).map(good_in).sum(), good_in(group));
    let bad = stretch(draws, false, seed, (group + 1..=GROUPS).map(bad_in).sum(), bad_in(group));
    Some([good, bad].concat())
}

/// `count` of the good rows or the others, from `start` on. Too few go round again, in other groups.
fn stretch(draws: Draws, good: bool, seed: u64, start: usize, count: usize) -> Vec<Row> {
    let labelled = draws.rows.pool.iter().zip(&draws.rows.labels);
    let rows = labelled.filter(|(_, label)| label.operators.is_empty() == good).map(|(row, _)| row);
    let mut rng = rng("planted trajectories", &[draws.data_seed, seed, u64::from(good)]);
    let rows = balanced(by_environment(subset(rows, usize::MAX, &mut rng)), usize::MAX);
    rows.iter().cycle().skip(start).take(count.min(rows.len())).copied().cloned().collect()
}

/// Within each category, takes from each set of tools in turn.
fn by_environment(rows: Vec<&Row>) -> Vec<&Row> {
    let mut taken: HashMap<_, usize> = HashMap::new();
    let mut turns = Vec::new();
    for row in rows {
        let tools = row.conversation().into_iter().flat_map(|whole| &whole.tools);
        let turn = taken.entry((&row.category, Vec::from_iter(tools.map(|tool| &tool.name))));
        turns.push((*turn.and_modify(|turn| *turn += 1).or_default(), row));
    }
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, row)| row).collect()
}
