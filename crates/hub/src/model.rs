//! The files that make up a model.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::remote::Kind;
use crate::repo::{Repo, is_id};
use crate::{Error, Hub};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const OPTIONAL: [&str; 4] = [
    "tokenizer_config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
];
/// How sentence-transformers reads an encoder. Only a model with the first has the others.
const SENTENCE_FILES: [&str; 4] = [
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
];
/// A server will not start a model that also sees images without these.
const PROCESSOR_FILES: [&str; 3] =
    ["preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"];
const WEIGHTS: &str = "model.safetensors";
const PICKLED: &str = "pytorch_model.bin";
const INDEX: &str = "model.safetensors.index.json";

enum Source<'a> {
    Folder(PathBuf),
    Hub(Repo<'a>),
}

impl Hub {
    /// A folder with the model's configuration, tokenizer and safetensors weights: a local folder
    /// as it is, or a snapshot in the cache. `on_download` hears each file's name as it starts.
    pub fn model_dir(
        &self,
        id_or_folder: &str,
        revision: Option<&str>,
        on_download: &dyn Fn(&str),
    ) -> Result<PathBuf, Error> {
        match self.source(id_or_folder, revision, on_download)? {
            Source::Folder(folder)
                if folder.join(WEIGHTS).is_file() || folder.join(INDEX).is_file() =>
            {
                Ok(folder)
            }
            Source::Folder(_) => Err(Error::NoWeights { repo: folder_label(id_or_folder) }),
            Source::Hub(mut repo) => {
                fetch_tokenizer(&mut repo)?;
                fetch_weights(&mut repo)?;
                Ok(repo.snapshot())
            }
        }
    }

    /// As [`Self::model_dir`], for transformers: the weights may be pickled, and the model's own code
    /// comes too. It is not run here.
    pub fn transformers_dir(
        &self,
        id_or_folder: &str,
        revision: Option<&str>,
        on_download: &dyn Fn(&str),
    ) -> Result<PathBuf, Error> {
        let whole = self.model_dir(id_or_folder, revision, on_download);
        let lacks_weights = matches!(whole, Err(Error::NoWeights { .. }));
        let mut repo = match self.source(id_or_folder, revision, on_download)? {
            Source::Folder(folder) if folder.join(PICKLED).is_file() => return Ok(folder),
            Source::Hub(repo) if whole.is_ok() || lacks_weights => repo,
            _ => return whole,
        };
        let config = read_config(&repo.file(CONFIG)?);
        if lacks_weights && repo.optional_file(PICKLED)?.is_none() {
            return whole;
        }
        if config.get("vision_config").is_some() {
            PROCESSOR_FILES.iter().try_for_each(|name| repo.optional_file(name).map(drop))?;
        }
        let classes = config["auto_map"].as_object().into_iter().flatten();
        for (module, _) in classes.filter_map(|(_, class)| class.as_str()?.split_once('.')) {
            repo.optional_file(&format!("{module}.py"))?;
        }
        Ok(repo.snapshot())
    }

    /// Whether [`Self::model_dir`] would find its weights without a download.
    pub fn has_model(&self, id_or_folder: &str, revision: Option<&str>) -> Result<bool, Error> {
        let Source::Hub(mut repo) = self.source(id_or_folder, revision, &|_| {})? else {
            return Ok(true);
        };
        let shards =
            repo.cached(INDEX).and_then(|index| shard_names(&fs_err::read(index).ok()?).ok());
        Ok(match shards {
            Some(shards) => shards.iter().all(|shard| repo.cached(shard).is_some()),
            None => repo.cached(WEIGHTS).or_else(|| repo.cached(PICKLED)).is_some(),
        })
    }

    /// Asks the Hub for a model, and downloads nothing.
    pub fn reach(&self, id: &str, revision: Option<&str>) -> Result<(), Error> {
        Repo::new(self, Kind::Model, id, revision, &|_| {}).ask_for(CONFIG)
    }

    /// As [`Self::model_dir`], without the weights.
    pub fn tokenizer_dir(
        &self,
        id_or_folder: &str,
        revision: Option<&str>,
    ) -> Result<PathBuf, Error> {
        match self.source(id_or_folder, revision, &|_| {})? {
            Source::Folder(folder) => Ok(folder),
            Source::Hub(mut repo) => fetch_tokenizer(&mut repo).map(|()| repo.snapshot()),
        }
    }

    /// One file of a model.
    pub fn model_file(
        &self,
        id_or_folder: &str,
        revision: Option<&str>,
        name: &str,
    ) -> Result<PathBuf, Error> {
        match self.source(id_or_folder, revision, &|_| {})? {
            Source::Folder(folder) if folder.join(name).is_file() => Ok(folder.join(name)),
            Source::Folder(_) => {
                Err(Error::NoFile { repo: folder_label(id_or_folder), name: name.into() })
            }
            Source::Hub(mut repo) => repo.file(name),
        }
    }

    fn source<'a>(
        &'a self,
        id_or_folder: &'a str,
        revision: Option<&str>,
        on_download: &'a dyn Fn(&str),
    ) -> Result<Source<'a>, Error> {
        if Path::new(id_or_folder).is_dir() {
            Ok(Source::Folder(id_or_folder.into()))
        } else if is_id(id_or_folder) {
            Ok(Source::Hub(Repo::new(self, Kind::Model, id_or_folder, revision, on_download)))
        } else {
            Err(Error::NoFolder(id_or_folder.into()))
        }
    }
}

fn folder_label(folder: &str) -> String {
    format!("model folder {folder}")
}

fn fetch_tokenizer(repo: &mut Repo) -> Result<(), Error> {
    // A cache filled by another program does not always say which files the model lacks, and must
    // still work with no network. One that we left half filled lacks the tokenizer, which comes last.
    let filled = repo.cached(CONFIG).is_some() && repo.cached(TOKENIZER).is_some();
    let config = repo.file(CONFIG)?;
    // These decide the embeddings, so a cache that may lack them will not do.
    if is_encoder(&config) && repo.optional_file(SENTENCE_FILES[0])?.is_some() {
        SENTENCE_FILES[1..].iter().try_for_each(|name| repo.optional_file(name).map(drop))?;
    }
    for name in OPTIONAL {
        match repo.optional_file(name) {
            Err(Error::Offline { .. } | Error::Network { .. }) if filled => break,
            other => other?,
        };
    }
    repo.file(TOKENIZER).map(drop)
}

fn read_config(path: &Path) -> serde_json::Value {
    serde_json::from_slice(&fs_err::read(path).unwrap_or_default()).unwrap_or_default()
}

/// By the name that transformers gives to a model with no head, or with a masked one.
fn is_encoder(config: &Path) -> bool {
    let config = read_config(config);
    let class = config["architectures"][0].as_str().unwrap_or_default();
    config["model_type"] == "bert"
        || class.ends_with("Model") && !class.contains("LMHead")
        || class.ends_with("ForMaskedLM")
}

fn fetch_weights(repo: &mut Repo) -> Result<(), Error> {
    let sharded = repo.cached(WEIGHTS).is_none() && repo.cached(INDEX).is_some();
    if !sharded && repo.optional_file(WEIGHTS)?.is_some() {
        return Ok(());
    }
    let index =
        repo.optional_file(INDEX)?.ok_or_else(|| Error::NoWeights { repo: repo.label() })?;
    let index = fs_err::read(index).map_err(|cause| Error::Disk { repo: repo.label(), cause })?;
    let shards = shard_names(&index)
        .map_err(|cause| Error::BadIndex { repo: repo.label(), cause: cause.to_string() })?;
    shards.iter().try_for_each(|shard| repo.file(shard).map(drop))
}

fn shard_names(index: &[u8]) -> serde_json::Result<BTreeSet<String>> {
    #[derive(serde::Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    Ok(serde_json::from_slice::<Index>(index)?.weight_map.into_values().collect())
}
