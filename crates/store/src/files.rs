//! Files and checkpoint folders, named by the SHA-256 of their content.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};

use crate::{Error, Store};

impl Store {
    pub fn put_file(&self, content: &[u8]) -> Result<String, Error> {
        let hash = hex::encode(Sha256::digest(content));
        if self.file(&hash).is_err() {
            let mut file = NamedTempFile::new_in(self.place("tmp")?)?;
            file.write_all(content)?;
            file.as_file().sync_all()?;
            file.persist(self.place("files")?.join(&hash)).map_err(|failure| failure.error)?;
        }
        Ok(hash)
    }

    /// Whole or not.
    pub fn has_file(&self, hash: &str) -> bool {
        self.folder.join("files").join(hash).exists()
    }

    /// The path of a stored file, once its content is seen to be whole.
    pub fn file(&self, hash: &str) -> Result<PathBuf, Error> {
        let path = self.folder.join("files").join(hash);
        if hex::encode(file_hash(&path)?) == hash { Ok(path) } else { Err(Error::Damaged(path)) }
    }

    /// An empty folder on the store's own disk, for [`Store::put_checkpoint`].
    pub fn scratch(&self) -> Result<TempDir, Error> {
        Ok(TempDir::new_in(self.place("tmp")?)?)
    }

    /// Takes in a folder that lies on the store's own disk.
    pub fn put_checkpoint(&self, written: &Path) -> Result<String, Error> {
        sync_folder(written)?;
        let hash = folder_hash(written)?;
        let place = self.place("checkpoints")?.join(&hash);
        if place.exists() && self.checkpoint(&hash).is_err() {
            fs_err::remove_dir_all(&place)?;
        }
        // An equal one may be there already, even from another process a moment ago.
        fs_err::rename(written, &place)
            .or_else(|error| if place.is_dir() { Ok(()) } else { Err(error) })?;
        Ok(hash)
    }

    /// The path of a stored checkpoint, once its content is seen to be whole.
    pub fn checkpoint(&self, hash: &str) -> Result<PathBuf, Error> {
        let path = self.folder.join("checkpoints").join(hash);
        if !path.exists() {
            return Err(Error::Deleted(path));
        }
        if folder_hash(&path)? == hash { Ok(path) } else { Err(Error::Damaged(path)) }
    }
}

/// Removes what killed processes left half written, if no other has the store open. Returns the
/// lock that keeps later ones from doing the same to this one.
pub(crate) fn clean_up_and_lock(store: &Path) -> std::io::Result<std::fs::File> {
    let lock = std::fs::File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(store.join("tmp.lock"))?;
    if lock.try_lock().is_ok() {
        let entries = fs_err::read_dir(store.join("tmp")).into_iter().flatten().flatten();
        // The files of an evaluator that failed have other names, and are kept for the user.
        for entry in
            entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".tmp"))
        {
            let _ =
                fs_err::remove_dir_all(entry.path()).or_else(|_| fs_err::remove_file(entry.path()));
        }
        lock.unlock()?;
    }
    lock.lock_shared()?;
    Ok(lock)
}

fn sync_folder(folder: &Path) -> Result<(), Error> {
    for entry in fs_err::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { sync_folder(&path)? } else { fs_err::File::open(path)?.sync_all()? }
    }
    Ok(())
}

/// A piece at a time, since a model's weights may be larger than memory.
fn file_hash(path: &Path) -> Result<[u8; 32], Error> {
    let (mut file, mut hash) =
        (BufReader::with_capacity(1 << 20, fs_err::File::open(path)?), Sha256::new());
    while let piece @ [_, ..] = file.fill_buf()? {
        let length = piece.len();
        hash.update(piece);
        file.consume(length);
    }
    Ok(hash.finalize().into())
}

fn folder_hash(folder: &Path) -> Result<String, Error> {
    let mut files = fs_err::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    files.sort_by_key(fs_err::DirEntry::file_name);
    let mut hash = Sha256::new();
    for file in files {
        hash.update(file.file_name().as_encoded_bytes());
        if file.path().is_dir() {
            hash.update(folder_hash(&file.path())?);
        } else {
            hash.update(file_hash(&file.path())?);
        }
    }
    Ok(hex::encode(hash.finalize()))
}

/// Whether another process has the store open.
pub(crate) fn is_in_use(store: &Path) -> bool {
    let lock = std::fs::File::open(store.join("tmp.lock"));
    lock.is_ok_and(|lock| matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)))
}
