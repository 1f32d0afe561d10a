//! Pseudo-terminals.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use super::sys::check;

const SIZE: libc::winsize = libc::winsize { ws_row: 40, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 };

/// Our end, which never blocks, and the program's.
pub fn open() -> io::Result<(File, OwnedFd)> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK);
    let ours = options.open("/dev/ptmx")?;
    let (master, flags) = (ours.as_raw_fd(), libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC);
    // SAFETY: `master` is open, `SIZE` is only read, and the last call makes a new descriptor.
    let theirs = unsafe {
        check(libc::unlockpt(master))?;
        check(libc::ioctl(master, libc::TIOCSWINSZ, &SIZE))?;
        OwnedFd::from_raw_fd(check(libc::ioctl(master, libc::TIOCGPTPEER, flags))? as _)
    };
    Ok((ours, theirs))
}

/// If standard input is a terminal, it becomes this session's, so that Ctrl-C interrupts.
pub fn adopt() {
    // SAFETY: one system call, which takes no pointer and fails harmlessly on a pipe.
    unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) };
}
