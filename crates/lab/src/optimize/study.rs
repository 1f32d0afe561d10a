//! Several runs asked for at once: recorded first, then carried out in turn.

use datapalate_store::{Run, Status, StudyId};
use datapalate_tasks::{Split, Task};
use serde::Deserialize;

use super::run::{ReferenceDatasets, carry_out};
use super::{Agent, Settings};
use crate::{Bench, Error, Lab, Plan, seeds};

/// Every agent on every task, `repeats` times with consecutive seeds.
pub struct Study {
    pub tasks: Vec<Task>,
    pub agents: Vec<String>,
    pub repeats: usize,
    pub seed: u64,
}

/// Finds an agent by the name under which a run was recorded.
pub type Agents<'a> = &'a dyn Fn(&str) -> Result<Box<dyn Agent>, Error>;

impl Lab {
    /// Records the study's runs, and starts none.
    pub fn record(&self, study: Study) -> Result<StudyId, Error> {
        let mut runs: Vec<Settings> = Vec::new();
        for task in study.tasks {
            if task.rows.pool.is_empty() {
                return Err(Error::Input(format!(
                    "the task `{}` has no pool for an agent to choose from. Make it with `init \
                     --pool`, or use `compare`, which needs none",
                    task.spec.name
                )));
            }
            let Bench { conditions, task, .. } = self.bench(task)?;
            for agent in &study.agents {
                for seed in seeds(study.seed, study.repeats) {
                    let (conditions, task_source) = (conditions.clone(), task.source.clone());
                    let run = Settings {
                        conditions,
                        task_source,
                        agent: agent.clone(),
                        seed,
                        reference_seed: study.seed,
                    };
                    // A task or agent named twice would count one run as two.
                    if runs.iter().all(|r| {
                        (&r.conditions, &r.agent, r.seed) != (&run.conditions, agent, seed)
                    }) {
                        runs.push(run);
                    }
                }
            }
        }
        Ok(self
            .store
            .put_study(&runs.iter().map(|run| serde_json::json!(run)).collect::<Vec<_>>())?)
    }

    /// Carries out those of the runs that are not finished. One that fails is left unscored, and
    /// the others go on.
    pub fn carry_out(&self, runs: &[Run], agents: Agents) -> Result<(), Error> {
        let mut open = Vec::new();
        for run in runs.iter().filter(|run| run.status != Status::Finished) {
            open.push((run.id, Settings::deserialize(&run.settings)?));
        }
        let (mut work, mut seconds) = (Vec::new(), 0.0);
        for runs in open.chunk_by(|(_, a), (_, b)| a.conditions == b.conditions) {
            let bench = self.reopen(&runs[0].1)?;
            seconds += estimate(
                &bench,
                runs.iter().map(|(_, settings)| settings),
                runs[0].1.reference_seed,
            )?;
            work.push((bench, runs));
        }
        if let [first, ..] = runs
            && !open.is_empty()
        {
            let count = if open.len() == 1 {
                open[0].0.to_string()
            } else {
                format!("{} runs", open.len())
            };
            self.progress.note(&format!(
                "If this is interrupted, `datapalate resume {}` finishes it",
                first.study
            ));
            self.progress
                .announce(&format!("{count} with references, if each agent trains once"), seconds);
        }
        // Each bench, with its model, is dropped before the next one loads.
        for (bench, runs) in work {
            for (id, settings) in runs {
                carry_out(&bench, *id, settings, agents(&settings.agent)?.as_ref())?;
            }
        }
        Ok(())
    }

    fn reopen(&self, settings: &Settings) -> Result<Bench<'_>, Error> {
        let Settings { conditions, task_source, .. } = settings;
        let task = Task::open(task_source, Some(conditions.data_seed)).map_err(|cause| {
            Error::Input(format!(
                "the run needs its task as it was, at {task_source}; put it back there. ({cause})"
            ))
        })?;
        let bench = self.bench(task)?;
        if bench.conditions != *conditions {
            return Err(Error::Input(format!(
                "the task `{task_source}`, its recipe or the engine has changed since this run was \
                 recorded, so its scores would not be comparable. Restore it, or start a new run"
            )));
        }
        Ok(bench)
    }
}

/// An agent's datasets are not known yet, so one of the same size stands in for each.
fn estimate<'a>(
    bench: &Bench,
    runs: impl Iterator<Item = &'a Settings>,
    seed: u64,
) -> Result<f64, Error> {
    let (references, stand_in) = (
        ReferenceDatasets::draw(bench, seed)?,
        bench.checker.dataset(bench.task.reference(datapalate_tasks::Reference::Random, seed))?,
    );
    let own =
        runs.zip(0..).map(|(run, number)| Plan::new(&run.agent, &stand_in, u64::MAX - number));
    bench.estimate(&[own.collect(), references.plans().concat()].concat(), &Split::ALL)
}
