//! A program at a terminal of its own.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::time::Duration;

use datapalate_os::is_readable;

#[cfg(target_os = "linux")]
use crate::linux::terminal::open;
use crate::{Child, Error, Sandbox};

#[cfg(not(target_os = "linux"))]
fn open() -> io::Result<(File, datapalate_os::Handle)> {
    Err(io::Error::other("a terminal needs Linux"))
}

/// Dropping it kills the program and all that it started.
pub struct Terminal {
    _child: Child,
    line: File,
}

impl Sandbox {
    /// Starts a program whose three streams are a new terminal. It pauses while its output is unread.
    pub fn terminal(&self, argv: &[impl AsRef<OsStr>]) -> Result<Terminal, Error> {
        let (line, theirs) = open()?;
        let child = self.start(argv, [theirs.try_clone()?, theirs.try_clone()?, theirs])?;
        Ok(Terminal { _child: child, line })
    }
}

impl Terminal {
    /// Keys that a busy or ended program has no room for are lost, as at a real terminal.
    pub fn press(&mut self, keys: &[u8]) {
        self.line.write_all(keys).ok();
    }

    /// What the program prints next: empty if `patience` runs out first, and `None` once it has ended.
    pub fn receive(&mut self, patience: Duration) -> io::Result<Option<Vec<u8>>> {
        is_readable(&self.line, patience)?;
        let mut bytes = [0; 4096];
        match self.line.read(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(Some(Vec::new())),
            // A terminal that nobody holds any more fails, where a pipe would end.
            Ok(0) | Err(_) => Ok(None),
            Ok(count) => Ok(Some(bytes[..count].to_vec())),
        }
    }
}
