//! The noise between training seeds, for datasets that are trained once.

use datapalate_records::{Conditions, Error, Slices};
use datapalate_stats::{SeedNoise, summary};
use datapalate_tasks::{Calibrated, Split, sha256};
use serde_json::json;

use crate::{Bench, Measured};

fn key(bench: &Bench) -> String {
    let Conditions { recipe_fingerprint, engine, .. } = &bench.conditions;
    let (target, size) = (bench.items_sha256(Split::Target), bench.task.dataset_size());
    sha256(
        json!([recipe_fingerprint, engine.clone() + &bench.rescoring.edition, target, size])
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
    let noisier =
        baselines.iter().filter_map(variance).filter(|variance| *variance > upper.midpoint(lower));
    let variances = Vec::from_iter([upper, lower].into_iter().chain(noisier));
    let found = Calibrated {
        recipe_fingerprint: bench.conditions.recipe_fingerprint.clone(),
        seed_deviation: summary(&variances)?.mean.sqrt(),
        seeds: variances.len() * (ends[0].len() - 1) + 1,
    };
    if known(bench)?.is_none_or(|earlier| earlier.seeds <= found.seeds) {
        bench.lab.store.put_calibration(&key(bench), &found)?;
    }
    Ok(Some(found))
}

/// This store's calibration or the one that came with the task, whichever has more seeds.
fn known(bench: &Bench) -> Result<Option<Calibrated>, Error> {
    // Nothing tells whether a scoring command still is what it was.
    let stored =
        bench.lab.store.calibration(&key(bench))?.filter(|_| !bench.rescoring.is_command());
    let shipped = bench.task.spec.calibration.clone();
    let shipped = shipped.filter(|calibration| {
        calibration.recipe_fingerprint == bench.conditions.recipe_fingerprint
    });
    Ok(shipped.into_iter().chain(stored).max_by_key(|calibration| calibration.seeds))
}

impl Bench {
    /// For arms of one seed, whose noise comes from the calibration or from the `random` reference.
    pub fn slices_beside<'a>(&'a self, random: &'a Measured) -> Result<Slices<'a>, Error> {
        let references = random.trials.as_slice();
        // Rungs that sat at the floor or the ceiling tell nothing of a score between them.
        let calibrated = known(self)?
            .filter(|noise| noise.seed_deviation > 0.0 && noise.seeds >= references.len())
            .map(|noise| SeedNoise::Known { deviation: noise.seed_deviation, seeds: noise.seeds });
        Ok(Slices { references, calibrated, ..Slices::new(&self.task) })
    }
}
