//! The tools that `slot-repair` offers.

use std::collections::BTreeMap;

use datapalate_data::{Parameter, Tool, Type};
use serde::Deserialize;

use crate::Error;

const FILE: &str = include_str!("../../../builtin/slot-repair/tools.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Function {
    about: String,
    /// In the order of a call's arguments.
    pub parameters: Vec<Slot>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slot {
    pub name: String,
    about: String,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub before: Vec<String>,
    #[serde(default)]
    pub after: Vec<String>,
}

/// By their names.
pub fn functions() -> Result<BTreeMap<String, Function>, Error> {
    toml::from_str(FILE).map_err(|error| Error::Input(format!("the built-in tools.toml: {error}")))
}

impl Function {
    pub fn tool(&self, name: &str) -> Tool {
        let parameter = |slot: &Slot| Parameter {
            name: slot.name.clone(),
            kind: Type::String,
            description: slot.about.clone(),
            required: !slot.optional,
            details: Default::default(),
        };
        let parameters = self.parameters.iter().map(parameter).collect();
        Tool { name: name.to_owned(), description: self.about.clone(), parameters }
    }
}
