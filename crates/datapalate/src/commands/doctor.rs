//! `doctor`.

use clap::Args;
use datapalate_lab::Error;
use datapalate_lab::doctor::{Finding, doctor};
use serde_json::json;

use super::Output;
use super::site_flags::SiteFlags;
use crate::text::Text;

#[derive(Args)]
#[command(after_help = "Example:\n  datapalate doctor --python .venv/bin/python")]
pub struct Doctor {
    #[command(flatten)]
    site: SiteFlags,
}

impl Doctor {
    pub fn execute(self) -> Result<Output, Error> {
        let (findings, mut text) = (doctor(&self.site.site().configured()?), Text::default());
        describe(&findings, &mut text);
        text.gap().line("The built-in tasks need only the hub, once. Outside agents and `terminal` need the sandbox.");
        Output::new(&json!({"checks": findings}), &text)
    }
}

pub fn describe(findings: &[Finding], text: &mut Text) {
    for Finding { name, ok, found, remedy } in findings {
        text.line(format!("{:<4} {name:<10} {found}", if *ok { "ok" } else { "no" }));
        if let Some(remedy) = remedy {
            text.line(format!("{:<15} → {remedy}", ""));
        }
    }
}
