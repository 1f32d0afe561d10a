//! The sandbox's first process. It is a fork of a process with many threads, so from the fork on nothing here
//! allocates, locks or panics. It also holds a copy of our memory, which the program must never see.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_void};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
};
use rustix::process::WaitOptions;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::layout::Layout;
use super::step::c_string;
use super::sys::{self, Process};
use crate::{Error, Stdio};

const NAMESPACES: c_int = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;

/// What init tells us.
#[derive(Clone, Copy)]
pub enum Report {
    /// Comes with a descriptor that a step made.
    Handle,
    StepFailed(usize, Errno),
    StartFailed(Errno),
    Started,
    Ended(i32),
}

impl Report {
    pub fn send(self, line: &UnixStream, handle: Option<BorrowedFd>) -> Result<()> {
        let words = match self {
            Self::Handle => [0, 0, 0],
            Self::StepFailed(index, errno) => [1, index as i32, errno.raw_os_error()],
            Self::StartFailed(errno) => [2, 0, errno.raw_os_error()],
            Self::Started => [3, 0, 0],
            Self::Ended(status) => [4, status, 0],
        };
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if handle.is_some() {
            control.push(SendAncillaryMessage::ScmRights(handle.as_slice()));
        }
        let words = words.map(i32::to_ne_bytes);
        net::sendmsg(
            line,
            &[IoSlice::new(words.as_flattened())],
            &mut control,
            net::SendFlags::NOSIGNAL,
        )
        .map(drop)
    }

    /// `None` when init has gone.
    pub fn receive(line: &UnixStream) -> io::Result<Option<(Self, Option<OwnedFd>)>> {
        let mut words = [[0; 4]; 3];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut into = [IoSliceMut::new(words.as_flattened_mut())];
        if retry_on_intr(|| {
            net::recvmsg(line, &mut into, &mut control, net::RecvFlags::CMSG_CLOEXEC)
        })?
        .bytes
            == 0
        {
            return Ok(None);
        }
        let handle = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut handles) => handles.next(),
            _ => None,
        });
        let report = match words.map(i32::from_ne_bytes) {
            [0, ..] => Self::Handle,
            [1, index, errno] => Self::StepFailed(index as usize, Errno::from_raw_os_error(errno)),
            [2, _, errno] => Self::StartFailed(Errno::from_raw_os_error(errno)),
            [3, ..] => Self::Started,
            [_, status, _] => Self::Ended(status),
        };
        Ok(Some((report, handle)))
    }
}

/// A command line, ready for `execve`.
pub struct Program {
    /// Where to look for it, in order.
    files: Vec<CString>,
    argv: Vec<CString>,
    env: Vec<CString>,
}

impl Program {
    pub fn new(
        argv: &[OsString],
        env: &BTreeMap<&str, OsString>,
    ) -> std::result::Result<Self, Error> {
        let files = match &argv[0] {
            name if name.as_bytes().contains(&b'/') => vec![name.into()],
            name => std::env::split_paths(&env["PATH"]).map(|folder| folder.join(name)).collect(),
        };
        let assignments =
            env.iter().map(|(name, value)| [name.as_ref(), &**value].join(OsStr::new("=")));
        Ok(Self {
            files: files.iter().map(c_string).collect::<std::result::Result<_, _>>()?,
            argv: argv.iter().map(c_string).collect::<std::result::Result<_, _>>()?,
            env: assignments.map(c_string).collect::<std::result::Result<_, _>>()?,
        })
    }
}

/// What the program's process needs between its birth and `execve`, when it still shares init's memory.
struct Launch<'a> {
    files: &'a [CString],
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    failure: Option<Errno>,
}

/// Starts an init, which waits for [`release`]. Returns our end of the line to it.
pub fn fork(layout: &Layout, program: &Program, stdio: Stdio) -> io::Result<(UnixStream, Process)> {
    let (ours, theirs) = net::socketpair(
        net::AddressFamily::UNIX,
        net::SocketType::SEQPACKET,
        net::SocketFlags::CLOEXEC,
        None,
    )?;
    let line = UnixStream::from(theirs);
    let pointers = |words: &[CString]| {
        words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect()
    };
    let mut launch = Launch {
        files: &program.files,
        argv: pointers(&program.argv),
        env: pointers(&program.env),
        failure: None,
    };
    let mut stack = vec![0u128; 8192];
    let mut kept: Vec<_> = layout.descriptors().chain([0, 1, 2, line.as_raw_fd()]).collect();
    kept.sort_unstable();

    let mut init = || -> Result<()> {
        for (number, pipe) in (0..).zip(&stdio) {
            // SAFETY: replaces a standard stream of the fork alone.
            sys::check(unsafe { libc::dup2(pipe.as_raw_fd(), number) })?;
        }
        // SAFETY: from here on the fork uses only these, and it ends without dropping the others.
        unsafe { sys::close_all_but(&kept) }?;
        if rustix::io::read(&line, &mut [0])? == 0 {
            return Ok(());
        }
        for (index, step) in layout.steps.iter().enumerate() {
            if let Err(errno) = step.take(&layout.trees, &line) {
                return Report::StepFailed(index, errno).send(&line, None);
            }
        }
        let signals = sys::child_signals()?;
        match launch.start(&mut stack) {
            Ok(program) => reap(program, &signals, &line),
            Err(errno) => Report::StartFailed(errno).send(&line, None),
        }
    };
    // SAFETY: `init` makes only system calls, on what was prepared above.
    let process = unsafe { Process::fork(NAMESPACES, || init().unwrap_or(())) }?;
    Ok((ours.into(), process))
}

/// Lets init begin, once its user is mapped.
pub fn release(line: &UnixStream) -> io::Result<()> {
    net::send(line, &[0], net::SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Reaps orphans and reports the program's end, until the line closes.
fn reap(program: c_int, signals: &OwnedFd, line: &UnixStream) -> Result<()> {
    Report::Started.send(line, None)?;
    loop {
        let mut events = [PollFd::new(line, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
        retry_on_intr(|| poll(&mut events, None))?;
        if !events[1].revents().is_empty() {
            rustix::io::read(signals, &mut [0; size_of::<libc::signalfd_siginfo>()])?;
        }
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if pid.as_raw_nonzero().get() == program {
                let status = status
                    .exit_status()
                    .unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0));
                Report::Ended(status).send(line, None)?;
            }
        }
        if !events[0].revents().is_empty() {
            return Ok(());
        }
    }
}

impl Launch<'_> {
    /// Like `vfork`, this spares a second copy of a large process's page tables.
    fn start(&mut self, stack: &mut [u128]) -> Result<c_int> {
        extern "C" fn enter(launch: *mut c_void) -> c_int {
            // SAFETY: `start` passed its own `self`, and is suspended until this process execs or ends.
            let launch = unsafe { &mut *launch.cast::<Launch>() };
            launch.failure = launch.exec().err();
            127
        }
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the child has a stack of its own, which is aligned and outlives its use.
        let pid = sys::check(unsafe {
            libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut *self).cast())
        })?;
        for number in 0..3 {
            // SAFETY: init has no more use for the program's streams, and must not hold them open.
            unsafe { libc::close(number) };
        }
        self.failure.map_or(Ok(pid as c_int), Err)
    }

    fn exec(&self) -> Result<Infallible> {
        rustix::process::setsid()?;
        super::terminal::adopt();
        // Init keeps its capabilities, which is one more reason for the kernel to keep the program out of it.
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
        sys::block_signals(false);
        let mut failure = Errno::NOENT;
        for file in self.files {
            // SAFETY: both lists point to live C strings, and end in null.
            unsafe { libc::execve(file.as_ptr(), self.argv.as_ptr(), self.env.as_ptr()) };
            match sys::last_errno() {
                Errno::NOENT | Errno::NOTDIR => {}
                Errno::ACCESS => failure = Errno::ACCESS,
                other => return Err(other),
            }
        }
        Err(failure)
    }
}
