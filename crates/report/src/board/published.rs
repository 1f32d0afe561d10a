//! The leaderboard of a table of group scores.

use super::{Board, Interval, Leaderboard, Mark, Standing};
use crate::rankings::{Ranked, Rankings};

impl Leaderboard {
    pub(crate) fn of_rankings(rankings: &Rankings) -> Self {
        let board = |pooled: &Ranked| {
            let known = rankings.references.get(&pooled.task).copied().unwrap_or_default();
            let reference = |(name, score): (&str, Option<f64>)| {
                let target = Some(Interval::point(score?));
                Some(Standing { name: name.into(), target, ..Standing::default() })
            };
            let references = [("random", known.random), ("base", known.base)];
            let agents = rankings.agents.iter().filter(|agent| agent.task == pooled.task);
            let board = Board {
                task: pooled.task.clone(),
                conditions: None,
                agents: agents.map(standing).collect(),
                references: references.into_iter().filter_map(reference).collect(),
                random_deviation: known.random_deviation,
            };
            board.placed(Standing::is_clear_of)
        };
        let about = "These scores were read from a table. Intervals are 95%, over runs alone, since it has no item scores.";
        let notes = [about.to_owned()].into_iter().chain(rankings.notes.clone());
        Self::new(rankings.tasks.iter().map(board).collect(), None, notes.collect())
    }
}

fn standing(ranked: &Ranked) -> Standing {
    let part = |name: &str, end: &str| ranked.means.get(&format!("{name}{end}")).copied().flatten();
    let interval = |name| {
        Some(Interval {
            score: part(name, "")?,
            low: part(name, "_low"),
            high: part(name, "_high"),
        })
    };
    Standing {
        name: ranked.agent.clone().unwrap_or_default(),
        target: interval("top"),
        spearman: interval("spearman"),
        groups: ranked.runs.iter().map(|run| run.scores.clone()).collect(),
        runs: ranked.runs.len(),
        failed: ranked.failed,
        marks: Vec::from_iter((ranked.failed > 0).then_some(Mark::Failed)),
        ..Standing::default()
    }
}
