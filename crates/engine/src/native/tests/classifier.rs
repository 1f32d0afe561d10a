//! Tiny classifiers agree with transformers, and their first heads with scikit-learn.

use std::path::Path;

use serde::Deserialize;

use super::super::classifier::{Backbone, Classifier};
use super::super::encoder::{FirstToken, write_untrained};
use super::super::kernels::dot;
use super::super::logits::log_prob;
use super::super::probe::Probe;
use super::super::weights::Weights;
use super::expected::Expected;
use super::{fixture, on_threads, outcome, read, set_up};
use crate::{Arithmetic, Engine, Job, Labelled, Objective, Tuning, load};

fn job(start: Option<&Path>) -> Job {
    Job { start: start.map(Path::to_owned), ..read(&fixture("classes.json")) }
}

pub fn first_step() -> (Vec<String>, Vec<Labelled>) {
    let Objective::Classification { classes, mut steps } = job(None).objective else { panic!() };
    (classes, steps.swap_remove(0))
}

fn texts() -> Vec<Vec<u32>> {
    first_step().1.into_iter().map(|row| row.tokens).collect()
}

fn classify(engine: &dyn Engine, checkpoint: &Path, texts: &[Vec<u32>]) -> Vec<Vec<f32>> {
    engine.open(Some(checkpoint)).unwrap().classify(texts, &|_| ()).unwrap()
}

fn bert() -> Box<dyn Engine + Send + Sync> {
    load("bert", &fixture("bert"), Tuning::Full {}, Arithmetic::F32, None).unwrap()
}

fn agrees(engine: &dyn Engine, mut model: Classifier<impl Backbone>, name: &str, method: &str) {
    let (start, expected) = (fixture(name), Expected::read(name, method));
    expected.agrees("log_probs", &[24, 3], &classify(engine, &start, &texts()).concat());
    model.add_gradients(&first_step().1);
    expected.has_gradients_of(&mut model);
    expected.is_training_of(engine, &job(Some(&start)));
}

#[test]
fn an_encoders_outputs_every_gradient_and_ten_steps() {
    let mut model = Classifier::<FirstToken>::load(
        &fixture("bert-classifier"),
        first_step().0,
        Arithmetic::F32.products,
    )
    .unwrap();
    model.unfreeze();
    agrees(bert().as_ref(), model, "bert-classifier", "full");
}

#[test]
fn a_decoders_outputs_every_gradient_and_ten_steps() {
    let ((engine, _), start) = (set_up("llama", "lora"), fixture("llama-classifier"));
    let adapted = engine.trainable(Some(&start), 0).unwrap();
    let model = engine.classifier(adapted, Some(&start), first_step().0).unwrap();
    agrees(&engine, model, "llama-classifier", "lora");
}

#[test]
fn neither_batches_nor_threads_change_a_bit() {
    let [lora, untied] =
        [("llama", "lora"), ("qwen2", "full")].map(|(family, method)| set_up(family, method).0);
    for engine in [bert().as_ref(), &lora, &untied] {
        assert!(
            on_threads(1, || outcome(engine, &job(None)))
                == on_threads(3, || outcome(engine, &job(None)))
        );
        let out = tempfile::tempdir().unwrap();
        engine.train(&job(None), out.path(), &|_| ()).unwrap();
        assert_eq!(engine.open(Some(out.path())).unwrap().classes(), first_step().0);
        // A text that opens another, or repeats it, shares its rows in a decoder.
        let mut texts = texts();
        texts.extend([texts[0].clone(), texts[0][..2].to_vec()]);
        let alone = texts.chunks(1).flat_map(|text| classify(engine, out.path(), text));
        assert_eq!(classify(engine, out.path(), &texts), Vec::from_iter(alone));
    }
}

#[test]
fn the_added_layer_brings_the_mean_of_the_tokens_to_the_head() {
    let out = tempfile::tempdir().unwrap();
    write_untrained(&fixture("bert"), &first_step().0, out.path()).unwrap();
    assert!(Weights::of_model(out.path()).unwrap().has("bert.encoder.layer.2.output.dense.bias"));
    let model =
        Classifier::<FirstToken>::load(out.path(), first_step().0, Arithmetic::F32.products)
            .unwrap();
    let text = Vec::from_iter(1..30);
    let mean =
        bert().open(None).unwrap().embed(std::slice::from_ref(&text), &|_| ()).unwrap().remove(0);
    let centre = mean.iter().sum::<f32>() / mean.len() as f32;
    let centred = Vec::from_iter(mean.iter().map(|value| value - centre));
    let state =
        Vec::from_iter(model.backbone.states(&[&text]).data.iter().map(|value| value.atanh()));
    let cosine = dot(&state, &centred) / (dot(&state, &state) * dot(&centred, &centred)).sqrt();
    assert!(cosine > 0.995, "{cosine}");
}

#[test]
fn a_first_head_is_scikit_learns_regression_and_never_names_a_class_without_rows() {
    #[derive(Deserialize)]
    struct Case {
        states: Vec<Vec<f32>>,
        classes: Vec<usize>,
        probabilities: Vec<Vec<f32>>,
    }
    let Case { states, classes, probabilities } = read(&fixture("regression.json"));
    let rows = classes
        .iter()
        .zip(0..)
        .map(|(class, token)| Labelled { tokens: vec![token], class: *class });
    let steps = vec![Vec::from_iter(rows); 2];
    for (has_bias, most_apart) in [(true, 0.01), (false, 0.35)] {
        let (weight, bias) = Probe::of(&steps, 4).fit(&states, has_bias).unwrap();
        assert_eq!(bias.is_some(), has_bias);
        for (state, expected) in states.iter().zip(&probabilities) {
            let logit = |class| {
                dot(weight.row(class), state) + bias.as_ref().map_or(0.0, |bias| bias[class])
            };
            let logits = Vec::from_iter((0..4).map(logit));
            assert!(log_prob(&logits, 3).exp() < 0.005, "{logits:?}");
            // Without a bias, the head gives up the one direction that stands in for it.
            for (class, expected) in (0..).zip(expected) {
                assert!(
                    (log_prob(&logits, class).exp() - expected).abs() < most_apart,
                    "{logits:?}"
                );
            }
        }
    }
}

#[test]
fn what_a_classifier_cannot_do_is_refused() {
    let (engine, out) = (bert(), tempfile::tempdir().unwrap());
    let of = |tokens: Vec<u32>, class| {
        let steps = vec![vec![Labelled { tokens, class }]];
        let objective = Objective::Classification { classes: first_step().0, steps };
        engine.train(&Job { objective, ..job(None) }, out.path(), &|_| ()).err()
    };
    let mut trained = engine.open(Some(&fixture("bert-classifier"))).unwrap();
    for error in [
        of(vec![1], 3),
        of(vec![], 0),
        of(vec![67], 0),
        engine.open(None).unwrap().classify(&texts(), &|_| ()).err(),
        trained.classify(&[vec![1; 151]], &|_| ()).err(),
    ] {
        assert!(error.unwrap().is_input());
    }
    assert!(of(vec![1], 0).is_none(), "a single row is a dataset too");
}
