//! How runs under the `rank` protocol read.

use datapalate_records::duration;
use datapalate_records::rank::{Group, Outcome};
use datapalate_report::AgentSummary;
use datapalate_stats::{Difference, Summary};

use crate::cli::text::{self, LISTED, Text, or_absent};

pub fn describe_groups(text: &mut Text, rank: &Outcome) {
    for fault in &rank.faults {
        text.line(format!("Fault in {fault}"));
    }
    if rank.ranking.failed {
        text.line("The run failed, so it has the untrained model's score and a Spearman of -1.");
        return;
    }
    let has_predictions = rank.prediction_error.is_some();
    let row = |group: &Group| {
        let next = rank.neighbours.get(group.group - 1).map(|next| &next.difference);
        let apart = or_absent(next, |found| {
            format!("{found}{}", if found.verdict() == Some(true) { " *" } else { "" })
        });
        let covered = format!("{:.0}%", 100.0 * group.coverage.pool_covered);
        let cells = [
            group.group.to_string(),
            group.estimate.to_string(),
            group.over_random.to_string(),
            apart,
            group.tokens.to_string(),
            covered,
        ];
        cells.into_iter().chain(group.predicted.map(|score| format!("{score:.1}"))).collect()
    };
    let header = ["group", "target", "minus random", "minus the next", "tokens", "covers"];
    text.table(
        header.into_iter().chain(has_predictions.then_some("predicted")),
        rank.groups.iter().map(row),
    );
}

pub fn describe_findings(text: &mut Text, rank: &Outcome, gain: Option<&Difference>) {
    let (ranking, two_places) = (&rank.ranking, |value: f64| format!("{value:.2}"));
    text.line(format!("Gain over random  {}", or_absent(gain, ToString::to_string)));
    let ceiling = rank
        .spearman_ceiling
        .map(|most| format!("; with this noise, an oracle would average {most:.2}"));
    text.line(format!(
        "Spearman          {}, p = {:.3}{}",
        or_absent(ranking.spearman, two_places),
        ranking.p_value,
        ceiling.unwrap_or_default()
    ));
    text.line(format!("Best group first  {}", if ranking.best_group { "yes" } else { "no" }));
    if let Some(error) = rank.prediction_error {
        text.line(format!("Predictions       off by {error:.1} on average"));
    }
    let cost = &rank.cost;
    text.line(format!(
        "Time              selection {}, training {}, evaluation {}",
        duration(cost.selection_seconds),
        duration(cost.training_seconds),
        duration(cost.evaluation_seconds)
    ))
    .gap();
    if rank.neighbours.iter().any(|pair| pair.difference.verdict().is_some()) {
        let apart =
            rank.neighbours.iter().filter(|pair| pair.difference.verdict() == Some(true)).count();
        text.line(format!(
            "{apart} of the {} pairs of neighbouring groups can be told apart (*).",
            rank.neighbours.len()
        ));
    }
    if rank.carried_by_bad_groups {
        text.line("The order is right only because its lower groups are worse than random: the top one is no better.");
    }
    if let Some(coverage) =
        rank.groups.first().map(|top| &top.coverage).filter(|coverage| coverage.rare_left_out > 0)
    {
        let names: Vec<&str> =
            coverage.left_out.iter().take(LISTED).map(|(name, _)| name.as_str()).collect();
        text.line(format!(
            "Rare kinds of row that the top group leaves out: {}, such as {}.",
            coverage.rare_left_out,
            names.join(", ")
        ));
    }
}

pub fn describe_agents(text: &mut Text, summaries: &[AgentSummary]) {
    let mean = |summary: &Option<Summary>, digits| {
        or_absent(summary.as_ref(), |summary| {
            text::mean(summary.mean, summary.low, summary.high, digits)
        })
    };
    let row = |agent: &AgentSummary| {
        let ranking = agent.ranking.as_ref()?;
        Some(vec![
            agent.title(),
            ranking.runs.to_string(),
            ranking.failed.to_string(),
            agent.unscored.to_string(),
            mean(&agent.target, 1),
            mean(&ranking.gain, 1),
            mean(&ranking.spearman, 2),
            format!("{:.3}", ranking.p_value),
            format!("{} of {}", ranking.best_groups, ranking.runs),
        ])
    };
    text.table(
        ["agent", "runs", "failed", "unscored", "top group", "gain", "Spearman", "p", "best first"],
        summaries.iter().filter_map(row),
    );
}
