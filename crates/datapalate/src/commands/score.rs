//! `score`.

use clap::Args;
use datapalate_lab::Error;
use datapalate_lab::rankings::{Ranked, Unit, rankings};
use datapalate_report::Report;

use super::report::Out;
use super::{Output, word};
use crate::text::{self, Text, or_absent};

#[derive(Args)]
#[command(
    after_help = "Example:\n  datapalate score scores.csv --baselines baselines.json --out scores.html"
)]
pub struct Score {
    /// A table of task, agent, run, group and score; group 1 is the one predicted best
    file: String,
    /// Each task's base and random scores, as JSON; needed for the gain
    #[arg(long, value_name = "FILE")]
    baselines: Option<String>,
    /// The table's: fraction or percent [default: what its scores and the baselines show]
    #[arg(long, value_parser = word::<Unit>)]
    unit: Option<Unit>,
    #[command(flatten)]
    out: Out,
}

impl Score {
    pub fn execute(self) -> Result<Output, Error> {
        let (rankings, mut text) =
            (rankings(&self.file, self.baselines.as_deref(), self.unit)?, Text::default());
        for task in &rankings.tasks {
            let rows = rankings
                .agents
                .iter()
                .filter(|agent| agent.task == task.task)
                .chain([task])
                .map(row);
            text.table(
                [
                    task.task.as_str(),
                    "top group",
                    "deviation",
                    "gain",
                    "Spearman",
                    "best group",
                    "p",
                ],
                rows,
            );
        }
        text.line(
            "Intervals are 95%, over runs. p is the chance that random orders reach this \
             mean Spearman or more.",
        );
        if self.baselines.is_none() {
            text.line("The gain needs the random reference's score: give --baselines.");
        }
        for note in &rankings.notes {
            text.line(note);
        }
        self.out.add(&Report::of_rankings(&rankings), Output::new(&rankings, &text)?)
    }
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
