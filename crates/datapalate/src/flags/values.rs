//! How flags' values are read.

use clap::builder::RangedU64ValueParser;
use datapalate_records::Error;

/// Reads a word as `task.toml` would.
pub fn word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.to_lowercase().into())
}

pub fn from_one_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

/// A path that exists as it will be found from anywhere, and any other word as it is.
pub fn anchored(word: &str) -> String {
    let absolute = std::path::absolute(word).ok().filter(|path| path.exists());
    absolute.map_or_else(|| word.to_owned(), |path| path.display().to_string())
}

/// The command line's parser refuses these too, but a program fills the flags in by itself.
pub fn refuse(faults: &[(bool, &str)]) -> Result<(), Error> {
    faults
        .iter()
        .find(|(is_found, _)| *is_found)
        .map_or(Ok(()), |(_, fault)| Err(Error::Input((*fault).into())))
}
