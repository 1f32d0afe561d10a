//! Rows of a dataset that ask what an evaluation item asks.
//!
//! This is for the user alone. An agent could use it to probe the splits.

use std::collections::{BTreeSet, HashMap, HashSet};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Requests, Row, Split, Stems, Task, normalised};

/// An item, by its split and its place there.
pub type ItemPlace = (Split, usize);

/// Requests are compared as sets of this many consecutive characters.
const SHINGLE: usize = 5;
/// The Jaccard similarity from which two requests are near duplicates.
const NEAR: f64 = 0.7;
/// An item of this many shingles also leaks if one stretch of a longer row holds nine tenths of them.
const QUOTED: usize = 30;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leakage {
    pub exact: usize,
    pub near: usize,
    /// Each leaking row's closest item in each split.
    pub rows: Vec<Leak>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    /// Both counted from 1.
    pub row: usize,
    pub item: usize,
    pub split: Split,
    /// The same but for case, spacing and punctuation.
    pub exact: bool,
    /// Whether the task's own pool has a row that asks the same.
    #[serde(default)]
    pub in_pool: bool,
    pub similarity: f64,
    pub row_text: String,
    pub item_text: String,
    /// Every item of the split that the row copies, counted from 0.
    #[serde(skip)]
    copied: Vec<usize>,
}

fn shingles_in_order(text: &str) -> Vec<&str> {
    let edges: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    edges.windows(SHINGLE + 1).map(|edges| &text[edges[0]..edges[SHINGLE]]).collect()
}

fn shingles(text: &str) -> HashSet<&str> {
    shingles_in_order(text).into_iter().collect()
}

/// The most of `wanted` that any `width` consecutive shingles hold. A long document holds nearly
/// every common shingle somewhere.
fn most_together<'a>(row: &[&str], wanted: impl Iterator<Item = &'a str>, width: usize) -> usize {
    let mut counts: HashMap<&str, usize> = wanted.map(|shingle| (shingle, 0)).collect();
    let (mut held, mut most) = (0, 0);
    for (at, shingle) in row.iter().enumerate() {
        if let Some(count) = at.checked_sub(width).and_then(|old| counts.get_mut(row[old])) {
            *count -= 1;
            held -= usize::from(*count == 0);
        }
        if let Some(count) = counts.get_mut(*shingle) {
            held += usize::from(*count == 0);
            *count += 1;
        }
        most = most.max(held);
    }
    most
}

impl Leakage {
    pub fn find(task: &Task, dataset: &[Row]) -> Self {
        let items = Split::ALL.into_iter().flat_map(|split| task.split(split));
        let wording = Requests::among(task.kind, items.chain(&task.rows.pool));
        let requests = |rows: &[Row]| rows.iter().map(|row| wording.of(row)).collect::<Vec<_>>();
        let asked = requests(dataset);
        let mut rows: Vec<Leak> = task
            .splits()
            .into_iter()
            .flat_map(|split| {
                let found = leaks(&asked, &requests(task.split(split)), split);
                with_choices(found, task, dataset, split)
            })
            .collect();
        if !rows.is_empty() {
            let offered: HashSet<String> = requests(&task.rows.pool).into_iter().collect();
            rows.iter_mut().for_each(|leak| leak.in_pool = offered.contains(&asked[leak.row - 1]));
        }
        let exact = rows.iter().filter(|leak| leak.exact).count();
        Self { exact, near: rows.len() - exact, rows }
    }

    /// Every item that a row copies, and not only each row's closest.
    pub fn items(&self) -> BTreeSet<ItemPlace> {
        self.rows
            .iter()
            .flat_map(|leak| leak.copied.iter().map(|item| (leak.split, *item)))
            .collect()
    }
}

/// A multiple-choice item is copied by its question alone too, and not by a stock question.
fn with_choices(found: Vec<Leak>, task: &Task, rows: &[Row], split: Split) -> Vec<Leak> {
    let all = rows.iter().chain(Split::ALL.into_iter().flat_map(|split| task.split(split)));
    let Some(stems) = Stems::among(task.kind, all) else { return found };
    let items = task.split(split);
    let asked = |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| stems.asked(row)));
    let among = |mut leaks: Vec<Leak>, is_copy: &dyn Fn(&Row, &Row) -> bool| {
        leaks.retain_mut(|leak| {
            let row = &rows[leak.row - 1];
            leak.copied.retain(|item| is_copy(row, &items[*item]));
            let closest = leak.copied.iter().find(|item| **item + 1 == leak.item);
            let Some(item) = closest.or(leak.copied.first()).copied() else { return false };
            (leak.item, leak.item_text) = (item + 1, task.kind.request(&items[item]));
            true
        });
        leaks
    };
    let alone = among(leaks(&asked(rows), &asked(items), split), &|a, b| stems.are_one(a, b));
    let mut found = [among(found, &|a, b| !stems.differ(a, b)), alone].concat();
    found.sort_by_key(|leak| (leak.row, !leak.exact));
    found.dedup_by(|later, first| {
        let is_one_row = later.row == first.row;
        first.copied.extend(later.copied.iter().filter(|_| is_one_row));
        is_one_row
    });
    found
}

fn leaks(rows: &[String], items: &[String], split: Split) -> Vec<Leak> {
    let plain: Vec<String> = items.iter().map(|item| normalised(item)).collect();
    let mut whole: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut holders: HashMap<&str, Vec<usize>> = HashMap::new();
    for (item, text) in plain.iter().enumerate() {
        whole.entry(text).or_default().push(item);
        shingles(text)
            .into_iter()
            .for_each(|shingle| holders.entry(shingle).or_default().push(item));
    }
    // A prompt template that many items share would make every row look like them.
    let is_template =
        |shingle: &str| holders.get(shingle).is_some_and(|all| all.len() > 10.max(items.len() / 5));
    let distinctive = |text| shingles(text).into_iter().filter(|shingle| !is_template(shingle));
    let sizes: Vec<usize> = plain.iter().map(|text| distinctive(text).count()).collect();

    let near = |text: &str| {
        let (mut shared, mut size) = (HashMap::<usize, usize>::new(), 0);
        let in_order = shingles_in_order(text);
        let distinct: HashSet<&str> = in_order.iter().copied().collect();
        for shingle in distinct.into_iter().filter(|shingle| !is_template(shingle)) {
            size += 1;
            holders
                .get(shingle)
                .into_iter()
                .flatten()
                .for_each(|item| *shared.entry(*item).or_default() += 1);
        }
        let near = shared.into_iter().filter_map(|(item, shared)| {
            let similarity = shared as f64 / (size + sizes[item] - shared) as f64;
            let is_most = |held: usize| sizes[item] >= QUOTED && 10 * held >= 9 * sizes[item];
            let together =
                || most_together(&in_order, distinctive(&plain[item]), 2 * plain[item].len());
            let is_near = similarity >= NEAR || (is_most(shared) && is_most(together()));
            is_near.then_some((item, similarity))
        });
        near.collect::<Vec<_>>()
    };
    let leak = |(row, text): (usize, &String)| {
        let plain = normalised(text);
        let (same, near) = (whole.get(plain.as_str()), near(&plain));
        let closest = near.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)));
        let (item, similarity) = same.map(|all| (all[0], 1.0)).or(closest)?;
        let copied = same.into_iter().flatten().copied().chain(near.iter().map(|(item, _)| *item));
        let (row_text, item_text) = (text.clone(), items[item].clone());
        Some(Leak {
            row: row + 1,
            item: item + 1,
            split,
            exact: same.is_some(),
            in_pool: false,
            similarity,
            row_text,
            item_text,
            copied: copied.collect(),
        })
    };
    rows.par_iter().enumerate().filter_map(leak).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(rows: &[&str], items: &[String]) -> Vec<(usize, usize, bool)> {
        let rows: Vec<String> = rows.iter().map(|row| row.to_string()).collect();
        leaks(&rows, items, Split::Target)
            .iter()
            .map(|leak| (leak.row, leak.item, leak.exact))
            .collect()
    }

    #[test]
    fn finds_copies_edits_and_quotations_but_not_neighbours() {
        let items = ["Book a flight from Oslo to Rome for three people on Monday.", "Hi", "2 + 2?"]
            .map(String::from);
        let rows = [
            "book a flight  from Oslo to Rome, for three people on Monday",
            "Please book a flight from Oslo to Rome for three people on Friday.",
            "My aunt rang this morning with a long list of errands, and the first of them \
             was this: book a flight from Oslo to Rome for three people on Monday. Thanks!",
            "Book a flight from Lima to Paris.",
            "hi!",
            "2 - 2?",
        ];
        assert_eq!(
            found(&rows, &items),
            [(1, 1, true), (2, 1, false), (3, 1, false), (5, 2, true)]
        );
    }

    #[test]
    fn one_row_may_copy_many_items() {
        let items = [
            "List every file under the current folder that is larger than a megabyte",
            "Hi",
            "Book a flight from Oslo to Rome for three people on Monday.",
            "hi!",
        ]
        .map(String::from);
        let rows = [format!("{} and then {}", items[0], items[2]), "HI".into()];
        let leakage = Leakage { rows: leaks(&rows, &items, Split::Target), ..Leakage::default() };
        assert_eq!(Vec::from_iter(leakage.items().into_iter().map(|(_, item)| item)), [0, 1, 2, 3]);
    }

    #[test]
    fn a_long_document_leaks_only_what_it_holds_in_one_place() {
        let item = "List every file under the current folder that is larger than a megabyte";
        let words = Vec::from_iter(item.split(' '));
        let filler = " and then, after a long while, something quite different came up ";
        let scattered =
            Vec::from_iter(words.windows(3).map(|window| window.join(" "))).join(filler);
        let quoting = format!("{scattered} {item} {scattered}");
        assert_eq!(found(&[&scattered, &quoting], &[item.into()]), [(2, 1, false)]);
    }

    #[test]
    fn a_shared_template_is_no_leak() {
        let ask = |topic: &str| {
            format!(
                "You are a careful assistant. Answer in one short sentence, and cite nothing: {topic}"
            )
        };
        let items: Vec<String> =
            (0..40).map(|n| ask(&format!("what is {} squared", n * 7919))).collect();
        assert_eq!(found(&[&ask("why is snow white"), &items[3]], &items), [(2, 4, true)]);
    }
}
