//! Whom the program runs as on the host.
//!
//! For most users that is themselves. Root's id alone opens root's files and lifts the limit on processes, so for root
//! it is `nobody`, and what root chose to share is mounted so that it seems to be nobody's.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};

use rustix::fs::{self, AtFlags, Dir, FileType, Gid, Mode, OFlags, Uid};

use super::sys::{self, Process};
use crate::Error;

/// The user and group that the program sees itself as.
pub const INSIDE_ID: u32 = 1000;
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Us,
    Nobody,
}

impl Owner {
    pub fn find() -> Result<Self, Error> {
        if !rustix::process::geteuid().is_root() {
            return Ok(Self::Us);
        }
        // In a user namespace, root may be an ordinary user of the host with no other id to give.
        let map = std::fs::read_to_string("/proc/self/uid_map")
            .map_err(|error| super::cause::explain("read /proc/self/uid_map", error))?;
        let numbers: Vec<u64> =
            map.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        let ranges = numbers.as_chunks::<3>().0;
        if ranges.iter().any(|&[first, _, count]| (first..first + count).contains(&NOBODY.into())) {
            Ok(Self::Nobody)
        } else if ranges.iter().all(|&[_, outside, _]| outside != 0) {
            Ok(Self::Us)
        } else {
            let cause =
                "this is root in a user namespace that has no other user to run them as".into();
            Err(Error::Unavailable {
                cause,
                remedy: "Run outside that namespace or as another user",
            })
        }
    }

    /// Makes this the one user of init's namespace.
    pub fn map(self, init: &Process) -> io::Result<()> {
        match self {
            Self::Nobody => write_maps(init, [INSIDE_ID; 2], [NOBODY; 2]),
            Self::Us => {
                std::fs::write(init.file("setgroups"), "deny")?;
                write_maps(
                    init,
                    [INSIDE_ID; 2],
                    [rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()],
                )
            }
        }
    }

    pub fn hand_over(self, file: impl AsFd) -> io::Result<()> {
        if self == Self::Nobody {
            fs::chownat(
                file,
                c"",
                Some(Uid::from_raw(NOBODY)),
                Some(Gid::from_raw(NOBODY)),
                AtFlags::EMPTY_PATH,
            )?;
        }
        Ok(())
    }

    /// Hands over a folder and all in it, for a file system on which [`as_nobodys`] fails. A program may be at work in
    /// it, so each entry is opened once and no link is followed.
    pub fn hand_over_all(self, folder: impl AsFd) -> io::Result<()> {
        self.hand_over(&folder)?;
        for entry in Dir::new(fs::openat(
            &folder,
            c".",
            OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        )?)? {
            let entry = entry?;
            if [c".", c".."].contains(&entry.file_name()) {
                continue;
            }
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let Ok(file) = fs::openat(&folder, entry.file_name(), flags, Mode::empty()) else {
                continue;
            };
            match fs::fstat(&file)? {
                // What the program already owns is not entered, so it cannot choose how deep this goes.
                stat if stat.st_uid == NOBODY => {}
                stat if FileType::from_raw_mode(stat.st_mode).is_dir() => {
                    self.hand_over_all(file)?
                }
                stat if stat.st_nlink == 1 => self.hand_over(file)?,
                _ => {}
            }
        }
        Ok(())
    }
}

fn write_maps(process: &Process, inside: [u32; 2], outside: [u32; 2]) -> io::Result<()> {
    std::fs::write(process.file("uid_map"), format!("{} {} 1", inside[0], outside[0]))?;
    std::fs::write(process.file("gid_map"), format!("{} {} 1", inside[1], outside[1]))
}

/// A copy of the mounts at `path` in which what belongs to its owner belongs to nobody. Nothing changes on disk.
pub fn as_nobodys(path: &CStr, metadata: &Metadata, attributes: u64) -> io::Result<OwnedFd> {
    static MAPS: Mutex<BTreeMap<[u32; 2], File>> = Mutex::new(BTreeMap::new());
    let owner = [metadata.uid(), metadata.gid()];
    let mut maps = MAPS.lock().unwrap_or_else(PoisonError::into_inner);
    let map = match maps.entry(owner) {
        std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
        std::collections::btree_map::Entry::Vacant(new) => new.insert(namespace_mapping(owner)?),
    };
    Ok(sys::copy_mounts(path, attributes, Some(File::as_fd(map)))?)
}

/// The kernel takes a map only as a user namespace, and makes one only for a process.
fn namespace_mapping(owner: [u32; 2]) -> io::Result<File> {
    let (reader, _writer) = io::pipe()?;
    // SAFETY: the fork makes two system calls, and uses only the descriptor that it keeps.
    let holder = unsafe {
        Process::fork(libc::CLONE_NEWUSER, || {
            sys::close_all_but(&[reader.as_raw_fd()])
                .and_then(|()| rustix::io::read(&reader, &mut [0]))
                .ok();
        })
    }?;
    write_maps(&holder, owner, [NOBODY; 2])?;
    File::open(holder.file("ns/user"))
}
