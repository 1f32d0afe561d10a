//! What datapalate remembers: a SQLite database, with datasets and checkpoints beside it by hash.
//!
//! Files are complete before the database names them, and each record is written in one
//! transaction, so a crash at any point leaves a store that opens. Several processes may share it.

mod activity;
mod files;
mod findings;
mod json;
mod migrations;
mod passes;
mod runs;
mod trials;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use activity::{Charge, Reservation};
pub use findings::{Begun, Finding};
pub use runs::{Claim, Run, RunId, Status, StudyId};
use rusqlite::{Connection, TransactionBehavior};
pub use trials::{EvaluationKey, Training, TrainingKey};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the store {} has format {found}, from a newer datapalate. Upgrade datapalate, or choose \
         another store with --store",
        folder.display()
    )]
    Newer { folder: PathBuf, found: u32 },
    #[error("an older datapalate is using the store {}, which this one must upgrade. Wait for it to end", .0.display())]
    InUse(PathBuf),
    #[error("there is no {0} in this store. `datapalate runs list` shows what there is")]
    Unknown(String),
    #[error("{0} is not finished. `datapalate resume {0}` goes on with it")]
    Unfinished(String),
    #[error("{0} is still going on in another process. Wait for it, or stop it first")]
    Busy(RunId),
    #[error("the store's file {} does not match its hash. Restore it, or use a new store", .0.display())]
    Damaged(PathBuf),
    #[error("the trained weights in {} have been deleted. Restore them, or repeat the work with another --store", .0.display())]
    Deleted(PathBuf),
    #[error(
        "the store's database failed: {0}. Check the disk, or choose another store with --store"
    )]
    Database(#[from] rusqlite::Error),
    #[error("the store could not be set up: {0}")]
    Migration(#[from] rusqlite_migration::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<Error> for datapalate_records::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Newer { .. } | Error::Unknown(_) | Error::Unfinished(_) | Error::Busy(_) => {
                Self::Input(error.to_string())
            }
            _ => Self::Store(error.into()),
        }
    }
}

pub struct Store {
    folder: PathBuf,
    database: Mutex<Connection>,
    /// Tells other processes that `tmp` is in use.
    _presence: Option<std::fs::File>,
}

impl Store {
    /// Opens the store in `folder`, and makes it if there is none.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        fs_err::create_dir_all(folder)?;
        let folder = fs_err::canonicalize(folder)?;
        let mut database = Connection::open(folder.join("store.sqlite"))?;
        database.busy_timeout(Duration::from_secs(60))?;
        database.set_transaction_behavior(TransactionBehavior::Immediate);
        let database = migrations::up_to_date(database, &folder)?;
        database.pragma_update(None, "foreign_keys", true)?;
        // A store that cannot be written to can still be read.
        let _presence = files::clean_up_and_lock(&folder).ok();
        Ok(Self { folder, database: Mutex::new(database), _presence })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A thread that panicked has rolled its transaction back, so the connection is still sound.
    fn database(&self) -> MutexGuard<'_, Connection> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A folder within the store, made if need be.
    fn place(&self, name: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let folder = self.folder.join(name);
        fs_err::create_dir_all(&folder)?;
        Ok(folder)
    }
}
