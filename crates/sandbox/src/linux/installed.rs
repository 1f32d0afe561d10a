//! The system's programs: those under /usr, and the user's Python and Node wherever they are installed.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::layout::{Access, Entry, View};
use crate::CERTIFICATE_VARIABLES;

const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu"];

/// What programs need of /etc. A final `*` stands for any ending.
const ETC: [&str; 20] = [
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "java*",
    "ld-musl-*",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "python3*",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
];

/// What an installation needs of its prefix.
const PARTS: [&str; 6] = ["bin", "include", "lib", "lib64", "pyvenv.cfg", "ssl"];
/// The same for a prefix such as ~/.local, which holds much else.
const PARTS_OF_SHARED: [&str; 3] = ["lib/python3*", "lib/libpython3*", "lib/node_modules"];

/// The `python3` and `node` on our PATH. One that is not the system's is asked where it is, since a version manager
/// puts only a script on PATH.
pub fn on_path() -> &'static [PathBuf] {
    static FOUND: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let questions: [(_, &[_]); 2] = [
            ("python3", &["-I", "-c", "import sys; print(sys.executable)"]),
            ("node", &["-p", "process.execPath"]),
        ];
        questions.into_iter().filter_map(|(name, question)| locate(name, question)).collect()
    });
    &FOUND
}

fn locate(name: &str, question: &[&str]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let first = std::env::split_paths(&path)
        .map(|folder| folder.join(name))
        .find(|file| file.is_absolute() && file.is_file())?;
    if is_system(&first) && is_system(&first.canonicalize().ok()?) {
        return Some(first);
    }
    let answer = Command::new(first).args(question).stdin(Stdio::null()).output().ok()?;
    Some(PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim_end()))
        .filter(|file| file.is_absolute() && file.is_file())
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// All that every sandbox shows of the host.
pub fn system() -> View {
    let mut view = View::new();
    for path in SYSTEM.map(Path::new) {
        match path.read_link() {
            Ok(to) if path.canonicalize().is_ok_and(|real| is_system(&real)) => {
                drop(view.insert(path.into(), Entry::Link(to)))
            }
            _ => add(&mut view, path, Access::System),
        }
    }
    add_parts(&mut view, Path::new("/etc"), &ETC, Access::System);
    for paths in CERTIFICATE_VARIABLES.into_iter().filter_map(std::env::var_os) {
        for path in std::env::split_paths(&paths)
            .filter(|path| path.is_absolute() && path.parent().is_some())
        {
            let is_shown = |path: &Path| path.ancestors().any(|above| view.contains_key(above));
            if !(is_shown(&path) && path.canonicalize().is_ok_and(|real| is_shown(&real))) {
                add(&mut view, &path, if path.is_dir() { Access::System } else { Access::Read });
            }
        }
    }
    for program in on_path() {
        if let Some(prefix) =
            prefix_of(program).filter(|prefix| prefix.join("pyvenv.cfg").is_file())
        {
            add_installation(&mut view, program);
            add_base_python(&mut view, prefix);
        } else {
            add_program(&mut view, program);
        }
    }
    view
}

/// The virtual environments among `folder` and the folders directly in it.
pub fn environments_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let within = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path());
    within.chain([folder.into()]).filter(|folder| folder.join("pyvenv.cfg").is_file())
}

/// Adds the Python on which a virtual environment is built.
pub fn add_base_python(view: &mut View, environment: &Path) {
    let settings = std::fs::read_to_string(environment.join("pyvenv.cfg")).unwrap_or_default();
    // Its interpreter is a link that leads out of it, or else a copy that finds its library through `home`.
    let links = ["python", "python3"]
        .into_iter()
        .filter_map(|name| environment.join("bin").join(name).read_link().ok());
    let homes = settings
        .lines()
        .filter_map(|line| line.split_once('=').filter(|(key, _)| key.trim() == "home"));
    for program in links.chain(homes.map(|(_, home)| Path::new(home.trim()).join("python3"))) {
        if program.is_absolute() && program.is_file() {
            add_program(view, &program);
        }
    }
}

/// Adds the links by which `program` leads to a real file, and that file's installation.
fn add_program(view: &mut View, program: &Path) {
    let mut program = program.to_path_buf();
    // The callers saw a file at the end, so the links do not loop.
    while let (Ok(to), Some(folder)) = (program.read_link(), program.parent()) {
        let next = folder.join(&to);
        let (Some(Ok(real_folder)), Some(name)) =
            (next.parent().map(Path::canonicalize), next.file_name())
        else {
            return;
        };
        let next = if to.starts_with("..") { real_folder.join(name) } else { next };
        if !is_system(&program) {
            view.entry(program).or_insert_with(|| Entry::Link(next.clone()));
        }
        program = next;
    }
    add_installation(view, &program);
}

fn prefix_of(program: &Path) -> Option<&Path> {
    program.parent().filter(|folder| folder.ends_with("bin"))?.parent()
}

fn add_installation(view: &mut View, program: &Path) {
    if is_system(program) {
        return;
    }
    let is_shared = |prefix: &Path| {
        prefix.ends_with(".local")
            || std::env::home_dir().is_some_and(|home| home.starts_with(prefix))
    };
    match prefix_of(program) {
        Some(prefix) if !is_shared(prefix) => add_parts(view, prefix, &PARTS, Access::Read),
        prefix => {
            add(view, program, Access::Read);
            prefix
                .into_iter()
                .for_each(|prefix| add_parts(view, prefix, &PARTS_OF_SHARED, Access::Read));
        }
    }
}

fn add_parts(view: &mut View, folder: &Path, parts: &[&str], access: Access) {
    for part in parts {
        let Some(start) = part.strip_suffix('*') else {
            add(view, &folder.join(part), access);
            continue;
        };
        let (within, start) = start.rsplit_once('/').unwrap_or(("", start));
        for entry in folder.join(within).read_dir().into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()) {
                add(view, &entry.path(), access);
            }
        }
    }
}

/// Shows `path` as it is on the host, if it is there.
fn add(view: &mut View, path: &Path, access: Access) {
    if let Ok(real) = path.canonicalize() {
        view.insert(path.components().collect(), Entry::Host(real, access));
    }
}
