//! Can this task tell good data from bad? Trains a ladder of datasets whose quality is known.

use datapalate_stats::{Difference, Estimate, Ranking, RankingSummary, separation};
use datapalate_tasks::{Calibrated, GROUPS, Kind, Protocol, Reference, Row, Split, corrupt, rng};
use serde::Serialize;

use crate::noise::remember_noise;
use crate::scores::Scales;
use crate::{Bench, Conditions, Dataset, Error, Plan, Trial, View, seeds};

const LEAST_SEPARATION: f64 = 5.0;
const GATE_SEEDS: usize = 5;
const CEILING: f64 = 95.0;
const MOST_GAP_CLOSED: f64 = 2.0 / 3.0;
/// The share of rows spoilt in a task's `degraded` rung.
const DEGRADED: f64 = 0.5;
const LEAST_SPEARMAN: f64 = 0.8;

const PLANTED: [&str; GROUPS] = ["planted-1", "planted-2", "planted-3", "planted-4", "planted-5"];

/// A simple way of choosing a dataset that sees the pool and no labels.
pub trait Baseline {
    fn name(&self) -> &'static str;

    fn choose(&self, kind: &dyn Kind, pool: &[Row], count: usize, seed: u64) -> Vec<Row>;

    fn suits(&self, _: &View) -> bool {
        true
    }

    /// For a baseline that needs more than the pool, such as forward passes.
    fn choose_from(&self, view: &View) -> Result<Vec<Row>, Error> {
        Ok(self.choose(view.kind(), view.pool(), view.bench.task.dataset_size(), view.seed))
    }
}

pub struct Options<'a> {
    pub seed: u64,
    pub seeds: usize,
    /// All of them, if empty.
    pub rungs: &'a [String],
    pub baselines: &'a [&'a dyn Baseline],
    /// Stands in for the pool, in a task without labels.
    pub data: Option<&'a [Row]>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Calibration {
    #[serde(flatten)]
    pub conditions: Conditions,
    pub seed: u64,
    pub seeds: usize,
    pub items: usize,
    pub rungs: Vec<Rung>,
    /// The rungs that the task must tell apart: expert and random or, without labels, the data as
    /// it is and a degraded copy.
    pub upper: &'static str,
    pub lower: &'static str,
    pub separation: Option<f64>,
    /// Upper minus lower.
    pub gap: Option<Difference>,
    /// The smallest difference that these items and seeds tell with 80% power.
    pub detectable: Option<f64>,
    pub saturated: Option<bool>,
    /// Whether the two rungs were trained, and every check that could be made holds.
    pub passes: bool,
    /// Whether every check was made, on enough seeds for the gate of the built-in tasks.
    pub complete: bool,
    pub checks: Vec<Check>,
    /// The deviation between seeds, which runs that train one seed use.
    pub noise: Option<Calibrated>,
    /// How well the five planted groups come out in their known order, for each seed.
    pub planted: Option<RankingSummary>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rung {
    pub name: &'static str,
    /// On `target`, one for each seed.
    pub scores: Vec<f64>,
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// The most rows of one seed's dataset that the recipe cuts.
    pub cut_rows: usize,
    pub soft: Estimate,
    /// For a simple baseline: from 0 at the lower rung to 1 at the upper.
    pub gap_closed: Option<f64>,
    /// Of each seed.
    pub checkpoints: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub rule: &'static str,
    /// Absent if a rung that it needs was left out.
    pub holds: Option<bool>,
}

/// How to draw a rung's rows for a seed. The untrained model has none.
struct Step<'a> {
    name: &'static str,
    is_simple_baseline: bool,
    rows: Draw<'a>,
}

type Draw<'a> = Box<dyn Fn(u64) -> Result<Vec<Row>, Error> + 'a>;

fn ladder<'a>(bench: &'a Bench, options: &'a Options) -> Result<Vec<Step<'a>>, Error> {
    let task = &bench.task;
    let (kind, pool) = (task.kind, options.data.unwrap_or(&task.rows.pool));
    if pool.is_empty() {
        return Err(Error::Input(
            "this task has no pool; name a dataset to calibrate it with, as in --data train.jsonl"
                .into(),
        ));
    }
    let has = |reference| !task.reference(reference, options.seed).is_empty();
    let has_expert = !task.rows.labels.is_empty() || has(Reference::Expert);
    if options.data.is_some() && has_expert {
        return Err(Error::Input(
            "this task knows which rows of its pool are good, so it takes no --data".into(),
        ));
    }
    let random = move |seed| match options.data {
        Some(data) => task.random_of(data, seed).into_iter().cloned().collect(),
        None => task.reference(Reference::Random, seed),
    };
    let constant = move |seed| -> Vec<Row> {
        random(seed).iter().map(|row| kind.with_constant_answer(row)).collect()
    };
    let spoilt = move |share: f64| -> Draw {
        Box::new(move |seed| {
            Ok(corrupt(kind, &random(seed), pool, share, &mut rng("degraded", &[seed])).0)
        })
    };
    let known = |reference| -> Draw { Box::new(move |seed| Ok(task.reference(reference, seed))) };

    let mut steps = Vec::new();
    let mut add = |name, is_simple_baseline, rows: Draw<'a>| {
        steps.push(Step { name, is_simple_baseline, rows })
    };
    add("base", false, Box::new(|_| Ok(Vec::new())));
    if !has_expert {
        add("worst", false, spoilt(1.0));
    } else if has(Reference::Worst) {
        add("worst", false, known(Reference::Worst));
    }
    if constant(options.seed) != random(options.seed) {
        add("constant", has_expert, Box::new(move |seed| Ok(constant(seed))));
    }
    if !has_expert {
        add("degraded", false, spoilt(DEGRADED));
        add("original", false, Box::new(move |seed| Ok(random(seed))));
        return Ok(steps);
    }
    add("random", false, known(Reference::Random));
    for baseline in options.baselines.iter().filter(|own| own.suits(&View::new(bench, 0))) {
        add(
            baseline.name(),
            true,
            Box::new(move |seed| baseline.choose_from(&View::new(bench, seed))),
        );
    }
    add("expert", false, known(Reference::Expert));
    if task.spec.protocol == Protocol::Rank && has(Reference::Planted(1)) {
        PLANTED
            .into_iter()
            .zip(1..)
            .for_each(|(name, group)| add(name, false, known(Reference::Planted(group))));
    }
    Ok(steps)
}

/// Nothing unless all the planted groups were trained.
fn planted(rungs: &[Rung]) -> Result<Option<RankingSummary>, Error> {
    let groups: Vec<&Rung> = rungs.iter().filter(|rung| PLANTED.contains(&rung.name)).collect();
    if groups.len() < GROUPS {
        return Ok(None);
    }
    let ranking =
        |seed| Ranking::new(&Vec::from_iter(groups.iter().map(|own| own.scores[seed])), None);
    let rankings: Vec<Ranking> =
        (0..groups[0].scores.len()).map(ranking).collect::<Result<_, _>>()?;
    Ok(Some(RankingSummary::new(&rankings)?))
}

pub fn calibrate(bench: &Bench, options: &Options) -> Result<Calibration, Error> {
    bench.checker.refuse_long_pool(&bench.task.rows)?;
    let mut steps = ladder(bench, options)?;
    let names: Vec<&str> = steps.iter().map(|step| step.name).collect();
    if let Some(unknown) = options.rungs.iter().find(|rung| !names.contains(&rung.as_str())) {
        return Err(Error::Input(format!(
            "this task has no rung `{unknown}`; its rungs are {}",
            names.join(", ")
        )));
    }
    let (upper, lower) =
        if names.contains(&"expert") { ("expert", "random") } else { ("original", "degraded") };
    let baselines = steps.iter().filter(|step| step.is_simple_baseline).count();
    steps.retain(|step| {
        options.rungs.is_empty() || options.rungs.iter().any(|rung| rung == step.name)
    });

    let seeds = seeds(options.seed, options.seeds);
    let mut datasets: Vec<Vec<Dataset>> = Vec::new();
    for step in &steps {
        let trained = seeds.clone().filter(|_| step.name != "base");
        datasets.push(
            trained
                .map(|seed| bench.checker.dataset((step.rows)(seed)?))
                .collect::<Result<_, _>>()?,
        );
    }
    let plans: Vec<Vec<Plan>> = (steps.iter().zip(&datasets))
        .map(|(step, datasets)| match datasets.as_slice() {
            [] => vec![Plan::BASE],
            _ => datasets
                .iter()
                .zip(seeds.clone())
                .map(|(dataset, seed)| Plan::new(step.name, dataset, seed))
                .collect(),
        })
        .collect();
    let all = plans.concat();
    bench.begin(&all, &[Split::Target])?;

    let scale = Scales::new(&bench.task).on(Split::Target)?;
    let (mut rungs, mut trials): (Vec<Rung>, Vec<Vec<Trial>>) = (Vec::new(), Vec::new());
    for (step, plans) in steps.iter().zip(&plans) {
        let own = bench.trials(plans, &[Split::Target])?;
        let (scores, score) = (scale.scores(&own)?, scale.score(&own)?);
        let Estimate { score: mean, low, high, .. } = score.estimate;
        bench.lab.progress.note(&format!("{}: {}", step.name, score.estimate));
        rungs.push(Rung {
            name: step.name,
            scores,
            mean,
            low,
            high,
            cut_rows: Plan::cut_rows(plans),
            soft: score.soft,
            gap_closed: None,
            checkpoints: Trial::checkpoints(&own),
        });
        trials.push(own);
    }

    let place = |name| rungs.iter().position(|rung| rung.name == name);
    let (top, ends) = (place(upper).map(|top| rungs[top].mean), place(upper).zip(place(lower)));
    let gap =
        ends.map(|(top, bottom)| scale.difference(&trials[top], &trials[bottom], 1)).transpose()?;
    let separation = ends.and_then(|(top, bottom)| {
        separation(&rungs[top].scores, &rungs[bottom].scores, scale.rows().len())
    });
    if let (Some(top), Some(gap)) =
        (top, gap.as_ref().map(|gap| gap.difference).filter(|gap| *gap > 0.0))
    {
        for (rung, _) in rungs.iter_mut().zip(&steps).filter(|(_, step)| step.is_simple_baseline) {
            rung.gap_closed = Some(1.0 - (top - rung.mean) / gap);
        }
    }

    let closed: Vec<f64> = rungs.iter().filter_map(|rung| rung.gap_closed).collect();
    let mut checks = vec![
        Check {
            rule: "separation is 5 or more",
            holds: separation.map(|found| found >= LEAST_SEPARATION),
        },
        Check {
            rule: "the gap's interval is above zero",
            holds: gap.as_ref().and_then(|gap| Some(gap.low? > 0.0)),
        },
        Check { rule: "the upper rung is under 95", holds: top.map(|top| top < CEILING) },
    ];
    if baselines > 0 {
        let holds = closed.iter().all(|share| *share <= MOST_GAP_CLOSED);
        let rule = "no simple baseline closes more than two thirds of the gap";
        checks.push(Check { rule, holds: (!holds || closed.len() == baselines).then_some(holds) });
    }
    let of_ends = ends.map(|(top, bottom)| [rungs[top].scores.as_slice(), &rungs[bottom].scores]);
    let between = rungs.iter().zip(&steps).filter(|(_, step)| step.is_simple_baseline);
    let between = Vec::from_iter(between.map(|(rung, _)| rung.scores.as_slice()));
    let noise = of_ends.map(|both| remember_noise(bench, both, &between)).transpose()?.flatten();
    let planted = planted(&rungs)?;
    if names.contains(&PLANTED[0]) {
        let spearman = |found: &RankingSummary| {
            found.spearman.is_some_and(|own| own.mean >= LEAST_SPEARMAN - 1e-9)
        };
        let rule = "the planted groups come out in order, with a mean Spearman of 0.8 or more";
        checks.push(Check { rule, holds: planted.as_ref().map(spearman) });
    }
    Ok(Calibration {
        noise,
        planted,
        conditions: bench.conditions.clone(),
        seed: options.seed,
        seeds: options.seeds,
        items: scale.rows().len(),
        rungs,
        upper,
        lower,
        separation,
        detectable: gap.as_ref().filter(|gap| gap.covers_seeds).map(Difference::detectable),
        gap,
        saturated: top.map(|top| top >= CEILING),
        passes: separation.is_some() && checks.iter().all(|check| check.holds != Some(false)),
        complete: options.seeds >= GATE_SEEDS && checks.iter().all(|check| check.holds.is_some()),
        checks,
    })
}
