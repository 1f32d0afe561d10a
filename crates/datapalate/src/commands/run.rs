//! `run` and `resume`.

use clap::Args;
use datapalate_agents::agent_named;
use datapalate_lab::optimize::{Study, StudyReport};
use datapalate_lab::{Error, Lab};
use datapalate_store::Status;

use super::{Output, Training, from_one_to, runs, study_text};
use crate::FAILED;
use crate::context::Context;

#[derive(Args)]
#[command(
    after_help = "Example:\n  datapalate run tool-repair --agent rules --agent random --repeats 3"
)]
pub struct Run {
    /// Built-in names or task folders
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<String>,
    /// random or rules; give several to compare them
    #[arg(long = "agent", required = true, value_name = "AGENT", num_args = 1..)]
    agents: Vec<String>,
    /// Runs of each agent on each task
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = from_one_to(1000))]
    repeats: usize,
    #[command(flatten)]
    training: Training,
}

impl Run {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        let Self { tasks, agents, repeats, training: Training { seeds, .. } } = self;
        agents.iter().try_for_each(|name| agent_named(name).map(drop))?;
        let tasks = tasks.iter().map(|task| seeds.open(task)).collect::<Result<_, _>>()?;
        let lab = context.lab()?;
        let study = lab.record(Study { tasks, agents, repeats, seed: seeds.seed })?;
        finish(&lab, &study.to_string())
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  datapalate resume study-1")]
pub struct Resume {
    /// A run, or a study for all the runs of one command
    id: String,
}

impl Resume {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        finish(&context.lab()?, &self.id)
    }
}

fn finish(lab: &Lab, id: &str) -> Result<Output, Error> {
    lab.carry_out(&runs::named(&lab.store, id)?, &agent_named)?;
    let report = StudyReport::new(&lab.store, &runs::named(&lab.store, id)?)?;
    let all_finished = report.runs.iter().all(|run| run.status == Status::Finished);
    let output = Output::new(&report, &study_text::describe(&report))?;
    Ok(Output { status: if all_finished { 0 } else { FAILED }, ..output })
}
