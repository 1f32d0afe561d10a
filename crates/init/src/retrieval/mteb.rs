//! MTEB's sets on the Hub, laid out as BEIR folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use datapalate_hub::Hub;
use datapalate_records::Error;
use tempfile::TempDir;

/// A folder of links that is named as the set is, if `source` is a whole repository with a corpus.
pub fn fetch(source: &str, is_pool: bool) -> Result<Option<(TempDir, String)>, Error> {
    let repository = source
        .strip_prefix("hf://datasets/")
        .and_then(|id| id.trim_end_matches('/').split_once('/'));
    let Some((_, name)) = repository.filter(|(_, name)| !name.contains('/')) else {
        return Ok(None);
    };
    let files = Hub::from_env().all_dataset_files(source)?;
    let is_root =
        |folder: &&Path| folder.parent().is_some_and(|parent| parent.ends_with("snapshots"));
    let Some(root) = files[0].ancestors().find(is_root) else { return Ok(None) };
    let names =
        Vec::from_iter(files.iter().filter_map(|file| file.strip_prefix(root).ok()?.to_str()));
    let links = links(&names, if is_pool { "train" } else { "test" });
    if !links.keys().any(|link| link.starts_with("corpus")) {
        return Ok(None);
    }
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path().join(name.split('@').next().unwrap_or(name));
    for (link, file) in links {
        let link = folder.join(link);
        fs_err::create_dir_all(link.with_file_name(""))?;
        datapalate_os::alias(root.join(file), link)?;
    }
    Ok(Some((scratch, folder.display().to_string())))
}

/// Where each file that is needed belongs. Older sets have the same rows in several formats, of
/// which the first is taken; newer ones have shards, with the judgements under `data`.
fn links<'a>(names: &[&'a str], split: &str) -> BTreeMap<PathBuf, &'a str> {
    let mut by_stem = BTreeMap::new();
    for name in names {
        let link = match name.split_once('/') {
            Some(("qrels" | "data", file)) if file.starts_with(split) => format!("qrels/{file}"),
            Some(("corpus" | "queries", _)) => (*name).to_owned(),
            None if name.starts_with("corpus.") || name.starts_with("queries.") => {
                (*name).to_owned()
            }
            _ => continue,
        };
        by_stem.entry(link.split('.').next().map(String::from)).or_insert((link.into(), *name));
    }
    by_stem.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_layouts_become_one_beir_folder() {
        let linked = |names: &str| {
            let found = links(&Vec::from_iter(names.split(' ')), "test");
            Vec::from_iter(found.keys().map(|link| link.display().to_string())).join(" ")
        };
        assert_eq!(
            linked(
                "corpus.jsonl corpus.jsonl.gz qrels/dev.jsonl qrels/test.jsonl qrels/test.tsv queries.jsonl"
            ),
            "corpus.jsonl qrels/test.jsonl queries.jsonl"
        );
        assert_eq!(
            linked(
                "corpus/test-0.parquet corpus/test-1.parquet data/test-0.parquet queries/test-0.parquet top_ranked/test-0.parquet"
            ),
            "corpus/test-0.parquet corpus/test-1.parquet qrels/test-0.parquet queries/test-0.parquet"
        );
    }
}
