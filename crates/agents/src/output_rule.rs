//! How an agent file says what its program's JSON events mean. Every string but a wanted value is a dotted path.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// A list. The rule is tried on each of its entries, which paths then call `each`.
    pub each: Option<String>,
    /// The values that the event must have. A final `*` stands for any ending.
    pub when: BTreeMap<String, Value>,
    pub unless: BTreeMap<String, Value>,
    pub message: Option<String>,
    /// Pieces that follow one another make one message.
    pub message_piece: Option<String>,
    pub reasoning: Option<String>,
    pub call: Option<CallPaths>,
    pub result: Option<ResultPaths>,
    pub usage: Option<UsagePaths>,
    /// Why the model's server could not be used, which is not the agent's failure.
    pub outage: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct CallPaths {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ResultPaths {
    pub id: String,
    pub content: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct UsagePaths {
    /// The id of the reply that is counted. Without one, the counts are the totals so far.
    pub reply: Option<String>,
    /// To be summed. Tokens read from the cache and written to it are part of the input.
    pub input: Vec<String>,
    pub cached: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cache_write: Vec<String>,
    pub output: Vec<String>,
    pub dollars: Option<String>,
}

/// An event that a rule applies to.
#[derive(Clone, Copy)]
pub struct Match<'a> {
    event: &'a Value,
    entry: &'a Value,
}

impl Rule {
    pub fn matches<'a>(&'a self, event: &'a Value) -> impl Iterator<Item = Match<'a>> {
        let entries = match &self.each {
            None => std::slice::from_ref(event),
            Some(list) => follow(event, list).as_array().map_or(&[][..], Vec::as_slice),
        };
        entries.iter().map(move |entry| Match { event, entry }).filter(|found| {
            let has = |(path, wanted): (&String, _)| is_like(found.value(path), wanted);
            self.when.iter().all(has) && !self.unless.iter().any(has)
        })
    }
}

impl<'a> Match<'a> {
    pub fn value(self, path: &str) -> &'a Value {
        match path.strip_prefix("each.") {
            Some(rest) => follow(self.entry, rest),
            None => follow(self.event, path),
        }
    }

    pub fn text(self, path: &str) -> String {
        match self.value(path) {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }

    pub fn sum(self, paths: &[String]) -> u64 {
        paths.iter().filter_map(|path| self.value(path).as_u64()).fold(0, u64::saturating_add)
    }
}

fn follow<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(value, |value, step| match step.parse::<usize>() {
        Ok(index) if value.is_array() => &value[index],
        _ => &value[step],
    })
}

fn is_like(found: &Value, wanted: &Value) -> bool {
    match wanted {
        // TOML reads an unquoted `item.type = …` as a table.
        Value::Object(fields) => fields.iter().all(|(name, wanted)| is_like(&found[name], wanted)),
        _ => match wanted.as_str().and_then(|text| text.strip_suffix('*')) {
            Some(start) => found.as_str().is_some_and(|text| text.starts_with(start)),
            None => found == wanted,
        },
    }
}
