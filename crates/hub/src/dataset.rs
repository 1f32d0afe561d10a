//! The files that an `hf://datasets/…` address names.

use std::path::PathBuf;

use glob::{MatchOptions, Pattern};

use crate::notice::tell;
use crate::remote::Kind;
use crate::repo::{Repo, is_id};
use crate::{Error, Hub, card};

const DATA_EXTENSIONS: [&str; 6] = ["jsonl", "ndjson", "json", "parquet", "csv", "tsv"];
const CARD: &str = "README.md";
const DESCRIPTIONS: [&str; 4] =
    ["dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"];
const AS_IN_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

impl Hub {
    /// The cached copies, sorted by path, of what `hf://datasets/OWNER/NAME[@REVISION]/PATH` names:
    /// one file, the files that match a glob, or the data files anywhere under a folder. Where the
    /// README parts a folder's files into subsets or splits, they must come down to one.
    ///
    /// Data that was published in a model's repository is at `hf://models/…`.
    ///
    /// Folders and globs need the network: the cache cannot tell whether it holds every shard.
    pub fn dataset_files(&self, url: &str) -> Result<Vec<PathBuf>, Error> {
        self.files_at(url, true)
    }

    /// The same, of all subsets and splits.
    pub fn all_dataset_files(&self, url: &str) -> Result<Vec<PathBuf>, Error> {
        self.files_at(url, false)
    }

    fn files_at(&self, url: &str, wants_one_split: bool) -> Result<Vec<PathBuf>, Error> {
        let bad_url = |cause: &str| Error::BadUrl { url: url.into(), cause: cause.into() };
        let Address { kind, id, revision, path } = Address::parse(url).map_err(bad_url)?;
        let mut repo = Repo::new(self, kind, &id, revision.as_deref(), &|_| {});
        let is_glob = path.contains(['*', '?', '[']);
        if !is_glob && is_data(&path) {
            // Spark and others write folders with names like `train.parquet`.
            match repo.newest(&path) {
                Err(Error::NoFile { .. }) => {}
                other => return other.map(|file| vec![file]).inspect(|_| tell_commit(&repo)),
            }
        }

        let pattern = Pattern::new(&path).map_err(|error| bad_url(error.msg))?;
        let folder = if path.is_empty() { String::new() } else { format!("{path}/") };
        let mut names = repo.list()?;
        let has_card = names.iter().any(|name| name == CARD);
        let saved: Vec<_> = names
            .iter()
            .filter_map(|name| name.strip_suffix("state.json"))
            .map(String::from)
            .collect();
        // `save_to_disk` writes these beside its `state.json`. Other Arrow files may be copies.
        let is_saved = |name: &str| {
            name.ends_with(".arrow")
                && saved.iter().any(|at| name.starts_with(&format!("{at}data-")))
        };
        names.retain(|name| {
            pattern.matches_with(name, AS_IN_A_SHELL)
                || name.strip_prefix(&folder).is_some_and(|rest| is_data(rest) || is_saved(name))
        });
        if wants_one_split && has_card && !is_glob {
            let readme = fs_err::read_to_string(repo.download(CARD)?)
                .map_err(|cause| Error::Disk { repo: repo.label(), cause })?;
            names = card::one_split(&readme, names)
                .map_err(|choices| Error::Several { repo: repo.label(), choices })?;
        }
        let (first, rest) = names
            .split_first()
            .ok_or_else(|| repo.no_file(if path.is_empty() { "data files" } else { &path }))?;
        // The list is of the newest commit, which the cache may not know yet.
        let mut files = vec![repo.download(first)?];
        for name in rest {
            files.push(repo.file(name)?);
        }
        tell_commit(&repo);
        Ok(files)
    }

    /// Whether the address is of one file, and the cache has it.
    pub fn has_dataset(&self, url: &str) -> bool {
        Self { offline: true, ..self.clone() }.dataset_files(url).is_ok()
    }
}

/// A branch moves, so a result is repeated only with this.
fn tell_commit(repo: &Repo) {
    tell(format!("Reading {} at commit {}", repo.label(), repo.revision));
}

fn is_data(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let plain = name.trim_end_matches(".gz").trim_end_matches(".zst");
    plain.rsplit_once('.').is_some_and(|(_, extension)| DATA_EXTENSIONS.contains(&extension))
        && !DESCRIPTIONS.contains(&plain)
        && !path.split('/').any(|part| part.starts_with('.'))
}

struct Address {
    kind: Kind,
    id: String,
    revision: Option<String>,
    path: String,
}

impl Address {
    fn parse(url: &str) -> Result<Self, &'static str> {
        let kinds = [("hf://datasets/", Kind::Dataset), ("hf://models/", Kind::Model)];
        let found =
            kinds.into_iter().find_map(|(start, kind)| Some((kind, url.strip_prefix(start)?)));
        let (kind, rest) = found.ok_or("it does not name a data set")?;
        let parts: Vec<_> = rest.split('/').filter(|part| !part.is_empty()).collect();
        let [owner, name, path @ ..] = parts.as_slice() else {
            return Err("the owner or the name is missing");
        };
        let (name, revision) =
            name.split_once('@').map_or((*name, None), |(name, at)| (name, Some(at)));
        let (revision, path) = match (revision, path) {
            (Some(""), _) => return Err("the revision is empty"),
            (Some("~parquet"), _) => (Some("refs/convert/parquet".into()), path),
            (Some("refs"), [kind @ ("convert" | "pr"), which, path @ ..]) => {
                (Some(format!("refs/{kind}/{which}")), path)
            }
            _ => (revision.map(|text| text.replace("%2F", "/").replace("%2f", "/")), path),
        };
        let id = format!("{owner}/{name}");
        if !is_id(&id) {
            return Err("the owner and the name may hold only letters, digits, `-`, `_` and `.`");
        }
        Ok(Self { kind, id, revision, path: path.join("/") })
    }
}
