//! Rough times for training and evaluating, from the arithmetic that they need.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use datapalate_data::Body;
use datapalate_engine::{Architecture, Arithmetic, EncoderShape, Example, Tuning};
use datapalate_records::Error;
use datapalate_render::Question;
use datapalate_tasks::{Dataset, EngineName, Recipe, Row, Spec, kind_named, model};

/// The time of all but the large products, as a share of theirs in f32.
const OTHER_WORK: f64 = 0.33;
/// The same in an encoder, which is narrower.
const OTHER_WORK_OF_ENCODER: f64 = 0.55;
/// To update all the weights and lay them out again takes as long as training on so many tokens.
const TOKENS_PER_FULL_UPDATE: f64 = 150.0;
/// The share of a trained model's answer that is decoded token by token, having left the gold one.
const OFF_DRAFT: f64 = 0.45;
/// The share of the length limit that an untrained model's answer takes.
const RAMBLING: f64 = 0.55;
/// A multiple-choice item is read once for each option.
const OPTIONS: f64 = 4.0;
const BYTES_PER_TOKEN: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub sequences: usize,
    pub tokens: usize,
    pub supervised: usize,
    /// The tokens that all the sequences open with.
    pub opening: usize,
}

impl Size {
    pub fn of_dataset(dataset: &Dataset) -> Self {
        let (tokens, supervised) = (dataset.tokens(), dataset.supervised_tokens());
        let opening = opening(dataset.examples.iter().flatten());
        Self { sequences: dataset.rows.len(), tokens, supervised, opening }
    }

    /// Of at most so many of its sequences, drawn at random.
    pub fn sampled(self, most: usize) -> Self {
        let sequences = most.min(self.sequences);
        let share = |count: usize| count * sequences / self.sequences.max(1);
        Self { sequences, tokens: share(self.tokens), supervised: share(self.supervised), ..self }
    }

    pub fn of_questions(questions: &[Question]) -> Self {
        let supervised = questions.iter().map(|question| question.answer.len()).sum();
        let prompts: usize = questions.iter().map(|question| question.prompt.len()).sum();
        Self { sequences: questions.len(), tokens: prompts + supervised, supervised, opening: 0 }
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

/// [`Size::opening`].
pub fn opening<'a>(mut examples: impl Iterator<Item = &'a Example>) -> usize {
    let Some(first) = examples.next() else { return 0 };
    let shared = |other: &Example| {
        first.tokens.iter().zip(&other.tokens).take_while(|(a, b)| a == b).count()
    };
    examples.map(shared).min().unwrap_or(0)
}

/// Operations for one token's forward pass through each part of the model.
pub struct Cost {
    trunk: f64,
    trained: f64,
    head: f64,
    /// A forward and backward pass, in forward passes.
    training: f64,
    is_decoder: bool,
    recipe: Recipe,
    readings: f64,
    max_new_tokens: f64,
    /// Absent for the quickest that the recipe allows.
    arithmetic: Option<Arithmetic>,
    flops: OnceLock<f64>,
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
            is_decoder: false,
            recipe: spec.recipe.clone(),
            readings: 1.0,
            max_new_tokens: 0.0,
            arithmetic: None,
            flops: OnceLock::new(),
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
            is_decoder: false,
            recipe: spec.recipe.clone(),
            readings: 1.0,
            max_new_tokens: spec.recipe.decoding.max_new_tokens as f64,
            arithmetic: None,
            flops: OnceLock::new(),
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
            is_decoder: true,
            recipe: spec.recipe.clone(),
            readings: if spec.scoring.metric == Some(datapalate_tasks::Metric::Choice) {
                OPTIONS
            } else {
                1.0
            },
            max_new_tokens: generated as f64,
            arithmetic: None,
            flops: OnceLock::new(),
        })
    }

    pub(crate) fn computing_in(self, arithmetic: Arithmetic) -> Self {
        Self { arithmetic: Some(arithmetic), ..self }
    }

    fn arithmetic(&self) -> Arithmetic {
        self.arithmetic.unwrap_or_else(|| Arithmetic::quickest(self.recipe.precision))
    }

    /// What a trial gets done in a second on this machine.
    fn flops(&self) -> f64 {
        *self.flops.get_or_init(|| {
            let other = if self.is_decoder { OTHER_WORK } else { OTHER_WORK_OF_ENCODER };
            1.0 / (1.0 / self.arithmetic().peak_flops() + other / Arithmetic::F32.peak_flops())
        })
    }

    pub fn training(&self, size: Size) -> f64 {
        let (in_epoch, steps) = self.recipe.steps_of(size.sequences);
        let is_shared = self.is_decoder && self.arithmetic().shares_prefixes();
        let saved = usize::from(is_shared) * size.opening * (size.sequences - in_epoch);
        let is_full = matches!(self.recipe.tuning, Tuning::Full {});
        let epoch = size.tokens.saturating_sub(saved) as f64 * self.trained
            + size.supervised as f64 * self.head
            + f64::from(is_full) * in_epoch as f64 * TOKENS_PER_FULL_UPDATE * self.trained;
        self.trunk(size)
            + steps as f64 / in_epoch.max(1) as f64 * self.training * epoch / self.flops()
    }

    /// One pass through the whole untrained model.
    pub fn forward(&self, tokens: usize) -> f64 {
        tokens as f64 * (self.trunk + self.trained) / self.flops()
    }

    /// Whether any layers are frozen, and so cached.
    pub(crate) fn has_trunk(&self) -> bool {
        self.trunk > 0.0
    }

    /// What a sequence costs only the first time, until the cache has it.
    pub fn trunk(&self, size: Size) -> f64 {
        size.tokens as f64 * self.trunk / self.flops()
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
        self.readings * (first + read / self.flops())
            + decoded * (self.trunk + self.trained + self.head) / self.flops()
    }
}
