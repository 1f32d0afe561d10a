//! Real programs in real sandboxes, on files and loopback servers that each test sets up.
#![cfg(target_os = "linux")]

mod files;
mod lifetime;
mod limits;
mod network;
mod powers;
mod programs;

use std::ops::{Deref, DerefMut};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use datapalate_sandbox::{Isolation, Output, Sandbox};

const PATIENCE: Duration = Duration::from_secs(120);
const BOTH: [Isolation; 2] = [Isolation::Namespaces, Isolation::None];

/// A sandbox whose workspace lies in a private folder, beside whatever else the test puts there.
struct Scene {
    sandbox: Sandbox,
    folder: tempfile::TempDir,
}

impl Scene {
    fn new() -> Self {
        Self::with(Isolation::Namespaces)
    }

    fn with(isolation: Isolation) -> Self {
        let folder = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()
            .unwrap();
        let workspace = folder.path().join("workspace");
        std::fs::create_dir(&workspace).unwrap();
        chmod(&workspace, 0o700);
        Self { sandbox: Sandbox::new(isolation, workspace), folder }
    }

    fn at(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.at(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.at(name)).unwrap()
    }

    fn shell(&self, script: &str) -> Output {
        self.run(&["sh", "-c", script], PATIENCE, 1 << 20).unwrap()
    }

    fn python(&self, script: &str) -> Output {
        self.run(&["python3", "-c", script], PATIENCE, 1 << 20).unwrap()
    }

    /// What a shell script prints, which must succeed.
    #[track_caller]
    fn says(&self, script: &str) -> String {
        said(self.shell(script))
    }

    /// Checks that a shell script fails, and for the reason given.
    #[track_caller]
    fn refuses(&self, script: &str, reason: &str) {
        let output = self.shell(script);
        assert!(output.status != 0 && output.text.contains(reason), "{script}: {output:?}");
    }
}

impl Deref for Scene {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

#[track_caller]
fn said(output: Output) -> String {
    assert_eq!((output.status, output.limit), (0, None), "{output:?}");
    output.text.trim_end().into()
}

fn chmod(path: &Path, mode: u32) {
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[track_caller]
fn need_root() {
    assert!(is_root(), "this test needs root; run it as root, or leave the ignored tests out");
}

/// Set when a test runs again in a process of its own, to what the first run wants to tell it.
const AGAIN: &str = "SANDBOX_TEST_AGAIN";

fn told() -> Option<String> {
    std::env::var(AGAIN).ok()
}

/// The command that runs the calling test again, after the words of `wrapper`.
fn again(wrapper: &[&str], message: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("/usr/bin/env");
    command.args(wrapper).arg(std::env::current_exe().unwrap());
    command.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]);
    command.env(AGAIN, message);
    command
}

#[track_caller]
fn passes(command: &mut Command) {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !text.contains(" 0 passed"), "{text}");
}

#[test]
#[ignore = "needs root"]
fn all_of_it_holds_for_a_user_who_is_not_root() {
    need_root();
    let folder = tempfile::tempdir().unwrap();
    chmod(folder.path(), 0o755);
    // By another process: a fork of this one could still hold the copy open when it is run.
    let copy = folder.path().join("tests");
    assert!(
        Command::new("install")
            .arg(std::env::current_exe().unwrap())
            .arg(&copy)
            .status()
            .unwrap()
            .success()
    );
    passes(
        Command::new(copy)
            .uid(54321)
            .gid(54321)
            .current_dir("/")
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin"),
    );
}
