//! The system calls that rustix does not offer. None allocates or locks, so all may follow a fork.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::null_mut;

use libc::{c_int, c_long};
use rustix::io::{Errno, Result};
use rustix::mount::OpenTreeFlags;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, Signal, WaitOptions};

pub fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}

pub fn check(result: impl Into<c_long>) -> Result<c_long> {
    Some(result.into()).filter(|&value| value >= 0).ok_or_else(last_errno)
}

/// A child of ours. Dropping it kills it and waits, which for an init lasts until its namespace is empty.
pub struct Process(Pid);

impl Process {
    /// Forks into new `namespaces`, and runs `body` there with every signal blocked and at its default.
    ///
    /// # Safety
    /// Other threads may hold locks at the fork, so `body` must not allocate, lock or panic.
    pub unsafe fn fork(namespaces: c_int, body: impl FnOnce()) -> Result<Self> {
        // SAFETY: with no stack and no CLONE_VM this is a fork. The child runs only `body` and never returns.
        let pid = check(unsafe {
            libc::syscall(
                libc::SYS_clone,
                (namespaces | libc::SIGCHLD) as c_long,
                0usize,
                0usize,
                0usize,
                0usize,
            )
        })?;
        if let Some(pid) = Pid::from_raw(pid as _) {
            return Ok(Self(pid));
        }
        block_signals(true);
        let default = [0u64; 4];
        for signal in 1..=64 {
            // SAFETY: the kernel reads at most these zeroes, which mean the default action. The C library's own call
            // would pass over the signals that it reserves.
            unsafe {
                libc::syscall(
                    libc::SYS_rt_sigaction,
                    signal,
                    &raw const default,
                    null_mut::<u64>(),
                    size_of::<u64>(),
                )
            };
        }
        body();
        // SAFETY: ends the child without running the parent's destructors.
        unsafe { libc::_exit(0) }
    }

    /// One of its files in /proc.
    pub fn file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0.as_raw_nonzero())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        rustix::process::kill_process(self.0, Signal::KILL).ok();
        rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(self.0), WaitOptions::empty()))
            .ok();
    }
}

pub fn block_signals(all: bool) {
    let set = if all { u64::MAX } else { 0 };
    // SAFETY: the kernel reads a set of the size given.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            libc::SIG_SETMASK,
            &raw const set,
            null_mut::<u64>(),
            size_of::<u64>(),
        )
    };
}

/// A descriptor that can be read when a child has ended.
pub fn child_signals() -> Result<OwnedFd> {
    let set = 1u64 << (libc::SIGCHLD - 1);
    // SAFETY: the kernel reads a set of the size given, and returns a descriptor that nothing else owns.
    unsafe {
        check(libc::syscall(
            libc::SYS_signalfd4,
            -1,
            &raw const set,
            size_of::<u64>(),
            libc::SFD_CLOEXEC,
        ))
        .map(|fd| OwnedFd::from_raw_fd(fd as _))
    }
}

/// Closes every descriptor but `kept`, which is sorted.
///
/// # Safety
/// No other descriptor that is open now may be used or dropped afterwards.
pub unsafe fn close_all_but(kept: &[RawFd]) -> Result<()> {
    let mut first = 0;
    for &end in kept.iter().chain(&[RawFd::MAX]) {
        if first < end {
            // SAFETY: the caller has done with them.
            check(unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) })?;
        }
        first = end.saturating_add(1);
    }
    Ok(())
}

/// A detached copy of the mounts at `path`, with `attributes` set on all of them. With `owners`, a user namespace,
/// the files' owners are seen through its map.
pub fn copy_mounts(path: &CStr, attributes: u64, owners: Option<BorrowedFd>) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = rustix::mount::open_tree(rustix::fs::CWD, path, flags)?;
    let change = libc::mount_attr {
        attr_set: attributes | owners.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        // Or what we mount on the copy would appear on the host too.
        propagation: libc::MS_PRIVATE as _,
        userns_fd: owners.map_or(0, |fd| fd.as_raw_fd() as _),
    };
    change_mount(tree.as_raw_fd(), c"", libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, &change)?;
    Ok(tree)
}

/// Makes the mount at `path` read-only, but not those below it.
pub fn seal(path: &CStr) -> Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    change_mount(libc::AT_FDCWD, path, 0, &change)
}

fn change_mount(at: RawFd, path: &CStr, flags: c_int, change: &libc::mount_attr) -> Result<()> {
    // SAFETY: the kernel reads a C string, and a structure of the size given.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            at,
            path.as_ptr(),
            flags,
            &raw const *change,
            size_of_val(change),
        )
    })
    .map(drop)
}

pub fn raise_loopback() -> Result<()> {
    let socket = rustix::net::socket_with(
        AddressFamily::INET,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    // SAFETY: zeroes are a valid request, and the kernel only reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        [request.ifr_name[0], request.ifr_name[1]] = [b'l' as _, b'o' as _];
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request))
            .map(drop)
    }
}
