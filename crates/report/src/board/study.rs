//! The leaderboard of stored runs.

use datapalate_lab::optimize::{AgentSummary, Reference, References, RunReport, StudyReport};
use datapalate_lab::{Error, Isolation, Quota, SplitScores};
use datapalate_stats::{Estimate, across_runs, across_tasks};

use super::{Board, Cost, Interval, Leaderboard, Mark, Standing};

type Pick = fn(&References) -> &Option<Reference>;
const REFERENCES: [(&str, Pick); 3] =
    [("expert", |all| &all.expert), ("random", |all| &all.random), ("base", |all| &all.base)];

impl Leaderboard {
    pub(crate) fn of_study(study: &StudyReport) -> Result<Self, Error> {
        let tasks = study.summaries.chunk_by(|a, b| a.conditions == b.conditions);
        let tasks: Vec<Board> = tasks.map(|own| board(study, own)).collect::<Result<_, _>>()?;
        let mut notes = Vec::from_iter((!tasks.is_empty()).then(|| {
            "Intervals are 95%. An agent’s covers both the items and its runs; that of a reference which was \
             trained once may cover the items alone. The cost is that of one run. Base is the untrained model, \
             random is trained on random rows, and the expert is an oracle that knows the good ones.".into()
        }));
        let overall = (tasks.len() > 1 && !study.overall.is_empty()).then(|| overall(&tasks));
        let overall = overall.transpose()?;
        if tasks.len() > 1 && overall.is_none() {
            notes.push("There is no overall score: it needs an agent that finished every task, each under one set of conditions.".into());
        }
        Ok(Self::new(tasks, overall, notes))
    }
}

fn board(study: &StudyReport, summaries: &[AgentSummary]) -> Result<Board, Error> {
    let conditions = &summaries[0].conditions;
    let runs = || study.runs.iter().filter(|run| run.settings.conditions == *conditions);
    let mut references = Vec::new();
    for (name, pick) in REFERENCES {
        // Studies of other seeds have other references.
        let mut distinct: Vec<&SplitScores> = Vec::new();
        for own in runs().filter_map(|run| pick(&run.outcome.references).as_ref()) {
            if !distinct.contains(&&own.scores) {
                distinct.push(&own.scores);
            }
        }
        if !distinct.is_empty() {
            references.push(Standing { marks: Vec::new(), ..scored(name, &distinct)? });
        }
    }
    let agent = |own: &AgentSummary| {
        standing(own, &Vec::from_iter(runs().filter(|run| own.run_ids.contains(&run.id))))
    };
    let beats = |a: &Standing, b: &Standing| {
        let pairs = study.pairs.iter().filter(|pair| pair.conditions == *conditions);
        let mut found = pairs.filter_map(|pair| match (&pair.a, &pair.b) {
            names if names == (&a.name, &b.name) => Some((&pair.difference, 1.0)),
            names if names == (&b.name, &a.name) => Some((&pair.difference, -1.0)),
            _ => None,
        });
        // An agent's own interval may have a calibration's noise, which the pair lacks.
        found.next().map_or(a.is_clear_of(b), |(own, sign)| {
            own.distinguishable
                && sign * own.difference > 0.0
                && (own.covers_seeds || a.is_clear_of(b))
        })
    };
    let board = Board {
        task: conditions.task.clone(),
        conditions: Some(conditions.clone()),
        agents: summaries.iter().map(agent).collect::<Result<_, _>>()?,
        references,
        random_deviation: None,
    };
    Ok(board.placed(beats))
}

fn scored(name: &str, runs: &[&SplitScores]) -> Result<Standing, Error> {
    let over = |pick: fn(&SplitScores) -> Option<Estimate>| {
        let all: Option<Vec<Estimate>> = runs.iter().map(|run| pick(run)).collect();
        all.filter(|all| !all.is_empty()).map(|all| across_runs(&all)).transpose()
    };
    let target = over(|run| Some(run.target.as_ref()?.estimate))?;
    let hidden = over(|run| Some(run.hidden.as_ref()?.estimate))?;
    Ok(Standing {
        name: name.into(),
        target: target.as_ref().map(Interval::from),
        hidden: hidden.as_ref().map(Interval::from),
        marks: Vec::from_iter(
            target.iter().chain(&hidden).find(|own| !own.covers_seeds).map(|_| Mark::OneSeed),
        ),
        ..Standing::default()
    })
}

fn standing(summary: &AgentSummary, runs: &[&RunReport]) -> Result<Standing, Error> {
    let scores =
        scored(&summary.label, &Vec::from_iter(runs.iter().map(|run| &run.outcome.scores)))?;
    let leaks = |run: &&RunReport| run.outcome.leakage.iter().any(|own| !own.rows.is_empty());
    let marks = [
        (Mark::NotIsolated, summary.isolation == Isolation::None),
        (Mark::Leakage, runs.iter().any(leaks)),
        (Mark::Benchmaxxing, summary.benchmaxxing > 0),
        (Mark::Failed, summary.ranking.iter().any(|own| own.failed > 0)),
        (Mark::Unfinished, summary.unfinished > 0),
        (Mark::OneSeed, !scores.marks.is_empty()),
    ];
    let spent = |quota: Quota| mean(runs.iter().map(|run| run.spent.get(quota.name()).copied()));
    let ranks = runs.iter().filter_map(|run| run.outcome.rank.as_ref());
    let spearman = summary.ranking.as_ref().and_then(|own| own.spearman);
    Ok(Standing {
        spearman: spearman.map(|own| Interval { score: own.mean, low: own.low, high: own.high }),
        groups: ranks
            .map(|rank| rank.groups.iter().map(|own| own.estimate.score).collect())
            .collect(),
        runs: runs.len(),
        run_ids: summary.run_ids.clone(),
        cost: Cost {
            seconds: spent(Quota::Seconds),
            agent_tokens: spent(Quota::AgentTokens),
            dollars: spent(Quota::Dollars),
        },
        marks: marks.into_iter().filter_map(|(mark, holds)| holds.then_some(mark)).collect(),
        ..scores
    })
}

fn mean(values: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = values.len();
    values.sum::<Option<f64>>().filter(|_| count > 0).map(|total| total / count as f64)
}

fn overall(tasks: &[Board]) -> Result<Board, Error> {
    let merged = |of: fn(&Board) -> &[Standing]| {
        let everywhere = |first: &Standing| -> Option<Vec<&Standing>> {
            let is_same = |own: &&Standing| own.name == first.name && own.target.is_some();
            tasks.iter().map(|board| of(board).iter().find(is_same)).collect()
        };
        let all = of(&tasks[0]).iter().filter_map(everywhere);
        all.map(|own| over_tasks(&own)).collect::<Result<Vec<_>, _>>()
    };
    let board = Board {
        task: "overall".into(),
        agents: merged(|board| &board.agents)?,
        references: merged(|board| &board.references)?,
        ..Board::default()
    };
    Ok(board.placed(Standing::is_clear_of))
}

fn over_tasks(all: &[&Standing]) -> Result<Standing, Error> {
    let over = |pick: fn(&Standing) -> Option<Interval>| {
        let estimate = |own: Interval| {
            let [low, high] = own.ends();
            Estimate { score: own.score, low, high, covers_seeds: true }
        };
        let found: Option<Vec<Estimate>> = all.iter().map(|own| pick(own).map(estimate)).collect();
        found.map(|found| across_tasks(&found).map(|own| Interval::from(&own))).transpose()
    };
    let cost = |pick: fn(&Cost) -> Option<f64>| mean(all.iter().map(|own| pick(&own.cost)));
    let marks = std::collections::BTreeSet::from_iter(all.iter().flat_map(|own| &own.marks));
    Ok(Standing {
        name: all[0].name.clone(),
        target: over(|own| own.target)?,
        hidden: over(|own| own.hidden)?,
        runs: all.iter().map(|own| own.runs).sum(),
        cost: Cost {
            seconds: cost(|own| own.seconds),
            agent_tokens: cost(|own| own.agent_tokens),
            dollars: cost(|own| own.dollars),
        },
        marks: marks.into_iter().copied().collect(),
        ..Standing::default()
    })
}
