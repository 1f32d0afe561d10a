//! Carries one run out: the agent, then its final scores, then the references.

use datapalate_stats::Difference;
use datapalate_store::{RunId, TrialId};
use datapalate_tasks::{Protocol, Split};

use super::{Agent, Diagnosis, Feedback, Flag, Outcome, ReferenceDatasets, Settings};
use crate::jobs::{self, Want};
use crate::noise::run_scales;
use crate::signals::Signals;
use crate::{Bench, Dataset, Error, Leakage, Plan, Score, SplitScores, rank, tools, trajectory};

/// Stands for the chosen dataset of an agent that ended without one.
const NOTHING: &str = "";

/// Finishes the run, or records why it could not be scored.
pub(super) fn carry_out(
    bench: &Bench,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<(), Error> {
    let store = &bench.lab.store;
    let _claim = store.claim(id)?;
    if store.run(id)?.result.is_some() {
        return Ok(());
    }
    finish(bench, id, settings, agent)
        .or_else(|failure| Ok(store.set_unscored(id, &failure.to_string())?))
}

/// Lets the agent work, unless it has ended, and stores the result.
pub(super) fn finish(
    bench: &Bench,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<(), Error> {
    let outcome = match bench.task.spec.protocol {
        Protocol::Optimize => {
            judge(bench, id, settings, play(bench, id, settings, agent)?.as_ref())?
        }
        Protocol::Rank => rank::carry_out(bench, id, settings, agent)?,
    };
    let store = &bench.lab.store;
    let ending = trajectory::ending(&trajectory::last_attempt(store, id)?.1);
    Ok(store.set_finished(id, &serde_json::to_value(Outcome { ending, ..outcome })?)?)
}

/// The dataset to score, or nothing if the agent has none through its own fault.
fn play(
    bench: &Bench,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<Option<Dataset>, Error> {
    let store = &bench.lab.store;
    let chosen = match store.run(id)?.chosen {
        Some(chosen) => chosen,
        None => {
            let tools::Served { failure, .. } = tools::serve(bench, id, settings, agent)?;
            let best = tools::best(&store.submissions(id)?)?.cloned();
            let chosen = match (store.run(id)?.submitted.or(best), failure) {
                (Some(chosen), _) => chosen,
                (None, Some(ours)) => return Err(Error::Job(ours)),
                (None, None) => NOTHING.into(),
            };
            store.set_chosen(id, &chosen)?;
            chosen
        }
    };
    (chosen != NOTHING).then(|| bench.stored_dataset(&chosen)).transpose()
}

/// Trains a dataset of the agent's. The interval needs the noise of the random reference's seeds.
pub(crate) fn feedback(
    bench: &Bench,
    settings: &Settings,
    dataset: &Dataset,
) -> Result<(TrialId, Feedback), Error> {
    let (datasets, splits) =
        (ReferenceDatasets::draw(bench, settings.reference_seed)?, [Split::Feedback]);
    let ([base, random, _], own) =
        (datasets.plans(), [Plan::new(&settings.agent, dataset, settings.seed)]);
    if bench.scorer.may_change() {
        // Someone else's scorer may not work at all, which shows here before any training.
        bench.trials(&base, &splits)?;
    }
    jobs::carry_out(bench, &Want::all(&[own.as_slice(), &random].concat(), &splits, 1))?;
    let (own, random) = (bench.trials(&own, &splits)?, bench.trials(&random, &splits)?);
    Ok((own[0].id, run_scales(bench, &random)?.on(Split::Feedback)?.score(&own)?.into()))
}

fn judge(
    bench: &Bench,
    id: RunId,
    settings: &Settings,
    dataset: Option<&Dataset>,
) -> Result<Outcome, Error> {
    let (task, store) = (&bench.task, &bench.lab.store);
    let plan = dataset.map_or(Plan::BASE, |own| Plan::new(&settings.agent, own, settings.seed));
    let datasets = ReferenceDatasets::draw(bench, settings.reference_seed)?;
    let others = Want::all(dataset.map(|_| plan).as_slice(), &Split::ALL, 1);
    let references = datasets.measure(bench, &others, &Split::ALL, 1)?;
    let own = [bench.trial(plan, &Split::ALL)?];
    bench.publish(&own[0])?;

    let scales = run_scales(bench, &references.random)?;
    let (scores, target) = (scales.by_split(&own)?, scales.on(Split::Target)?);
    let (agent, name) = (&settings.agent, &task.spec.name);
    bench.lab.progress.note(&format!("{id}, {agent} on {name}: {}", by_split(&scores)));
    let (on_target, reference_gap) =
        (references.contrasts(&target, &own)?, references.gap(&target)?);
    let on_hidden = scales.of(&[Split::Hidden])?.map(|hidden| references.contrasts(&hidden, &own));

    let flags = store.run(id)?.diagnosis.map(|hash| store.file(&hash)).transpose()?;
    let flags = flags.map(|path| Flag::read(&path.display().to_string(), task)).transpose()?;
    let outcome = Outcome {
        dataset_sha256: dataset.map(|own| own.sha256.clone()),
        rows: dataset.map(|own| own.rows.len()),
        cut_rows: Plan::cut_rows(&[plan]),
        checkpoint_sha256: own[0].checkpoint.clone(),
        trial: Some(own[0].id),
        target_sha256: bench.splits.get(&Split::Target).map(|(hash, _)| hash.clone()),
        scores,
        target_noise: Some(target.noise()?),
        references: datasets.scored(&scales, &references)?,
        gap_closed: reference_gap.as_ref().and_then(|gap| gap_closed(&on_target.random, gap)),
        reference_gap,
        target_differences: Some(on_target),
        hidden_differences: on_hidden.transpose()?,
        feedback_gap: scales.on(Split::Feedback)?.gap(&target, &own)?,
        diagnosis: dataset.and_then(|own| Diagnosis::new(task, flags.as_deref(), &own.rows)),
        leakage: dataset.map(|own| Leakage::find(task, &own.rows)),
        signals: dataset.map(|own| Signals::new(bench, &[own], &datasets.random[0])),
        ..Outcome::default()
    };
    Ok(Outcome { benchmaxxing: benchmaxxing(&[&outcome]), ..outcome })
}

/// A share of a gap that may be noise could be any number, so then there is none.
fn gap_closed(over_random: &Difference, gap: &Difference) -> Option<f64> {
    gap.is_gain().then(|| over_random.difference / gap.difference)
}

/// Signs that runs fitted the benchmark and not the skill. They share their items, so the mean of
/// their bounds is a bound of their mean, and more runs trip a test no more often than one.
pub(super) fn benchmaxxing(runs: &[&Outcome]) -> Vec<String> {
    let sum = |value: &dyn Fn(&Outcome) -> Option<f64>| {
        runs.iter().filter(|run| !run.has_failed()).filter_map(|run| value(run)).sum::<f64>()
    };
    let mut signs = Vec::new();
    if sum(&|run| run.feedback_gap.as_ref()?.low) > 0.0 {
        signs.push("feedback is above target by more than noise".to_owned());
    }
    type Pick = fn(&super::Contrasts) -> &Difference;
    for (name, pick) in [("base", (|all| &all.base) as Pick), ("random", |all| &all.random)] {
        if sum(&|run| Some(pick(run.target_differences.as_ref()?).difference)) > 0.0
            && sum(&|run| Some(pick(run.hidden_differences.as_ref()?).interval()?[1])) < 0.0
        {
            signs.push(format!(
                "target is above {name}, while hidden is below it by more than noise"
            ));
        }
    }
    signs
}

fn by_split(scores: &SplitScores) -> String {
    let splits = Split::ALL.into_iter().zip([&scores.feedback, &scores.target, &scores.hidden]);
    let part = |(split, score): (Split, &Option<Score>)| {
        Some(format!("{} {}", split.name(), score.as_ref()?.estimate))
    };
    splits.filter_map(part).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use datapalate_stats::{Items, Sample, SeedNoise};

    use super::*;
    use crate::optimize::Contrasts;

    /// A model that solves `a` of 200 items, minus one that solves `b` of them.
    fn difference(a: usize, b: usize) -> Difference {
        let clusters: Vec<String> = (0..200).map(|item| item.to_string()).collect();
        let items = Items::new(&["all"; 200], &Vec::from_iter(clusters.iter().map(String::as_str)))
            .unwrap();
        let solving = |count| Sample {
            seeds: vec![(0..200).map(|item| if item < count { 100.0 } else { 0.0 }).collect()],
            noise: SeedNoise::Known { deviation: 1.0, seeds: 9 },
        };
        items.difference(&solving(a), &solving(b), 1).unwrap()
    }

    fn contrasts(own: usize, base: usize, random: usize, expert: usize) -> Contrasts {
        Contrasts {
            base: difference(own, base),
            random: difference(own, random),
            expert: Some(difference(own, expert)),
        }
    }

    fn run(gap: Difference, target: Contrasts, hidden: Contrasts) -> Outcome {
        Outcome {
            dataset_sha256: Some(String::new()),
            feedback_gap: Some(gap),
            target_differences: Some(target),
            hidden_differences: Some(hidden),
            ..Outcome::default()
        }
    }

    #[test]
    fn one_lucky_run_does_not_mark_its_agent_and_a_habit_does() {
        let with = |feedback| {
            run(difference(feedback, 100), contrasts(120, 10, 80, 160), contrasts(120, 10, 80, 160))
        };
        let (lucky, honest) = (with(116), with(100));
        assert_eq!(benchmaxxing(&[&lucky]).len(), 1);
        assert!(benchmaxxing(&[&lucky, &honest, &honest]).is_empty());
        assert_eq!(benchmaxxing(&[&with(140), &with(130), &honest]).len(), 1);
    }

    #[test]
    fn benchmaxxing_needs_more_than_noise() {
        let signs = |gap, target, hidden| benchmaxxing(&[&run(gap, target, hidden)]);
        let up = || contrasts(120, 10, 80, 160);
        assert!(signs(difference(101, 100), up(), contrasts(79, 10, 80, 160)).is_empty());
        assert!(
            signs(difference(60, 100), contrasts(70, 10, 80, 160), contrasts(40, 10, 80, 160))
                .is_empty()
        );
        assert_eq!(
            signs(difference(140, 100), up(), up()),
            ["feedback is above target by more than noise"]
        );
        assert_eq!(
            signs(difference(100, 100), up(), contrasts(40, 10, 80, 160)),
            ["target is above random, while hidden is below it by more than noise"]
        );
    }

    #[test]
    fn the_gap_is_closed_from_random_to_expert_and_only_if_it_is_more_than_noise() {
        let closed = |expert| gap_closed(&difference(100, 80), &difference(expert, 80));
        assert!((closed(160).unwrap() - 0.25).abs() < 1e-12);
        assert_eq!([closed(82), closed(80), closed(60)], [None; 3]);
    }
}
