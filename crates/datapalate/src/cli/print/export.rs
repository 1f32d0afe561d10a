//! How the result of `export` reads.

use crate::commands::Exported;
use datapalate_report::export::Removed;

use crate::cli::text::Text;

pub fn describe(Exported { made, out, .. }: &Exported) -> Text {
    let (Removed { items, secrets, paths }, mut text) = (made.removed, Text::default());
    text.line(format!("Wrote {} to {}", made.runs.join(", "), out.display()));
    text.line(format!("Texts removed for holding an evaluation item: {items}. Cleaned of secrets: {secrets}. Of local paths: {paths}."));
    if !made.skipped.is_empty() {
        text.line(format!(
            "Skipped, as unfinished or without an agent's work: {}",
            made.skipped.join(", ")
        ));
    }
    text
}
