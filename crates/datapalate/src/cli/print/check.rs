//! How the result of `check` reads.

use crate::commands::Checked;
use datapalate_data::Problem;
use datapalate_tasks::check::{Span, Statistics};

use crate::cli::text::{Text, counts, short};

pub fn describe(Checked { check, file, cut_at }: &Checked) -> Text {
    let mut text = Text::default();
    for shown in &check.shown {
        let marked = |Span { text, supervised }: &Span| {
            if *supervised { format!("⟦{text}⟧") } else { text.clone() }
        };
        text.line(format!("--- line {}; ⟦this⟧ is trained on ---", shown.line));
        let plain = || Vec::from_iter(shown.spans.iter().map(|span| span.text.trim())).join(" ");
        text.line(match &shown.label {
            Some(label) => format!("{} → ⟦{label}⟧", plain()),
            None => shown.spans.iter().map(marked).collect(),
        })
        .gap();
        if let Some(spans) = &shown.teacher {
            text.line(format!("--- line {}, as the teacher reads it ---", shown.line));
            text.line(spans.iter().map(marked).collect::<String>()).gap();
        }
    }

    let Statistics {
        rows, tokens, supervised_tokens, longest_example, cut_rows, dropped_rows, ..
    } = check.statistics;
    text.line(format!("{file}: {}", if check.valid { "valid" } else { "not valid" }));
    if rows > 0 {
        text.line(format!("Rows        {}", counts(&check.statistics.layouts)));
        text.line(format!("Categories  {}", counts(&check.statistics.categories)));
        text.line(format!(
            "Tokens      {supervised_tokens} supervised of {tokens}; longest example \
                 {longest_example}; hash {}",
            short(&check.tokens_sha256)
        ));
    }
    if let Some(limit) = cut_at.filter(|_| cut_rows + dropped_rows > 0) {
        text.line(format!(
            "Length      {cut_rows} rows cut and {dropped_rows} dropped by the limit of \
                 {limit} tokens"
        ));
    }
    list(&mut text, "warning", &check.warnings, check.warning_count);
    list(&mut text, "error", &check.errors, check.error_count);
    text
}

fn list(text: &mut Text, level: &str, first: &[Problem], count: usize) {
    text.gap();
    for problem in first {
        text.line(format!("{level}: {problem}"));
    }
    if count > first.len() {
        text.line(format!("{count} {level}s in all"));
    }
}
