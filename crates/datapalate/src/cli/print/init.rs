//! How the result of `init` reads.

use crate::commands::Initialised;
use datapalate_records::{duration, quoted};
use datapalate_tasks::Task;

use crate::cli::text::{LISTED, Text, counts};

pub fn describe(Initialised { made, has_stages, first_agent }: &Initialised) -> Text {
    let (folder, mut text) = (made.folder.display().to_string(), Text::default());
    text.line(format!("Made the {} task {folder}, for {}", made.kind, made.model));
    let sources = made
        .sources
        .iter()
        .map(|source| vec![source.role.into(), counts(&source.layouts), source.source.clone()]);
    text.table(["", "recognised", "in"], sources);

    if *has_stages {
        text.line(format!(
            "Stages    pre-training on a dataset's text, then fine-tuning on {} rows",
            made.pool
        ));
    } else if made.pool > 0 {
        text.line(format!(
            "Pool      {} rows, {} of them corrupted on purpose",
            made.pool, made.corrupted
        ));
    }
    let kept_together = made.grouped_by.as_ref().map(|by| format!("by {by}, ")).unwrap_or_default();
    text.line(format!(
        "Split     {} feedback and {} target items, {kept_together}with no request in both",
        made.feedback, made.target
    ));
    if let Some(hidden) = made.hidden {
        text.line(format!("Hidden    {hidden} items"));
    }
    if !made.classes.is_empty() {
        let more = if made.classes.len() > 2 * LISTED { ", …" } else { "" };
        let names = Vec::from_iter(made.classes.iter().take(2 * LISTED).cloned()).join(", ");
        text.line(format!("Classes   {}: {names}{more}", made.classes.len()));
    } else if made.categories.len() > 1 {
        text.line(format!(
            "Score     the mean over the target's categories: {}",
            counts(&made.categories)
        ));
    }
    if let Some(seconds) = made.trial_seconds {
        text.line(format!(
            "A trial   about {} for {} rows on this machine",
            duration(seconds),
            made.trial_rows
        ));
    }
    text.gap();
    for note in &made.notes {
        text.line(format!("{note}."));
    }
    if made.left_out > 0 {
        let file = made.folder.join("left-out.jsonl");
        text.line(format!(
            "{} rows do not suit the task. {} has each with its cause.",
            made.left_out,
            file.display()
        ));
    }

    let folder = if Task::is_built_in(&folder) { format!("./{folder}") } else { folder };
    text.gap()
        .line("Next:")
        .line(format!("  datapalate compare {} a.jsonl b.jsonl", quoted(&folder)));
    if made.pool > 0 && !has_stages {
        text.line(format!("  datapalate run {} --agent {first_agent}", quoted(&folder)));
    }
    text
}
