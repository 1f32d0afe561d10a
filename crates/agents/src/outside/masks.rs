//! Finds what a sandbox must hide wherever it lies: keys, copies of evaluation items, and whatever
//! can rebuild a generated task's answers.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use datapalate_records::Error;
use datapalate_sandbox::Sandbox;
use walkdir::{DirEntry, WalkDir};

use super::agent_sandbox::failure;
use super::locate::has_ending;

/// Every build of the generators holds this line of a built-in task.
const GENERATORS_MARK: &str = "generator = \"tool-repair\"";
const GENERATORS_SOURCE: &str = "builtin/tool-repair/task.toml";
const SMALLEST_BUILD_BYTES: u64 = 1 << 20;
/// Nothing can be found within these, so they go by their names.
const ARCHIVES: [&str; 9] = ["conda", "crate", "deb", "gz", "rlib", "whl", "xz", "zip", "zst"];
/// Of a file that may hold a key.
const LARGEST_SETTINGS_BYTES: u64 = 1 << 18;
const TEXT_DATA: [&str; 7] = ["csv", "json", "jsonl", "md", "ndjson", "tsv", "txt"];
/// Fewer may be in a file by chance.
const FEWEST_ITEMS: usize = 3;

/// A store, a task with its splits, or what `tasks export` writes.
pub fn holds_answers(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).is_file();
    let signs: [&[&str]; 3] = [
        &["store.sqlite", "tmp.lock"],
        &["task.toml", "target.jsonl"],
        &["expert.jsonl", "random.jsonl", "pool.jsonl"],
    ];
    signs.iter().any(|names| names.iter().all(|name| has(name)))
}

/// Folders within `mounts` that hold answers, and files that hold a key or evaluation items.
pub fn secrets_in(
    mounts: &[PathBuf],
    keys: &[String],
    items: &[String],
) -> Result<Vec<PathBuf>, Error> {
    let finder = |texts| AhoCorasick::new(texts).map_err(std::io::Error::other);
    let (keys, items) = (finder(keys)?, finder(items)?);
    Ok(find(mounts, |entry| {
        let path = entry.path();
        if entry.file_type().is_dir() {
            return holds_answers(path);
        }
        (size(entry) <= LARGEST_SETTINGS_BYTES && holds(path, &keys, 1))
            || (has_ending(path, &TEXT_DATA) && holds(path, &items, FEWEST_ITEMS))
    }))
}

/// Builds of this program, its packages and its source, wherever the sandbox would show them.
pub fn generators_in(sandbox: &Sandbox, mounts: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let roots = [sandbox.installed().map_err(failure)?, mounts.to_vec()].concat();
    Ok(find(&roots, |entry| {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
        if entry.file_type().is_dir() {
            let is_history = name == ".git"
                && path.with_file_name("crates/tasks").join(GENERATORS_SOURCE).is_file();
            return is_history
                || (name.contains("tasks") && path.join(GENERATORS_SOURCE).is_file());
        }
        if has_ending(path, &ARCHIVES) {
            return name.contains("datapalate");
        }
        // Others' libraries can run to gigabytes.
        let is_library = name.contains(".so") && !path.to_string_lossy().contains("datapalate");
        !is_library
            && size(entry) >= SMALLEST_BUILD_BYTES
            && is_program(path)
            && has_generators(path)
    }))
}

pub fn has_generators(program: &Path) -> bool {
    AhoCorasick::new([GENERATORS_MARK]).map_or(true, |finder| holds(program, &finder, 1))
}

/// It looks no further into a folder that is found.
fn find(roots: &[PathBuf], is_wanted: impl Fn(&DirEntry) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for root in roots.iter().filter_map(|root| root.canonicalize().ok()) {
        let entries = WalkDir::new(root).into_iter().filter_entry(|entry| {
            let sort = entry.file_type();
            let is_found = (sort.is_dir() || sort.is_file()) && is_wanted(entry);
            found.extend(is_found.then(|| entry.path().to_owned()));
            !is_found
        });
        entries.for_each(drop);
    }
    found
}

fn size(entry: &DirEntry) -> u64 {
    entry.metadata().map_or(0, |about| about.len())
}

fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"\x7fELF"
}

/// Whether the file has so many different ones of the finder's texts.
fn holds(path: &Path, finder: &AhoCorasick, count: usize) -> bool {
    let file = (finder.patterns_len() >= count).then(|| File::open(path).ok());
    let Some(mut file) = file.flatten() else { return false };
    let (mut block, mut found) = (Vec::new(), HashSet::new());
    // In blocks, since the finder's own way to read a stream skips no bytes.
    while (&mut file).take(1 << 20).read_to_end(&mut block).is_ok_and(|bytes| bytes > 0) {
        found.extend(finder.find_iter(&block).map(|hit| hit.pattern()));
        if found.len() >= count {
            return true;
        }
        block.drain(..block.len().saturating_sub(finder.max_pattern_len()));
    }
    false
}
