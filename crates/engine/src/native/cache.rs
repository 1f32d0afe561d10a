//! A bounded folder of activations, one file for each sequence.
//!
//! It only saves time: an entry that is missing, damaged or cannot be written is computed again.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::Example;

#[derive(Clone, Debug)]
pub struct CacheSettings {
    pub folder: PathBuf,
    pub max_bytes: u64,
}

impl CacheSettings {
    /// The entries, and those that a crash left half written. Nothing else there is ours.
    fn files(&self) -> std::io::Result<Vec<PathBuf>> {
        let is_ours = |name: &[u8]| {
            name.starts_with(b".tmp")
                || (name.len() == 64 && name.iter().all(u8::is_ascii_hexdigit))
        };
        let entries = self.folder.exists().then(|| fs_err::read_dir(&self.folder)).transpose()?;
        let ours = entries
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| is_ours(entry.file_name().as_encoded_bytes()));
        Ok(ours.map(|entry| entry.path()).collect())
    }

    /// The bytes of each entry.
    pub fn sizes(&self) -> std::io::Result<Vec<u64>> {
        Ok(self.files()?.iter().filter_map(|path| Some(size_and_use(path)?.0)).collect())
    }

    /// Removes every entry, and returns what [`Self::sizes`] did before.
    pub fn clear(&self) -> std::io::Result<Vec<u64>> {
        let sizes = self.sizes()?;
        for path in self.files()? {
            // A run that is going on may have evicted it.
            fs_err::remove_file(&path)
                .or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
        }
        Ok(sizes)
    }
}

#[derive(Clone, Copy)]
pub enum Key<'a> {
    /// The frozen layers' outputs, and perhaps their keys and values.
    Trunk { tokens: &'a [u32], per_token: usize },
    /// The base model's last outputs, where it predicts a supervised token.
    Teacher(&'a Example),
}

pub struct Cache {
    settings: CacheSettings,
    /// A hash of all that an entry depends on, apart from its tokens.
    identity: Sha256,
    opened: SystemTime,
    space: Mutex<Space>,
}

struct Space {
    used: u64,
    /// The entries found at opening, the least recently used last.
    older: Vec<PathBuf>,
}

impl Cache {
    pub fn open(settings: CacheSettings, identity: &str) -> std::io::Result<Self> {
        fs_err::create_dir_all(&settings.folder)?;
        let mut entries: Vec<_> = (settings.files()?.into_iter())
            .filter_map(|path| Some((size_and_use(&path)?, path)))
            .collect();
        entries.sort_by_key(|((_, used), _)| std::cmp::Reverse(*used));
        let space = Space {
            used: entries.iter().map(|((bytes, _), _)| bytes).sum(),
            older: entries.into_iter().map(|(_, path)| path).collect(),
        };
        let (identity, opened) = (Sha256::new_with_prefix(identity), SystemTime::now());
        Ok(Self { settings, identity, opened, space: Mutex::new(space) })
    }

    pub fn has(&self, key: Key) -> bool {
        self.path(key).exists()
    }

    pub fn get(&self, key: Key, length: usize) -> Option<Vec<f32>> {
        let mut file = std::fs::File::open(self.path(key)).ok()?;
        let (mut values, mut checksum) = (vec![0.0; length], [0; 4]);
        file.read_exact(bytemuck::cast_slice_mut(&mut values)).ok()?;
        file.read_exact(&mut checksum).ok()?;
        // A cache that is read-only still serves.
        let _ = file.set_modified(SystemTime::now());
        (checksum == checksum_of(&values)).then_some(values)
    }

    /// Returns whether the entry was kept.
    pub fn put(&self, key: Key, values: &[f32]) -> bool {
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.settings.folder)?;
            file.write_all(bytemuck::cast_slice(values))?;
            file.write_all(&checksum_of(values))?;
            file.persist(self.path(key))?;
            Ok(())
        };
        self.make_room((size_of_val(values) + size_of::<u32>()) as u64) && write().is_ok()
    }

    /// Never evicts what was used since opening. Trials read the same sequences in a cycle, so
    /// that would drop each entry just before its next use.
    fn make_room(&self, bytes: u64) -> bool {
        let Ok(mut space) = self.space.lock() else { return false };
        while space.used + bytes > self.settings.max_bytes {
            let Some(path) = space.older.pop() else { return false };
            if let Some((size, used)) = size_and_use(&path)
                && used < self.opened
                && fs_err::remove_file(&path).is_ok()
            {
                space.used = space.used.saturating_sub(size);
            }
        }
        space.used += bytes;
        true
    }

    fn path(&self, key: Key) -> PathBuf {
        let (mut hash, bytes) = (self.identity.clone(), bytemuck::cast_slice::<u32, u8>);
        match key {
            Key::Trunk { tokens, per_token } => {
                hash.update(per_token.to_le_bytes());
                hash.update(bytes(tokens));
            }
            Key::Teacher(Example { tokens, supervised }) => {
                // No trunk entry has zero values for a token.
                hash.update(0_usize.to_le_bytes());
                hash.update(bytes(tokens));
                hash.update(bytemuck::cast_slice::<bool, u8>(supervised));
            }
        }
        self.settings.folder.join(hex::encode(hash.finalize()))
    }
}

fn checksum_of(values: &[f32]) -> [u8; 4] {
    crc32fast::hash(bytemuck::cast_slice(values)).to_le_bytes()
}

fn size_and_use(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}
