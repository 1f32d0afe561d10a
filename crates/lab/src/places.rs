//! Where the store and the cache are, unless the user says otherwise.

use std::ffi::OsString;
use std::path::PathBuf;

use datapalate_engine::CacheSettings;

use crate::Error;

/// Room for a built-in task's splits at a few data seeds.
const DEFAULT_CACHE_GB: f64 = 6.0;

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
