//! [`crate::Isolation::None`]: an ordinary process group, in the real workspace.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::{CERTIFICATE_VARIABLES, Child, Error, Exit, Sandbox, Stdio};

/// How this machine reaches the network, which the program shares.
const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];

/// A process group whose leader only waits for its input to close, and then kills the group. So the group ends even
/// when we are killed, and its id cannot pass to another until we have done with it.
struct Group(process::Child);

impl Group {
    fn new() -> std::io::Result<Self> {
        let mut leader = Command::new("/bin/sh");
        leader
            .args(["-c", "trap '' HUP INT TERM; read line; kill -9 0"])
            .env_clear()
            .process_group(0);
        leader
            .stdin(process::Stdio::piped())
            .stdout(process::Stdio::null())
            .stderr(process::Stdio::null());
        leader.spawn().map(Self)
    }

    fn kill(&self) {
        kill_process_group(Pid::from_child(&self.0), Signal::KILL).ok();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        self.0.wait().ok();
    }
}

pub fn start(
    sandbox: &Sandbox,
    argv: &[OsString],
    [stdin, stdout, stderr]: Stdio,
) -> Result<Child, Error> {
    let home = tempfile::Builder::new().prefix("datapalate-home-").tempdir()?;
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let network = PROXY_VARIABLES
        .into_iter()
        .chain(CERTIFICATE_VARIABLES)
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    let env = sandbox
        .environment(std::env::split_paths(&path), network.chain([("HOME", home.path().into())]))?;

    let group = Arc::new(Group::new()?);
    let mut command = Command::new(&argv[0]);
    command
        .args(&argv[1..])
        .env_clear()
        .envs(env)
        .current_dir(fs_err::canonicalize(&sandbox.workspace)?);
    command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(group.0.id() as i32);
    let mut program = command.spawn().map_err(|error| Error::Start {
        program: argv[0].display().to_string(),
        reason: error.to_string(),
    })?;

    let to_kill = group.clone();
    let wait = move || {
        let status = program.wait()?;
        group.kill();
        drop(home);
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        Ok(Exit { status, limit: None, refused: Vec::new() })
    };
    Child::new(&sandbox.limits, move || to_kill.kill(), wait)
}
