//! Writes trained weights in the layouts that PEFT and transformers load.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use super::config::read_json;

use super::parameter::NamedTensor;
use super::weights::MODEL_FILE;
use crate::{Error, Lora};

pub const ADAPTER_FILE: &str = "adapter_model.safetensors";
pub const ADAPTER_CONFIG: &str = "adapter_config.json";
/// Marks a classifier's checkpoint, and names its outputs. An adapter has no other place for them.
const CLASSES_FILE: &str = "classes.json";
/// A decoder's classification head, as transformers names it, and as PEFT saves it.
pub const SCORE: &str = "score";
pub const ADAPTER_SCORE: &str = "base_model.model.score";
/// Copied from the base, so that a fully tuned model's folder is complete.
const COMPANIONS: [&str; 9] = [
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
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
    /// Layers that these names may fit, and that stay as they are.
    pub excluded: Vec<String>,
}

pub fn save_adapter(
    tensors: &[NamedTensor],
    lora: &Lora,
    targets: &Targets,
    base: &str,
    out: &Path,
) -> Result<(), Error> {
    let classifies = tensors.iter().any(|tensor| tensor.name.starts_with(ADAPTER_SCORE));
    let mut config = json!({
        "peft_type": "LORA",
        "task_type": if classifies { "SEQ_CLS" } else { "CAUSAL_LM" },
        "base_model_name_or_path": base,
        "r": lora.rank,
        "lora_alpha": lora.alpha,
        "lora_dropout": 0.0,
        "bias": "none",
        "target_modules": targets.modules,
        "layers_to_transform": targets.layers,
        "layers_pattern": targets.list,
    });
    if !targets.excluded.is_empty() {
        config["exclude_modules"] = json!(targets.excluded);
    }
    if classifies {
        config["modules_to_save"] = json!([SCORE]);
    }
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

/// Makes the checkpoint in `out` a classifier's, for the engines and for transformers.
pub fn save_classes(classes: &[String], out: &Path) -> Result<(), Error> {
    fs_err::write(out.join(CLASSES_FILE), format!("{:#}\n", json!(classes)))?;
    if out.join(ADAPTER_CONFIG).exists() {
        return Ok(());
    }
    change_config(out, |config| {
        let class = config["architectures"][0].as_str().unwrap_or_default().to_owned();
        let family = class.rsplit_once("For").map_or(class.as_str(), |(family, _)| family);
        let family = family.trim_end_matches("Model").trim_end_matches("LMHead");
        config["architectures"] = json!([format!("{family}ForSequenceClassification")]);
        config["problem_type"] = json!("single_label_classification");
        let numbered = || classes.iter().enumerate();
        config["id2label"] = numbered().map(|(at, name)| (at.to_string(), name.clone())).collect();
        config["label2id"] = numbered().map(|(at, name)| (name.clone(), at)).collect();
        // It has no head over the vocabulary, which is what a reader of a tied model expects.
        if class.ends_with("ForCausalLM") {
            config["tie_word_embeddings"] = json!(true);
        }
    })
}

/// Nothing unless the checkpoint is a classifier's.
pub fn saved_classes(checkpoint: Option<&Path>) -> Result<Option<Vec<String>>, Error> {
    let file = checkpoint.map(|folder| folder.join(CLASSES_FILE)).filter(|file| file.exists());
    let read = |file: PathBuf| {
        serde_json::from_value(read_json(&file)?).map_err(|cause| Error::damaged(&file, cause))
    };
    file.map(read).transpose()
}

pub fn change_config(folder: &Path, change: impl FnOnce(&mut Value)) -> Result<(), Error> {
    let path = folder.join("config.json");
    let mut config = read_json(&path)?;
    if !config.is_object() {
        return Err(Error::damaged(&path, "it is no JSON object"));
    }
    change(&mut config);
    Ok(fs_err::write(path, format!("{config:#}\n"))?)
}

pub fn save_tensors(tensors: &[NamedTensor], path: &Path) -> Result<(), Error> {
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
