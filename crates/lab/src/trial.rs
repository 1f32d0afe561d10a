//! Trains and evaluates, unless the store already has the result.

use std::collections::{BTreeSet, HashSet};

use datapalate_engine::{Example, Job, Lesson, Native, Objective, TrainingLog, Triplet};
use datapalate_store::{Item, TrialId, TrialKey};
use datapalate_tasks::{Evaluation, ItemScore, Loss, Recipe, Split, rng};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde_json::json;

use crate::cost::Size;
use crate::dataset::example;
use crate::{Bench, Dataset, Error, locked};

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

    fn label(&self) -> String {
        match self.dataset {
            Some(_) => format!("{}, seed {}", self.name, self.seed),
            None => self.name.to_owned(),
        }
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
    /// The items of these splits, one split after the other.
    pub fn items<'a>(&'a self, splits: &'a [Split]) -> impl Iterator<Item = &'a Item> {
        let of = |wanted: &'a Split| self.splits.iter().filter(move |(split, _)| split == wanted);
        splits.iter().flat_map(of).flat_map(|(_, items)| items)
    }
}

impl Bench<'_> {
    fn key<'k>(&'k self, plan: Plan<'k>) -> TrialKey<'k> {
        TrialKey {
            recipe: &self.conditions.recipe_fingerprint,
            dataset: plan.dataset.map_or("", |dataset| &dataset.sha256),
            seed: plan.seed,
            engine: Native::ID,
            keep_order: plan.keep_order,
        }
    }

    pub fn trial(&self, plan: Plan, splits: &[Split]) -> Result<Trial, Error> {
        self.nth_evaluation(plan, splits, 0)
    }

    /// A trial whose item scores are the means of `repeats` evaluations, each sampled afresh.
    pub(crate) fn repeated(
        &self,
        plan: Plan,
        splits: &[Split],
        repeats: usize,
    ) -> Result<Trial, Error> {
        let mut mean = self.trial(plan, splits)?;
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
        let (store, stored) = (&self.lab.store, self.train(plan)?);
        let seed = if repeat == 0 {
            plan.seed
        } else {
            rng("repeat", &[plan.seed, repeat as u64]).random()
        };
        let (mut opened, mut scored) = (None, Vec::new());
        for (split, (hash, size)) in self.splits.iter().filter(|(split, _)| splits.contains(split))
        {
            let hash = &if repeat == 0 { hash.clone() } else { format!("{hash}/{repeat}") };
            if let Some(items) = store.items(stored.id, hash)? {
                scored.push((*split, items));
                continue;
            }
            let model = match &mut opened {
                Some(model) => model,
                None => {
                    let checkpoint = stored.checkpoint.as_ref().map(|hash| store.checkpoint(hash));
                    opened.insert(self.weights.engine()?.open(checkpoint.transpose()?.as_deref())?)
                }
            };
            let is_first = locked(&self.warm).insert(*split);
            let seconds = self.cost.evaluation(*size, plan.dataset.is_some(), is_first);
            let step = format!("{}: scoring {}", plan.label(), split.name());
            let (scores, took) = self.lab.progress.step(&step, seconds, |progress| {
                let evaluation = Evaluation {
                    model: model.as_mut(),
                    renderer: &self.checker.renderer,
                    decoding: &self.task.spec.recipe.decoding,
                    scoring: &self.task.spec.scoring,
                    documents: &self.task.rows.documents,
                    seed,
                    progress,
                };
                self.task.kind.evaluate(self.task.split(*split), evaluation)
            });
            let item = |ItemScore { score, soft, output, is_cut_off }| Item {
                score,
                soft,
                output,
                is_cut_off,
            };
            let items: Vec<Item> = scores?.into_iter().map(item).collect();
            store.put_items(stored.id, hash, &items, took)?;
            scored.push((*split, items));
        }
        Ok(Trial { id: stored.id, checkpoint: stored.checkpoint, splits: scored })
    }

    pub fn trials(&self, plans: &[Plan], splits: &[Split]) -> Result<Vec<Trial>, Error> {
        plans.iter().map(|plan| self.trial(*plan, splits)).collect()
    }

    fn train(&self, plan: Plan) -> Result<datapalate_store::Trial, Error> {
        let (store, key, recipe) = (&self.lab.store, self.key(plan), &self.task.spec.recipe);
        if let Some(stored) = store.trial(key)? {
            return Ok(stored);
        }
        let Some(dataset) = plan.dataset else {
            return Ok(store.put_trial(key, None, &json!(TrainingLog::default()), 0.0)?);
        };
        store.put_file(dataset.content.as_bytes())?;
        if dataset.cut_rows > 0 {
            let (label, cut, limit) = (plan.label(), dataset.cut_rows, recipe.max_tokens);
            self.lab.progress.note(&format!("{label}: {cut} rows are cut at {limit} tokens"));
        }
        let job = Job {
            objective: self.objective(dataset, plan)?,
            optimizer: recipe.optimizer.clone(),
            seed: plan.seed,
            start: None,
        };
        let (engine, out, step) =
            (self.weights.engine()?, store.scratch()?, format!("{}: training", plan.label()));
        let (log, took) =
            self.lab.progress.step(&step, self.cost.training(size(dataset)), |progress| {
                engine.train(&job, out.path(), progress)
            });
        let log = serde_json::to_value(log?)?;
        Ok(store.put_trial(key, Some(&store.put_checkpoint(out)?), &log, took)?)
    }

    fn objective(&self, dataset: &Dataset, plan: Plan) -> Result<Objective, Error> {
        let (recipe, rows) = (&self.task.spec.recipe, dataset.rows.iter().zip(&dataset.examples));
        Ok(match self.task.loss() {
            Loss::CrossEntropy => {
                Objective::CrossEntropy(steps(dataset.examples.concat(), recipe, plan))
            }
            Loss::Contrastive => {
                let triplets = dataset.examples.iter().filter_map(|texts| triplet(texts));
                Objective::Contrastive(steps(triplets.collect(), recipe, plan))
            }
            Loss::Distillation => {
                let mut lessons = Vec::new();
                for (row, student) in rows.filter_map(|(row, own)| Some((row, own.first()?))) {
                    let teacher = example(self.task.kind.teacher(&self.checker.renderer, row)?);
                    lessons.push(Lesson { teacher, student: student.clone() });
                }
                Objective::Distillation(steps(lessons, recipe, plan))
            }
        })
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
                seconds += self.cost.training(size(dataset));
            }
            for (split, (hash, size)) in
                self.splits.iter().filter(|(split, _)| splits.contains(split))
            {
                let items = stored.as_ref().map(|trial| store.items(trial.id, hash)).transpose()?;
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

fn triplet(texts: &[Example]) -> Option<Triplet> {
    let mut texts = texts.iter().map(|text| text.tokens.clone());
    Some(Triplet { query: texts.next()?, positive: texts.next()?, negatives: texts.collect() })
}

/// The examples of each optimiser step. An epoch's last step may be short.
fn steps<T: Clone>(mut examples: Vec<T>, recipe: &Recipe, plan: Plan) -> Vec<Vec<T>> {
    let (mut rng, mut steps) = (rng("order", &[plan.seed]), Vec::new());
    for _ in 0..recipe.epochs {
        if !plan.keep_order {
            examples.shuffle(&mut rng);
        }
        steps.extend(examples.chunks(recipe.batch * recipe.accumulation).map(<[_]>::to_vec));
    }
    steps
}
