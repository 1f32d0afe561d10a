//! The groups of flags that several commands share. What is absent has the default that its help
//! names.

mod agent;
mod overrides;
mod recipe;
mod site;
pub(crate) mod values;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use datapalate_data::ColumnMap;
use datapalate_lab::{Bench, DEFAULT_SEED, places};
use datapalate_records::Error;
use datapalate_tasks::EngineName;

use self::values::{refuse, word};
use crate::Context;

pub use self::agent::AgentFlags;
pub use self::overrides::OverrideFlags;
pub use self::recipe::RecipeFlags;
pub use self::site::SiteFlags;

#[derive(Args, Clone, Default)]
pub struct Seeds {
    /// The first training seed; further seeds and repeats count up from it [default: 1]
    #[arg(long)]
    pub seed: Option<u64>,
    /// Draws a generated task's rows afresh, and any task's reference subsets [default: the task's]
    #[arg(long)]
    pub data_seed: Option<u64>,
}

impl Seeds {
    pub(crate) fn first(&self) -> u64 {
        self.seed.unwrap_or(DEFAULT_SEED)
    }
}

/// The flags of every command that trains.
#[derive(Args, Clone, Default)]
pub struct Training {
    #[command(flatten)]
    pub seeds: Seeds,
    /// native, on this machine's CPU, or torch, on what PyTorch finds [default: the task's]
    #[arg(long, value_parser = word::<EngineName>)]
    pub engine: Option<EngineName>,
    #[command(flatten)]
    pub site: SiteFlags,
}

impl Training {
    /// The task is opened first, so that a mistake in it leaves no store behind.
    pub(crate) fn bench(&self, task: &str, context: &Context) -> Result<Bench, Error> {
        let mut task = context.task(task, self.seeds.data_seed, &self.site.site())?;
        task.spec.recipe.engine = self.engine.unwrap_or(task.spec.recipe.engine);
        context.lab()?.bench(task, places::site(self.site.site())?)
    }
}

#[derive(Args, Clone, Default)]
pub struct Mapping {
    /// Name a column that is not recognised, such as prompt=question; may be repeated
    #[arg(long, value_name = "NAME=COLUMN", value_delimiter = ',')]
    pub map: Vec<String>,
    /// Set a column aside, or with '*' all that are not used; may be repeated
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// The index by which answers name a question's first option [default: 0, if any answer is 0]
    #[arg(long, value_name = "0|1", value_parser = RangedU64ValueParser::<usize>::new().range(0..=1))]
    pub answers_from: Option<usize>,
}

impl Mapping {
    pub(crate) fn parse(&self) -> Result<ColumnMap, Error> {
        refuse(&[(self.answers_from > Some(1), "`answers_from` must be 0 or 1")])?;
        Ok(ColumnMap::parse(&self.map)?.ignoring(&self.ignore).counting_from(self.answers_from))
    }
}
