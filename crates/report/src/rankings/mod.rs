//! Ranking metrics from a table of group scores in DataSense-Bench's layout.

mod units;

use std::collections::BTreeMap;

use datapalate_data::{Problem, Record};
use datapalate_records::Error;
use datapalate_stats::{Ranking, RankingSummary, Summary};
use datapalate_tasks::Problems;
use serde::Serialize;
use serde_json::{Map, Value};

use self::units::Stated;

pub use self::units::Unit;

#[derive(Clone, Debug, Serialize)]
pub struct Rankings {
    pub agents: Vec<Ranked>,
    /// All agents' runs on each task together: can anyone rank on it?
    pub tasks: Vec<Ranked>,
    /// For each task that the baselines have.
    pub references: BTreeMap<String, Baselines>,
    pub notes: Vec<String>,
}

/// From 0 to 100.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Baselines {
    pub base: Option<f64>,
    pub random: Option<f64>,
    pub random_deviation: Option<f64>,
}

/// Means over runs, each with its sample deviation and 95% interval. Scores run from 0 to 100.
#[derive(Clone, Debug, Serialize)]
pub struct Ranked {
    pub task: String,
    pub agent: Option<String>,
    /// `top`, `gain` and `spearman`, each also with `_deviation`, `_low` and `_high`.
    #[serde(flatten)]
    pub means: BTreeMap<String, Option<f64>>,
    /// The share of runs whose first group scored best.
    pub best_group: f64,
    pub best_group_low: f64,
    pub best_group_high: f64,
    pub best_groups: usize,
    pub p_value: f64,
    pub p_value_exact: bool,
    pub failed: usize,
    pub runs: Vec<RankedRun>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RankedRun {
    pub run: String,
    /// The groups', in the predicted order. A failed run has none.
    pub scores: Vec<f64>,
    #[serde(flatten)]
    pub ranking: Ranking,
}

/// A score as written, before the table's unit is known.
#[derive(Clone, Copy)]
struct Written {
    number: f64,
    has_percent_sign: bool,
    /// Whether it is in a table as DataSense-Bench and `runs get` write them, which hold fractions.
    is_exported: bool,
}

/// Task, agent, run and group; nothing in place of a score marks a failed run.
type Table = BTreeMap<String, BTreeMap<String, BTreeMap<String, BTreeMap<usize, Option<Written>>>>>;

/// `unit` is that of the table, where its scores and the baselines do not show it.
pub fn rankings(
    scores: &str,
    baselines: Option<&str>,
    unit: Option<Unit>,
) -> Result<Rankings, Error> {
    let baselines = baselines.map(read_baselines).transpose()?;
    let mut all = Rankings {
        agents: Vec::new(),
        tasks: Vec::new(),
        references: BTreeMap::new(),
        notes: Vec::new(),
    };
    for (task, agents) in read_table(scores)? {
        let groups = || agents.values().flat_map(BTreeMap::values);
        let written = Vec::from_iter(groups().flat_map(BTreeMap::values).flatten().copied());
        let of_task = baselines.iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case(&task));
        let stated = Stated::read(of_task.map_or(&Value::Null, |(_, numbers)| numbers), &task)?;
        let unit = units::of_table(&task, &written, unit, &stated)?;
        let points = |score: &Written| {
            if score.has_percent_sign { score.number } else { unit.points(score.number) }
        };
        let count = groups().filter_map(|run| run.keys().max()).copied().max().unwrap_or(0);
        let known @ Baselines { base, random, .. } = stated.in_points(&task, unit)?;
        if baselines.is_some() {
            all.references.insert(task.clone(), known);
            all.notes.extend(random.is_none().then(|| {
                format!("{task}: the baselines have no `{task}.random.mean`, so there is no gain")
            }));
        }

        let mut pooled = Vec::new();
        for (agent, runs) in &agents {
            let mut agent_runs = Vec::new();
            for (run, groups) in runs {
                let found: Vec<f64> = groups.values().flatten().map(points).collect();
                let ranking = match found.len() {
                    0 => Ranking::failed(count, base, random)?,
                    scored if scored == count => Ranking::new(&found, random)?,
                    scored => {
                        return Err(Error::Input(format!(
                            "{scores}: run {run} of {agent} on {task} has scores for {scored} of {count} \
                             groups. Add the missing ones or, if the run failed, leave all its scores empty"
                        )));
                    }
                };
                agent_runs.push(RankedRun { run: run.clone(), scores: found, ranking });
            }
            pooled.extend(agent_runs.iter().map(|ranked| RankedRun {
                run: format!("{agent} {}", ranked.run),
                ..ranked.clone()
            }));
            all.agents.push(Ranked::new(&task, Some(agent), agent_runs)?);
        }
        all.tasks.push(Ranked::new(&task, None, pooled)?);
    }
    Ok(all)
}

impl Ranked {
    fn new(task: &str, agent: Option<&String>, runs: Vec<RankedRun>) -> Result<Self, Error> {
        let rankings: Vec<Ranking> = runs.iter().map(|run| run.ranking.clone()).collect();
        let summary = RankingSummary::new(&rankings)?;
        let mut means = BTreeMap::new();
        for (name, summary, least) in [
            ("top", &summary.top, 0.0),
            ("gain", &summary.gain, -100.0),
            ("spearman", &summary.spearman, -1.0),
        ] {
            let part = |pick: fn(&Summary) -> Option<f64>| summary.as_ref().and_then(pick);
            means.insert(name.to_owned(), part(|summary| Some(summary.mean)));
            means.insert(format!("{name}_deviation"), part(|summary| summary.deviation));
            means.insert(
                format!("{name}_low"),
                part(|summary| summary.low).map(|low| low.max(least)),
            );
            means.insert(
                format!("{name}_high"),
                part(|summary| summary.high).map(|high| high.min(100.0)),
            );
        }
        Ok(Self {
            task: task.to_owned(),
            agent: agent.cloned(),
            means,
            best_group: summary.best_group,
            best_group_low: summary.best_group_low,
            best_group_high: summary.best_group_high,
            best_groups: summary.best_groups,
            p_value: summary.p_value,
            p_value_exact: summary.p_value_exact,
            failed: summary.failed,
            runs,
        })
    }
}

fn read_table(source: &str) -> Result<Table, Error> {
    let (mut table, mut problems) = (Table::new(), Problems::default());
    for record in datapalate_data::records(source)? {
        let added = record.and_then(|Record { file, line, fields }| {
            add_row(&mut table, &fields).map_err(|problem| problem.at(&file, line))
        });
        added.unwrap_or_else(|problem| problems.push(problem));
    }
    problems.into_result()?;
    if table.is_empty() {
        return Err(Problem::in_file(
            source,
            "there are no rows; expected task, agent, run, group and score",
        )
        .into());
    }
    Ok(table)
}

fn add_row(table: &mut Table, fields: &Map<String, Value>) -> Result<(), Problem> {
    let cell =
        |name: &str| match fields.iter().find(|(key, _)| key.trim().eq_ignore_ascii_case(name)) {
            Some((_, Value::String(text))) => Ok(text.trim().to_owned()),
            Some((_, Value::Null)) => Ok(String::new()),
            Some((_, other)) => Ok(other.to_string()),
            None => Err(Problem::in_field(
                name,
                "the column is missing; expected task, agent, run, group and score",
            )),
        };
    let label = |name: &str| match cell(name)? {
        text if text.is_empty() => Err(Problem::in_field(name, "the cell is empty; fill it in")),
        text => Ok(text),
    };
    let group = label("group")?;
    let place = group
        .trim_end_matches(".0")
        .parse()
        .ok()
        .filter(|place| (1..=datapalate_stats::MOST_GROUPS).contains(place));
    let place = place.ok_or_else(|| {
        let most = datapalate_stats::MOST_GROUPS;
        Problem::in_field(
            "group",
            format!("expected a place from 1 (predicted best) to {most}, found {group}"),
        )
    })?;
    let score = read_score(&cell("score")?, cell("cases_per_evaluation").is_ok())?;
    let run = table
        .entry(label("task")?)
        .or_default()
        .entry(label("agent")?)
        .or_default()
        .entry(label("run")?);
    match run.or_default().insert(place, score) {
        Some(_) => Err(Problem::in_field(
            "group",
            "this run has this group twice; average its repeats into one row",
        )),
        None => Ok(()),
    }
}

fn read_score(text: &str, is_exported: bool) -> Result<Option<Written>, Problem> {
    if text.is_empty() || text.eq_ignore_ascii_case("failed") {
        return Ok(None);
    }
    // No score reaches a thousand, so a comma can only be a decimal one.
    let number = text.trim_end_matches('%').trim().replace(',', ".").parse().ok();
    match number.filter(|number| (0.0..=100.0).contains(number)) {
        Some(number) => {
            Ok(Some(Written { number, has_percent_sign: text.ends_with('%'), is_exported }))
        }
        None => Err(Problem::in_field(
            "score",
            format!(
                "expected a fraction or a percentage, or nothing for a failed run; found {text}"
            ),
        )),
    }
}

fn read_baselines(source: &str) -> Result<Map<String, Value>, Error> {
    let records: Vec<Record> = datapalate_data::records(source)?.collect::<Result<_, _>>()?;
    Ok(records.into_iter().flat_map(|record| record.fields).collect())
}
