//! Measures a sandbox from outside, through its own /proc.
//!
//! The kernel can cap a tree's memory only with a cgroup, which most users cannot make, and a cap on address space
//! stops Node from starting. So memory is sampled, and a program can pass the limit for a moment.

use std::fs::{File, Metadata};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::fs::{self, Dir, Mode, OFlags};
use walkdir::WalkDir;

use crate::{Limit, Limits, Sandbox};

/// How many of the workspace's entries are searched for a file that reached the limit.
const MOST_ENTRIES: usize = 10_000;
/// What even an empty file counts for, which also bounds how many are walked.
const BLOCK: u64 = 4096;

pub struct Watch {
    limits: Limits,
    proc: OwnedFd,
    /// The file system that holds /tmp and the like.
    scratch: OwnedFd,
    /// The workspace, and then the writable mounts.
    writable: Vec<PathBuf>,
    began: SystemTime,
}

/// A process: its folder in /proc, and the `status` there.
struct Sample {
    folder: String,
    status: String,
}

impl Watch {
    pub fn new(sandbox: &Sandbox, proc: OwnedFd, scratch: OwnedFd) -> Self {
        // Files are stamped by a coarser clock, and the program has already begun.
        let began = SystemTime::now() - Duration::from_secs(1);
        let mounts = sandbox.mounts.iter().filter(|mount| mount.writable).map(|mount| &mount.host);
        let writable = [&sandbox.workspace].into_iter().chain(mounts).cloned().collect();
        Self { limits: sandbox.limits, proc, scratch, writable, began }
    }

    /// The limit that the sandbox is past now.
    pub fn passed(&self) -> Option<Limit> {
        let samples: Vec<Sample> =
            self.numbers(".").filter(|pid| pid != "1").filter_map(|pid| self.sample(pid)).collect();
        if samples.iter().map(|sample| field(&sample.status, "Threads:")).sum::<u64>()
            > self.limits.processes
        {
            return Some(Limit::Processes);
        }
        if self.limits.disk_bytes.is_some_and(|most| self.fills_more_than(most)) {
            return Some(Limit::Disk);
        }
        // Resident sizes are cheap to read, but count a page once for each process that shares it.
        let resident = samples.iter().map(|sample| sample.status.clone());
        let shares = samples
            .iter()
            .filter_map(|sample| self.read(&format!("{}/smaps_rollup", sample.folder)));
        let is_past = self.memory(resident, ["RssAnon:", "VmSwap:", "RssShmem:"])
            > self.limits.memory_bytes
            && self.memory(shares, ["Pss_Anon:", "SwapPss:", "Pss_Shmem:"])
                > self.limits.memory_bytes;
        is_past.then_some(Limit::Memory)
    }

    /// The limit that made the program end with `status`. What it left behind must still be running.
    pub fn cause_of(&self, status: i32) -> Option<Limit> {
        match status {
            0 => None,
            // Python and Node ignore the signal, and fail on the write instead.
            _ if status == 128 + libc::SIGXFSZ || self.filled_a_file() => Some(Limit::FileSize),
            _ => self.passed(),
        }
    }

    fn memory(
        &self,
        files: impl Iterator<Item = String>,
        [private, swapped, shared]: [&str; 3],
    ) -> u64 {
        let (unshared, mapped) = files.fold((0, 0), |(unshared, mapped), text| {
            (
                unshared + field(&text, private) + field(&text, swapped),
                mapped + field(&text, shared),
            )
        });
        let stored = fs::fstatvfs(&self.scratch)
            .map_or(0, |room| (room.f_blocks - room.f_bfree) * room.f_frsize);
        // Mapped files of /dev/shm are in both.
        unshared * 1024 + stored.max(mapped * 1024)
    }

    fn sample(&self, pid: String) -> Option<Sample> {
        let at = |folder: String| {
            Some(Sample { status: self.read(&format!("{folder}/status"))?, folder })
        };
        let has_memory = |sample: &Sample| sample.status.contains("\nRssAnon:");
        let process = at(pid)?;
        if has_memory(&process) {
            return Some(process);
        }
        // A process whose first thread has ended shows its memory only in the others.
        let threads = format!("{}/task", process.folder);
        self.numbers(&threads)
            .filter_map(|thread| at(format!("{threads}/{thread}")))
            .find(has_memory)
            .or(Some(process))
    }

    fn numbers(&self, folder: &str) -> impl Iterator<Item = String> + use<> {
        let entries =
            fs::openat(&self.proc, folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
                .and_then(Dir::new);
        let names = entries
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(|name| name.parse::<u32>().is_ok())
    }

    fn read(&self, path: &str) -> Option<String> {
        let mut file =
            File::from(fs::openat(&self.proc, path, OFlags::CLOEXEC, Mode::empty()).ok()?);
        let mut bytes = Vec::with_capacity(4096);
        std::io::Read::read_to_end(&mut file, &mut bytes).ok()?;
        // A process chooses its own name, which need not be text.
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn filled_a_file(&self) -> bool {
        entries(&self.writable[0]).take(MOST_ENTRIES).any(|entry| {
            entry.len() == self.limits.file_bytes
                && entry.modified().is_ok_and(|time| time >= self.began)
        })
    }

    fn fills_more_than(&self, most: u64) -> bool {
        let mut sizes = self.writable.iter().flat_map(entries).map(|entry| entry.len().max(BLOCK));
        sizes.try_fold(most, u64::checked_sub).is_none()
    }
}

/// All that lies in a folder, without following links.
fn entries(folder: &PathBuf) -> impl Iterator<Item = Metadata> + use<> {
    WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok())
}

/// The number on the line that begins with `name`.
fn field(text: &str, name: &str) -> u64 {
    text.lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
        .unwrap_or(0)
}
