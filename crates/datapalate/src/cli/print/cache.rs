//! How the result of `cache` reads.

use crate::commands::{Cache, CacheContents};

use crate::cli::text::Text;

pub fn describe(command: Cache, contents: &CacheContents) -> Text {
    let CacheContents { folder, entries, bytes, max_bytes } = contents;
    let (held, mut text) =
        (format!("{entries} entries, {:.2} GB", *bytes as f64 / 1e9), Text::default());
    match command {
        Cache::List => text.line(folder).line(format!(
            "Frozen layers' and teachers' outputs: {held}, of at most {} GB (DATAPALATE_CACHE_GB).",
            *max_bytes as f64 / 1e9
        )),
        Cache::Clear => text.line(format!("Removed {held}, from {folder}")),
    };
    text
}
