//! How the result of `runs` reads.

use datapalate::commands::{Copied, Played, RunEntry, RunList};
use datapalate_report::StudyReport;

use super::study;
use super::trajectory::describe_events;
use crate::text::{Text, or_absent};

pub fn list(RunList { runs }: &RunList) -> Text {
    let row = |RunEntry { id, study, created, task, agent, status, target, .. }: &RunEntry| {
        let rest = [study::status(*status), or_absent(target.as_ref(), ToString::to_string)];
        [id, study, created, task, agent].into_iter().cloned().chain(rest).collect()
    };
    let mut text = Text::default();
    match runs.is_empty() {
        true => text.line("There are no runs yet. Try `datapalate run tool-repair --agent rules`."),
        false => text.table(
            ["run", "study", "created", "task", "agent", "status", "target"],
            runs.iter().map(row),
        ),
    };
    text
}

pub fn show(report: &StudyReport) -> Text {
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
