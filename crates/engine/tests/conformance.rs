//! One suite for both engines, on the tiny models in `fixtures`.

use std::path::{Path, PathBuf};

use datapalate_engine::{
    Arithmetic, Decoding, Engine, Example, Job, Lora, Objective, Optimizer, Precision, Request,
    Stops, Torch, TorchSettings, Tuning, load,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

/// Of a loss. The engines must stay within 1%, and are held to what they reach.
const CLOSE: f32 = 1e-3;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn read<T: DeserializeOwned>(name: &str, pointer: &str) -> T {
    let whole: Value = serde_json::from_slice(&std::fs::read(fixture(name)).unwrap()).unwrap();
    T::deserialize(whole.pointer(pointer).unwrap()).unwrap()
}

fn lora() -> Tuning {
    Tuning::Lora(read::<Lora>("llama/case.json", "/lora"))
}

fn examples() -> Vec<Example> {
    read::<Vec<Vec<Example>>>("steps.json", "").concat()
}

fn job(objective: Objective) -> Job {
    Job {
        objective,
        optimizer: read::<Optimizer>("llama/case.json", "/optimizer"),
        seed: 7,
        start: None,
    }
}

fn cross_entropy() -> Job {
    job(Objective::CrossEntropy(read("steps.json", "")))
}

fn distillation() -> Job {
    job(Objective::Distillation(read("lessons.json", "")))
}

fn contrastive() -> Job {
    read("bert/job.json", "")
}

fn native(model: &str, tuning: Tuning) -> Box<dyn Engine + Send + Sync> {
    load(model, &fixture(model), tuning, Arithmetic::F32, None).unwrap()
}

fn torch(model: &str, tuning: Tuning, change: impl Fn(&mut TorchSettings)) -> Torch {
    let mut settings = TorchSettings {
        python: std::env::var("DATAPALATE_TEST_PYTHON").expect("set DATAPALATE_TEST_PYTHON").into(),
        device: None,
        processes: 1,
        batch: 2,
        precision: Precision::F32,
        gradient_checkpointing: false,
        trust_remote_code: false,
        is_encoder: model == "bert",
    };
    change(&mut settings);
    Torch::new(model, &fixture(model), tuning, settings).unwrap()
}

fn train(engine: &dyn Engine, job: &Job) -> (Vec<f32>, TempDir) {
    let (out, last) = (tempfile::tempdir().unwrap(), std::cell::Cell::new(0.0));
    let log = engine.train(job, out.path(), &|share| last.set(share)).unwrap();
    assert_eq!(last.get(), 1.0);
    (log.losses, out)
}

/// What a checkpoint computes: a decoder's or a classifier's log-probabilities, or an encoder's vectors.
fn outputs(engine: &dyn Engine, checkpoint: &Path, job: &Job) -> Vec<f32> {
    let mut model = engine.open(Some(checkpoint)).unwrap();
    let texts = Vec::from_iter(
        examples()
            .into_iter()
            .map(|example| example.tokens[..example.tokens.len().min(90)].to_vec()),
    );
    if !model.classes().is_empty() {
        return model.classify(&texts, &|_| ()).unwrap().concat();
    }
    let mut found = model.embed(&texts, &|_| ()).unwrap();
    if !matches!(job.objective, Objective::Contrastive(_)) {
        found.extend(model.log_probs(&examples(), &|_| ()).unwrap());
    }
    found.concat()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], share: f32) {
    let largest = expected.iter().fold(0.0, |most, value| value.abs().max(most));
    let worst = found.iter().zip(expected).fold(0.0, |most, (a, b)| (a - b).abs().max(most));
    assert!(found.len() == expected.len() && largest > 0.0);
    assert!(worst <= share * largest, "off by {worst} of {largest}");
}

#[track_caller]
fn assert_same_curve(found: &[f32], expected: &[f32], share: f32) {
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= share * b.abs();
    assert!(found.len() == expected.len() && found.len() > 3);
    assert!(found.iter().zip(expected).all(is_close), "{found:?} and {expected:?}");
}

/// Equal losses from the same seed, and each reads the other's checkpoint as its own.
fn assert_conform(native: &dyn Engine, torch: &Torch, job: &Job) {
    let ((expected, ours), (losses, theirs)) = (train(native, job), train(torch, job));
    assert_same_curve(&losses, &expected, CLOSE);
    let expected = outputs(native, ours.path(), job);
    assert_close(&outputs(torch, ours.path(), job), &expected, 1e-4);
    assert_close(&outputs(native, theirs.path(), job), &expected, 1e-2);
}

#[test]
#[ignore = "needs Python"]
fn lora_conforms_in_both_decoder_losses_and_in_generation() {
    let (native, torch) = (native("llama", lora()), torch("llama", lora(), |_| ()));
    assert_conform(native.as_ref(), &torch, &cross_entropy());
    assert_conform(native.as_ref(), &torch, &distillation());

    let (_, adapter) = train(native.as_ref(), &cross_entropy());
    let request = |(example, seed): (Example, u64)| {
        let (prompt, draft) = example.tokens.split_at(example.tokens.len() / 2);
        Request { prompt: prompt.into(), draft: draft.into(), seed, dialogue: None }
    };
    let requests = Vec::from_iter(examples().into_iter().zip(0..).map(request));
    let stops = Stops { tokens: vec![3, 9, 20], false_starts: (0..30).collect() };
    let greedy = Decoding { max_new_tokens: 12, ..Decoding::default() };
    let [mut ours, mut theirs] = [native.as_ref() as &dyn Engine, &torch]
        .map(|engine| engine.open(Some(adapter.path())).unwrap());
    let expected = ours.generate(&requests, &greedy, &stops, &|_| ()).unwrap();
    for (found, expected) in
        theirs.generate(&requests, &greedy, &stops, &|_| ()).unwrap().iter().zip(&expected)
    {
        assert_eq!((&found.tokens, found.stopped), (&expected.tokens, expected.stopped));
        assert_close(&found.draft_log_probs, &expected.draft_log_probs, 1e-4);
    }

    // Their random streams differ, so it is the distributions that must agree.
    let sampled = Decoding { max_new_tokens: 1, temperature: 0.7, top_p: 0.8, top_k: 6 };
    let draws = Vec::from_iter((0..2000).map(|seed| Request {
        prompt: vec![5, 8],
        seed,
        ..Request::default()
    }));
    let [a, b] = [&mut ours, &mut theirs]
        .map(|model| model.generate(&draws, &sampled, &Stops::default(), &|_| ()).unwrap());
    for token in 0..67 {
        let [a, b] = [&a, &b]
            .map(|all| all.iter().filter(|completion| completion.tokens == [token]).count() as f64);
        assert!(
            (a - b).abs() <= 4.0 * (a + b).sqrt() && (a == 0.0) == (b == 0.0),
            "{token}: {a} and {b}"
        );
    }
    assert_eq!(
        theirs.generate(&draws[40..60], &sampled, &Stops::default(), &|_| ()).unwrap(),
        b[40..60]
    );
    drop(theirs);

    let whole = tempfile::tempdir().unwrap();
    torch.export(Some(adapter.path()), whole.path()).unwrap();
    let merged = load("merged", whole.path(), Tuning::Full {}, Arithmetic::F32, None).unwrap();
    let job = cross_entropy();
    assert_close(
        &outputs(merged.as_ref(), whole.path(), &job),
        &outputs(native.as_ref(), adapter.path(), &job),
        1e-4,
    );
}

#[test]
#[ignore = "needs Python"]
fn full_tuning_conforms_in_every_loss_with_gradient_checkpointing() {
    for (model, jobs) in
        [("qwen3", vec![cross_entropy(), distillation()]), ("bert", vec![contrastive()])]
    {
        let torch =
            torch(model, Tuning::Full {}, |settings| settings.gradient_checkpointing = true);
        jobs.iter()
            .for_each(|job| assert_conform(native(model, Tuning::Full {}).as_ref(), &torch, job));
    }
}

/// Some steps have an odd number of rows, which leaves one rank idle for a pass.
#[test]
#[ignore = "needs Python"]
fn two_ranks_take_the_steps_of_one_process() {
    let two = |settings: &mut TorchSettings| {
        (settings.processes, settings.batch, settings.gradient_checkpointing) = (2, 1, true)
    };
    for (model, tuning, job) in [
        ("llama", lora(), distillation()),
        ("llama", Tuning::Full {}, cross_entropy()),
        ("bert", Tuning::Full {}, contrastive()),
    ] {
        let alone = native(model, tuning.clone());
        let ((expected, one), (losses, both)) =
            (train(alone.as_ref(), &job), train(&torch(model, tuning, two), &job));
        assert_same_curve(&losses, &expected, CLOSE);
        assert_close(
            &outputs(alone.as_ref(), both.path(), &job),
            &outputs(alone.as_ref(), one.path(), &job),
            1e-2,
        );
    }
}

#[test]
#[ignore = "needs Python"]
fn bf16_stays_within_a_hundredth_of_f32_alone_and_sharded() {
    for (tuning, processes) in [(Tuning::Full {}, 1), (lora(), 2)] {
        let halved = torch("llama", tuning.clone(), |settings| {
            (settings.precision, settings.processes) = (Precision::Bf16, processes)
        });
        let ((expected, _), (losses, _)) = (
            train(native("llama", tuning).as_ref(), &cross_entropy()),
            train(&halved, &cross_entropy()),
        );
        assert_same_curve(&losses, &expected, 1e-2);
        assert!((losses[0] - expected[0]).abs() > 1e-5);
    }
}

#[test]
#[ignore = "needs Python"]
fn classifiers_conform_from_their_first_head_on() {
    let job: Job = read("classes.json", "");
    for (model, tuning) in
        [("bert", Tuning::Full {}), ("llama", lora()), ("qwen2", Tuning::Full {})]
    {
        assert_conform(native(model, tuning.clone()).as_ref(), &torch(model, tuning, |_| ()), &job);
    }
}

#[test]
#[ignore = "needs Python"]
fn lora_trains_the_text_of_a_model_that_also_sees_and_its_export_keeps_the_change() {
    for family in ["gemma3", "qwen3_5"] {
        let (folder, whole) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut make = std::process::Command::new(std::env::var("DATAPALATE_TEST_PYTHON").unwrap());
        assert!(
            make.arg(fixture("make_multimodal.py"))
                .arg(family)
                .arg(folder.path())
                .status()
                .unwrap()
                .success()
        );
        fs_err::write(folder.path().join("preprocessor_config.json"), "{}").unwrap();
        let tuning = serde_json::json!({"method": "lora", "rank": 4, "alpha": 8, "layers": "all"});
        let engine =
            torch(folder.path().to_str().unwrap(), serde_json::from_value(tuning).unwrap(), |_| ());
        let (_, out) = train(&engine, &cross_entropy());
        let scored = |engine: &Torch, checkpoint| {
            engine.open(checkpoint).unwrap().log_probs(&examples(), &|_| ()).unwrap().concat()
        };
        let trained = scored(&engine, Some(out.path()));
        assert!(trained.iter().sum::<f32>() > scored(&engine, None).iter().sum::<f32>());

        engine.export(Some(out.path()), whole.path()).unwrap();
        assert!(whole.path().join("preprocessor_config.json").is_file());
        let merged = torch(whole.path().to_str().unwrap(), Tuning::Full {}, |_| ());
        assert_close(&scored(&merged, None), &trained, 1e-4);
    }
}
