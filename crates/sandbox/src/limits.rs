//! How much a program and all that it starts may use.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The memory in use by all the processes together, with what they keep in /tmp, /dev/shm and HOME.
    pub memory_bytes: u64,
    /// Processes and threads at one time.
    pub processes: u64,
    /// The size of any one file.
    pub file_bytes: u64,
    /// The room in /tmp, /dev/shm and HOME together.
    pub tmp_bytes: u64,
    /// The files in the workspace and the writable mounts together. Each look walks them all.
    pub disk_bytes: Option<u64>,
    /// Standard output and standard error together.
    pub output_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 4 << 30,
            processes: 1024,
            file_bytes: 8 << 30,
            tmp_bytes: 1 << 30,
            disk_bytes: None,
            output_bytes: 256 << 20,
        }
    }
}

/// The limit that ended a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Memory,
    Processes,
    FileSize,
    Disk,
    Output,
    Time,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Memory => "the memory limit",
            Self::Processes => "the limit on processes",
            Self::FileSize => "the limit on a file's size",
            Self::Disk => "the limit on disk space",
            Self::Output => "the limit on output",
            Self::Time => "the time limit",
        })
    }
}
