//! Are the shortest rows the best ones? `cargo run --release --example shortest [TASK]`

use datapalate::{Error, Experiment, View};

fn shortest_first(view: &View) -> Result<Vec<usize>, Error> {
    let lengths = view.lengths(view.pool())?;
    let mut order = Vec::from_iter(0..lengths.len());
    order.sort_by_key(|row| lengths[*row]);
    Ok(order)
}

fn main() -> Result<(), Error> {
    let task = std::env::args().nth(1).unwrap_or_else(|| "tool-repair".into());
    for run in Experiment::new(task).select("shortest", shortest_first)?.runs {
        let Some(over) = run.outcome.target_differences.map(|differences| differences.random)
        else {
            return Err(Error::Job(run.cause.unwrap_or_default()));
        };
        println!("{}: {over} over random rows", run.id);
    }
    Ok(())
}
