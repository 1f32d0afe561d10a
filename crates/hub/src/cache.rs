//! One repository's folder in the cache, laid out and locked as `huggingface_hub` does it.

use std::fs::TryLockError;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fs_err::File;

const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_PAUSE: Duration = Duration::from_millis(50);

pub struct Cache {
    root: PathBuf,
    locks: PathBuf,
}

impl Cache {
    /// `folder` reads like `models--OWNER--NAME`.
    pub fn new(cache: &Path, folder: &str) -> Self {
        Self { root: cache.join(folder), locks: cache.join(".locks").join(folder) }
    }

    /// The commit that a branch or tag last had, or else the revision itself.
    pub fn commit(&self, revision: &str) -> String {
        let reference = fs_err::read_to_string(self.reference(revision));
        reference.map_or_else(|_| revision.to_owned(), |commit| commit.trim().to_owned())
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.root.join("snapshots").join(commit)
    }

    pub fn absence_marker(&self, commit: &str, name: &str) -> PathBuf {
        self.root.join(".no_exist").join(commit).join(name)
    }

    /// `None` if another process holds the lock for too long.
    pub fn lock<'a>(&'a self, etag: &'a str) -> io::Result<Option<Blob<'a>>> {
        fs_err::create_dir_all(&self.locks)?;
        fs_err::create_dir_all(self.root.join("blobs"))?;
        let lock = File::create(self.locks.join(format!("{etag}.lock")))?.into_file();
        let start = Instant::now();
        while start.elapsed() < LOCK_PATIENCE {
            match lock.try_lock() {
                Ok(()) => return Ok(Some(Blob { cache: self, etag, _lock: lock })),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    fn reference(&self, revision: &str) -> PathBuf {
        self.root.join("refs").join(revision)
    }
}

/// A file's content, which this process alone may write for now.
pub struct Blob<'a> {
    cache: &'a Cache,
    etag: &'a str,
    _lock: std::fs::File,
}

impl Blob<'_> {
    pub fn exists(&self) -> bool {
        self.path().is_file()
    }

    /// Keeps what `write` writes, unless it fails.
    pub fn fill<E: From<io::Error>>(
        &self,
        write: impl FnOnce(&mut File) -> Result<(), E>,
    ) -> Result<(), E> {
        self.replace(&self.path(), |draft| {
            let mut file = File::create(draft)?;
            write(&mut file)?;
            Ok(file.sync_all()?)
        })
    }

    /// Shows the content as `name` in the commit's snapshot, then points the revision at that.
    pub fn publish(&self, revision: &str, commit: &str, name: &str) -> io::Result<()> {
        // Relative, so that the cache can be moved or mounted elsewhere.
        let up = "../".repeat(name.split('/').count() + 1);
        let target = format!("{up}blobs/{}", self.etag);
        self.replace(&self.cache.snapshot(commit).join(name), |draft| {
            datapalate_os::symlink(&target, draft)
                .or_else(|_| fs_err::copy(self.path(), draft).map(drop))
        })?;
        if self.cache.commit(revision) == commit {
            return Ok(());
        }
        self.replace(&self.cache.reference(revision), |draft| fs_err::write(draft, commit))
    }

    /// Readers take no lock, so they must find all of a file or none of it.
    fn replace<E: From<io::Error>>(
        &self,
        path: &Path,
        make: impl FnOnce(&Path) -> Result<(), E>,
    ) -> Result<(), E> {
        path.parent().map(fs_err::create_dir_all).transpose()?;
        let draft = self.path().with_added_extension("incomplete");
        // A process that was killed may have left one.
        let _ = fs_err::remove_file(&draft);
        make(&draft).and_then(|()| Ok(fs_err::rename(&draft, path)?)).inspect_err(|_| {
            let _ = fs_err::remove_file(&draft);
        })
    }

    fn path(&self) -> PathBuf {
        self.cache.root.join("blobs").join(self.etag)
    }
}

/// Names come from servers and from downloaded lists, and must not lead out of their folder.
pub fn is_inside(name: &str) -> bool {
    name.split(['/', '\\']).all(|part| !matches!(part, "" | "." | ".."))
}
