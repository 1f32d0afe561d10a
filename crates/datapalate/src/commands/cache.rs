//! `cache list` and `cache clear`.

use clap::Subcommand;
use datapalate_lab::{Error, places};
use serde_json::json;

use super::Output;
use crate::text::Text;

#[derive(Subcommand)]
pub enum Cache {
    /// Where it is, what it holds, and its limit
    #[command(after_help = "Example:\n  datapalate cache list")]
    List,
    /// Empty it; no result changes, even of a run that is going on
    #[command(after_help = "Example:\n  datapalate cache clear")]
    Clear,
}

impl Cache {
    pub fn execute(self) -> Result<Output, Error> {
        let cache = places::cache()?.ok_or_else(|| {
            Error::Input("you have no cache folder; name one with DATAPALATE_CACHE".into())
        })?;
        let sizes = match self {
            Self::List => cache.sizes()?,
            Self::Clear => cache.clear()?,
        };
        let (entries, bytes, folder) =
            (sizes.len(), sizes.iter().sum::<u64>(), cache.folder.display().to_string());
        let (held, mut text) =
            (format!("{entries} entries, {:.2} GB", bytes as f64 / 1e9), Text::default());
        match self {
            Self::List => text.line(&folder).line(format!(
                "Frozen layers' and teachers' outputs: {held}, of at most {} GB (DATAPALATE_CACHE_GB).",
                cache.max_bytes as f64 / 1e9
            )),
            Self::Clear => text.line(format!("Removed {held}, from {folder}")),
        };
        let result = json!({"folder": folder, "entries": entries, "bytes": bytes, "max_bytes": cache.max_bytes});
        Output::new(&result, &text)
    }
}
