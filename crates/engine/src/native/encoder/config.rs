//! An encoder's `config.json`, checked against what the native engine can run.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::Error;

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
    #[serde(rename = "hidden_size")]
    pub width: usize,
    #[serde(rename = "intermediate_size")]
    pub mlp_width: usize,
    #[serde(rename = "num_hidden_layers")]
    pub layers: usize,
    #[serde(rename = "max_position_embeddings")]
    pub max_positions: usize,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let json: Value = serde_json::from_slice(&fs_err::read(path)?)
            .map_err(|cause| Error::damaged(path, cause))?;
        Self::deserialize(&json).map_err(|cause| Error::damaged(path, cause))
    }
}
