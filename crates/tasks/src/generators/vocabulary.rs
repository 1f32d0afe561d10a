//! The tools, values and phrases that `tool-repair` is written from.

use std::collections::BTreeMap;

use datapalate_data::{Parameter, Tool, Type};
use include_dir::{Dir, include_dir};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/builtin/tool-repair/vocabulary");

pub struct Vocabulary {
    pub values: BTreeMap<String, Values>,
    pub wording: Wordings,
    /// For the pool, feedback and target.
    pub domains: Vec<Domain>,
    pub hidden_domains: Vec<Domain>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Values {
    #[serde(rename = "type")]
    pub kind: Type,
    #[serde(default)]
    pub values: Vec<String>,
    #[serde(default)]
    pub range: (i64, i64),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wordings {
    pub usual: Wording,
    pub hidden: Wording,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    /// Whole requests, with `{}` for what is asked.
    pub frames: Vec<String>,
    /// What stands between two things asked.
    pub joints: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Domain {
    pub families: Vec<Family>,
}

/// Look-alike tools that take the same arguments.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Family {
    pub tools: Vec<Action>,
    pub slots: Vec<Slot>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Action {
    pub name: String,
    about: String,
    /// The first uses the words of the name.
    pub asks: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slot {
    pub name: String,
    /// A boolean has no values, and is said by `yes` or `no`.
    pub values: Option<String>,
    #[serde(default)]
    pub says: Vec<String>,
    #[serde(default)]
    pub yes: Vec<String>,
    #[serde(default)]
    pub no: Vec<String>,
    #[serde(default)]
    pub optional: bool,
}

impl Vocabulary {
    pub fn load() -> Result<Self, Error> {
        let domains = |folder: &str| {
            let files = FILES.get_dir(folder).into_iter().flat_map(Dir::files);
            let mut paths: Vec<_> = files.map(|file| file.path().display().to_string()).collect();
            paths.sort();
            paths.iter().map(|path| parse(path)).collect::<Result<_, _>>()
        };
        Ok(Self {
            values: parse("values.toml")?,
            wording: parse("wording.toml")?,
            domains: domains("domains")?,
            hidden_domains: domains("hidden")?,
        })
    }

    pub fn values_of(&self, slot: &Slot) -> Option<&Values> {
        self.values.get(slot.values.as_ref()?)
    }

    pub fn tool(&self, family: &Family, action: &Action) -> Tool {
        let parameter = |slot: &Slot| Parameter {
            name: slot.name.clone(),
            kind: self.values_of(slot).map_or(Type::Boolean, |values| values.kind),
            description: String::new(),
            required: !slot.optional,
            details: Default::default(),
        };
        let parameters = family.slots.iter().map(parameter).collect();
        Tool { name: action.name.clone(), description: action.about.clone(), parameters }
    }
}

fn parse<T: DeserializeOwned>(path: &str) -> Result<T, Error> {
    let content = FILES.get_file(path).map(|file| file.contents()).unwrap_or_default();
    toml::from_slice(content)
        .map_err(|error| Error::Input(format!("built-in vocabulary {path}: {error}")))
}
