//! What the program sees of the file system, and the steps that arrange it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Component, Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};

use super::owner::{self, INSIDE_ID, Owner};
use super::step::{Step, Tree, c_string};
use super::{HOME, filter, installed};
use crate::{Error, Sandbox, WORKSPACE};

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const SCRATCH: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", HOME];
const LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/etc/mtab", "/proc/self/mounts"),
];
/// Within /usr, but where people keep projects.
const SOURCES: [&str; 2] = ["/usr/src", "/usr/local/src"];

/// What to put at a path inside.
pub enum Entry {
    Host(PathBuf, Access),
    Link(PathBuf),
    EmptyFolder,
}

/// The entries by path, which puts each before those below it.
pub type View = BTreeMap<PathBuf, Entry>;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Read as any user may.
    System,
    /// Read as its owner may.
    Read,
    Write,
    Device,
}

impl Access {
    fn attributes(self) -> u64 {
        match self {
            Self::System | Self::Read => MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY,
            Self::Write => MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
            Self::Device => MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY,
        }
    }
}

#[derive(Default)]
pub struct Layout {
    pub trees: Vec<Tree>,
    pub steps: Vec<Step>,
    folders: BTreeSet<PathBuf>,
}

pub fn plan(sandbox: &Sandbox, owner: Owner) -> Result<Layout, Error> {
    let mut view = view(sandbox)?;
    mask(&mut view, sandbox.hidden.iter().map(PathBuf::as_path).chain(SOURCES.map(Path::new)));

    let mut layout = Layout::default();
    // With some room for the root's own few files.
    let size = sandbox.limits.tmp_bytes.min(1 << 60) + (64 << 10);
    layout.steps.push(Step::Become { drop_groups: owner == Owner::Nobody });
    layout.steps.push(Step::Pivot(c_string(format!(
        "mode=755,size={size},nr_inodes={}",
        4096 + size / 4096
    ))?));
    layout.add_sandbox_files()?;
    for (inside, entry) in &view {
        layout.place(inside, entry, owner)?;
    }
    let masks = view
        .iter()
        .filter(|(_, entry)| matches!(entry, Entry::EmptyFolder))
        .map(|(inside, _)| &**inside);
    for path in masks.chain([Path::new("/")]) {
        layout.steps.push(Step::Seal(c_string(path)?));
    }
    layout.steps.extend([
        Step::Enter(c_string(WORKSPACE)?),
        Step::Share(c"/proc"),
        Step::Share(c"/"),
    ]);
    layout.steps.push(Step::Confine(filter::filters(owner)?));

    let uncopied = layout.trees.iter().enumerate().filter(|(_, tree)| tree.copy.get().is_none());
    layout.steps.splice(
        ..0,
        [Step::Detach].into_iter().chain(uncopied.map(|(index, _)| Step::Copy(index))),
    );
    Ok(layout)
}

pub fn installed_in(sandbox: &Sandbox) -> Result<Vec<PathBuf>, Error> {
    let is_given = |inside: &Path| {
        inside == Path::new(WORKSPACE) || sandbox.mounts.iter().any(|mount| mount.inside == inside)
    };
    let hosts = view(sandbox)?.into_iter().filter_map(|(inside, entry)| match entry {
        Entry::Host(host, _) if !is_given(&inside) => Some(host),
        _ => None,
    });
    Ok(hosts.collect())
}

fn view(sandbox: &Sandbox) -> Result<View, Error> {
    let real = |path: &Path| {
        path.canonicalize()
            .map_err(|error| Error::Invalid(format!("cannot mount {}: {error}", path.display())))
    };
    let workspace = real(&sandbox.workspace)?;
    let mut view = installed::system();
    view.extend(
        DEVICES
            .into_iter()
            .filter(|path| Path::new(path).exists())
            .map(|path| (path.into(), Entry::Host(path.into(), Access::Device))),
    );
    let mut given = View::from([(WORKSPACE.into(), Entry::Host(workspace.clone(), Access::Write))]);
    for mount in &sandbox.mounts {
        let (host, inside) = (real(&mount.host)?, &mount.inside);
        let is_plain =
            inside.is_absolute() && inside.components().all(|part| part != Component::ParentDir);
        if !is_plain
            || inside.parent().is_none()
            || inside.starts_with("/proc")
            || inside == Path::new(WORKSPACE)
        {
            return Err(Error::Invalid(format!(
                "cannot mount anything at {}: give an absolute path without `..`, other than /, /proc and {WORKSPACE}",
                inside.display()
            )));
        }
        if mount.host.starts_with(&sandbox.workspace) && !host.starts_with(&workspace) {
            return Err(Error::Invalid(format!(
                "cannot mount {}: it leads out of the workspace",
                mount.host.display()
            )));
        }
        let access = if mount.writable { Access::Write } else { Access::Read };
        given.insert(inside.components().collect(), Entry::Host(host, access));
    }
    let hosts = |wanted| {
        given.values().filter_map(move |entry| match entry {
            Entry::Host(host, access) if *access == wanted => Some(host),
            _ => None,
        })
    };
    for environment in hosts(Access::Read).flat_map(|folder| installed::environments_in(folder)) {
        // What a program can write must not decide what the next one sees.
        if !hosts(Access::Write).any(|writable| environment.starts_with(writable)) {
            installed::add_base_python(&mut view, &environment);
        }
    }
    view.extend(given);
    Ok(view)
}

/// Covers each hidden path at every place where the view shows it.
fn mask<'a>(view: &mut View, hidden: impl Iterator<Item = &'a Path>) {
    // In order, so that a folder is covered before what it holds is looked for.
    let hidden: BTreeSet<PathBuf> = hidden.filter_map(|path| path.canonicalize().ok()).collect();
    for secret in hidden {
        let mut covers = Vec::new();
        for (inside, entry) in view.iter() {
            let Entry::Host(host, access) = entry else { continue };
            let Ok(rest) = secret.strip_prefix(host) else { continue };
            let place: PathBuf = inside.components().chain(rest.components()).collect();
            if place.ancestors().find(|above| view.contains_key(*above)) != Some(inside) {
                continue;
            }
            // A mount point cannot be renamed, which would leave the secret uncovered for the next program.
            let between = rest
                .ancestors()
                .skip(1)
                .filter(|step| *access == Access::Write && *step != Path::new(""));
            covers.extend(
                between
                    .map(|step| (inside.join(step), Entry::Host(host.join(step), Access::Write))),
            );
            // A device cannot be opened on a mount that allows none.
            let cover = if secret.is_dir() {
                Entry::EmptyFolder
            } else {
                Entry::Host("/dev/null".into(), Access::System)
            };
            covers.push((place, cover));
        }
        view.extend(covers);
    }
}

impl Layout {
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.trees.iter().filter_map(|tree| Some(tree.copy.get()?.as_raw_fd()))
    }

    pub fn failure(&self, step: usize, error: io::Error) -> Error {
        self.steps[step].failure(&self.trees, error)
    }

    /// Adds what owes nothing to the host.
    fn add_sandbox_files(&mut self) -> Result<(), Error> {
        for path in SCRATCH {
            self.folder(Path::new(path))?;
            self.steps.push(Step::Scratch(c_string(path)?));
        }
        self.folder(Path::new("/dev/pts"))?;
        self.steps.push(Step::Mount {
            kind: c"devpts",
            at: c"/dev/pts".into(),
            options: c"mode=600,ptmxmode=666,max=64",
        });
        self.folder(Path::new("/etc"))?;
        for (at, to) in LINKS {
            self.steps.push(Step::Link { at: c_string(at)?, to: c_string(to)? });
        }
        let files = [
            (
                c"/etc/passwd",
                format!(
                    "sandbox:x:{INSIDE_ID}:{INSIDE_ID}::{HOME}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n"
                ),
            ),
            (c"/etc/group", format!("sandbox:x:{INSIDE_ID}:\nnogroup:x:65534:\n")),
            (c"/etc/hosts", "127.0.0.1 localhost sandbox\n".into()),
            (c"/etc/hostname", "sandbox\n".into()),
            (c"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".into()),
        ];
        self.steps
            .extend(files.map(|(path, contents)| Step::File(path.into(), contents.into_bytes())));
        Ok(())
    }

    fn folder(&mut self, path: &Path) -> Result<(), Error> {
        if let Some(parent) = path.parent()
            && self.folders.insert(path.into())
        {
            self.folder(parent)?;
            self.steps.push(Step::Folder(c_string(path)?));
        }
        Ok(())
    }

    fn place(&mut self, inside: &Path, entry: &Entry, owner: Owner) -> Result<(), Error> {
        let at = c_string(inside)?;
        self.folder(inside.parent().unwrap_or(inside))?;
        match entry {
            Entry::Link(to) => self.steps.push(Step::Link { at, to: c_string(to)? }),
            Entry::EmptyFolder => {
                self.folder(inside)?;
                self.steps.push(Step::Mount { kind: c"tmpfs", at, options: c"mode=755,size=64k" })
            }
            Entry::Host(host, access) => {
                let metadata = fs_err::metadata(host)?;
                let mut tree = Tree {
                    host: c_string(host)?,
                    attributes: access.attributes(),
                    copy: OnceCell::new(),
                };
                if owner == Owner::Nobody && matches!(access, Access::Read | Access::Write) {
                    match owner::as_nobodys(&tree.host, &metadata, tree.attributes) {
                        Ok(copy) => tree.copy = copy.into(),
                        Err(_) if inside == Path::new(WORKSPACE) => {
                            owner.hand_over_all(fs_err::File::open(host)?)?
                        }
                        Err(_) => {}
                    }
                }
                if metadata.is_dir() {
                    self.folder(inside)?;
                } else {
                    self.steps.push(Step::File(at.clone(), Vec::new()));
                }
                self.steps.push(Step::Attach(self.trees.len(), at));
                self.trees.push(tree);
            }
        }
        Ok(())
    }
}
