//! Times one classification trial in datapalate and in transformers, alternately.
//!
//! `cargo bench --bench classifier -- TRAIN TEST [ROUNDS]` takes 2,000 rows of the one file and
//! 1,000 of the other.

#[path = "../shared/peer.rs"]
mod peer;
#[path = "../shared/products.rs"]
mod products;
#[path = "../shared/table.rs"]
mod table;

use std::path::PathBuf;
use std::time::Instant;

use datapalate_data::ColumnMap;
use datapalate_engine::{Arithmetic, Job, Labelled, Objective, Optimizer, Precision, Tuning};
use datapalate_hub::Hub;
use datapalate_render::{PastReasoning, Renderer, Settings, ToolStyle};
use datapalate_tasks::classes::{Index, listed};
use datapalate_tasks::kinds::classification::Classification;
use datapalate_tasks::{Helper, Kind, Role, Row, read_rows, rng, subset};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS: usize = 2000;
const ITEMS: usize = 1000;

/// A text and its class.
type Text = (String, usize);

/// All that both sides are given.
#[derive(Clone, Serialize)]
struct Workload {
    model: PathBuf,
    classes: Vec<String>,
    optimizer: Optimizer,
    steps: Vec<Vec<Text>>,
    items: Vec<Text>,
    threads: usize,
    /// Whether the peer may form other steps, of texts of like length, to spare it padding.
    regroups: bool,
    /// The peer's.
    precision: Precision,
}

#[derive(Deserialize)]
struct Outcome {
    seconds: f64,
    accuracy: f64,
}

/// The kind's default recipe.
fn workload(train: &str, test: &str) -> Workload {
    let read =
        |file| read_rows(&Classification, Role::Dataset, file, &ColumnMap::default()).unwrap();
    let (rows, items, mut rng) = (read(train), read(test), rng("benchmark", &[]));
    let classes = listed(rows.iter().chain(&items).filter_map(Row::class));
    let index = Index::of(&classes);
    let text =
        |row: &Row| (Classification.request(row), index.place(row.class().unwrap()).unwrap());
    let (rows, usual) = (subset(&rows, ROWS, &mut rng), Classification.info().defaults);
    let mut steps = Vec::new();
    while steps.len() < usual.min_steps.unwrap() {
        let epoch = subset(rows.iter().copied(), ROWS, &mut rng);
        steps
            .extend(epoch.chunks(usual.batch).map(|step| step.iter().copied().map(text).collect()));
    }
    steps.truncate(usual.min_steps.unwrap());
    Workload {
        model: Hub::from_env().model_dir(&Helper::default().embedder, None, &|_| ()).unwrap(),
        optimizer: Optimizer {
            learning_rate: usual.full_rate,
            warmup: 0.1,
            ..Optimizer::default()
        },
        items: subset(&items, ITEMS, &mut rng).into_iter().map(text).collect(),
        threads: std::thread::available_parallelism().unwrap().get(),
        regroups: false,
        precision: Precision::F32,
        classes,
        steps,
    }
}

/// Its time includes loading and saving the model, and fitting the first head. The peer has none of those.
fn native(work: &Workload) -> Outcome {
    let (clock, checkpoint) = (Instant::now(), tempfile::tempdir().unwrap());
    let (tools, past_reasoning) = (ToolStyle::Compact, PastReasoning::Keep);
    let settings = Settings { tools, past_reasoning, max_tokens: 512, thinking: false };
    let renderer = Renderer::load_encoder(&work.model, settings).unwrap();
    let tokens = |(text, _): &Text| renderer.sentence(text).unwrap().examples.remove(0).tokens;
    let labelled = |row: &Text| Labelled { tokens: tokens(row), class: row.1 };
    let steps = work.steps.iter().map(|rows| rows.iter().map(labelled).collect()).collect();
    let objective = Objective::Classification { classes: work.classes.clone(), steps };
    let job = Job { objective, optimizer: work.optimizer.clone(), seed: 1, start: None };
    let engine = datapalate_engine::load(
        "base",
        &work.model,
        Tuning::Full {},
        Arithmetic::quickest(Precision::Auto),
        None,
    )
    .unwrap();
    engine.train(&job, checkpoint.path(), &|_| ()).unwrap();

    let texts = Vec::from_iter(work.items.iter().map(tokens));
    let found = engine.open(Some(checkpoint.path())).unwrap().classify(&texts, &|_| ()).unwrap();
    let is_right =
        |(all, (_, class)): &(&Vec<f32>, &Text)| all.iter().all(|other| *other <= all[*class]);
    let right = found.iter().zip(&work.items).filter(is_right).count();
    Outcome {
        seconds: clock.elapsed().as_secs_f64(),
        accuracy: 100.0 * right as f64 / texts.len() as f64,
    }
}

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let [train, test, rest @ ..] = words.as_slice() else {
        return println!("This benchmark takes two files of labelled text: TRAIN TEST [ROUNDS]");
    };
    let (work, rounds) = (workload(train, test), rest.first().map_or(3, |n| n.parse().unwrap()));
    println!(
        "{} steps, then {} items, in {}",
        work.steps.len(),
        work.items.len(),
        Arithmetic::quickest(Precision::Auto)
    );
    let precisions = products::Products::of_pytorch().precisions();
    let (mut ours, mut theirs, mut regrouped) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rounds {
        ours.push(native(&work));
        for (side, regroups) in [(&mut theirs, false), (&mut regrouped, true)] {
            let run = |precision: &Precision| -> Outcome {
                peer::run(
                    "classifier/classifier_peer.py",
                    &Workload { regroups, precision: *precision, ..work.clone() },
                )
            };
            side.extend(precisions.iter().map(run).min_by(|a, b| a.seconds.total_cmp(&b.seconds)));
        }
    }
    table::header("transformers", rounds);
    table::row("the same steps, s", [&ours, &theirs], |run| run.seconds);
    table::row("steps by length, s", [&ours, &regrouped], |run| run.seconds);
    table::row("accuracy", [&ours, &theirs], |run| run.accuracy);
}
