//! A whole encoder: embeddings, layers and pooling, over texts packed without padding.

use std::ops::Range;
use std::path::Path;

use super::config::Config;
use super::layer::{self, Layer};
use super::norm::LayerNorm;
use super::pooling::Pooling;
use crate::Error;
use crate::native::kernels::{Matrix, Products, dot, mean_direction};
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
    /// Only a classifier uses it, but transformers warns of a checkpoint without it.
    pooler: Vec<NamedTensor>,
}

/// Texts packed end to end.
pub struct Input {
    spans: Vec<Range<usize>>,
    /// Each row's place in each of the tables.
    ids: [Vec<u32>; 3],
    /// The rows whose final states are wanted, if not all are.
    wanted: Option<Vec<usize>>,
}

/// What the layers' backward pass needs from their forward pass.
pub struct LayersTape {
    embedded: Matrix,
    layers: Vec<layer::Tape>,
}

/// The same, with the pooling.
pub struct Tape {
    states: LayersTape,
    /// Each text's vector, and its length before it was scaled to 1.
    pooled: Vec<(Vec<f32>, f32)>,
}

impl Bert {
    pub fn load(folder: &Path, pooling: Pooling, products: Products) -> Result<Self, Error> {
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
                .map(|index| Layer::load(&weights, &config, index, products))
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

    /// The last layer's output, and if `taped`, what the backward pass needs.
    pub fn states(&self, input: &Input, taped: bool) -> (Matrix, Option<LayersTape>) {
        let mut embedded = self.tables[0].look_up(&input.ids[0]);
        for (table, ids) in self.tables.iter().zip(&input.ids).skip(1) {
            embedded.add(&table.look_up(ids));
        }
        let (mut x, mut layers) = (self.norm.forward(&embedded), Vec::new());
        for (index, layer) in self.layers.iter().enumerate() {
            let tape;
            let wanted = input.wanted.as_deref().filter(|_| index + 1 == self.layers.len());
            (x, tape) = layer.forward(self.config.heads, &x, &input.spans, wanted, taped);
            layers.extend(tape);
        }
        (x, taped.then_some(LayersTape { embedded, layers }))
    }

    /// Adds to the gradients, given that of the states.
    pub fn states_backward(&mut self, input: &Input, mut tape: LayersTape, mut d: Matrix) {
        let (heads, mut wanted) = (self.config.heads, input.wanted.as_deref());
        while let Some(layer_tape) = tape.layers.pop() {
            let index = tape.layers.len();
            let x = match tape.layers.last() {
                Some(below) => self.layers[index - 1].output_of(below),
                None => self.norm.forward(&tape.embedded),
            };
            d = self.layers[index].backward(heads, &x, layer_tape, &input.spans, wanted.take(), d);
        }
        self.norm.backward(&tape.embedded, &mut d);
        for (table, ids) in self.tables.iter_mut().zip(&input.ids) {
            table.look_up_backward(ids, &d);
        }
    }

    /// Each text's vector, and if `taped`, what the backward pass needs.
    pub fn forward(&self, texts: &[&[u32]], taped: bool) -> (Vec<Vec<f32>>, Option<Tape>) {
        let input = Input::of(texts);
        let (x, states) = self.states(&input, taped);
        let pool = |span| mean_direction(&x, self.pooling.rows(span));
        let pooled = Vec::from_iter(input.spans.into_iter().map(pool));
        let vectors = pooled.iter().map(|(vector, _)| vector.clone()).collect();
        (vectors, states.map(|states| Tape { states, pooled }))
    }

    /// Adds to the gradients, given those of the texts' vectors, end to end.
    pub fn backward(&mut self, texts: &[&[u32]], tape: Tape, d_vectors: &[f32]) {
        let (input, width) = (Input::of(texts), self.config.width);
        let mut d = Matrix::zeros(tape.states.embedded.rows, width);
        let pooled = tape.pooled.iter().zip(d_vectors.chunks(width));
        for (span, ((vector, length), d_vector)) in input.spans.iter().zip(pooled) {
            let along = dot(vector, d_vector);
            let across = d_vector.iter().zip(vector).map(|(d, v)| (d - along * v) / length);
            let d_sum: Vec<f32> = across.collect();
            self.pooling.rows(span.clone()).for_each(|row| d.row_mut(row).copy_from_slice(&d_sum));
        }
        self.states_backward(&input, tape.states, d);
    }
}

impl Trainable for Bert {
    fn trained_parameters(&mut self) -> Vec<&mut Parameter> {
        self.parameters().filter(|parameter| parameter.gradient.is_some()).collect()
    }
}

impl Input {
    /// Single texts, which are all in segment 0.
    fn of(texts: &[&[u32]]) -> Self {
        let next = |end: &mut usize, text: &&[u32]| {
            *end += text.len();
            Some(*end - text.len()..*end)
        };
        let positions: Vec<u32> = texts.iter().flat_map(|text| 0..text.len() as u32).collect();
        let segments = vec![0; positions.len()];
        let spans = texts.iter().scan(0, next).collect();
        Self { spans, ids: [texts.concat(), positions, segments], wanted: None }
    }

    /// Texts or pairs, as in [`crate::Labelled`], of which only the first token's state is wanted.
    pub fn to_classify(texts: &[&[u32]], config: &Config) -> Self {
        let mut input = Self::of(texts);
        for (text, span) in texts.iter().zip(&input.spans).filter(|_| config.segments > 1) {
            let first = text.iter().take_while(|token| Some(*token) != text.last()).count();
            input.ids[2][span.start + first + 1..span.end].fill(1);
        }
        Self { wanted: Some(input.spans.iter().map(|span| span.start).collect()), ..input }
    }
}

/// Models saved with a head have a prefix, and the oldest have other words for a norm's weights.
pub fn current_name(name: &str) -> String {
    let name = name.strip_prefix("bert.").unwrap_or(name);
    name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
}
