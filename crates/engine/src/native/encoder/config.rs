//! An encoder's `config.json`, checked against what the native engine can run.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::unsupported;
use crate::Error;
use crate::native::check::Limits;
use crate::native::config::read_json;

/// What an encoder's cost and limits depend on.
#[derive(Clone, Debug)]
pub struct EncoderShape {
    pub layers: usize,
    pub width: usize,
    /// The weights in one layer's projections.
    pub layer_weights: usize,
    pub max_positions: usize,
}

impl EncoderShape {
    pub fn read(config: &Path) -> Result<Self, Error> {
        let Config { layers, width, mlp_width, max_positions, .. } = Config::read(config)?;
        Ok(Self {
            layers,
            width,
            layer_weights: width * (4 * width + 2 * mlp_width),
            max_positions,
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    #[serde(rename = "vocab_size")]
    pub vocabulary: usize,
    #[serde(rename = "hidden_size")]
    pub width: usize,
    #[serde(rename = "intermediate_size")]
    pub mlp_width: usize,
    #[serde(rename = "num_hidden_layers")]
    pub layers: usize,
    #[serde(rename = "num_attention_heads")]
    pub heads: usize,
    #[serde(rename = "max_position_embeddings")]
    pub max_positions: usize,
    #[serde(rename = "type_vocab_size")]
    pub segments: usize,
    #[serde(rename = "layer_norm_eps", default = "usual_epsilon")]
    pub norm_epsilon: f32,
}

fn usual_epsilon() -> f32 {
    1e-12
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let json = read_json(path)?;
        refuse_unsupported(&json)?;
        let config = Self::deserialize(&json).map_err(|cause| Error::damaged(path, cause))?;
        let Self { vocabulary, width, mlp_width, layers, heads, max_positions, segments, .. } =
            config;
        let sizes = [vocabulary, width, mlp_width, layers, heads, max_positions, segments];
        if !sizes.iter().all(|size| (1..1 << 24).contains(size)) || !width.is_multiple_of(heads) {
            return Err(Error::damaged(path, "its sizes do not describe an encoder"));
        }
        Ok(config)
    }

    pub fn limits(&self) -> Limits {
        Limits { vocabulary: self.vocabulary, positions: self.max_positions }
    }
}

pub fn is_encoder(folder: &Path) -> Result<bool, Error> {
    Ok(read_json(&folder.join("config.json"))?["model_type"] == "bert")
}

fn refuse_unsupported(json: &Value) -> Result<(), Error> {
    let family = json["model_type"].as_str().unwrap_or("unknown");
    let activation = json["hidden_act"].as_str().unwrap_or("gelu");
    let positions = json["position_embedding_type"].as_str().unwrap_or("absolute");
    Err(unsupported(if family != "bert" {
        format!("the `{family}` architecture")
    } else if activation != "gelu" {
        format!("the `{activation}` activation")
    } else if positions != "absolute" {
        format!("`{positions}` positions")
    } else if json["is_decoder"] == true {
        "causal attention (`is_decoder`)".into()
    } else if !json["auto_map"].is_null() {
        "a model with its own code (`auto_map`)".into()
    } else if !json["quantization_config"].is_null() {
        "quantised weights".into()
    } else {
        return Ok(());
    }))
}
