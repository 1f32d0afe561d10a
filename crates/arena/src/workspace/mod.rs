//! The agent's folder. The agent may swap any part of a path at any moment, so each step is
//! opened on its own, without following links, and what it hands in is copied before it is read.

pub mod away;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use datapalate_records::Error;
use datapalate_store::{RunId, Store};
use rustix::fs::{
    Access, AtFlags, FileType, Mode, OFlags, accessat, mkdirat, openat, readlinkat, statat,
    unlinkat,
};
use tempfile::TempDir;

pub use self::away::workspace_of;

/// Where a sandbox shows the workspace.
const INSIDE: &str = "/workspace";
const MOST_LINKS: usize = 16;
const MOST_BYTES: u64 = 8 << 30;

pub struct Workspace<'a> {
    pub root: PathBuf,
    store: &'a Store,
}

/// A private copy of one of the agent's files.
pub struct Snapshot {
    _folder: TempDir,
    pub path: String,
    given: String,
}

impl Snapshot {
    /// The text with the copy's path put back to the one that the agent gave.
    pub fn as_given(&self, text: &str) -> String {
        text.replace(&self.path, &self.given)
    }

    /// Reads the copy. What is wrong with it is reported under the agent's own name for it.
    pub fn read<T, E: Into<Error>>(
        &self,
        read: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, Error> {
        read(&self.path).map_err(|error| match error.into() {
            error if error.is_input() => Error::Input(self.as_given(&error.to_string())),
            error => error,
        })
    }
}

impl<'a> Workspace<'a> {
    pub fn open(store: &'a Store, run: RunId) -> Result<Self, Error> {
        Ok(Self { root: workspace_of(store, run)?, store })
    }

    pub fn snapshot(&self, given: &str) -> Result<Snapshot, Error> {
        let outside = || Error::Input(format!("`{given}` is not a file in the workspace"));
        let (folder, name) = self.walk(given, false).ok_or_else(outside)?;
        // Opening a pipe would wait for a writer.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(&folder, &name, flags, Mode::empty()).map_err(|_| outside())?);
        let about = file.metadata()?;
        if !about.is_file() {
            return Err(outside());
        }
        if about.len() > MOST_BYTES {
            return Err(Error::Input(format!("`{given}` has more than {} GiB", MOST_BYTES >> 30)));
        }
        // The reader goes by the name's endings, and would take other signs in it for a pattern.
        let plain =
            |sign: char| if sign.is_ascii_alphanumeric() || sign == '.' { sign } else { '_' };
        let copies = self.store.scratch()?;
        let path = copies
            .path()
            .join(format!("_{}", name.to_string_lossy().chars().map(plain).collect::<String>()));
        std::io::copy(&mut file.take(about.len()), &mut fs_err::File::create(&path)?)?;
        Ok(Snapshot { _folder: copies, path: path.display().to_string(), given: given.into() })
    }

    /// Refuses a path that [`Self::write`] would, and leaves any file there as it is.
    pub fn check_writable(&self, given: &str) -> Result<(), Error> {
        let (folder, name) = self.walk(given, true).ok_or_else(|| unwritable(given))?;
        let is_free = match statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(found) => !FileType::from_raw_mode(found.st_mode).is_dir(),
            Err(error) => error == rustix::io::Errno::NOENT,
        };
        let is_open = accessat(&folder, ".", Access::WRITE_OK, AtFlags::empty()).is_ok();
        if is_free && is_open { Ok(()) } else { Err(unwritable(given)) }
    }

    /// Replaces a file, and makes the folders above it.
    pub fn write(&self, given: &str, content: &[u8]) -> Result<(), Error> {
        let refused = || unwritable(given);
        let (folder, name) = self.walk(given, true).ok_or_else(refused)?;
        // A file that is not there is as good as removed, and any other failure shows below.
        let _ = unlinkat(&folder, &name, AtFlags::empty());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file =
            openat(&folder, &name, flags, Mode::from_raw_mode(0o666)).map_err(|_| refused())?;
        Ok(File::from(file).write_all(content)?)
    }

    pub fn make_folder(&self, name: &str) -> Result<(), Error> {
        match fs_err::create_dir(self.root.join(name)) {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Removes a file at the top of the workspace, if it is there.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let path = self.root.join(name);
        if path.is_file() {
            fs_err::remove_file(path)?;
        }
        Ok(())
    }

    /// The folder and name at which a path ends, with links followed as long as they stay inside.
    fn walk(&self, given: &str, makes_folders: bool) -> Option<(OwnedFd, OsString)> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut folders = vec![rustix::fs::open(&self.root, flags, Mode::empty()).ok()?];
        let (mut ahead, mut links) = (VecDeque::new(), 0);
        let mut path = Some(PathBuf::from(given));
        loop {
            if let Some(path) = path.take() {
                let within = [self.root.as_path(), Path::new(INSIDE)]
                    .iter()
                    .find_map(|root| path.strip_prefix(root).ok());
                folders.truncate(if path.is_absolute() {
                    within.map(|_| 1)?
                } else {
                    folders.len()
                });
                let steps = within.unwrap_or(&path).iter().filter(|step| *step != ".");
                steps.rev().for_each(|step| ahead.push_front(OsStr::to_owned(step)));
            }
            let (step, here) = (ahead.pop_front()?, folders.last()?);
            if step == ".." {
                folders.pop();
            } else if let Ok(target) = readlinkat(here, &step, Vec::new()) {
                links = Some(links + 1).filter(|links| *links <= MOST_LINKS)?;
                path = Some(OsString::from_vec(target.into_bytes()).into());
            } else if ahead.is_empty() {
                return Some((folders.pop()?, step));
            } else {
                if makes_folders {
                    let _ = mkdirat(here, &step, Mode::from_raw_mode(0o777));
                }
                folders.push(openat(here, &step, flags, Mode::empty()).ok()?);
            }
            // Above the root, there is nothing.
            folders.last()?;
        }
    }
}

fn unwritable(given: &str) -> Error {
    Error::Input(format!("`{given}` cannot be written in the workspace"))
}
