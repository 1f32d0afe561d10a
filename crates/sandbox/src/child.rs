//! A running program, whichever way it was started.

use std::fmt;
use std::io::{self, PipeReader, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use datapalate_os::is_readable;

use crate::{Error, Limit, Limits};

/// How a program ended. By then, all that it started has ended too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    /// As a shell gives it: the exit code, or 128 plus the number of a fatal signal.
    pub status: i32,
    pub limit: Option<Limit>,
    /// Each `host:port` that the proxy refused, once.
    pub refused: Vec<String>,
}

impl Exit {
    pub fn success(&self) -> bool {
        self.status == 0 && self.limit.is_none()
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.limit {
            Some(limit) => write!(f, "was stopped by {limit}"),
            None => write!(f, "ended with status {}", self.status),
        }
    }
}

/// What a child, its streams and the thread that waits for it share.
struct Shared {
    kill: Box<dyn Fn() + Send + Sync>,
    limit_hit: OnceLock<Limit>,
    ended: AtomicBool,
    printed: AtomicU64,
    output_bytes: u64,
}

impl Shared {
    fn stop_at_limit(&self, limit: Limit) {
        self.limit_hit.get_or_init(|| limit);
        (self.kill)();
    }
}

/// A running program. Dropping it kills the program and all that it started.
pub struct Child {
    pub stdout: Option<Stream>,
    pub stderr: Option<Stream>,
    shared: Arc<Shared>,
    ending: Receiver<io::Result<Exit>>,
    exit: Option<Exit>,
}

impl Child {
    /// `wait` blocks until everything has ended, which `kill` brings about.
    pub(crate) fn new(
        limits: &Limits,
        kill: impl Fn() + Send + Sync + 'static,
        wait: impl FnOnce() -> io::Result<Exit> + Send + 'static,
    ) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            kill: Box::new(kill),
            limit_hit: OnceLock::new(),
            ended: AtomicBool::new(false),
            printed: AtomicU64::new(0),
            output_bytes: limits.output_bytes,
        });
        let (sender, ending) = mpsc::channel();
        let child = Self { stdout: None, stderr: None, shared: shared.clone(), ending, exit: None };
        std::thread::Builder::new().name("sandbox".into()).spawn(move || {
            let exit = wait();
            shared.ended.store(true, SeqCst);
            sender.send(exit).ok();
        })?;
        Ok(child)
    }

    pub(crate) fn stream(&self, pipe: PipeReader) -> Stream {
        Stream { pipe, shared: self.shared.clone() }
    }

    /// Waits at most `patience` for the end. `None` means that the program still runs.
    pub fn try_wait(&mut self, patience: Duration) -> Result<Option<Exit>, Error> {
        if self.exit.is_none() {
            self.exit = match self.ending.recv_timeout(patience) {
                Ok(exit) => Some(exit?),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("the program was lost").into());
                }
            };
        }
        let limit_hit = self.shared.limit_hit.get().copied();
        Ok(self.exit.clone().map(|exit| Exit { limit: exit.limit.or(limit_hit), ..exit }))
    }

    /// Waits for the end, and kills the program with [`Limit::Time`] if it has not come after `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<Exit, Error> {
        if self.try_wait(timeout)?.is_none() {
            self.shared.stop_at_limit(Limit::Time);
        }
        self.kill()
    }

    /// Kills the program and all that it started, unless they have ended, and waits until they are gone.
    pub fn kill(&mut self) -> Result<Exit, Error> {
        (self.shared.kill)();
        loop {
            if let Some(exit) = self.try_wait(Duration::MAX)? {
                return Ok(exit);
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill().ok();
    }
}

/// What a program prints. It ends when the program has, or at the limit on output, which kills the program.
pub struct Stream {
    pipe: PipeReader,
    shared: Arc<Shared>,
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Without isolation a stray process can hold the pipe open, so its closing is not waited for.
        loop {
            let ended = self.shared.ended.load(SeqCst);
            let patience = Duration::from_millis(if ended { 0 } else { 100 });
            match is_readable(&self.pipe, patience)? {
                false if ended => return Ok(0),
                false => {}
                true => break,
            }
        }
        let count = self.pipe.read(buffer)? as u64;
        let room =
            self.shared.output_bytes.saturating_sub(self.shared.printed.fetch_add(count, SeqCst));
        if count > room {
            self.shared.stop_at_limit(Limit::Output);
        }
        Ok(count.min(room) as usize)
    }
}
