//! A job's own side: does what its order says.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use datapalate_engine::CacheSettings;
use datapalate_store::Store;
use datapalate_tasks::Task;

use super::folder::{CHECKPOINT, ENDING, Failure, ORDER, Order, SHARE, TRAINED, read, write};
use crate::examiner::Examiner;
use crate::{Error, Lab, Observer, Plan, Progress};

const BETWEEN_REPORTS: Duration = Duration::from_secs(5);

/// Carries out the order in `folder`, and leaves its results or its failure there.
pub fn work(folder: &Path) -> Result<(), Error> {
    let no_order = || {
        Error::Input(format!("{} holds no order that this datapalate can read", folder.display()))
    };
    let outcome = carry_out(read(folder, ORDER).ok_or_else(no_order)?, folder);
    let failure = outcome
        .as_ref()
        .err()
        .map(|error| Failure { cause: error.to_string(), is_input: error.is_input() });
    write(folder, ENDING, &failure).and(outcome)
}

fn carry_out(order: Order, folder: &Path) -> Result<(), Error> {
    // A bench needs a store, and the real one is the coordinator's alone.
    let unused = tempfile::tempdir()?;
    let lab = Lab {
        store: Store::open(unused.path())?,
        cache: order.cache.map(|(folder, max_bytes)| CacheSettings { folder, max_bytes }),
        progress: Progress::new(Reporter {
            folder: folder.to_owned(),
            last: Cell::new(Instant::now()),
        }),
    };
    let mut task = Task::reopen(&order.task, order.data_seed)?;
    task.spec.recipe.engine = order.engine;
    let mut bench = lab.bench_at(task, order.site)?;
    bench.scorer.edition = order.scorer_edition;
    let is_same = bench.conditions.recipe_fingerprint == order.recipe_fingerprint
        && bench.conditions.engine == order.engine_id
        && order
            .evaluations
            .iter()
            .all(|own| bench.items_key(own.split, own.repeat).as_ref() == Some(&own.key));
    if !is_same {
        return Err(Error::Job(format!(
            "a job found another `{}`, model or datapalate than its coordinator has. All machines must share the same files",
            order.task
        )));
    }

    let dataset = order.dataset.map(|path| bench.dataset_at(&path)).transpose()?;
    let plan = Plan {
        name: &order.name,
        dataset: dataset.as_ref(),
        seed: order.seed,
        keep_order: order.keep_order,
    };
    let splits = Vec::from_iter(order.evaluations.iter().map(|own| own.split));
    lab.progress.announce(&plan.label(), bench.estimate(&[plan], &splits)?, bench.is_timed());
    let mut checkpoint = order.checkpoint;
    if let (Some(dataset), None) = (&dataset, &checkpoint) {
        let out = checkpoint.insert(folder.join(CHECKPOINT));
        write(folder, TRAINED, &bench.train(plan, dataset, out)?)?;
    }
    let mut examiner = Examiner::new(&bench, checkpoint.as_deref(), folder)?;
    for own in &order.evaluations {
        write(folder, &own.file(), &bench.evaluate(&mut examiner, plan, own.split, own.repeat)?)?;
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
