//! Each quicker arithmetic is close to plain f32, and as steady within itself.

use std::collections::BTreeSet;

use super::super::classifier::Classifier;
use super::super::encoder::FirstToken;
use super::super::kernels::dot;
use super::super::parameter::Trainable;
use super::super::read::Reader;
use super::super::train::add_gradients;
use super::invariance::trial;
use super::sharing::questions;
use super::{FAMILIES, fixture, on_threads, outcome, set_up_in, steps};
use crate::{Arithmetic, CacheSettings, Engine, Example, Job, Objective, Options, Precision};

fn in_bf16() -> Vec<Arithmetic> {
    Arithmetic::allowed(Precision::Bf16)
}

/// Some are equal, some open others, and some predict different tokens from one prefix.
fn overlapping() -> Vec<Example> {
    questions().iter().flat_map(Options::examples).collect()
}

fn gradient(model: &mut impl Trainable) -> Vec<f32> {
    let all = model.trained_parameters().into_iter();
    all.flat_map(|parameter| parameter.gradient.clone().unwrap().data).collect()
}

/// The length of the difference, as a share of that of `expected`.
fn error(found: &[f32], expected: &[f32]) -> f32 {
    let difference = Vec::from_iter(found.iter().zip(expected).map(|(a, b)| a - b));
    (dot(&difference, &difference) / dot(expected, expected)).sqrt()
}

fn step_in(
    arithmetic: Arithmetic,
    family: &str,
    method: &str,
    step: &[Example],
) -> (f32, Vec<f32>) {
    let (engine, job) = set_up_in(arithmetic, family, method);
    let mut model = engine.trainable(job.start.as_deref(), 0).unwrap();
    (add_gradients(&mut model, &engine.trunk, step), gradient(&mut model))
}

fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    FAMILIES.into_iter().flat_map(|family| [(family, "lora"), (family, "full")])
}

#[test]
fn sharing_prefixes_changes_only_the_rounding_of_a_step() {
    for (family, method) in cases() {
        let [plain, shared] = [Arithmetic::F32, Arithmetic::F32_SHARED]
            .map(|arithmetic| step_in(arithmetic, family, method, &overlapping()));
        assert!((shared.0 / plain.0 - 1.0).abs() < 1e-5, "{family} {method}");
        let error = error(&shared.1, &plain.1);
        assert!(error > 0.0 && error < 1e-5, "{family} {method}: {error}");
    }
}

/// A factor's rounding is up to 0.4%.
#[test]
fn bf16_has_the_losses_and_gradients_of_f32_within_its_rounding() {
    for (arithmetic, (family, method)) in
        in_bf16().into_iter().flat_map(|one| cases().map(move |case| (one, case)))
    {
        let both = [Arithmetic::F32, arithmetic];
        let [exact, rounded] = both.map(|one| step_in(one, family, method, &steps()[0]));
        let of_gradient = error(&rounded.1, &exact.1);
        let [exact, rounded] = both.map(|one| {
            let (engine, job) = set_up_in(one, family, method);
            outcome(&engine, &job).0
        });
        let of_losses = error(&rounded, &exact);
        assert!(
            (1e-4..0.03).contains(&of_gradient),
            "{arithmetic} {family} {method}: {of_gradient}"
        );
        assert!(of_losses < 0.002, "{arithmetic} {family} {method}: {of_losses}");
    }
}

#[test]
fn so_has_an_encoder() {
    let (classes, step) = super::classifier::first_step();
    let step_in = |arithmetic: Arithmetic| {
        let folder = fixture("bert-classifier");
        let mut model =
            Classifier::<FirstToken>::load(&folder, classes.clone(), arithmetic.products).unwrap();
        model.unfreeze();
        (model.add_gradients(&step), gradient(&mut model))
    };
    let exact = step_in(Arithmetic::F32);
    for rounded in in_bf16().into_iter().map(step_in) {
        let error = error(&rounded.1, &exact.1);
        assert!(
            (1e-4..0.03).contains(&error) && (rounded.0 / exact.0 - 1.0).abs() < 0.002,
            "{error}"
        );
    }
}

#[test]
fn an_adapter_is_not_rounded_into_the_weights_for_inference() {
    for arithmetic in in_bf16() {
        let (engine, job) = set_up_in(arithmetic, "llama", "lora");
        let training = engine.trainable(job.start.as_deref(), 0).unwrap();
        let (examples, trunk) = (&steps()[0], &engine.trunk);
        let expected = Reader { model: &training, trunk }.log_probs(examples, &|_| ());
        let found = engine.open(job.start.as_deref()).unwrap().log_probs(examples, &|_| ());
        assert_eq!(found.unwrap(), expected.unwrap());
    }
}

#[test]
fn threads_and_a_cache_that_all_arithmetics_use_change_no_bit() {
    let (folder, mut seen) = (tempfile::tempdir().unwrap(), BTreeSet::new());
    let steps = Vec::from_iter(overlapping().chunks(40).map(<[_]>::to_vec));
    for arithmetic in [Arithmetic::F32, Arithmetic::F32_SHARED].into_iter().chain(in_bf16()) {
        let (plain, job) = set_up_in(arithmetic, "qwen3", "lora");
        let job = Job { objective: Objective::CrossEntropy(steps.clone()), ..job };
        let expected = on_threads(1, || trial(&plain, &job, 1));
        for _cold_then_warm in 0..2 {
            let settings = CacheSettings { folder: folder.path().to_owned(), max_bytes: 1 << 30 };
            let cached = set_up_in(arithmetic, "qwen3", "lora").0.cached(settings, "a").unwrap();
            assert!(on_threads(3, || trial(&cached, &job, 1)) == expected, "{arithmetic}");
        }
        assert!(seen.insert(arithmetic.engine_id()));
    }
}

#[test]
fn bf16_scores_a_sequence_alike_alone_and_in_a_batch() {
    for arithmetic in in_bf16() {
        let (engine, job) = set_up_in(arithmetic, "qwen2", "lora");
        let (mut model, examples) = (engine.open(job.start.as_deref()).unwrap(), overlapping());
        let together = model.log_probs(&examples, &|_| ()).unwrap();
        for (example, expected) in examples.chunks(1).zip(together).step_by(3) {
            assert_eq!(model.log_probs(example, &|_| ()).unwrap(), [expected]);
        }
    }
}
