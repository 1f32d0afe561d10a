//! Which of my datasets is better?

use datapalate_stats::{Difference, Needed};
use datapalate_tasks::{Kind, Reference, Split, rng};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::dataset::supervised_tokens;
use crate::scores::{Scale, pairs};
use crate::{Bench, Conditions, Dataset, Error, Leakage, Plan, Score, SplitScores, Trial, seeds};

/// No agent has seen the feedback items, so they count with the target's.
const SCORED: [Split; 2] = [Split::Feedback, Split::Target];
/// Scores within this of 0 or 100 leave no room for a difference.
const MARGIN: f64 = 5.0;
/// The share of outputs cut off from which the length limit may decide a verdict.
const OFTEN_CUT_OFF: f64 = 0.1;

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
    /// One for each seed, on feedback and target together, as are `mean` and `combined`.
    pub scores: Vec<f64>,
    pub mean: f64,
    pub low: f64,
    pub high: f64,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pair {
    pub a: String,
    pub b: String,
    /// `a` minus `b`.
    #[serde(flatten)]
    pub difference: Difference,
    pub verdict: Verdict,
    /// What it would take to tell them apart, if they cannot be now.
    pub needed: Option<Needed>,
    pub soft: Difference,
    pub hidden: Option<Difference>,
    pub flipped: Vec<Flip>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    #[serde(rename = "better")]
    Better,
    #[serde(rename = "worse")]
    Worse,
    #[serde(rename = "not distinguishable")]
    NotDistinguishable,
}

/// An item that scores above 50 over one dataset's seeds, and below 50 over the other's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flip {
    pub id: Option<String>,
    pub category: String,
    pub request: String,
    pub answer: String,
    pub a: f64,
    pub b: f64,
    /// From the seed that is most typical of each.
    pub a_output: String,
    pub b_output: String,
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
    let trials: Vec<Vec<Trial>> =
        plans.iter().map(|plans| bench.trials(plans, &Split::ALL)).collect::<Result<_, _>>()?;
    let (base, random) =
        (bench.trials(&[Plan::BASE], &Split::ALL)?, bench.trials(&random_plans, &Split::ALL)?);

    let scale = Scale::new(task, &SCORED)?;
    let mut entries = Vec::new();
    for (((name, dataset), plans), trials) in datasets.iter().zip(&plans).zip(&trials) {
        entries.push(Entry {
            dataset_sha256: Some(dataset.sha256.clone()),
            over_base: Some(scale.difference(trials, &base, 1)?),
            over_random: (!random.is_empty())
                .then(|| scale.difference(trials, &random, 1))
                .transpose()?,
            leakage: Some(Leakage::find(task, &dataset.rows)),
            ..Entry::new(bench, &scale, name, plans, trials)?
        });
    }
    let references = References {
        base: Entry::new(bench, &scale, "base", &[Plan::BASE], &base)?,
        random: (!random.is_empty())
            .then(|| Entry::new(bench, &scale, "random", &random_plans, &random))
            .transpose()?,
    };

    let places = pairs(entries.len());
    let pair = |(a, b): &(usize, usize)| {
        let sides = [*a, *b].map(|side| (entries[side].name.as_str(), trials[side].as_slice()));
        Pair::new(bench, &scale, sides, places.len())
    };
    let pairs = places.iter().map(pair).collect::<Result<_, _>>()?;
    let warnings = warnings(&entries, references.random.as_ref(), options);
    Ok(Comparison {
        conditions: bench.conditions.clone(),
        options,
        datasets: entries,
        references,
        pairs,
        warnings,
    })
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
        bench: &Bench,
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
            scores: scale.scores(trials)?,
            mean: combined.estimate.score,
            low: combined.estimate.low,
            high: combined.estimate.high,
            combined,
            splits: SplitScores::new(&bench.task, trials)?,
            over_base: None,
            over_random: None,
            leakage: None,
            checkpoints: Trial::checkpoints(trials),
        })
    }
}

impl Pair {
    fn new(
        bench: &Bench,
        scale: &Scale,
        sides: [(&str, &[Trial]); 2],
        comparisons: usize,
    ) -> Result<Self, Error> {
        let [(a_name, a), (b_name, b)] = sides;
        let difference = scale.difference(a, b, comparisons)?;
        let hidden = Scale::of_split(&bench.task, Split::Hidden)?;
        Ok(Self {
            a: a_name.to_owned(),
            b: b_name.to_owned(),
            verdict: match (difference.distinguishable, difference.difference > 0.0) {
                (false, _) => Verdict::NotDistinguishable,
                (true, true) => Verdict::Better,
                (true, false) => Verdict::Worse,
            },
            needed: (!difference.distinguishable).then(|| difference.needed()),
            difference,
            soft: scale.soft_difference(a, b, comparisons)?,
            hidden: hidden.map(|hidden| hidden.difference(a, b, comparisons)).transpose()?,
            flipped: flips(bench.task.kind, scale, a, b),
        })
    }
}

fn flips(kind: &dyn Kind, scale: &Scale, a: &[Trial], b: &[Trial]) -> Vec<Flip> {
    let items = scale.rows().zip(typical(a)).zip(typical(b));
    let flipped = items.filter(|((_, (a, _)), (b, _))| a.min(*b) < 50.0 && a.max(*b) > 50.0);
    flipped
        .map(|((row, (a, a_output)), (b, b_output))| Flip {
            id: row.id.clone(),
            category: row.category.clone(),
            request: kind.request(row),
            answer: kind.answer(row),
            a,
            b,
            a_output,
            b_output,
        })
        .collect()
}

/// Each item's mean score over the seeds, and the output of the seed nearest to it.
fn typical(trials: &[Trial]) -> Vec<(f64, String)> {
    let mut seeds: Vec<_> = trials.iter().map(|trial| trial.items(&SCORED)).collect();
    let next_item = || {
        let items: Vec<_> = seeds.iter_mut().filter_map(Iterator::next).collect();
        let mean = items.iter().map(|item| item.score).sum::<f64>() / items.len() as f64;
        let nearest = items
            .iter()
            .min_by(|a, b| (a.score - mean).abs().total_cmp(&(b.score - mean).abs()))?;
        Some((mean, nearest.output.clone()))
    };
    std::iter::from_fn(next_item).collect()
}

fn warnings(entries: &[Entry], random: Option<&Entry>, options: Options) -> Vec<String> {
    let mut warnings = Vec::new();
    if options.seeds == 1 {
        warnings.push(
            "With one seed the intervals cover the items only, and not the noise of \
             training. Use --seeds 3."
                .into(),
        );
    }
    if entries.iter().all(|entry| entry.mean < MARGIN) {
        warnings.push(
            "Scores sit at the floor, where no difference can show. Look at the soft score, \
             or use easier items, more training or a larger model."
                .into(),
        );
    }
    if entries.iter().all(|entry| entry.mean > 100.0 - MARGIN) {
        warnings.push(
            "Scores sit at the ceiling, where no difference can show. Use harder items.".into(),
        );
    }
    let sizes = || entries.iter().map(|entry| entry.supervised_tokens);
    let (least, most) = (sizes().min().unwrap_or(0), sizes().max().unwrap_or(0));
    let are_unlike = |a: usize, b: usize| 4 * a.max(b) > 5 * a.min(b);
    if are_unlike(least, most) && !options.equal_tokens {
        warnings.push(format!(
            "The datasets have from {least} to {most} supervised tokens, so size may be the cause of \
             a difference. --equal-tokens rules that out."
        ));
    }
    if let Some(random) =
        random.filter(|random| sizes().any(|size| are_unlike(size, random.supervised_tokens)))
    {
        warnings.push(format!(
            "Random has {} supervised tokens, so a lead over it may be one of size.",
            random.supervised_tokens
        ));
    }
    for Entry { name, combined, .. } in
        entries.iter().filter(|entry| entry.combined.cut_off > OFTEN_CUT_OFF)
    {
        warnings.push(format!(
            "{name}: {:.0}% of the outputs ran into the recipe's max_new_tokens. If long answers \
             are wanted, raise it.",
            100.0 * combined.cut_off
        ));
    }
    warnings
}
