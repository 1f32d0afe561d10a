//! How the result of `doctor` reads.

use crate::commands::Examined;
use crate::machine::Finding;

use crate::cli::text::Text;

pub fn describe(Examined { checks }: &Examined) -> Text {
    let mut text = Text::default();
    findings(checks, &mut text);
    text.gap().line("The built-in tasks need only the hub, once. Outside agents and `terminal` need the sandbox.");
    text
}

pub fn findings(findings: &[Finding], text: &mut Text) {
    for Finding { name, ok, found, remedy } in findings {
        text.line(format!("{:<4} {name:<10} {found}", if *ok { "ok" } else { "no" }));
        if let Some(remedy) = remedy {
            text.line(format!("{:<15} → {remedy}", ""));
        }
    }
}
