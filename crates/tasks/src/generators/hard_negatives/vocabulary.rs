//! The domains, sentences and names that `hard-negatives` is written from.

use include_dir::{Dir, File, include_dir};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/builtin/hard-negatives/vocabulary");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Words {
    pub names: Vec<String>,
    pub first_names: Vec<String>,
    pub last_names: Vec<String>,
    pub cities: Vec<String>,
}

/// A sort of thing. One of them is called by the article, a name and one of the nouns.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Domain {
    #[serde(skip)]
    pub name: String,
    #[serde(default)]
    pub article: String,
    pub nouns: Vec<String>,
    pub facts: Vec<Fact>,
}

/// In its sentences, `{it}` stands for the thing and `{}` for a value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fact {
    pub values: Values,
    pub asks: Vec<String>,
    /// Answers in the question's own words.
    pub echoes: Vec<String>,
    /// Answers in other words.
    pub answers: Vec<String>,
    /// Sentences with the question's words, which answer no question of the domain.
    pub misses: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Values {
    Year,
    Tens,
    Hundreds,
    Person,
    City,
}

pub fn words() -> Result<Words, Error> {
    parse(FILES.get_file("words.toml").map(File::contents).unwrap_or_default(), "words")
}

/// In the order of their names.
pub fn domains(folder: &str) -> Result<Vec<Domain>, Error> {
    let mut files: Vec<&File> = FILES.get_dir(folder).into_iter().flat_map(Dir::files).collect();
    files.sort_by_key(|file| file.path());
    let domain = |file: &File| {
        let name = file.path().file_stem().unwrap_or_default().to_string_lossy().into_owned();
        parse(file.contents(), &name).map(|domain| Domain { name, ..domain })
    };
    files.into_iter().map(domain).collect()
}

fn parse<T: DeserializeOwned>(content: &[u8], name: &str) -> Result<T, Error> {
    toml::from_slice(content)
        .map_err(|error| Error::Input(format!("built-in vocabulary {name}: {error}")))
}
