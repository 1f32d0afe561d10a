//! One module for each command: its flags, what it calls, and how its result reads.

mod agent_flags;
pub mod cache;
pub mod calibrate;
pub mod check;
pub mod client;
pub mod compare;
pub mod completions;
pub mod doctor;
mod dry_run;
pub mod export;
pub mod init;
pub mod job;
pub mod mix;
mod rank_text;
mod recipe_flags;
pub mod report;
pub mod run;
pub mod runs;
pub mod score;
mod site_flags;
mod study_text;
pub mod tasks;
mod term_flags;
mod trajectory_text;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use datapalate_data::ColumnMap;
use datapalate_lab::{Bench, DEFAULT_SEED, Error, Lab};
use datapalate_tasks::{EngineName, Task};
use serde::Serialize;
use serde_json::Value;

use self::site_flags::SiteFlags;
use crate::context::Context;
use crate::text::Text;

/// A command's result in both its forms.
pub struct Output {
    pub json: Value,
    pub text: String,
    pub status: u8,
}

impl Output {
    fn new(result: &impl Serialize, text: &Text) -> Result<Self, Error> {
        Ok(Self { json: serde_json::to_value(result)?, text: text.finish(), status: 0 })
    }
}

#[derive(Args)]
pub struct Seeds {
    /// The first training seed; further seeds and repeats count up from it
    #[arg(long, default_value_t = DEFAULT_SEED)]
    seed: u64,
    /// Draws a generated task's rows afresh, and any task's reference subsets [default: the task's]
    #[arg(long)]
    data_seed: Option<u64>,
}

/// The flags of every command that trains.
#[derive(Args)]
pub struct Training {
    #[command(flatten)]
    seeds: Seeds,
    /// native, on this machine's CPU, or torch, on what PyTorch finds [default: the task's]
    #[arg(long, value_parser = word::<EngineName>)]
    engine: Option<EngineName>,
    #[command(flatten)]
    site: SiteFlags,
}

impl Training {
    /// The task is opened first, so that a mistake in it leaves no store behind.
    fn lab_and_task(&self, task: &str, context: &Context) -> Result<(Lab, Task), Error> {
        let mut task = context.task(task, self.seeds.data_seed, &self.site.site())?;
        task.spec.recipe.engine = self.engine.unwrap_or(task.spec.recipe.engine);
        Ok((context.lab()?, task))
    }

    fn bench<'a>(&self, lab: &'a Lab, task: Task) -> Result<Bench<'a>, Error> {
        lab.bench_at(task, self.site.site().configured()?)
    }
}

#[derive(Args)]
pub struct Mapping {
    /// Name a column that is not recognised, such as prompt=question; may be repeated
    #[arg(long, value_name = "NAME=COLUMN", value_delimiter = ',')]
    map: Vec<String>,
    /// Set a column aside, or with '*' all that are not used; may be repeated
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// The index by which answers name a question's first option [default: 0, if any answer is 0]
    #[arg(long, value_name = "0|1", value_parser = RangedU64ValueParser::<usize>::new().range(0..=1))]
    answers_from: Option<usize>,
}

impl Mapping {
    fn parse(&self) -> Result<ColumnMap, Error> {
        Ok(ColumnMap::parse(&self.map)?.ignoring(&self.ignore).counting_from(self.answers_from))
    }
}

/// Reads a word as `task.toml` would.
fn word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.to_lowercase().into())
}

fn from_one_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}
