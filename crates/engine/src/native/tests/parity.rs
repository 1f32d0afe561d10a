//! Logits, loss, every gradient, ten optimiser steps and greedy output agree with PyTorch.

use super::super::batch::Batch;
use super::super::decoder::Pass;
use super::super::train::add_gradients;
use super::expected::{Expected, TOLERANCE};
use super::{FAMILIES, set_up, set_up_in, steps};
use crate::{Arithmetic, Decoding, Engine, Request};

fn for_each_case(check: impl Fn(&str, &str, &Expected)) {
    for (family, method) in FAMILIES.into_iter().flat_map(|f| [(f, "lora"), (f, "full")]) {
        check(family, method, &Expected::read(family, method));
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
        for arithmetic in [Arithmetic::F32, Arithmetic::F32_SHARED] {
            let (engine, job) = set_up_in(arithmetic, family, method);
            let mut model = engine.trainable(job.start.as_deref(), 0).unwrap();
            add_gradients(&mut model, &engine.trunk, &steps()[0]);
            expected.has_gradients_of(&mut model);
        }
    });
}

#[test]
fn losses_and_saved_weights_after_ten_steps() {
    for_each_case(|family, method, expected| {
        let (engine, job) = set_up(family, method);
        expected.is_training_of(&engine, &job);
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
