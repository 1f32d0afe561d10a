//! Writes trained weights in the layouts that PEFT and transformers load.

use std::collections::HashMap;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

use super::config::read_json;

use super::parameter::NamedTensor;
use super::weights::MODEL_FILE;
use crate::{Error, Lora};

pub const ADAPTER_FILE: &str = "adapter_model.safetensors";
pub const ADAPTER_CONFIG: &str = "adapter_config.json";
/// Copied from the base, so that a fully tuned model's folder is complete.
const COMPANIONS: [&str; 6] = [
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "sentence_bert_config.json",
];

/// What an adapter adapts, by the model's own names.
pub struct Targets {
    /// The list that holds the layers.
    pub list: String,
    pub layers: Vec<usize>,
    pub modules: Vec<&'static str>,
}

pub fn save_adapter(
    tensors: &[NamedTensor],
    lora: &Lora,
    targets: &Targets,
    base: &str,
    out: &Path,
) -> Result<(), Error> {
    let config = json!({
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base,
        "r": lora.rank,
        "lora_alpha": lora.alpha,
        "lora_dropout": 0.0,
        "bias": "none",
        "target_modules": targets.modules,
        "layers_to_transform": targets.layers,
        "layers_pattern": targets.list,
    });
    fs_err::write(out.join(ADAPTER_CONFIG), format!("{config:#}\n"))?;
    save_tensors(tensors, &out.join(ADAPTER_FILE))
}

pub fn save_model(tensors: Vec<NamedTensor>, base_folder: &Path, out: &Path) -> Result<(), Error> {
    complete_model(base_folder, Some("float32"), out)?;
    save_tensors(&tensors, &out.join(MODEL_FILE))
}

/// Adds all that a model's folder needs beside its weights, which are of type `dtype` if that is not
/// the base's.
pub fn complete_model(base_folder: &Path, dtype: Option<&str>, out: &Path) -> Result<(), Error> {
    let mut config = read_json(&base_folder.join("config.json"))?;
    for key in ["dtype", "torch_dtype"] {
        config
            .get_mut(key)
            .zip(dtype)
            .into_iter()
            .for_each(|(stated, dtype)| *stated = json!(dtype));
    }
    fs_err::write(out.join("config.json"), format!("{config:#}\n"))?;
    for entry in fs_err::read_dir(base_folder)? {
        let name = entry?.file_name();
        let is_own_code =
            config.get("auto_map").is_some() && name.to_string_lossy().ends_with(".py");
        if is_own_code || COMPANIONS.iter().any(|companion| name == *companion) {
            fs_err::write(out.join(&name), fs_err::read(base_folder.join(&name))?)?;
        }
    }
    Ok(())
}

fn save_tensors(tensors: &[NamedTensor], path: &Path) -> Result<(), Error> {
    let write = || {
        let views = tensors.iter().map(|tensor| {
            let bytes = bytemuck::cast_slice(&tensor.values);
            TensorView::new(Dtype::F32, tensor.shape.clone(), bytes)
                .map(|view| (&tensor.name, view))
        });
        let format = HashMap::from([("format".to_owned(), "pt".to_owned())]);
        safetensors::serialize_to_file(views.collect::<Result<Vec<_>, _>>()?, Some(format), path)
    };
    write().map_err(|cause| {
        std::io::Error::other(format!("cannot write {}: {cause}", path.display())).into()
    })
}
