//! How the result of `runs` reads.

use crate::commands::{ComparisonEntry, Copied, Played, RunEntry, RunList, Stored};
use datapalate_store::Finding;

use super::trajectory::describe_events;
use super::{calibrate, compare, study};
use crate::cli::text::{Text, or_absent};

pub fn list(RunList { runs, comparisons }: &RunList) -> Text {
    let row = |RunEntry { id, study, created, task, agent, status, target, .. }: &RunEntry| {
        let rest = [study::status(*status), or_absent(target.as_ref(), ToString::to_string)];
        [id, study, created, task, agent].into_iter().cloned().chain(rest).collect()
    };
    let mut text = Text::default();
    if !runs.is_empty() {
        text.table(
            ["run", "study", "created", "task", "agent", "status", "target"],
            runs.iter().map(row),
        );
    } else if comparisons.is_empty() {
        text.line("There are no runs yet. Try `datapalate run tool-repair --agent rules`.");
    }
    let row =
        |ComparisonEntry { id, finished, created, task, datasets, verdict }: &ComparisonEntry| {
            let verdict = if *finished {
                or_absent(*verdict, |it| it.word().into())
            } else {
                "unfinished".into()
            };
            vec![id.clone(), created.clone(), task.clone(), datasets.join(", "), verdict]
        };
    if !comparisons.is_empty() {
        text.table(
            ["comparison", "created", "task", "datasets", "the first is"],
            comparisons.iter().map(row),
        );
    }
    text
}

pub fn show(stored: &Stored) -> Text {
    let report = match stored {
        Stored::Runs(report) => report,
        Stored::Finding(Finding::Comparison(found)) => return compare::in_full(found),
        Stored::Finding(Finding::Calibration(found)) => return calibrate::describe(found),
    };
    let mut text = study::describe(report);
    for run in &report.runs {
        if let Some(entries) = &run.trajectory {
            describe_events(text.gap().line(format!("Trajectory of {}", run.id)), entries);
        }
    }
    text
}

pub fn played(Played { study, scores_csv }: &Played) -> Text {
    let mut text = study::describe(study);
    scores_csv.iter().for_each(|file| _ = text.line(format!("The groups' scores are in {file}")));
    text
}

pub fn copied(Copied { id, out, what, .. }: &Copied) -> Text {
    Text::of(format!("Wrote the {what} of {id} to {}", out.display()))
}
