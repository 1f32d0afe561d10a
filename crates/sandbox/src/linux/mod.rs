//! [`crate::Isolation::Namespaces`].
//!
//! We work out the whole sandbox as a list of steps, and fork an init into new namespaces. It takes the steps, hands
//! us what we serve and watch from outside, and starts the program. It leaves when its socket to us closes, for
//! whatever reason, and the kernel then kills all that is left inside.

mod cause;
mod filter;
mod init;
mod installed;
mod layout;
mod owner;
mod proxy;
mod request;
mod step;
mod sys;
pub mod terminal;
mod upstream;
mod watch;

use std::ffi::OsString;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Resource;

use crate::{CERTIFICATE_VARIABLES, Child, Error, Exit, Limits, Sandbox, Stdio};
use init::{Program, Report};
pub use layout::installed_in;
use owner::Owner;
use proxy::Proxy;
use step::Step;
use sys::Process;
use watch::Watch;

const HOME: &str = "/home/sandbox";
const SYSTEM_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
const WATCH_EVERY: Timespec =
    Timespec { tv_sec: 0, tv_nsec: Duration::from_millis(50).as_nanos() as _ };

pub fn start(sandbox: &Sandbox, argv: &[OsString], stdio: Stdio) -> Result<Child, Error> {
    cause::check_kernel()?;
    let owner = Owner::find()?;
    let proxy = Proxy::new(&sandbox.allowed_hosts)?;
    let program = program(sandbox, argv, &proxy)?;
    let mut layout = layout::plan(sandbox, owner)?;
    layout.steps.extend(proxy.addresses().map(Step::Listen));
    layout.steps.extend(resource_limits(&sandbox.limits));
    // Opening /dev/stdout checks who owns the pipe.
    stdio.iter().try_for_each(|pipe| owner.hand_over(pipe))?;

    let (line, init) = init::fork(&layout, &program, stdio)
        .map_err(|error| cause::explain("make namespaces", error))?;
    owner.map(&init).map_err(|error| cause::explain("map the user into its namespace", error))?;
    // If the machine runs out of memory before we notice, the sandbox goes first.
    std::fs::write(init.file("oom_score_adj"), "1000").ok();
    init::release(&line)?;

    let mut handles = Vec::new();
    loop {
        match Report::receive(&line)? {
            Some((Report::Handle, handle)) => handles.extend(handle),
            Some((Report::Started, _)) => break,
            Some((Report::StepFailed(index, errno), _)) => {
                return Err(layout.failure(index, errno.into()));
            }
            Some((Report::StartFailed(errno), _)) => {
                return Err(cause::not_started(&argv[0], errno));
            }
            _ => return Err(io::Error::other("its first process ended early").into()),
        }
    }
    let mut handles = handles.into_iter();
    let mut next = || handles.next().ok_or_else(|| io::Error::other("too many files are open"));
    let watch = Watch::new(sandbox, next()?, next()?);
    let listeners: Vec<OwnedFd> = proxy.addresses().map(|_| next()).collect::<Result<_, _>>()?;
    let serving = proxy.serve(listeners)?;

    let line = Arc::new(line);
    let to_cut = line.clone();
    let wait = move || {
        let exit = supervise(&line, init, &watch)?;
        Ok(Exit { refused: serving.refused(), ..exit })
    };
    Child::new(&sandbox.limits, move || drop(to_cut.shutdown(Shutdown::Write)), wait)
}

/// Watches the program until it ends or passes a limit, then ends the sandbox.
fn supervise(line: &UnixStream, init: Process, watch: &Watch) -> io::Result<Exit> {
    let killed = 128 + libc::SIGKILL;
    let (status, limit) = loop {
        if rustix::io::retry_on_intr(|| {
            poll(&mut [PollFd::new(line, PollFlags::IN)], Some(&WATCH_EVERY))
        })? > 0
        {
            break match Report::receive(line)? {
                Some((Report::Ended(status), _)) => (status, watch.cause_of(status)),
                _ => (killed, None),
            };
        }
        if let Some(limit) = watch.passed() {
            break (killed, Some(limit));
        }
    };
    drop(init);
    Ok(Exit { status, limit, refused: Vec::new() })
}

fn program(sandbox: &Sandbox, argv: &[OsString], proxy: &Proxy) -> Result<Program, Error> {
    let mut defaults = vec![("HOME", HOME.into())];
    if !sandbox.allowed_hosts.is_empty() {
        defaults.extend(proxy.variables());
        defaults.extend(
            CERTIFICATE_VARIABLES
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
    }
    let installed =
        installed::on_path().iter().filter_map(|program| program.parent().map(Path::to_path_buf));
    let system = SYSTEM_PATH.map(PathBuf::from);
    let env = sandbox.environment(
        installed.filter(|folder| !system.contains(folder)).chain(system.clone()),
        defaults,
    )?;
    Program::new(argv, &env)
}

fn resource_limits(limits: &Limits) -> [Step; 3] {
    // Room for init, and for two more: a program that runs into the kernel's limit and dies of it then still leaves
    // enough behind for the watch to name the cause.
    let processes = limits.processes.saturating_add(3);
    [(Resource::Nproc, processes), (Resource::Fsize, limits.file_bytes), (Resource::Core, 0)].map(
        |(resource, most)| {
            Step::Limit(
                resource,
                most.min(rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX)),
            )
        },
    )
}
