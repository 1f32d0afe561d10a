//! Rough times for training and evaluating, from the arithmetic that they need.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use datapalate_data::Body;
use datapalate_engine::{Architecture, EncoderShape, Tuning};
use datapalate_records::Error;
use datapalate_render::Question;
use datapalate_tasks::{Dataset, EngineName, Recipe, Row, Spec, kind_named, model};

/// The share of this machine's peak that a trial reaches.
const EFFICIENCY: f64 = 0.78;
/// The share of a trained model's answer that is decoded token by token, having left the gold one.
const OFF_DRAFT: f64 = 0.45;
/// The share of the length limit that an untrained model's answer takes.
const RAMBLING: f64 = 0.55;
/// A multiple-choice item is read once for each option.
const OPTIONS: f64 = 4.0;
const BYTES_PER_TOKEN: usize = 4;

static FLOPS: LazyLock<f64> = LazyLock::new(|| EFFICIENCY * datapalate_engine::peak_flops());

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub sequences: usize,
    pub tokens: usize,
    pub supervised: usize,
}

impl Size {
    pub fn of_dataset(dataset: &Dataset) -> Self {
        let (tokens, supervised) = (dataset.tokens(), dataset.supervised_tokens());
        Self { sequences: dataset.rows.len(), tokens, supervised }
    }

    pub fn of_questions(questions: &[Question]) -> Self {
        let supervised = questions.iter().map(|question| question.answer.len()).sum();
        let prompts: usize = questions.iter().map(|question| question.prompt.len()).sum();
        Self { sequences: questions.len(), tokens: prompts + supervised, supervised }
    }

    /// About how many tokens the documents have that these queries search.
    pub fn of_documents(queries: &[Row], documents: &[Row]) -> usize {
        let sets: BTreeSet<&String> = queries.iter().map(|query| &query.category).collect();
        let bytes = |row: &Row| match &row.body {
            Body::Document(passage) if sets.contains(&row.category) => {
                passage.title.len() + passage.text.len()
            }
            _ => 0,
        };
        documents.iter().map(bytes).sum::<usize>() / BYTES_PER_TOKEN
    }
}

/// Operations for one token's forward pass through each part of the model.
pub struct Cost {
    trunk: f64,
    trained: f64,
    head: f64,
    /// A forward and backward pass, in forward passes.
    training: f64,
    recipe: Recipe,
    readings: f64,
    max_new_tokens: f64,
}

impl Cost {
    /// Reads `config.json` alone, so that an unsupported model is refused before its weights come.
    pub fn of(spec: &Spec) -> Result<Self, Error> {
        let config = model::config(&spec.recipe)?;
        if spec.recipe.engine == EngineName::Torch {
            return Ok(Self::nominal(spec));
        }
        if !model::is_encoder(spec.kind()?.info(), &spec.recipe) {
            return Self::of_decoder(&Architecture::read(&config)?, spec);
        }
        let shape = EncoderShape::read(&config)?;
        Ok(Self {
            trunk: 0.0,
            trained: 2.0 * (shape.layers * shape.layer_weights) as f64,
            head: 0.0,
            training: 3.3,
            recipe: spec.recipe.clone(),
            readings: 1.0,
            max_new_tokens: 0.0,
        })
    }

    /// Neither the model nor its device is known here. These only weigh steps against one another,
    /// and the pace so far turns them into time.
    fn nominal(spec: &Spec) -> Self {
        Self {
            trunk: 0.0,
            trained: 1e8,
            head: 1e7,
            training: 3.0,
            recipe: spec.recipe.clone(),
            readings: 1.0,
            max_new_tokens: spec.recipe.decoding.max_new_tokens as f64,
        }
    }

    fn of_decoder(shape: &Architecture, spec: &Spec) -> Result<Self, Error> {
        let (frozen, training) = match &spec.recipe.tuning {
            Tuning::Lora(lora) => {
                (lora.layers.among(shape.layers)?.first().copied().unwrap_or(0), 2.1)
            }
            Tuning::Full {} => (0, 3.3),
        };
        let layer = 2.0 * shape.layer_weights() as f64;
        let kind = kind_named(&spec.kind)?.info();
        let generated =
            if kind.generates(&spec.scoring) { spec.recipe.decoding.max_new_tokens } else { 0 };
        Ok(Self {
            trunk: layer * frozen as f64,
            trained: layer * (shape.layers - frozen) as f64,
            head: if kind.only_reads() {
                0.0
            } else {
                2.0 * (shape.vocabulary * shape.width) as f64
            },
            training,
            recipe: spec.recipe.clone(),
            readings: if spec.scoring.metric == Some(datapalate_tasks::Metric::Choice) {
                OPTIONS
            } else {
                1.0
            },
            max_new_tokens: generated as f64,
        })
    }

    pub fn training(&self, size: Size) -> f64 {
        let epoch = size.tokens as f64 * self.trained + size.supervised as f64 * self.head;
        let (in_epoch, steps) = self.recipe.steps_of(size.sequences);
        self.trunk(size) + steps as f64 / in_epoch.max(1) as f64 * self.training * epoch / *FLOPS
    }

    /// One pass through the whole untrained model.
    pub fn forward(&self, tokens: usize) -> f64 {
        tokens as f64 * (self.trunk + self.trained) / *FLOPS
    }

    /// What a sequence costs only the first time, until the cache has it.
    pub fn trunk(&self, size: Size) -> f64 {
        size.tokens as f64 * self.trunk / *FLOPS
    }

    pub fn evaluation(&self, size: Size, is_trained: bool, is_first: bool) -> f64 {
        let read = size.tokens as f64 * self.trained + size.supervised as f64 * self.head;
        let limit = size.sequences as f64 * self.max_new_tokens;
        let decoded = if is_trained {
            OFF_DRAFT * limit.min(size.supervised as f64)
        } else {
            RAMBLING * limit
        };
        let first = if is_first { self.trunk(size) } else { 0.0 };
        self.readings * (first + read / *FLOPS)
            + decoded * (self.trunk + self.trained + self.head) / *FLOPS
    }
}
