//! A whole encoder: embeddings, layers and pooling, over texts packed without padding.

use std::ops::Range;
use std::path::Path;

use super::config::Config;
use super::layer::{self, Layer};
use super::norm::LayerNorm;
use super::pooling::Pooling;
use crate::Error;
use crate::native::kernels::{Matrix, dot, mean_direction};
use crate::native::linear::Linear;
use crate::native::parameter::{NamedTensor, Parameter, Trainable};
use crate::native::weights::Weights;

#[derive(Clone)]
pub struct Bert {
    pub config: Config,
    pub pooling: Pooling,
    /// The embeddings of tokens, positions and segments.
    tables: [Linear; 3],
    norm: LayerNorm,
    layers: Vec<Layer>,
    /// Never used, but transformers warns of a checkpoint without it.
    pooler: Vec<NamedTensor>,
}

/// What the backward pass needs from the forward pass.
pub struct Tape {
    embedded: Matrix,
    layers: Vec<layer::Tape>,
    /// Each text's vector, and its length before it was scaled to 1.
    pooled: Vec<(Vec<f32>, f32)>,
}

impl Bert {
    pub fn load(folder: &Path, pooling: Pooling) -> Result<Self, Error> {
        let config = Config::read(&folder.join("config.json"))?;
        let weights = Weights::of_model(folder)?.renamed(current_name);
        let table = |name: &str, rows| {
            let name = format!("embeddings.{name}_embeddings");
            Linear::load(&weights, vec![(name, rows)], config.width)
        };
        let pooler = [("weight", vec![config.width; 2]), ("bias", vec![config.width])];
        let pooler = pooler.into_iter().filter_map(|(part, shape)| {
            let name = format!("pooler.dense.{part}");
            Some(NamedTensor { values: weights.values(&name, &shape).ok()?, name, shape })
        });
        Ok(Self {
            tables: [
                table("word", config.vocabulary)?,
                table("position", config.max_positions)?,
                table("token_type", config.segments)?,
            ],
            norm: LayerNorm::load(&weights, "embeddings", &config)?,
            layers: (0..config.layers)
                .map(|index| Layer::load(&weights, &config, index))
                .collect::<Result<_, _>>()?,
            pooler: pooler.collect(),
            pooling,
            config,
        })
    }

    pub fn unfreeze(&mut self) {
        let projections = self.layers.iter_mut().flat_map(Layer::projections);
        self.tables.iter_mut().chain(projections).for_each(Linear::unfreeze);
        self.parameters().filter(|frozen| frozen.gradient.is_none()).for_each(Parameter::unfreeze);
    }

    fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let tables = self.tables.iter_mut().flat_map(Linear::parameters);
        let layers = self.layers.iter_mut().flat_map(Layer::parameters);
        tables.chain(self.norm.parameters()).chain(layers)
    }

    /// All that a trained model's checkpoint holds.
    pub fn tensors(&mut self) -> Vec<NamedTensor> {
        self.trained_tensors().into_iter().chain(self.pooler.clone()).collect()
    }

    /// The size of a [`Tape`], for each token.
    pub fn tape_bytes(&self) -> usize {
        let Config { width, mlp_width, layers, .. } = self.config;
        size_of::<f32>() * (width + layers * (6 * width + mlp_width))
    }

    /// Each text's vector, and if `taped`, what the backward pass needs.
    pub fn forward(&self, texts: &[&[u32]], taped: bool) -> (Vec<Vec<f32>>, Option<Tape>) {
        let (spans, [tokens, others @ ..]) = (spans(texts), ids(texts));
        let mut embedded = self.tables[0].look_up(&tokens);
        for (table, ids) in self.tables[1..].iter().zip(others) {
            embedded.add(&table.look_up(&ids));
        }
        let (mut x, mut layers) = (self.norm.forward(&embedded), Vec::new());
        for layer in &self.layers {
            let tape;
            (x, tape) = layer.forward(self.config.heads, &x, &spans, taped);
            layers.extend(tape);
        }
        let pooled: Vec<_> =
            spans.into_iter().map(|span| mean_direction(&x, self.pooling.rows(span))).collect();
        let vectors = pooled.iter().map(|(vector, _)| vector.clone()).collect();
        (vectors, taped.then_some(Tape { embedded, layers, pooled }))
    }

    /// Adds to the gradients, given those of the texts' vectors, end to end.
    pub fn backward(&mut self, texts: &[&[u32]], mut tape: Tape, d_vectors: &[f32]) {
        let (spans, width) = (spans(texts), self.config.width);
        let mut d = Matrix::zeros(tape.embedded.rows, width);
        let pooled = tape.pooled.iter().zip(d_vectors.chunks(width));
        for (span, ((vector, length), d_vector)) in spans.iter().zip(pooled) {
            let along = dot(vector, d_vector);
            let across = d_vector.iter().zip(vector).map(|(d, v)| (d - along * v) / length);
            let d_sum: Vec<f32> = across.collect();
            self.pooling.rows(span.clone()).for_each(|row| d.row_mut(row).copy_from_slice(&d_sum));
        }
        while let Some(layer_tape) = tape.layers.pop() {
            let index = tape.layers.len();
            let input = match tape.layers.last() {
                Some(below) => self.layers[index - 1].output_of(below),
                None => self.norm.forward(&tape.embedded),
            };
            d = self.layers[index].backward(self.config.heads, &input, layer_tape, &spans, d);
        }
        self.norm.backward(&tape.embedded, &mut d);
        for (table, ids) in self.tables.iter_mut().zip(ids(texts)) {
            table.look_up_backward(&ids, &d);
        }
    }
}

impl Trainable for Bert {
    fn trained_parameters(&mut self) -> Vec<&mut Parameter> {
        self.parameters().filter(|parameter| parameter.gradient.is_some()).collect()
    }
}

/// Each text's rows.
fn spans(texts: &[&[u32]]) -> Vec<Range<usize>> {
    let next = |end: &mut usize, text: &&[u32]| {
        *end += text.len();
        Some(*end - text.len()..*end)
    };
    texts.iter().scan(0, next).collect()
}

/// Each row's place in each of the tables. A single text is all in segment 0.
fn ids(texts: &[&[u32]]) -> [Vec<u32>; 3] {
    let positions: Vec<u32> = texts.iter().flat_map(|text| 0..text.len() as u32).collect();
    let segments = vec![0; positions.len()];
    [texts.concat(), positions, segments]
}

/// Models saved with a head have a prefix, and the oldest have other words for a norm's weights.
fn current_name(name: &str) -> String {
    let name = name.strip_prefix("bert.").unwrap_or(name);
    name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
}
