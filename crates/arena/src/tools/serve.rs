//! One turn of an agent, from its empty workspace to the word on whose fault a failure was.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use datapalate_lab::locked;
use datapalate_records::trajectory::{Ending, Event};
use datapalate_records::{Error, Isolation, Quota, Settings};
use datapalate_store::RunId;

use super::jobs::Jobs;
use super::{Agent, RunState, Tools};
use crate::meter::Meter;
use crate::recorder::Recorder;
use crate::workspace::{Workspace, away};
use crate::{Arena, scrub};

/// With fewer bytes free than this.
const FULL_DISK: u64 = 1 << 16;

/// An agent that has had its turn. Without a `failure`, whatever it lacks is its own fault.
pub(crate) struct Served {
    pub ending: Ending,
    /// The last job that failed on our side, or on a helper model's.
    pub failure: Option<String>,
}

/// Lets the agent play in its workspace until it ends and its trials are done. An error is ours or
/// a vendor's.
pub(crate) fn serve(
    arena: &Arena,
    run: RunId,
    settings: &Settings,
    agent: &dyn Agent,
) -> Result<Served, Error> {
    let (bench, store) = (&arena.bench, &arena.bench.lab.store);
    let is_away = settings.launch.isolation == Isolation::None;
    let away = is_away.then(|| away::take_out(store, run)).transpose()?;
    let state = RunState {
        arena,
        run,
        settings,
        workspace: Workspace::open(store, run)?,
        meter: Meter::start(store, &bench.task.spec, run)?,
        recorder: Recorder::new(store, run, away.as_deref()),
        jobs: Jobs::default(),
        calls: (format!("call-{}", store.trajectory(run)?.len()), AtomicUsize::new(0)),
        reserving: Mutex::default(),
        failure: Mutex::default(),
        ending: Mutex::default(),
        scrubber: Mutex::default(),
    };
    let tools =
        Tools { state: &state, workspace: state.workspace.root.clone(), seed: settings.seed };
    tools.fill_workspace()?;
    let played = std::thread::scope(|scope| {
        scope.spawn(|| state.jobs.work(&tools));
        // A failure to write the time shows again, and is reported, when the agent has ended.
        scope.spawn(|| state.jobs.every(Duration::from_secs(5), || drop(state.meter.save_time())));
        let _worker_guard = WorkerGuard(&state);
        match state.meter.time_left().is_zero() {
            true => tools.end(Ending::out_of(Quota::Seconds)),
            false => agent.play(&mut tools.clone()),
        }
    });
    // An agent that could not write its files has not had its turn, however it ended.
    [store.folder(), &tools.workspace].into_iter().try_for_each(refuse_full_disk)?;
    state.meter.save_time()?;
    drop(locked(&state.scrubber).take());
    scrub::folder(&tools.workspace, &state.recorder.secrets())?;

    let failure = locked(&state.failure).take();
    let ending = judge(&tools, played, failure.as_deref());
    // The task's files can be written again, and may be large.
    for (name, _) in bench.task.rows.visible() {
        state.workspace.remove(&format!("{name}.jsonl"))?;
    }
    away::bring_in(store, run)?;
    let ending = ending.map_err(|error| Error::Job(tools.scrub(&error.to_string())))?;
    state.recorder.record(&Event::End(ending.clone()))?;
    Ok(Served { ending, failure })
}

/// How the agent ended, or the failure that was not its own.
fn judge(tools: &Tools, played: Result<(), Error>, failure: Option<&str>) -> Result<Ending, Error> {
    let RunState { meter, ending, .. } = tools.state;
    let ending = match played {
        Ok(()) => locked(ending).take().unwrap_or(Ending::Finished),
        Err(Error::Input(_)) if meter.time_left().is_zero() => Ending::out_of(Quota::Seconds),
        // An agent in this process ends by passing a refusal on, as a program would by crashing.
        Err(error) if meter.has_refused(&error) => Ending::Failed(error.to_string()),
        Err(Error::Agent(cause)) => Ending::Failed(cause),
        Err(Error::Job(told)) => return Err(Error::Job(failure.map_or(told, String::from))),
        Err(error) => return Err(error),
    };
    match (failure, &ending) {
        // It may well have crashed for that, and what it had trained by then is not its best.
        (Some(ours), Ending::Failed(_)) if !tools.has_answer()? => Err(Error::Job(ours.into())),
        _ => Ok(ending),
    }
}

fn refuse_full_disk(folder: &Path) -> Result<(), Error> {
    if datapalate_os::free_bytes(folder).is_some_and(|free| free < FULL_DISK) {
        let folder = folder.display();
        return Err(Error::Job(format!(
            "the disk of {folder} is full. Make room, and resume the run"
        )));
    }
    Ok(())
}

/// Lets the worker finish, even if the agent panics.
struct WorkerGuard<'a>(&'a RunState<'a>);

impl Drop for WorkerGuard<'_> {
    fn drop(&mut self) {
        self.0.meter.stop();
        self.0.jobs.close();
    }
}
