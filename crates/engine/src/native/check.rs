//! What a request must satisfy before any arithmetic is done, and a result after it.

use super::config::Architecture;
use crate::{Error, Example, Labelled, Lesson, Objective};

/// What a model can read.
pub struct Limits {
    pub vocabulary: usize,
    pub positions: usize,
}

impl Limits {
    pub fn check(&self, tokens: &[u32]) -> Result<(), Error> {
        let Self { vocabulary, positions } = *self;
        let fault = match tokens.iter().find(|token| **token as usize >= vocabulary) {
            _ if tokens.is_empty() => "a text has no token".into(),
            _ if tokens.len() > positions => format!(
                "a sequence has {} tokens, but the model takes {positions}. Lower the recipe's \
                 max_tokens",
                tokens.len()
            ),
            Some(token) => format!(
                "token {token} is outside the model's vocabulary of {vocabulary}: its tokenizer \
                 does not match it"
            ),
            None => return Ok(()),
        };
        Err(Error::Invalid(fault))
    }
}

/// The examples that a decoder in training will read, once all of `objective` has been checked.
pub fn students<'a>(
    shape: &Architecture,
    objective: &'a Objective,
) -> Result<Vec<&'a Example>, Error> {
    let examples: Vec<&Example> = match objective {
        Objective::CrossEntropy(steps) => rows(steps)?.collect(),
        Objective::Distillation(steps) => {
            rows(steps)?.try_for_each(|lesson| check_lesson(shape, lesson))?;
            rows(steps)?.map(|lesson| &lesson.student).collect()
        }
        Objective::Contrastive(_) | Objective::Classification { .. } => Vec::new(),
    };
    examples.iter().try_for_each(|example| check_example(shape, example))?;
    Ok(examples)
}

/// The rows of all steps, none of which may be empty.
pub fn rows<Row>(steps: &[Vec<Row>]) -> Result<impl Iterator<Item = &Row>, Error> {
    if steps.iter().any(Vec::is_empty) {
        return Err(Error::Invalid("a training step has no example".into()));
    }
    Ok(steps.iter().flatten())
}

/// Without `limits`, the model is left to check its own.
pub fn check_labelled(
    steps: &[Vec<Labelled>],
    classes: usize,
    limits: Option<&Limits>,
) -> Result<(), Error> {
    rows(steps)?.try_for_each(|Labelled { tokens, class }| {
        if *class >= classes || tokens.is_empty() {
            return Err(Error::Invalid(
                "a labelled text needs a token, and one of the classes".into(),
            ));
        }
        limits.map_or(Ok(()), |limits| limits.check(tokens))
    })
}

pub fn check_example(shape: &Architecture, example: &Example) -> Result<(), Error> {
    check_mask(example).and_then(|()| shape.limits().check(&example.tokens))
}

pub fn check_mask(example: &Example) -> Result<(), Error> {
    if example.tokens.len() != example.supervised.len() || example.targets().next().is_none() {
        return Err(Error::Invalid("an example needs a full mask and a supervised token".into()));
    }
    Ok(())
}

fn check_lesson(shape: &Architecture, Lesson { teacher, student }: &Lesson) -> Result<(), Error> {
    let token = |(_, token)| token;
    if !teacher.targets().map(token).eq(student.targets().map(token)) {
        return Err(Error::Invalid(
            "a lesson's teacher and student must have the same supervised tokens".into(),
        ));
    }
    check_example(shape, teacher)
}

pub fn check_finite(values: &[f32]) -> Result<(), Error> {
    values.iter().all(|value| value.is_finite()).then_some(()).ok_or(Error::NotFinite)
}
