//! The leaderboard of stored runs.

use datapalate_records::{Error, Isolation, Quota, References};
use datapalate_stats::Summary;

use super::{Board, Cost, Interval, Leaderboard, Mark, Standing};
use crate::{AgentSummary, RunReport, StudyReport, reference_scores};

impl Leaderboard {
    pub(crate) fn of_study(study: &StudyReport) -> Result<Self, Error> {
        let tasks = study.summaries.chunk_by(|a, b| a.conditions == b.conditions);
        let tasks: Vec<Board> = tasks.map(|task| board(study, task)).collect::<Result<_, _>>()?;
        let mut notes = Vec::from_iter((!tasks.is_empty()).then(|| {
            "Intervals are 95%. They cover both the items and the noise of training. \
             The cost is that of one run. Base is the untrained model, \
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
    for (name, pick) in References::NAMED {
        if let [Some(target), hidden] = reference_scores(runs(), pick)? {
            let (target, hidden) = (Some(target.into()), hidden.map(Interval::from));
            references.push(Standing { name: name.into(), target, hidden, ..Standing::default() });
        }
    }
    let agent = |summary: &AgentSummary| {
        standing(summary, &Vec::from_iter(runs().filter(|run| summary.run_ids.contains(&run.id))))
    };
    let beats = |a: &Standing, b: &Standing| {
        let pairs = study.pairs.iter().filter(|pair| pair.conditions == *conditions);
        let mut found = pairs.filter_map(|pair| match (&pair.a, &pair.b) {
            names if names == (&a.name, &b.name) => Some(pair.difference.is_gain()),
            names if names == (&b.name, &a.name) => Some(pair.difference.is_loss()),
            _ => None,
        });
        found.next().unwrap_or_else(|| a.is_clear_of(b))
    };
    let board = Board {
        task: conditions.task.clone(),
        conditions: Some(conditions.clone()),
        agents: summaries.iter().map(agent).collect(),
        references,
        random_deviation: None,
    };
    Ok(board.placed(beats))
}

fn standing(summary: &AgentSummary, runs: &[&RunReport]) -> Standing {
    let marks = [
        (Mark::NotIsolated, summary.isolation == Isolation::None),
        (Mark::Leakage, summary.leaks),
        (Mark::Benchmaxxing, !summary.benchmaxxing_signs.is_empty()),
        (Mark::Failed, summary.failed > 0),
        (Mark::Unfinished, summary.unfinished > 0),
        (Mark::CutRows, runs.iter().any(|run| run.outcome.cut_rows > 0)),
        (
            Mark::OneSeed,
            summary.target.iter().chain(&summary.hidden).any(|scores| scores.low.is_none()),
        ),
    ];
    let spent = |quota: Quota| mean(runs.iter().map(|run| run.spent.get(quota.name()).copied()));
    let ranks = runs.iter().filter_map(|run| run.outcome.rank.as_ref());
    let spearman = summary.ranking.as_ref().and_then(|ranking| ranking.spearman);
    Standing {
        name: summary.label.clone(),
        target: summary.target.map(Interval::from),
        hidden: summary.hidden.map(Interval::from),
        spearman: spearman.map(Interval::from),
        groups: ranks
            .map(|rank| rank.groups.iter().map(|group| group.estimate.score).collect())
            .collect(),
        runs: runs.len(),
        failed: summary.failed,
        unscored: summary.unscored,
        run_ids: summary.run_ids.clone(),
        cost: Cost {
            seconds: spent(Quota::Seconds),
            agent_tokens: spent(Quota::AgentTokens),
            dollars: spent(Quota::Dollars),
        },
        marks: marks.into_iter().filter_map(|(mark, holds)| holds.then_some(mark)).collect(),
        ..Standing::default()
    }
}

fn mean(values: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = values.len();
    values.sum::<Option<f64>>().filter(|_| count > 0).map(|total| total / count as f64)
}

fn overall(tasks: &[Board]) -> Result<Board, Error> {
    let merged = |of: fn(&Board) -> &[Standing]| {
        let everywhere = |first: &Standing| -> Option<Vec<&Standing>> {
            let is_same =
                |standing: &&Standing| standing.name == first.name && standing.target.is_some();
            tasks.iter().map(|board| of(board).iter().find(is_same)).collect()
        };
        let all = of(&tasks[0]).iter().filter_map(everywhere);
        all.map(|standings| over_tasks(&standings)).collect::<Result<Vec<_>, _>>()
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
        let of_task = |Interval { score, low, high }| Summary {
            mean: score,
            deviation: None,
            low,
            high,
            count: 1,
        };
        let found: Option<Vec<Summary>> =
            all.iter().map(|standing| pick(standing).map(of_task)).collect();
        let mean = found.map(|found| datapalate_stats::overall(&found)).transpose()?;
        Ok::<_, Error>(mean.map(|summary| Interval {
            score: summary.mean,
            low: summary.low,
            high: summary.high,
        }))
    };
    let cost =
        |pick: fn(&Cost) -> Option<f64>| mean(all.iter().map(|standing| pick(&standing.cost)));
    let marks =
        std::collections::BTreeSet::from_iter(all.iter().flat_map(|standing| &standing.marks));
    Ok(Standing {
        name: all[0].name.clone(),
        target: over(|standing| standing.target)?,
        hidden: over(|standing| standing.hidden)?,
        runs: all.iter().map(|standing| standing.runs).sum(),
        failed: all.iter().map(|standing| standing.failed).sum(),
        unscored: all.iter().map(|standing| standing.unscored).sum(),
        cost: Cost {
            seconds: cost(|cost| cost.seconds),
            agent_tokens: cost(|cost| cost.agent_tokens),
            dollars: cost(|cost| cost.dollars),
        },
        marks: marks.into_iter().copied().collect(),
        ..Standing::default()
    })
}
