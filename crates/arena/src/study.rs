//! Several runs asked for at once: recorded first, then played in turn.

use datapalate_lab::{Arm, Bench, Lab, places, seeds};
use datapalate_records::{AgentSpec, Conditions, Error, Outcome, Overrides, Settings, Site};
use datapalate_store::{Run, RunId, Status, StudyId};
use datapalate_tasks::{GROUPS, Protocol, Split, Task};

use crate::references::references;
use crate::{Agent, Arena, optimize, rank, recorder};

/// Every agent on every task, `repeats` times with consecutive seeds.
pub struct Study {
    pub tasks: Vec<Task>,
    pub agents: Vec<AgentSpec>,
    pub repeats: usize,
    pub seed: u64,
    pub overrides: Overrides,
}

impl Study {
    /// Records its runs, and starts none.
    pub fn record(self, lab: &Lab) -> Result<StudyId, Error> {
        let Self { tasks, agents, repeats, seed: reference_seed, overrides } = self;
        let has_twin =
            |a: &&AgentSpec| agents.iter().any(|b| a.name == b.name && a.launch != b.launch);
        if let Some(AgentSpec { name, .. }) = agents.iter().find(has_twin) {
            return Err(Error::Input(format!(
                "two different agents are called `{name}`; rename one"
            )));
        }
        if repeats * agents.len() * tasks.len() == 0 {
            return Err(Error::Input(
                "a study needs a task, an agent, and one repeat or more".into(),
            ));
        }
        let mut runs: Vec<Settings> = Vec::new();
        for mut task in tasks {
            overrides.apply(&mut task.spec)?;
            refuse_unplayable(&task)?;
            let bench = lab.bench(task, places::site(overrides.site.clone())?)?;
            bench.checker.refuse_long_pool(&bench.task.rows)?;
            references(&bench, reference_seed)?;
            let Bench { conditions, task, .. } = bench;
            for AgentSpec { name, launch } in &agents {
                for seed in seeds(reference_seed, repeats) {
                    // A task or agent named twice would count one run as two.
                    let is_same = |run: &Settings| {
                        (&run.conditions, &run.agent, run.seed) == (&conditions, name, seed)
                    };
                    if !runs.iter().any(is_same) {
                        runs.push(Settings {
                            conditions: conditions.clone(),
                            task_source: task.source.clone(),
                            agent: name.clone(),
                            seed,
                            reference_seed,
                            launch: launch.on(&task),
                            overrides: overrides.clone(),
                        });
                    }
                }
            }
        }
        Ok(lab.store.put_study(&runs)?)
    }
}

/// Plays those of the runs that are not finished. One that fails is left unscored, and the others
/// go on. `site` takes the place of what was recorded, as far as it says anything.
pub fn run_study(lab: &Lab, runs: &[Run], agent: &dyn Agent, site: &Site) -> Result<(), Error> {
    let open = Vec::from_iter(runs.iter().filter(|run| run.status != Status::Finished));
    let (mut work, mut seconds) = (Vec::new(), 0.0);
    for runs in open.chunk_by(|a, b| a.settings.conditions == b.settings.conditions) {
        let bench = reopen(lab, &runs[0].settings, site)?;
        seconds += estimate(&bench, runs)?;
        work.push((Arena::new(bench), runs));
    }
    if let [first, rest @ ..] = open.as_slice() {
        let count =
            if rest.is_empty() { first.id.to_string() } else { format!("{} runs", open.len()) };
        lab.progress.note(&format!(
            "If this is interrupted, `datapalate resume {}` finishes it",
            first.study
        ));
        lab.progress.announce(
            &format!("{count} with references, if each agent trains once"),
            seconds,
            work.iter().all(|(arena, _)| arena.bench.is_timed()),
        );
    }
    // Each arena, with its models, is dropped before the next one loads any.
    for (arena, runs) in work {
        if arena.bench.scorer_may_change() {
            score_again(&arena, agent)?;
        }
        for Run { id, settings, .. } in runs {
            let _claim = lab.store.claim(*id)?;
            // Another process may have finished it meanwhile.
            if lab.store.run(*id)?.outcome.is_some() {
                continue;
            }
            let today = Settings { conditions: arena.bench.conditions.clone(), ..settings.clone() };
            if today != *settings {
                lab.store.set_settings(*id, &today)?;
            }
            if let Err(failure) = finish(&arena, *id, &today, agent) {
                lab.store.set_unscored(*id, &failure.to_string())?;
            }
        }
    }
    Ok(())
}

/// Lets the agent work, unless it has ended, and stores the outcome.
fn finish(arena: &Arena, id: RunId, settings: &Settings, agent: &dyn Agent) -> Result<(), Error> {
    let outcome = match arena.bench.task.spec.protocol {
        Protocol::Optimize => optimize::outcome(arena, id, settings, agent)?,
        Protocol::Rank => rank::outcome(arena, id, settings, agent)?,
    };
    let store = &arena.bench.lab.store;
    let ending = recorder::ending(&recorder::last_attempt(store, id)?.1);
    Ok(store.set_finished(id, &Outcome { ending, ..outcome })?)
}

/// Runs under equal conditions are pooled, so the earlier ones need today's scorer too.
fn score_again(arena: &Arena, agent: &dyn Agent) -> Result<(), Error> {
    let Bench { lab, conditions, .. } = &arena.bench;
    for Run { id, settings, status, .. } in lab.store.runs()? {
        if status == Status::Finished && settings.conditions == *conditions {
            lab.progress.note(&format!("{id} is scored again, in case the scorer has changed"));
            finish(arena, id, &settings, agent)?;
        }
    }
    Ok(())
}

fn reopen(lab: &Lab, settings: &Settings, site: &Site) -> Result<Bench, Error> {
    let Settings { conditions, task_source, overrides, .. } = settings;
    let mut task = Task::reopen(task_source, conditions.data_seed).map_err(|cause| {
        Error::Input(format!(
            "the run needs its task as it was, at {task_source}; put it back there. ({cause})"
        ))
    })?;
    overrides.apply(&mut task.spec)?;
    let bench = lab.bench_for(
        task,
        places::site(site.clone().or(overrides.site.clone()))?,
        Some(conditions),
    )?;
    // A scorer that was mended, or came with an upgrade, must not cost an agent its work. The run
    // is scored by today's, and filed under it.
    let without_scorer = |conditions: &Conditions| {
        let recipe = lab.store.recipe(&conditions.recipe_fingerprint)?.without_scorer();
        Ok::<_, Error>((
            recipe,
            Conditions { recipe_fingerprint: String::new(), ..conditions.clone() },
        ))
    };
    if without_scorer(&bench.conditions)? != without_scorer(conditions)? {
        return Err(Error::Input(format!(
            "the task `{task_source}`, its recipe or the engine has changed since this run was \
             recorded, so its scores would not be comparable. Restore it, or start a new run"
        )));
    }
    Ok(bench)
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

/// The agents' datasets are not known yet, so a random one stands in for each, under unused seeds.
fn estimate(bench: &Bench, runs: &[&Run]) -> Result<f64, Error> {
    let (groups, splits) = match bench.task.spec.protocol {
        Protocol::Optimize => (1, Split::ALL.as_slice()),
        Protocol::Rank => (GROUPS, [Split::Target].as_slice()),
    };
    let trainings =
        runs.iter().map(|run| groups * run.settings.overrides.train_seeds.unwrap_or(1)).sum();
    let mut arms = references(bench, runs[0].settings.reference_seed)?;
    let random = arms.iter().flat_map(Arm::datasets).next().cloned();
    arms.extend(
        random.map(|dataset| Arm::fixed("agents", dataset, seeds(u64::MAX / 2, trainings))),
    );
    bench.estimate(&Vec::from_iter(arms.into_iter().map(|arm| arm.on(splits))))
}
