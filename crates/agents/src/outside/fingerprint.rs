//! Tells one version of an agent's program from another, by its files.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use datapalate_sandbox::Isolation;
use datapalate_tasks::sha256;
use walkdir::{DirEntry, WalkDir};

use super::access::Access;
use super::locate::has_ending;
use super::masks::holds_answers;

const CODE: [&str; 16] = [
    "bash", "cjs", "jar", "jl", "js", "lua", "mjs", "php", "pl", "py", "r", "rb", "sh", "so", "ts",
    "wasm",
];
/// These change without an edit.
const BY_PRODUCTS: [&str; 5] =
    [".git", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"];
const LOGS: [&str; 4] = ["err", "log", "out", "swp"];
/// What our own commands leave in the folder that they are run from.
const RESULTS: [&str; 4] = ["csv", "html", "json", "jsonl"];
/// Within the names of variables whose renewal changes no agent.
const SECRETS: [&str; 4] = ["KEY", "PASSWORD", "SECRET", "TOKEN"];
/// A larger file goes by its size and its time, so that mounting weights costs little.
const MOST_NAMED_BYTES: u64 = 64 << 20;
const MOST_MOUNTED_BYTES: u64 = 1 << 20;

/// Covers the files that `command` names, all that is mounted read-only, the code in other mounts,
/// and the variables that are passed.
pub fn program_sha256(command: &[String], access: &Access) -> Option<String> {
    let words =
        command.iter().flat_map(|word| [Some(word.as_str()), word.split_once('=').map(|it| it.1)]);
    let named = words.flatten().map(Path::new).filter(|path| path.is_absolute() && path.is_file());
    let is_state = |path: &Path| {
        let mut writable = access.mounts.iter().filter(|mount| mount.writable);
        !has_ending(path, &CODE) && writable.any(|mount| path.starts_with(&mount.host))
    };
    let mut files = BTreeMap::new();
    let here = std::env::current_dir().unwrap_or_default();
    for mount in &access.mounts {
        let holds_results = mount.host.is_dir() && here.starts_with(&mount.host);
        let is_result =
            |path: &Path| has_ending(path, &LOGS) || (holds_results && has_ending(path, &RESULTS));
        let mounted =
            within(&mount.host, usize::MAX).filter(|path| !is_state(path) && !is_result(path));
        files.extend(mounted.map(|path| (path, MOST_MOUNTED_BYTES)));
    }
    for file in named.filter(|path| !is_state(path) && !path.starts_with("/proc")) {
        // Without a sandbox, a script finds its modules though nobody has mounted them.
        let is_script = access.isolation == Isolation::None && has_ending(file, &CODE);
        let beside = file.parent().filter(|_| is_script).into_iter().flat_map(|it| within(it, 3));
        let modules = beside.filter(|path| path.extension() == file.extension());
        files.extend(modules.chain(package_of(file)).map(|path| (path, MOST_MOUNTED_BYTES)));
        files.insert(file.to_owned(), MOST_NAMED_BYTES);
    }
    let lines = files.iter().filter_map(|(path, most)| {
        Some(format!("{} {}\n", content(path, &path.metadata().ok()?, *most), path.display()))
    });
    let is_setting =
        |name: &&String| !SECRETS.iter().any(|word| name.to_uppercase().contains(word));
    let settings = access.pass_env.iter().filter(is_setting);
    let settings = settings.map(|name| format!("{name}={:?}\n", std::env::var_os(name)));
    Some(String::from_iter(lines.chain(settings))).filter(|all| !all.is_empty()).map(sha256)
}

/// An npm package's program may be a few lines that never change, beside a version that does.
fn package_of(program: &Path) -> Option<PathBuf> {
    let real = program.canonicalize().ok()?;
    let folders =
        real.ancestors().take_while(|path| path.iter().any(|part| part == "node_modules"));
    folders.map(|folder| folder.join("package.json")).find(|file| file.is_file())
}

fn within(root: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let cache = datapalate_lab::places::cache().ok().flatten().map(|cache| cache.folder);
    let caches = Vec::from_iter(cache.into_iter().chain([datapalate_hub::Hub::from_env().cache]));
    let is_apart = move |entry: &DirEntry| {
        BY_PRODUCTS.iter().any(|name| entry.file_name() == *name)
            || caches.iter().any(|cache| entry.path() == cache)
            || (entry.file_type().is_dir() && holds_answers(entry.path()))
    };
    let entries = WalkDir::new(root).max_depth(depth).into_iter();
    let paths = entries.filter_entry(move |entry| entry.depth() == 0 || !is_apart(entry));
    paths.flatten().map(DirEntry::into_path).filter(|path| path.is_file())
}

fn content(path: &Path, about: &Metadata, most: u64) -> String {
    let bytes = (about.len() <= most).then(|| std::fs::read(path).ok()).flatten();
    let changed = about.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let (size, changed) = (about.len(), changed.unwrap_or_default());
    bytes.map_or_else(|| format!("{size} {}.{}", changed.as_secs(), changed.subsec_nanos()), sha256)
}
