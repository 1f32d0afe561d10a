//! A workspace outside the store, for an agent that no sandbox keeps from looking around it.
//!
//! The run's folder has a link to it. While that leads anywhere, the agent's files are there, so an
//! interrupted run finds them again.

use std::io;
use std::path::{Path, PathBuf};

use datapalate_os::{needs_unix, owner, private, symlink};
use datapalate_records::Error;
use datapalate_store::{RunId, Store};

const LINK: &str = "away";

/// Where the run's files are at present.
pub fn workspace_of(store: &Store, run: RunId) -> Result<PathBuf, Error> {
    Ok(find(store, run).map_or_else(|| store.workspace(run), Ok)?)
}

fn find(store: &Store, run: RunId) -> Option<PathBuf> {
    let run_folder = store.run_folder(run);
    let (away, ours) =
        (run_folder.join(LINK).read_link().ok()?, owner(&run_folder.metadata().ok()?));
    // Once ours has gone, anyone can make a folder of its name.
    let is_ours = owner(&away.parent()?.symlink_metadata().ok()?) == ours;
    (is_ours && away.is_dir()).then_some(away)
}

pub fn take_out(store: &Store, run: RunId) -> Result<PathBuf, Error> {
    if let Some(away) = find(store, run) {
        return Ok(away);
    }
    needs_unix("an agent that is not built in")?;
    // Unlike /tmp, it outlasts a restart.
    let lasting = std::env::var_os("TMPDIR").unwrap_or_else(|| "/var/tmp".into());
    let folder = private().tempdir_in(lasting).or_else(|_| private().tempdir())?;
    let away = fs_err::canonicalize(folder.path())?.join("workspace");
    copy(&store.workspace(run)?, &away)?;
    let link = store.run_folder(run).join(LINK);
    fs_err::remove_file(&link).ok();
    symlink(&away, link)?;
    drop(folder.keep());
    Ok(away)
}

pub fn bring_in(store: &Store, run: RunId) -> Result<(), Error> {
    let Some(away) = find(store, run) else { return Ok(()) };
    let stored = store.workspace(run)?;
    fs_err::remove_dir_all(&stored)?;
    fs_err::rename(&away, &stored).or_else(|_| copy(&away, &stored))?;
    fs_err::remove_file(store.run_folder(run).join(LINK))?;
    // The store has all that matters, so what cannot be removed fails no run.
    away.parent().map(fs_err::remove_dir_all);
    Ok(())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs_err::create_dir_all(to)?;
    for entry in fs_err::read_dir(from)? {
        let entry = entry?;
        let (sort, from, to) = (entry.file_type()?, entry.path(), to.join(entry.file_name()));
        if sort.is_dir() {
            copy(&from, &to)?;
        } else if sort.is_symlink() {
            symlink(from.read_link()?, to)?;
        } else if sort.is_file() {
            fs_err::copy(from, to)?;
        }
    }
    Ok(())
}
