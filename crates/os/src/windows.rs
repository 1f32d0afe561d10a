//! Windows, whose files have neither modes nor numbered owners.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

pub use fs_err::os::windows::fs::symlink_file as symlink;

use crate::needs_unix;

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

pub type Handle = std::os::windows::io::OwnedHandle;

/// A symbolic link needs a privilege here.
pub fn alias(file: impl AsRef<Path>, name: impl AsRef<Path>) -> io::Result<()> {
    fs_err::hard_link(&file, &name).or_else(|_| fs_err::copy(file, name).map(drop))
}

pub fn set_mode(_: impl AsRef<Path>, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn mode(_: &Metadata) -> u32 {
    0o644
}

pub fn owner(_: &Metadata) -> u32 {
    user()
}

pub fn user() -> u32 {
    0
}

/// Each user has a temporary folder of their own.
pub fn private() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("datapalate-");
    builder
}

pub fn free_bytes(_: &Path) -> Option<u64> {
    None
}

pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

pub fn kill_group(leader: &mut Child) {
    leader.kill().ok();
}

pub fn on_interrupt<T: 'static>(_: fn() -> T) -> io::Result<()> {
    needs_unix("cancelling jobs at an interrupt")
}

pub fn is_readable<T>(_: &T, _: Duration) -> io::Result<bool> {
    needs_unix("watching a program's output").map(|()| false)
}

pub fn open_foreign(path: &Path) -> io::Result<File> {
    File::open(path)
}

pub struct Folder(PathBuf);

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        path.read_dir().map(|_| Self(path.into()))
    }

    pub fn enter(&self, name: &OsStr) -> io::Result<Self> {
        Self::open(&self.0.join(name))
    }

    pub fn make_folder(&self, name: &OsStr) -> io::Result<()> {
        std::fs::create_dir(self.0.join(name))
    }

    pub fn read_link(&self, name: &OsStr) -> io::Result<PathBuf> {
        self.0.join(name).read_link()
    }

    pub fn open_file(&self, name: &OsStr) -> io::Result<File> {
        File::open(self.0.join(name))
    }

    pub fn can_replace(&self, name: &OsStr) -> bool {
        !self.0.join(name).is_dir()
    }

    pub fn replace_file(&self, name: &OsStr) -> io::Result<File> {
        File::create(self.0.join(name))
    }
}
