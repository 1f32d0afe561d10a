//! Finds what a command line names on this machine, so that it also runs in the workspace and in the sandbox.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use datapalate_records::Error;
use datapalate_sandbox::Mount;

/// What every sandbox shows.
const SYSTEM: [&str; 6] = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store"];
/// Within those, but masked.
const SOURCES: [&str; 2] = ["/usr/src", "/usr/local/src"];
/// The sandbox has its own of these.
const SANDBOX_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
const SANDBOX_PROGRAMS: [&str; 2] = ["python3", "node"];
/// Words that mean a file of the workspace, even if the user's folder has one of that name.
const WORKSPACE_FILES: [&str; 2] = ["TASK.md", "pool.jsonl"];
/// What a program in `bin` needs of the folder above.
const INSTALLATION: [&str; 5] = ["bin", "lib", "lib64", "libexec", "share"];

/// Makes the program and the files in `command` absolute, taking them from `folder`, and returns what must be shown.
pub fn locate(command: &mut [String], folder: &Path) -> Result<Vec<Mount>, Error> {
    let Some((program, arguments)) = command.split_first_mut() else {
        return Err(Error::Input("the agent's command line is empty".into()));
    };
    let mut shown = Vec::new();
    if let Some(found) = find(program, folder)? {
        let start = add_installation(&found, &mut shown)?;
        if let Some(interpreter) = interpreter(&found)? {
            add_installation(&interpreter, &mut shown)?;
        }
        *program = text(&start)?;
    }
    for word in arguments {
        let option = word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1);
        let (option, name) = word.split_at(option);
        let file = absolute(&folder.join(name));
        let is_in_sandbox = WORKSPACE_FILES.contains(&name.trim_start_matches("./"))
            || SANDBOX_FOLDERS.iter().any(|system| file.starts_with(system));
        if file.is_file() && !is_in_sandbox {
            *word = format!("{option}{}", text(&file)?);
            shown.extend((!is_system(&file)).then_some(file));
        }
    }
    shown.sort();
    shown.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(shown.iter().map(|path| Mount::read_only(path, path)).collect())
}

/// `None` for a program that is to be looked for on the agent's own PATH.
fn find(name: &str, folder: &Path) -> Result<Option<PathBuf>, Error> {
    let is_program = |file: &PathBuf| {
        file.metadata().is_ok_and(|it| it.is_file() && datapalate_os::mode(&it) & 0o111 != 0)
    };
    let (here, path) = (absolute(&folder.join(name)), std::env::var_os("PATH").unwrap_or_default());
    let found = match name {
        "datapalate" => return Ok(None),
        _ if name.contains('/') => Some(here.clone()).filter(is_program),
        _ => std::env::split_paths(&path).map(|on| absolute(&on.join(name))).find(is_program),
    };
    let Some(found) = found else {
        let advice = match (here.is_file(), name.contains('/')) {
            (true, true) => "is not executable; run `chmod +x` on it, or name its interpreter",
            (true, false) => "is not on PATH; put ./ or its interpreter before it",
            (false, true) => "is not a file",
            (false, false) => "is not on PATH; install it, or give its path",
        };
        return Err(Error::Input(format!("the agent's program `{name}` {advice}")));
    };
    // A version manager's shim needs the user's home. The sandbox shows the Python and Node behind theirs.
    let is_shim = found.parent().is_some_and(|parent| parent.ends_with("shims"));
    Ok((name.contains('/') || !(is_shim || SANDBOX_PROGRAMS.contains(&name))).then_some(found))
}

/// Returns the path by which to start the program.
fn add_installation(program: &Path, shown: &mut Vec<PathBuf>) -> Result<PathBuf, Error> {
    let real = fs_err::canonicalize(program)?;
    let prefix =
        |file: &Path| Some(file.parent().filter(|it| it.ends_with("bin"))?.parent()?.into());
    // A virtual environment's Python is a link, and knows the environment only by the link's path.
    for start in [program, &real] {
        if let Some(environment) =
            prefix(start).filter(|it: &PathBuf| it.join("pyvenv.cfg").is_file())
        {
            shown.push(environment);
            return Ok(start.into());
        }
    }
    if is_system(&real) {
        return Ok(if is_system(program) { program.into() } else { real });
    }
    if let Some(packages) = real.ancestors().filter(|it| it.ends_with("node_modules")).last() {
        shown.push(packages.into());
        return Ok(real);
    }
    let is_shared = |prefix: &Path| {
        prefix.ends_with(".local") || std::env::home_dir().is_some_and(|it| it.starts_with(prefix))
    };
    if let Some(prefix) = prefix(&real).filter(|it| it.join("lib").is_dir() && !is_shared(it)) {
        shown.extend(
            INSTALLATION.map(|part| prefix.join(part)).into_iter().filter(|it| it.exists()),
        );
        return Ok(real);
    }
    let start = if is_system(program) { real } else { program.into() };
    shown.push(start.clone());
    Ok(start)
}

/// The program that a script's first line names.
fn interpreter(script: &Path) -> Result<Option<PathBuf>, Error> {
    let mut start = Vec::new();
    // A compiled program may be executable without being readable.
    std::fs::File::open(script).and_then(|file| file.take(256).read_to_end(&mut start)).ok();
    let start = String::from_utf8_lossy(&start);
    let first = start.split('\n').next().unwrap_or_default();
    let Some(line) = first.trim_start_matches('\u{feff}').strip_prefix("#!") else {
        return Ok(None);
    };
    let interpreter = PathBuf::from(line.split_whitespace().next().unwrap_or_default());
    let problem = if first.starts_with('\u{feff}') || line.ends_with('\r') {
        "has Windows line endings or a byte order mark; save it without them".into()
    } else if !interpreter.is_file() {
        format!("starts with `#!{line}`, and there is no such program")
    } else {
        return Ok(Some(absolute(&interpreter)));
    };
    Err(Error::Input(format!("{} {problem}", script.display())))
}

fn is_system(path: &Path) -> bool {
    let within = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
    within(&SYSTEM) && !within(&SOURCES)
}

/// Without `.` and `..`. The last link is kept, since a program may go by the name that it is started under.
pub fn absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        plain.push(part);
        if part == Component::ParentDir {
            plain = plain.canonicalize().unwrap_or(plain);
        }
    }
    plain
}

fn text(path: &Path) -> Result<String, Error> {
    let not_text = || Error::Input(format!("the path {} is not UTF-8", path.display()));
    path.to_str().map(String::from).ok_or_else(not_text)
}

pub fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|extension| {
        endings.iter().any(|ending| extension.eq_ignore_ascii_case(ending))
    })
}
