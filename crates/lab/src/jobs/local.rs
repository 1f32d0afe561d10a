//! Jobs as processes of this machine, which share out its cores and GPUs.

use std::collections::HashMap;
use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use datapalate_records::Error;

use super::folder::{Folder, LOG};
use super::{Queue, State};
use crate::child_guard::ChildGuard;

const DEVICES: &str = "CUDA_VISIBLE_DEVICES";

pub struct Local {
    slots: Vec<Option<(String, ChildGuard)>>,
    ended: HashMap<String, State>,
    gpus: Vec<String>,
    processes: usize,
}

impl Local {
    pub fn new(jobs: usize, processes: usize, is_served: bool) -> Self {
        let gpus: Vec<String> = match std::env::var(DEVICES) {
            Ok(chosen) => chosen.split_terminator(',').map(String::from).collect(),
            Err(_) => {
                let listed = Command::new("nvidia-smi")
                    .arg("--list-gpus")
                    .output()
                    .map(|output| output.stdout);
                let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
                let count = listed.lines().filter(|line| line.starts_with("GPU ")).count();
                (0..count).map(|index| index.to_string()).collect()
            }
        };
        // A server takes most of a GPU's memory, and will not start beside another.
        let has_room =
            |job: &usize| !is_served || gpus.is_empty() || *job < (gpus.len() / processes).max(1);
        Self {
            slots: (0..jobs).filter(has_room).map(|_| None).collect(),
            ended: HashMap::new(),
            gpus,
            processes,
        }
    }
}

impl Queue for Local {
    fn submit(&mut self, job: &Folder, command: &[OsString]) -> Result<Option<String>, Error> {
        let slot = self
            .slots
            .iter()
            .position(Option::is_none)
            .expect("no more are locked than run at once");
        let threads = (rayon::current_num_threads() / self.slots.len()).max(1);
        let assigned = self
            .gpus
            .iter()
            .cycle()
            .skip(slot * self.processes)
            .take(self.processes.min(self.gpus.len()));
        let devices = Vec::from_iter(assigned.cloned()).join(",");
        let process = ChildGuard::start(command, &job.path.join(LOG), |command| {
            command.env("RAYON_NUM_THREADS", threads.to_string());
            command.env("OMP_NUM_THREADS", (threads / self.processes).max(1).to_string());
            command.envs((!devices.is_empty()).then_some((DEVICES, &devices)));
        })?;
        self.slots[slot] = Some((job.name.clone(), process));
        self.ended.remove(&job.name);
        Ok(Some("started".into()))
    }

    fn states(&mut self) -> Result<HashMap<String, State>, Error> {
        let mut active = Vec::new();
        for slot in &mut self.slots {
            let Some((name, process)) = slot else { continue };
            let state = match process.ended()? {
                None => {
                    active.push((name.clone(), State::Active));
                    continue;
                }
                Some(status) if status.success() => State::Completed,
                Some(status) => State::Failed(format!("ended with {status}")),
            };
            self.ended.insert(std::mem::take(name), state);
            *slot = None;
        }
        Ok(self.ended.clone().into_iter().chain(active).collect())
    }

    fn capacity(&self) -> usize {
        self.slots.len()
    }

    fn retries(&self) -> usize {
        0
    }

    fn pause(&self, _: Duration) -> Duration {
        Duration::from_millis(50)
    }
}
