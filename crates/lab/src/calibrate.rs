//! Can this task tell good data from bad? Trains a ladder of datasets whose quality is known.

use datapalate_records::calibration::{Calibration, Check, Rung};
use datapalate_records::{Error, Slices};
use datapalate_stats::{Difference, Ranking, RankingSummary, separation};
use datapalate_tasks::{GROUPS, Protocol, Reference, Row, Split, corrupt, rng};

use crate::noise::remember_noise;
use crate::{Arm, Bench, Measured, seeds};

const LEAST_SEPARATION: f64 = 5.0;
const GATE_SEEDS: usize = 5;
const CEILING: f64 = 95.0;
const MOST_GAP_CLOSED: f64 = 2.0 / 3.0;
/// The share of rows spoilt in a task's `degraded` rung.
const DEGRADED: f64 = 0.5;
const LEAST_SPEARMAN: f64 = 0.8;

const PLANTED: [&str; GROUPS] = ["planted-1", "planted-2", "planted-3", "planted-4", "planted-5"];

/// Draws a rung's rows for a seed.
pub type Rows<'a> = Box<dyn Fn(u64) -> Result<Vec<Row>, Error> + 'a>;

pub struct Options<'a> {
    pub seed: u64,
    pub seeds: usize,
    /// All of them, if empty.
    pub rungs: &'a [String],
    /// Simple ways of choosing rows, by name. None should come near the expert.
    pub baselines: Vec<(&'static str, Rows<'a>)>,
    /// Ways that are not simple, and may.
    pub methods: Vec<(&'static str, Rows<'a>)>,
    /// Stands in for the pool, in a task without labels.
    pub data: Option<&'a [Row]>,
}

/// How to draw a rung's rows for a seed. The untrained model has none.
struct Step<'a> {
    name: &'static str,
    is_simple_baseline: bool,
    rows: Rows<'a>,
}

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
        Some(data) => task.draws().random_of(data, seed).into_iter().cloned().collect(),
        None => task.reference(Reference::Random, seed),
    };
    let constant = move |seed| -> Vec<Row> {
        random(seed).iter().map(|row| kind.with_constant_answer(row)).collect()
    };
    let spoilt = move |share: f64| -> Rows {
        Box::new(move |seed| {
            Ok(corrupt(kind, &random(seed), pool, share, &mut rng("degraded", &[seed])).0)
        })
    };
    let known = |reference| -> Rows { Box::new(move |seed| Ok(task.reference(reference, seed))) };

    let mut steps = Vec::new();
    let mut add = |name, is_simple_baseline, rows: Rows<'a>| {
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
    for (name, rows) in &options.baselines {
        add(name, true, Box::new(rows));
    }
    for (name, rows) in &options.methods {
        add(name, false, Box::new(rows));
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
    let groups: Vec<&Rung> =
        rungs.iter().filter(|rung| PLANTED.contains(&rung.name.as_str())).collect();
    if groups.len() < GROUPS {
        return Ok(None);
    }
    let ranking =
        |seed| Ranking::new(&Vec::from_iter(groups.iter().map(|group| group.scores[seed])), None);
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

    let arm = |step: &Step| {
        let dataset = |seed| Ok::<_, Error>(bench.checker.dataset((step.rows)(seed)?)?);
        let arm = match step.name {
            "base" => Arm::base(),
            name => Arm::drawn(name, seeds(options.seed, options.seeds), dataset)?,
        };
        Ok(arm.on(&[Split::Target]))
    };
    let arms = steps.iter().map(arm).collect::<Result<_, Error>>()?;
    let (slice, mut rungs) = (Slices::new(&bench.task).on(Split::Target)?, Vec::new());
    let measured = bench.measure(arms)?;
    for measured in &measured {
        let (Measured { arm, trials }, score) = (measured, slice.score(&measured.trials)?);
        rungs.push(Rung {
            name: arm.name.clone(),
            scores: slice.scores(trials)?,
            mean: score.estimate.score,
            low: score.estimate.low,
            high: score.estimate.high,
            cut_rows: arm.cut_rows(),
            soft: score.soft,
            gap_closed: None,
            checkpoints: measured.checkpoints(),
        });
    }

    let place = |name| rungs.iter().position(|rung| rung.name == name);
    let (top, ends) = (place(upper).map(|top| rungs[top].mean), place(upper).zip(place(lower)));
    let gap = ends
        .map(|(top, bottom)| slice.difference(&measured[top].trials, &measured[bottom].trials, 1))
        .transpose()?;
    let separation = ends.and_then(|(top, bottom)| {
        separation(&rungs[top].scores, &rungs[bottom].scores, slice.rows().len())
    });
    if let (Some(top), Some(gap)) =
        (top, gap.as_ref().map(|gap| gap.difference).filter(|gap| *gap > 0.0))
    {
        let is_between = |name: &str| options.methods.iter().any(|(method, _)| *method == name);
        for (rung, _) in rungs
            .iter_mut()
            .zip(&steps)
            .filter(|(_, step)| step.is_simple_baseline || is_between(step.name))
        {
            rung.gap_closed = Some(1.0 - (top - rung.mean) / gap);
        }
    }

    let between = rungs.iter().zip(&steps).filter(|(_, step)| step.is_simple_baseline);
    let closed: Vec<f64> = between.clone().filter_map(|(rung, _)| rung.gap_closed).collect();
    let mut checks = vec![
        Check {
            rule: "separation is 5 or more".into(),
            holds: separation.map(|found| found >= LEAST_SEPARATION),
        },
        Check {
            rule: "the gap's interval is above zero".into(),
            holds: gap.as_ref().and_then(|gap| Some(gap.low? > 0.0)),
        },
        Check { rule: "the upper rung is under 95".into(), holds: top.map(|top| top < CEILING) },
    ];
    if baselines > 0 {
        let holds = closed.iter().all(|share| *share <= MOST_GAP_CLOSED);
        let rule = "no simple baseline closes more than two thirds of the gap";
        checks.push(Check {
            rule: rule.into(),
            holds: (!holds || closed.len() == baselines).then_some(holds),
        });
    }
    let of_ends = ends.map(|(top, bottom)| [rungs[top].scores.as_slice(), &rungs[bottom].scores]);
    let between = Vec::from_iter(between.map(|(rung, _)| rung.scores.as_slice()));
    let noise = of_ends.map(|both| remember_noise(bench, both, &between)).transpose()?.flatten();
    let planted = planted(&rungs)?;
    if names.contains(&PLANTED[0]) {
        let spearman = |found: &RankingSummary| {
            found.spearman.is_some_and(|spearman| spearman.mean >= LEAST_SPEARMAN - 1e-9)
        };
        let rule = "the planted groups come out in order, with a mean Spearman of 0.8 or more";
        checks.push(Check { rule: rule.into(), holds: planted.as_ref().map(spearman) });
    }
    Ok(Calibration {
        noise,
        planted,
        conditions: bench.conditions.clone(),
        seed: options.seed,
        seeds: options.seeds,
        items: slice.rows().len(),
        rungs,
        upper: upper.into(),
        lower: lower.into(),
        separation,
        detectable: gap.as_ref().filter(|gap| gap.covers_seeds).map(Difference::detectable),
        gap,
        saturated: top.map(|top| top >= CEILING),
        passes: separation.is_some() && checks.iter().all(|check| check.holds != Some(false)),
        complete: options.seeds >= GATE_SEEDS && checks.iter().all(|check| check.holds.is_some()),
        checks,
    })
}
