//! Times one retrieval trial in datapalate and in sentence-transformers, alternately, and checks
//! that they agree.
//!
//! `cargo bench --bench encoder -- ROUNDS [MOST_ROWS]`

#[path = "../shared/table.rs"]
mod table;
mod workload;

use datapalate_data::Body;
use datapalate_hub::Hub;
use datapalate_tasks::{Reference, Row, Task};
use workload::Workload;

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
        model: Hub::from_env()
            .model_dir(&recipe.model, recipe.revision.as_deref(), &|_| ())
            .unwrap(),
        max_tokens: recipe.max_tokens,
        optimizer: recipe.optimizer.clone(),
        steps: std::iter::repeat_n(epoch, recipe.epochs).flatten().collect(),
        texts: queries.take(most).chain(searched.take(most)).collect(),
        threads: std::thread::available_parallelism().unwrap().get(),
        timed: true,
    }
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

    let sides = [ours.as_slice(), &theirs];
    table::header("sentence-transformers", rounds);
    table::row("training, s", sides, |run| run.training_seconds);
    table::row("embedding, s", sides, |run| run.embedding_seconds);
    table::row("trial, s", sides, |run| run.training_seconds + run.embedding_seconds);
    table::row("peak memory, MiB", sides, |run| run.peak_mebibytes().unwrap_or(f64::NAN));
}
