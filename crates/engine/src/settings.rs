//! The parts of a recipe that an engine acts on.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::Error;

/// Which weights are trained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase", deny_unknown_fields)]
pub enum Tuning {
    Lora(Lora),
    Full {},
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lora {
    pub rank: usize,
    pub alpha: f32,
    pub layers: Layers,
    #[serde(default = "Module::all")]
    pub modules: Vec<Module>,
}

/// Written `"all"`, `"top-8"` or `"0,5,11"`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Layers {
    All,
    Top(usize),
    Listed(Vec<usize>),
}

impl Layers {
    /// The chosen layers of a model that has `count`, ascending.
    pub fn among(&self, count: usize) -> Result<Vec<usize>, Error> {
        match self {
            Self::All => Ok((0..count).collect()),
            Self::Top(top) => Ok((count.saturating_sub(*top)..count).collect()),
            Self::Listed(listed) => match listed.iter().find(|layer| **layer >= count) {
                Some(layer) => Err(Error::Invalid(format!(
                    "the recipe adapts layer {layer}, but the model has {count}, counted from 0"
                ))),
                None => Ok((0..count).filter(|layer| listed.contains(layer)).collect()),
            },
        }
    }
}

impl std::str::FromStr for Layers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let layers = match text.strip_prefix("top-") {
            _ if text == "all" => Some(Self::All),
            Some(top) => top.parse().ok().filter(|top| *top > 0).map(Self::Top),
            None => {
                let listed: Option<_> = text.split(',').map(|n| n.trim().parse().ok()).collect();
                listed.map(Self::Listed)
            }
        };
        layers.ok_or_else(|| format!("expected \"all\", \"top-8\" or \"0,5,11\", found {text:?}"))
    }
}

impl TryFrom<String> for Layers {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Layers> for String {
    fn from(layers: Layers) -> Self {
        match layers {
            Layers::All => "all".into(),
            Layers::Top(top) => format!("top-{top}"),
            Layers::Listed(all) => all.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
        }
    }
}

/// Of the arithmetic. Trained weights and the optimiser's state are f32 either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// The quickest in the native engine, and f32 in the torch engine.
    #[default]
    Auto,
    F32,
    Bf16,
}

/// A projection within a decoder layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Module {
    Q,
    K,
    V,
    O,
    Gate,
    Up,
    Down,
}

impl Module {
    pub fn all() -> Vec<Self> {
        vec![Self::Q, Self::K, Self::V, Self::O, Self::Gate, Self::Up, Self::Down]
    }

    /// The names that transformers gives to its block and to the projection itself.
    pub(crate) fn path(self) -> (&'static str, &'static str) {
        match self {
            Self::Q => ("self_attn", "q_proj"),
            Self::K => ("self_attn", "k_proj"),
            Self::V => ("self_attn", "v_proj"),
            Self::O => ("self_attn", "o_proj"),
            Self::Gate => ("mlp", "gate_proj"),
            Self::Up => ("mlp", "up_proj"),
            Self::Down => ("mlp", "down_proj"),
        }
    }
}

/// AdamW. As in transformers' `Trainer`, biases and norms do not decay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Optimizer {
    pub learning_rate: f64,
    pub schedule: Schedule,
    /// The share of the steps over which the rate rises from zero.
    pub warmup: f64,
    pub weight_decay: f64,
    /// The largest gradient norm; 0 turns clipping off.
    pub clip: f64,
    pub beta1: f64,
    pub beta2: f64,
    pub epsilon: f64,
}

impl Default for Optimizer {
    fn default() -> Self {
        Self {
            learning_rate: 1e-3,
            schedule: Schedule::Linear,
            warmup: 0.0,
            weight_decay: 0.0,
            clip: 1.0,
            beta1: 0.9,
            beta2: 0.999,
            epsilon: 1e-8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    Constant,
    Linear,
    Cosine,
}

impl Optimizer {
    /// The learning rate at `step`, counted from 0, of `steps`, as transformers computes it.
    pub fn rate(&self, step: usize, steps: usize) -> f64 {
        let (step, steps) = (step as f64, steps as f64);
        // The first step of a warm-up has a rate of zero, so a single step gets none.
        let warmup = (steps * self.warmup).ceil().min(steps - 1.0);
        let past = (step - warmup) / (steps - warmup).max(1.0);
        self.learning_rate
            * match self.schedule {
                _ if step < warmup => step / warmup,
                Schedule::Constant => 1.0,
                Schedule::Linear => 1.0 - past,
                Schedule::Cosine => 0.5 * (1.0 + (PI * past).cos()),
            }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Decoding {
    /// The stop token counts.
    pub max_new_tokens: usize,
    /// 0 is greedy.
    pub temperature: f32,
    pub top_p: f32,
    /// 0 keeps every token.
    pub top_k: usize,
}

impl Default for Decoding {
    fn default() -> Self {
        Self { max_new_tokens: 128, temperature: 0.0, top_p: 1.0, top_k: 0 }
    }
}
