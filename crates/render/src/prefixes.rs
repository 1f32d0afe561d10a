//! What an embedding model wants before its texts.

use std::path::Path;

use crate::{Error, files};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prefixes {
    pub query: String,
    pub document: String,
}

impl Prefixes {
    /// Those that the model called `name` declares to sentence-transformers. E5 declares none, and
    /// needs them.
    pub fn of_model(name: &str, folder: &Path) -> Result<Self, Error> {
        let config = files::json(&folder.join("config_sentence_transformers.json"))?;
        let usual = config["default_prompt_name"].as_str();
        let declared = |names: &[&str]| {
            let mut all =
                names.iter().chain(&usual).filter_map(|name| config["prompts"][name].as_str());
            all.find(|prompt| !prompt.is_empty()).unwrap_or_default().to_owned()
        };
        let found = Self {
            query: declared(&["query"]),
            document: declared(&["document", "passage", "corpus"]),
        };
        let name = name.trim_end_matches('/').rsplit('/').next().unwrap_or(name).to_lowercase();
        let is_e5 = name.trim_start_matches("multilingual-").starts_with("e5-")
            && !name.contains("instruct");
        Ok(match is_e5 && found == Self::default() {
            true => Self { query: "query: ".into(), document: "passage: ".into() },
            false => found,
        })
    }
}
