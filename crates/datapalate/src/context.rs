//! What every command is given: the store, what may be shown, and who is told of progress.

use std::path::PathBuf;

use datapalate_init::prepared;
use datapalate_lab::{Lab, Progress, Silent, places};
use datapalate_records::{Error, Site};
use datapalate_report::Shown;
use datapalate_store::Store;
use datapalate_tasks::Task;

pub struct Context {
    /// In place of `DATAPALATE_STORE`, or the user's data folder.
    pub store: Option<PathBuf>,
    /// What pages may show.
    pub shown: Shown,
    pub progress: Progress,
    /// The `datapalate` command. Without it, trials run in this process, and no agent
    /// can be given a secret.
    pub program: Option<PathBuf>,
}

impl Default for Context {
    fn default() -> Self {
        Self {
            store: None,
            shown: Shown::default(),
            progress: Progress::new(Silent),
            program: None,
        }
    }
}

impl Context {
    pub(crate) fn store_folder(&self) -> Result<PathBuf, Error> {
        self.store.clone().map_or_else(places::store, Ok)
    }

    pub(crate) fn store(&self) -> Result<Store, Error> {
        Ok(Store::open(&self.store_folder()?)?)
    }

    /// Opens a task, after making it from its `source` if it has one.
    pub(crate) fn task(
        &self,
        name: &str,
        data_seed: Option<u64>,
        flags: &Site,
    ) -> Result<Task, Error> {
        let (site, note) = (places::site(flags.clone())?, |line: &str| self.progress.note(line));
        Ok(Task::open(&prepared(name, || self.store_folder(), &site, &note)?, data_seed)?)
    }

    pub(crate) fn lab(&self) -> Result<Lab, Error> {
        self.progress.restart();
        Ok(Lab {
            cache: places::cache()?,
            store: self.store()?.into(),
            progress: self.progress.clone(),
            program: self.program.clone(),
        })
    }
}
