//! Times one trial in datapalate and in transformers + PEFT, alternately, and checks that they agree.
//!
//! `cargo bench --bench trial -- ROUNDS`

mod gemm;
#[path = "../shared/table.rs"]
mod table;
mod workload;

use workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let rounds = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(3);
    let scratch = tempfile::tempdir().unwrap();
    let workload = Workload { timed: true, ..Workload::new(160, 8, 160, scratch.path()) };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let mut best: f64 = 0.0;
    for round in 1..=rounds {
        let (native, peer) = (workload.native(&scratch.path().join("trained")), workload.peer());
        let same = native.outputs.iter().zip(&peer.outputs).filter(|(a, b)| a == b).count();
        let apart = native.loss_difference(&peer);
        println!(
            "round {round}: losses within {:.4}%, {same} of {} outputs equal",
            100.0 * apart,
            peer.outputs.len()
        );
        // Each side trains its own adapter, so rounding may tip a near tie.
        assert!(apart < 0.01 && 100 * same >= 95 * peer.outputs.len(), "the two sides disagree");
        best = best.max(gemm::best_flops());
        ours.push(native);
        theirs.push(peer);
    }

    let sides = [ours.as_slice(), &theirs];
    table::header("transformers + PEFT", rounds);
    table::row("training, s", sides, |run| run.training_seconds);
    table::row("generation, s", sides, |run| run.generation_seconds);
    table::row("trial, s", sides, |run| run.training_seconds + run.generation_seconds);
    table::row("peak memory, MiB", sides, |run| run.peak_mebibytes().unwrap_or(f64::NAN));
    let useful = table::median(ours.iter().map(|run| workload.useful_flops(&run.step_seconds)));
    println!(
        "training steps: {:.0} useful GFLOPS, {:.0}% of the GEMM crate's best, {:.0}",
        useful / 1e9,
        100.0 * useful / best,
        best / 1e9
    );
}
