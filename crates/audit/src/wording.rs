//! Texts as weighted words and pairs of words.

use std::collections::{BTreeSet, HashMap};

use datapalate_tasks::{composed, words};
use rayon::prelude::*;

/// Of unit length, or empty.
pub type Terms = Vec<(u32, f32)>;

/// Runs of letters and digits in lower case. In a script without spaces, each character is one.
pub fn plain_words(text: &str) -> Vec<String> {
    let text = composed(text).to_lowercase();
    let runs = words(&text).flat_map(|word| word.split(|sign: char| !sign.is_alphanumeric()));
    runs.filter(|run| !run.is_empty()).map(String::from).collect()
}

/// Over the `most` commonest terms of those that two texts or more have.
pub fn weighted(texts: &[String], most: usize) -> Vec<Terms> {
    let terms_of = |text: &String| {
        let words = [vec![String::new()], plain_words(text)].concat();
        let pairs = words.windows(2).map(|pair| pair.join(" "));
        BTreeSet::from_iter(pairs.chain(words[1..].iter().cloned()))
    };
    let mut counts: HashMap<String, usize> = HashMap::new();
    texts.iter().flat_map(terms_of).for_each(|term| *counts.entry(term).or_default() += 1);
    let mut common = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count > 1));
    common.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    let rarity = |count: usize| ((1 + texts.len()) as f32 / (1 + count) as f32).ln() + 1.0;
    let numbered = common.into_iter().take(most).zip(0..);
    let known: HashMap<String, (u32, f32)> =
        numbered.map(|((term, count), index)| (term, (index, rarity(count)))).collect();
    let vector = |text| {
        let terms = Vec::from_iter(terms_of(text).iter().filter_map(|t| known.get(t).copied()));
        let length = terms.iter().map(|(_, weight)| weight * weight).sum::<f32>().sqrt();
        terms.into_iter().map(|(index, weight)| (index, weight / length)).collect()
    };
    texts.par_iter().map(vector).collect()
}

/// For each of `asked`, the `count` other texts that share most with it.
pub fn likest(texts: &[String], asked: &[usize], count: usize) -> Vec<Vec<usize>> {
    let (all, mut holders) = (weighted(texts, usize::MAX), HashMap::<u32, Vec<_>>::new());
    for (at, terms) in all.iter().enumerate() {
        terms
            .iter()
            .for_each(|(term, weight)| holders.entry(*term).or_default().push((at, weight)));
    }
    let of_one = |own: &usize| {
        let mut shared = vec![0.0; all.len()];
        for (term, weight) in &all[*own] {
            holders[term].iter().for_each(|(at, other)| shared[*at] += weight * *other);
        }
        let best = |_| {
            let others = (0..all.len()).rev().filter(|at| at != own && shared[*at] > 0.0);
            others.max_by(|a, b| shared[*a].total_cmp(&shared[*b])).inspect(|at| shared[*at] = 0.0)
        };
        (0..count).map_while(best).collect()
    };
    asked.par_iter().map(of_one).collect()
}
