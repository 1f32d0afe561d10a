//! One encoder layer: attention and an MLP, each added to its input and then normed.

use std::ops::Range;

use super::config::Config;
use super::norm::LayerNorm;
use super::{attention, gelu};
use crate::Error;
use crate::native::kernels::{Matrix, Products};
use crate::native::linear::Linear;
use crate::native::parameter::Parameter;
use crate::native::weights::Weights;

#[derive(Clone)]
pub struct Layer {
    qkv: Linear,
    output: Linear,
    attention_norm: LayerNorm,
    up: Linear,
    down: Linear,
    mlp_norm: LayerNorm,
}

/// What the backward pass needs from the forward pass, in the order that it was computed. The
/// outputs of the norms and the activation are quick to compute again, and would add over a half.
pub struct Tape {
    qkv: Matrix,
    mixed: Matrix,
    attended: Matrix,
    up: Matrix,
    sum: Matrix,
}

impl Layer {
    pub fn load(
        weights: &Weights,
        config: &Config,
        index: usize,
        products: Products,
    ) -> Result<Self, Error> {
        let path = |name: &str| format!("encoder.layer.{index}.{name}");
        let linear = |names: &[&str], inputs, outputs| {
            Linear::load(weights, names.iter().map(|name| (path(name), outputs)).collect(), inputs)
                .map(|linear| linear.with_products(products))
        };
        let (width, mlp) = (config.width, config.mlp_width);
        let qkv = ["attention.self.query", "attention.self.key", "attention.self.value"];
        Ok(Self {
            qkv: linear(&qkv, width, width)?,
            output: linear(&["attention.output.dense"], width, width)?,
            attention_norm: LayerNorm::load(weights, &path("attention.output"), config)?,
            up: linear(&["intermediate.dense"], width, mlp)?,
            down: linear(&["output.dense"], mlp, width)?,
            mlp_norm: LayerNorm::load(weights, &path("output"), config)?,
        })
    }

    pub fn projections(&mut self) -> [&mut Linear; 4] {
        [&mut self.qkv, &mut self.output, &mut self.up, &mut self.down]
    }

    pub fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let projections = [&mut self.qkv, &mut self.output, &mut self.up, &mut self.down];
        let norms = [&mut self.attention_norm, &mut self.mlp_norm];
        let norms = norms.into_iter().flat_map(LayerNorm::parameters);
        projections.into_iter().flat_map(Linear::parameters).chain(norms)
    }

    /// With `wanted`, it returns only those rows, and saves most of its work.
    pub fn forward(
        &self,
        heads: usize,
        input: &Matrix,
        spans: &[Range<usize>],
        wanted: Option<&[usize]>,
        taped: bool,
    ) -> (Matrix, Option<Tape>) {
        let (qkv, _) = self.qkv.forward(input);
        let mixed = attention::forward(heads, &qkv, spans);
        let mixed = wanted.map(|rows| mixed.gather(rows)).unwrap_or(mixed);
        let (mut attended, _) = self.output.forward(&mixed);
        attended.add(wanted.map(|rows| input.gather(rows)).as_ref().unwrap_or(input));
        let middle = self.attention_norm.forward(&attended);

        let (mut hidden, _) = self.up.forward(&middle);
        let up = taped.then(|| hidden.clone());
        gelu::forward(&mut hidden);
        let (mut sum, _) = self.down.forward(&hidden);
        sum.add(&middle);
        let output = self.mlp_norm.forward(&sum);
        (output, up.map(|up| Tape { qkv, mixed, attended, up, sum }))
    }

    /// What the forward pass that left `tape` returned.
    pub fn output_of(&self, tape: &Tape) -> Matrix {
        self.mlp_norm.forward(&tape.sum)
    }

    /// Adds to the gradients, and turns that of the output into that of the input.
    pub fn backward(
        &mut self,
        heads: usize,
        input: &Matrix,
        tape: Tape,
        spans: &[Range<usize>],
        wanted: Option<&[usize]>,
        mut d_sum: Matrix,
    ) -> Matrix {
        self.mlp_norm.backward(&tape.sum, &mut d_sum);
        let mut hidden = tape.up.clone();
        gelu::forward(&mut hidden);
        let mut d_up = tape.up;
        gelu::backward(&mut d_up, &self.down.backward(&hidden, &[], &d_sum));
        let middle = self.attention_norm.forward(&tape.attended);
        let mut d_attended = self.up.backward(&middle, &[], &d_up);
        d_attended.add(&d_sum);

        self.attention_norm.backward(&tape.attended, &mut d_attended);
        let d_mixed = self.output.backward(&tape.mixed, &[], &d_attended);
        let [d_mixed, d_attended] = [d_mixed, d_attended]
            .map(|d| wanted.map(|rows| d.scatter(rows, input.rows)).unwrap_or(d));
        let d_qkv = attention::backward(heads, &tape.qkv, spans, &d_mixed);
        let mut d_input = self.qkv.backward(input, &[], &d_qkv);
        d_input.add(&d_attended);
        d_input
    }
}
