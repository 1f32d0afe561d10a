//! Programs that end, with all that they started, when we let go of them or die.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use datapalate_records::Error;
use rustix::process::{Pid, Signal, kill_process_group};

/// A watcher in the program's group waits for the end of our pipe, which even `kill -9` closes.
const WATCHED: &str =
    r#"exec 3<&0; (read _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;
/// For a server to free its GPU, or a harness to remove its containers.
const GRACE: Duration = Duration::from_secs(60);

pub struct ChildGuard {
    child: Child,
    log: PathBuf,
}

impl ChildGuard {
    /// Its output is added to `log`. `prepare` may set its folder and its environment.
    pub fn start(
        words: &[impl AsRef<OsStr>],
        log: &Path,
        prepare: impl FnOnce(&mut Command),
    ) -> Result<Self, Error> {
        let file = fs_err::OpenOptions::new().create(true).append(true).open(log)?.into_file();
        let mut command = Command::new("sh");
        command.args(["-c", WATCHED, "datapalate"]).args(words).process_group(0);
        prepare(command.stdin(Stdio::piped()).stdout(file.try_clone()?).stderr(file));
        Ok(Self { child: command.spawn()?, log: log.to_owned() })
    }

    pub fn ended(&mut self) -> Result<Option<ExitStatus>, Error> {
        Ok(self.child.try_wait()?)
    }

    /// `Child::wait` would close the pipe first.
    pub fn wait(&mut self) -> Result<ExitStatus, Error> {
        let _pipe = self.child.stdin.take();
        Ok(self.child.wait()?)
    }

    pub fn last_lines(&self) -> String {
        datapalate_engine::last_lines(&self.log)
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let start = Instant::now();
        while let Ok(None) = self.child.try_wait() {
            if start.elapsed() > GRACE {
                let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
