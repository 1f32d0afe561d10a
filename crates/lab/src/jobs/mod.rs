//! Trials as independent jobs, on this machine or on Slurm.
//!
//! A job gets an order in a folder of its own, and leaves its results there. Only the coordinator,
//! which is this process, writes the store. A job's name comes from its trial, so a coordinator
//! that is started again finds the jobs of the one before.

mod folder;
mod local;
mod slurm;
mod work;

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use datapalate_engine::OnProgress;
use datapalate_records::Error;

use self::folder::Folder;
use self::local::Local;
use self::slurm::Cluster;
use crate::arm::Draw;
use crate::{Bench, is_served};

pub use self::slurm::slurm;
pub use self::work::work;

/// A shared file system may take this long to show what another machine has written.
const VISIBLE_WITHIN: Duration = Duration::from_secs(90);

#[derive(Clone, Debug, PartialEq, Eq)]
enum State {
    Active,
    /// With the scheduler's reason.
    Pending(String),
    Completed,
    /// Of itself, as it would again.
    Failed(String),
    /// From outside, so it is worth another try.
    Disrupted(String),
}

impl State {
    fn is_live(&self) -> bool {
        matches!(self, Self::Active | Self::Pending(_))
    }
}

trait Queue {
    /// Returns what to tell the user, or nothing if it cannot take the job just now.
    fn submit(&mut self, job: &Folder, command: &[OsString]) -> Result<Option<String>, Error>;

    /// By name, of all the jobs that it still knows of.
    fn states(&mut self) -> Result<HashMap<String, State>, Error>;

    /// Makes this job ours to cancel, whoever submitted it.
    fn watch(&mut self, _: &Folder) {}

    /// The most jobs that it takes at once.
    fn capacity(&self) -> usize {
        usize::MAX
    }

    fn retries(&self) -> usize;

    /// Between two looks, after waiting so long.
    fn pause(&self, waited: Duration) -> Duration;
}

/// Brings these trials into the store, unless this process is to do them as it comes to them. If a
/// job fails, the others still finish.
pub(crate) fn run_jobs(bench: &Bench, draws: &[Draw], seconds: f64) -> Result<(), Error> {
    let (site, mut jobs) = (&bench.site, Vec::new());
    if site.program.is_none() || !site.is_slurm() && (site.jobs() == 1 || draws.len() == 1) {
        return Ok(());
    }
    for draw in draws {
        if !bench.missing(*draw)?.is_empty() {
            let folder = Folder::new(bench, *draw);
            jobs.push(Job {
                folder,
                lock: None,
                attempts: 0,
                was_found: false,
                ended: None,
                reason: String::new(),
            });
        }
    }
    let mut queue: Box<dyn Queue> = match jobs.len() {
        0 => return Ok(()),
        _ if site.is_slurm() => Box::new(Cluster::new(site.slurm.clone().unwrap_or_default())?),
        count => Box::new(Local::new(
            site.jobs().min(count),
            site.processes(),
            is_served(&bench.task.spec, site),
        )),
    };
    let step = format!("waiting for {} jobs", jobs.len());
    bench
        .lab
        .progress
        .step(&step, seconds, |progress| run_to_completion(bench, jobs, queue.as_mut(), progress))
        .0
}

fn run_to_completion(
    bench: &Bench,
    mut jobs: Vec<Job>,
    queue: &mut dyn Queue,
    progress: OnProgress,
) -> Result<(), Error> {
    let (all, start, mut failure) = (jobs.len(), Instant::now(), None);
    while !jobs.is_empty() {
        // Locks come before states, or a job that another coordinator has just submitted would be missed.
        let room = bench.site.jobs().min(queue.capacity())
            - jobs.iter().filter(|job| job.lock.is_some()).count();
        let mut taken = 0;
        for job in jobs.iter_mut().filter(|job| job.lock.is_none()) {
            job.lock = if taken < room { job.folder.lock()? } else { break };
            taken += usize::from(job.lock.is_some());
        }
        let states = queue.states()?;
        jobs.retain_mut(|job| {
            let state = states.get(&job.folder.name);
            job.lock.is_none()
                || job.advance(bench, queue, state).unwrap_or_else(|error| {
                    failure.get_or_insert(error);
                    false
                })
        });
        let begun: f64 = jobs.iter().map(|job| job.folder.share()).sum();
        progress(((all - jobs.len()) as f64 + begun) / all as f64);
        if !jobs.is_empty() {
            std::thread::sleep(queue.pause(start.elapsed()));
        }
    }
    failure.map_or(Ok(()), Err)
}

struct Job<'a> {
    folder: Folder<'a>,
    /// Keeps other coordinators from this trial.
    lock: Option<std::fs::File>,
    attempts: usize,
    /// In the queue, perhaps with a smaller order than ours.
    was_found: bool,
    /// When it was first seen to have completed.
    ended: Option<Instant>,
    /// Why it waits, as the user was last told.
    reason: String,
}

impl Job<'_> {
    /// Takes in what has finished, and submits what is still missing.
    fn advance(
        &mut self,
        bench: &Bench,
        queue: &mut dyn Queue,
        state: Option<&State>,
    ) -> Result<bool, Error> {
        let (folder, progress) = (&self.folder, &bench.lab.progress);
        let label = folder.draw.label();
        if let Some(State::Pending(reason)) = state
            && *reason != self.reason
        {
            progress.note(&format!("{label}: its job waits, for Slurm's reason {reason}"));
            self.reason.clone_from(reason);
        }
        if state.is_some_and(State::is_live) {
            if self.attempts == 0 {
                progress.note(&format!("{label}: its job is already in the queue"));
                queue.watch(folder);
                (self.attempts, self.was_found) = (1, true);
            }
            return Ok(true);
        }
        folder.take_results()?;
        let missing = bench.missing(folder.draw)?;
        if missing.is_empty() {
            folder.remove()?;
            return Ok(false);
        }
        if self.attempts > 0 && !(self.was_found && folder.is_done()) {
            let how = match (state, folder.failure()) {
                (Some(State::Disrupted(how)), _) => how.clone(),
                (_, Some(failure)) => return Err(failure),
                (Some(State::Completed), None)
                    if self.ended.get_or_insert_with(Instant::now).elapsed() < VISIBLE_WITHIN =>
                {
                    return Ok(true);
                }
                (Some(State::Failed(how)), None) => return Err(folder.ended(how)),
                _ => "vanished without a result".into(),
            };
            if self.attempts > queue.retries() {
                return Err(folder.ended(&format!("{how}, at attempt {0} of {0}", self.attempts)));
            }
            progress.note(&format!("{label}: its job {how}, and is tried again"));
        }
        let program = bench.site.program.clone().unwrap_or_default();
        folder.place(&folder.order(missing)?)?;
        if let Some(id) =
            queue.submit(folder, &[program.into(), "job".into(), folder.path.clone().into()])?
        {
            progress.note(&format!("{label}: {id}"));
            (self.attempts, self.was_found, self.ended) = (self.attempts + 1, false, None);
        }
        Ok(true)
    }
}
