//! The agent's side of a run: its workspace, and one set of tools that take and return JSON.
//!
//! [`Tools::call`] may be called from many threads. Each call validates, copies its input and
//! reserves its budget at once; the heavy work then takes its turn on one worker thread.

mod briefing;
mod catalog;
mod data;
mod hidden;
mod jobs;
mod models;
mod serve;
mod training;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub use catalog::all_tools;
use datapalate_lab::{Bench, locked};
use datapalate_records::trajectory::{Definition, Ending, Event, Usage};
use datapalate_records::{Error, Launch, Quota, Settings, Spent};
use datapalate_store::{RunId, Store};
use datapalate_tasks::{Kind, Protocol, Spec};
use jobs::Jobs;
use serde::Deserialize;
use serde_json::{Value, json};
pub(crate) use serve::{Served, serve};
pub(crate) use training::best;

use crate::assignment::answer::post_check;
use crate::assignment::visible_files;
use crate::meter::Meter;
use crate::recorder::{self, Recorder};
use crate::scrub::{Order, Scrubber};
use crate::workspace::Workspace;
use crate::{Arena, Clock, Left, View};

const TASK_FILE: &str = "TASK.md";

/// Whoever plays a run. It sees the workspace and the tools, and nothing else of the task.
pub trait Agent {
    /// If a run is resumed before its agent has ended, the agent starts again. Datasets that it
    /// had trained before cost nothing the second time.
    fn play(&self, tools: &mut Tools) -> Result<(), Error>;
}

impl<F: Fn(&mut Tools) -> Result<(), Error>> Agent for F {
    fn play(&self, tools: &mut Tools) -> Result<(), Error> {
        self(tools)
    }
}

#[derive(Clone)]
pub struct Tools<'a> {
    state: &'a RunState<'a>,
    pub workspace: PathBuf,
    /// The run's seed: for the agent's own choices, and for each of its trials.
    pub seed: u64,
}

/// What the threads that serve one agent share.
struct RunState<'a> {
    arena: &'a Arena,
    run: RunId,
    settings: &'a Settings,
    workspace: Workspace<'a>,
    meter: Meter<'a>,
    recorder: Recorder<'a>,
    jobs: Jobs,
    /// The start of the id of each call that comes without one, and how many have.
    calls: (String, AtomicUsize),
    /// Held while a trial is looked up and reserved.
    reserving: Mutex<()>,
    /// The last failure of ours, which the agent was not told in full.
    failure: Mutex<Option<String>>,
    ending: Mutex<Option<Ending>>,
    scrubber: Mutex<Option<Scrubber>>,
}

impl<'a> Tools<'a> {
    fn fill_workspace(&self) -> Result<(), Error> {
        let (task, workspace) = (&self.bench().task, &self.state.workspace);
        for (name, content) in visible_files(task) {
            workspace.write(&format!("{name}.jsonl"), content.as_bytes())?;
        }
        workspace.write(TASK_FILE, self.briefing().as_bytes())?;
        if self.protocol() == Protocol::Rank {
            workspace.make_folder("outputs")?;
        }
        Ok(())
    }

    fn bench(&self) -> &'a Bench {
        &self.state.arena.bench
    }

    fn store(&self) -> &'a Store {
        &self.bench().lab.store
    }

    pub fn spec(&self) -> &'a Spec {
        &self.bench().task.spec
    }

    pub fn kind(&self) -> &'static dyn Kind {
        self.bench().task.kind
    }

    pub fn protocol(&self) -> Protocol {
        self.spec().protocol
    }

    pub fn run(&self) -> RunId {
        self.state.run
    }

    pub fn settings(&self) -> &'a Settings {
        self.state.settings
    }

    pub fn launch(&self) -> &'a Launch {
        &self.state.settings.launch
    }

    /// What built-in agents work from.
    pub fn view(&self) -> View<'a> {
        View { arena: self.state.arena, meter: Some(&self.state.meter), seed: self.seed }
    }

    pub fn pool(&self) -> PathBuf {
        self.workspace.join("pool.jsonl")
    }

    /// The task's own files in the workspace.
    pub fn read_only(&self) -> Vec<PathBuf> {
        self.task_files().iter().map(|name| self.workspace.join(name)).collect()
    }

    fn task_files(&self) -> Vec<String> {
        let rows = self.bench().task.rows.visible();
        rows.iter().map(|(name, _)| format!("{name}.jsonl")).chain([TASK_FILE.into()]).collect()
    }

    pub fn store_folder(&self) -> &'a Path {
        self.store().folder()
    }

    /// Out of a sandboxed agent's sight.
    pub fn run_folder(&self) -> PathBuf {
        self.store().run_folder(self.state.run)
    }

    /// The first thing to say to an agent that has a language model.
    pub fn prompt(&self) -> String {
        format!(
            "{}\nThis text is also in {TASK_FILE}. Work on your own until the task is done: nobody will answer a question.\n",
            self.briefing()
        )
    }

    pub fn definitions(&self) -> Vec<Definition> {
        catalog::offered(self).map(|tool| tool.definition(self)).collect()
    }

    /// A call that fails has cost nothing.
    pub fn call(&self, tool: &str, arguments: &Value) -> Result<Value, Error> {
        let (start, count) = &self.state.calls;
        self.call_as(&format!("{start}-{}", count.fetch_add(1, Ordering::Relaxed)), tool, arguments)
    }

    /// `id` is the call's name in the trajectory.
    pub fn call_as(&self, id: &str, tool: &str, arguments: &Value) -> Result<Value, Error> {
        if self.state.recorder.is_full() {
            return Err(Error::Input("the run's trajectory has reached its size limit".into()));
        }
        self.record(Event::ToolCall {
            id: id.into(),
            name: tool.into(),
            arguments: arguments.clone(),
        })?;
        let outcome =
            self.state.meter.refuse_if_late().and_then(|()| catalog::call(self, tool, arguments));
        let outcome = outcome.map_err(|error| self.for_agent(error));
        let result = outcome.as_ref().map_or_else(|error| json!(error.to_string()), Value::clone);
        self.record(Event::ToolResult { id: id.into(), result, is_error: outcome.is_err() })?;
        outcome
    }

    /// Our own failures may name the store, or quote an evaluation item, so only the user sees them.
    fn for_agent(&self, error: Error) -> Error {
        match error {
            Error::Job(_) => error,
            Error::Helper(_) => {
                *locked(&self.state.failure) = Some(error.to_string());
                error
            }
            // No call names a model, so one that cannot be had is the task's fault.
            Error::Hub(_) => self.withhold(error),
            _ if error.is_input() => self.state.meter.refuse(error),
            _ => self.withhold(error),
        }
    }

    fn withhold(&self, error: Error) -> Error {
        let cause = error.to_string();
        self.note(&format!("{}: a tool call failed: {cause}", self.state.run));
        *locked(&self.state.failure) = Some(cause.clone());
        Error::Job(match error {
            Error::Engine(datapalate_engine::Error::Diverged(_)) => {
                format!("{cause}. The call cost nothing")
            }
            _ => "the call failed on our side, and cost nothing. You may try it again".into(),
        })
    }

    /// Tells the user, on the terminal.
    pub fn note(&self, text: &str) {
        self.bench().lab.progress.note(&self.state.recorder.scrub(text));
    }

    /// Tells the user that the run waits for a client at `socket`.
    pub fn wait_at(&self, socket: &Path, advice: &str) -> Result<(), Error> {
        let (agent, workspace) = (&self.settings().agent, &std::path::absolute(&self.workspace)?);
        let seat = datapalate_lab::Seat { agent, socket, workspace, seed: self.seed };
        self.bench().lab.progress.waits(&seat, advice);
        Ok(())
    }

    pub fn record(&self, event: Event) -> Result<(), Error> {
        self.state.recorder.record(&event)
    }

    /// What is stored of this attempt, by earlier processes too.
    pub fn events(&self) -> Result<Vec<Event>, Error> {
        Ok(recorder::last_attempt(self.store(), self.state.run)?.1)
    }

    /// Keeps a secret out of the trajectory, the workspace, the datasets and the log.
    pub fn guard(&self, secret: &str) {
        self.state.recorder.guard(secret);
    }

    /// Call it once an agent that holds secrets is about to start. They are then taken out of its
    /// workspace, and `scratch` is removed, even if this process is killed. It starts
    /// `datapalate runs scrub`, which calls [`crate::scrub::once_input_ends`].
    pub fn scrub_at_any_end(&self, scratch: &Path) -> Result<(), Error> {
        let (workspace, secrets) = (self.workspace.clone(), self.state.recorder.secrets());
        let order = Order { workspace, scratch: scratch.into(), secrets };
        let mut scrubber = locked(&self.state.scrubber);
        if scrubber.is_none() {
            let program = self.bench().lab.program.as_ref().ok_or_else(|| {
 Error::Input("an agent with secrets needs the `datapalate` command, to take them out of its files; name it as the context's `program`".into()) })?;
            *scrubber = Some(Scrubber::start(program, &self.run_folder(), &order)?);
        }
        Ok(())
    }

    pub fn scrub(&self, text: &str) -> String {
        self.state.recorder.scrub(text)
    }

    /// Records what the agent's own model took, and charges it.
    pub fn spend(&self, usage: Usage) -> Result<(), Error> {
        let Usage { messages, input_tokens, cached_tokens, output_tokens, dollars } = usage;
        let counts = [
            (Quota::Messages.name(), messages),
            (Quota::AgentTokens.name(), input_tokens.saturating_add(output_tokens)),
            ("input_tokens", input_tokens),
            ("cached_tokens", cached_tokens),
            ("output_tokens", output_tokens),
        ];
        let amounts = counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(meter, count)| (meter, count as f64));
        let money = dollars
            .filter(|dollars| dollars.is_finite())
            .map(|dollars| (Quota::Dollars.name(), dollars.max(0.0)));
        amounts
            .chain(money)
            .try_for_each(|(meter, amount)| self.state.meter.charge(meter, amount))?;
        self.record(Event::Usage(usage))
    }

    /// For an agent that cannot go on where it was interrupted: it gets the time, messages, tokens
    /// and money that it had when this attempt began.
    pub fn start_afresh(&self) -> Result<(), Error> {
        let (store, run) = (self.store(), self.state.run);
        let attempt = recorder::last_attempt(store, run)?.0;
        let first_start = store.trajectory(run)?.into_iter().find_map(|entry| match entry.event {
            Event::State { state } if state["attempt"] == attempt => Some(state),
            _ => None,
        });
        match first_start {
            Some(state) => self.state.meter.restore(&Spent::deserialize(&state["spent"])?),
            None => self.record(Event::State {
                state: json!({"attempt": attempt, "spent": store.spent(run)?}),
            }),
        }
    }

    pub fn clock(&self) -> &'a Clock {
        &self.state.meter.clock
    }

    pub fn left(&self) -> Result<Left, Error> {
        self.state.meter.left()
    }

    pub fn time_left(&self) -> Duration {
        self.state.meter.time_left()
    }

    /// How the agent must end now, if a budget that it cannot go on without is spent.
    pub fn exhausted(&self) -> Result<Option<Ending>, Error> {
        let (left, vital) =
            (self.left()?, [Quota::Seconds, Quota::Messages, Quota::AgentTokens, Quota::Dollars]);
        let spent = vital.into_iter().find(|quota| left.of(*quota) <= 0.0).map(Ending::out_of);
        Ok(spent.or_else(|| {
            self.state.recorder.is_full().then(|| Ending::OutOf("trajectory_bytes".into()))
        }))
    }

    /// Says how the agent ended. Without this, it finished.
    pub fn end(&self, ending: Ending) -> Result<(), Error> {
        *locked(&self.state.ending) = Some(match ending {
            Ending::Failed(cause) => Ending::Failed(self.scrub(&cause)),
            other => other,
        });
        Ok(())
    }

    /// Whether the agent has handed in its final dataset or, under `rank`, written a valid answer.
    pub fn has_answer(&self) -> Result<bool, Error> {
        Ok(match self.protocol() {
            Protocol::Optimize => self.store().run(self.state.run)?.submitted.is_some(),
            Protocol::Rank => post_check(&self.bench().task, &self.state.workspace)?.is_ok(),
        })
    }
}
