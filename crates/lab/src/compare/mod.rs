//! Which of my datasets is better?

mod pair;
mod warnings;

use std::collections::BTreeSet;

use datapalate_records::comparison::{Comparison, Entry, Options, References};
use datapalate_records::{Error, Slice, Slices, pairs};
use datapalate_tasks::dataset::supervised_tokens;
use datapalate_tasks::{Dataset, ItemPlace, Leak, Leakage, Reference, Split, Task, rng};
use rand::seq::SliceRandom;

use self::pair::pair;
use self::warnings::warnings;
use crate::{Arm, Bench, Measured, seeds};

/// No agent has seen the feedback items, so they count with the target's.
const SCORED: [Split; 2] = [Split::Feedback, Split::Target];
/// Of the items that no dataset copies, unless the task is so small that this is over half of them.
const FEWEST_ITEMS: usize = 20;

pub fn compare(
    bench: &Bench,
    datasets: Vec<(String, Dataset)>,
    options: Options,
) -> Result<Comparison, Error> {
    let task = &bench.task;
    let leakages =
        Vec::from_iter(datasets.iter().map(|(_, whole)| Leakage::find(task, &whole.rows)));
    let hashes = Vec::from_iter(datasets.iter().map(|(_, whole)| whole.sha256.clone()));
    let (arms, random) = arms(bench, datasets, options)?;

    let of_random = random.iter().flat_map(Arm::datasets);
    let of_random = Vec::from_iter(of_random.map(|drawn| Leakage::find(task, &drawn.rows)));
    let of_random =
        of_random.iter().map(|leakage| ("the random reference, from the pool,", leakage));
    let names = arms.iter().map(|arm| arm.name.as_str());
    let (slices, slice) =
        without_copies(task, &Vec::from_iter(names.zip(&leakages).chain(of_random)))?;

    // Base needs no training, so a scorer that cannot work shows before any.
    let all = [Arm::base()].into_iter().chain(arms).chain(random);
    let measured = bench.measure(all.collect())?;
    let (base, (measured, random)) = (&measured[0], measured[1..].split_at(hashes.len()));

    let mut entries = Vec::new();
    for ((arm, hash), leakage) in measured.iter().zip(hashes).zip(leakages) {
        let over = |reference: &Measured| slice.difference(&arm.trials, &reference.trials, 1);
        entries.push(Entry {
            dataset_sha256: Some(hash),
            over_base: Some(over(base)?),
            over_random: random.first().map(over).transpose()?,
            leakage: Some(leakage),
            ..entry(&slices, &slice, arm)?
        });
    }
    let references = References {
        base: entry(&slices, &slice, base)?,
        random: random.first().map(|random| entry(&slices, &slice, random)).transpose()?,
    };
    let places = pairs(entries.len());
    let pairs = places.iter().map(|(a, b)| {
        let sides = [*a, *b].map(|side| (&entries[side], measured[side].trials.as_slice()));
        pair(&slices, &slice, sides, places.len())
    });
    let hidden = slices.left_out.iter().filter(|(split, _)| *split == Split::Hidden).count();
    Ok(Comparison {
        conditions: bench.conditions.clone(),
        options,
        items_left_out: slices.left_out.len() - hidden,
        hidden_items_left_out: hidden,
        pairs: pairs.collect::<Result<_, _>>()?,
        warnings: warnings(&entries, &references),
        datasets: entries,
        references,
    })
}

/// The user's arms, and the random reference if the task has a pool.
fn arms(
    bench: &Bench,
    datasets: Vec<(String, Dataset)>,
    Options { seed, seeds: count, equal_tokens, keep_order }: Options,
) -> Result<(Vec<Arm>, Option<Arm>), Error> {
    let sizes = datasets.iter().map(|(_, dataset)| dataset.supervised_tokens());
    let (least, seeds) = (sizes.min().filter(|_| equal_tokens), seeds(seed, count));
    let arm = |(name, whole): (String, Dataset)| match least {
        Some(tokens) => {
            Arm::drawn(&name, seeds.clone(), |seed| cut(bench, &whole, tokens, seed, keep_order))
        }
        None => Ok(Arm::fixed(&name, whole, seeds.clone())),
    };
    let arms = datasets.into_iter().map(|named| Ok(arm(named)?.keeping_order(keep_order)));
    let random = |seed| {
        let whole = bench.checker.dataset(bench.task.reference(Reference::Random, seed))?;
        least.map(|tokens| cut(bench, &whole, tokens, seed, keep_order)).unwrap_or(Ok(whole))
    };
    let random =
        (!bench.task.rows.pool.is_empty()).then(|| Arm::drawn("random", seeds.clone(), random));
    Ok((arms.collect::<Result<_, Error>>()?, random.transpose()?))
}

fn entry(slices: &Slices, slice: &Slice, measured: &Measured) -> Result<Entry, Error> {
    let Measured { arm, trials } = measured;
    let mean = |size: fn(&Dataset) -> usize| arm.datasets().map(size).sum::<usize>() / trials.len();
    let combined = slice.score(trials)?;
    Ok(Entry {
        name: arm.name.clone(),
        dataset_sha256: None,
        rows: mean(|dataset| dataset.rows.len()),
        supervised_tokens: mean(Dataset::supervised_tokens),
        cut_rows: arm.cut_rows(),
        scores: slice.scores(trials)?,
        mean: combined.estimate.score,
        low: combined.estimate.low,
        high: combined.estimate.high,
        combined,
        splits: slices.by_split(trials)?,
        over_base: None,
        over_random: None,
        leakage: None,
        checkpoints: measured.checkpoints(),
    })
}

/// Measures on the items that none of the datasets copies, if there are enough.
fn without_copies<'a>(
    task: &'a Task,
    datasets: &[(&str, &Leakage)],
) -> Result<(Slices<'a>, Slice<'a>), Error> {
    let left_out = datasets.iter().flat_map(|(_, leakage)| leakage.items()).collect();
    let slices = Slices { left_out, ..Slices::new(task) };
    let all: usize = SCORED.iter().map(|split| task.split(*split).len()).sum();
    let scored = |items: BTreeSet<ItemPlace>| {
        items.iter().filter(|(split, _)| SCORED.contains(split)).count()
    };
    let left = all - scored(slices.left_out.clone());
    let fewest = FEWEST_ITEMS.min(all.div_ceil(2));
    if let Some(slice) = slices.of(&SCORED)?.filter(|_| left >= fewest) {
        return Ok((slices, slice));
    }
    let copies = datasets.iter().map(|(name, leakage)| (scored(leakage.items()), *name, *leakage));
    let worst = copies.rev().max_by_key(|(count, ..)| *count).and_then(|(count, name, leakage)| {
        let Leak { row, split, item, .. } = leakage.rows.first()?;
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
    Ok(bench.checker.dataset(order.iter().map(|row| dataset.rows[*row].clone()).collect())?)
}
