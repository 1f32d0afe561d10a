//! Trains each group of a frozen selection, and says how good the ranking was.

use datapalate_stats::{Difference, Estimate, Ranking, spearman_ceiling};
use datapalate_store::RunId;
use datapalate_tasks::{GROUPS, Split};
use serde::{Deserialize, Serialize};

use super::coverage::Variety;
use super::{Answer, Coverage, Frozen, group};
use crate::jobs::Want;
use crate::noise::run_scales;
use crate::optimize::{self, ReferenceDatasets, ReferenceTrials, Settings};
use crate::scores::{Scale, pairs};
use crate::signals::Signals;
use crate::{Bench, Dataset, Error, Leakage, NoiseSource, Plan, Quota, Trial, seeds};

/// No agent sees feedback under this protocol, so that split is not scored.
const SCORED: [Split; 2] = [Split::Target, Split::Hidden];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// Empty if the run failed. It then has the base model's score, and a Spearman of −1.
    pub groups: Vec<Group>,
    #[serde(flatten)]
    pub ranking: Ranking,
    pub gain_low: Option<f64>,
    pub gain_high: Option<f64>,
    pub attempts: usize,
    /// Why attempts failed.
    pub faults: Vec<String>,
    /// Of the assignment in the published layout, which the store has.
    pub assignment_sha256: Option<String>,
    pub method: Option<String>,
    /// Each group minus the next, corrected for their number.
    pub neighbours: Vec<Neighbours>,
    /// What an oracle's order would reach on average, given this noise.
    pub spearman_ceiling: Option<f64>,
    /// The order is right only because its lower groups are worse than random.
    pub carried_by_bad_groups: bool,
    /// Of all the groups together.
    pub coverage: Option<Coverage>,
    /// The mean absolute error of the predicted scores.
    pub prediction_error: Option<f64>,
    pub train_seeds: usize,
    /// One under greedy decoding, where a repeat would give the same.
    pub eval_repeats: usize,
    pub items: usize,
    pub seed_noise: NoiseSource,
    pub cost: Cost,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub group: usize,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// One for each training seed.
    pub scores: Vec<f64>,
    pub soft: Estimate,
    pub predicted: Option<f64>,
    /// Not corrected for the number of groups.
    pub over_random: Difference,
    pub dataset_sha256: String,
    pub rows: usize,
    pub tokens: usize,
    pub supervised_tokens: usize,
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Neighbours {
    pub a: usize,
    pub b: usize,
    #[serde(flatten)]
    pub difference: Difference,
}

/// Training and evaluation are the groups', whenever they were done, and not the references'.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    pub selection_seconds: f64,
    pub training_seconds: f64,
    pub evaluation_seconds: f64,
}

/// The random reference's trials, and the scale that everything is measured on.
struct Yardstick<'a> {
    bench: &'a Bench<'a>,
    scale: Scale<'a>,
    random: &'a [Trial],
}

fn trials(
    bench: &Bench,
    plans: &[Plan],
    splits: &[Split],
    repeats: usize,
) -> Result<Vec<Trial>, Error> {
    plans.iter().map(|plan| bench.repeated(*plan, splits, repeats)).collect()
}

pub(super) fn judge(
    bench: &Bench,
    id: RunId,
    settings: &Settings,
    frozen: Frozen,
) -> Result<optimize::Outcome, Error> {
    let (task, store, terms) = (&bench.task, &bench.lab.store, &settings.terms);
    let samples =
        task.kind.generates(&task.spec.scoring) && task.spec.recipe.decoding.temperature > 0.0;
    let (train_seeds, repeats) =
        (terms.train_seeds.unwrap_or(1), terms.eval_repeats.filter(|_| samples).unwrap_or(1));

    let mut groups = Vec::new();
    for (rows, number) in frozen.answer.iter().flat_map(|answer| &answer.assignment.groups).zip(1..)
    {
        let splits: &[Split] = if number == 1 { &SCORED } else { &[Split::Target] };
        groups.push((
            format!("group {number}"),
            group(bench, rows.iter().map(|row| &task.rows.pool[*row]))?,
            splits,
        ));
    }
    let plans = |name, dataset| {
        Vec::from_iter(seeds(settings.seed, train_seeds).map(|seed| Plan::new(name, dataset, seed)))
    };
    let datasets = ReferenceDatasets::draw(bench, settings.reference_seed)?;
    let own = groups
        .iter()
        .flat_map(|(name, dataset, splits)| Want::all(&plans(name, dataset), splits, repeats));
    let references = datasets.measure(bench, &Vec::from_iter(own), &SCORED, repeats)?;
    let ReferenceTrials { base, random, .. } = &references;
    let scales = run_scales(bench, random)?;
    let yardstick = Yardstick { bench, scale: scales.on(Split::Target)?, random };
    let scale = &yardstick.scale;

    let mut trained: Vec<(&Dataset, Vec<Trial>)> = Vec::new();
    for (name, dataset, splits) in &groups {
        let own = trials(bench, &plans(name, dataset), splits, repeats)?;
        bench.lab.progress.note(&format!("{id}, {name}: {:.1}", scale.score(&own)?.estimate.score));
        trained.push((dataset, own));
    }
    let top = trained.first().map_or(base.as_slice(), |(_, trials)| trials);
    bench.publish(&top[0])?;
    let (contrasts, noise) = (references.contrasts(scale, top)?, scale.noise()?);
    let mean = |trials: &[Trial]| Ok::<_, Error>(Some(scale.score(trials)?.estimate.score));
    let selection_seconds = store.spent(id)?.get(Quota::Seconds.name()).copied().unwrap_or(0.0);
    let failed = Outcome {
        groups: Vec::new(),
        ranking: Ranking::failed(GROUPS, mean(base)?, mean(random)?)?,
        gain_low: contrasts.random.low,
        gain_high: contrasts.random.high,
        attempts: frozen.attempts,
        faults: frozen.faults,
        assignment_sha256: None,
        method: None,
        neighbours: Vec::new(),
        spearman_ceiling: None,
        carried_by_bad_groups: false,
        coverage: None,
        prediction_error: None,
        train_seeds,
        eval_repeats: repeats,
        items: scale.rows().len(),
        seed_noise: NoiseSource::of(noise, train_seeds),
        cost: Cost { selection_seconds, ..Cost::default() },
    };
    let rank = match frozen.answer {
        Some(answer) => yardstick.ranked(answer, &trained, failed)?,
        None => failed,
    };

    let selections: Vec<&Dataset> = trained.iter().map(|(dataset, _)| *dataset).collect();
    let dataset = selections.first();
    Ok(optimize::Outcome {
        dataset_sha256: dataset.map(|dataset| dataset.sha256.clone()),
        rows: dataset.map(|dataset| dataset.rows.len()),
        cut_rows: selections.iter().map(|own| own.cut_rows).max().unwrap_or(0),
        checkpoint_sha256: top[0].checkpoint.clone(),
        trial: Some(top[0].id),
        target_sha256: bench.splits.get(&Split::Target).map(|(hash, _)| hash.clone()),
        scores: scales.by_split(top)?,
        target_noise: Some(noise),
        references: datasets.scored(&scales, &references)?,
        target_differences: Some(contrasts),
        reference_gap: references.gap(scale)?,
        leakage: dataset.map(|dataset| Leakage::find(task, &dataset.rows)),
        signals: (!selections.is_empty())
            .then(|| Signals::new(bench, &selections, &datasets.random[0])),
        rank: Some(rank),
        ..optimize::Outcome::default()
    })
}

impl Yardstick<'_> {
    /// Fills in all that needs groups. `rest` has what does not.
    fn ranked(
        &self,
        answer: Answer,
        trained: &[(&Dataset, Vec<Trial>)],
        mut rest: Outcome,
    ) -> Result<Outcome, Error> {
        let (Self { bench, scale, random, .. }, Answer { assignment, method }) = (self, answer);
        let (store, pool) = (&bench.lab.store, &bench.task.rows.pool);
        let (variety, mut groups) = (Variety::of(bench.task.kind, pool), Vec::new());
        for (place, (dataset, own)) in trained.iter().enumerate() {
            let score = scale.score(own)?;
            groups.push(Group {
                group: place + 1,
                estimate: score.estimate,
                scores: scale.scores(own)?,
                soft: score.soft,
                predicted: assignment.predicted.as_ref().map(|all| all[place]),
                over_random: scale.difference(own, random, 1)?,
                dataset_sha256: dataset.sha256.clone(),
                rows: dataset.rows.len(),
                tokens: dataset.tokens(),
                supervised_tokens: dataset.supervised_tokens(),
                coverage: variety.coverage(&assignment.groups[place]),
            });
            for trial in own {
                let (training, evaluation) = store
                    .seconds(trial.id, &bench.items_key(Split::Target, 0).unwrap_or_default())?;
                rest.cost.training_seconds += training;
                rest.cost.evaluation_seconds += evaluation;
            }
        }

        let between =
            |a: usize, b: usize| scale.difference(&trained[a].1, &trained[b].1, GROUPS - 1);
        let neighbours =
            (1..GROUPS).map(|b| Ok(Neighbours { a: b, b: b + 1, difference: between(b - 1, b)? }));
        // A difference has the variance of two groups, less what they share through the items.
        let (mut variance, all) = (0.0, pairs(GROUPS));
        for (a, b) in &all {
            let found = between(*a, *b)?;
            variance += (found.item_variance + found.seed_variance) / 2.0 / all.len() as f64;
        }
        let scores: Vec<f64> = groups.iter().map(|own| own.estimate.score).collect();
        let ranking = Ranking::new(&scores, Some(scale.score(random)?.estimate.score))?;
        let errors = groups
            .iter()
            .map(|own| Some((own.predicted? - own.estimate.score).abs() / GROUPS as f64));
        Ok(Outcome {
            assignment_sha256: Some(store.put_file(assignment.csv(pool).as_bytes())?),
            method: Some(method),
            neighbours: neighbours.collect::<Result<_, Error>>()?,
            spearman_ceiling: groups[0]
                .estimate
                .covers_seeds
                .then(|| spearman_ceiling(&scores, variance.sqrt()))
                .transpose()?,
            carried_by_bad_groups: ranking.spearman.is_some_and(|spearman| spearman > 0.0)
                && !groups[0].over_random.is_gain()
                && groups[GROUPS / 2..].iter().any(|own| own.over_random.is_loss()),
            coverage: Some(variety.coverage(&assignment.groups.concat())),
            prediction_error: errors.sum(),
            ranking,
            groups,
            ..rest
        })
    }
}
