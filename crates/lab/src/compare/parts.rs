//! Where two datasets differ: by class or category, by length, and by the user's columns.

use std::collections::BTreeSet;

use datapalate_records::comparison::{Part, Verdict};
use datapalate_records::{Error, Slice, Trial};
use datapalate_stats::{Look, MOST_COMPARISONS};
use datapalate_tasks::{Row, Task, columns, words};

/// Each with its name.
pub struct Parts<'a>(Vec<(String, Slice<'a>)>);

impl<'a> Parts<'a> {
    pub fn of(task: &Task, all: &Slice<'a>, by: &[String]) -> Result<Self, Error> {
        let classes: Option<_> = all.rows().map(|row| row.class().map(String::from)).collect();
        let categories = || ("category", all.rows().map(|row| row.category.clone()).collect());
        let length = |row: &Row| words(&task.kind.request(row)).count();
        let mut ways = vec![
            classes.map_or_else(categories, |classes| ("class", classes)),
            ("length", thirds(&Vec::from_iter(all.rows().map(length)))),
        ];
        for column in BTreeSet::from_iter(by) {
            if !ways.iter().any(|(name, _)| name.eq_ignore_ascii_case(column)) {
                ways.push((column, columns::values(task, column, all.rows())?));
            }
        }
        let mut parts = Vec::new();
        for (way, values) in &ways {
            let distinct = BTreeSet::from_iter(values);
            for value in distinct.iter().filter(|_| distinct.len() > 1) {
                let part = all.only(values.iter().map(|other| other == *value))?;
                parts.extend(part.has_interval().then(|| (format!("{way}: {value}"), part)));
            }
        }
        Ok(Self(parts))
    }

    /// For one of `pairs` pairs. Regressions come first, and then the others from the lowest.
    pub fn judged(
        &self,
        sides: [&[Trial]; 2],
        pairs: usize,
        look: Look,
        margin: Option<f64>,
    ) -> Result<Vec<Part>, Error> {
        let (comparisons, mut parts) = ((pairs * self.0.len()).min(MOST_COMPARISONS), Vec::new());
        for (name, slice) in &self.0 {
            let difference = slice.difference_by_seed(sides, comparisons, look)?;
            let (items, verdict) = (slice.rows().len(), Verdict::of(&difference, margin));
            parts.push(Part { name: name.clone(), items, difference, verdict });
        }
        parts.sort_by(|a, b| a.difference.difference.total_cmp(&b.difference.difference));
        parts.sort_by_key(|part| part.verdict != Some(Verdict::Worse));
        Ok(parts)
    }
}

/// For each length, the range of the third that it is in. Equal lengths stay together.
fn thirds(lengths: &[usize]) -> Vec<String> {
    let mut sorted = lengths.to_vec();
    sorted.sort_unstable();
    let ends = [1, 2, 3].map(|third| sorted[(third * sorted.len()).div_ceil(3) - 1]);
    let name = |length: &usize| {
        let third = ends.partition_point(|end| end < length);
        let first = third.checked_sub(1).map_or(sorted[0], |before| ends[before] + 1);
        match first == ends[third] {
            true => format!("{first} words"),
            false => format!("{first} to {} words", ends[third]),
        }
    };
    lengths.iter().map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lengths_share_a_third() {
        assert_eq!(
            thirds(&[9, 2, 2, 2, 5, 3]).join(", "),
            "4 to 9 words, 2 words, 2 words, 2 words, 4 to 9 words, 3 words"
        );
    }
}
