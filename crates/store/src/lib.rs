//! What datapalate remembers: a SQLite database, with datasets and checkpoints beside it by hash.
//!
//! Files are complete before the database names them, and each record is written in one
//! transaction, so a crash at any point leaves a store that opens. Several processes may share it.

mod activity;
mod files;
mod findings;
mod passes;
mod runs;
mod trials;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use activity::{Charge, Reservation};
pub use findings::Sort;
pub use runs::{Claim, Run, RunId, Status, StudyId, Submission};
use rusqlite::{Connection, TransactionBehavior};
use rusqlite_migration::{M, Migrations};
pub use trials::{Item, Trial, TrialId, TrialKey};

/// One entry for each format version. Released ones never change.
const MIGRATIONS: [M; 3] = [
    M::up(include_str!("migrations/1.sql")),
    M::up(include_str!("migrations/2.sql")),
    M::up(include_str!("migrations/3.sql")),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the store {} has format {found}, from a newer datapalate. Upgrade datapalate, or choose \
         another store with --store",
        folder.display()
    )]
    Newer { folder: PathBuf, found: u32 },
    #[error("there is no {0} in this store. `datapalate runs list` shows what there is")]
    Unknown(String),
    #[error("{0} is still going on in another process. Wait for it, or stop it first")]
    Busy(RunId),
    #[error("the store's file {} does not match its hash. Restore it, or use a new store", .0.display())]
    Damaged(PathBuf),
    #[error(
        "the store's database failed: {0}. Check the disk, or choose another store with --store"
    )]
    Database(#[from] rusqlite::Error),
    #[error("the store could not be set up: {0}")]
    Migration(#[from] rusqlite_migration::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub fn is_input(&self) -> bool {
        matches!(self, Self::Newer { .. } | Self::Unknown(_) | Self::Busy(_))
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
        database.pragma_update(None, "foreign_keys", true)?;

        let found: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if found as usize > MIGRATIONS.len() {
            return Err(Error::Newer { folder, found });
        }
        if (found as usize) < MIGRATIONS.len() {
            let one_at_a_time =
                std::fs::File::from(fs_err::File::create(folder.join("migration.lock"))?);
            one_at_a_time.lock()?;
            Migrations::from_slice(&MIGRATIONS).to_latest(&mut database)?;
        }
        // A store that cannot be written to can still be read.
        let _presence = files::sweep_and_stay(&folder).ok();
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
