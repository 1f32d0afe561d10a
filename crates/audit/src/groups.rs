//! Rows that belong together, so that no model judges a row after learning from its like.

use std::collections::HashMap;

use datapalate_tasks::{Kind, Row, Test, normalised, rng};
use rand::seq::SliceRandom;

pub const FOLDS: usize = 5;

/// Each row's group. The numbers go category by category, and otherwise at random, so that the
/// remainder of a division is a fold with its share of each category.
pub fn numbered(kind: &dyn Kind, rows: &[Row]) -> Vec<usize> {
    let (mut leaders, mut firsts) = (Vec::from_iter(0..rows.len()), HashMap::new());
    for (at, row) in rows.iter().enumerate() {
        // Too many rows call the same function for that to bind them.
        let sources = if kind.info().test == Test::Classes { kind.sources(row) } else { vec![] };
        let ties = [(0, normalised(&kind.request(row)))].into_iter();
        let ties = ties.chain(row.group.clone().map(|group| (1, group)));
        for tie in ties.chain(sources.iter().map(|source| (2, normalised(source)))) {
            let first = *firsts.entry(tie).or_insert(at);
            let (one, other) = (leader(&mut leaders, first), leader(&mut leaders, at));
            leaders[one.max(other)] = one.min(other);
        }
    }
    let mut order = Vec::from_iter((0..rows.len()).filter(|at| leaders[*at] == *at));
    order.shuffle(&mut rng("folds", &[]));
    order.sort_by_key(|at| &rows[*at].category);
    let numbers: HashMap<usize, usize> = order.into_iter().zip(0..).collect();
    (0..rows.len()).map(|at| numbers[&leader(&mut leaders, at)]).collect()
}

fn leader(leaders: &mut [usize], mut at: usize) -> usize {
    while leaders[at] != at {
        leaders[at] = leaders[leaders[at]];
        at = leaders[at];
    }
    at
}

/// At most `most` of the places, always the same ones, in their order.
pub fn at_most(places: impl IntoIterator<Item = usize>, most: usize) -> Vec<usize> {
    let mut places = Vec::from_iter(places);
    places.shuffle(&mut rng("audit sample", &[]));
    places.truncate(most);
    places.sort_unstable();
    places
}

#[cfg(test)]
mod tests {
    use datapalate_data::{Body, Labelled};
    use datapalate_tasks::kinds::classification::Classification;

    use super::*;

    #[test]
    fn copies_and_groups_bind_rows_through_one_another() {
        let row = |(text, label, group): (&str, &str, Option<&str>)| Row {
            id: None,
            category: label.into(),
            group: group.map(String::from),
            body: Body::Labelled(Labelled {
                text: text.into(),
                text_pair: None,
                label: label.into(),
            }),
        };
        let rows = [
            ("Hello!", "a", None),
            ("other", "a", Some("x")),
            ("alone", "b", None),
            ("hello", "b", Some("x")),
        ];
        assert_eq!(numbered(&Classification, &rows.map(row)), [0, 0, 1, 0]);
    }
}
