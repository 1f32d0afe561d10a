//! Programs that end, with all that they started, when we let go of them or die.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use datapalate_os::{in_own_group, kill_group, needs_unix};
use datapalate_records::Error;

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
        needs_unix("a job, a server or an outside evaluator")?;
        let file = fs_err::OpenOptions::new().create(true).append(true).open(log)?.into_file();
        let mut command = Command::new("sh");
        in_own_group(&mut command).args(["-c", WATCHED, "datapalate"]).args(words);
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
                kill_group(&mut self.child);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
