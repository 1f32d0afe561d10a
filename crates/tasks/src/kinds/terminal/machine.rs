//! One attempt's files, and the sandboxes that work on them.
//!
//! The tests run in a sandbox of their own, once the shell's has gone with all its processes. Only
//! there do `/tests` and `/logs` exist.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use datapalate_sandbox::{Isolation, Limits, Mount, Output, Sandbox};
use tempfile::TempDir;

use super::dockerfile::{CONTEXT, quoted};
use super::folder::Folder;
use super::needs::Needs;
use super::shell::{PROMPTED, Shell};
use crate::Error;

const DISK_BYTES: u64 = 1 << 30;
const PROCESSES: u64 = 256;
const OUTPUT_BYTES: usize = 8192;
const REWARD_FOLLOWS: &str = "\n--- reward ---\n";

pub struct Machine<'a> {
    folder: &'a Folder,
    needs: &'a Needs,
    /// Kept from sight wherever it lies, since it holds the tests.
    task_folder: &'a Path,
    root: TempDir,
}

/// What the tests made of the files.
pub struct Verdict {
    /// From 0 to 1. Absent if they left none.
    pub reward: Option<f64>,
    pub printed: String,
}

impl<'a> Machine<'a> {
    pub fn new(folder: &'a Folder, needs: &'a Needs, task_folder: &'a Path) -> Result<Self, Error> {
        let root = datapalate_os::private().tempdir()?;
        let machine = Self { folder, needs, task_folder, root };
        machine.written().try_for_each(fs_err::create_dir)?;
        if needs.folders.contains("var") {
            fs_err::create_dir(machine.root.path().join("var/tmp"))?;
        }
        Ok(machine)
    }

    fn written(&self) -> impl Iterator<Item = PathBuf> {
        let names = self.needs.folders.iter().map(String::as_str).chain(["workspace"]);
        names.map(|name| self.root.path().join(name))
    }

    /// Shows the attempt's files, and fresh copies of these subfolders of the task.
    fn sandbox(&self, given: &[&str], env: &BTreeMap<String, String>) -> Result<Sandbox, Error> {
        let root = self.root.path();
        given.iter().try_for_each(|name| self.folder.unpack(name, root))?;
        // The last program may have closed them.
        let open = |path| datapalate_os::set_mode(path, 0o755);
        self.written().try_for_each(open)?;
        let names = self.needs.folders.iter().map(String::as_str).chain(given.iter().copied());
        Ok(Sandbox {
            mounts: names
                .map(|name| Mount::writable(root.join(name), format!("/{name}")))
                .collect(),
            hidden: vec![self.task_folder.into()],
            env: env.clone(),
            limits: Limits {
                memory_bytes: self.needs.memory_bytes,
                processes: PROCESSES,
                file_bytes: DISK_BYTES,
                disk_bytes: Some(DISK_BYTES),
                ..Limits::default()
            },
            ..Sandbox::new(Isolation::Namespaces, root.join("workspace"))
        })
    }

    /// The task's subfolders and the script that build its files. The build's own do not stay.
    fn building(&self) -> (Vec<&str>, String) {
        let build = &self.needs.build;
        match build.copies {
            true => {
                let steps = &build.steps;
                (vec![CONTEXT], format!("{steps}find /{CONTEXT} -mindepth 1 -delete\n"))
            }
            false => (Vec::new(), build.steps.clone()),
        }
    }

    /// Builds the files, and waits at the first prompt.
    pub fn shell(&self, prompt: &str) -> Result<Shell, Error> {
        let (given, build) = self.building();
        let [first, further] = [prompt, "> "].map(|text| quoted(&format!("{text}{PROMPTED}")));
        let script = format!(
            "{build}export PS1={first} PS2={further} TERM=dumb HISTFILE=/dev/null\n\
             exec bash --norc --noprofile --noediting -i"
        );
        let terminal =
            self.sandbox(&given, &BTreeMap::new())?.terminal(&["bash", "-c", &script])?;
        Shell::new(terminal, self.needs.build_time, self.needs.agent_time)
    }

    /// Builds the files and does nothing more.
    pub fn build(&self) -> Result<Output, Error> {
        let (given, script) = self.building();
        let sandbox = self.sandbox(&given, &BTreeMap::new())?;
        Ok(sandbox.run(&["bash", "-c", &script], self.needs.build_time, OUTPUT_BYTES)?)
    }

    /// Builds the files, and runs the task's own solution.
    pub fn solve(&self) -> Result<Output, Error> {
        let (given, build) = self.building();
        let sandbox =
            self.sandbox(&[&given[..], &["solution"]].concat(), &self.needs.solution_env)?;
        let (script, time) =
            (build + "/solution/solve.sh", self.needs.build_time + self.needs.agent_time);
        Ok(sandbox.run(&["bash", "-c", &script], time, OUTPUT_BYTES)?)
    }

    pub fn test(&self) -> Result<Verdict, Error> {
        let Needs { build, test_env, test_time, .. } = self.needs;
        fs_err::create_dir_all(self.root.path().join("logs/verifier"))?;
        // The reward is read inside, where a link in its place leads nowhere.
        let script = format!(
            "{}cd \"{}\"; /tests/test.sh; printf %s {}; cd /logs/verifier; \
             if [ -e reward.json ]; then echo \"$(<reward.json)\"; else echo \"$(<reward.txt)\"; fi",
            build.exports,
            build.workdir.display(),
            quoted(REWARD_FOLLOWS)
        );
        let sandbox = self.sandbox(&["tests", "logs"], test_env)?;
        let Output { text, limit, .. } =
            sandbox.run(&["bash", "-c", &script], *test_time, OUTPUT_BYTES)?;
        let (printed, left) = text.rsplit_once(REWARD_FOLLOWS).unwrap_or((&text, ""));
        Ok(Verdict { reward: reward(left).filter(|_| limit.is_none()), printed: printed.into() })
    }
}

/// A number, or an object that has one as `reward` or as its only value.
fn reward(text: &str) -> Option<f64> {
    let number = text.trim().parse().ok().or_else(|| {
        let named: BTreeMap<String, f64> = serde_json::from_str(text).ok()?;
        named.get("reward").or(named.values().next().filter(|_| named.len() == 1)).copied()
    });
    number.filter(|reward| (0.0..=1.0).contains(reward))
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        if std::fs::remove_dir_all(&self.root).is_err() {
            // A program may have closed a folder to its owner. `TempDir` then tries again.
            Command::new("chmod").args(["-R", "u+rwx"]).arg(self.root.path()).output().ok();
        }
    }
}
