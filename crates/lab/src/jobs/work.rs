//! A job's own side: does what its order says.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use datapalate_engine::CacheSettings;
use datapalate_records::Error;
use datapalate_store::Store;
use datapalate_tasks::Task;

use super::folder::{
    CHECKPOINT, ENDING, Evaluation, Failure, ORDER, Order, SHARE, TRAINED, read, write,
};
use crate::scorer::Scorer;
use crate::{Arm, Lab, Observer, Progress};

const BETWEEN_REPORTS: Duration = Duration::from_secs(5);

/// Carries out the order in `folder`, and leaves its results or its failure there.
pub fn work(folder: &Path) -> Result<(), Error> {
    let no_order = || {
        Error::Input(format!("{} holds no order that this datapalate can read", folder.display()))
    };
    let outcome = execute(read(folder, ORDER).ok_or_else(no_order)?, folder);
    let failure = outcome
        .as_ref()
        .err()
        .map(|error| Failure { cause: error.to_string(), is_input: error.is_input() });
    write(folder, ENDING, &failure).and(outcome)
}

fn execute(order: Order, folder: &Path) -> Result<(), Error> {
    // A bench needs a store, and the real one is the coordinator's alone.
    let unused = tempfile::tempdir()?;
    let lab = Lab {
        store: Store::open(unused.path())?.into(),
        cache: order.cache.map(|(folder, max_bytes)| CacheSettings { folder, max_bytes }),
        program: None,
        progress: Progress::new(Reporter {
            folder: folder.to_owned(),
            last: Cell::new(Instant::now()),
        }),
    };
    let mut task = Task::reopen(&order.task, order.conditions.data_seed)?;
    (task.spec.recipe.engine, task.spec.recipe.precision) = (order.engine, order.precision);
    let bench = lab.bench_for(task, order.site, Some(&order.conditions))?;
    if bench.conditions.trainer() != order.conditions.trainer() {
        return Err(Error::Job(format!(
            "a job was to run the engine `{}`, but its machine has `{}`. Give all machines the same datapalate and processor, or add --precision f32",
            order.conditions.trainer(),
            bench.conditions.trainer()
        )));
    }
    let has_items =
        |wanted: &Evaluation| bench.items_sha256(wanted.split) == Some(&wanted.items_sha256);
    let is_same = bench.conditions.recipe_fingerprint == order.conditions.recipe_fingerprint
        && bench.conditions.engine == order.conditions.engine
        && order.evaluations.iter().all(has_items);
    if !is_same {
        return Err(Error::Job(format!(
            "a job found another `{}`, model or datapalate than its coordinator has. All machines must share the same files",
            order.task
        )));
    }

    let arm = match &order.dataset {
        Some(path) => Arm::fixed(&order.name, bench.dataset_at(path)?, [order.seed]),
        None => Arm::base(),
    };
    let splits = Vec::from_iter(order.evaluations.iter().map(|wanted| wanted.split));
    let arms = [arm.keeping_order(order.keep_order).on(&splits)];
    let mut checkpoint = order.checkpoint;
    for draw in arms[0].draws() {
        lab.progress.announce(&draw.label(), bench.estimate(&arms)?, bench.is_timed());
        if let (Some(dataset), None) = (draw.dataset, &checkpoint) {
            let out = checkpoint.insert(folder.join(CHECKPOINT));
            write(folder, TRAINED, &bench.train(draw, dataset, out)?)?;
        }
        let mut scorer = Scorer::new(&bench, checkpoint.as_deref(), folder)?;
        for wanted in &order.evaluations {
            let scored = bench.evaluate(&mut scorer, draw, wanted.split, wanted.repeat)?;
            write(folder, &wanted.file(), &scored)?;
        }
    }
    Ok(())
}

struct Reporter {
    folder: PathBuf,
    last: Cell<Instant>,
}

impl Observer for Reporter {
    fn note(&self, text: &str) {
        eprintln!("{text}");
    }

    fn status(&self, _: &str, share: f64, _: f64) {
        if self.last.get().elapsed() >= BETWEEN_REPORTS {
            self.last.set(Instant::now());
            let _ = write(&self.folder, SHARE, &share.min(1.0));
        }
    }
}
