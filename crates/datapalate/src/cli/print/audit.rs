//! How the result of `audit` reads.

use datapalate_records::audit::Audit;

use crate::cli::text::{Text, excerpt};

/// The page has the others.
const SHOWN: usize = 3;

pub fn describe(audit: &Audit) -> Text {
    let (verdicts, causes) = (audit.verdicts(), audit.causes());
    let mut text = Text::of(&verdicts[0]);
    verdicts[1..].iter().for_each(|line| _ = text.line(format!("  {line}")));
    text.gap().line(audit.summary());
    if !causes.is_empty() {
        let causes = causes.iter().map(|(cause, count)| format!("{count} {}", cause.name()));
        text.line(format!("By reason: {}.", Vec::from_iter(causes).join(", "))).gap();
    }
    for (row, _) in audit.worst().into_iter().take(SHOWN) {
        text.line(format!("{} ({}): {}", row.place(), row.action.word(), excerpt(&row.request)));
        row.reasons.iter().take(2).for_each(|reason| _ = text.line(format!("  {reason}")));
    }
    text.gap();
    audit.notes.iter().for_each(|note| _ = text.line(note));
    if let Some(compared) = &audit.compared {
        compared.notes().iter().for_each(|note| _ = text.line(note));
        compared.warnings.iter().for_each(|warning| _ = text.line(format!("Warning: {warning}")));
    }
    if let Some(id) = &audit.comparison {
        text.line(format!("`datapalate runs show {id}` has the proof in full."));
    }
    text.gap().line(format!("The cleaned file is {}", audit.cleaned));
    text.line(format!("The rows as they were are in {} and {}", audit.removed, audit.changed));
    text.line(format!("Every row's scores are in {}", audit.scores));
    text.line(format!("Review the flagged rows in {}", audit.report));
    text
}
