//! `calibrate`.

use clap::Args;
use datapalate_agents::{Selector, baselines, methods};
use datapalate_arena::Arena;
use datapalate_lab::Bench;
use datapalate_lab::calibrate::{Options, Rows, calibrate};
use datapalate_records::Error;
use datapalate_records::calibration::Calibration;
use datapalate_store::Finding;

use super::Kept;
use crate::Context;
use crate::flags::values::from_one_to;
use crate::flags::{Mapping, Training};

#[derive(Args, Clone, Default)]
#[command(after_help = "Example:\n  datapalate calibrate tool-repair --rungs random,expert")]
pub struct Calibrate {
    pub task: String,
    /// Trainings of each rung, each on a new draw of its rows [default: 5]
    #[arg(long, value_name = "N", value_parser = from_one_to(1000))]
    pub seeds: Option<usize>,
    /// Only these, such as base, worst, random, a built-in agent, expert, planted-1 or, without labels, degraded, original
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub rungs: Vec<String>,
    /// For a task without labels: the data to set against degraded copies [default: its pool]
    #[arg(long, value_name = "FILE")]
    pub data: Option<String>,
    #[command(flatten)]
    pub mapping: Mapping,
    #[command(flatten)]
    pub training: Training,
}

impl Calibrate {
    pub fn execute(self, context: &Context) -> Result<Kept<Calibration>, Error> {
        let (map, arena) =
            (self.mapping.parse()?, &Arena::new(self.training.bench(&self.task, context)?));
        let Bench { checker, task, lab, .. } = &arena.bench;
        let data =
            self.data.map(|file| checker.load(Some(&task.rows), &file, &map, None)).transpose()?;
        let baseline = |selector: &'static Selector| {
            let rows = move |seed| (selector.select)(&arena.view(seed))?.rows(&arena.view(seed));
            (selector.name, Box::new(rows) as Rows)
        };
        let options = Options {
            seed: self.training.seeds.first(),
            seeds: self.seeds.unwrap_or(5),
            rungs: &self.rungs,
            baselines: baselines(&task.spec).map(baseline).collect(),
            methods: methods(&task.spec).map(baseline).collect(),
            data: data.as_ref().map(|(dataset, _)| dataset.rows.as_slice()),
        };
        Ok(Kept::new(
            lab,
            calibrate(&arena.bench, &options)?,
            Finding::Calibration,
            None,
            context.shown,
        ))
    }
}
