//! `cache list` and `cache clear`.

use clap::Subcommand;
use datapalate_lab::places;
use datapalate_records::Error;
use serde::Serialize;

#[derive(Clone, Copy, Subcommand)]
pub enum Cache {
    /// Where it is, what it holds, and its limit
    #[command(after_help = "Example:\n  datapalate cache list")]
    List,
    /// Empty it; no result changes, even of a run that is going on
    #[command(after_help = "Example:\n  datapalate cache clear")]
    Clear,
}

/// What the cache holds, or held before it was cleared.
#[derive(Serialize)]
pub struct CacheContents {
    pub folder: String,
    pub entries: usize,
    pub bytes: u64,
    pub max_bytes: u64,
}

impl Cache {
    pub fn execute(self) -> Result<CacheContents, Error> {
        let cache = places::cache()?.ok_or_else(|| {
            Error::Input("you have no cache folder; name one with DATAPALATE_CACHE".into())
        })?;
        let sizes = match self {
            Self::List => cache.sizes()?,
            Self::Clear => cache.clear()?,
        };
        let (folder, max_bytes) = (cache.folder.display().to_string(), cache.max_bytes);
        Ok(CacheContents { folder, entries: sizes.len(), bytes: sizes.iter().sum(), max_bytes })
    }
}
