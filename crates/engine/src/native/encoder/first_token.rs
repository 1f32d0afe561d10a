//! An encoder under a classifier's head, as in transformers' `BertForSequenceClassification`: the
//! first token's last state, through the pooler.

use std::path::Path;

use serde_json::json;

use super::bert::{Bert, Input, current_name};
use super::config::Config;
use super::pooling::Pooling;
use crate::Error;
use crate::native::check::Limits;
use crate::native::checkpoint::{change_config, save_classes, save_model};
use crate::native::classifier::{Backbone, Classifier};
use crate::native::kernels::{Matrix, Products};
use crate::native::linear::Linear;
use crate::native::parameter::{NamedTensor, Parameter, Trainable};
use crate::native::weights::Weights;

pub const HEAD: &str = "classifier";
const POOLER: &str = "pooler.dense";
/// Applied twice to the tokens' mean, so that it outweighs the first token's own state.
const MEAN_GAIN: f32 = 4.0;
/// Keeps most of a normed state where tanh is nearly straight.
const POOLER_GAIN: f32 = 0.5;

pub struct FirstToken {
    bert: Bert,
    pooler: Linear,
}

impl Classifier<FirstToken> {
    pub fn load(folder: &Path, classes: Vec<String>, products: Products) -> Result<Self, Error> {
        let (bert, weights) = (Bert::load(folder, Pooling::Cls, products)?, weights(folder)?);
        let width = bert.config.width;
        let linear = |name: &str, rows| Linear::load(&weights, vec![(name.into(), rows)], width);
        let head = linear(HEAD, classes.len())?;
        Ok(Self { backbone: FirstToken { pooler: linear(POOLER, width)?, bert }, head, classes })
    }

    pub fn unfreeze(&mut self) {
        self.backbone.bert.unfreeze();
        [&mut self.backbone.pooler, &mut self.head].into_iter().for_each(Linear::unfreeze);
    }

    /// `start` is the folder that it was loaded from.
    pub fn save(mut self, start: &Path, out: &Path) -> Result<(), Error> {
        save_model(self.trained_tensors().into_iter().map(prefixed).collect(), start, out)?;
        save_classes(&self.classes, out)
    }
}

impl FirstToken {
    fn pooled(&self, first: &Matrix) -> Matrix {
        let (mut pooled, _) = self.pooler.forward(first);
        pooled.data.iter_mut().for_each(|value| *value = value.tanh());
        pooled
    }
}

impl Backbone for FirstToken {
    fn limits(&self) -> Limits {
        self.bert.config.limits()
    }

    fn states(&self, texts: &[&[u32]]) -> Matrix {
        self.pooled(&self.bert.states(&Input::to_classify(texts, &self.bert.config), false).0)
    }

    fn learn(&mut self, texts: &[&[u32]], head: impl FnOnce(&Matrix) -> Matrix) {
        let input = Input::to_classify(texts, &self.bert.config);
        let (first, tape) = self.bert.states(&input, true);
        let pooled = self.pooled(&first);
        let mut d = head(&pooled);
        d.data.iter_mut().zip(&pooled.data).for_each(|(d, value)| *d *= 1.0 - value * value);
        let d_first = self.pooler.backward(&first, &[], &d);
        self.bert.states_backward(&input, tape.expect("a tape was asked for"), d_first);
    }
}

impl Trainable for FirstToken {
    fn trained_parameters(&mut self) -> Vec<&mut Parameter> {
        self.bert.trained_parameters().into_iter().chain(self.pooler.parameters()).collect()
    }
}

/// Writes the encoder in `base` as a classifier whose head is zero.
///
/// Such a classifier reads the first token alone, but most encoders keep a text's meaning in the
/// mean of all, which is worth some points on few rows. These get one more layer, whose even
/// attention brings that mean to the first token.
pub fn write_untrained(base: &Path, classes: &[String], out: &Path) -> Result<(), Error> {
    let (config, weights) = (Config::read(&base.join("config.json"))?, weights(base)?);
    let Config { width, mlp_width, layers, .. } = config;
    let mut tensors = Vec::new();
    for (name, shape) in weights.shapes() {
        if (name.starts_with("embeddings.") || name.starts_with("encoder."))
            && !name.ends_with("_ids")
        {
            let values = weights.values(name, shape)?;
            tensors.push(NamedTensor { name: name.into(), shape: shape.into(), values });
        }
    }
    tensors.extend(diagonal(POOLER, [width; 2], POOLER_GAIN));
    tensors.extend(diagonal(HEAD, [classes.len(), width], 0.0));
    let averages = Pooling::read(base)? == Pooling::Mean;
    if averages {
        let path = |name| format!("encoder.layer.{layers}.{name}");
        for (name, shape, gain) in [
            ("attention.self.query", [width; 2], 0.0),
            ("attention.self.key", [width; 2], 0.0),
            ("attention.self.value", [width; 2], MEAN_GAIN),
            ("attention.output.dense", [width; 2], MEAN_GAIN),
            ("intermediate.dense", [mlp_width, width], 0.0),
            ("output.dense", [width, mlp_width], 0.0),
        ] {
            tensors.extend(diagonal(&path(name), shape, gain));
        }
        for norm in ["attention.output.LayerNorm", "output.LayerNorm"].map(path) {
            tensors
                .extend([filled(&norm, "weight", width, 1.0), filled(&norm, "bias", width, 0.0)]);
        }
    }
    save_model(tensors.into_iter().map(prefixed).collect(), base, out)?;
    change_config(out, |config| {
        config["num_hidden_layers"] = json!(layers + usize::from(averages));
    })?;
    save_classes(classes, out)
}

fn weights(folder: &Path) -> Result<Weights, Error> {
    Ok(Weights::of_model(folder)?.renamed(current_name))
}

/// A projection that only scales its input.
fn diagonal(module: &str, [rows, cols]: [usize; 2], gain: f32) -> [NamedTensor; 2] {
    let values =
        (0..rows * cols).map(|at| if at / cols == at % cols { gain } else { 0.0 }).collect();
    let weight = NamedTensor { name: format!("{module}.weight"), shape: vec![rows, cols], values };
    [weight, filled(module, "bias", rows, 0.0)]
}

fn filled(module: &str, part: &str, length: usize, value: f32) -> NamedTensor {
    NamedTensor {
        name: format!("{module}.{part}"),
        shape: vec![length],
        values: vec![value; length],
    }
}

fn prefixed(tensor: NamedTensor) -> NamedTensor {
    let prefix = if tensor.name.starts_with(HEAD) { "" } else { "bert." };
    NamedTensor { name: format!("{prefix}{}", tensor.name), ..tensor }
}
