//! What a run is set beside: the untrained model, random rows and the expert.

use datapalate_lab::{Arm, Bench, Measured, seeds};
use datapalate_records::{
    Contrasts, Error, Feedback, Outcome, References, Settings, Slice, Slices, TrialId,
};
use datapalate_tasks::{Dataset, Leakage, Protocol, Reference, Row, Split};

use crate::Arena;
use crate::signals::signals;

/// Rows of the pool as the dataset that they train when they are only chosen.
pub fn group<'a>(bench: &Bench, rows: impl IntoIterator<Item = &'a Row>) -> Result<Dataset, Error> {
    Ok(bench
        .checker
        .dataset(rows.into_iter().map(|row| bench.task.kind.as_chosen(row)).collect())?)
}

fn random(bench: &Bench, seed: u64) -> Result<Arm, Error> {
    let task = &bench.task;
    let dataset = |seed| match task.spec.protocol {
        Protocol::Optimize => Ok(bench.checker.dataset(task.reference(Reference::Random, seed))?),
        Protocol::Rank => group(bench, task.draws().random(seed)),
    };
    Arm::drawn("random reference", seeds(seed, task.spec.budget.random_references), dataset)
}

/// Base, random and, if the task has one, the expert. Base needs no training, so a scorer that
/// cannot work shows before any.
pub fn references(bench: &Bench, seed: u64) -> Result<Vec<Arm>, Error> {
    let mut arms = vec![Arm::base(), random(bench, seed)?];
    let expert = bench.task.reference(Reference::Expert, seed);
    if !expert.is_empty() {
        arms.push(Arm::fixed("expert reference", bench.checker.dataset(expert)?, [seed]));
    }
    Ok(arms)
}

/// Trains a dataset of the agent's. The interval needs the noise of the random reference's seeds.
pub fn feedback(
    bench: &Bench,
    settings: &Settings,
    dataset: Dataset,
) -> Result<(TrialId, Feedback), Error> {
    let measure = |arms: Vec<Arm>| {
        bench.measure(arms.into_iter().map(|arm| arm.on(&[Split::Feedback])).collect())
    };
    if bench.scorer_may_change() {
        // Someone else's scorer may not work at all, which shows here before any training.
        measure(vec![Arm::base()])?;
    }
    let agent = Arm::fixed(&settings.agent, dataset, [settings.seed]);
    let measured = measure(vec![agent, random(bench, settings.reference_seed)?])?;
    let (trials, slices) = (&measured[0].trials, bench.slices_beside(&measured[1])?);
    Ok((trials[0].id, slices.on(Split::Feedback)?.score(trials)?.into()))
}

/// What an agent handed in, measured together with the references.
pub struct Field {
    pub base: Measured,
    pub random: Measured,
    pub expert: Option<Measured>,
    /// Its dataset or its groups, best first. Empty if it handed nothing in.
    pub handed_in: Vec<Measured>,
}

impl Field {
    /// The references are scored on these `splits`, `repeats` times.
    pub fn measure(
        bench: &Bench,
        settings: &Settings,
        handed_in: Vec<Arm>,
        splits: &[Split],
        repeats: usize,
    ) -> Result<Self, Error> {
        let references = references(bench, settings.reference_seed)?;
        let count = references.len();
        let arms = references.into_iter().map(|arm| arm.on(splits)).chain(handed_in);
        let mut all = bench.measure(arms.map(|arm| arm.repeated(repeats)).collect())?;
        let handed_in = all.split_off(count);
        Ok(Self { base: all.remove(0), random: all.remove(0), expert: all.pop(), handed_in })
    }

    /// Whose scores are the run's.
    pub fn top(&self) -> &Measured {
        self.handed_in.first().unwrap_or(&self.base)
    }

    /// The run's score minus each reference's.
    pub fn contrasts(&self, slice: &Slice) -> Result<Contrasts, Error> {
        let over =
            |reference: &Measured| slice.difference(&self.top().trials, &reference.trials, 1);
        let expert = self.expert.as_ref().map(over).transpose()?;
        Ok(Contrasts { base: over(&self.base)?, random: over(&self.random)?, expert })
    }

    /// All that both protocols report.
    pub fn outcome(&self, arena: &Arena, slices: &Slices) -> Result<Outcome, Error> {
        let (bench, target, top) = (&arena.bench, slices.on(Split::Target)?, self.top());
        bench.publish(&top.trials[0])?;
        let reference = |Measured { arm, trials }: &Measured| {
            Ok::<_, Error>(datapalate_records::Reference {
                rows: arm.datasets().next().map_or(0, |dataset| dataset.rows.len()),
                cut_rows: arm.cut_rows(),
                trials: trials.len(),
                scores: slices.by_split(trials)?,
            })
        };
        let over_random =
            |expert: &Measured| target.difference(&expert.trials, &self.random.trials, 1);
        let selections =
            self.handed_in.iter().filter_map(|measured| measured.arm.datasets().next());
        let selections = Vec::from_iter(selections);
        let (dataset, random) = (selections.first(), self.random.arm.datasets().next());
        Ok(Outcome {
            dataset_sha256: dataset.map(|dataset| dataset.sha256.clone()),
            rows: dataset.map(|dataset| dataset.rows.len()),
            cut_rows: selections.iter().map(|dataset| dataset.cut_rows).max().unwrap_or(0),
            checkpoint_sha256: top.trials[0].checkpoint.clone(),
            trial: Some(top.trials[0].id),
            target_sha256: bench.items_sha256(Split::Target).map(String::from),
            scores: slices.by_split(&top.trials)?,
            target_noise: Some(target.noise()?),
            references: References {
                base: Some(reference(&self.base)?),
                random: Some(reference(&self.random)?),
                expert: self.expert.as_ref().map(reference).transpose()?,
            },
            target_differences: Some(self.contrasts(&target)?),
            reference_gap: self.expert.as_ref().map(over_random).transpose()?,
            leakage: dataset.map(|dataset| Leakage::find(&bench.task, &dataset.rows)),
            signals: dataset.and(random).map(|random| signals(arena, &selections, random)),
            ..Outcome::default()
        })
    }
}
