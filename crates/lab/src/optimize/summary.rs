//! Summaries over runs: for each agent and task, between agents, and over all tasks.

use std::collections::HashSet;

use datapalate_data::{Problem, Record};
use datapalate_stats::{Difference, Overall, RankingSummary, Summary, overall, summary};
use datapalate_store::{Run, Status, Store};
use datapalate_tasks::{Case, Row, Split};
use serde::Serialize;
use serde_json::Value;

use super::RunReport;
use crate::scores::Scale;
use crate::{Conditions, Error, Isolation, Launch, Trial};

#[derive(Clone, Debug, Serialize)]
pub struct StudyReport {
    pub runs: Vec<RunReport>,
    pub summaries: Vec<AgentSummary>,
    pub pairs: Vec<AgentPair>,
    pub overall: Vec<OverallSummary>,
}

/// One agent on one task, over its finished runs.
#[derive(Clone, Debug, Serialize)]
pub struct AgentSummary {
    #[serde(flatten)]
    pub conditions: Conditions,
    pub agent: String,
    /// Its name in `pairs`.
    pub label: String,
    /// Where the agent was started or measured in several ways on this task: which of them this is.
    pub setup: Option<String>,
    /// The runs that count.
    pub run_ids: Vec<String>,
    /// Runs with forecasts, or with another isolation, are summed up apart.
    pub forecast: bool,
    pub isolation: Isolation,
    /// Runs that repeat another's seed and dataset are the same trial, and count once.
    pub runs: usize,
    pub unfinished: usize,
    pub target: Option<Summary>,
    pub hidden: Option<Summary>,
    pub gap_closed: Option<Summary>,
    /// How many runs show a sign of it.
    pub benchmaxxing: usize,
    /// Over the runs' own mean absolute errors.
    pub forecast_error: Option<Summary>,
    pub ranking: Option<RankingSummary>,
}

/// Agent `a` minus agent `b` on one task's target, over items and runs, corrected for the task's pairs.
#[derive(Clone, Debug, Serialize)]
pub struct AgentPair {
    #[serde(flatten)]
    pub conditions: Conditions,
    pub a: String,
    pub b: String,
    #[serde(flatten)]
    pub difference: Difference,
}

/// The unweighted mean of an agent's target scores over all the tasks.
#[derive(Clone, Debug, Serialize)]
pub struct OverallSummary {
    pub agent: String,
    pub forecast: bool,
    pub isolation: Isolation,
    #[serde(flatten)]
    pub overall: Overall,
}

impl StudyReport {
    pub fn new(store: &Store, runs: &[Run]) -> Result<Self, Error> {
        let runs: Vec<RunReport> =
            runs.iter().map(|run| RunReport::new(store, run)).collect::<Result<_, _>>()?;
        let tasks = distinct(runs.iter().map(|run| &run.settings.conditions));
        let agents = distinct(runs.iter().map(Identity::of));
        let (mut summaries, mut pairs) = (Vec::new(), Vec::new());
        for conditions in &tasks {
            let entrants: Vec<Entrant> =
                agents.iter().flat_map(|agent| Entrant::among(&runs, conditions, *agent)).collect();
            for entrant in &entrants {
                summaries.push(entrant.summary(conditions, &agents)?);
            }
            pairs.extend(AgentPair::all(store, conditions, &entrants, &agents)?);
        }

        // Two versions of one task are not two tasks, and an agent that lacks a task has no mean.
        let are_distinct =
            distinct(tasks.iter().map(|conditions| &conditions.task)).len() == tasks.len();
        let mut means = Vec::new();
        for agent in agents {
            let own = summaries.iter().filter(|own| {
                (own.agent.as_str(), own.forecast, own.isolation)
                    == (agent.name, agent.forecast, agent.isolation)
                    && own.setup.is_none()
            });
            let targets: Vec<Summary> = own.filter_map(|summary| summary.target).collect();
            if are_distinct && targets.len() == tasks.len() {
                means.push(OverallSummary {
                    agent: agent.name.into(),
                    forecast: agent.forecast,
                    isolation: agent.isolation,
                    overall: overall(&targets)?,
                });
            }
        }
        Ok(Self { runs, summaries, pairs, overall: means })
    }
}

/// What must be equal for runs to count as one agent's.
#[derive(Clone, Copy, PartialEq)]
struct Identity<'a> {
    name: &'a str,
    forecast: bool,
    isolation: Isolation,
}

impl<'a> Identity<'a> {
    fn of(run: &'a RunReport) -> Self {
        let settings = &run.settings;
        Self {
            name: &settings.agent,
            forecast: settings.terms.forecast,
            isolation: settings.launch.isolation,
        }
    }

    /// Its name, with what tells it from others of that name.
    fn label(&self, all: &[Self]) -> String {
        match all.iter().filter(|other| other.name == self.name).count() {
            1 => self.name.into(),
            _ => label(self.name, self.forecast, self.isolation),
        }
    }
}

/// An agent's name, with the terms that set its runs apart.
pub fn label(agent: &str, forecast: bool, isolation: Isolation) -> String {
    let marks =
        [(forecast, " (with forecasts)"), (isolation == Isolation::None, " (not isolated)")];
    marks.iter().filter(|(holds, _)| *holds).fold(agent.to_owned(), |name, (_, mark)| name + mark)
}

impl AgentSummary {
    /// Its name, with all that sets its runs apart.
    pub fn title(&self) -> String {
        with_setup(label(&self.agent, self.forecast, self.isolation), &self.setup)
    }
}

fn with_setup(name: String, setup: &Option<String>) -> String {
    setup.iter().fold(name, |name, setup| format!("{name} ({setup})"))
}

/// How a run's agent was started, and how often each of its groups was trained and evaluated.
fn setup(run: &RunReport) -> (&Launch, [usize; 2]) {
    let terms = &run.settings.terms;
    (&run.settings.launch, [terms.train_seeds, terms.eval_repeats].map(|own| own.unwrap_or(1)))
}

/// One agent's runs under one set of conditions, and one setup.
struct Entrant<'a> {
    agent: Identity<'a>,
    setup: Option<String>,
    finished: Vec<&'a RunReport>,
    unfinished: usize,
}

impl<'a> Entrant<'a> {
    fn among(runs: &'a [RunReport], conditions: &Conditions, agent: Identity<'a>) -> Vec<Self> {
        let is_own =
            |run: &&RunReport| run.settings.conditions == *conditions && Identity::of(run) == agent;
        let own = Vec::from_iter(runs.iter().filter(is_own));
        let setups = distinct(own.iter().map(|run| setup(run)));
        let entrant = |wanted| {
            let runs = Vec::from_iter(own.iter().copied().filter(|run| setup(run) == wanted));
            Self::new(agent, (setups.len() > 1).then(|| format!("as in {}", runs[0].id)), runs)
        };
        setups.iter().copied().map(entrant).collect()
    }

    fn new(agent: Identity<'a>, setup: Option<String>, runs: Vec<&'a RunReport>) -> Self {
        let (mut finished, unfinished): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|run| run.status == Status::Finished);
        let mut trials = HashSet::new();
        // Each failed ranking counts, though all have the untrained model's trial.
        let ranking = |run: &'a RunReport| {
            run.outcome.rank.as_ref().map(|rank| rank.assignment_sha256.as_ref().unwrap_or(&run.id))
        };
        finished.retain(|run| trials.insert((run.outcome.trial, ranking(run))));
        Self { agent, setup, finished, unfinished: unfinished.len() }
    }

    fn label(&self, all: &[Identity]) -> String {
        with_setup(self.agent.label(all), &self.setup)
    }

    /// A run names one trial and one evaluation, which is not all of a group that had several.
    fn can_be_paired(&self) -> bool {
        let mut ranks = self.finished.iter().filter_map(|run| run.outcome.rank.as_ref());
        !self.finished.is_empty()
            && ranks.all(|rank| rank.train_seeds * rank.eval_repeats == 1 && !rank.ranking.failed)
    }

    fn trials(&self, store: &Store, target: &str) -> Result<Vec<Trial>, Error> {
        let ids = self
            .finished
            .iter()
            .filter_map(|run| Some((run.outcome.trial?, run.outcome.checkpoint_sha256.clone())));
        ids.map(|(id, checkpoint)| {
            let items = store
                .items(id, target)?
                .ok_or_else(|| datapalate_store::Error::Unknown(format!("score for trial {id}")))?;
            Ok(Trial { id, checkpoint, splits: vec![(Split::Target, items)] })
        })
        .collect()
    }

    fn summary(&self, conditions: &Conditions, all: &[Identity]) -> Result<AgentSummary, Error> {
        let finished = &self.finished;
        let over = |value: fn(&RunReport) -> Option<f64>| {
            let values: Option<Vec<f64>> = finished.iter().map(|run| value(run)).collect();
            values.filter(|values| !values.is_empty()).map(|values| summary(&values)).transpose()
        };
        let rankings: Vec<_> = finished
            .iter()
            .filter_map(|run| Some(run.outcome.rank.as_ref()?.ranking.clone()))
            .collect();
        let bounded = |summary: Summary| Summary {
            low: summary.low.map(|low| low.max(0.0)),
            high: summary.high.map(|high| high.min(100.0)),
            ..summary
        };
        Ok(AgentSummary {
            conditions: conditions.clone(),
            agent: self.agent.name.to_owned(),
            label: self.label(all),
            setup: self.setup.clone(),
            run_ids: finished.iter().map(|run| run.id.clone()).collect(),
            forecast: self.agent.forecast,
            isolation: self.agent.isolation,
            forecast_error: over(|run| Some(run.forecasts.as_ref()?.mean_absolute_error))?,
            ranking: (!rankings.is_empty()).then(|| RankingSummary::new(&rankings)).transpose()?,
            runs: finished.len(),
            unfinished: self.unfinished,
            target: over(|run| Some(run.outcome.scores.target.as_ref()?.estimate.score))?
                .map(bounded),
            hidden: over(|run| Some(run.outcome.scores.hidden.as_ref()?.estimate.score))?
                .map(bounded),
            gap_closed: over(|run| run.outcome.gap_closed)?,
            benchmaxxing: finished
                .iter()
                .filter(|run| !run.outcome.benchmaxxing.is_empty())
                .count(),
        })
    }
}

impl AgentPair {
    fn all(
        store: &Store,
        conditions: &Conditions,
        entrants: &[Entrant],
        all: &[Identity],
    ) -> Result<Vec<Self>, Error> {
        let entrants: Vec<&Entrant> =
            entrants.iter().filter(|entrant| entrant.can_be_paired()).collect();
        let Some(target) =
            entrants.get(1).and_then(|second| second.finished[0].outcome.target_sha256.as_ref())
        else {
            return Ok(Vec::new());
        };
        let path = store.file(target)?.display().to_string();
        // Only what an interval needs, since an evaluator's cases are no rows of their kind.
        let placed = |record: Result<Record, Problem>| {
            let fields = Value::from(record?.fields);
            let [category, group] = ["/category", "/meta/group"]
                .map(|at| fields.pointer(at)?.as_str().map(String::from));
            Ok(Case { id: String::new(), category, group, request: None }.into_row())
        };
        let rows: Vec<Row> =
            datapalate_data::records(&path)?.map(placed).collect::<Result<_, Problem>>()?;
        let scale =
            Scale::of_rows(&[Split::Target], rows.iter().enumerate().collect(), conditions.metric)?;
        let trials: Vec<_> = entrants
            .iter()
            .map(|entrant| entrant.trials(store, &conditions.items_key(target, 0)))
            .collect::<Result<_, _>>()?;
        let places = crate::scores::pairs(entrants.len());
        let pair = |(a, b): &(usize, usize)| {
            Ok(Self {
                conditions: conditions.clone(),
                a: entrants[*a].label(all),
                b: entrants[*b].label(all),
                difference: scale.difference(&trials[*a], &trials[*b], places.len())?,
            })
        };
        places.iter().map(pair).collect()
    }
}

/// In the order of first appearance.
fn distinct<T: PartialEq>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.fold(Vec::new(), |mut seen, value| {
        if !seen.contains(&value) {
            seen.push(value);
        }
        seen
    })
}
