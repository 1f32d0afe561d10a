//! Takes secrets out of an agent's files, however its run ends.
//!
//! No handler sees `kill -9`, so a second process waits for the end of ours and then scrubs. It
//! shares our lock on the run's `scrubbed` file, which is empty while the files may hold a secret.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use aho_corasick::AhoCorasick;
use datapalate_records::Error;
use datapalate_store::{Run, Status, Store};
use serde::{Deserialize, Serialize};

use crate::recorder::forms_of;

const MARK: &str = "scrubbed";
const AT_ONCE: usize = 1 << 20;
/// For the agent's processes to be killed, which our end brings about.
const LAST_WRITES: Duration = Duration::from_millis(200);

#[derive(Deserialize, Serialize)]
pub(crate) struct Order {
    pub workspace: PathBuf,
    /// Removed whole.
    pub scratch: PathBuf,
    pub secrets: Vec<String>,
}

/// The second process. Dropping it has it scrub, and waits for that.
pub(crate) struct Scrubber(Child);

impl Scrubber {
    pub fn start(program: &Path, run_folder: &Path, order: &Order) -> Result<Self, Error> {
        let mark = File::options().create(true).append(true).open(run_folder.join(MARK))?;
        mark.lock()?;
        mark.set_len(0)?;
        let mut command = Command::new(program);
        datapalate_os::in_own_group(&mut command).args(["runs", "scrub"]).env_clear();
        let mut child = command.stdin(Stdio::piped()).stdout(mark).stderr(Stdio::null()).spawn()?;
        let order = serde_json::to_vec(order)?;
        child.stdin.iter_mut().try_for_each(|pipe| pipe.write_all(&order))?;
        Ok(Self(child))
    }
}

impl Drop for Scrubber {
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}

/// The second process's work. What it prints afterwards goes to the mark.
pub fn once_input_ends() -> Result<(), Error> {
    let mut order = Vec::new();
    std::io::stdin().read_to_end(&mut order)?;
    let Order { workspace, scratch, secrets } = serde_json::from_slice(&order)?;
    std::thread::sleep(LAST_WRITES);
    fs_err::remove_dir_all(scratch).ok();
    folder(&workspace, &secrets)
}

/// Overwrites each secret in each file. Call it once the agent has gone.
pub(crate) fn folder(root: &Path, secrets: &[String]) -> Result<(), Error> {
    if secrets.is_empty() {
        return Ok(());
    }
    let finder = AhoCorasick::new(secrets).map_err(std::io::Error::other)?;
    let entries = walkdir::WalkDir::new(root).into_iter().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        // What cannot be cleaned cannot be kept.
        file(entry.path(), &finder).or_else(|_| fs_err::remove_file(entry.path()))?;
    }
    Ok(())
}

fn file(path: &Path, finder: &AhoCorasick) -> std::io::Result<()> {
    let (mut file, mut block) = (File::open(path)?, Vec::new());
    for start in (0..file.metadata()?.len()).step_by(AT_ONCE) {
        block.clear();
        file.seek(SeekFrom::Start(start))?;
        (&file).take((AT_ONCE + finder.max_pattern_len()) as u64).read_to_end(&mut block)?;
        for found in finder.find_overlapping_iter(&block) {
            let mut writable = File::options().write(true).open(path)?;
            writable.seek(SeekFrom::Start(start + found.start() as u64))?;
            writable.write_all(&vec![b'*'; found.len()])?;
        }
    }
    Ok(())
}

/// Scrubs copies of a run's files, for an agent that is still at work or whose machine went down.
pub struct CopyScrubber(AhoCorasick);

impl CopyScrubber {
    /// Make it before the files are read. It refuses if it cannot know what to look for.
    pub fn of(store: &Store, run: &Run) -> Result<Self, Error> {
        let mark = File::open(store.run_folder(run.id).join(MARK));
        let is_marked = |mark: File| mark.lock_shared().and_then(|()| mark.metadata());
        let is_scrubbed = match run.status {
            Status::Pending | Status::Finished => true,
            Status::Running => false,
            _ => mark.and_then(is_marked).is_ok_and(|mark| mark.len() > 0),
        };
        let mut secrets = Vec::new();
        for name in run.settings.launch.pass_env.iter().filter(|_| !is_scrubbed) {
            secrets.extend(forms_of(&std::env::var(name).map_err(|_| {
                Error::Input(format!(
                    "the files of {} may still hold the value of {name}; set it as it was, so that \
                     it can be taken out of the copy",
                    run.id
                ))
            })?));
        }
        Ok(Self(AhoCorasick::new(secrets).map_err(std::io::Error::other)?))
    }

    pub fn scrub(&self, content: &mut [u8]) {
        for found in Vec::from_iter(self.0.find_overlapping_iter(&*content)) {
            content[found.range()].fill(b'*');
        }
    }
}
