//! The groups of flags that several commands share. What is absent has the default that its help
//! names.

mod agent;
mod effort;
mod mapping;
mod overrides;
mod recipe;
mod site;
pub(crate) mod values;

use clap::Args;
use datapalate_engine::Precision;
use datapalate_lab::{Bench, DEFAULT_SEED, places};
use datapalate_records::Error;
use datapalate_tasks::EngineName;

use self::values::word;
use crate::Context;

pub use self::agent::AgentFlags;
pub use self::effort::Effort;
pub use self::mapping::Mapping;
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
    /// f32, bf16, or auto for the native engine's quickest [default: the task's]
    #[arg(long, value_parser = word::<Precision>)]
    pub precision: Option<Precision>,
    #[command(flatten)]
    pub site: SiteFlags,
}

impl Training {
    /// The task is opened first, so that a mistake in it leaves no store behind.
    pub(crate) fn bench(&self, task: &str, context: &Context) -> Result<Bench, Error> {
        let mut task = context.task(task, self.seeds.data_seed, &self.site.site())?;
        task.spec.recipe.engine = self.engine.unwrap_or(task.spec.recipe.engine);
        task.spec.recipe.precision = self.precision.unwrap_or(task.spec.recipe.precision);
        context.lab()?.bench(task, places::site(self.site.site())?)
    }
}
