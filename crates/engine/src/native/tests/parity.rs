//! Logits, loss, every gradient, ten optimiser steps and greedy output agree with PyTorch.

use std::collections::BTreeSet;

use super::super::batch::Batch;
use super::super::checkpoint::ADAPTER_FILE;
use super::super::decoder::Pass;
use super::super::train::add_gradients;
use super::super::weights::{MODEL_FILE, Weights};
use super::{FAMILIES, fixture, set_up, steps};
use crate::{Decoding, Engine, Request};

const TOLERANCE: f32 = 1e-4;

struct Expected {
    case: String,
    weights: Weights,
    bytes: Vec<u8>,
}

impl Expected {
    /// The worst difference is measured against the tensor's largest value.
    fn agrees(&self, name: &str, shape: &[usize], found: &[f32]) {
        let expected = self.weights.values(name, shape).unwrap();
        assert_eq!(found.len(), expected.len());
        assert!(found.iter().all(|value| value.is_finite()));
        let largest = expected.iter().map(|value| value.abs()).fold(0.0, f32::max);
        let worst = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        assert!(worst <= TOLERANCE * largest, "{} {name}: off by {worst} of {largest}", self.case);
    }

    fn shapes(&self, prefix: &str) -> BTreeSet<(String, Vec<usize>)> {
        let file = safetensors::SafeTensors::deserialize(&self.bytes).unwrap();
        let named = file.iter().filter_map(|(name, t)| Some((name.strip_prefix(prefix)?, t)));
        named.map(|(name, tensor)| (name.to_owned(), tensor.shape().to_vec())).collect()
    }
}

fn for_each_case(check: impl Fn(&str, &str, &Expected)) {
    for (family, method) in FAMILIES.into_iter().flat_map(|f| [(f, "lora"), (f, "full")]) {
        let path = fixture(family).join(format!("expected-{method}.safetensors"));
        let (weights, bytes) = (Weights::of_file(&path).unwrap(), std::fs::read(&path).unwrap());
        check(family, method, &Expected { case: format!("{family} {method}"), weights, bytes });
    }
}

#[test]
fn logits() {
    for_each_case(|family, method, expected| {
        let (engine, job) = set_up(family, method);
        let model = engine.trainable(job.start.as_deref(), 0).unwrap();
        let tokens = &steps()[0][0].tokens;
        let batch = Batch::new(&model.shape, std::iter::once(0..tokens.len()));
        let output = model.forward(0..3, model.embedding.look_up(tokens), Pass::over(&batch));
        let (logits, _) = model.head().forward(&model.norm.forward(&output));
        expected.agrees("logits", &[logits.rows, logits.cols], &logits.data);
    });
}

#[test]
fn every_gradient() {
    for_each_case(|family, method, expected| {
        let (engine, job) = set_up(family, method);
        let mut model = engine.trainable(job.start.as_deref(), 0).unwrap();
        add_gradients(&mut model, &engine.trunk, &steps()[0]);
        let mut checked = BTreeSet::new();
        for parameter in model.trained_parameters() {
            for tensor in parameter.tensors(parameter.gradient.as_ref().unwrap()) {
                expected.agrees(
                    &format!("gradient.{}", tensor.name),
                    &tensor.shape,
                    &tensor.values,
                );
                checked.insert((tensor.name, tensor.shape));
            }
        }
        assert_eq!(checked, expected.shapes("gradient."));
    });
}

#[test]
fn losses_and_saved_weights_after_ten_steps() {
    for_each_case(|family, method, expected| {
        let ((engine, job), out) = (set_up(family, method), tempfile::tempdir().unwrap());
        let log = engine.train(&job, out.path(), &|_| ()).unwrap();
        expected.agrees("losses", &[10], &log.losses);
        let file = if method == "lora" { ADAPTER_FILE } else { MODEL_FILE };
        let saved = Weights::of_file(&out.path().join(file)).unwrap();
        assert!(expected.shapes("trained.").len() >= 16);
        for (name, shape) in expected.shapes("trained.") {
            let values = saved.values(&name, &shape).unwrap();
            expected.agrees(&format!("trained.{name}"), &shape, &values);
        }
    });
}

#[test]
fn greedy_output_and_log_probabilities() {
    for_each_case(|family, method, expected| {
        let (engine, job) = set_up(family, method);
        let mut model = engine.open(job.start.as_deref()).unwrap();
        let first = &steps()[0];
        let request = Request { prompt: first[0].tokens[..20].to_vec(), ..Request::default() };
        let decoding = Decoding { max_new_tokens: 40, ..Decoding::default() };
        let completions =
            model.generate(&[request], &decoding, &Default::default(), &|_| ()).unwrap();
        let tokens: Vec<f32> = completions[0].tokens.iter().map(|token| *token as f32).collect();
        assert_eq!(tokens, expected.weights.values("greedy", &[40]).unwrap(), "{}", expected.case);

        let log_probs = model.log_probs(first, &|_| ()).unwrap().concat();
        let loss = -log_probs.iter().sum::<f32>() / log_probs.len() as f32;
        let reference = expected.weights.values("losses", &[10]).unwrap()[0];
        assert!((loss - reference).abs() <= TOLERANCE * reference, "{}", expected.case);
    });
}
