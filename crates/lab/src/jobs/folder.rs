//! The files through which a job and its coordinator talk. Each appears whole, or not at all.

use std::fs::{File, TryLockError};
use std::io::ErrorKind::{DirectoryNotEmpty, NotFound, ResourceBusy};
use std::io::Write;
use std::path::{Path, PathBuf};

use datapalate_engine::Precision;
use datapalate_records::{Conditions, Error, Executor, Site};
use datapalate_store::EvaluationKey;
use datapalate_tasks::{EngineName, ItemScore, Split, sha256};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Bench;
use crate::arm::Draw;

pub const ORDER: &str = "order.json";
pub const CHECKPOINT: &str = "checkpoint";
/// The training's log and seconds, once the checkpoint is complete.
pub const TRAINED: &str = "trained.json";
pub const SHARE: &str = "share.json";
/// `null`, or a [`Failure`].
pub const ENDING: &str = "ending.json";
pub const LOG: &str = "log";

/// What is still missing of one trial.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub task: String,
    pub engine: EngineName,
    pub precision: Precision,
    /// The job must arrive at the same recipe, engine and items, or it is not this trial that it
    /// would do.
    pub conditions: Conditions,
    pub evaluations: Vec<Evaluation>,
    /// The coordinator's, since an evaluator may write among its own files.
    pub scorer: String,
    pub site: Site,
    pub cache: Option<(PathBuf, u64)>,
    pub name: String,
    pub seed: u64,
    pub keep_order: bool,
    pub dataset: Option<PathBuf>,
    /// If it has been trained already.
    pub checkpoint: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Evaluation {
    pub split: Split,
    pub repeat: usize,
    pub items_sha256: String,
}

impl Evaluation {
    /// Of its item scores and seconds.
    pub fn file(&self) -> String {
        format!("scores-{}-{}.json", self.items_sha256, self.repeat)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub cause: String,
    pub is_input: bool,
}

pub fn write(folder: &Path, name: &str, content: &impl Serialize) -> Result<(), Error> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(content)?)?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name)).map_err(|failure| failure.error)?;
    Ok(())
}

pub fn read<T: DeserializeOwned>(folder: &Path, name: &str) -> Option<T> {
    serde_json::from_slice(&fs_err::read(folder.join(name)).ok()?).ok()
}

/// The coordinator's side.
pub struct Folder<'a> {
    bench: &'a Bench,
    pub draw: Draw<'a>,
    /// Also the job's.
    pub name: String,
    pub path: PathBuf,
}

impl<'a> Folder<'a> {
    pub fn new(bench: &'a Bench, draw: Draw<'a>) -> Self {
        let (store, key) = (bench.lab.store.folder(), bench.training_key(draw));
        let trial = json!([
            store.to_string_lossy(),
            key.training,
            key.dataset,
            key.seed,
            key.engine,
            key.keep_order
        ]);
        let name = format!("datapalate-{:.16}", sha256(trial.to_string()));
        Self { bench, draw, path: store.join("jobs").join(&name), name }
    }

    /// Nothing, if another coordinator has it.
    pub fn lock(&self) -> Result<Option<File>, Error> {
        let locks = self.path.with_file_name("locks");
        fs_err::create_dir_all(&locks)?;
        let file = fs_err::File::create(locks.join(&self.name))?.into_file();
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause.into()),
        }
    }

    /// This hashes the dataset and the checkpoint, so it is for a job that is about to be submitted.
    pub fn order(&self, missing: Vec<(Split, usize)>) -> Result<Order, Error> {
        let (Self { bench, draw, .. }, store) = (self, &self.bench.lab.store);
        let dataset = draw.dataset.map(|dataset| {
            store.put_file(dataset.content.as_bytes()).and_then(|hash| store.file(&hash))
        });
        // The job trains again what is damaged or gone, and other weights need all their scores.
        let stored = bench.stored_training(*draw)?;
        let checkpoint = stored.and_then(|stored| store.checkpoint(&stored.checkpoint?).ok());
        let missing =
            if dataset.is_some() && checkpoint.is_none() { bench.wanted(*draw) } else { missing };
        let evaluation = |(split, repeat)| Evaluation {
            split,
            repeat,
            items_sha256: bench.splits[&split].0.clone(),
        };
        Ok(Order {
            task: bench.task.source.clone(),
            engine: bench.task.spec.recipe.engine,
            precision: bench.task.spec.recipe.precision,
            conditions: bench.conditions.clone(),
            evaluations: missing.into_iter().map(evaluation).collect(),
            scorer: bench.scorer_key(),
            site: Site {
                executor: Some(Executor::Local),
                jobs: Some(1),
                processes: Some(bench.site.processes()),
                ..bench.site.clone()
            },
            cache: bench.lab.cache.clone().map(|cache| (cache.folder, cache.max_bytes)),
            name: draw.arm.name.clone(),
            seed: draw.seed,
            keep_order: draw.arm.keep_order,
            dataset: dataset.transpose()?,
            checkpoint,
        })
    }

    /// Clears out what an earlier attempt has left.
    pub fn place(&self, order: &Order) -> Result<(), Error> {
        self.remove()?;
        fs_err::create_dir_all(&self.path)?;
        // The clearing may have stopped early, and no old result may pass for the new order's.
        for entry in fs_err::read_dir(&self.path)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                fs_err::remove_file(path)?;
            }
        }
        write(&self.path, ORDER, order)
    }

    pub fn remove(&self) -> Result<(), Error> {
        match fs_err::remove_dir_all(&self.path) {
            // NFS keeps a stand-in for a log that someone is still reading.
            Err(cause) if [NotFound, DirectoryNotEmpty, ResourceBusy].contains(&cause.kind()) => {
                Ok(())
            }
            removed => Ok(removed?),
        }
    }

    /// Moves into the store whatever the job has finished, even if it did not finish everything.
    pub fn take_results(&self) -> Result<(), Error> {
        let (Self { bench, draw, path, .. }, store) = (self, &self.bench.lab.store);
        if let Some(trained) = read(path, TRAINED).filter(|_| path.join(CHECKPOINT).is_dir()) {
            let hash = store.put_checkpoint(&path.join(CHECKPOINT))?;
            // Scores of this checkpoint must not be filed under one that another process trained meanwhile.
            if bench.put_training(*draw, Some(&hash), trained)?.checkpoint != Some(hash) {
                return self.remove();
            }
        }
        let stored = match draw.dataset {
            Some(_) => bench.stored_training(*draw)?,
            None => Some(bench.new_training(*draw)?),
        };
        // Another recipe may have the same training, and so the same folder.
        let recipe = &bench.conditions.recipe_fingerprint;
        let order = read::<Order>(path, ORDER)
            .filter(|order| order.conditions.recipe_fingerprint == *recipe);
        let Some((stored, order)) = stored.zip(order) else { return Ok(()) };
        for evaluation in &order.evaluations {
            if let Some((items, seconds)) = read::<(Vec<ItemScore>, f64)>(path, &evaluation.file())
            {
                let key = EvaluationKey {
                    scorer: order.scorer.clone(),
                    repeat: evaluation.repeat,
                    ..EvaluationKey::of_run(stored.id, &order.conditions, &evaluation.items_sha256)
                };
                store.put_item_scores(&key, &items, seconds)?;
            }
        }
        Ok(())
    }

    pub fn share(&self) -> f64 {
        read(&self.path, SHARE).unwrap_or(0.0)
    }

    pub fn is_done(&self) -> bool {
        matches!(read::<Option<Failure>>(&self.path, ENDING), Some(None))
    }

    pub fn failure(&self) -> Option<Error> {
        let Failure { cause, is_input } = read(&self.path, ENDING)?;
        Some(if is_input { Error::Input(cause) } else { Error::Job(cause) })
    }

    pub fn ended(&self, how: &str) -> Error {
        let (label, log) = (self.draw.label(), self.path.join(LOG));
        let last = datapalate_engine::last_lines(&log);
        Error::Job(format!("the job of {label} {how}. Its log is {}{last}", log.display()))
    }
}
