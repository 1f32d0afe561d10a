//! The files through which a job and its coordinator talk. Each appears whole, or not at all.

use std::fs::{File, TryLockError};
use std::io::ErrorKind::{DirectoryNotEmpty, NotFound, ResourceBusy};
use std::io::Write;
use std::path::{Path, PathBuf};

use datapalate_tasks::{EngineName, ItemScore, Split, sha256};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Want;
use crate::trial::item;
use crate::{Bench, Error, Executor, Site};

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
    pub data_seed: u64,
    pub engine: EngineName,
    /// The job must arrive at the same two, or it is not this trial that it would do.
    pub recipe_fingerprint: String,
    pub engine_id: String,
    /// The coordinator's, since an evaluator may write among its own files.
    pub scorer_edition: String,
    pub site: Site,
    pub cache: Option<(PathBuf, u64)>,
    pub name: String,
    pub seed: u64,
    pub keep_order: bool,
    pub dataset: Option<PathBuf>,
    /// If it has been trained already.
    pub checkpoint: Option<PathBuf>,
    pub evaluations: Vec<Evaluation>,
}

#[derive(Serialize, Deserialize)]
pub struct Evaluation {
    pub split: Split,
    pub repeat: usize,
    pub key: String,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub cause: String,
    pub is_input: bool,
}

impl Evaluation {
    /// Of its item scores and seconds.
    pub fn file(&self) -> String {
        format!("scores-{}.json", self.key.replace('/', "-"))
    }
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
    bench: &'a Bench<'a>,
    pub want: Want<'a>,
    /// Also the job's.
    pub name: String,
    pub path: PathBuf,
}

impl<'a> Folder<'a> {
    pub fn new(bench: &'a Bench<'a>, want: Want<'a>) -> Self {
        let (store, key) = (bench.lab.store.folder(), bench.key(want.plan));
        let trial = json!([
            store.to_string_lossy(),
            key.recipe,
            key.dataset,
            key.seed,
            key.engine,
            key.keep_order
        ]);
        let name = format!("datapalate-{:.16}", sha256(trial.to_string()));
        Self { bench, want, path: store.join("jobs").join(&name), name }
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

    /// The evaluations that are wanted, and not in the store.
    pub fn missing(&self) -> Result<Vec<Evaluation>, Error> {
        let (bench, Want { plan, splits, repeats }) = (self.bench, self.want);
        let (store, mut missing) = (&bench.lab.store, Vec::new());
        let stored = store.trial(bench.key(plan))?;
        for repeat in 0..repeats {
            for &split in splits {
                let Some(key) = bench.items_key(split, repeat) else { continue };
                let items = stored.as_ref().map(|trial| store.items(trial.id, &key)).transpose()?;
                missing.extend(items.flatten().is_none().then_some(Evaluation {
                    split,
                    repeat,
                    key,
                }));
            }
        }
        Ok(missing)
    }

    /// This hashes the dataset and the checkpoint, so it is for a job that is about to be submitted.
    pub fn order(&self, evaluations: Vec<Evaluation>) -> Result<Order, Error> {
        let (bench, plan, store) = (self.bench, self.want.plan, &self.bench.lab.store);
        let stored = store.trial(bench.key(plan))?;
        let dataset = plan.dataset.map(|dataset| {
            store.put_file(dataset.content.as_bytes()).and_then(|hash| store.file(&hash))
        });
        // The job trains again what is damaged or gone.
        let checkpoint = stored.and_then(|trial| store.checkpoint(&trial.checkpoint?).ok());
        let alone = Site {
            executor: Some(Executor::Local),
            jobs: Some(1),
            processes: Some(bench.site.processes()),
            ..bench.site.clone()
        };
        Ok(Order {
            task: bench.task.source.clone(),
            data_seed: bench.task.data_seed,
            engine: bench.task.spec.recipe.engine,
            recipe_fingerprint: bench.conditions.recipe_fingerprint.clone(),
            engine_id: bench.conditions.engine.clone(),
            scorer_edition: bench.scorer.edition.clone(),
            site: alone,
            cache: bench.lab.cache.clone().map(|cache| (cache.folder, cache.max_bytes)),
            name: plan.name.into(),
            seed: plan.seed,
            keep_order: plan.keep_order,
            dataset: dataset.transpose()?,
            checkpoint,
            evaluations,
        })
    }

    /// Clears out what an earlier attempt has left.
    pub fn place(&self, order: &Order) -> Result<(), Error> {
        self.remove()?;
        fs_err::create_dir_all(&self.path)?;
        // The clearing may have stopped early, and no old result may pass for the new order's.
        for entry in fs_err::read_dir(&self.path)? {
            let path = entry?.path();
            if path.extension().is_some_and(|own| own == "json") {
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
        let (store, plan, checkpoint) =
            (&self.bench.lab.store, self.want.plan, self.path.join(CHECKPOINT));
        let key = self.bench.key(plan);
        if let Some((log, seconds)) =
            read::<(Value, f64)>(&self.path, TRAINED).filter(|_| checkpoint.is_dir())
        {
            let hash = store.move_checkpoint(&checkpoint)?;
            // Scores of this checkpoint must not be filed under one that another process trained meanwhile.
            if store.put_trial(key, Some(&hash), &log, seconds)?.checkpoint != Some(hash) {
                return self.remove();
            }
        }
        let trial = match plan.dataset {
            Some(_) => store.trial(key)?,
            None => Some(self.bench.stored_training(plan)?),
        };
        let ordered =
            read::<Order>(&self.path, ORDER).into_iter().flat_map(|order| order.evaluations);
        for (trial, evaluation) in trial.iter().cycle().zip(ordered) {
            if let Some((scores, seconds)) =
                read::<(Vec<ItemScore>, f64)>(&self.path, &evaluation.file())
            {
                store.put_items(
                    trial.id,
                    &evaluation.key,
                    &Vec::from_iter(scores.into_iter().map(item)),
                    seconds,
                )?;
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
        let (label, log) = (self.want.plan.label(), self.path.join(LOG));
        let last = datapalate_engine::last_lines(&log);
        Error::Job(format!("the job of {label} {how}. Its log is {}{last}", log.display()))
    }
}
