//! Distillation from the base model, which reads each lesson once.
//!
//! Its last outputs are kept, and not its logits, which are about a hundred times as large.

use std::collections::HashMap;

use rayon::prelude::*;

use super::batch::distinct;
use super::cache::{Cache, Key};
use super::decoder::Decoder;
use super::kernels::Matrix;
use super::logits::divergence;
use super::read::{Reader, in_batches};
use super::train::add_batch;
use super::trunk::Trunk;
use crate::{Error, Example, Lesson, OnProgress};

pub struct Teacher<'a> {
    base: &'a Decoder,
    /// A row for each supervised token.
    outputs: HashMap<&'a Example, Vec<f32>>,
}

impl<'a> Teacher<'a> {
    pub fn read(
        base: &'a Decoder,
        steps: &'a [Vec<Lesson>],
        cache: Option<&Cache>,
        progress: OnProgress,
    ) -> Result<Self, Error> {
        let (mut unread, _) = distinct(steps.iter().flatten().map(|lesson| &lesson.teacher));
        let mut outputs = HashMap::new();
        unread.retain(|example| {
            let length = example.targets().count() * base.shape.width;
            let saved = cache.and_then(|cache| cache.get(Key::Teacher(example), length));
            saved.map(|saved| outputs.insert(*example, saved)).is_none()
        });

        let inputs: Vec<&[u32]> = unread.iter().map(|example| example.input()).collect();
        let computed = in_batches(&inputs, progress, |indices| {
            let part: Vec<&Example> = indices.iter().map(|index| unread[*index]).collect();
            let (output, rows) = Reader { model: base, trunk: &Trunk::NONE }.predictions(&part);
            let mut rows = rows.into_iter();
            let keep = |example: &Example| {
                let example_rows: Vec<usize> =
                    rows.by_ref().take(example.targets().count()).collect();
                let values = output.gather(&example_rows).data;
                if let Some(cache) = cache {
                    cache.put(Key::Teacher(example), &values);
                }
                values
            };
            Ok(part.into_iter().map(keep).collect())
        })?;
        outputs.extend(unread.into_iter().zip(computed));
        Ok(Self { base, outputs })
    }

    /// Adds the gradient of the lessons' mean divergence, and returns that loss.
    pub fn add_gradients(&self, student: &mut Decoder, trunk: &Trunk, lessons: &[Lesson]) -> f32 {
        let examples = Vec::from_iter(lessons.iter().map(|lesson| &lesson.student));
        let batches = student.training_batches(&examples).into_iter();
        let parts =
            batches.map(|indices| Vec::from_iter(indices.into_iter().map(|index| &lessons[index])));
        parts.map(|part| self.add_batch(student, trunk, &part, lessons.len())).sum()
    }

    fn add_batch(&self, student: &mut Decoder, trunk: &Trunk, part: &[&Lesson], of: usize) -> f32 {
        let width = self.base.shape.width;
        let (mut outputs, mut weights) = (Vec::new(), Vec::new());
        for lesson in part {
            let tokens = lesson.teacher.targets().count();
            outputs.extend(&self.outputs[&lesson.teacher]);
            weights.extend(std::iter::repeat_n(1.0 / (tokens * of) as f32, tokens));
        }
        let normed = self.base.norm.forward(&Matrix::new(outputs, width));
        let examples: Vec<&Example> = part.iter().map(|lesson| &lesson.student).collect();
        add_batch(student, trunk, &examples, |rows, logits| {
            let (mut taught, _) =
                self.base.head().forward(&Matrix::new(normed.slice(rows.clone()).to_vec(), width));
            let pairs = logits
                .data
                .par_chunks_mut(logits.cols)
                .zip(taught.data.par_chunks_mut(taught.cols));
            pairs
                .zip(&weights[rows])
                .map(|((logits, taught), weight)| weight * divergence(logits, taught, *weight))
                .collect()
        })
    }
}
