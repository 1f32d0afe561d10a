//! Where a classifier's training starts: its model, and the first values of its head.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::worker::TEXTS_AT_ONCE;
use crate::native::check::check_labelled;
use crate::native::parameter::NamedTensor;
use crate::native::probe::Probe;
use crate::native::{is_encoder, write_untrained};
use crate::{Error, Labelled};

/// What the head of an untrained classifier is given.
#[derive(Deserialize)]
pub struct States {
    states: Vec<Vec<f32>>,
    has_bias: bool,
}

/// The folder to load. A BERT is laid out in `scratch` as the native engine does it.
pub fn untrained(base: &Path, classes: &[String], scratch: &Path) -> Result<PathBuf, Error> {
    if !is_encoder(base)? {
        return Ok(base.to_owned());
    }
    write_untrained(base, classes, scratch).map(|()| scratch.to_owned())
}

/// The head's `weight`, and its `bias` if it has one. `ask` puts a request to the untrained model.
pub fn first_head(
    steps: &[Vec<Labelled>],
    classes: usize,
    mut ask: impl FnMut(&Value) -> Result<States, Error>,
) -> Result<Vec<NamedTensor>, Error> {
    check_labelled(steps, classes, None)?;
    let (probe, mut states, mut has_bias) = (Probe::of(steps, classes), Vec::new(), false);
    for texts in probe.texts().chunks(TEXTS_AT_ONCE) {
        let found = ask(&json!({"op": "head_inputs", "texts": texts}))?;
        states.extend(found.states);
        has_bias = found.has_bias;
    }
    let (weight, bias) = probe.fit(&states, has_bias)?;
    let tensor = |name: &str, shape, values| NamedTensor { name: name.into(), shape, values };
    let bias = bias.map(|values| tensor("bias", vec![classes], values));
    Ok([tensor("weight", vec![classes, weight.cols], weight.data)]
        .into_iter()
        .chain(bias)
        .collect())
}
