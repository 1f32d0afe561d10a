//! What a file's name says about its contents.

use std::path::{Path, PathBuf};

const WORKBOOKS: [&str; 5] = ["xlsx", "xlsm", "xlsb", "xls", "ods"];

pub(crate) const SAVE_AS: &str = "save the rows as .jsonl, .json, .parquet, .arrow, .xlsx, .csv, \
                                  .tsv or .qrels (text may be compressed as .gz or .zst)";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Json,
    JsonLines,
    Table,
    Trec,
    Parquet,
    Arrow,
    Workbook,
    /// Text that may be anything, such as fastText's lines.
    Plain,
    /// No ending: a pipe, or a file that is stored by its hash.
    Unstated,
}

#[derive(Clone, Copy)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

pub(crate) struct FileName {
    /// The name without the endings that give its format and compression.
    pub(crate) stem: String,
    pub(crate) format: Format,
    pub(crate) compression: Option<Compression>,
}

impl FileName {
    pub(crate) fn of(path: &Path) -> Result<Self, String> {
        let (path, _) = split_sheet(path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (name, compression) = match split_ending(&name) {
            (rest, ending) if ending == "gz" || ending == "gzip" => (rest, Some(Compression::Gzip)),
            (rest, ending) if ending == "zst" || ending == "zstd" => {
                (rest, Some(Compression::Zstd))
            }
            _ => (&*name, None),
        };
        let (stem, ending) = split_ending(name);
        let (stem, format) = match &*ending {
            "json" => (stem, Format::Json),
            "jsonl" | "ndjson" | "jsonlines" => (stem, Format::JsonLines),
            "csv" | "tsv" | "tab" => (stem, Format::Table),
            "parquet" | "pq" => (stem, Format::Parquet),
            "arrow" | "arrows" | "feather" | "ipc" => (stem, Format::Arrow),
            ending if WORKBOOKS.contains(&ending) => (stem, Format::Workbook),
            // TREC's own files have names such as `qrels.robust04.txt` and `qrels.adhoc`.
            _ if ending == "trec" || name.to_lowercase().contains("qrel") => (name, Format::Trec),
            "txt" if path.parent().is_some_and(|folder| folder.ends_with("qrels")) => {
                (stem, Format::Trec)
            }
            "txt" | "train" | "valid" | "dev" | "test" => (name, Format::Plain),
            "" => (stem, Format::Unstated),
            _ => return Err(format!("files that end in .{ending} are not read; {SAVE_AS}")),
        };
        Ok(Self { stem: stem.to_owned(), format, compression })
    }

    /// Arrow counts too, since it has the same types.
    pub(crate) fn is_parquet(&self) -> bool {
        matches!(self.format, Format::Parquet | Format::Arrow)
    }
}

/// Parts `book.xlsx#Sheet2` into the file and its sheet.
pub(crate) fn split_sheet(path: &Path) -> (PathBuf, Option<String>) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let follows_workbook = |&at: &usize| WORKBOOKS.contains(&&*split_ending(&name[..at]).1);
    match name.match_indices('#').map(|(at, _)| at).find(follows_workbook) {
        Some(at) => (path.with_file_name(&name[..at]), Some(name[at + 1..].to_owned())),
        None => (path.to_owned(), None),
    }
}

fn split_ending(name: &str) -> (&str, String) {
    match name.rsplit_once('.') {
        Some((stem, ending)) if !stem.is_empty() => (stem, ending.to_lowercase()),
        _ => (name, String::new()),
    }
}
