//! The one way from arms to item scores.

use std::collections::HashSet;

use datapalate_records::Error;

use crate::cost::Size;
use crate::{Arm, Bench, Measured, jobs, locked};

impl Bench {
    /// Trains and scores every seed of every arm, as jobs if the site has an executor. The store
    /// keeps each trial as it ends, so the same call goes on after an interruption.
    pub fn measure(&self, arms: Vec<Arm>) -> Result<Vec<Measured>, Error> {
        if let Some(empty) = arms.iter().find(|arm| arm.draws().count() * arm.repeats == 0) {
            return Err(Error::Input(format!("`{}` needs one seed or more", empty.name)));
        }
        let (draws, seconds) =
            (Vec::from_iter(arms.iter().flat_map(Arm::draws)), self.estimate(&arms)?);
        let work = format!("{} trial{}", draws.len(), if draws.len() == 1 { "" } else { "s" });
        self.lab.progress.announce(&work, seconds, self.is_timed());
        jobs::run_jobs(self, &draws, seconds)?;
        self.run_side_by_side(&draws)?;
        let measure = |arm: Arm| {
            let trials = arm.draws().map(|draw| self.trial(draw)).collect::<Result<_, _>>()?;
            Ok(Measured { arm, trials })
        };
        arms.into_iter().map(measure).collect()
    }

    /// Of one model on every split. The untrained one comes first, and fills the cache.
    pub(crate) fn scoring_seconds(&self, is_trained: bool) -> f64 {
        let sizes = self.splits.values().map(|(_, size)| *size);
        sizes.map(|size| self.cost.evaluation(size, is_trained, !is_trained)).sum()
    }

    /// About how many seconds the arms take, leaving out what the store has.
    pub fn estimate(&self, arms: &[Arm]) -> Result<f64, Error> {
        let (mut seconds, mut counted, mut warm) =
            (0.0, HashSet::new(), locked(&self.warm).clone());
        let (draws, mut read) = (arms.iter().flat_map(Arm::draws), HashSet::new());
        for draw in draws.filter(|draw| counted.insert(self.training_key(*draw))) {
            if let (None, Some(dataset)) = (self.stored_training(draw)?, draw.dataset) {
                for rows in [dataset].into_iter().chain(&self.fine_tuning) {
                    let (size, is_cached) = (Size::of_dataset(rows), !read.insert(&rows.sha256));
                    seconds +=
                        self.cost.training(size) - f64::from(is_cached) * self.cost.trunk(size);
                }
            }
            for (split, _) in self.missing(draw)? {
                let (size, is_trained) = (self.splits[&split].1, draw.dataset.is_some());
                seconds += self.cost.evaluation(size, is_trained, warm.insert(split));
            }
        }
        Ok(seconds)
    }
}
