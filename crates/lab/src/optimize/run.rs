//! Carries one run out: the agent, then its final scores, then the references.

use datapalate_stats::Difference;
use datapalate_store::RunId;
use datapalate_tasks::{Protocol, Split, Task};

use super::{Agent, Contrasts, Diagnosis, Flag, Outcome, Reference, References, Settings};
use crate::jobs::{self, Want};
use crate::scores::Scale;
use crate::signals::Signals;
use crate::trajectory::{self, Ending};
use crate::{Bench, Dataset, Error, Leakage, Plan, Score, SplitScores, Trial, rank, seeds, tools};

/// The datasets behind a study's references.
pub(crate) struct ReferenceDatasets {
    seed: u64,
    pub random: Vec<Dataset>,
    pub expert: Option<Dataset>,
}

impl ReferenceDatasets {
    pub fn draw(bench: &Bench, seed: u64) -> Result<Self, Error> {
        let task = &bench.task;
        let random =
            seeds(seed, task.spec.budget.random_references).map(|seed| match task.spec.protocol {
                Protocol::Optimize => {
                    bench.checker.dataset(task.reference(datapalate_tasks::Reference::Random, seed))
                }
                Protocol::Rank => rank::group(bench, task.random(seed)),
            });
        Ok(Self {
            seed,
            random: random.collect::<Result<_, _>>()?,
            expert: bench.reference(datapalate_tasks::Reference::Expert, seed)?,
        })
    }

    /// For base, random and expert.
    pub fn plans(&self) -> [Vec<Plan<'_>>; 3] {
        let random = self.random.iter().zip(seeds(self.seed, self.random.len()));
        [
            vec![Plan::BASE],
            random.map(|(dataset, seed)| Plan::new("random reference", dataset, seed)).collect(),
            self.expert
                .iter()
                .map(|dataset| Plan::new("expert reference", dataset, self.seed))
                .collect(),
        ]
    }
}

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
    let outcome = match bench.task.spec.protocol {
        Protocol::Optimize => {
            play(bench, id, settings, agent).and_then(|chosen| judge(bench, id, settings, &chosen))
        }
        Protocol::Rank => rank::carry_out(bench, id, settings, agent),
    };
    match outcome {
        Ok(outcome) => {
            let ending = trajectory::ending(&trajectory::last_attempt(store, id)?.1);
            store.set_finished(id, &serde_json::to_value(Outcome { ending, ..outcome })?)?;
        }
        Err(failure) => store.set_unscored(id, &failure.to_string())?,
    }
    Ok(())
}

/// Lets the agent work, unless it has ended, and returns the dataset to score.
fn play(
    bench: &Bench,
    id: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<Dataset, Error> {
    let store = &bench.lab.store;
    if let Some(chosen) = store.run(id)?.chosen {
        return bench.stored_dataset(&chosen);
    }
    let tools::Served { ending, failure } = tools::serve(bench, id, settings, agent)?;
    let chosen = store.run(id)?.submitted.or(tools::best(&store.submissions(id)?)?.cloned());
    let idle = "it ended without training or submitting a dataset";
    let chosen = chosen.ok_or_else(|| match (failure, ending) {
        (Some(failure), _) => Error::Job(failure),
        (None, Ending::Finished) => Error::Agent(idle.into()),
        (None, ending) => Error::Agent(format!("{idle}: {ending}")),
    })?;
    store.set_chosen(id, &chosen)?;
    bench.stored_dataset(&chosen)
}

fn judge(
    bench: &Bench,
    id: RunId,
    settings: &Settings,
    dataset: &Dataset,
) -> Result<Outcome, Error> {
    let (task, store) = (&bench.task, &bench.lab.store);
    let plan = Plan::new(&settings.agent, dataset, settings.seed);
    let datasets = ReferenceDatasets::draw(bench, settings.reference_seed)?;
    jobs::carry_out(
        bench,
        &Want::all(&[vec![plan], datasets.plans().concat()].concat(), &Split::ALL, 1),
    )?;
    let own = [bench.trial(plan, &Split::ALL)?];
    let scores = SplitScores::new(task, &own)?;
    bench.lab.progress.note(&format!(
        "{id}, {} on {}: {}",
        settings.agent,
        task.spec.name,
        in_brief(&scores)
    ));

    let [base, random, expert] = datasets.plans().map(|plans| bench.trials(&plans, &Split::ALL));
    let (base, random, expert) = (base?, random?, expert?);
    let contrasts = |split| {
        let Some(scale) = Scale::of_split(task, split)? else { return Ok::<_, Error>(None) };
        let against = |trials: &[Trial]| scale.difference(&own, trials, 1);
        let expert = (!expert.is_empty()).then(|| against(&expert)).transpose()?;
        Ok(Some(Contrasts { base: against(&base)?, random: against(&random)?, expert }))
    };
    let (on_target, on_hidden) = (contrasts(Split::Target)?, contrasts(Split::Hidden)?);
    let (feedback, target) =
        (Scale::new(task, &[Split::Feedback])?, Scale::new(task, &[Split::Target])?);
    let feedback_gap = feedback.gap(&target, &own)?;
    let reference_gap =
        (!expert.is_empty()).then(|| target.difference(&expert, &random, 1)).transpose()?;

    let flags = store.run(id)?.diagnosis.map(|hash| store.file(&hash)).transpose()?;
    let flags = flags.map(|path| Flag::read(&path.display().to_string(), task)).transpose()?;
    Ok(Outcome {
        dataset_sha256: Some(dataset.sha256.clone()),
        rows: Some(dataset.rows.len()),
        checkpoint_sha256: own[0].checkpoint.clone(),
        trial: Some(own[0].id),
        target_sha256: bench.splits.get(&Split::Target).map(|(hash, _)| hash.clone()),
        scores,
        references: References {
            base: reference(task, None, &base)?,
            random: reference(task, datasets.random.first(), &random)?,
            expert: reference(task, datasets.expert.as_ref(), &expert)?,
        },
        gap_closed: on_target
            .as_ref()
            .zip(reference_gap.as_ref())
            .and_then(|(own, gap)| gap_closed(&own.random, gap)),
        reference_gap,
        benchmaxxing: benchmaxxing(feedback_gap.as_ref(), on_target.as_ref(), on_hidden.as_ref()),
        target_differences: on_target,
        hidden_differences: on_hidden,
        feedback_gap,
        diagnosis: Diagnosis::new(task, flags.as_deref(), &dataset.rows),
        leakage: Some(Leakage::find(task, &dataset.rows)),
        signals: Some(Signals::new(bench, &[dataset], &datasets.random[0])),
        ..Outcome::default()
    })
}

pub(crate) fn reference(
    task: &Task,
    dataset: Option<&Dataset>,
    trials: &[Trial],
) -> Result<Option<Reference>, Error> {
    let scores = (!trials.is_empty()).then(|| SplitScores::new(task, trials)).transpose()?;
    let rows = dataset.map_or(0, |dataset| dataset.rows.len());
    Ok(scores.map(|scores| Reference { rows, trials: trials.len(), scores }))
}

/// A share of a gap that may be noise could be any number, so then there is none.
fn gap_closed(over_random: &Difference, gap: &Difference) -> Option<f64> {
    (gap.low > 0.0).then(|| over_random.difference / gap.difference)
}

fn benchmaxxing(
    feedback_gap: Option<&Difference>,
    target: Option<&Contrasts>,
    hidden: Option<&Contrasts>,
) -> Vec<String> {
    let mut signs = Vec::new();
    if feedback_gap.is_some_and(|gap| gap.low > 0.0) {
        signs.push("feedback is above target by more than noise".to_owned());
    }
    if let (Some(target), Some(hidden)) = (target, hidden) {
        for (name, on_target, on_hidden) in
            [("base", &target.base, &hidden.base), ("random", &target.random, &hidden.random)]
        {
            if on_target.difference > 0.0 && on_hidden.high < 0.0 {
                signs.push(format!(
                    "target is above {name}, while hidden is below it by more than the items' noise"
                ));
            }
        }
    }
    signs
}

fn in_brief(scores: &SplitScores) -> String {
    let splits = Split::ALL.into_iter().zip([&scores.feedback, &scores.target, &scores.hidden]);
    let part = |(split, score): (Split, &Option<Score>)| {
        let estimate = &score.as_ref()?.estimate;
        Some(format!(
            "{} {:.1} [{:.1}, {:.1}]",
            split.name(),
            estimate.score,
            estimate.low,
            estimate.high
        ))
    };
    splits.filter_map(part).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use datapalate_stats::{Items, Sample, SeedNoise};

    use super::*;

    /// A model that solves `a` of 200 items, minus one that solves `b` of them.
    fn difference(a: usize, b: usize) -> Difference {
        let clusters: Vec<String> = (0..200).map(|item| item.to_string()).collect();
        let items = Items::new(&["all"; 200], &Vec::from_iter(clusters.iter().map(String::as_str)))
            .unwrap();
        let solving = |count| Sample {
            seeds: vec![(0..200).map(|item| if item < count { 100.0 } else { 0.0 }).collect()],
            noise: SeedNoise::Measured,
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

    #[test]
    fn benchmaxxing_needs_more_than_noise() {
        let signs = |gap, target, hidden| benchmaxxing(Some(&gap), Some(&target), Some(&hidden));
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
            ["target is above random, while hidden is below it by more than the items' noise"]
        );
    }

    #[test]
    fn the_gap_is_closed_from_random_to_expert_and_only_if_it_is_more_than_noise() {
        let closed = |expert| gap_closed(&difference(100, 80), &difference(expert, 80));
        assert!((closed(160).unwrap() - 0.25).abs() < 1e-12);
        assert_eq!([closed(82), closed(80), closed(60)], [None; 3]);
    }
}
