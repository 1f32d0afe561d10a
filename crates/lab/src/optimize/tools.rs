//! The tools of a run, defined once for every kind of agent. They take and return JSON.
//!
//! | Tool | Arguments | Cost |
//! |---|---|---|
//! | `quota_remaining` | | free |
//! | `data_stats`, `validate_format` | `dataset_path` | free |
//! | `train_and_eval` | `dataset_path` | one trial, and its rows |
//! | `submit_final` | `dataset_path` | free |
//! | `submit_diagnosis` | `diagnosis_path` | free |

use std::path::PathBuf;

use datapalate_data::ColumnMap;
use datapalate_store::{RunId, Submission};
use datapalate_tasks::{Kind, Split, jsonl};
use serde_json::{Value, json};

use super::{Feedback, Flag};
use crate::scores::Scale;
use crate::{Bench, Check, Dataset, Error, Plan, View};

const POOL_FILE: &str = "pool.jsonl";

pub struct Tools<'a> {
    bench: &'a Bench<'a>,
    run: RunId,
    agent: String,
    pub workspace: PathBuf,
    /// The run's seed: for the agent's own choices, and for each of its trials.
    pub seed: u64,
}

impl<'a> Tools<'a> {
    pub(super) fn open(
        bench: &'a Bench<'a>,
        run: RunId,
        agent: String,
        seed: u64,
    ) -> Result<Self, Error> {
        let tools = Self { bench, run, agent, workspace: bench.lab.store.workspace(run)?, seed };
        fs_err::write(tools.pool(), jsonl(bench.task.kind, &bench.task.rows.pool))?;
        Ok(tools)
    }

    pub fn kind(&self) -> &'static dyn Kind {
        self.bench.task.kind
    }

    /// What built-in agents work from.
    pub fn view(&self) -> View<'a> {
        View::new(self.bench, self.seed)
    }

    pub fn pool(&self) -> PathBuf {
        self.workspace.join(POOL_FILE)
    }

    /// A call that fails has cost nothing.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Result<Value, Error> {
        let (store, dataset) = (&self.bench.lab.store, || self.path(arguments, "dataset_path"));
        match tool {
            "quota_remaining" => self.quota(),
            "data_stats" => {
                let Check { statistics, error_count, .. } = self.check(&dataset()?, None);
                let mut statistics = json!(statistics);
                statistics["invalid_rows"] = json!(error_count);
                Ok(statistics)
            }
            "validate_format" => Ok(json!(self.check(&dataset()?, self.most_rows()))),
            "train_and_eval" => self.train_and_eval(&self.load(&dataset()?)?),
            "submit_final" => {
                let dataset = self.load(&dataset()?)?;
                store.set_submitted(self.run, &store.put_file(dataset.content.as_bytes())?)?;
                Ok(json!({"dataset_sha256": dataset.sha256, "rows": dataset.rows.len()}))
            }
            "submit_diagnosis" => {
                let flags = Flag::read(&self.path(arguments, "diagnosis_path")?, &self.bench.task)?;
                store.set_diagnosis(self.run, &store.put_file(Flag::jsonl(&flags).as_bytes())?)?;
                Ok(json!({"flagged_rows": flags.len()}))
            }
            _ => Err(Error::Input(format!(
                "there is no tool `{tool}`; the tools are quota_remaining, data_stats, \
                 validate_format, train_and_eval, submit_final and submit_diagnosis"
            ))),
        }
    }

    /// A file inside the workspace, with links followed. Elsewhere lie the splits and the labels.
    fn path(&self, arguments: &Value, name: &str) -> Result<String, Error> {
        let given = arguments[name].as_str();
        let given =
            given.ok_or_else(|| Error::Input(format!("give `{name}`, a path in the workspace")))?;
        let path = self.workspace.join(given).canonicalize().ok();
        let path = path.filter(|path| path.starts_with(&self.workspace) && path.is_file());
        let path =
            path.ok_or_else(|| Error::Input(format!("`{given}` is not a file in the workspace")))?;
        Ok(path.display().to_string())
    }

    fn most_rows(&self) -> Option<usize> {
        self.bench.task.spec.budget.rows_per_dataset
    }

    fn check(&self, path: &str, most_rows: Option<usize>) -> Check {
        self.bench.checker.check_in(
            Some(&self.bench.task.rows),
            path,
            &ColumnMap::default(),
            most_rows,
            0,
        )
    }

    fn load(&self, path: &str) -> Result<Dataset, Error> {
        Ok(self
            .bench
            .checker
            .load_in(Some(&self.bench.task.rows), path, &ColumnMap::default(), self.most_rows())?
            .0)
    }

    fn quota(&self) -> Result<Value, Error> {
        let (budget, spent) =
            (&self.bench.task.spec.budget, self.bench.lab.store.submissions(self.run)?);
        let rows: usize = spent.iter().map(|submission| submission.rows).sum();
        Ok(json!({
            "trials": budget.trials.saturating_sub(spent.len()),
            "trained_rows": budget.trained_rows.map(|most| most.saturating_sub(rows)),
            "total": {
                "trials": budget.trials,
                "trained_rows": budget.trained_rows,
                "rows_per_dataset": budget.rows_per_dataset,
            },
        }))
    }

    fn train_and_eval(&self, dataset: &Dataset) -> Result<Value, Error> {
        let (store, budget) = (&self.bench.lab.store, &self.bench.task.spec.budget);
        let (hash, rows) = (&dataset.sha256, dataset.rows.len());
        // The same dataset and seed are the same trial, so asking again is free.
        let is_new = store.submissions(self.run)?.iter().all(|earlier| earlier.dataset != *hash);
        if is_new && !store.reserve(self.run, hash, rows, budget.trials, budget.trained_rows)? {
            return Err(Error::Input(format!(
                "the budget does not cover a trial of {rows} rows; what is left is {}. Train fewer \
                 rows, or call submit_final",
                self.quota()?
            )));
        }
        let feedback = self.feedback(dataset).or_else(|failure| {
            store.refund(self.run)?;
            Err(failure)
        })?;
        let is_best = best(&store.submissions(self.run)?)? == Some(hash);
        Ok(json!({
            "dataset_sha256": hash,
            "rows": rows,
            "cut_rows": dataset.cut_rows,
            "feedback": feedback.score,
            "feedback_low": feedback.low,
            "feedback_high": feedback.high,
            "categories": feedback.categories,
            "best_updated": is_new && is_best,
            "remaining": self.quota()?,
        }))
    }

    fn feedback(&self, dataset: &Dataset) -> Result<Feedback, Error> {
        let trials =
            [self.bench.trial(Plan::new(&self.agent, dataset, self.seed), &[Split::Feedback])?];
        let feedback =
            Feedback::from(Scale::new(&self.bench.task, &[Split::Feedback])?.score(&trials)?);
        self.bench.lab.store.settle(self.run, &dataset.sha256, trials[0].id, &json!(feedback))?;
        Ok(feedback)
    }
}

/// The dataset with the highest feedback score, and the earliest of equals.
pub(super) fn best(submissions: &[Submission]) -> Result<Option<&String>, Error> {
    let scored = Feedback::of_all(submissions)?.into_iter();
    Ok(scored
        .min_by(|(_, a), (_, b)| b.score.total_cmp(&a.score))
        .map(|(submission, _)| &submission.dataset))
}
