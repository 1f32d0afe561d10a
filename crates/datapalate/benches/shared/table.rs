//! Prints both sides' medians, and their ratio.

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut all = Vec::from_iter(values);
    all.sort_by(f64::total_cmp);
    (all[(all.len() - 1) / 2] + all[all.len() / 2]) / 2.0
}

pub fn header(peer: &str, rounds: usize) {
    let threads = std::thread::available_parallelism().unwrap();
    println!(
        "{threads} threads, median of {rounds}\n{:<24}{:>12}{peer:>24}{:>8}",
        "", "datapalate", "ratio"
    );
}

pub fn row<T>(name: &str, sides: [&[T]; 2], measure: impl Fn(&T) -> f64) {
    let [ours, theirs] = sides.map(|runs| median(runs.iter().map(&measure)));
    println!("{name:<24}{ours:>12.1}{theirs:>24.1}{:>8.2}", theirs / ours);
}
