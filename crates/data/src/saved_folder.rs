//! Folders that `datasets.save_to_disk` writes. They list their own files, and may hold others.

use std::path::{Path, PathBuf};

use serde_json::Value;

/// The folder's files of rows, or `None` if it is no such folder.
pub(crate) fn files(folder: &Path) -> Result<Option<Vec<PathBuf>>, String> {
    let read = |name: &str| -> Value {
        let text = fs_err::read_to_string(folder.join(name)).unwrap_or_default();
        serde_json::from_str(&text).unwrap_or_default()
    };
    if let Some(splits) = read("dataset_dict.json")["splits"].as_array() {
        let splits: Vec<_> = splits.iter().filter_map(Value::as_str).collect();
        return match splits[..] {
            [] => Ok(None),
            [only] => files(&inside(folder, only)?),
            [first, ..] => Err(format!(
                "this holds several splits ({}); name one, as in {}",
                splits.join(", "),
                folder.join(first).display()
            )),
        };
    }
    let state = read("state.json");
    let Some(listed) = state["_data_files"].as_array() else { return Ok(None) };
    if state["_indices_data_files"][0].is_object() {
        return Err("an old version of `datasets` saved this as a selection from its files; load \
                    it, call flatten_indices() and save it again"
            .into());
    }
    let path = |file: &Value| inside(folder, file["filename"].as_str().unwrap_or_default());
    listed.iter().map(path).collect::<Result<_, _>>().map(Some)
}

fn inside(folder: &Path, name: &str) -> Result<PathBuf, String> {
    let path = Path::new(name).file_name().map(|name| folder.join(name));
    path.filter(|path| path.exists()).ok_or_else(|| {
        format!("the folder lists `{name:.80}`, but lacks it; copy or save it again")
    })
}

/// `map` and `filter` leave their results beside the rows that they started from.
pub(crate) fn is_cache(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("cache-") && name.ends_with(".arrow")
}
