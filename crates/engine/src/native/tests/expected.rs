//! What PyTorch computed, and how closely the engine must agree with it.

use std::collections::BTreeSet;

use super::super::checkpoint::ADAPTER_FILE;
use super::super::parameter::Trainable;
use super::super::weights::{MODEL_FILE, Weights};
use super::fixture;
use crate::{Engine, Job};

pub const TOLERANCE: f32 = 1e-4;

pub struct Expected {
    pub case: String,
    pub weights: Weights,
    bytes: Vec<u8>,
}

impl Expected {
    pub fn read(family: &str, method: &str) -> Self {
        let path = fixture(family).join(format!("expected-{method}.safetensors"));
        let (weights, bytes) = (Weights::of_file(&path).unwrap(), std::fs::read(&path).unwrap());
        Self { case: format!("{family} {method}"), weights, bytes }
    }

    /// The worst difference is measured against the tensor's largest value.
    pub fn agrees(&self, name: &str, shape: &[usize], found: &[f32]) {
        let expected = self.weights.values(name, shape).unwrap();
        assert_eq!(found.len(), expected.len());
        assert!(found.iter().all(|value| value.is_finite()));
        let largest = expected.iter().map(|value| value.abs()).fold(0.0, f32::max);
        let worst = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        assert!(worst <= TOLERANCE * largest, "{} {name}: off by {worst} of {largest}", self.case);
    }

    pub fn has_gradients_of(&self, model: &mut impl Trainable) {
        let mut checked = BTreeSet::new();
        for parameter in model.trained_parameters() {
            for tensor in parameter.tensors(parameter.gradient.as_ref().unwrap()) {
                let name = format!("gradient.{}", tensor.name);
                if name.ends_with("attention.self.key.bias") {
                    // It moves all of a query's scores alike, so its gradient is rounding alone.
                    let theirs = self.weights.values(&name, &tensor.shape).unwrap();
                    assert!(tensor.values.iter().chain(&theirs).all(|value| value.abs() < 1e-6));
                } else {
                    self.agrees(&name, &tensor.shape, &tensor.values);
                }
                checked.insert((tensor.name, tensor.shape));
            }
        }
        assert_eq!(checked, self.shapes("gradient."));
    }

    /// The losses and the saved weights of ten steps.
    pub fn is_training_of(&self, engine: &dyn Engine, job: &Job) {
        let out = tempfile::tempdir().unwrap();
        let log = engine.train(job, out.path(), &|_| ()).unwrap();
        self.agrees("losses", &[10], &log.losses);
        let file = if self.case.ends_with("lora") { ADAPTER_FILE } else { MODEL_FILE };
        let saved = Weights::of_file(&out.path().join(file)).unwrap();
        assert!(self.shapes("trained.").len() >= 16);
        for (name, shape) in self.shapes("trained.") {
            let values = saved.values(&name, &shape).unwrap();
            self.agrees(&format!("trained.{name}"), &shape, &values);
        }
    }

    pub fn tokens(&self, name: &str) -> Vec<u32> {
        let (_, shape) = self.shapes(name).pop_first().unwrap();
        self.weights.values(name, &shape).unwrap().iter().map(|id| *id as u32).collect()
    }

    fn shapes(&self, prefix: &str) -> BTreeSet<(String, Vec<usize>)> {
        let file = safetensors::SafeTensors::deserialize(&self.bytes).unwrap();
        let named = file.iter().filter_map(|(name, t)| Some((name.strip_prefix(prefix)?, t)));
        named.map(|(name, tensor)| (name.to_owned(), tensor.shape().to_vec())).collect()
    }
}
