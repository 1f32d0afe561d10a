//! Trains each group of a frozen selection, and says how good the ranking was.

use datapalate_lab::{Arm, Bench, Measured, seeds};
use datapalate_records::rank::{self, Cost, Group, Neighbours};
use datapalate_records::{Error, NoiseSource, Outcome, Quota, Settings, Slice, Slices, pairs};
use datapalate_stats::{Ranking, spearman_ceiling};
use datapalate_store::RunId;
use datapalate_tasks::{GROUPS, Split};

use super::Frozen;
use super::coverage::PoolTraits;
use crate::Arena;
use crate::assignment::answer::Answer;
use crate::references::{Field, group};

/// No agent sees feedback under this protocol, so that split is not scored.
const SCORED: [Split; 2] = [Split::Target, Split::Hidden];

pub(super) fn judge(
    arena: &Arena,
    id: RunId,
    settings: &Settings,
    Frozen { answer, attempts, faults }: Frozen,
) -> Result<Outcome, Error> {
    let (bench, task, overrides) = (&arena.bench, &arena.bench.task, &settings.overrides);
    let samples = task.kind.info().generates(&task.spec.scoring)
        && task.spec.recipe.decoding.temperature > 0.0;
    let train_seeds = overrides.train_seeds.unwrap_or(1);
    let eval_repeats = overrides.eval_repeats.filter(|_| samples).unwrap_or(1);

    let mut arms = Vec::new();
    for (rows, number) in answer.iter().flat_map(|answer| &answer.assignment.groups).zip(1..) {
        let dataset = group(bench, rows.iter().map(|row| &task.rows.pool[*row]))?;
        let arm =
            Arm::fixed(&format!("group {number}"), dataset, seeds(settings.seed, train_seeds));
        arms.push(arm.on(if number == 1 { &SCORED } else { &[Split::Target] }));
    }
    let field = Field::measure(bench, settings, arms, &SCORED, eval_repeats)?;
    for Measured { arm, trials } in &field.handed_in {
        let score = Slices::new(task).on(Split::Target)?.score(trials)?.estimate.score;
        bench.lab.progress.note(&format!("{id}, {}: {score:.1}", arm.name));
    }
    let slices = bench.slices_beside(&field.random)?;
    let (outcome, target) = (field.outcome(arena, &slices)?, slices.on(Split::Target)?);

    let mean = |arm: &Measured| Ok::<_, Error>(Some(target.score(&arm.trials)?.estimate.score));
    let (gain, spent) = (field.contrasts(&target)?.random, bench.lab.store.spent(id)?);
    let selection_seconds = spent.get(Quota::Seconds.name()).copied().unwrap_or(0.0);
    let failed = rank::Outcome {
        groups: Vec::new(),
        ranking: Ranking::failed(GROUPS, mean(&field.base)?, mean(&field.random)?)?,
        gain_low: gain.low,
        gain_high: gain.high,
        attempts,
        faults,
        assignment_sha256: None,
        method: None,
        neighbours: Vec::new(),
        spearman_ceiling: None,
        carried_by_bad_groups: false,
        coverage: None,
        prediction_error: None,
        train_seeds,
        eval_repeats,
        items: target.rows().len(),
        seed_noise: NoiseSource::of(target.noise()?, train_seeds),
        cost: Cost { selection_seconds, ..Cost::default() },
    };
    let rank = match answer {
        Some(answer) => ranked(bench, &target, &field, answer, failed)?,
        None => failed,
    };
    Ok(Outcome { rank: Some(rank), ..outcome })
}

/// Fills in all that needs groups. `rest` has what does not.
fn ranked(
    bench: &Bench,
    target: &Slice,
    Field { random, handed_in, .. }: &Field,
    Answer { assignment, method }: Answer,
    mut rest: rank::Outcome,
) -> Result<rank::Outcome, Error> {
    let (store, pool) = (&bench.lab.store, &bench.task.rows.pool);
    let (traits, mut groups) = (PoolTraits::of(bench.task.kind, pool), Vec::new());
    for (place, Measured { arm, trials }) in handed_in.iter().enumerate() {
        let (score, Some(dataset)) = (target.score(trials)?, arm.datasets().next()) else {
            continue;
        };
        groups.push(Group {
            group: place + 1,
            estimate: score.estimate,
            scores: target.scores(trials)?,
            soft: score.soft,
            predicted: assignment.predicted.as_ref().map(|all| all[place]),
            over_random: target.difference(trials, &random.trials, 1)?,
            dataset_sha256: dataset.sha256.clone(),
            rows: dataset.rows.len(),
            tokens: dataset.tokens(),
            supervised_tokens: dataset.supervised_tokens(),
            coverage: traits.coverage(&assignment.groups[place]),
        });
        for trial in trials {
            let (training, evaluation) =
                store.seconds(&bench.evaluation_key(trial.id, Split::Target, 0))?;
            rest.cost.training_seconds += training;
            rest.cost.evaluation_seconds += evaluation;
        }
    }

    let between = |a: usize, b: usize| {
        target.difference(&handed_in[a].trials, &handed_in[b].trials, GROUPS - 1)
    };
    let neighbours =
        (1..GROUPS).map(|b| Ok(Neighbours { a: b, b: b + 1, difference: between(b - 1, b)? }));
    // A difference has the variance of two groups, less what they share through the items.
    let (mut variance, all) = (0.0, pairs(GROUPS));
    for (a, b) in &all {
        let found = between(*a, *b)?;
        variance += (found.item_variance + found.seed_variance) / 2.0 / all.len() as f64;
    }
    let scores: Vec<f64> = groups.iter().map(|group| group.estimate.score).collect();
    let ranking = Ranking::new(&scores, Some(target.score(&random.trials)?.estimate.score))?;
    let errors = groups
        .iter()
        .map(|group| Some((group.predicted? - group.estimate.score).abs() / GROUPS as f64));
    Ok(rank::Outcome {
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
            && groups[GROUPS / 2..].iter().any(|group| group.over_random.is_loss()),
        coverage: Some(traits.coverage(&assignment.groups.concat())),
        prediction_error: errors.sum(),
        ranking,
        groups,
        ..rest
    })
}
