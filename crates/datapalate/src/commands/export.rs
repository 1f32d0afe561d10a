//! `export`.

use std::path::PathBuf;

use clap::Args;
use datapalate_arena::all_tools;
use datapalate_records::Error;
use datapalate_report::export::{self, Filter, Format, export};
use serde::Serialize;

use crate::Context;
use crate::flags::values::word;
use crate::writing::write_new;

#[derive(Args, Clone)]
#[command(
    after_help = "Example:\n  datapalate export --format chat --task tool-repair --min-score 40 --out trajectories"
)]
pub struct Export {
    /// Runs or studies [default: all in the store]
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    /// atif for Harbor, chat for OpenAI messages with tools, or text for mid-training
    #[arg(long, value_parser = word::<Format>)]
    pub format: Format,
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Only runs on the task of this name; may be repeated
    #[arg(long = "task", value_name = "NAME")]
    pub tasks: Vec<String>,
    /// Only runs of this agent; may be repeated
    #[arg(long = "agent", value_name = "NAME")]
    pub agents: Vec<String>,
    /// Only runs with at least this score on target
    #[arg(long, value_name = "SCORE")]
    pub min_score: Option<f64>,
}

#[derive(Serialize)]
pub struct Exported {
    #[serde(flatten)]
    pub made: export::Export,
    pub files: Vec<String>,
    #[serde(skip)]
    pub out: PathBuf,
}

impl Export {
    pub fn execute(self, context: &Context) -> Result<Exported, Error> {
        let Self { ids, format, out, tasks, agents, min_score } = self;
        let filter = Filter { ids, tasks, agents, min_score };
        let mut made = export(&context.store()?, &filter, format, &all_tools())?;
        let files =
            made.files.drain(..).map(|(name, content)| (out.join(name), content.into_bytes()));
        let files = Vec::from_iter(files);
        write_new(&files)?;
        Ok(Exported {
            made,
            files: files.iter().map(|(path, _)| path.display().to_string()).collect(),
            out,
        })
    }
}
