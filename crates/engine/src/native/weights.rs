//! Tensors in safetensors files, mapped into memory and converted when they are used.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::Error;

pub const MODEL_FILE: &str = "model.safetensors";
/// Older models have only this, which the torch engine alone can read.
const PICKLED_FILE: &str = "pytorch_model.bin";

#[derive(Clone)]
pub struct Tensor {
    file: Arc<Mmap>,
    start: usize,
    dtype: Dtype,
    pub shape: Vec<usize>,
}

impl Tensor {
    pub fn append_all(&self, out: &mut Vec<f32>) {
        self.append(0..self.shape.iter().product(), out);
    }

    /// Appends a range of the flattened elements.
    pub fn append(&self, elements: Range<usize>, out: &mut Vec<f32>) {
        let size = self.dtype.bitsize() / 8;
        let bytes = &self.file[self.start..][elements.start * size..elements.end * size];
        let halves = bytes.as_chunks().0.iter();
        match self.dtype {
            Dtype::BF16 => out.extend(halves.map(|b| bf16::from_le_bytes(*b).to_f32())),
            Dtype::F16 => out.extend(halves.map(|b| f16::from_le_bytes(*b).to_f32())),
            _ => out.extend(bytes.as_chunks().0.iter().map(|b| f32::from_le_bytes(*b))),
        }
    }
}

pub struct Weights {
    origin: PathBuf,
    tensors: HashMap<String, Tensor>,
}

impl Weights {
    pub fn of_model(folder: &Path) -> Result<Self, Error> {
        let mut tensors = HashMap::new();
        for shard in shards(folder)? {
            tensors.extend(Self::of_file(&shard)?.tensors);
        }
        Ok(Self { origin: folder.to_owned(), tensors })
    }

    pub fn of_file(path: &Path) -> Result<Self, Error> {
        let file = Arc::new(map(path)?);
        let (header, metadata) =
            SafeTensors::read_metadata(&file).map_err(|cause| Error::damaged(path, cause))?;
        let tensors = metadata.tensors().into_iter().map(|(name, info)| {
            let start = size_of::<u64>() + header + info.data_offsets.0;
            let shape = info.shape.clone();
            (name, Tensor { file: file.clone(), start, dtype: info.dtype, shape })
        });
        Ok(Self { origin: path.to_owned(), tensors: tensors.collect() })
    }

    pub fn renamed(self, rename: impl Fn(&str) -> String) -> Self {
        let tensors = self.tensors.into_iter().map(|(name, tensor)| (rename(&name), tensor));
        Self { origin: self.origin, tensors: tensors.collect() }
    }

    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.shape.as_slice()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Tensor, Error> {
        let fault = match self.tensors.get(name) {
            None => format!("the tensor {name} is missing"),
            Some(found) if found.shape != shape => {
                format!("the tensor {name} has shape {:?}, not {shape:?}", found.shape)
            }
            Some(found) if ![Dtype::F32, Dtype::BF16, Dtype::F16].contains(&found.dtype) => {
                return Err(Error::Unsupported(format!("{} weights", found.dtype)));
            }
            Some(found) => return Ok(found.clone()),
        };
        Err(Error::damaged(&self.origin, fault))
    }

    pub fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let mut values = Vec::new();
        self.get(name, shape)?.append_all(&mut values);
        Ok(values)
    }
}

/// The SHA-256 of a model's weight files, one after the other.
pub fn weights_sha256(folder: &Path) -> Result<String, Error> {
    let mut hash = Sha256::new();
    for file in weight_files(folder)? {
        hash.update(&map(&file)?[..]);
    }
    Ok(hex::encode(hash.finalize()))
}

/// The files that hold a model's weights.
pub fn weight_files(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let (shards, pickled) = (shards(folder)?, folder.join(PICKLED_FILE));
    let is_pickled = pickled.exists() && !shards.iter().any(|shard| shard.exists());
    Ok(if is_pickled { vec![pickled] } else { shards })
}

fn shards(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, String>,
    }
    let (single, index) = (folder.join(MODEL_FILE), folder.join("model.safetensors.index.json"));
    if single.exists() || !index.exists() {
        return Ok(vec![single]);
    }
    let Index { weight_map } = serde_json::from_slice(&fs_err::read(&index)?)
        .map_err(|cause| Error::damaged(&index, cause))?;
    let names: BTreeSet<String> = weight_map.into_values().collect();
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

#[allow(unsafe_code, reason = "weights are too large to copy")]
fn map(path: &Path) -> Result<Mmap, Error> {
    let file = fs_err::File::open(path)?;
    // SAFETY: weight files are written once and replaced only by renaming, never in place.
    Ok(unsafe { Mmap::map(&file) }?)
}
