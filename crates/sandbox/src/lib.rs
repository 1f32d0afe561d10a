//! Runs a program in isolation.
//!
//! A [`Sandbox`] says what a program may see, reach and use. Each [`Sandbox::spawn`] or [`Sandbox::run`] builds a fresh
//! one from that description, and only the workspace and writable mounts last from one to the next. `docs/sandbox.md`
//! lists what it stops and what it does not.

#![cfg_attr(windows, allow(dead_code, unused_variables, reason = "no program is started there"))]

mod child;
mod host;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod output;
mod terminal;
#[cfg(unix)]
mod unisolated;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use datapalate_os::Handle;
use serde::{Deserialize, Serialize};

pub use child::{Child, Exit, Stream};
pub use host::Host;
pub use limits::{Limit, Limits};
pub use output::Output;
pub use terminal::Terminal;

/// Where an isolated program finds its workspace.
pub const WORKSPACE: &str = "/workspace";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "programs cannot be isolated here: {cause}. {remedy}, or pass --no-sandbox to run without isolation"
    )]
    Unavailable { cause: String, remedy: &'static str },
    #[error("cannot start `{program}`: {reason}")]
    Start { program: String, reason: String },
    /// A host, mount or variable that cannot be used as given.
    #[error("{0}")]
    Invalid(String),
    #[error("the sandbox failed: {0}")]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// Linux namespaces, with a seccomp filter.
    Namespaces,
    /// A clean environment and the limits on time and output, and nothing more.
    None,
}

impl std::fmt::Display for Isolation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "namespaces",
            Self::None => "none",
        })
    }
}

/// A file, folder or socket of the host, shown at the absolute path `inside`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub host: PathBuf,
    pub inside: PathBuf,
    pub writable: bool,
}

impl Mount {
    pub fn read_only(host: impl Into<PathBuf>, inside: impl Into<PathBuf>) -> Self {
        Self { host: host.into(), inside: inside.into(), writable: false }
    }

    pub fn writable(host: impl Into<PathBuf>, inside: impl Into<PathBuf>) -> Self {
        Self { host: host.into(), inside: inside.into(), writable: true }
    }
}

/// Not `Debug`, since `env` may hold keys.
#[derive(Clone)]
pub struct Sandbox {
    pub isolation: Isolation,
    /// The program's working folder, which it may write.
    pub workspace: PathBuf,
    pub mounts: Vec<Mount>,
    /// Host paths to mask wherever a system folder or a mount would show them. A workspace or mount that lies strictly
    /// within a hidden folder is still shown.
    pub hidden: Vec<PathBuf>,
    /// Host folders, within the workspace or a mount, to put at the front of PATH.
    pub path: Vec<PathBuf>,
    /// Added to PATH, HOME, LANG and the proxy variables, or replacing them.
    pub env: BTreeMap<String, String>,
    pub allowed_hosts: Vec<Host>,
    pub limits: Limits,
}

/// Variables that name the certificates to trust.
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
];

/// The standard input, output and error of a program to start.
type Stdio = [Handle; 3];

/// Checks that [`Isolation::Namespaces`] works on this machine, by using it once.
pub fn probe() -> Result<(), Error> {
    let workspace = tempfile::tempdir()?;
    let sandbox = Sandbox::new(Isolation::Namespaces, workspace.path());
    match sandbox.run(&["/bin/sh", "-c", ":"], Duration::from_secs(60), 4096)? {
        Output { status: 0, .. } => Ok(()),
        Output { status, text, .. } => Err(Error::Unavailable {
            cause: format!(
                "a shell in the sandbox ended with status {status}, saying {:?}",
                text.trim()
            ),
            remedy: "Use a system whose programs are under /usr",
        }),
    }
}

impl Sandbox {
    /// A sandbox with the default limits, no mounts and no network.
    pub fn new(isolation: Isolation, workspace: impl Into<PathBuf>) -> Self {
        Self {
            isolation,
            workspace: workspace.into(),
            mounts: Vec::new(),
            hidden: Vec::new(),
            path: Vec::new(),
            env: BTreeMap::new(),
            allowed_hosts: Vec::new(),
            limits: Limits::default(),
        }
    }

    /// The path at which the program finds `host`: through the workspace or the nearest mount, and otherwise the same.
    pub fn inside(&self, host: impl AsRef<Path>) -> PathBuf {
        let host = host.as_ref();
        if self.isolation == Isolation::None {
            return std::path::absolute(host).unwrap_or_else(|_| host.into());
        }
        let mounts = self.mounts.iter().map(|mount| (&mount.host, mount.inside.as_path()));
        mounts
            .chain([(&self.workspace, Path::new(WORKSPACE))])
            .filter_map(|(from, to)| Some((to, host.strip_prefix(from).ok()?)))
            .min_by_key(|(_, rest)| rest.components().count())
            .map_or_else(
                || host.into(),
                |(to, rest)| to.components().chain(rest.components()).collect(),
            )
    }

    /// The host's files and folders that a program sees unless they are hidden, other than its
    /// workspace and its mounts. None without isolation, where nothing can be hidden.
    pub fn installed(&self) -> Result<Vec<PathBuf>, Error> {
        match self.isolation {
            #[cfg(target_os = "linux")]
            Isolation::Namespaces => linux::installed_in(self),
            _ => Ok(Vec::new()),
        }
    }

    /// Starts a program, which reads `stdin` and then the end of its input. Read both of its streams, or it may block.
    pub fn spawn(&self, argv: &[impl AsRef<OsStr>], stdin: &[u8]) -> Result<Child, Error> {
        let ((stdout, out), (stderr, err)) = (io::pipe()?, io::pipe()?);
        let mut child = self.start(argv, [feed(stdin)?, out.into(), err.into()])?;
        child.stdout = Some(child.stream(stdout));
        child.stderr = Some(child.stream(stderr));
        Ok(child)
    }

    /// Runs a program to its end or to `timeout`, with no input, and keeps at most `most_output_bytes` of what it prints.
    pub fn run(
        &self,
        argv: &[impl AsRef<OsStr>],
        timeout: Duration,
        most_output_bytes: usize,
    ) -> Result<Output, Error> {
        let started = std::cell::LazyCell::new(Instant::now);
        self.run_by_clock(argv, || timeout.saturating_sub(started.elapsed()), most_output_bytes)
    }

    /// The same, by a clock that may stand still. It is first read once the program has started.
    pub fn run_by_clock(
        &self,
        argv: &[impl AsRef<OsStr>],
        time_left: impl Fn() -> Duration,
        most_output_bytes: usize,
    ) -> Result<Output, Error> {
        let (both, out) = io::pipe()?;
        let child = self.start(argv, [feed(&[])?, out.try_clone()?.into(), out.into()])?;
        let stream = child.stream(both);
        Output::collect(child, stream, time_left, most_output_bytes)
    }

    fn start(&self, argv: &[impl AsRef<OsStr>], stdio: Stdio) -> Result<Child, Error> {
        let argv: Vec<OsString> = argv.iter().map(|word| word.as_ref().into()).collect();
        if argv.is_empty() {
            return Err(Error::Invalid("the command line is empty".into()));
        }
        match self.isolation {
            #[cfg(target_os = "linux")]
            Isolation::Namespaces => linux::start(self, &argv, stdio),
            #[cfg(not(target_os = "linux"))]
            Isolation::Namespaces => Err(Error::Unavailable {
                cause: format!("the sandbox needs Linux, and this is {}", std::env::consts::OS),
                remedy: "Use a Linux machine or virtual machine",
            }),
            #[cfg(unix)]
            Isolation::None => unisolated::start(self, &argv, stdio),
            #[cfg(windows)]
            Isolation::None => Err(Error::Start {
                program: argv[0].display().to_string(),
                reason: "it needs Linux or macOS; on Windows, use WSL".into(),
            }),
        }
    }

    /// The program's whole environment. `folders` follow `self.path` on PATH, and `self.env` overrides `defaults`.
    fn environment(
        &self,
        folders: impl IntoIterator<Item = PathBuf>,
        defaults: impl IntoIterator<Item = (&'static str, OsString)>,
    ) -> Result<BTreeMap<&str, OsString>, Error> {
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(Error::Invalid(format!(
                "`{name}` cannot be the name of an environment variable"
            )));
        }
        let path =
            std::env::join_paths(self.path.iter().map(|folder| self.inside(folder)).chain(folders))
                .map_err(|_| {
                    Error::Invalid("a folder with `:` in its name cannot be put on PATH".into())
                })?;
        let mut env = BTreeMap::from([("PATH", path), ("LANG", "C.UTF-8".into())]);
        for (name, value) in defaults {
            env.insert(name, value);
        }
        env.extend(self.env.iter().map(|(name, value)| (name.as_str(), value.into())));
        Ok(env)
    }
}

/// A pipe from which `bytes` can be read.
fn feed(bytes: &[u8]) -> io::Result<Handle> {
    let (reader, mut writer) = io::pipe()?;
    if !bytes.is_empty() {
        let bytes = bytes.to_vec();
        // A program need not read its input, so a broken pipe is no error.
        std::thread::Builder::new().spawn(move || writer.write_all(&bytes))?;
    }
    Ok(reader.into())
}
