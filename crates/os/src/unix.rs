//! Linux and macOS.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{
    Access, AtFlags, CWD, FileType, Mode, OFlags, accessat, mkdirat, openat, readlinkat, statat,
    unlinkat,
};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, getuid, kill_process_group};
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

pub use fs_err::os::unix::fs::symlink;

/// An open file or pipe.
pub type Handle = std::os::fd::OwnedFd;

/// Shows a file under a second name, without copying it if that can be helped.
pub fn alias(file: impl AsRef<Path>, name: impl AsRef<Path>) -> io::Result<()> {
    symlink(file, name)
}

pub fn set_mode(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    fs_err::set_permissions(path, Permissions::from_mode(mode))
}

pub fn mode(about: &Metadata) -> u32 {
    about.mode()
}

pub fn owner(about: &Metadata) -> u32 {
    about.uid()
}

pub fn user() -> u32 {
    getuid().as_raw()
}

/// Makes temporary folders that no other user can enter.
pub fn private() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("datapalate-").permissions(Permissions::from_mode(0o700));
    builder
}

/// Nothing if the disk does not say.
pub fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The program will get none of the terminal's signals.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Of a program that was started [`in_own_group`].
pub fn kill_group(leader: &mut Child) {
    kill_process_group(Pid::from_child(leader), Signal::KILL).ok();
}

/// Ctrl-C calls `last`, and ends the process while what that returned is still held.
pub fn on_interrupt<T: 'static>(last: fn() -> T) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT])?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            let _held = last();
            signal_hook::low_level::emulate_default_handler(signal).ok();
        }
    });
    Ok(())
}

/// Whether a read would return at once, after waiting at most `patience` for that.
pub fn is_readable(pipe: &impl AsFd, patience: Duration) -> io::Result<bool> {
    let patience = Timespec::try_from(patience).map_err(io::Error::other)?;
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&patience)))? > 0)
}

/// Opens what another program owns: it follows no link, and waits for no pipe's writer.
pub fn open_foreign(path: &Path) -> io::Result<File> {
    Ok(openat(CWD, path, FOREIGN, Mode::empty())?.into())
}

const FOREIGN: OFlags =
    OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// An open folder, which stays the same one whatever becomes of its path. No call follows a link.
pub struct Folder(Handle);

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(openat(CWD, path, FOREIGN | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub fn enter(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self(openat(&self.0, name, FOREIGN | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub fn make_folder(&self, name: &OsStr) -> io::Result<()> {
        Ok(mkdirat(&self.0, name, Mode::from_raw_mode(0o777))?)
    }

    pub fn read_link(&self, name: &OsStr) -> io::Result<PathBuf> {
        Ok(OsString::from_vec(readlinkat(&self.0, name, Vec::new())?.into_bytes()).into())
    }

    pub fn open_file(&self, name: &OsStr) -> io::Result<File> {
        Ok(openat(&self.0, name, FOREIGN, Mode::empty())?.into())
    }

    /// Whether [`Self::replace_file`] would succeed.
    pub fn can_replace(&self, name: &OsStr) -> bool {
        let is_free = match statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(found) => !FileType::from_raw_mode(found.st_mode).is_dir(),
            Err(error) => error == Errno::NOENT,
        };
        is_free && accessat(&self.0, ".", Access::WRITE_OK, AtFlags::empty()).is_ok()
    }

    pub fn replace_file(&self, name: &OsStr) -> io::Result<File> {
        // A file that is not there is as good as removed, and any other failure shows below.
        let _ = unlinkat(&self.0, name, AtFlags::empty());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(openat(&self.0, name, flags, Mode::from_raw_mode(0o666))?.into())
    }
}
