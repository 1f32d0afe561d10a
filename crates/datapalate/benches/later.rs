//! Times a later trial of each built-in task, whole, in both engines: a new dataset from the same
//! pool, once an earlier trial has warmed the cache. The torch engine is transformers + PEFT.
//!
//! `cargo bench --bench later -- ROUNDS [TASK…]`

#[path = "shared/table.rs"]
mod table;

use std::path::Path;
use std::time::Instant;

use datapalate_arena::Arena;
use datapalate_engine::CacheSettings;
use datapalate_lab::{Arm, Bench, Lab, Progress, Silent};
use datapalate_records::{Site, Slices};
use datapalate_store::Store;
use datapalate_tasks::{BUILT_IN, EngineName, Protocol, Reference, Split, Task};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a trial's caller waits for: feedback or, under `rank`, the target.
fn trial(bench: &Bench, seed: u64) -> (f64, f64) {
    let split =
        if bench.task.spec.protocol == Protocol::Rank { Split::Target } else { Split::Feedback };
    let dataset = bench.checker.dataset(bench.task.reference(Reference::Random, seed)).unwrap();
    let clock = Instant::now();
    let measured = bench.measure(vec![Arm::fixed("later", dataset, [seed]).on(&[split])]);
    let (seconds, slice) =
        (clock.elapsed().as_secs_f64(), Slices::new(&bench.task).on(split).unwrap());
    (seconds, slice.score(&measured.unwrap()[0].trials).unwrap().soft.score)
}

fn compare(name: &str, rounds: usize, scratch: &Path) {
    let cache = Some(CacheSettings { folder: scratch.join("cache"), max_bytes: 6_000_000_000 });
    let lab = Lab {
        store: Store::open(scratch).unwrap().into(),
        cache,
        progress: Progress::new(Silent),
        program: None,
    };
    let python = std::env::var_os("DATAPALATE_TEST_PYTHON").expect("set DATAPALATE_TEST_PYTHON");
    let [native, torch] = [EngineName::Native, EngineName::Torch].map(|engine| {
        let mut task = Task::open(name, None).unwrap();
        task.spec.recipe.engine = engine;
        lab.bench(task, Site { python: Some((&python).into()), ..Site::default() }).unwrap()
    });
    trial(&native, 0);
    // Starts Python and loads the model, so that neither is timed.
    let torch = Arena::new(torch);
    torch.view(0).embed(&["Warm.".into()]).unwrap();
    let both = (1..=rounds as u64).map(|seed| (trial(&native, seed), trial(&torch.bench, seed)));
    let (ours, theirs): (Vec<_>, Vec<_>) = both.unzip();
    table::row(&format!("{name}, s"), [&ours, &theirs], |run| run.0);
    for ((_, ours), (_, theirs)) in ours.iter().zip(&theirs) {
        println!("  soft scores {ours:.3} and {theirs:.3}");
        assert!((ours - theirs).abs() <= 0.05 * theirs.abs(), "the two sides disagree");
    }
}

fn main() {
    let rounds = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(3);
    let all = BUILT_IN.map(|(name, _)| name);
    let named = Vec::from_iter(
        all.into_iter().filter(|name| std::env::args().any(|argument| argument == *name)),
    );
    table::header("torch engine", rounds);
    for name in if named.is_empty() { &all[..] } else { &named } {
        compare(name, rounds, tempfile::tempdir().unwrap().path());
    }
}
