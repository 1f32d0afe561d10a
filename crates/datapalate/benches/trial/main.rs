//! Times one trial in datapalate and in transformers + PEFT, alternately, and checks that they agree.
//!
//! `cargo bench --bench trial -- ROUNDS`

mod workload;

use workload::{Outcome, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn median(outcomes: &[Outcome], seconds: fn(&Outcome) -> f64) -> f64 {
    let mut all: Vec<f64> = outcomes.iter().map(seconds).collect();
    all.sort_by(f64::total_cmp);
    (all[(all.len() - 1) / 2] + all[all.len() / 2]) / 2.0
}

fn main() {
    let rounds = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(3);
    let scratch = tempfile::tempdir().unwrap();
    let workload = Workload::new(160, 8, 160, scratch.path());
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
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
        ours.push(native);
        theirs.push(peer);
    }

    println!(
        "{} threads, median of {rounds}\n{:<12}{:>12}{:>22}{:>8}",
        workload.threads, "", "datapalate", "transformers + PEFT", "ratio"
    );
    let row = |name: &str, seconds| {
        let (ours, theirs) = (median(&ours, seconds), median(&theirs, seconds));
        println!("{name:<12}{ours:>10.1} s{theirs:>20.1} s{:>8.2}", theirs / ours);
    };
    row("training", |outcome| outcome.training_seconds);
    row("generation", |outcome| outcome.generation_seconds);
    row("trial", |outcome| outcome.training_seconds + outcome.generation_seconds);
}
