//! The steps by which init builds the sandbox. Taking one only makes system calls, since it follows a fork.

use std::cell::OnceCell;
use std::ffi::{CStr, CString, OsStr};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use rustix::fs::{self, CWD, Gid, Mode, OFlags, Uid};
use rustix::io::{Errno, Result};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, UnmountFlags};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit};
use rustix::thread::{self, CapabilitySet};
use seccompiler::BpfProgram;

use super::init::Report;
use super::owner::INSIDE_ID;
use super::sys;
use crate::Error;

/// Mounts of the host to show inside.
pub struct Tree {
    pub host: CString,
    pub attributes: u64,
    /// Made by [`Step::Copy`], unless we made it before the fork.
    pub copy: OnceCell<OwnedFd>,
}

pub enum Step {
    /// Leaves our session and terminal, names the machine, and raises its loopback.
    Detach,
    /// Copies a tree, while the host's files are still in sight.
    Copy(usize),
    /// Takes on the sandbox's user, and closes init's memory to it.
    Become {
        drop_groups: bool,
    },
    /// Moves to an empty root in memory, mounted with these options, which holds only /proc.
    Pivot(CString),
    Folder(CString),
    /// Makes a file with these contents, unless something is there.
    File(CString, Vec<u8>),
    Link {
        at: CString,
        to: CString,
    },
    /// Keeps a folder of the root writable when the root is sealed.
    Scratch(CString),
    Attach(usize, CString),
    Mount {
        kind: &'static CStr,
        at: CString,
        options: &'static CStr,
    },
    Seal(CString),
    Enter(CString),
    /// Sends us a folder.
    Share(&'static CStr),
    /// Sends us a socket that listens inside.
    Listen(SocketAddr),
    Limit(Resource, u64),
    /// Rules out gaining capabilities, and installs the filters.
    Confine(Vec<BpfProgram>),
}

pub fn c_string(text: impl AsRef<OsStr>) -> std::result::Result<CString, Error> {
    CString::new(text.as_ref().as_bytes())
        .map_err(|_| Error::Invalid("a path, argument or variable holds a NUL byte".into()))
}

fn unless_there(result: Result<()>) -> Result<()> {
    result.or_else(|errno| if errno == Errno::EXIST { Ok(()) } else { Err(errno) })
}

impl Step {
    pub fn take(&self, trees: &[Tree], line: &UnixStream) -> Result<()> {
        let tree = |index: &usize| trees.get(*index).ok_or(Errno::INVAL);
        let inert = MountFlags::NOSUID | MountFlags::NOEXEC;
        match self {
            Self::Detach => {
                process::setsid()?;
                process::umask(Mode::from_raw_mode(0o022));
                mount::mount_change(
                    c"/",
                    MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
                )?;
                rustix::system::sethostname(b"sandbox")?;
                sys::raise_loopback()
            }
            Self::Copy(index) => {
                let Tree { host, attributes, copy } = tree(index)?;
                copy.set(sys::copy_mounts(host, *attributes, None)?).map_err(|_| Errno::EXIST)
            }
            Self::Become { drop_groups } => {
                let (user, group) = (Uid::from_raw(INSIDE_ID), Gid::from_raw(INSIDE_ID));
                if *drop_groups {
                    thread::set_thread_groups(&[])?;
                }
                thread::set_thread_res_gid(group, group, group)?;
                thread::set_thread_res_uid(user, user, user)?;
                process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            }
            Self::Pivot(options) => {
                // Any folder would do to build on.
                mount::mount(
                    c"tmpfs",
                    c"/dev",
                    c"tmpfs",
                    MountFlags::NOSUID | MountFlags::NODEV,
                    &**options,
                )?;
                process::chdir(c"/dev")?;
                fs::mkdir(c"proc", Mode::from_raw_mode(0o755))?;
                // Hides init altogether, whose command line is ours and would be open to anyone.
                mount::mount(
                    c"proc",
                    c"proc",
                    c"proc",
                    inert | MountFlags::NODEV,
                    c"hidepid=ptraceable",
                )?;
                process::pivot_root(c".", c".")?;
                mount::unmount(c".", UnmountFlags::DETACH)?;
                process::chdir(c"/")
            }
            Self::Folder(path) => unless_there(fs::mkdir(path, Mode::from_raw_mode(0o755))),
            Self::File(path, contents) => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = fs::open(path, flags, Mode::from_raw_mode(0o644));
                unless_there(file.and_then(|file| rustix::io::write(file, contents)).map(drop))
            }
            Self::Link { at, to } => unless_there(fs::symlink(to, at)),
            Self::Scratch(path) => mount::mount_bind(path, path),
            Self::Attach(index, at) => {
                let copy = tree(index)?.copy.get().ok_or(Errno::BADF)?;
                // A link left at the target is covered, not followed.
                mount::move_mount(copy, c"", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
            }
            Self::Mount { kind, at, options } => mount::mount(*kind, at, *kind, inert, *options),
            Self::Seal(path) => sys::seal(path),
            Self::Enter(path) => process::chdir(path),
            Self::Share(path) => {
                let folder = fs::open(*path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
                Report::Handle.send(line, Some(folder.as_fd()))
            }
            Self::Listen(address) => {
                let family =
                    if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
                let socket = net::socket_with(
                    family,
                    SocketType::STREAM,
                    SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
                    None,
                )?;
                net::bind(&socket, address)?;
                net::listen(&socket, 1024)?;
                Report::Handle.send(line, Some(socket.as_fd()))
            }
            Self::Limit(resource, most) => {
                process::setrlimit(*resource, Rlimit { current: Some(*most), maximum: Some(*most) })
            }
            Self::Confine(filters) => {
                for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
                    match thread::remove_capability_from_bounding_set(capability) {
                        Err(Errno::INVAL) => break,
                        result => result?,
                    }
                }
                thread::set_no_new_privs(true)?;
                filters.iter().try_for_each(|filter| {
                    seccompiler::apply_filter(filter).map_err(|_| sys::last_errno())
                })
            }
        }
    }

    /// The error to give when this step fails.
    pub fn failure(&self, trees: &[Tree], error: std::io::Error) -> Error {
        let action = match self {
            Self::Detach | Self::Become { .. } => {
                return super::cause::explain("set up the namespaces", error);
            }
            Self::Pivot(_) => return super::cause::explain("mount a root and a /proc", error),
            Self::Confine(_) => return super::cause::explain("install a seccomp filter", error),
            Self::Copy(index) => format!("mount {:?}", trees[*index].host),
            Self::Attach(index, at) => format!("mount {:?} at {at:?}", trees[*index].host),
            Self::Folder(at) | Self::File(at, _) | Self::Link { at, .. } => format!("make {at:?}"),
            Self::Scratch(at) | Self::Mount { at, .. } | Self::Seal(at) => format!("mount {at:?}"),
            Self::Enter(at) => format!("enter {at:?}"),
            Self::Share(at) => format!("open {at:?}"),
            Self::Listen(address) => format!("listen at {address}"),
            Self::Limit(resource, _) => format!("limit {resource:?}"),
        };
        std::io::Error::new(error.kind(), format!("cannot {action}: {error}")).into()
    }
}
