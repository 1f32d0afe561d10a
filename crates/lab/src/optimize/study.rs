//! Several runs asked for at once: recorded first, then carried out in turn.

use datapalate_store::{Run, Status, StudyId};
use datapalate_tasks::{GROUPS, Protocol, Split, Task};
use serde::Deserialize;

use super::run::{carry_out, finish};
use super::{Agent, ReferenceDatasets, Settings};
use crate::{Bench, Conditions, Entrant, Error, Lab, Launch, Plan, Site, Terms, seeds};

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
        self.record_under(study, &[], &Terms::default())
    }

    /// The same, with `entrants` beside the study's built-in agents.
    pub fn record_under(
        &self,
        study: Study,
        entrants: &[Entrant],
        terms: &Terms,
    ) -> Result<StudyId, Error> {
        let built_in =
            study.agents.into_iter().map(|name| Entrant { name, launch: Launch::default() });
        let entrants: Vec<Entrant> = built_in.chain(entrants.iter().cloned()).collect();
        if let Some(twin) = entrants
            .iter()
            .find(|a| entrants.iter().any(|b| a.name == b.name && a.launch != b.launch))
        {
            return Err(Error::Input(format!(
                "two different agents are called `{}`; rename one",
                twin.name
            )));
        }
        if study.repeats == 0 {
            return Err(Error::Input("a study needs one repeat or more".into()));
        }
        let mut runs: Vec<Settings> = Vec::new();
        for mut task in study.tasks {
            terms.apply(&mut task.spec)?;
            refuse_unplayable(&task)?;
            let bench = self.bench_at(task, terms.site.clone().configured()?)?;
            bench.checker.refuse_long_pool(&bench.task.rows)?;
            ReferenceDatasets::draw(&bench, study.seed)?;
            let Bench { conditions, task, .. } = bench;
            for Entrant { name, launch } in &entrants {
                for seed in seeds(study.seed, study.repeats) {
                    let run = Settings {
                        conditions: conditions.clone(),
                        task_source: task.source.clone(),
                        agent: name.clone(),
                        seed,
                        reference_seed: study.seed,
                        launch: launch.on(&task),
                        terms: terms.clone(),
                    };
                    // A task or agent named twice would count one run as two.
                    if runs
                        .iter()
                        .all(|r| (&r.conditions, &r.agent, r.seed) != (&conditions, name, seed))
                    {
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
        self.carry_out_at(runs, agents, &Site::default())
    }

    /// The same, with `site` in place of what was recorded, as far as it says anything.
    pub fn carry_out_at(&self, runs: &[Run], agents: Agents, site: &Site) -> Result<(), Error> {
        let mut open = Vec::new();
        for run in runs.iter().filter(|run| run.status != Status::Finished) {
            open.push((run.id, Settings::deserialize(&run.settings)?));
        }
        let (mut work, mut seconds) = (Vec::new(), 0.0);
        for runs in open.chunk_by(|(_, a), (_, b)| a.conditions == b.conditions) {
            let bench = self.reopen(&runs[0].1, site)?;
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
            self.progress.announce(
                &format!("{count} with references, if each agent trains once"),
                seconds,
                work.iter().all(|(bench, _)| bench.is_timed()),
            );
        }
        // Each bench, with its model, is dropped before the next one loads.
        for (bench, runs) in work {
            if bench.scorer.may_change() {
                self.score_again(&bench, agents)?;
            }
            for (id, settings) in runs {
                let today = Settings { conditions: bench.conditions.clone(), ..settings.clone() };
                if today != *settings {
                    self.store.set_settings(*id, &serde_json::json!(today))?;
                }
                carry_out(&bench, *id, &today, agents(&settings.agent)?.as_ref())?;
            }
        }
        Ok(())
    }

    /// Runs under equal conditions are pooled, so the earlier ones need today's scorer too.
    fn score_again(&self, bench: &Bench, agents: Agents) -> Result<(), Error> {
        for run in self.store.runs()?.iter().filter(|run| run.status == Status::Finished) {
            let settings = Settings::deserialize(&run.settings)?;
            if settings.conditions == bench.conditions {
                self.progress
                    .note(&format!("{} is scored again, in case the scorer has changed", run.id));
                finish(bench, run.id, &settings, agents(&settings.agent)?.as_ref())?;
            }
        }
        Ok(())
    }

    fn reopen(&self, settings: &Settings, site: &Site) -> Result<Bench<'_>, Error> {
        let Settings { conditions, task_source, terms, .. } = settings;
        let mut task = Task::reopen(task_source, conditions.data_seed).map_err(|cause| {
            Error::Input(format!(
                "the run needs its task as it was, at {task_source}; put it back there. ({cause})"
            ))
        })?;
        terms.apply(&mut task.spec)?;
        let bench = self.bench_at(task, site.clone().or(terms.site.clone()).configured()?)?;
        if !self.differ_only_in_scorer(&bench.conditions, conditions)? {
            return Err(Error::Input(format!(
                "the task `{task_source}`, its recipe or the engine has changed since this run was \
                 recorded, so its scores would not be comparable. Restore it, or start a new run"
            )));
        }
        Ok(bench)
    }

    /// A scorer that was mended, or came with an upgrade, must not cost an agent its work. The run
    /// is scored by today's, and filed under it.
    fn differ_only_in_scorer(&self, a: &Conditions, b: &Conditions) -> Result<bool, Error> {
        let rest = |own: &Conditions| {
            let mut recipe = self.store.recipe(&own.recipe_fingerprint)?;
            recipe["scoring"].take();
            Ok::<_, Error>((
                recipe,
                Conditions { recipe_fingerprint: String::new(), ..own.clone() },
            ))
        };
        Ok(rest(a)? == rest(b)?)
    }
}

fn refuse_unplayable(task: &Task) -> Result<(), Error> {
    let (name, pool, size) = (&task.spec.name, task.rows.pool.len(), task.dataset_size());
    Err(Error::Input(match task.spec.protocol {
        _ if pool == 0 => format!(
            "the task `{name}` has no pool for an agent to choose from. Make it with `init --pool`, \
             or use `compare`, which needs none"
        ),
        Protocol::Rank if pool / GROUPS < size => format!(
            "the pool of `{name}` has {pool} rows, too few for {GROUPS} groups of {size}; lower \
             --rows-per-dataset"
        ),
        Protocol::Optimize if task.rows.feedback.is_empty() => {
            format!(
                "the task `{name}` has no feedback split, so it can only be played under `rank`"
            )
        }
        _ => return Ok(()),
    }))
}

/// An agent's datasets are not known yet, so one of the same size stands in for each.
fn estimate<'a>(
    bench: &Bench,
    runs: impl Iterator<Item = &'a Settings>,
    seed: u64,
) -> Result<f64, Error> {
    let references = ReferenceDatasets::draw(bench, seed)?;
    let (groups, splits) = match bench.task.spec.protocol {
        Protocol::Optimize => (1, Split::ALL.as_slice()),
        Protocol::Rank => (GROUPS, [Split::Target].as_slice()),
    };
    let trainings =
        runs.flat_map(|run| std::iter::repeat_n(run, groups * run.terms.train_seeds.unwrap_or(1)));
    let own = trainings
        .zip(0..)
        .map(|(run, number)| Plan::new(&run.agent, &references.random[0], u64::MAX - number));
    bench.estimate(&[own.collect(), references.plans().concat()].concat(), splits)
}
