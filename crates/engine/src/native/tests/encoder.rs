//! A tiny BERT agrees with transformers, and what the engine cannot run is refused by name.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::super::encoder::Encoder;
use super::super::encoder::contrastive::{TAPE_BYTES, add_gradients};
use super::super::parameter::Trainable;
use super::expected::Expected;
use super::{fixture, on_threads, outcome, read, set_up};
use crate::{Arithmetic, Engine, Job, Objective, Triplet, Tuning, load, nearest};

fn job() -> Job {
    read(&fixture("bert/job.json"))
}

fn first_step() -> Vec<Triplet> {
    let Objective::Contrastive(mut steps) = job().objective else { panic!() };
    steps.swap_remove(0)
}

fn positives() -> Vec<Vec<u32>> {
    first_step().into_iter().map(|row| row.positive).collect()
}

fn modules(classes: &[&str]) -> Value {
    let module =
        |class| json!({"path": "p", "type": format!("sentence_transformers.models.{class}")});
    classes.iter().map(module).collect()
}

/// The tiny model with sentence-transformers' files, and then `changes` to any of its files.
fn model_with(changes: &[(&str, Value)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["config.json", "model.safetensors"] {
        std::fs::copy(fixture("bert").join(name), folder.path().join(name)).unwrap();
    }
    std::fs::create_dir(folder.path().join("p")).unwrap();
    let usual = [
        ("modules.json", modules(&["Transformer", "Pooling"])),
        ("p/config.json", json!({"pooling_mode_mean_tokens": true})),
    ];
    for (name, change) in usual.iter().chain(changes) {
        let (path, mut json) = (folder.path().join(name), change.clone());
        if *name == "config.json" {
            json = read(&path);
            json.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        }
        std::fs::write(path, json.to_string()).unwrap();
    }
    folder
}

fn engine(folder: &Path) -> Encoder {
    Encoder::load(folder, &Tuning::Full {}, Arithmetic::F32.products).unwrap()
}

#[test]
fn embeddings_every_gradient_and_ten_steps() {
    for (pooling, config) in [
        ("mean", json!({"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true})),
        ("cls", json!({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false})),
        ("cls", json!({"pooling_mode": "cls"})),
    ] {
        let folder = model_with(&[("p/config.json", config)]);
        let (engine, expected) = (engine(folder.path()), Expected::read("bert", pooling));
        let vectors = engine.open(None).unwrap().embed(&positives(), &|_| ()).unwrap();
        expected.agrees("embeddings", &[vectors.len(), 20], &vectors.concat());

        let mut model = engine.model(None).unwrap();
        model.unfreeze();
        add_gradients(&mut model, &first_step(), TAPE_BYTES);
        expected.has_gradients_of(&mut model);
        expected.is_training_of(&engine, &job());
    }
}

#[test]
fn copies_of_its_own_positive_cost_a_query_nothing() {
    let row = first_step().swap_remove(0);
    let row = Triplet { negatives: vec![row.positive.clone(); 2], ..row };
    let job = Job { objective: Objective::Contrastive(vec![vec![row; 3]]), ..job() };
    assert_eq!(outcome(&engine(&fixture("bert")), &job).0, [0.0]);
}

#[test]
fn neither_batches_nor_threads_nor_memory_change_a_bit() {
    let engine = engine(&fixture("bert"));
    let mut texts = positives();
    texts.push(vec![5]);
    let embed = |texts: &[Vec<u32>]| engine.open(None).unwrap().embed(texts, &|_| ()).unwrap();
    let alone: Vec<Vec<f32>> = on_threads(1, || texts.chunks(1).flat_map(embed).collect());
    assert_eq!(on_threads(3, || embed(&texts)), alone);
    assert!(
        on_threads(1, || outcome(&engine, &job())) == on_threads(3, || outcome(&engine, &job()))
    );

    let gradients = |tokens_taped: usize| {
        let mut model = engine.model(None).unwrap();
        model.unfreeze();
        let bytes = tokens_taped * model.tape_bytes();
        add_gradients(&mut model, &first_step(), bytes);
        model.trained_parameters().iter().map(|p| p.gradient.clone()).collect::<Vec<_>>()
    };
    assert!(gradients(0) == gradients(100_000) && gradients(1100) == gradients(0));
}

#[test]
fn a_checkpoint_is_a_model_that_pools_as_its_base_does() {
    for mode in ["mean", "cls"] {
        let folder = model_with(&[("p/config.json", json!({"pooling_mode": mode}))]);
        let (engine, out) = (engine(folder.path()), tempfile::tempdir().unwrap());
        let untrained = Job { objective: Objective::Contrastive(Vec::new()), ..job() };
        engine.train(&untrained, out.path(), &|_| ()).unwrap();
        let embed = |from| engine.open(from).unwrap().embed(&positives(), &|_| ()).unwrap();
        assert_eq!(embed(Some(out.path())), embed(None));
        let alone = self::engine(out.path()).open(None).unwrap().embed(&positives(), &|_| ());
        assert_eq!(alone.unwrap(), embed(None));
    }
}

#[test]
fn what_is_not_implemented_is_refused_by_name() {
    let options = "config_sentence_transformers.json";
    for (file, change, named) in [
        ("modules.json", modules(&["Transformer", "Pooling", "Dense"]), "Dense"),
        ("modules.json", modules(&["Transformer"]), "Pooling"),
        ("p/config.json", json!({"pooling_mode_max_tokens": true}), "max_tokens"),
        ("p/config.json", json!({"pooling_mode": ["cls", "mean"]}), "`cls` with `mean`"),
        ("p/config.json", json!({"include_prompt": false}), "include_prompt"),
        ("config.json", json!({"position_embedding_type": "relative_key"}), "relative_key"),
        ("config.json", json!({"hidden_act": "relu"}), "relu"),
        ("config.json", json!({"is_decoder": true}), "is_decoder"),
        ("config.json", json!({"model_type": "mpnet"}), "mpnet"),
        (options, json!({"similarity_fn_name": "dot"}), "dot"),
    ] {
        let folder = model_with(&[(file, change)]);
        let error =
            load("bert", folder.path(), Tuning::Full {}, Arithmetic::F32, None).err().unwrap();
        assert!(error.is_input() && error.to_string().contains(named), "{error}");
    }

    let ((decoder, chat), out) = (set_up("llama", "lora"), tempfile::tempdir().unwrap());
    let encoder = load("bert", &fixture("bert"), Tuning::Full {}, Arithmetic::F32, None).unwrap();
    for error in [
        load("bert", &fixture("bert"), decoder.tuning.clone(), Arithmetic::F32, None).err(),
        decoder.train(&job(), out.path(), &|_| ()).err(),
        encoder.train(&chat, out.path(), &|_| ()).err(),
        encoder.open(None).unwrap().embed(&[vec![]], &|_| ()).err(),
        encoder.open(None).unwrap().embed(&[vec![67]], &|_| ()).err(),
        encoder.open(None).unwrap().embed(&[vec![1; 151]], &|_| ()).err(),
    ] {
        assert!(error.unwrap().is_input());
    }
}

#[test]
fn nearest_equals_a_full_sort_with_ties_to_the_lower_index() {
    // Small integers keep every product exact, and make many ties.
    let vector = |seed: usize| (1..8).map(|i| (seed * seed * i % 101 % 7) as f32 - 3.0).collect();
    let documents: Vec<Vec<f32>> = (0..4200).map(vector).collect();
    let queries = &documents[..260];
    for k in [0, 1, 70, 5000] {
        for (query, found) in queries.iter().zip(nearest(queries, &documents, k)).step_by(37) {
            let score = |document: &Vec<f32>| query.iter().zip(document).map(|(a, b)| a * b).sum();
            let mut expected: Vec<(usize, f32)> = documents.iter().map(score).enumerate().collect();
            expected.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap());
            expected.truncate(k);
            assert_eq!(found, expected);
        }
    }

    // With rounding too, a document's score does not depend on where it stands.
    let waves = |step: f32| (0..384).map(|i| (i as f32 * step).sin()).collect::<Vec<_>>();
    let found = nearest(&[waves(0.3)], &vec![waves(0.7); 4097], 4097).remove(0);
    assert_eq!(found, (0..4097).map(|index| (index, found[0].1)).collect::<Vec<_>>());
}
