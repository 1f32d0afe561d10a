//! Jobs on Slurm, through `sbatch`, `squeue` and `scancel`.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use datapalate_os::{in_own_group, on_interrupt};
use datapalate_records::{Error, Slurm};

use super::folder::{Folder, LOG};
use super::{Queue, State};
use crate::locked;

/// A controller that restarts is no reason to give up on its jobs.
const PATIENCE: Duration = Duration::from_secs(600);

const BUSY: [&str; 4] = ["timed out", "Unable to contact", "temporarily", "MaxSubmit"];

/// Within the reasons for which a job waits for ever, from Slurm's list of job reason codes.
const PERMANENT: [&str; 10] = [
    "PartitionTimeLimit",
    "PartitionNodeLimit",
    "PartitionConfig",
    "BadConstraints",
    "DependencyNeverSatisfied",
    "NotAllowed",
    "InvalidQOS",
    "PerJob",
    "QOSMin",
    "MaxMemPerLimit",
];

/// The names of the jobs that Ctrl-C cancels. Any other end of ours leaves them to be found again.
static WATCHED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub struct Cluster {
    settings: Slurm,
    watched: Vec<String>,
    has_answered: bool,
    /// Since when it has been too busy to take a job.
    refused: Option<Instant>,
}

impl Cluster {
    pub fn new(settings: Slurm) -> Result<Self, Error> {
        static LISTENING: OnceLock<()> = OnceLock::new();
        if LISTENING.set(()).is_ok() {
            on_interrupt(cancel_all)?;
        }
        Ok(Self { settings, watched: Vec::new(), has_answered: false, refused: None })
    }

    /// Among several partitions, a job shows the reason of one, and may yet start in another.
    fn is_permanent(&self, reason: &str) -> bool {
        let has_several = self.settings.partition.as_ref().is_some_and(|names| names.contains(','));
        !has_several && PERMANENT.iter().any(|words| reason.contains(words))
    }
}

fn cancel(name: &str) -> Result<String, Error> {
    let user = format!("--user={}", datapalate_os::user());
    slurm("scancel", [user, format!("--name={name}")])
}

/// The lock is held to the end, so that no cancelled job is submitted again.
fn cancel_all() -> MutexGuard<'static, BTreeSet<String>> {
    let watched = locked(&WATCHED);
    for name in watched.iter() {
        if let Err(error) = cancel(name) {
            eprintln!("{name} may still be running: {error}");
        }
    }
    watched
}

/// What one of Slurm's commands prints.
pub fn slurm(
    program: &str,
    words: impl IntoIterator<Item = impl Into<OsString>>,
) -> Result<String, Error> {
    let mut command = Command::new(program);
    // These would hide jobs of ours.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SQUEUE_"))
    {
        command.env_remove(name);
    }
    // In a group of its own, where Ctrl-C cannot leave a submission half made.
    let output = in_own_group(&mut command).args(words.into_iter().map(Into::into)).output();
    let output = output.map_err(|cause| {
        Error::Job(format!(
            "cannot run `{program}`: {cause}. --executor slurm needs Slurm's commands on the PATH"
        ))
    })?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(Error::Job(format!(
            "`{program}` failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}

impl Queue for Cluster {
    fn submit(&mut self, job: &Folder, command: &[OsString]) -> Result<Option<String>, Error> {
        let Slurm { partition, gpus, cpus, time, flags, .. } = self.settings.clone();
        let line = command.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>();
        let line = shlex::try_join(line.iter().map(AsRef::as_ref))
            .map_err(|cause| Error::Input(cause.to_string()))?;
        let mut words = vec!["--nodes=1".to_owned(), "--ntasks=1".into()];
        words.extend(partition.map(|name| format!("--partition={name}")));
        words.extend((gpus > 0).then(|| format!("--gres=gpu:{gpus}")));
        words.extend(cpus.map(|count| format!("--cpus-per-task={count}")));
        words.extend(time.map(|limit| format!("--time={limit}")));
        words.extend(flags);
        // Last, since we rely on them. Requeued by Slurm, a job would have no bound on its attempts.
        let log = job.path.join(LOG).to_string_lossy().replace('%', "%%");
        words.extend([
            "--parsable".into(),
            "--no-requeue".into(),
            format!("--job-name={}", job.name),
        ]);
        words.extend([format!("--output={log}"), format!("--wrap=exec {line}")]);

        self.watch(job);
        let _not_cancelling = locked(&WATCHED);
        match slurm("sbatch", words) {
            // It may have gone through even so. The next look at the queue tells.
            Err(error)
                if BUSY.iter().any(|sign| error.to_string().contains(sign))
                    && self.refused.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
            {
                Ok(None)
            }
            id => {
                self.refused = None;
                Ok(Some(format!("Slurm job {}", id?.trim().split(';').next().unwrap_or_default())))
            }
        }
    }

    fn states(&mut self) -> Result<HashMap<String, State>, Error> {
        let (start, words) = (
            Instant::now(),
            ["--me", "--all", "--noheader", "--states=all", "--format=%i %T %j %r"],
        );
        loop {
            match slurm("squeue", words) {
                Err(_) if self.has_answered && start.elapsed() < PATIENCE => {
                    std::thread::sleep(Duration::from_secs(5))
                }
                listed => {
                    let mut states = states(&listed?);
                    for name in &self.watched {
                        if let Some(State::Pending(reason)) = states.get(name)
                            && self.is_permanent(reason)
                        {
                            cancel(name)?;
                            let how = format!(
                                "can never start, for Slurm's reason {reason}; change the config's `[slurm]` table"
                            );
                            states.insert(name.clone(), State::Failed(how));
                        }
                    }
                    self.has_answered = true;
                    // The user's limit on jobs frees up as they end, however long that takes.
                    self.refused.take_if(|_| states.values().any(State::is_live));
                    return Ok(states);
                }
            }
        }
    }

    fn watch(&mut self, job: &Folder) {
        locked(&WATCHED).insert(job.name.clone());
        self.watched.push(job.name.clone());
    }

    fn retries(&self) -> usize {
        self.settings.retries
    }

    /// The controller is shared, so long jobs are asked after less often.
    fn pause(&self, waited: Duration) -> Duration {
        (waited / 30).clamp(Duration::from_millis(300), Duration::from_secs(30))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        locked(&WATCHED).retain(|name| !self.watched.contains(name));
    }
}

/// Of the jobs with one name, the latest counts.
fn states(listed: &str) -> HashMap<String, State> {
    let job = |line: &str| {
        let [id, state, name, reason] = line.trim().splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let state = match state {
            "COMPLETED" => State::Completed,
            "FAILED" => State::Failed("failed".into()),
            "DEADLINE" => State::Failed("missed its deadline".into()),
            "OUT_OF_MEMORY" => State::Failed(
                "ran out of memory; ask for more with `--mem` in the config's `flags`".into(),
            ),
            "CANCELLED" => State::Disrupted("was cancelled".into()),
            "PREEMPTED" => State::Disrupted("was pre-empted".into()),
            "TIMEOUT" => State::Disrupted("reached the config's `time`".into()),
            "NODE_FAIL" | "BOOT_FAIL" => State::Disrupted("lost its node".into()),
            "PENDING" if reason != "None" => State::Pending(reason.into()),
            _ => State::Active,
        };
        Some((id.parse::<u64>().ok()?, name.to_owned(), state))
    };
    let mut jobs: Vec<_> = listed.lines().filter_map(job).collect();
    jobs.sort_by_key(|(id, _, state)| (state.is_live(), *id));
    jobs.into_iter().map(|(_, name, state)| (name, state)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_state_of_its_live_or_latest_job() {
        let found = states(
            "12 TIMEOUT a TimeLimit\n9 FAILED a None\n3 COMPLETING b None\n99 COMPLETED b None\n\
             4 NODE_FAIL c NodeDown\n7_1 RUNNING their array None\n5 PENDING d ReqNodeNotAvail, Reserved\n",
        );
        assert!(matches!((&found["a"], &found["c"]), (State::Disrupted(_), State::Disrupted(_))));
        assert_eq!((&found["b"], found.len()), (&State::Active, 4));
        assert_eq!(found["d"], State::Pending("ReqNodeNotAvail, Reserved".into()));
    }
}
