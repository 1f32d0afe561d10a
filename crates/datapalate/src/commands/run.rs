//! `run` and `resume`.

use std::path::Path;

use clap::Args;
use datapalate_agents::{Options, Recorded, agent_specs};
use datapalate_arena::assignment::Assignment;
use datapalate_arena::{Study, ready_made, run_study};
use datapalate_lab::Lab;
use datapalate_records::comparison::Comparison;
use datapalate_records::{AgentSpec, Error, Overrides, Site};
use datapalate_report::{Shown, StudyReport, scores_csv};
use datapalate_tasks::{Protocol, Task};
use serde::Serialize;

use super::compare;
use super::pages::{Kept, leave_page};
use crate::Context;
use crate::flags::values::from_one_to;
use crate::flags::{AgentFlags, OverrideFlags, SiteFlags, Training};
use crate::machine::Finding;
use crate::outline::{Outline, outline};
use crate::writing::write;

#[derive(Args, Clone, Default)]
#[command(
    after_help = "Examples:\n  datapalate run tool-repair --agent rules --agent random --repeats 3\n  \
    datapalate run tool-repair --agent 'cmd:python3 my_agent.py'\n  \
    datapalate run multi-turn --assignment group_assignment.csv"
)]
pub struct Run {
    /// Built-in names or task folders
    #[arg(required = true, value_name = "TASK")]
    pub tasks: Vec<String>,
    /// A built-in agent such as random, cmd:PROGRAM, api:PROVIDER/MODEL, claude-code, codex,
    /// gemini:MODEL, mcp[:NAME], or an agent file; give several to compare them
    #[arg(long = "agent", required_unless_present_any = ["assignments", "dry_run"], value_name = "AGENT", num_args = 1..)]
    pub agents: Vec<String>,
    /// Under rank: score a ready-made group_assignment.csv
    #[arg(long = "assignment", value_name = "FILE")]
    pub assignments: Vec<String>,
    /// Runs of each agent on each task [default: 1]
    #[arg(long, value_name = "N", value_parser = from_one_to(1000))]
    pub repeats: Option<usize>,
    #[command(flatten)]
    pub training: Training,
    #[command(flatten)]
    pub access: AgentFlags,
    #[command(flatten)]
    pub overrides: OverrideFlags,
}

#[derive(Serialize)]
pub struct Played {
    #[serde(flatten)]
    pub study: StudyReport,
    /// Under `rank`, the file of the groups' scores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scores_csv: Option<String>,
}

#[derive(Serialize)]
pub struct DryRun {
    pub tasks: Vec<Outline>,
    /// Whether nothing is missing.
    pub ready: bool,
}

impl Run {
    pub fn execute(self, context: &Context) -> Result<Kept<Played>, Error> {
        let ((overrides, options), seeds) = (self.settings()?, &self.training.seeds);
        let open = |task: &String| context.task(task, seeds.data_seed, &overrides.site);
        let mut tasks: Vec<Task> = self.tasks.iter().map(open).collect::<Result<_, _>>()?;
        tasks.iter_mut().try_for_each(|task| overrides.apply(&mut task.spec))?;
        let specs = Vec::from_iter(tasks.iter().map(|task| &task.spec));
        let (mut agents, lab) = (agent_specs(&self.agents, &options, &specs)?, context.lab()?);
        for file in &self.assignments {
            agents.push(assigned(&lab, file, &tasks)?);
        }
        let (repeats, seed) = (self.repeats.unwrap_or(1), seeds.first());
        let id = Study { tasks, agents, repeats, seed, overrides }.record(&lab)?;
        finish(&lab, &id.to_string(), &Site::default(), context.shown)
    }

    /// What it would do, download and lack.
    pub fn dry_run(self, context: &Context) -> Result<DryRun, Error> {
        let ((overrides, options), store) = (self.settings()?, context.store_folder()?);
        let runs = self.repeats.unwrap_or(1) * (self.agents.len() + self.assignments.len()).max(1);
        let tasks = self.tasks.iter().map(|task| outline(task, &overrides, runs, &store));
        let mut tasks: Vec<Outline> = tasks.collect::<Result<_, _>>()?;
        for Outline { spec, missing, .. } in &mut tasks {
            let faults = self
                .agents
                .chunks(1)
                .filter_map(|agent| agent_specs(agent, &options, &[spec]).err());
            missing.extend(faults.map(|fault| Finding::lacking("agent", fault)));
        }
        Ok(DryRun { ready: tasks.iter().all(|task| task.missing.is_empty()), tasks })
    }

    fn settings(&self) -> Result<(Overrides, Options), Error> {
        let first = self.tasks.first().ok_or_else(|| Error::Input("name a task to run".into()))?;
        let (given, Training { engine, precision, site, .. }) =
            (self.overrides.clone(), &self.training);
        let overrides = Overrides {
            engine: *engine,
            precision: *precision,
            site: site.site(),
            ..given.overrides(&Task::spec(first)?.0.helper)?
        };
        let options = self.access.clone().options(&overrides.limits);
        Ok((overrides, options))
    }
}

/// A `method.md` beside the file is kept with it.
fn assigned(lab: &Lab, file: &str, tasks: &[Task]) -> Result<AgentSpec, Error> {
    let ([task], Protocol::Rank) = (tasks, tasks[0].spec.protocol) else {
        return Err(Error::Input(
            "--assignment needs one task, under the `rank` protocol; add --protocol rank if that is not its own".into(),
        ));
    };
    let assignment = Assignment::read(file, task).map_err(|faults| {
        Error::Input(format!("{file} is not a valid assignment:\n  {}", faults.join("\n  ")))
    })?;
    let method =
        fs_err::read_to_string(Path::new(file).with_file_name("method.md")).unwrap_or_default();
    ready_made(&lab.store, format!("assignment:{file}"), assignment, method)
}

#[derive(Args, Clone, Default)]
#[command(after_help = "Example:\n  datapalate resume study-1")]
pub struct Resume {
    /// A run, a study for all the runs of one command, or a comparison
    pub id: String,
    #[command(flatten)]
    pub site: SiteFlags,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Resumed {
    Runs(Box<Kept<Played>>),
    Comparison(Box<Kept<Comparison>>),
}

impl Resume {
    pub fn execute(self, context: &Context) -> Result<Resumed, Error> {
        let (id, site) = (&self.id, self.site.site());
        Ok(match datapalate_store::Finding::is_id(id) {
            true => Resumed::Comparison(compare::resume(id, site, context)?.into()),
            false => Resumed::Runs(finish(&context.lab()?, id, &site, context.shown)?.into()),
        })
    }
}

fn finish(lab: &Lab, id: &str, site: &Site, shown: Shown) -> Result<Kept<Played>, Error> {
    run_study(lab, &lab.store.named(id)?, &Recorded, site)?;
    let (study, mut written) = (StudyReport::new(&lab.store, &lab.store.named(id)?)?, None);
    if study.runs.iter().any(|run| run.outcome.rank.is_some()) {
        let path = lab.store.folder().join("scores").join(id).join("scores.csv");
        write(&path, &scores_csv(&lab.store, &study.runs, shown)?)?;
        written = Some(path.display().to_string());
    }
    let result = Played { study, scores_csv: written };
    Ok(Kept { result, id: None, report: leave_page(lab, id, shown) })
}
