//! How `run --dry-run` reads.

use crate::Outline;
use crate::commands::DryRun;
use datapalate_records::Executor;
use datapalate_tasks::{EngineName, Harness};

use super::{doctor, tasks};
use crate::cli::text::Text;

pub fn describe(plan: &DryRun) -> Text {
    let mut text = Text::default();
    for Outline { spec, executor, jobs, processes, runs, trainings, downloads, missing, notes } in
        &plan.tasks
    {
        tasks::heading(spec, &mut text);
        tasks::settings(spec, &mut text);
        let place = if *executor == Executor::Slurm { "on Slurm" } else { "on this machine" };
        let sharing = match spec.recipe.engine {
            EngineName::Torch if *processes > 1 => format!(", each on {processes} processes"),
            _ => String::new(),
        };
        text.line(format!("Plan      {runs} × the task: up to {trainings} trainings with the references, {jobs} at a time {place}{sharing}"));
        if let Some(evaluator) = &spec.evaluator {
            let name = evaluator.harness.map(Harness::package).or(evaluator.command.as_deref());
            text.line(format!("Scored by {}", name.unwrap_or_default()));
        }
        text.gap().line(if downloads.is_empty() { "Nothing to download." } else { "To download:" });
        for download in downloads {
            text.line(format!("  {download}"));
        }
        text.gap().line(if missing.is_empty() { "Nothing is missing." } else { "Missing:" });
        doctor::findings(missing, &mut text);
        text.gap();
        for note in notes {
            text.line(format!("{note}."));
        }
        text.gap();
    }
    text
}
