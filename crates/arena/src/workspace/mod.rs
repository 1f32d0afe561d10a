//! The agent's folder. The agent may swap any part of a path at any moment, so each step is
//! opened on its own, without following links, and what it hands in is copied before it is read.

pub mod away;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use datapalate_os::Folder;
use datapalate_records::Error;
use datapalate_store::{RunId, Store};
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
        let file = folder.open_file(&name).map_err(|_| outside())?;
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
        if folder.can_replace(&name) { Ok(()) } else { Err(unwritable(given)) }
    }

    /// Replaces a file, and makes the folders above it.
    pub fn write(&self, given: &str, content: &[u8]) -> Result<(), Error> {
        let refused = || unwritable(given);
        let (folder, name) = self.walk(given, true).ok_or_else(refused)?;
        Ok(folder.replace_file(&name).map_err(|_| refused())?.write_all(content)?)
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
    fn walk(&self, given: &str, makes_folders: bool) -> Option<(Folder, OsString)> {
        let mut folders = vec![Folder::open(&self.root).ok()?];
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
            } else if let Ok(target) = here.read_link(&step) {
                links = Some(links + 1).filter(|links| *links <= MOST_LINKS)?;
                path = Some(target);
            } else if ahead.is_empty() {
                return Some((folders.pop()?, step));
            } else {
                if makes_folders {
                    let _ = here.make_folder(&step);
                }
                folders.push(here.enter(&step).ok()?);
            }
            // Above the root, there is nothing.
            folders.last()?;
        }
    }
}

fn unwritable(given: &str) -> Error {
    Error::Input(format!("`{given}` cannot be written in the workspace"))
}
