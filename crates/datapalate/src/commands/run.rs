//! `run` and `resume`.

use std::path::Path;

use clap::Args;
use datapalate_agents::{Recorded, entrants};
use datapalate_lab::doctor::Finding;
use datapalate_lab::dry_run::{Outline, outline};
use datapalate_lab::optimize::{Study, StudyReport};
use datapalate_lab::rank::Assignment;
use datapalate_lab::{Entrant, Error, Lab, Site, Terms};
use datapalate_report::{Shown, scores_csv};
use datapalate_store::Status;
use datapalate_tasks::{Protocol, Spec, Task};

use super::agent_flags::AgentFlags;
use super::site_flags::SiteFlags;
use super::term_flags::TermFlags;
use super::{Output, Training, dry_run, from_one_to, study_text};
use crate::FAILED;
use crate::context::Context;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  datapalate run tool-repair --agent rules --agent random --repeats 3\n  \
    datapalate run tool-repair --agent 'cmd:python3 my_agent.py'\n  \
    datapalate run multi-turn --assignment group_assignment.csv"
)]
pub struct Run {
    /// Built-in names or task folders
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<String>,
    /// A built-in agent such as random, cmd:PROGRAM, api:PROVIDER/MODEL, claude-code, codex, gemini,
    /// mcp, or an agent file; give several to compare them
    #[arg(long = "agent", required_unless_present_any = ["assignments", "dry_run"], value_name = "AGENT", num_args = 1..)]
    agents: Vec<String>,
    /// Under rank: score a ready-made group_assignment.csv
    #[arg(long = "assignment", value_name = "FILE")]
    assignments: Vec<String>,
    /// Runs of each agent on each task
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = from_one_to(1000))]
    repeats: usize,
    /// Print the plan, the downloads and what is missing, and do nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    access: AgentFlags,
    #[command(flatten)]
    terms: TermFlags,
}

impl Run {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        let Self { tasks, agents, assignments, repeats, dry_run, training, access, terms } = self;
        let Training { seeds, engine, site } = training;
        let terms =
            Terms { engine, site: site.site(), ..terms.terms(&Task::spec(&tasks[0])?.0.helper) };
        let options = access.options(&terms.limits);
        if dry_run {
            let (runs, store) =
                (repeats * (agents.len() + assignments.len()).max(1), context.store_folder()?);
            let mut outlines: Vec<Outline> = tasks
                .iter()
                .map(|task| outline(task, &terms, runs, &store))
                .collect::<Result<_, _>>()?;
            for Outline { spec, missing, .. } in &mut outlines {
                let faults =
                    agents.chunks(1).filter_map(|agent| entrants(agent, &options, &[spec]).err());
                missing.extend(faults.map(|fault| Finding::lacking("agent", fault)));
            }
            return dry_run::output(&outlines);
        }
        let mut tasks: Vec<Task> = tasks
            .iter()
            .map(|task| context.task(task, seeds.data_seed, &terms.site))
            .collect::<Result<_, _>>()?;
        tasks.iter_mut().try_for_each(|task| terms.apply(&mut task.spec))?;
        let specs: Vec<&Spec> = tasks.iter().map(|task| &task.spec).collect();
        let mut entrants = entrants(&agents, &options, &specs)?;
        let lab = context.lab()?;
        for file in &assignments {
            entrants.push(ready_made(&lab, file, &tasks)?);
        }
        let study = Study { tasks, agents: Vec::new(), repeats, seed: seeds.seed };
        finish(
            &lab,
            &lab.record_under(study, &entrants, &terms)?.to_string(),
            &Site::default(),
            context.shown,
        )
    }
}

/// A `method.md` beside the file is kept with it.
fn ready_made(lab: &Lab, file: &str, tasks: &[Task]) -> Result<Entrant, Error> {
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
    lab.ready_made(format!("assignment:{file}"), assignment, method)
}

#[derive(Args)]
#[command(after_help = "Example:\n  datapalate resume study-1")]
pub struct Resume {
    /// A run, or a study for all the runs of one command
    id: String,
    #[command(flatten)]
    site: SiteFlags,
}

impl Resume {
    pub fn execute(self, context: &Context) -> Result<Output, Error> {
        finish(&context.lab()?, &self.id, &self.site.site(), context.shown)
    }
}

fn finish(lab: &Lab, id: &str, site: &Site, shown: Shown) -> Result<Output, Error> {
    lab.carry_out_at(&lab.store.named(id)?, &|_| Ok(Box::new(Recorded)), site)?;
    let report = StudyReport::new(&lab.store, &lab.store.named(id)?)?;
    let all_finished = report.runs.iter().all(|run| run.status == Status::Finished);
    let mut output = Output::new(&report, &study_text::describe(&report))?;
    if report.runs.iter().any(|run| run.outcome.rank.is_some()) {
        let path = lab.store.folder().join("scores").join(id).join("scores.csv");
        fs_err::create_dir_all(path.with_file_name(""))?;
        fs_err::write(&path, scores_csv(&lab.store, &report.runs, shown)?)?;
        output.text += &format!("The groups' scores are in {}\n", path.display());
        output.json["scores_csv"] = path.display().to_string().into();
    }
    Ok(Output {
        status: if all_finished { 0 } else { FAILED },
        ..output.with_report(&lab.store, id, shown)
    })
}
