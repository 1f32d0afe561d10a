//! `export`.

use std::path::PathBuf;

use clap::Args;
use datapalate_lab::Error;
use datapalate_report::export::{Filter, Format, Removed, export};
use serde_json::json;

use super::runs::write_new;
use super::{Output, word};
use crate::context::Context;
use crate::text::Text;

#[derive(Args)]
#[command(
    after_help = "Example:\n  datapalate export --format chat --task tool-repair --min-score 40 --out trajectories"
)]
pub struct Export {
    /// Runs or studies [default: all in the store]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// atif for Harbor, chat for OpenAI messages with tools, or text for mid-training
    #[arg(long, value_parser = word::<Format>)]
    format: Format,
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Only runs on the task of this name; may be repeated
    #[arg(long = "task", value_name = "NAME")]
    tasks: Vec<String>,
    /// Only runs of this agent; may be repeated
    #[arg(long = "agent", value_name = "NAME")]
    agents: Vec<String>,
    /// Only runs with at least this score on target
    #[arg(long, value_name = "SCORE")]
    min_score: Option<f64>,
}

impl Export {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        let Self { ids, format, out, tasks, agents, min_score } = self;
        let mut made =
            export(&context.store()?, &Filter { ids, tasks, agents, min_score }, format)?;
        let files = Vec::from_iter(
            made.files.drain(..).map(|(name, content)| (out.join(name), content.into_bytes())),
        );
        write_new(&files)?;

        let (Removed { items, secrets, paths }, mut text) = (made.removed, Text::default());
        text.line(format!("Wrote {} to {}", made.runs.join(", "), out.display()));
        text.line(format!("Texts removed for holding an evaluation item: {items}. Cleaned of secrets: {secrets}. Of local paths: {paths}."));
        if !made.skipped.is_empty() {
            text.line(format!(
                "Skipped, as unfinished or without an agent's work: {}",
                made.skipped.join(", ")
            ));
        }
        let mut output = Output::new(&made, &text)?;
        output.json["files"] =
            json!(Vec::from_iter(files.iter().map(|(path, _)| path.display().to_string())));
        Ok(output)
    }
}
