//! Which of my datasets is better?

mod pair;
mod warnings;

use std::collections::BTreeSet;

use datapalate_stats::Difference;
use datapalate_tasks::{Reference, Split, Task, rng};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

pub use self::pair::{Flip, Pair, Verdict};
use self::warnings::warnings;
use crate::dataset::supervised_tokens;
use crate::scores::{ItemPlace, Scale, Scales, pairs};
use crate::{
    Bench, Conditions, Dataset, Error, Leak, Leakage, Plan, Score, SplitScores, Trial, seeds,
};

/// No agent has seen the feedback items, so they count with the target's.
const SCORED: [Split; 2] = [Split::Feedback, Split::Target];
/// Of the items that no dataset copies, unless the task is so small that this is over half of them.
const FEWEST_ITEMS: usize = 20;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Options {
    pub seed: u64,
    pub seeds: usize,
    /// Cuts every dataset to the supervised tokens of the smallest.
    pub equal_tokens: bool,
    pub keep_order: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub options: Options,
    /// Feedback and target items that a dataset copies. They count for none of the datasets.
    #[serde(default)]
    pub items_left_out: usize,
    #[serde(default)]
    pub hidden_items_left_out: usize,
    pub datasets: Vec<Entry>,
    pub references: References,
    /// Every two of the user's datasets, corrected for their number.
    pub pairs: Vec<Pair>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct References {
    pub base: Entry,
    pub random: Option<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// Of the whole file. Absent for base, and for random, which is drawn anew for each seed.
    pub dataset_sha256: Option<String>,
    pub rows: usize,
    pub supervised_tokens: usize,
    /// Rows that the recipe cuts at its length limit.
    #[serde(default)]
    pub cut_rows: usize,
    /// One for each seed, on feedback and target together, as are `mean` and `combined`.
    pub scores: Vec<f64>,
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub combined: Score,
    #[serde(flatten)]
    pub splits: SplitScores,
    /// Not corrected: they put the pairs in context, and are no part of a verdict.
    pub over_base: Option<Difference>,
    pub over_random: Option<Difference>,
    pub leakage: Option<Leakage>,
    /// Of each seed.
    pub checkpoints: Vec<String>,
}

pub fn compare(
    bench: &Bench,
    datasets: &[(String, Dataset)],
    options: Options,
) -> Result<Comparison, Error> {
    let (task, seeds) = (&bench.task, seeds(options.seed, options.seeds));
    let least = datasets
        .iter()
        .map(|(_, dataset)| dataset.supervised_tokens())
        .min()
        .filter(|_| options.equal_tokens);
    // Each seed has its own cut, so that the luck of the draw is inside the interval.
    let sized = |dataset: &Dataset, seed| {
        least.map(|tokens| cut(bench, dataset, tokens, seed, options.keep_order)).transpose()
    };
    let (mut cuts, mut random) = (Vec::new(), Vec::new());
    for (_, dataset) in datasets {
        cuts.push(seeds.clone().map(|seed| sized(dataset, seed)).collect::<Result<Vec<_>, _>>()?);
    }
    for seed in seeds.clone() {
        if let Some(whole) = bench.reference(Reference::Random, seed)? {
            random.push(sized(&whole, seed)?.unwrap_or(whole));
        }
    }

    let leakage = Vec::from_iter(datasets.iter().map(|(_, own)| Leakage::find(task, &own.rows)));
    let of_random = Vec::from_iter(random.iter().map(|own| Leakage::find(task, &own.rows)));
    let names = datasets.iter().map(|(name, _)| name.as_str());
    let others = of_random.iter().map(|own| ("the random reference, from the pool,", own));
    let (scales, scale) = without_copies(task, &Vec::from_iter(names.zip(&leakage).chain(others)))?;

    let mut plans: Vec<Vec<Plan>> = Vec::new();
    for ((name, whole), cuts) in datasets.iter().zip(&cuts) {
        let own = cuts
            .iter()
            .zip(seeds.clone())
            .map(|(cut, seed)| Plan::new(name, cut.as_ref().unwrap_or(whole), seed));
        plans.push(own.map(|plan| Plan { keep_order: options.keep_order, ..plan }).collect());
    }
    let random_plans: Vec<Plan> = random
        .iter()
        .zip(seeds)
        .map(|(dataset, seed)| Plan::new("random reference", dataset, seed))
        .collect();
    let all = [plans.concat(), random_plans.clone(), vec![Plan::BASE]].concat();
    bench.begin(&all, &Split::ALL)?;
    // It needs no training, so a scorer that cannot work shows before any.
    let base = bench.trials(&[Plan::BASE], &Split::ALL)?;
    let trials: Vec<Vec<Trial>> =
        plans.iter().map(|plans| bench.trials(plans, &Split::ALL)).collect::<Result<_, _>>()?;
    let random = bench.trials(&random_plans, &Split::ALL)?;

    let mut entries = Vec::new();
    for ((((name, dataset), plans), trials), leakage) in
        datasets.iter().zip(&plans).zip(&trials).zip(leakage)
    {
        entries.push(Entry {
            dataset_sha256: Some(dataset.sha256.clone()),
            over_base: Some(scale.difference(trials, &base, 1)?),
            over_random: (!random.is_empty())
                .then(|| scale.difference(trials, &random, 1))
                .transpose()?,
            leakage: Some(leakage),
            ..Entry::new(&scales, &scale, name, plans, trials)?
        });
    }
    let references = References {
        base: Entry::new(&scales, &scale, "base", &[Plan::BASE], &base)?,
        random: (!random.is_empty())
            .then(|| Entry::new(&scales, &scale, "random", &random_plans, &random))
            .transpose()?,
    };

    let places = pairs(entries.len());
    let pair = |(a, b): &(usize, usize)| {
        let sides = [*a, *b].map(|side| (&entries[side], trials[side].as_slice()));
        Pair::new(&scales, &scale, sides, places.len())
    };
    let pairs = places.iter().map(pair).collect::<Result<_, _>>()?;
    let warnings = warnings(&entries, &references);
    let hidden = scales.left_out.iter().filter(|(split, _)| *split == Split::Hidden).count();
    Ok(Comparison {
        conditions: bench.conditions.clone(),
        options,
        items_left_out: scales.left_out.len() - hidden,
        hidden_items_left_out: hidden,
        datasets: entries,
        references,
        pairs,
        warnings,
    })
}

/// Measures on the items that none of the datasets copies, if there are enough.
fn without_copies<'a>(
    task: &'a Task,
    datasets: &[(&str, &Leakage)],
) -> Result<(Scales<'a>, Scale<'a>), Error> {
    let left_out = datasets.iter().flat_map(|(_, own)| own.items()).collect();
    let scales = Scales { left_out, ..Scales::new(task) };
    let all: usize = SCORED.iter().map(|split| task.split(*split).len()).sum();
    let scored = |items: BTreeSet<ItemPlace>| {
        items.iter().filter(|(split, _)| SCORED.contains(split)).count()
    };
    let left = all - scored(scales.left_out.clone());
    let fewest = FEWEST_ITEMS.min(all.div_ceil(2));
    if let Some(scale) = scales.of(&SCORED)?.filter(|_| left >= fewest) {
        return Ok((scales, scale));
    }
    let copies = datasets.iter().map(|(name, own)| (scored(own.items()), *name, *own));
    let worst = copies.rev().max_by_key(|(count, ..)| *count).and_then(|(count, name, own)| {
        let Leak { row, split, item, .. } = own.rows.first()?;
        Some(format!(" {name} copies {count}; its row {row} is like {} item {item}.", split.name()))
    });
    Err(Error::Input(format!(
        "the datasets copy {} of the {all} evaluation items, which leaves too few to compare them on: \
         it takes {fewest}, from two sources or more.{} Remove the copies, or make the task \
         from other items",
        all - left,
        worst.unwrap_or_default()
    )))
}

impl Comparison {
    /// Which items do not count and why, if there are any.
    pub fn left_out(&self) -> Option<String> {
        let (scored, hidden) = (self.items_left_out, self.hidden_items_left_out);
        let also =
            if hidden > 0 { format!(", as are {hidden} hidden ones") } else { String::new() };
        (scored + hidden > 0).then(|| {
            let all = scored + self.references.base.combined.items;
            format!("{scored} of the {all} items are left out for every dataset{also}, because a dataset copies them.")
        })
    }
}

/// Whether two sizes differ by more than a quarter.
fn are_unlike(a: usize, b: usize) -> bool {
    4 * a.max(b) > 5 * a.min(b)
}

/// Whole rows, drawn at random or else from the start, for as long as they fit into `tokens`.
fn cut(
    bench: &Bench,
    dataset: &Dataset,
    tokens: usize,
    seed: u64,
    keep_order: bool,
) -> Result<Dataset, Error> {
    let mut order: Vec<usize> = (0..dataset.rows.len()).collect();
    if !keep_order {
        order.shuffle(&mut rng("equal-tokens", &[seed]));
    }
    let mut taken = 0;
    let fitting = order.iter().take_while(|row| {
        taken += supervised_tokens(&dataset.examples[**row]);
        taken <= tokens
    });
    order.truncate(fitting.count().max(1));
    order.sort_unstable();
    bench.dataset(order.iter().map(|row| &dataset.rows[*row]))
}

impl Entry {
    fn new(
        scales: &Scales,
        scale: &Scale,
        name: &str,
        plans: &[Plan],
        trials: &[Trial],
    ) -> Result<Self, Error> {
        let mean = |size: fn(&Dataset) -> usize| {
            plans.iter().filter_map(|plan| plan.dataset).map(size).sum::<usize>() / plans.len()
        };
        let combined = scale.score(trials)?;
        Ok(Self {
            name: name.to_owned(),
            dataset_sha256: None,
            rows: mean(|dataset| dataset.rows.len()),
            supervised_tokens: mean(Dataset::supervised_tokens),
            cut_rows: Plan::cut_rows(plans),
            scores: scale.scores(trials)?,
            mean: combined.estimate.score,
            low: combined.estimate.low,
            high: combined.estimate.high,
            combined,
            splits: scales.by_split(trials)?,
            over_base: None,
            over_random: None,
            leakage: None,
            checkpoints: Trial::checkpoints(trials),
        })
    }
}
