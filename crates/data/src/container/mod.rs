//! Containers: from files to untyped records, one at a time.

mod cells;
mod json_rows;
mod parquet_rows;
mod table;
mod text;
mod trec;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::file_name::FileName;
use crate::file_name::Format;
use crate::{ColumnMap, MAX_ROW_BYTES, Problem, source};

/// One row of a file, before its layout is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub file: Arc<str>,
    /// The line on which the row starts, from 1. In Parquet, the row's number.
    pub line: usize,
    pub fields: Map<String, Value>,
}

/// Streams the records of a file, a folder, a glob or an `hf://datasets/…` address.
pub fn records(source: &str) -> Result<Records, Problem> {
    Records::new(source::files(source)?, &ColumnMap::default())
}

/// The same, for a table whose header has these columns in place of a row's usual ones.
pub fn records_with(source: &str, columns: &[&str]) -> Result<Records, Problem> {
    Records::expecting(source::files(source)?, columns.iter().map(|name| (*name).into()).collect())
}

/// The whole of a text file, such as a document in Markdown. It may be as large as a row.
pub fn plain_text(path: &Path) -> Result<String, Problem> {
    let refuse = |fault: String| Problem::in_file(&path.to_string_lossy(), fault);
    let mut bytes = Vec::new();
    text::open(path, None)
        .and_then(|text| text.take(MAX_ROW_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(error.to_string()))?;
    if bytes.len() > MAX_ROW_BYTES {
        let most = MAX_ROW_BYTES >> 20;
        return Err(refuse(format!("a text file may have {most} MiB; split it into smaller ones")));
    }
    text::utf8(&bytes).map(String::from).map_err(refuse)
}

/// The records of a source, in order. It goes on after a bad row, or failing that, with the next file.
pub struct Records {
    waiting: std::vec::IntoIter<PathBuf>,
    expected_columns: Vec<String>,
    current: Option<(Arc<str>, Box<dyn Container>)>,
}

impl Records {
    /// `map` only helps to tell a table's header from the titles above it.
    pub(crate) fn new(files: Vec<PathBuf>, map: &ColumnMap) -> Result<Self, Problem> {
        Self::expecting(files, map.expected_columns())
    }

    fn expecting(files: Vec<PathBuf>, expected_columns: Vec<String>) -> Result<Self, Problem> {
        let mut records = Self { waiting: files.into_iter(), expected_columns, current: None };
        records.open_next()?;
        Ok(records)
    }

    fn open_next(&mut self) -> Result<(), Problem> {
        if let Some(path) = self.waiting.next() {
            let file: Arc<str> = path.to_string_lossy().into();
            let container =
                open(&path, &self.expected_columns).map_err(|fault| fault.in_file(&file))?;
            self.current = Some((file, container));
        }
        Ok(())
    }
}

impl Iterator for Records {
    type Item = Result<Record, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Some((file, container)) = &mut self.current else {
                if let Err(problem) = self.open_next() {
                    return Some(Err(problem));
                }
                self.current.as_ref()?;
                continue;
            };
            match container.next_row() {
                Ok(Some((line, fields))) => {
                    return Some(Ok(Record { file: file.clone(), line, fields }));
                }
                Ok(None) => self.current = None,
                Err(fault) => {
                    let problem = fault.in_file(file);
                    if fault.ends_file {
                        self.current = None;
                    }
                    return Some(Err(problem));
                }
            }
        }
    }
}

/// A row's line and fields, or `None` at the end of the file.
type NextRow = Result<Option<(usize, Map<String, Value>)>, Fault>;

trait Container: Send {
    fn next_row(&mut self) -> NextRow;
}

/// A problem as a container sees it, which does not know its file's name.
struct Fault {
    line: Option<usize>,
    message: String,
    /// Whether the place of the next row is lost too.
    ends_file: bool,
}

impl Fault {
    fn in_row(line: usize, message: impl ToString) -> Self {
        Self { line: Some(line), message: message.to_string(), ends_file: false }
    }

    fn ending_at(line: usize, message: impl ToString) -> Self {
        Self { ends_file: true, ..Self::in_row(line, message) }
    }

    fn whole_file(message: impl ToString) -> Self {
        Self { line: None, message: message.to_string(), ends_file: true }
    }

    fn in_file(&self, file: &str) -> Problem {
        Problem { line: self.line, ..Problem::in_file(file, &self.message) }
    }
}

fn open(path: &Path, expected_columns: &[String]) -> Result<Box<dyn Container>, Fault> {
    let name = FileName::of(path).map_err(Fault::whole_file)?;
    let text = || text::open(path, name.compression).map_err(Fault::whole_file);
    Ok(match name.format {
        Format::Json => Box::new(json_rows::JsonRows::new(text()?)),
        Format::Table => Box::new(table::Table::open(text()?, expected_columns)?),
        Format::Trec => Box::new(trec::Trec::new(text()?)),
        // In a name such as `rows.parquet.gzip`, the ending is that of the compression inside.
        Format::Parquet => Box::new(parquet_rows::ParquetRows::open(path)?),
    })
}
