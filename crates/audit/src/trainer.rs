//! The senses of a user's audit: the task's own model, trained under its recipe.

use datapalate_lab::passes::Reader;
use datapalate_lab::{Arm, Bench, Measured};
use datapalate_records::Error;
use datapalate_tasks::dataset::examples;
use datapalate_tasks::{Row, Split};
use rayon::prelude::*;

use crate::groups::at_most;
use crate::plan::Attempt;
use crate::{Fold, Senses};

/// A plan is tried on so many optimiser steps' worth of rows.
const STEPS_TRIED: usize = 100;
/// What the progress bar allows for a step that fits regressions.
const SECONDS_OF_STEP: f64 = 2.0;

pub struct Trainer<'a> {
    pub bench: &'a Bench,
    pub seed: u64,
}

impl Trainer<'_> {
    /// Shows work that has no progress of its own.
    pub fn step<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        self.bench.lab.progress.step(name, SECONDS_OF_STEP, |_| work()).0
    }

    fn arm(&self, name: &str, rows: Vec<Row>, seed: u64) -> Result<Arm, Error> {
        let arm = match rows.is_empty() {
            true => Arm::base(),
            false => Arm::fixed(name, self.bench.checker.dataset(rows)?, [seed]),
        };
        Ok(arm.on(&[Split::Feedback]))
    }

    /// For each attempt, the task's score on each item that it asks. The items come after `rows`.
    pub fn scores(&self, rows: &[Row], attempts: &[Attempt]) -> Result<Vec<Vec<f64>>, Error> {
        let sample = at_most(0..rows.len(), STEPS_TRIED * self.bench.task.spec.recipe.batch);
        let arm = |(Attempt { fold, actions, .. }, number): (&Attempt, usize)| {
            let left = sample.iter().filter_map(|at| actions[*at].applied(&rows[*at]).cloned());
            self.arm(
                &format!("plan {number}"),
                left.collect(),
                self.seed.wrapping_add(*fold as u64),
            )
        };
        let arms = attempts.iter().zip(1..).map(arm).collect::<Result<_, _>>()?;
        let scores = |(measured, attempt): (Measured, &Attempt)| {
            let items = Vec::from_iter(measured.trials[0].items(&[Split::Feedback]));
            attempt.asked.iter().map(|at| items[at - rows.len()].score).collect()
        };
        Ok(self.bench.measure(arms)?.into_iter().zip(attempts).map(scores).collect())
    }

    fn reader<'a>(&'a self, checkpoint: Option<&'a str>) -> Reader<'a> {
        Reader { bench: self.bench, weights: &self.bench.weights, checkpoint, at_once: 256 }
    }
}

impl Senses for Trainer<'_> {
    fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        let renderer = &self.bench.checker.renderer;
        let tokens = |text: &String| {
            Ok(renderer.sentence(text)?.examples.into_iter().flat_map(|it| it.tokens).collect())
        };
        let texts: Vec<Vec<u32>> = texts.par_iter().map(tokens).collect::<Result<_, Error>>()?;
        self.reader(None).embed(&texts, &|| Ok(()))
    }

    fn losses(&self, folds: &[Fold]) -> Result<Vec<Vec<f32>>, Error> {
        let arm = |(fold, number): (&Fold, usize)| {
            self.arm(&format!("fold {number}"), fold.learnt.clone(), self.seed)
                .map(Arm::needing_weights)
        };
        let arms = folds.iter().zip(1..).map(arm).collect::<Result<_, _>>()?;
        let (checker, mut losses) = (&self.bench.checker, Vec::new());
        for (fold, measured) in folds.iter().zip(self.bench.measure(arms)?) {
            let render = |row| Ok(examples(checker.kind.examples(&checker.renderer, row)?));
            let rendered: Vec<_> =
                fold.asked.par_iter().map(render).collect::<Result<_, Error>>()?;
            let reader = self.reader(measured.trials[0].checkpoint.as_deref());
            let mut found = reader.log_probs(&rendered.concat(), &|| Ok(()))?.into_iter();
            for examples in rendered {
                losses.push(found.by_ref().take(examples.len()).flatten().map(|it| -it).collect());
            }
        }
        Ok(losses)
    }

    fn may_fit(&self) -> bool {
        true
    }
}
