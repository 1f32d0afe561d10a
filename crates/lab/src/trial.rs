//! Trains and evaluates, unless the store already has the result.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use datapalate_engine::Job;
use datapalate_store::{Item, TrialId, TrialKey};
use datapalate_tasks::{ItemScore, Split, rng};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cost::Size;
use crate::examiner::Examiner;
use crate::jobs::Want;
use crate::steps::Stage;
use crate::{Bench, Dataset, Error, jobs, locked, steps};

/// A trial that is wanted.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// For progress lines.
    pub name: &'a str,
    /// Absent for the untrained model.
    pub dataset: Option<&'a Dataset>,
    pub seed: u64,
    pub keep_order: bool,
}

impl<'a> Plan<'a> {
    pub const BASE: Self = Self { name: "base", dataset: None, seed: 0, keep_order: false };

    pub fn new(name: &'a str, dataset: &'a Dataset, seed: u64) -> Self {
        Self { name, dataset: Some(dataset), seed, keep_order: false }
    }

    /// The most rows that the recipe cuts of any of these datasets.
    pub(crate) fn cut_rows(plans: &[Self]) -> usize {
        plans.iter().filter_map(|plan| plan.dataset).map(|own| own.cut_rows).max().unwrap_or(0)
    }

    pub(crate) fn label(&self) -> String {
        match self.dataset {
            Some(_) => format!("{}, seed {}", self.name, self.seed),
            None => self.name.to_owned(),
        }
    }
}

/// What the store keeps of a training.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Log {
    /// Of each step, before its update.
    pub losses: Vec<f32>,
    /// The first step of each stage but the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stage_starts: Vec<usize>,
}

/// About the loss of guessing evenly among 270,000 tokens, the largest vocabulary in use.
const LOSS_OF_GUESSING: f32 = 12.5;

impl Log {
    /// A stage has diverged if its last tenth is worse than guessing, and far worse than its start.
    fn refuse_diverged(&self, plan: Plan) -> Result<(), Error> {
        let edges = [&[0], self.stage_starts.as_slice(), &[self.losses.len()]].concat();
        for stage in edges.windows(2).filter_map(|edges| self.losses.get(edges[0]..edges[1])) {
            let last = &stage[stage.len() - stage.len().div_ceil(10)..];
            let end = last.iter().sum::<f32>() / last.len() as f32;
            if let Some(start) = stage.first().filter(|own| end > LOSS_OF_GUESSING.max(2.0 * **own))
            {
                return Err(Error::Job(format!(
                    "{}: training diverged: the loss rose from {start:.1} to {end:.1}. Lower the learning rate",
                    plan.label()
                )));
            }
        }
        Ok(())
    }
}

/// A trial's item scores on each split that was asked for.
pub struct Trial {
    pub id: TrialId,
    /// Absent for the untrained model.
    pub checkpoint: Option<String>,
    pub(crate) splits: Vec<(Split, Vec<Item>)>,
}

impl Trial {
    pub(crate) fn checkpoints(trials: &[Self]) -> Vec<String> {
        trials.iter().filter_map(|trial| trial.checkpoint.clone()).collect()
    }

    /// The items of these splits, one split after the other.
    pub fn items<'a>(&'a self, splits: &'a [Split]) -> impl Iterator<Item = &'a Item> {
        let of = |wanted: &'a Split| self.splits.iter().filter(move |(split, _)| split == wanted);
        splits.iter().flat_map(of).flat_map(|(_, items)| items)
    }
}

impl Bench<'_> {
    pub(crate) fn key<'k>(&'k self, plan: Plan<'k>) -> TrialKey<'k> {
        TrialKey {
            recipe: &self.conditions.recipe_fingerprint,
            dataset: plan.dataset.map_or("", |dataset| &dataset.sha256),
            seed: plan.seed,
            engine: self.weights.engine_id(),
            keep_order: plan.keep_order,
        }
    }

    pub fn trial(&self, plan: Plan, splits: &[Split]) -> Result<Trial, Error> {
        self.repeated(plan, splits, 1)
    }

    /// Says what is to come, and lets the executor do it all at once.
    pub(crate) fn begin(&self, plans: &[Plan], splits: &[Split]) -> Result<(), Error> {
        self.lab.progress.announce(
            &format!("{} trial{}", plans.len(), if plans.len() == 1 { "" } else { "s" }),
            self.estimate(plans, splits)?,
            self.is_timed(),
        );
        jobs::carry_out(self, &Want::all(plans, splits, 1))
    }

    /// What an evaluation is stored under, if the task has that split.
    pub(crate) fn items_key(&self, split: Split, repeat: usize) -> Option<String> {
        let (hash, _) = self.splits.get(&split)?;
        Some(self.conditions.items_key(&format!("{hash}{}", self.scorer.edition), repeat))
    }

    /// A trial whose item scores are the means of `repeats` evaluations, each sampled afresh.
    pub(crate) fn repeated(
        &self,
        plan: Plan,
        splits: &[Split],
        repeats: usize,
    ) -> Result<Trial, Error> {
        jobs::carry_out(self, &[Want { plan, splits, repeats }])?;
        let mut mean = self.nth_evaluation(plan, splits, 0)?;
        for repeat in 1..repeats {
            let next = self.nth_evaluation(plan, splits, repeat)?;
            let items = mean.splits.iter_mut().flat_map(|(_, items)| items);
            items.zip(next.items(splits)).for_each(|(sum, item)| sum.score += item.score);
        }
        mean.splits
            .iter_mut()
            .flat_map(|(_, items)| items)
            .for_each(|sum| sum.score /= repeats as f64);
        Ok(mean)
    }

    fn nth_evaluation(&self, plan: Plan, splits: &[Split], repeat: usize) -> Result<Trial, Error> {
        let (store, mut stored) = (&self.lab.store, self.stored_training(plan)?);
        Log::deserialize(&stored.log)?.refuse_diverged(plan)?;
        let (mut examiner, mut scored) = (None, Vec::new());
        for split in Split::ALL.into_iter().filter(|split| splits.contains(split)) {
            let Some(key) = self.items_key(split, repeat) else { continue };
            if let Some(items) = store.items(stored.id, &key)? {
                scored.push((split, self.as_scored_now(stored.id, &key, split, items)?));
                continue;
            }
            let examiner = match &mut examiner {
                Some(examiner) => examiner,
                None => {
                    let checkpoint = self.checkpoint(plan, &mut stored)?;
                    let scratch = store.folder().join("tmp");
                    examiner.insert(Examiner::new(self, checkpoint.as_deref(), &scratch)?)
                }
            };
            let (scores, took) = self.evaluate(examiner, plan, split, repeat)?;
            let items: Vec<Item> = scores.into_iter().map(item).collect();
            store.put_items(stored.id, &key, &items, took)?;
            self.scorer.remember(stored.id, &key, &items);
            scored.push((split, items));
        }
        Ok(Trial { id: stored.id, checkpoint: stored.checkpoint, splits: scored })
    }

    pub fn trials(&self, plans: &[Plan], splits: &[Split]) -> Result<Vec<Trial>, Error> {
        plans.iter().map(|plan| self.trial(*plan, splits)).collect()
    }

    pub(crate) fn stored_training(&self, plan: Plan) -> Result<datapalate_store::Trial, Error> {
        self.lab.store.trial(self.key(plan))?.map_or_else(|| self.new_training(plan), Ok)
    }

    /// The trained weights' folder. Weights that are damaged or gone are trained again.
    fn checkpoint(
        &self,
        plan: Plan,
        stored: &mut datapalate_store::Trial,
    ) -> Result<Option<PathBuf>, Error> {
        let folder = |trial: &datapalate_store::Trial| {
            trial.checkpoint.as_ref().map(|hash| self.lab.store.checkpoint(hash)).transpose()
        };
        folder(stored).or_else(|_| {
            let label = plan.label();
            self.lab.progress.note(&format!("{label}: its stored weights are damaged or gone"));
            *stored = self.new_training(plan)?;
            Ok(folder(stored)?)
        })
    }

    fn new_training(&self, plan: Plan) -> Result<datapalate_store::Trial, Error> {
        let (store, key) = (&self.lab.store, self.key(plan));
        let Some(dataset) = plan.dataset else {
            return Ok(store.put_trial(key, None, &json!(Log::default()), 0.0)?);
        };
        store.put_file(dataset.content.as_bytes())?;
        let out = store.scratch()?;
        let (log, took) = self.train(plan, dataset, out.path())?;
        Ok(store.put_trial(key, Some(&store.put_checkpoint(out)?), &log, took)?)
    }

    /// Writes a checkpoint into `out`, and returns its log and seconds. It does not touch the store.
    pub(crate) fn train(
        &self,
        plan: Plan,
        dataset: &Dataset,
        out: &Path,
    ) -> Result<(Value, f64), Error> {
        let recipe = &self.task.spec.recipe;
        if dataset.cut_rows > 0 {
            let (label, cut, limit) = (plan.label(), dataset.cut_rows, recipe.max_tokens);
            self.lab.progress.note(&format!("{label}: {cut} rows are cut at {limit} tokens"));
        }
        let (engine, mut stages) =
            (self.weights.engine()?, steps::stages(self, dataset, plan)?.into_iter());
        let (mut losses, mut stage_starts, mut seconds) = (Vec::new(), Vec::new(), 0.0);
        let mut earlier: Option<TempDir> = None;
        while let Some(Stage { name, dataset, objective, optimizer }) = stages.next() {
            let start = earlier.as_ref().map(|folder| folder.path().to_owned());
            let job = Job { objective, optimizer, seed: plan.seed, start };
            let between = (stages.len() > 0)
                .then(|| TempDir::new_in(out.parent().unwrap_or(out)))
                .transpose()?;
            let step = format!("{}: {name}", plan.label());
            let (log, took) =
                self.lab.progress.step(&step, self.cost.training(size(dataset)), |progress| {
                    engine.train(&job, between.as_ref().map_or(out, TempDir::path), progress)
                });
            stage_starts.extend(earlier.is_some().then_some(losses.len()));
            losses.extend(log?.losses);
            (earlier, seconds) = (between, seconds + took);
        }
        Ok((serde_json::to_value(Log { losses, stage_starts })?, seconds))
    }

    /// A split's item scores and their seconds. It does not touch the store.
    pub(crate) fn evaluate(
        &self,
        examiner: &mut Examiner,
        plan: Plan,
        split: Split,
        repeat: usize,
    ) -> Result<(Vec<ItemScore>, f64), Error> {
        let seed = match repeat {
            0 => plan.seed,
            _ => rng("repeat", &[plan.seed, repeat as u64]).random(),
        };
        let (size, is_first) = (self.splits[&split].1, locked(&self.warm).insert(split));
        let seconds = self.cost.evaluation(size, plan.dataset.is_some(), is_first);
        let step = format!("{}: scoring {}", plan.label(), split.name());
        let (scores, took) = self.lab.progress.step(&step, seconds, |progress| {
            examiner.score(self.task.split(split), seed, progress)
        });
        Ok((scores?, took))
    }

    /// About how many seconds the plans take, leaving out what the store has.
    pub fn estimate(&self, plans: &[Plan], splits: &[Split]) -> Result<f64, Error> {
        let (mut seconds, mut counted) = (0.0, HashSet::new());
        let mut warm: BTreeSet<Split> = locked(&self.warm).clone();
        for plan in plans {
            let (key, store) = (self.key(*plan), &self.lab.store);
            if !counted.insert((key.dataset, key.seed, key.keep_order)) {
                continue;
            }
            let stored = store.trial(key)?;
            if let (None, Some(dataset)) = (&stored, plan.dataset) {
                let stages = [dataset].into_iter().chain(&self.fine_tuning);
                seconds += stages.map(|rows| self.cost.training(size(rows))).sum::<f64>();
            }
            for (split, (_, size)) in self.splits.iter().filter(|(split, _)| splits.contains(split))
            {
                let evaluation = stored.as_ref().zip(self.items_key(*split, 0));
                let items =
                    evaluation.map(|(trial, key)| store.items(trial.id, &key)).transpose()?;
                if items.flatten().is_none() {
                    seconds +=
                        self.cost.evaluation(*size, plan.dataset.is_some(), warm.insert(*split));
                }
            }
        }
        Ok(seconds)
    }
}

fn size(dataset: &Dataset) -> Size {
    Size {
        sequences: dataset.rows.len(),
        tokens: dataset.tokens(),
        supervised: dataset.supervised_tokens(),
    }
}

pub(crate) fn item(ItemScore { score, soft, output, is_cut_off }: ItemScore) -> Item {
    Item { score, soft, output, is_cut_off }
}
