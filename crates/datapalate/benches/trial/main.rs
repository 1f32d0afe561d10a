//! Times one trial in datapalate and in transformers + PEFT, alternately, and checks that they agree.
//!
//! `cargo bench --bench trial -- FILE [ROUNDS]`, where the file is the cleaned E2E data set's
//! `devel-fixed.no-ol.csv`.

mod gemm;
#[path = "../shared/products.rs"]
mod products;
#[path = "../shared/table.rs"]
mod table;
mod workload;

use datapalate_data::ColumnMap;
use datapalate_engine::{Arithmetic, Precision};
use datapalate_tasks::kinds::chat::Chat;
use datapalate_tasks::{Kind, Metric, Role, Task, read_rows, rng, subset};
use products::Products;
use workload::{Outcome, Workload, peer};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS: usize = 160;
const ITEMS: usize = 96;

/// To write out the facts in a restaurant's description, with the built-in task's model and rate.
fn extraction(file: &str) -> Task {
    let pairs = ["prompt=ref", "completion=mr"].map(String::from);
    let rows = read_rows(&Chat, Role::Dataset, file, &ColumnMap::parse(&pairs).unwrap()).unwrap();
    let mut task = Task::open("tool-repair", None).unwrap();
    (task.kind, task.spec.kind) = (&Chat, Chat.info().name.into());
    (task.spec.scoring.metric, task.spec.recipe.chat_template) = (Some(Metric::Exact), None);
    (task.spec.recipe.max_tokens, task.spec.recipe.decoding.max_new_tokens) = (256, 64);
    let drawn = subset(&rows, ROWS + ITEMS, &mut rng("benchmark", &[]));
    task.rows.pool = drawn.into_iter().cloned().collect();
    task.rows.target = task.rows.pool.split_off(ROWS);
    task
}

fn seconds(run: &Outcome) -> f64 {
    run.training_seconds + run.generation_seconds
}

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let [file, rest @ ..] = words.as_slice() else {
        return println!("This benchmark takes the cleaned E2E data set: FILE [ROUNDS]");
    };
    let (scratch, rounds) =
        (tempfile::tempdir().unwrap(), rest.first().map_or(3, |n| n.parse().unwrap()));
    let (arithmetic, products) = (Arithmetic::quickest(Precision::Auto), Products::of_pytorch());
    let workload = Workload {
        timed: true,
        arithmetic,
        ..Workload::new(&extraction(file), ROWS, 8, ITEMS, scratch.path())
    };
    let (mut ours, mut theirs, mut best) =
        (Vec::new(), Vec::new(), products.f32.max(products.bf16));
    for round in 1..=rounds {
        let native = workload.native(&scratch.path().join("trained"));
        let peer_in = |precision| {
            let peer = Workload { precision, ..workload.clone() }.peer();
            let same = native.outputs.iter().zip(&peer.outputs).filter(|(a, b)| a == b).count();
            let apart = native.loss_difference(&peer);
            println!(
                "round {round}: {arithmetic} against {precision:?} ({:.0} s): losses within {:.4}%, {same} of {ITEMS} outputs equal",
                seconds(&peer),
                100.0 * apart,
            );
            // Each side trains its own adapter, so rounding may tip a near tie.
            let is_exact = precision == Precision::F32 && arithmetic == Arithmetic::F32_SHARED;
            assert!(
                !is_exact || apart < 0.01 && 100 * same >= 95 * ITEMS,
                "the two sides disagree"
            );
            peer
        };
        let peers = products.precisions().into_iter().map(peer_in);
        theirs.extend(peers.min_by(|a, b| seconds(a).total_cmp(&seconds(b))));
        best = best.max(gemm::best_flops());
        ours.push(native);
    }

    let sides = [ours.as_slice(), &theirs];
    table::header("transformers + PEFT", rounds);
    table::row("training, s", sides, |run| run.training_seconds);
    table::row("generation, s", sides, |run| run.generation_seconds);
    table::row("trial, s", sides, seconds);
    table::row("peak memory, MiB", sides, |run| run.peak_mebibytes().unwrap_or(f64::NAN));
    let useful = table::median(ours.iter().map(|run| workload.useful_flops(&run.step_seconds)));
    println!(
        "training steps: {:.0} useful GFLOPS, {:.0}% of any library's best product, {:.0}",
        useful / 1e9,
        100.0 * useful / best,
        best / 1e9
    );
}
