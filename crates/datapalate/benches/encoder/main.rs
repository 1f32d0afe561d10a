//! Times one retrieval trial in datapalate and in sentence-transformers, alternately, and checks
//! that they agree.
//!
//! `cargo bench --bench encoder -- ROUNDS [MOST_ROWS]`

mod workload;

use datapalate_data::Body;
use datapalate_tasks::{Reference, Row, Task};
use workload::{Outcome, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The built-in task's recipe on its expert's rows, and then its target's queries and documents.
fn built_in(most: usize) -> Workload {
    let task = Task::open("hard-negatives", None).unwrap();
    let recipe = &task.spec.recipe;
    let texts_of = |row: Row| {
        let Body::Retrieval(row) = row.body else { panic!("the task is one of retrieval") };
        [vec![row.query, row.positive], row.negatives].concat()
    };
    let rows: Vec<_> =
        task.reference(Reference::Expert, 1).into_iter().take(most).map(texts_of).collect();
    let epoch = rows.chunks(recipe.batch).map(<[_]>::to_vec);

    let (target, documents) = (&task.rows.target, &task.rows.documents);
    let queries = target.iter().map(|row| task.kind.request(row));
    let searched = documents.iter().filter(|d| target.iter().any(|row| row.category == d.category));
    let searched = searched.map(|row| task.kind.fields(row)["text"].as_str().unwrap().to_owned());
    Workload {
        model: datapalate_hub::model_dir(&recipe.model, recipe.revision.as_deref(), &|_| ())
            .unwrap(),
        max_tokens: recipe.max_tokens,
        optimizer: recipe.optimizer.clone(),
        steps: std::iter::repeat_n(epoch, recipe.epochs).flatten().collect(),
        texts: queries.take(most).chain(searched.take(most)).collect(),
        threads: std::thread::available_parallelism().unwrap().get(),
    }
}

fn median(outcomes: &[Outcome], seconds: fn(&Outcome) -> f64) -> f64 {
    let mut all: Vec<f64> = outcomes.iter().map(seconds).collect();
    all.sort_by(f64::total_cmp);
    (all[(all.len() - 1) / 2] + all[all.len() / 2]) / 2.0
}

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse().ok());
    let (rounds, most) = (numbers.next().unwrap_or(3), numbers.next().unwrap_or(usize::MAX));
    let (workload, scratch) = (built_in(most), tempfile::tempdir().unwrap());
    let rows: usize = workload.steps.iter().map(Vec::len).sum();
    println!("{rows} rows in {} steps, then {} texts", workload.steps.len(), workload.texts.len());
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 1..=rounds {
        let (native, peer) = (workload.native(scratch.path()), workload.peer());
        let (losses, vectors) = (native.loss_difference(&peer), native.vector_distance(&peer));
        println!(
            "round {round}: losses within {:.4}%, vectors within {vectors:.1e}",
            100.0 * losses
        );
        assert!(losses < 0.01 && vectors < 0.01, "the two sides disagree");
        ours.push(native);
        theirs.push(peer);
    }

    println!(
        "{} threads, median of {rounds}\n{:<12}{:>12}{:>24}{:>8}",
        workload.threads, "", "datapalate", "sentence-transformers", "ratio"
    );
    let row = |name: &str, seconds| {
        let (ours, theirs) = (median(&ours, seconds), median(&theirs, seconds));
        println!("{name:<12}{ours:>10.1} s{theirs:>22.1} s{:>8.2}", theirs / ours);
    };
    row("training", |outcome| outcome.training_seconds);
    row("embedding", |outcome| outcome.embedding_seconds);
    row("trial", |outcome| outcome.training_seconds + outcome.embedding_seconds);
    if let (Some(ours), Some(theirs)) = (ours[0].peak_mebibytes(), theirs[0].peak_mebibytes()) {
        println!("{:<12}{ours:>8} MiB{theirs:>20} MiB", "peak memory");
    }
}
