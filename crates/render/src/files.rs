//! Reads what a model's folder says about text.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use serde_json::Value;

use crate::Error;

pub struct ModelFiles {
    pub tokenizer: String,
    pub template: String,
    /// Takes the place of `template` in conversations with tools.
    pub tool_template: Option<String>,
    /// `eos_token` and the like, by the names under which templates know them.
    pub named_tokens: BTreeMap<String, String>,
    pub eos_ids: Vec<u32>,
}

impl ModelFiles {
    pub fn read(folder: &Path, given_template: Option<&str>) -> Result<Self, Error> {
        let tokenizer = tokenizer(folder)?;
        let config = json(&folder.join("tokenizer_config.json"))?;

        let listed = |name: &str| {
            let entry =
                config["chat_template"].as_array()?.iter().find(|entry| entry["name"] == name)?;
            entry["template"].as_str().map(String::from)
        };
        let (template, tool_template) = match text(&folder.join("chat_template.jinja"))? {
            _ if given_template.is_some() => (given_template.map(String::from), None),
            Some(template) => {
                (Some(template), text(&folder.join("additional_chat_templates/tool_use.jinja"))?)
            }
            None => (
                config["chat_template"].as_str().map(String::from).or_else(|| listed("default")),
                listed("tool_use"),
            ),
        };
        let template = template.ok_or_else(|| Error::NoTemplate(folder.into()))?;

        let mut named_tokens = tokens_by_name(&json(&folder.join("special_tokens_map.json"))?);
        named_tokens.extend(tokens_by_name(&config));

        let mut eos_ids = Vec::new();
        for name in ["generation_config.json", "config.json"] {
            let ids = &json(&folder.join(name))?["eos_token_id"];
            let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
            eos_ids.extend(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
        }
        Ok(Self { tokenizer, template, tool_template, named_tokens, eos_ids })
    }
}

pub fn tokenizer(folder: &Path) -> Result<String, Error> {
    let path = folder.join("tokenizer.json");
    text(&path)?.ok_or_else(|| Error::File { path, cause: "there is no such file".into() })
}

fn tokens_by_name(config: &Value) -> BTreeMap<String, String> {
    let entries = config.as_object().into_iter().flatten();
    entries
        .filter(|(name, _)| name.ends_with("_token"))
        .filter_map(|(name, token)| {
            Some((name.clone(), token.as_str().or(token["content"].as_str())?.to_owned()))
        })
        .collect()
}

fn text(path: &Path) -> Result<Option<String>, Error> {
    match fs_err::read_to_string(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::File { path: path.into(), cause: error.kind().to_string() }),
    }
}

/// Null if there is no such file.
pub fn json(path: &Path) -> Result<Value, Error> {
    let Some(text) = text(path)? else { return Ok(Value::Null) };
    serde_json::from_str(&text)
        .map_err(|error| Error::File { path: path.into(), cause: error.to_string() })
}
