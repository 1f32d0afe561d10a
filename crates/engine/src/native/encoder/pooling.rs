//! How a text's tokens become one vector, as a model's sentence-transformers files say.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::unsupported;
use crate::Error;
use crate::native::config::read_json;

const MODULES: &str = "modules.json";
/// The modules that a model may list, in this order. Our vectors are always normalised.
const CLASSES: [&str; 3] = ["Transformer", "Pooling", "Normalize"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    Mean,
    /// The first token's state.
    Cls,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl Pooling {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let list = folder.join(MODULES);
        if !list.exists() {
            return Ok(Self::Mean);
        }
        let modules = Vec::<Module>::deserialize(read_json(&list)?)
            .map_err(|cause| Error::damaged(&list, cause))?;
        for (index, Module { class, .. }) in modules.iter().enumerate() {
            let name =
                class.strip_prefix("sentence_transformers.").and_then(|c| c.rsplit('.').next());
            if name.is_none() || name != CLASSES.get(index).copied() {
                return Err(unsupported(format_args!("the `{class}` module")));
            }
        }
        let [_, pooling, normalize @ ..] = modules.as_slice() else {
            return Err(unsupported("a model without a `Pooling` module"));
        };
        refuse_options(&optional(folder, "config_sentence_transformers.json")?, normalize)?;
        let config = read_json(&folder.join(&pooling.path).join("config.json"))?;
        if config["include_prompt"] == false {
            return Err(unsupported("pooling that leaves out the prompt (`include_prompt`)"));
        }
        match modes(&config).as_slice() {
            [] | ["mean" | "mean_tokens"] => Ok(Self::Mean),
            ["cls" | "cls_token"] => Ok(Self::Cls),
            others => Err(unsupported(format_args!("`{}` pooling", others.join("` with `")))),
        }
    }

    /// The rows that are averaged, among those of a text.
    pub fn rows(self, text: Range<usize>) -> Range<usize> {
        match self {
            Self::Mean => text,
            Self::Cls => text.start..text.start + 1,
        }
    }

    /// Tells sentence-transformers how to read the checkpoint in `out`.
    pub fn save(self, width: usize, out: &Path) -> Result<(), Error> {
        let module = |(class, index): (&str, usize)| {
            let path = if index == 0 { String::new() } else { format!("{index}_{class}") };
            let class = format!("sentence_transformers.models.{class}");
            json!({"idx": index, "name": index.to_string(), "path": path, "type": class})
        };
        let modules: Value = CLASSES.into_iter().zip(0..).map(module).collect();
        fs_err::write(out.join(MODULES), format!("{modules:#}\n"))?;
        let config = json!({
            "word_embedding_dimension": width,
            "pooling_mode_cls_token": self == Self::Cls,
            "pooling_mode_mean_tokens": self == Self::Mean,
        });
        let folder = out.join("1_Pooling");
        fs_err::create_dir_all(&folder)?;
        Ok(fs_err::write(folder.join("config.json"), format!("{config:#}\n"))?)
    }
}

/// Newer files name their modes, and older ones have a flag for each.
fn modes(config: &Value) -> Vec<&str> {
    match &config["pooling_mode"] {
        Value::String(mode) => vec![mode],
        Value::Array(modes) => modes.iter().filter_map(Value::as_str).collect(),
        _ => {
            let set = config.as_object().into_iter().flatten().filter(|(_, flag)| **flag == true);
            set.filter_map(|(name, _)| name.strip_prefix("pooling_mode_")).collect()
        }
    }
}

fn refuse_options(config: &Value, normalize: &[Module]) -> Result<(), Error> {
    let similarity = config["similarity_fn_name"].as_str().unwrap_or("cosine");
    if similarity != "cosine" && (similarity == "manhattan" || normalize.is_empty()) {
        Err(unsupported(format_args!("`{similarity}` similarity")))
    } else if !config["truncate_dim"].is_null() {
        Err(unsupported("shortened vectors (`truncate_dim`)"))
    } else {
        Ok(())
    }
}

/// Null if there is no such file.
fn optional(folder: &Path, name: &str) -> Result<Value, Error> {
    let path = folder.join(name);
    if path.exists() { read_json(&path) } else { Ok(Value::Null) }
}
