//! A model's `config.json`, checked against what the native engine can run.

use std::f32::consts::TAU;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::check::Limits;
use crate::Error;

/// The file as transformers writes it.
#[derive(Deserialize)]
struct Written {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    #[serde(default)]
    tie_word_embeddings: bool,
    rope_theta: Option<f32>,
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
}

#[derive(Default, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    #[serde(rename = "type")]
    old_type: Option<String>,
    rope_theta: Option<f32>,
    factor: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    original_max_position_embeddings: Option<f32>,
}

/// The sizes and options of a decoder.
#[derive(Clone, Debug)]
pub struct Architecture {
    pub vocabulary: usize,
    pub width: usize,
    pub mlp_width: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub max_positions: usize,
    pub(super) norm_epsilon: f32,
    pub(super) tied_head: bool,
    /// Qwen3 normalises each head's queries and keys.
    pub(super) head_norms: bool,
    /// Radians per position, for each pair of a head's dimensions.
    pub(super) frequencies: Vec<f32>,
}

impl Architecture {
    pub fn read(config: &Path) -> Result<Self, Error> {
        let json = read_json(config)?;
        let family = json["model_type"].as_str().unwrap_or("unknown");
        refuse_unsupported(family, &json)?;
        let written = Written::deserialize(&json).map_err(|cause| Error::damaged(config, cause))?;

        let heads = written.num_attention_heads;
        let kv_heads = written.num_key_value_heads.unwrap_or(heads);
        let head_width = written.head_dim.unwrap_or(written.hidden_size / heads.max(1));
        let sizes = [
            written.vocab_size,
            written.hidden_size,
            written.intermediate_size,
            written.num_hidden_layers,
            heads,
            kv_heads,
            head_width,
        ];
        let sane = sizes.iter().all(|size| (1..1 << 24).contains(size));
        if !sane || !heads.is_multiple_of(kv_heads) || !head_width.is_multiple_of(2) {
            return Err(Error::damaged(config, "its sizes do not describe a decoder"));
        }
        let rope = written.rope_parameters.or(written.rope_scaling).unwrap_or_default();
        let theta = rope.rope_theta.or(written.rope_theta).unwrap_or(10_000.0);
        Ok(Self {
            vocabulary: written.vocab_size,
            width: written.hidden_size,
            mlp_width: written.intermediate_size,
            layers: written.num_hidden_layers,
            heads,
            kv_heads,
            head_width,
            max_positions: written.max_position_embeddings,
            norm_epsilon: written.rms_norm_eps,
            tied_head: written.tie_word_embeddings,
            head_norms: family == "qwen3",
            frequencies: (0..head_width / 2)
                .map(|pair| rope.scaled(1.0 / theta.powf((2 * pair) as f32 / head_width as f32)))
                .collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn limits(&self) -> Limits {
        Limits { vocabulary: self.vocabulary, positions: self.max_positions }
    }

    pub(super) fn q_width(&self) -> usize {
        self.heads * self.head_width
    }

    pub(super) fn kv_width(&self) -> usize {
        self.kv_heads * self.head_width
    }

    /// The weights in one layer's projections.
    pub fn layer_weights(&self) -> usize {
        self.width * (2 * self.q_width() + 2 * self.kv_width() + 3 * self.mlp_width)
    }
}

pub fn read_json(path: &Path) -> Result<Value, Error> {
    serde_json::from_slice(&fs_err::read(path)?).map_err(|cause| Error::damaged(path, cause))
}

fn refuse_unsupported(family: &str, json: &Value) -> Result<(), Error> {
    let activation = json["hidden_act"].as_str().unwrap_or("silu");
    let feature = if !["llama", "qwen2", "qwen3"].contains(&family) {
        format!("the `{family}` architecture")
    } else if activation != "silu" {
        format!("the `{activation}` activation")
    } else if json["use_sliding_window"] == true {
        "sliding-window attention".into()
    } else if !json["quantization_config"].is_null() {
        "quantised weights".into()
    } else if json["attention_dropout"].as_f64().is_some_and(|share| share > 0.0) {
        "attention dropout".into()
    } else {
        return Ok(());
    };
    Err(Error::Unsupported(feature))
}

impl Rope {
    fn scaled(&self, frequency: f32) -> Result<f32, Error> {
        let kind = self.rope_type.as_deref().or(self.old_type.as_deref()).unwrap_or("default");
        let scaled = match kind {
            "default" => Some(frequency),
            "linear" => self.factor.map(|factor| frequency / factor),
            "llama3" => self.llama3(frequency),
            _ => None,
        };
        scaled.ok_or_else(|| Error::Unsupported(format!("this `{kind}` position scaling")))
    }

    /// Slows the long waves, keeps the short ones, and blends those between.
    fn llama3(&self, frequency: f32) -> Option<f32> {
        let (low, high) = (self.low_freq_factor?, self.high_freq_factor?);
        let turns = self.original_max_position_embeddings? * frequency / TAU;
        let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        Some((1.0 - kept) * frequency / self.factor? + kept * frequency)
    }
}
