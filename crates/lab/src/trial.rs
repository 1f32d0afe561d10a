//! One trial: its keys, what the store lacks of it, and the training and evaluating themselves.

use std::path::{Path, PathBuf};

use datapalate_engine::Job;
use datapalate_records::{Error, Log, Trial, TrialId};
use datapalate_store::{EvaluationKey, Training, TrainingKey};
use datapalate_tasks::{Dataset, ItemScore, Split, rng};
use rand::RngExt;
use tempfile::TempDir;

use crate::arm::Draw;
use crate::cost::Size;
use crate::scorer::Scorer;
use crate::steps::{self, Stage};
use crate::{Bench, locked};

/// About the loss of guessing evenly among 270,000 tokens, the largest vocabulary in use.
const LOSS_OF_GUESSING: f32 = 12.5;

impl Bench {
    pub(crate) fn training_key<'k>(&'k self, draw: Draw<'k>) -> TrainingKey<'k> {
        TrainingKey {
            training: &self.training,
            dataset: draw.dataset.map_or("", |dataset| &dataset.sha256),
            seed: draw.seed,
            engine: self.conditions.trainer(),
            keep_order: draw.arm.keep_order,
        }
    }

    /// The split is one that the task has.
    pub fn evaluation_key(&self, trial: TrialId, split: Split, repeat: usize) -> EvaluationKey {
        let key = EvaluationKey::of_run(trial, &self.conditions, &self.splits[&split].0);
        EvaluationKey { scorer: self.scorer_key(), repeat, ..key }
    }

    /// [`EvaluationKey::scorer`].
    pub(crate) fn scorer_key(&self) -> String {
        format!("{}{}", self.rescoring.edition, self.conditions.server())
    }

    pub(crate) fn stored_training(&self, draw: Draw) -> Result<Option<Training>, Error> {
        Ok(self.lab.store.training(self.training_key(draw), &self.conditions.recipe_fingerprint)?)
    }

    pub(crate) fn put_training(
        &self,
        draw: Draw,
        checkpoint: Option<&str>,
        (log, seconds): (Log, f64),
    ) -> Result<Training, Error> {
        let (key, recipe) = (self.training_key(draw), &self.conditions.recipe_fingerprint);
        Ok(self.lab.store.put_training(key, recipe, checkpoint, &log, seconds)?)
    }

    fn splits_of(&self, draw: Draw) -> impl Iterator<Item = Split> {
        self.splits.keys().copied().filter(move |split| draw.arm.splits.contains(split))
    }

    /// The draw's evaluations, each as its split and repeat.
    pub(crate) fn wanted(&self, draw: Draw) -> Vec<(Split, usize)> {
        let repeats = |split| (0..draw.arm.repeats).map(move |repeat| (split, repeat));
        self.splits_of(draw).flat_map(repeats).collect()
    }

    /// Those of them that the store lacks.
    pub(crate) fn missing(&self, draw: Draw) -> Result<Vec<(Split, usize)>, Error> {
        let Some(stored) = self.stored_training(draw)? else { return Ok(self.wanted(draw)) };
        let mut missing = Vec::new();
        for (split, repeat) in self.wanted(draw) {
            let items =
                self.lab.store.item_scores(&self.evaluation_key(stored.id, split, repeat))?;
            missing.extend(items.is_none().then_some((split, repeat)));
        }
        Ok(missing)
    }

    /// Does in this process whatever the store lacks.
    pub(crate) fn trial(&self, draw: Draw) -> Result<Trial, Error> {
        let mut stored = self.stored_training(draw)?.map_or_else(|| self.new_training(draw), Ok)?;
        // Before any score is read, since weights that are trained again may be another trial's.
        let is_complete = !draw.arm.needs_weights && self.missing(draw)?.is_empty();
        let checkpoint = if is_complete { None } else { self.checkpoint(draw, &mut stored)? };
        refuse_diverged(&stored.log, draw)?;
        let (store, mut scorer, mut splits) = (&self.lab.store, None, Vec::new());
        for split in self.splits_of(draw) {
            let mut repeats = Vec::new();
            for repeat in 0..draw.arm.repeats {
                let key = self.evaluation_key(stored.id, split, repeat);
                if let Some(mut items) = store.item_scores(&key)? {
                    self.rescoring.refresh(&self.task, split, &key, &mut items)?;
                    repeats.push(items);
                    continue;
                }
                let scorer = match &mut scorer {
                    Some(scorer) => scorer,
                    None => {
                        let scratch = store.folder().join("tmp");
                        scorer.insert(Scorer::new(self, checkpoint.as_deref(), &scratch)?)
                    }
                };
                let (items, took) = self.evaluate(scorer, draw, split, repeat)?;
                store.put_item_scores(&key, &items, took)?;
                self.rescoring.remember(&key, &items);
                repeats.push(items);
            }
            splits.push((split, averaged(&repeats)));
        }
        Ok(Trial { id: stored.id, checkpoint: stored.checkpoint, splits })
    }

    /// Leaves a run's final item scores where summaries and pages read them.
    pub fn publish(&self, trial: &Trial) -> Result<(), Error> {
        if let Some(target) = self.items_sha256(Split::Target).filter(|_| self.scorer_may_change())
        {
            let items = Vec::from_iter(trial.items(&[Split::Target]).cloned());
            let key = EvaluationKey::of_run(trial.id, &self.conditions, target);
            self.lab.store.replace_item_scores(&key, &items)?;
        }
        Ok(())
    }

    /// The trained weights' folder. Weights that are damaged or gone are trained again.
    fn checkpoint(&self, draw: Draw, stored: &mut Training) -> Result<Option<PathBuf>, Error> {
        let folder = |training: &Training| {
            training.checkpoint.as_ref().map(|hash| self.lab.store.checkpoint(hash)).transpose()
        };
        folder(stored).or_else(|_| {
            let label = draw.label();
            self.lab.progress.note(&format!("{label}: its stored weights are damaged or gone"));
            *stored = self.new_training(draw)?;
            Ok(folder(stored)?)
        })
    }

    pub(crate) fn new_training(&self, draw: Draw) -> Result<Training, Error> {
        let (Some(dataset), store) = (draw.dataset, &self.lab.store) else {
            return self.put_training(draw, None, Default::default());
        };
        store.put_file(dataset.content.as_bytes())?;
        let out = store.scratch()?;
        let trained = self.train(draw, dataset, out.path())?;
        self.put_training(draw, Some(&store.put_checkpoint(out.path())?), trained)
    }

    /// Writes a checkpoint into `out`, and returns its log and seconds. It does not touch the store.
    pub(crate) fn train(
        &self,
        draw: Draw,
        dataset: &Dataset,
        out: &Path,
    ) -> Result<(Log, f64), Error> {
        let recipe = &self.task.spec.recipe;
        if dataset.cut_rows > 0 {
            let (label, cut, limit) = (draw.label(), dataset.cut_rows, recipe.max_tokens);
            self.lab.progress.note(&format!("{label}: {cut} rows are cut at {limit} tokens"));
        }
        let (engine, mut stages) =
            (self.weights.engine()?, steps::stages(self, dataset, draw)?.into_iter());
        let device = engine.device()?;
        device.iter().for_each(|name| {
            self.lab.progress.note(&format!("{}: trains on {name}", draw.label()))
        });
        let (mut losses, mut stage_starts, mut seconds) = (Vec::new(), Vec::new(), 0.0);
        let mut earlier: Option<TempDir> = None;
        while let Some(Stage { name, dataset, objective, optimizer }) = stages.next() {
            let start = earlier.as_ref().map(|folder| folder.path().to_owned());
            let job = Job { objective, optimizer, seed: draw.seed, start };
            let between = (stages.len() > 0)
                .then(|| TempDir::new_in(out.parent().unwrap_or(out)))
                .transpose()?;
            let step = format!("{}: {name}", draw.label());
            let (log, took) = self.lab.progress.step(
                &step,
                self.cost.training(Size::of_dataset(dataset)),
                |progress| {
                    engine.train(&job, between.as_ref().map_or(out, TempDir::path), progress)
                },
            );
            stage_starts.extend(earlier.is_some().then_some(losses.len()));
            losses.extend(log?.losses);
            (earlier, seconds) = (between, seconds + took);
        }
        Ok((Log { losses, stage_starts, device }, seconds))
    }

    /// A split's item scores and their seconds. It does not touch the store.
    pub(crate) fn evaluate(
        &self,
        scorer: &mut Scorer,
        draw: Draw,
        split: Split,
        repeat: usize,
    ) -> Result<(Vec<ItemScore>, f64), Error> {
        let seed = match repeat {
            0 => draw.seed,
            _ => rng("repeat", &[draw.seed, repeat as u64]).random(),
        };
        let (size, is_first) = (self.splits[&split].1, locked(&self.warm).insert(split));
        let seconds = self.cost.evaluation(size, draw.dataset.is_some(), is_first);
        let step = format!("{}: scoring {}", draw.label(), split.name());
        let (scores, took) = self
            .lab
            .progress
            .step(&step, seconds, |progress| scorer.score(self.task.split(split), seed, progress));
        Ok((scores?, took))
    }
}

/// The first evaluation, with each item's mean score over all of them.
fn averaged(repeats: &[Vec<ItemScore>]) -> Vec<ItemScore> {
    let mean = |(at, item): (usize, &ItemScore)| {
        let total: f64 = repeats.iter().map(|items| items[at].score).sum();
        ItemScore { score: total / repeats.len() as f64, ..item.clone() }
    };
    repeats.iter().take(1).flatten().enumerate().map(mean).collect()
}

/// A stage has diverged if its last tenth is worse than guessing, and far worse than its start.
fn refuse_diverged(Log { losses, stage_starts, .. }: &Log, draw: Draw) -> Result<(), Error> {
    let edges = [&[0], stage_starts.as_slice(), &[losses.len()]].concat();
    for stage in edges.windows(2).filter_map(|edges| losses.get(edges[0]..edges[1])) {
        let last = &stage[stage.len() - stage.len().div_ceil(10)..];
        let end = last.iter().sum::<f32>() / last.len() as f32;
        if let Some(start) = stage.first().filter(|start| end > LOSS_OF_GUESSING.max(2.0 * **start))
        {
            return Err(Error::Job(format!(
                "{}: training diverged: the loss rose from {start:.1} to {end:.1}. Lower the learning rate",
                draw.label()
            )));
        }
    }
    Ok(())
}
