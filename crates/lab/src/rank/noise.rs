//! The noise between training seeds, for groups that are trained once.

use datapalate_stats::{SeedNoise, summary};
use datapalate_tasks::{Calibrated, Split, sha256};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Bench, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoiseSource {
    /// From the run's own training seeds.
    Measured,
    Calibration,
    /// One seed, and the task was never calibrated.
    NotCovered,
}

fn key(bench: &Bench) -> String {
    let (conditions, target) =
        (&bench.conditions, bench.splits.get(&Split::Target).map(|(hash, _)| hash));
    sha256(
        json!([
            conditions.recipe_fingerprint,
            conditions.engine,
            target,
            bench.task.dataset_size()
        ])
        .to_string(),
    )
}

/// Pools the deviation over seeds of a calibration's rungs, and stores it unless a larger one is stored.
pub(crate) fn remember_noise(bench: &Bench, rungs: &[&[f64]]) -> Result<Option<Calibrated>, Error> {
    let (mut squares, mut freedom) = (0.0, 0);
    for scores in rungs.iter().filter(|scores| scores.len() > 1) {
        squares += summary(scores)?.deviation.unwrap_or(0.0).powi(2) * (scores.len() - 1) as f64;
        freedom += scores.len() - 1;
    }
    if freedom == 0 {
        return Ok(None);
    }
    let recipe_fingerprint = bench.conditions.recipe_fingerprint.clone();
    let found = Calibrated {
        recipe_fingerprint,
        seed_deviation: (squares / freedom as f64).sqrt(),
        seeds: freedom + 1,
    };
    if known(bench)?.is_none_or(|earlier| earlier.seeds <= found.seeds) {
        bench.lab.store.put_calibration(&key(bench), &json!(found))?;
    }
    Ok(Some(found))
}

/// This store's calibration, or else the one that came with the task.
fn known(bench: &Bench) -> Result<Option<Calibrated>, Error> {
    let stored =
        bench.lab.store.calibration(&key(bench))?.map(serde_json::from_value).transpose()?;
    let shipped = bench.task.spec.calibration.clone();
    Ok(stored
        .or(shipped.filter(|own| own.recipe_fingerprint == bench.conditions.recipe_fingerprint)))
}

pub(super) fn seed_noise(
    bench: &Bench,
    train_seeds: usize,
) -> Result<(SeedNoise, NoiseSource), Error> {
    Ok(match known(bench)? {
        _ if train_seeds > 1 => (SeedNoise::Measured, NoiseSource::Measured),
        Some(Calibrated { seed_deviation, seeds, .. }) => {
            (SeedNoise::Known { deviation: seed_deviation, seeds }, NoiseSource::Calibration)
        }
        None => (SeedNoise::Measured, NoiseSource::NotCovered),
    })
}
