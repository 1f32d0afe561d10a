//! Writes trained weights in the layouts that PEFT and transformers load.

use std::collections::HashMap;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

use super::config::read_json;
use super::decoder::Decoder;
use super::parameter::{NamedTensor, Trainable};
use super::weights::MODEL_FILE;
use crate::{Error, Lora};

pub const ADAPTER_FILE: &str = "adapter_model.safetensors";
/// Copied from the base, so that a fully tuned model's folder is complete.
const COMPANIONS: [&str; 6] = [
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "sentence_bert_config.json",
];

pub fn save_adapter(model: &mut Decoder, lora: &Lora, base: &str, out: &Path) -> Result<(), Error> {
    let modules: Vec<&str> = lora.modules.iter().map(|module| module.path().1).collect();
    let config = json!({
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base,
        "r": lora.rank,
        "lora_alpha": lora.alpha,
        "lora_dropout": 0.0,
        "bias": "none",
        "target_modules": modules,
        "layers_to_transform": lora.layers.among(model.shape.layers)?,
        "layers_pattern": "layers",
    });
    fs_err::write(out.join("adapter_config.json"), format!("{config:#}\n"))?;
    save_tensors(&model.trained_tensors(), &out.join(ADAPTER_FILE))
}

pub fn save_model(tensors: Vec<NamedTensor>, base_folder: &Path, out: &Path) -> Result<(), Error> {
    let mut config = read_json(&base_folder.join("config.json"))?;
    for key in ["dtype", "torch_dtype"] {
        config.get_mut(key).into_iter().for_each(|dtype| *dtype = json!("float32"));
    }
    fs_err::write(out.join("config.json"), format!("{config:#}\n"))?;
    for name in COMPANIONS.into_iter().filter(|name| base_folder.join(name).exists()) {
        fs_err::write(out.join(name), fs_err::read(base_folder.join(name))?)?;
    }
    save_tensors(&tensors, &out.join(MODEL_FILE))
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
