//! The real encoder against sentence-transformers, from text to vector. `.ci/run` runs this.

#[allow(dead_code, reason = "the timings are for the benchmark")]
#[path = "../benches/encoder/workload.rs"]
mod workload;

use std::path::PathBuf;

use datapalate_engine::Optimizer;
use datapalate_hub::Hub;
use serde_json::Value;
use workload::Workload;

const AWKWARD: [&str; 5] = [
    "",
    "  Ünïcödé,\tTABS and\r\nline ends ",
    "東京タワー 🗼 is 333m\u{200b}tall\u{0}\u{fdd0}",
    "def f(x_1):\n    return x_1 ** 2  # [sep] <s>",
    "İstanbul'da ΟΔΟΣ ﬁnal",
];

/// The first `count` values of `field` in one of SciFact's files.
fn scifact(file: &str, field: &str, count: usize) -> Vec<String> {
    let data = std::env::var("DATAPALATE_TEST_DATA").expect("set DATAPALATE_TEST_DATA");
    let text = std::fs::read_to_string(PathBuf::from(data).join("scifact").join(file)).unwrap();
    let value = |line| serde_json::from_str::<Value>(line).unwrap()[field].as_str().unwrap().into();
    text.lines().take(count).map(value).collect()
}

#[test]
#[ignore = "needs the real model, Python and public data"]
fn embeddings_and_training_match_sentence_transformers_and_it_loads_our_checkpoint() {
    let (claims, titles) =
        (scifact("queries.jsonl", "text", 16), scifact("corpus.jsonl", "title", 16));
    let row = |at: usize| vec![claims[at].clone(), titles[at].clone(), titles[at / 2].clone()];
    let trial = Workload {
        model: Hub::from_env()
            .model_dir("sentence-transformers/all-MiniLM-L6-v2", None, &|_| ())
            .unwrap(),
        // Most abstracts are longer.
        max_tokens: 200,
        optimizer: Optimizer { learning_rate: 5e-5, weight_decay: 0.01, ..Optimizer::default() },
        steps: (0..4).map(|step| (4 * step..4 * step + 4).map(row).collect()).collect(),
        texts: [scifact("corpus.jsonl", "text", 4), AWKWARD.map(String::from).into()].concat(),
        threads: 1,
        timed: false,
    };
    let untrained = Workload { steps: Vec::new(), ..trial.clone() };
    let checkpoint = tempfile::tempdir().unwrap();
    let base = untrained.native(checkpoint.path());
    let apart = base.vector_distance(&untrained.peer());
    assert!(apart < 1e-5, "the untrained vectors are {apart} apart");

    let (ours, theirs) = (trial.native(checkpoint.path()), trial.peer());
    let (losses, vectors) = (ours.loss_difference(&theirs), ours.vector_distance(&theirs));
    assert!(losses < 1e-4 && vectors < 1e-3, "losses are {losses} apart, and vectors {vectors}");
    assert!(ours.vector_distance(&base) > 0.05);

    let loaded = Workload { model: checkpoint.path().into(), ..untrained }.peer();
    let apart = ours.vector_distance(&loaded);
    assert!(apart < 1e-5, "the checkpoint's vectors are {apart} apart");
}
