//! The noise between training seeds, for datasets that are trained once.

use datapalate_stats::{SeedNoise, summary};
use datapalate_tasks::{Calibrated, Split, sha256};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::scores::Scales;
use crate::{Bench, Error, Trial};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoiseSource {
    /// From the run's own training seeds.
    Measured,
    Calibration,
    /// From the seeds of the random reference.
    References,
    /// One seed, one random reference, and no calibration: there is no interval.
    NotCovered,
}

impl NoiseSource {
    /// What a run's intervals cover.
    pub fn described(self) -> &'static str {
        match self {
            Self::Measured => "Intervals are 95%, and cover the items and the training seeds.",
            Self::Calibration => {
                "Intervals are 95%, and cover the items and the noise of training: on target from the task's calibration, and elsewhere from the random reference's seeds."
            }
            Self::References => {
                "Intervals are 95%, and cover the items and the noise of training, which the random reference's seeds show. `calibrate` narrows target's."
            }
            Self::NotCovered => {
                "A score from one seed has no interval, since nothing tells the noise of training. Use --repeats, or `calibrate` first."
            }
        }
    }

    pub fn of(noise: SeedNoise, train_seeds: usize) -> Self {
        match noise {
            _ if train_seeds > 1 => Self::Measured,
            SeedNoise::Known { .. } => Self::Calibration,
            SeedNoise::Borrowed { .. } => Self::References,
            SeedNoise::Absent | SeedNoise::Measured => Self::NotCovered,
        }
    }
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

/// The deviation over seeds of a calibration's two ends, pooled with that of each baseline between
/// them that is noisier. It is stored, unless one from more seeds is.
pub(crate) fn remember_noise(
    bench: &Bench,
    ends: [&[f64]; 2],
    baselines: &[&[f64]],
) -> Result<Option<Calibrated>, Error> {
    let variance = |scores: &&[f64]| Some(summary(scores).ok()?.deviation?.powi(2));
    let [Some(upper), Some(lower)] = ends.each_ref().map(variance) else { return Ok(None) };
    let noisier = baselines.iter().filter_map(variance).filter(|own| *own > upper.midpoint(lower));
    let variances = Vec::from_iter([upper, lower].into_iter().chain(noisier));
    let found = Calibrated {
        recipe_fingerprint: bench.conditions.recipe_fingerprint.clone(),
        seed_deviation: summary(&variances)?.mean.sqrt(),
        seeds: variances.len() * (ends[0].len() - 1) + 1,
    };
    if known(bench)?.is_none_or(|earlier| earlier.seeds <= found.seeds) {
        bench.lab.store.put_calibration(&key(bench), &json!(found))?;
    }
    Ok(Some(found))
}

/// This store's calibration or the one that came with the task, whichever has more seeds.
fn known(bench: &Bench) -> Result<Option<Calibrated>, Error> {
    let stored: Option<Calibrated> =
        bench.lab.store.calibration(&key(bench))?.map(serde_json::from_value).transpose()?;
    let shipped = bench.task.spec.calibration.clone();
    let shipped =
        shipped.filter(|own| own.recipe_fingerprint == bench.conditions.recipe_fingerprint);
    Ok(shipped.into_iter().chain(stored).max_by_key(|own| own.seeds))
}

/// How a run is measured, given its random reference's trials.
pub(crate) fn run_scales<'a>(
    bench: &'a Bench,
    references: &'a [Trial],
) -> Result<Scales<'a>, Error> {
    // Rungs that sat at the floor or the ceiling tell nothing of a score between them.
    let telling =
        known(bench)?.filter(|own| own.seed_deviation > 0.0 && own.seeds >= references.len());
    let calibrated =
        telling.map(|own| SeedNoise::Known { deviation: own.seed_deviation, seeds: own.seeds });
    Ok(Scales { references, calibrated, ..Scales::new(&bench.task) })
}
