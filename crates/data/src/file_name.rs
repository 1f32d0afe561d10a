//! What a file's name says about its contents.

use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Json,
    Table,
    Trec,
    Parquet,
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
            "jsonl" | "json" | "ndjson" | "jsonlines" => (stem, Format::Json),
            "csv" | "tsv" | "tab" => (stem, Format::Table),
            "parquet" | "pq" => (stem, Format::Parquet),
            // TREC's own files have names such as `qrels.robust04.txt` and `qrels.adhoc`.
            _ if ending == "trec" || name.to_lowercase().contains("qrel") => (name, Format::Trec),
            "txt" if path.parent().is_some_and(|folder| folder.ends_with("qrels")) => {
                (stem, Format::Trec)
            }
            // Pipes, and files stored by their hash.
            "" => (stem, Format::Json),
            _ => {
                return Err(format!(
                    "files that end in .{ending} are not read; save the rows as .jsonl, .json, \
                     .parquet, .csv, .tsv or .qrels (text may be compressed as .gz or .zst)"
                ));
            }
        };
        Ok(Self { stem: stem.to_owned(), format, compression })
    }

    pub(crate) fn is_parquet(&self) -> bool {
        self.format == Format::Parquet
    }
}

fn split_ending(name: &str) -> (&str, String) {
    match name.rsplit_once('.') {
        Some((stem, ending)) if !stem.is_empty() => (stem, ending.to_lowercase()),
        _ => (name, String::new()),
    }
}
