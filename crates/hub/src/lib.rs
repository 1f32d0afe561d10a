//! Finds models and data sets on disk or on the Hugging Face Hub.
//!
//! Downloads go to the standard Hugging Face cache, which is shared with the Python libraries. A
//! cached model is used as it is, without asking whether its branch has moved, so that a result
//! does not change with the day. The free functions use [`Hub::from_env`].

mod cache;
mod dataset;
mod error;
pub mod host;
mod model;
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

/// See [`Hub::model_dir`].
pub fn model_dir(
    id_or_folder: &str,
    revision: Option<&str>,
    on_download: &dyn Fn(&str),
) -> Result<PathBuf, Error> {
    Hub::from_env().model_dir(id_or_folder, revision, on_download)
}

/// See [`Hub::model_file`].
pub fn model_file(
    id_or_folder: &str,
    revision: Option<&str>,
    name: &str,
) -> Result<PathBuf, Error> {
    Hub::from_env().model_file(id_or_folder, revision, name)
}

/// See [`Hub::tokenizer_dir`].
pub fn tokenizer_dir(id_or_folder: &str, revision: Option<&str>) -> Result<PathBuf, Error> {
    Hub::from_env().tokenizer_dir(id_or_folder, revision)
}

/// See [`Hub::dataset_files`].
pub fn dataset_files(url: &str) -> Result<Vec<PathBuf>, Error> {
    Hub::from_env().dataset_files(url)
}
