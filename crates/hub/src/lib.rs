//! Finds models and data sets on disk or on the Hugging Face Hub.
//!
//! Downloads go to the standard Hugging Face cache, which is shared with the Python libraries. A
//! cached model is used as it is, without asking whether its branch has moved, so that a result
//! does not change with the day.

mod cache;
mod card;
mod dataset;
mod error;
pub mod host;
mod model;
mod notice;
mod remote;
mod repo;
mod settings;

use std::path::PathBuf;

pub use error::Error;
use settings::Settings;

/// The one endpoint that gets `HF_TOKEN`. Any other gets the key of [`host::key_variable`].
const HUGGING_FACE: &str = "https://huggingface.co";

/// Where files come from and where they are kept.
#[derive(Clone, Debug)]
pub struct Hub {
    pub endpoint: String,
    pub cache: PathBuf,
    /// Use only what is cached.
    pub offline: bool,
}

impl Hub {
    /// Follows `HF_ENDPOINT`, `HF_HOME`, `HF_HUB_CACHE` and `HF_HUB_OFFLINE`.
    pub fn from_env() -> Self {
        let settings = Settings::from_env();
        Self {
            endpoint: settings.text("HF_ENDPOINT").unwrap_or_else(|| HUGGING_FACE.into()),
            cache: settings.cache(),
            offline: settings.is_on("HF_HUB_OFFLINE"),
        }
    }
}
