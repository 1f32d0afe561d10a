//! The names, wordings and common knowledge that `knowledge` is written from.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// The options of a probe, and the subjects that share them.
pub const SET: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct World {
    pub names: Names,
    pub subjects: Vec<SubjectType>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Names {
    pub given: Vec<String>,
    pub starts: Vec<String>,
    pub middles: Vec<String>,
    pub ends: Vec<String>,
}

/// People, places or events.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SubjectType {
    pub category: String,
    pub name: String,
    pub short: String,
    pub openings: Vec<String>,
    pub filler: Vec<String>,
    pub relations: Vec<Relation>,
}

#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Relation {
    pub values: Vec<String>,
    pub told: Vec<String>,
    pub taught: Wording,
    pub probed: Vec<Wording>,
}

/// A question and its answer.
#[derive(PartialEq, Deserialize)]
pub struct Wording(pub String, pub String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    pub topics: Vec<Topic>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Topic {
    pub probed: Wording,
    /// Names with their values.
    pub sets: Vec<[(String, String); SET]>,
}

#[derive(Clone)]
pub struct Name {
    pub full: String,
    pub short: String,
}

impl Name {
    pub fn plain(name: &str) -> Self {
        Self { full: name.into(), short: name.into() }
    }

    /// The wording as a sentence about this subject.
    pub fn fill(&self, wording: &str, value: &str) -> String {
        let named = wording.replace("{name}", &self.full).replace("{short}", &self.short);
        let mut sentence = named.replace("{value}", value);
        sentence[..1].make_ascii_uppercase();
        sentence
    }
}

pub fn load() -> Result<(World, Retention), Error> {
    fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
        toml::from_str(text).map_err(|error| Error::Input(format!("the built-in world: {error}")))
    }
    let world = parse(include_str!("../../../builtin/knowledge/world.toml"))?;
    Ok((world, parse(include_str!("../../../builtin/knowledge/retention.toml"))?))
}
