//! Turns what the user named (a file, folder, glob or Hub address) into a sorted list of files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use datapalate_hub::Hub;

use crate::file_name::{FileName, Format, split_sheet};
use crate::{Problem, saved_folder};

/// What the `datasets` library saves beside the rows.
const METADATA_FILES: [&str; 4] =
    ["dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"];

/// Endings of files that may hold rows, which a folder must therefore not pass over in silence.
const UNREADABLE_DATA: [&str; 5] = ["bz2", "lz4", "tar", "xz", "zip"];

pub(crate) fn files(source: &str) -> Result<Vec<PathBuf>, Problem> {
    let path = Path::new(source);
    let found = if source.starts_with("hf://") {
        hub_files(source)
    } else if path.is_dir() {
        folder_files(source)
    } else if split_sheet(path).0.exists() {
        Ok(vec![path.to_owned()])
    } else if is_glob(source) {
        matching(source)
    } else if source.contains("://") {
        Err("only hf://datasets/OWNER/NAME addresses are fetched; download the file first".into())
    } else {
        Err("there is no such file or folder; check the path".into())
    };
    found.map_err(|message| Problem::in_file(source, message))
}

fn is_glob(source: &str) -> bool {
    source.contains(['*', '?', '['])
}

fn hub_files(url: &str) -> Result<Vec<PathBuf>, String> {
    let files = Hub::from_env().dataset_files(url).map_err(|error| error.to_string())?;
    if !is_glob(url) {
        check_one_dataset(&files)?;
    }
    // BFCL's answers lie in a file of their own. If one is needed and missing, its reader says so.
    if let Some((folder, name)) = url.rsplit_once('/').filter(|(_, name)| name.starts_with("BFCL_"))
    {
        let _ = Hub::from_env().dataset_files(&format!("{folder}/possible_answer/{name}"));
    }
    Ok(files)
}

fn matching(pattern: &str) -> Result<Vec<PathBuf>, String> {
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(pattern, options).map_err(|error| error.to_string())?;
    let mut files = paths.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    files.retain(|path| !path.is_dir() && !saved_folder::is_cache(path));
    files.sort();
    if files.is_empty() {
        return Err("no file matches; check the path and the pattern".into());
    }
    Ok(files)
}

fn folder_files(folder: &str) -> Result<Vec<PathBuf>, String> {
    if let Some(files) = saved_folder::files(Path::new(folder))? {
        return Ok(files);
    }
    let mut files =
        matching(&format!("{}/**/*", glob::Pattern::escape(folder))).unwrap_or_default();
    files.retain(|path| may_hold_rows(path));
    if files.is_empty() {
        return Err(
            "the folder holds no .jsonl, .json, .parquet, .arrow, .xlsx, .csv or .tsv file".into(),
        );
    }
    check_one_dataset(&files)?;
    Ok(files)
}

fn may_hold_rows(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let ending = name.rsplit_once('.').map(|(_, ending)| ending);
    let is_read = FileName::of(path).is_ok_and(|name| name.format != Format::Plain);
    // Excel keeps `~$NAME` beside a workbook that is open.
    !METADATA_FILES.contains(&&*name)
        && !name.starts_with("~$")
        && ending.is_some_and(|ending| is_read || UNREADABLE_DATA.contains(&ending))
}

/// Refuses files that are plainly not shards of one dataset, since reading them as one would
/// double its rows or train on its test set.
fn check_one_dataset(files: &[PathBuf]) -> Result<(), String> {
    let fix = "name one file, or use a glob such as 'FOLDER/train*'";
    let mut by_stem = BTreeMap::new();
    for path in files {
        if let Ok(name) = FileName::of(path)
            && let Some(other) = by_stem.insert(path.with_file_name(name.stem), path)
        {
            let (other, path) = (other.display(), path.display());
            return Err(format!("{other} and {path} look like the same rows saved twice; {fix}"));
        }
    }
    let shared_folders = files
        .first()
        .zip(files.last())
        .map_or(0, |(first, last)| first.iter().zip(last).take_while(|(a, b)| a == b).count());
    let splits: BTreeSet<_> =
        files.iter().filter_map(|path| split_of(path, shared_folders)).collect();
    if splits.len() > 1 {
        return Err(format!(
            "this holds several splits ({}); {fix}",
            Vec::from_iter(splits).join(", ")
        ));
    }
    Ok(())
}

fn split_of(path: &Path, shared_folders: usize) -> Option<&'static str> {
    let unshared_part: PathBuf = path.iter().skip(shared_folders).collect();
    let unshared_part = unshared_part.to_string_lossy().to_lowercase();
    unshared_part.rsplit(|c: char| !c.is_alphabetic()).find_map(|word| match word {
        "train" | "training" => Some("train"),
        "validation" | "valid" | "val" | "dev" | "eval" => Some("validation"),
        "test" => Some("test"),
        _ => None,
    })
}
