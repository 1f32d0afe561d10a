//! Where the store, the cache and the trials are, unless the user says otherwise.

use std::ffi::OsString;
use std::path::PathBuf;

use datapalate_engine::CacheSettings;
use datapalate_records::{Error, Site};

/// Room for a built-in task's splits at a few data seeds.
const DEFAULT_CACHE_GB: f64 = 6.0;
const MOST_AT_ONCE: usize = 512;

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub fn store() -> Result<PathBuf, Error> {
    let folder = variable("DATAPALATE_STORE").map(PathBuf::from);
    folder
        .or_else(|| Some(dirs::data_dir()?.join("datapalate")))
        .ok_or_else(|| Error::Input("you have no data folder; name a store with --store".into()))
}

/// Nothing if the user has no cache folder.
pub fn cache() -> Result<Option<CacheSettings>, Error> {
    let gigabytes = match variable("DATAPALATE_CACHE_GB") {
        None => DEFAULT_CACHE_GB,
        Some(given) => (given.to_string_lossy().parse().ok().filter(|size| *size >= 0.0))
            .ok_or_else(|| {
                Error::Input("DATAPALATE_CACHE_GB must be a number; 0 turns the cache off".into())
            })?,
    };
    let folder = variable("DATAPALATE_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("datapalate")));
    Ok(folder.map(|folder| CacheSettings {
        folder: folder.join("activations"),
        max_bytes: (gigabytes * 1e9) as u64,
    }))
}

/// The flags, filled in from the config file: the one that they name, or else the user's own.
pub fn site(flags: Site) -> Result<Site, Error> {
    let usual = dirs::config_dir().map(|folder| folder.join("datapalate/config.toml"));
    let named = flags.config.clone().or(variable("DATAPALATE_CONFIG").map(PathBuf::from));
    let Some(path) = named.or(usual.filter(|path| path.exists())) else {
        return Ok(flags);
    };
    let text = fs_err::read_to_string(&path).map_err(|cause| Error::Input(cause.to_string()))?;
    let refuse = |fault: String| Error::Input(format!("{}: {}", path.display(), fault.trim_end()));
    let file: Site = toml::from_str(&text).map_err(|cause| refuse(cause.to_string()))?;
    let counts = [("jobs", file.jobs), ("processes", file.processes)];
    match counts
        .iter()
        .find(|(_, count)| count.is_some_and(|count| !(1..=MOST_AT_ONCE).contains(&count)))
    {
        Some((key, _)) => Err(refuse(format!("`{key}` must be from 1 to {MOST_AT_ONCE}"))),
        None => Ok(flags.or(file)),
    }
}
