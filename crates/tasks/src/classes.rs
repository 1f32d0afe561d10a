//! The names of classes: when two are one class, and the order that they are listed in.

use std::collections::{BTreeMap, HashMap};

use crate::composed;

/// A head's first values need memory for the square of this.
pub const MOST: usize = 1000;

/// Names that differ only in letter case or spacing have the same key.
pub fn key(name: &str) -> String {
    Vec::from_iter(composed(name).to_lowercase().split_whitespace()).join(" ")
}

/// Each class once, in its commonest spelling. Whole numbers come first, in their order.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    let mut spellings = Vec::from_iter(counts);
    spellings.sort_by_key(|(name, count)| (*count, *name));
    let place = |name: &str| (name.parse::<i64>().map_err(drop), key(name));
    let classes: BTreeMap<_, _> =
        spellings.into_iter().map(|(name, _)| (place(name), name)).collect();
    classes.into_values().map(String::from).collect()
}

/// A list of classes, in which any spelling finds its class.
pub struct Index(HashMap<String, usize>);

impl Index {
    pub fn of(classes: &[String]) -> Self {
        Self(classes.iter().map(|name| key(name)).zip(0..).collect())
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        self.0.get(&key(name)).copied()
    }
}

/// The task's classes, and then any others of these names.
pub fn extended<'a>(of_task: &[String], names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let known = Index::of(of_task);
    let others = listed(names).into_iter().filter(|name| known.place(name).is_none());
    of_task.iter().cloned().chain(others).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_order_and_a_name_its_commonest_spelling() {
        let names = ["10", "Late fee", "2", "late  FEE", "-1", "2.10", "Late fee", "2.1"];
        assert_eq!(listed(names), ["-1", "2", "10", "2.1", "2.10", "Late fee"]);
        assert_eq!(extended(&["b".into(), "C".into()], ["c", "a"]), ["b", "C", "a"]);
    }
}
