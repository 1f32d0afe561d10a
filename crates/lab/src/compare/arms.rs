//! What a comparison trains: the user's datasets, parts of them for the curve, and the references.

use datapalate_records::Error;
use datapalate_records::comparison::Plan;
use datapalate_tasks::{Dataset, Reference};

use super::curve::PARTS;
use super::sample::Sampler;
use crate::{Arm, Bench, Measured, seeds};

/// All that is trained in any case.
pub struct Round {
    /// Base, the datasets, their parts if there is a curve, and random if there is a pool.
    pub arms: Vec<Arm>,
    datasets: usize,
    parts: usize,
}

pub struct Field {
    pub base: Measured,
    pub datasets: Vec<Measured>,
    /// For each dataset, its parts from the smallest.
    pub curves: Vec<Vec<Measured>>,
    pub random: Option<Measured>,
}

impl Round {
    pub fn first(bench: &Bench, plan: &Plan, all: &[Dataset]) -> Result<Self, Error> {
        let (sampler, seeds) =
            (Sampler::new(bench, plan, all), seeds(plan.options.seed, plan.options.seeds));
        // Base needs no training, so a scorer that cannot work shows before any.
        let mut arms = vec![Arm::base()];
        arms.extend(datasets(bench, plan, all, seeds.clone())?);
        let parts = if plan.options.curve { PARTS.as_slice() } else { &[] };
        for (file, whole) in plan.files.iter().zip(all) {
            for part in parts {
                let name = format!("1/{part} of {}", file.name);
                let arm =
                    Arm::drawn(&name, seeds.clone(), |seed| sampler.part(whole, *part, seed))?;
                arms.push(arm.keeping_order(plan.options.keep_order).on(plan.options.splits()));
            }
        }
        arms.extend(random(bench, plan, all)?);
        Ok(Self { arms, datasets: all.len(), parts: parts.len() })
    }

    /// Takes its own arms, measured.
    pub fn field(&self, mut measured: Vec<Measured>) -> Field {
        let base = measured.remove(0);
        let mut next = |count| Vec::from_iter(measured.drain(..count));
        let datasets = next(self.datasets);
        let curves = (0..self.datasets).map(|_| next(self.parts)).collect();
        Field { base, datasets, curves, random: measured.pop() }
    }
}

pub fn datasets(
    bench: &Bench,
    plan: &Plan,
    all: &[Dataset],
    seeds: impl Iterator<Item = u64> + Clone,
) -> Result<Vec<Arm>, Error> {
    let (sampler, mut arms) = (Sampler::new(bench, plan, all), Vec::new());
    for (file, whole) in plan.files.iter().zip(all) {
        let arm = match sampler.takes_all(whole) {
            _ if file.less_random_rows > 0 => Arm::drawn(&file.name, seeds.clone(), |seed| {
                sampler.part(&sampler.less(whole, file.less_random_rows, seed)?, 1, seed)
            })?,
            true => Arm::fixed(&file.name, whole.clone(), seeds.clone()),
            false => Arm::drawn(&file.name, seeds.clone(), |seed| sampler.part(whole, 1, seed))?,
        };
        arms.push(arm.keeping_order(plan.options.keep_order));
    }
    Ok(arms)
}

/// It only puts the others in context, so no seeds are added to it.
pub fn random(bench: &Bench, plan: &Plan, all: &[Dataset]) -> Result<Option<Arm>, Error> {
    let sampler = Sampler::new(bench, plan, all);
    let draw = |seed| {
        let whole = bench.checker.dataset(bench.task.reference(Reference::Random, seed))?;
        if sampler.takes_all(&whole) { Ok(whole) } else { sampler.part(&whole, 1, seed) }
    };
    let (has_pool, seeds) = (
        !bench.task.rows.pool.is_empty() && !plan.options.is_proof,
        seeds(plan.options.seed, plan.options.seeds),
    );
    has_pool.then(|| Arm::drawn("random", seeds, draw)).transpose()
}
