//! Summaries over runs: for each agent and task, between agents, and over all tasks.

use std::collections::{BTreeMap, HashSet};

use datapalate_data::{Problem, Record};
use datapalate_records::{
    Conditions, Error, Isolation, Launch, PickReference, Score, Slice, SplitScores, Trial,
    benchmaxxing, pairs,
};
use datapalate_stats::{
    Difference, Overall, RankingSummary, SeedNoise, Summary, across_runs, overall, summary,
};
use datapalate_store::{EvaluationKey, Run, Status, Store};
use datapalate_tasks::{Case, Row, Split};
use serde::Serialize;
use serde_json::Value;

use crate::RunReport;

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
    /// Of those, the ones that count with the untrained model's score, through the agent's fault.
    pub failed: usize,
    /// Runs without a score, which are left out.
    pub unfinished: usize,
    /// Of those, the ones that failed through our fault or a vendor's.
    pub unscored: usize,
    /// Whether a run's data holds copies of evaluation items.
    pub leaks: bool,
    pub target: Option<Summary>,
    pub hidden: Option<Summary>,
    /// With no interval, since the runs share the references' noise.
    pub gap_closed: Option<Summary>,
    /// How many runs show a sign of it. One honest run in forty does.
    pub benchmaxxing: usize,
    /// The signs that the runs show together.
    pub benchmaxxing_signs: Vec<String>,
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
            let groups: Vec<AgentRuns> = agents
                .iter()
                .flat_map(|agent| AgentRuns::among(&runs, conditions, *agent))
                .collect();
            for group in &groups {
                summaries.push(group.summary(conditions, &agents)?);
            }
            pairs.extend(AgentPair::all(store, conditions, &groups, &agents)?);
        }

        // Two versions of one task are not two tasks, and an agent that lacks a task has no mean.
        let are_distinct =
            distinct(tasks.iter().map(|conditions| &conditions.task)).len() == tasks.len();
        let mut means = Vec::new();
        for agent in agents {
            let of_agent = summaries.iter().filter(|summary| {
                (summary.agent.as_str(), summary.forecast, summary.isolation)
                    == (agent.name, agent.forecast, agent.isolation)
                    && summary.setup.is_none()
            });
            let targets: Vec<Summary> = of_agent.filter_map(|summary| summary.target).collect();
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
            forecast: settings.overrides.forecast,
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
    let terms = &run.settings.overrides;
    (&run.settings.launch, [terms.train_seeds, terms.eval_repeats].map(|count| count.unwrap_or(1)))
}

/// One agent's runs under one set of conditions, and one setup.
struct AgentRuns<'a> {
    agent: Identity<'a>,
    setup: Option<String>,
    finished: Vec<&'a RunReport>,
    unfinished: Vec<&'a RunReport>,
}

impl<'a> AgentRuns<'a> {
    fn among(runs: &'a [RunReport], conditions: &Conditions, agent: Identity<'a>) -> Vec<Self> {
        let is_of_agent =
            |run: &&RunReport| run.settings.conditions == *conditions && Identity::of(run) == agent;
        let matching = Vec::from_iter(runs.iter().filter(is_of_agent));
        let setups = distinct(matching.iter().map(|run| setup(run)));
        let group = |wanted| {
            let runs = Vec::from_iter(matching.iter().copied().filter(|run| setup(run) == wanted));
            Self::new(agent, (setups.len() > 1).then(|| format!("as in {}", runs[0].id)), runs)
        };
        setups.iter().copied().map(group).collect()
    }

    fn new(agent: Identity<'a>, setup: Option<String>, runs: Vec<&'a RunReport>) -> Self {
        let (mut finished, unfinished): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|run| run.status == Status::Finished);
        let mut trials = HashSet::new();
        // Each failed run counts, though all have the untrained model's trial.
        let handed_in = |run: &'a RunReport| match run.outcome.has_failed() {
            true => Some(&run.id),
            false => run.outcome.rank.as_ref()?.assignment_sha256.as_ref(),
        };
        // Of runs that repeat each other, the latest knows most about the noise.
        finished.reverse();
        finished.retain(|run| trials.insert((run.outcome.trial, handed_in(run))));
        finished.reverse();
        Self { agent, setup, finished, unfinished }
    }

    fn label(&self, all: &[Identity]) -> String {
        with_setup(self.agent.label(all), &self.setup)
    }

    /// A run names one trial and one evaluation, which is not all of a group that had several.
    /// Data that copies items gets no verdict.
    fn can_be_paired(&self) -> bool {
        let mut ranks = self.finished.iter().filter_map(|run| run.outcome.rank.as_ref());
        !self.finished.is_empty()
            && self.finished.iter().all(|run| !run.outcome.has_failed() && !run.outcome.leaks())
            && ranks.all(|rank| rank.train_seeds * rank.eval_repeats == 1)
    }

    /// Several runs show their own.
    fn noise(&self) -> SeedNoise {
        self.finished[0].outcome.target_noise.unwrap_or(SeedNoise::Measured)
    }

    fn trials(
        &self,
        store: &Store,
        conditions: &Conditions,
        target: &str,
    ) -> Result<Vec<Trial>, Error> {
        let ids = self
            .finished
            .iter()
            .filter_map(|run| Some((run.outcome.trial?, run.outcome.checkpoint_sha256.clone())));
        ids.map(|(id, checkpoint)| {
            let items = store
                .item_scores(&EvaluationKey::of_run(id, conditions, target))?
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
        let ranking = (!rankings.is_empty()).then(|| RankingSummary::new(&rankings)).transpose()?;
        let outcomes = Vec::from_iter(finished.iter().map(|run| &run.outcome));
        let [target, hidden] =
            mean_scores(&Vec::from_iter(outcomes.iter().map(|outcome| &outcome.scores)))?;
        let gain = match outcomes.as_slice() {
            [only] => only.target_differences.as_ref().map(|all| {
                let (mean, ends) = (all.random.difference, all.random.interval());
                let [low, high] = [0, 1].map(|side| ends.map(|ends| ends[side]));
                Summary { mean, deviation: None, low, high, count: 1 }
            }),
            _ => {
                let [random, _] = reference_scores(finished.iter().copied(), |all| &all.random)?;
                let spread = ranking.as_ref().and_then(|ranking| ranking.gain);
                let gain = target.zip(random).map(|(target, random)| target.minus(&random));
                // Runs of several studies may weigh their references unequally.
                gain.zip(spread).map(|(gain, spread)| {
                    let moved = |end: f64| end + spread.mean - gain.mean;
                    Summary { low: gain.low.map(moved), high: gain.high.map(moved), ..spread }
                })
            }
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
            ranking: ranking.map(|ranking| RankingSummary { top: target, gain, ..ranking }),
            runs: finished.len(),
            failed: outcomes.iter().filter(|outcome| outcome.has_failed()).count(),
            unfinished: self.unfinished.len(),
            unscored: self.unfinished.iter().filter(|run| run.status == Status::Unscored).count(),
            leaks: outcomes.iter().any(|outcome| outcome.leaks()),
            target,
            hidden,
            gap_closed: over(|run| run.outcome.gap_closed)?.map(|summary| Summary {
                low: None,
                high: None,
                ..summary
            }),
            benchmaxxing_signs: benchmaxxing(&outcomes),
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
        groups: &[AgentRuns],
        all: &[Identity],
    ) -> Result<Vec<Self>, Error> {
        let groups: Vec<&AgentRuns> = groups.iter().filter(|group| group.can_be_paired()).collect();
        let Some(target) =
            groups.get(1).and_then(|second| second.finished[0].outcome.target_sha256.as_ref())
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
        let slice =
            Slice::of_rows(&[Split::Target], rows.iter().enumerate().collect(), conditions.metric)?;
        let trials: Vec<_> = groups
            .iter()
            .map(|group| group.trials(store, conditions, target))
            .collect::<Result<_, _>>()?;
        let places = pairs(groups.len());
        let pair = |(a, b): &(usize, usize)| {
            Ok(Self {
                conditions: conditions.clone(),
                a: groups[*a].label(all),
                b: groups[*b].label(all),
                difference: slice.difference_under(
                    [*a, *b].map(|at| (trials[at].as_slice(), groups[at].noise())),
                    places.len(),
                )?,
            })
        };
        places.iter().map(pair).collect()
    }
}

/// Target and hidden, over runs. Each is absent unless every run has it.
fn mean_scores(runs: &[&SplitScores]) -> Result<[Option<Summary>; 2], Error> {
    let over = |pick: fn(&SplitScores) -> &Option<Score>| {
        let all: Option<Vec<_>> =
            runs.iter().map(|run| Some(pick(run).as_ref()?.estimate)).collect();
        all.filter(|all| !all.is_empty()).map(|all| across_runs(&all)).transpose()
    };
    Ok([over(|run| &run.target)?, over(|run| &run.hidden)?])
}

/// A reference's target and hidden, over the studies that these runs belong to. Studies of one
/// seed have the same references, of which the latest is taken.
pub fn reference_scores<'a>(
    runs: impl Iterator<Item = &'a RunReport>,
    pick: PickReference,
) -> Result<[Option<Summary>; 2], Error> {
    let of_run = |run: &'a RunReport| {
        Some((run.settings.reference_seed, &pick(&run.outcome.references).as_ref()?.scores))
    };
    let by_seed = BTreeMap::from_iter(runs.filter_map(of_run));
    // The untrained model is the same under every seed.
    mean_scores(&distinct(by_seed.into_values()))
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
