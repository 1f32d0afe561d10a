//! A whole decoder: embedding, layers, final norm and vocabulary head.
//!
//! Cloning one is cheap while its projections are frozen, since those are shared.

use std::ops::Range;
use std::path::Path;

use super::arithmetic::Arithmetic;
use super::attention::Past;
use super::batch::{Batch, by_prefix, by_tokens};
use super::config::Architecture;
use super::kernels::{Matrix, in_pool, parts};
use super::layer::{Layer, Tape};
use super::linear::Linear;
use super::lora::Start;
use super::norm::Norm;
use super::parameter::{Parameter, Trainable};
use super::weights::Weights;
use crate::{Error, Example, Lora};

/// Bounds the logits that are in memory at once.
pub const ROWS_PER_HEAD_PASS: usize = 256;

/// A sequence's KV cache: its past in each layer.
pub type Memory = Vec<Past>;

#[derive(Clone)]
pub struct Decoder {
    pub shape: Architecture,
    pub arithmetic: Arithmetic,
    pub embedding: Linear,
    pub layers: Vec<Layer>,
    pub norm: Norm,
    /// Absent where the embedding serves as the head.
    untied_head: Option<Linear>,
    /// Each layer's latest. They are replaced one by one: freed together, their memory would go
    /// back to the system, which takes a fifth of a step to hand it out again.
    pub tapes: Vec<Tape>,
}

impl Decoder {
    pub fn load(folder: &Path, arithmetic: Arithmetic) -> Result<Self, Error> {
        let shape = Architecture::read(&folder.join("config.json"))?;
        let weights = Weights::of_model(folder)?;
        let table = |name: &str| {
            Linear::load(&weights, vec![(name.into(), shape.vocabulary)], shape.width)
                .map(|table| table.with_products(arithmetic.products))
        };
        Ok(Self {
            embedding: table("model.embed_tokens")?,
            layers: (0..shape.layers)
                .map(|index| Layer::load(&weights, &shape, index, arithmetic.products))
                .collect::<Result<_, _>>()?,
            norm: Norm::load(&weights, "model.norm", shape.width, shape.norm_epsilon)?,
            untied_head: (!shape.tied_head).then(|| table("lm_head")).transpose()?,
            tapes: vec![Tape::default(); shape.layers],
            shape,
            arithmetic,
        })
    }

    pub fn adapt(&mut self, lora: &Lora, mut start: Start) -> Result<(), Error> {
        for index in lora.layers.among(self.shape.layers)? {
            for projection in self.layers[index].projections() {
                projection.adapt(lora, &mut start)?;
            }
        }
        Ok(())
    }

    pub fn merge(&mut self) {
        self.layers.iter_mut().flat_map(Layer::projections).for_each(Linear::merge);
    }

    pub fn unfreeze(&mut self) {
        let tables = [&mut self.embedding].into_iter().chain(&mut self.untied_head);
        tables
            .chain(self.layers.iter_mut().flat_map(Layer::projections))
            .for_each(Linear::unfreeze);
        self.parameters().filter(|frozen| frozen.gradient.is_none()).for_each(Parameter::unfreeze);
    }

    fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let tables = [&mut self.embedding].into_iter().chain(&mut self.untied_head);
        let layers = self.layers.iter_mut().flat_map(Layer::parameters);
        tables.flat_map(Linear::parameters).chain(layers).chain([&mut self.norm.gain])
    }

    /// For a classifier, which has a head of its own.
    pub fn drop_head(&mut self) {
        self.untied_head = None;
    }

    pub fn head(&self) -> &Linear {
        self.untied_head.as_ref().unwrap_or(&self.embedding)
    }

    pub fn head_mut(&mut self) -> &mut Linear {
        self.untied_head.as_mut().unwrap_or(&mut self.embedding)
    }

    /// A step's examples as the indices of each batch.
    pub fn training_batches(&self, examples: &[&Example]) -> Vec<Vec<usize>> {
        if self.arithmetic.shares_prefixes {
            return by_prefix(&Vec::from_iter(examples.iter().map(|example| example.input())));
        }
        let all = Vec::from_iter(0..examples.len());
        by_tokens(&all, |index| examples[*index].tokens.len()).map(<[_]>::to_vec).collect()
    }

    pub fn training_batch(&self, sequences: &[&[u32]]) -> Batch {
        match self.arithmetic.shares_prefixes {
            true => Batch::sharing(&self.shape, sequences),
            false => Batch::new(&self.shape, sequences.iter().map(|tokens| 0..tokens.len())),
        }
    }

    pub fn empty_memory(&self) -> Memory {
        vec![Past::default(); self.shape.layers]
    }

    /// Runs a range of layers. The model's last layer returns only the rows in `pass.wanted`.
    pub fn forward(&self, layers: Range<usize>, mut x: Matrix, mut pass: Pass) -> Matrix {
        for index in layers {
            let mut forgotten = Vec::new();
            let mut pasts: Vec<&mut Past> = match &mut pass.memories {
                Some(memories) => memories.iter_mut().map(|memory| &mut memory[index]).collect(),
                None => {
                    forgotten.resize(pass.batch.spans.len(), Past::default());
                    forgotten.iter_mut().collect()
                }
            };
            let wanted = pass.wanted.filter(|_| index + 1 == self.layers.len());
            let layer = &self.layers[index];
            let tape;
            (x, tape) = in_pool(|| layer.forward(&self.shape, x, pass.batch, &mut pasts, wanted));
            if let Some(tapes) = &mut pass.tapes {
                tapes[index] = tape;
            }
        }
        x
    }

    /// Calls `read` with each run of the last layer's output rows and their logits.
    pub fn for_logits(
        &self,
        output: &Matrix,
        mut read: impl FnMut(Range<usize>, &mut Matrix) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let normed = self.norm.forward(output);
        for rows in head_passes(normed.rows) {
            let part = Matrix::new(normed.slice(rows.clone()).to_vec(), normed.cols);
            read(rows, &mut self.head().forward(&part).0)?;
        }
        Ok(())
    }
}

impl Trainable for Decoder {
    fn trained_parameters(&mut self) -> Vec<&mut Parameter> {
        self.parameters().filter(|parameter| parameter.gradient.is_some()).collect()
    }
}

/// Splits rows evenly, since a short last pass would read the whole head for little work.
pub fn head_passes(rows: usize) -> impl Iterator<Item = Range<usize>> {
    parts(rows, rows.div_ceil(ROWS_PER_HEAD_PASS))
}

/// What a forward pass works on, and what it keeps.
pub struct Pass<'a> {
    pub batch: &'a Batch,
    pub wanted: Option<&'a [usize]>,
    /// One for each sequence, where its keys and values are needed later.
    pub memories: Option<Vec<&'a mut Memory>>,
    pub tapes: Option<&'a mut [Tape]>,
}

impl<'a> Pass<'a> {
    pub fn over(batch: &'a Batch) -> Self {
        Self { batch, wanted: None, memories: None, tapes: None }
    }
}
