//! How the result of `score` reads.

use datapalate_report::rankings::{Ranked, Rankings};

use crate::cli::text::{self, Text, or_absent};

pub fn describe(rankings: &Rankings, has_baselines: bool) -> Text {
    let mut text = Text::default();
    for task in &rankings.tasks {
        let rows =
            rankings.agents.iter().filter(|agent| agent.task == task.task).chain([task]).map(row);
        text.table(
            [task.task.as_str(), "top group", "deviation", "gain", "Spearman", "best group", "p"],
            rows,
        );
    }
    text.line(
        "Intervals are 95%, over runs. p is the chance that random orders reach this \
             mean Spearman or more.",
    );
    if !has_baselines {
        text.line("The gain needs the random reference's score: give --baselines.");
    }
    for note in &rankings.notes {
        text.line(note);
    }
    text
}

fn row(ranked: &Ranked) -> Vec<String> {
    let part = |name: &str| ranked.means.get(name).copied().flatten();
    let mean = |name: &str| {
        or_absent(part(name), |mean| {
            text::mean(mean, part(&format!("{name}_low")), part(&format!("{name}_high")), 2)
        })
    };
    let failed =
        if ranked.failed > 0 { format!(" ({} failed)", ranked.failed) } else { String::new() };
    vec![
        ranked.agent.clone().unwrap_or_else(|| "all agents".into()),
        mean("top"),
        or_absent(part("top_deviation"), |deviation| format!("{deviation:.2}")),
        mean("gain"),
        mean("spearman"),
        format!("{} of {}{failed}", ranked.best_groups, ranked.runs.len()),
        if ranked.p_value < 0.001 {
            format!("{:.0e}", ranked.p_value)
        } else {
            format!("{:.3}", ranked.p_value)
        },
    ]
}
