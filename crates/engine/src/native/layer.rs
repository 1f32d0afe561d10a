//! One decoder layer: attention and an MLP, each behind a norm and added to the residual stream.

use std::ops::Range;

use super::attention::{self, Past};
use super::batch::Batch;
use super::config::Architecture;
use super::kernels::{Matrix, Products};
use super::linear::Linear;
use super::norm::Norm;
use super::parameter::Parameter;
use super::swiglu;
use super::weights::Weights;
use crate::{Error, Module};

#[derive(Clone)]
pub struct Layer {
    attention_norm: Norm,
    qkv: Linear,
    /// Each with the columns of `qkv` that it normalises.
    head_norms: Vec<(Norm, Range<usize>)>,
    output: Linear,
    mlp_norm: Norm,
    gate_up: Linear,
    down: Linear,
}

/// What the backward pass needs from the forward pass, in the order that it was computed. The
/// outputs of the norms and the activation are quick to compute again, and would add a half.
#[derive(Clone, Default)]
pub struct Tape {
    input: Matrix,
    /// Only where there are head norms.
    projected: Matrix,
    qkv: Matrix,
    mixed: Matrix,
    middle: Matrix,
    gate_up: Matrix,
    /// The adapters' low-rank activations, for each projection.
    lows: [Vec<Matrix>; 4],
}

impl Layer {
    pub fn load(
        weights: &Weights,
        shape: &Architecture,
        index: usize,
        products: Products,
    ) -> Result<Self, Error> {
        let linear = |modules: &[(Module, usize)], inputs| {
            let named = modules.iter().map(|(module, outputs)| {
                let (block, name) = module.path();
                (format!("model.layers.{index}.{block}.{name}"), *outputs)
            });
            Linear::load(weights, named.collect(), inputs)
                .map(|linear| linear.with_products(products))
        };
        let norm = |name: &str, width| {
            Norm::load(weights, &format!("model.layers.{index}.{name}"), width, shape.norm_epsilon)
        };
        let (width, mlp) = (shape.width, shape.mlp_width);
        let (q, kv) = (shape.q_width(), shape.kv_width());
        let mut head_norms = Vec::new();
        if shape.head_norms {
            head_norms.push((norm("self_attn.q_norm", shape.head_width)?, 0..q));
            head_norms.push((norm("self_attn.k_norm", shape.head_width)?, q..q + kv));
        }
        Ok(Self {
            attention_norm: norm("input_layernorm", width)?,
            qkv: linear(&[(Module::Q, q), (Module::K, kv), (Module::V, kv)], width)?,
            head_norms,
            output: linear(&[(Module::O, width)], q)?,
            mlp_norm: norm("post_attention_layernorm", width)?,
            gate_up: linear(&[(Module::Gate, mlp), (Module::Up, mlp)], width)?,
            down: linear(&[(Module::Down, width)], mlp)?,
        })
    }

    pub fn projections(&mut self) -> [&mut Linear; 4] {
        [&mut self.qkv, &mut self.output, &mut self.gate_up, &mut self.down]
    }

    pub fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let projections = [&mut self.qkv, &mut self.output, &mut self.gate_up, &mut self.down];
        let head_norms = self.head_norms.iter_mut().map(|(norm, _)| norm);
        let norms = [&mut self.attention_norm, &mut self.mlp_norm].into_iter().chain(head_norms);
        projections.into_iter().flat_map(Linear::parameters).chain(norms.map(|norm| &mut norm.gain))
    }

    /// With `wanted`, only those rows go on past attention: in the last layer no other is read.
    pub fn forward(
        &self,
        shape: &Architecture,
        input: Matrix,
        batch: &Batch,
        pasts: &mut [&mut Past],
        wanted: Option<&[usize]>,
    ) -> (Matrix, Tape) {
        let (mut qkv, qkv_lows) = self.qkv.forward(&self.attention_norm.forward(&input));
        let projected = if self.head_norms.is_empty() { Matrix::default() } else { qkv.clone() };
        for (norm, columns) in &self.head_norms {
            norm.forward_columns(&projected, columns.clone(), &mut qkv);
        }
        batch.rotate(&mut qkv, shape.q_width() + shape.kv_width(), 1.0);
        let mut mixed = attention::forward(shape, &qkv, batch, pasts);
        let residual = wanted.map(|rows| {
            mixed = mixed.gather(rows);
            input.gather(rows)
        });
        let (mut middle, output_lows) = self.output.forward(&mixed);
        middle.add(residual.as_ref().unwrap_or(&input));

        let (gate_up, gate_up_lows) = self.gate_up.forward(&self.mlp_norm.forward(&middle));
        let (mut output, down_lows) = self.down.forward(&swiglu::forward(&gate_up));
        output.add(&middle);

        let lows = [qkv_lows, output_lows, gate_up_lows, down_lows];
        (output, Tape { input, projected, qkv, mixed, middle, gate_up, lows })
    }

    /// Adds to the gradients. Returns that of the input, if something below is trained.
    pub fn backward(
        &mut self,
        shape: &Architecture,
        tape: &mut Tape,
        batch: &Batch,
        wanted: Option<&[usize]>,
        d_output: &Matrix,
        trained_below: bool,
    ) -> Option<Matrix> {
        let [qkv_lows, output_lows, gate_up_lows, down_lows] = &tape.lows;
        let hidden = swiglu::forward(&tape.gate_up);
        let d_hidden = self.down.backward(&hidden, down_lows, d_output);
        let d_gate_up = &mut tape.gate_up;
        swiglu::backward(d_gate_up, hidden, &d_hidden);
        let normed_middle = self.mlp_norm.forward(&tape.middle);
        let mut d_middle = self.gate_up.backward(&normed_middle, gate_up_lows, d_gate_up);
        self.mlp_norm.backward(&tape.middle, &mut d_middle);
        d_middle.add(d_output);

        let mut d_mixed = self.output.backward(&tape.mixed, output_lows, &d_middle);
        if let Some(rows) = wanted {
            d_mixed = d_mixed.scatter(rows, tape.input.rows);
            d_middle = d_middle.scatter(rows, tape.input.rows);
        }
        let mut d_qkv = attention::backward(shape, &tape.qkv, batch, &d_mixed);
        batch.rotate(&mut d_qkv, shape.q_width() + shape.kv_width(), -1.0);
        for (norm, columns) in &mut self.head_norms {
            norm.backward_columns(&tape.projected, columns.clone(), &mut d_qkv);
        }
        let normed_input = self.attention_norm.forward(&tape.input);
        if !trained_below {
            self.qkv.add_gradients(&normed_input, qkv_lows, &d_qkv, None);
            return None;
        }
        let mut d_input = self.qkv.backward(&normed_input, qkv_lows, &d_qkv);
        self.attention_norm.backward(&tape.input, &mut d_input);
        d_input.add(&d_middle);
        Some(d_input)
    }
}
